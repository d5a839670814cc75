//! The demo's entities: where they run, and where they go when their node is killed.

use std::time::Instant;

use serde::Deserialize;

use super::POLL;
use crate::cli::exit::{CliError, print_line};
use crate::cli::http_client::HttpClient;
use crate::reports::ShardsReport;

#[derive(Deserialize)]
struct Count {
    node: String,
    fence: u64,
}

async fn ask(api: &HttpClient, id: &str) -> Result<Count, CliError> {
    api.post(&["entities", "counter", id], "{}".into()).await
}

async fn owners_become(api: &HttpClient, count: usize) -> Result<(), CliError> {
    loop {
        let ShardsReport { types, .. } = api.get(&["shards"]).await?;
        if types.iter().any(|it| it.owners.len() == count && it.moving() == 0) {
            return Ok(());
        }
        tokio::time::sleep(POLL).await;
    }
}

/// Shows an entity on each node, and returns the id of the one on the last.
pub(super) async fn show_spread(
    api: &HttpClient,
    addresses: &[String],
) -> Result<String, CliError> {
    owners_become(api, addresses.len()).await?;
    print_line("\nentities: one counter for each id, on whichever node owns its shard");
    let (mut ids, mut id) = ((1..).map(|number| format!("customer-{number}")), String::new());
    for (address, number) in addresses.iter().zip(1..) {
        for next in ids.by_ref() {
            let count = ask(api, &next).await?;
            if count.node == *address {
                print_line(format_args!(
                    "  {next} runs on node {number}, with fence {}",
                    count.fence
                ));
                id = next;
                break;
            }
        }
    }
    Ok(id)
}

pub(super) async fn show_move(
    api: &HttpClient,
    id: &str,
    addresses: &[String],
    killed: Instant,
) -> Result<(), CliError> {
    owners_become(api, addresses.len() - 1).await?;
    let Count { node, fence } = ask(api, id).await?;
    let number = addresses.iter().take_while(|address| **address != node).count() + 1;
    print_line(format_args!(
        "\n{id} answered again after {:.1} s: on node {number}, with fence {fence}.",
        killed.elapsed().as_secs_f64()
    ));
    Ok(())
}
