//! The demo's entities: where they run, and where they go when their node is killed.

use std::time::Instant;

use serde::Deserialize;

use super::{HAS_DURABLE, POLL_INTERVAL};
use crate::cli::exit::{CliError, print_line};
use crate::cli::http_client::HttpClient;
use crate::reports::ShardsReport;

/// The part of a counter's reply that says where the counter runs.
#[derive(Deserialize)]
struct CounterLocation {
    node: String,
    fence: u64,
}

async fn ask(client: &HttpClient, id: &str) -> Result<CounterLocation, CliError> {
    client.post(&["entities", "counter", id], "{}".into()).await
}

/// Waits until the shards of every type are spread over `count` nodes, and none is being handed off.
pub(super) async fn wait_for_owners(client: &HttpClient, count: usize) -> Result<(), CliError> {
    loop {
        let ShardsReport { types, .. } = client.get(&["shards"]).await?;
        let spread =
            types.iter().filter(|shards| shards.owners.len() == count && shards.moving() == 0);
        if spread.count() == if HAS_DURABLE { 2 } else { 1 } {
            return Ok(());
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

/// Shows one entity on each node, and returns the id of the entity on the last node.
pub(super) async fn show_spread(
    client: &HttpClient,
    addresses: &[String],
) -> Result<String, CliError> {
    wait_for_owners(client, addresses.len()).await?;
    print_line("\nentities: one counter for each id, on whichever node owns its shard");
    let mut ids = (1..).map(|number| format!("customer-{number}"));
    let mut last_id = String::new();
    for (address, number) in addresses.iter().zip(1..) {
        for id in ids.by_ref() {
            let CounterLocation { node, fence } = ask(client, &id).await?;
            if node == *address {
                print_line(format_args!("  {id} runs on node {number}, with fence {fence}"));
                last_id = id;
                break;
            }
        }
    }
    Ok(last_id)
}

/// Shows where the entity `id` runs after its node was killed.
pub(super) async fn show_move(
    client: &HttpClient,
    id: &str,
    addresses: &[String],
    killed_at: Instant,
) -> Result<(), CliError> {
    wait_for_owners(client, addresses.len() - 1).await?;
    let CounterLocation { node, fence } = ask(client, id).await?;
    let number = addresses.iter().take_while(|address| **address != node).count() + 1;
    print_line(format_args!(
        "\n{id} answered again after {:.1} s: on node {number}, with fence {fence}.",
        killed_at.elapsed().as_secs_f64()
    ));
    Ok(())
}
