//! The workloads on Airside.

mod big;
mod entities;
mod idle;
mod instrumented;
mod local;
mod neighbour;
mod pool;
mod query;
mod remote;
mod scale;
mod skynet;
mod topics;
mod variants;

use std::time::Duration;

const TIMEOUT: Duration = Duration::from_secs(60);

fn main() {
    let (workload, threads) = workloads::arguments();
    workloads::on_tokio(threads, async move {
        let outcome = match workload.as_str() {
            "tell" => local::tell(threads).await,
            "pingpong" => local::pingpong().await,
            "ask" => local::ask().await,
            "ring" => local::ring().await,
            "spawn" => local::spawn().await,
            "skynet" => skynet::run().await,
            "big" => big::run().await,
            "serve" => remote::serve().await,
            "remote-tell" => remote::tell(threads).await,
            "remote-ask" => remote::ask(threads).await,
            "variants" => variants::local().await,
            "instrumented" => instrumented::compare().await,
            "neighbour" => neighbour::latency().await,
            "pool" => pool::asks(threads).await,
            "query" => query::latency().await,
            "idle" => idle::processor_share(threads).await,
            "entity-ask" => entities::ask_on_this_node().await,
            "remote-variants" => remote::variants(threads).await,
            "throughput" => variants::throughput().await,
            "scale" => scale::all().await,
            "million" => scale::million().await,
            "burst" => scale::burst().await,
            "entity-tell" => entities::tell(threads).await,
            "entities" => entities::million(threads).await,
            "topic-1" | "topic-1000" | "topic-latency" => topics::publish(&workload, threads).await,
            "topic-memory" => topics::memory().await,
            other => match other.split(' ').collect::<Vec<_>>()[..] {
                ["host", voter] => entities::host(voter).await,
                ["pool-host", millis] => pool::host(millis).await,
                ["subscribe", workload, seed] => topics::subscribe(workload, seed).await,
                _ => Err(format!("there is no workload {other}").into()),
            },
        };
        outcome.unwrap();
    });
}
