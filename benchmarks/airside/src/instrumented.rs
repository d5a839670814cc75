//! The cost of metrics and of tracing.

use airside::{Failure, Node};
use tracing_subscriber::util::SubscriberInitExt;
use workloads::*;

use crate::remote::config;
use crate::variants::{counter, feed};

pub async fn compare() -> Result<(), Failure> {
    let off = Node::builder(config()).start().await?;
    let on = Node::builder(config().with("airside.http.bind", "127.0.0.1:0")).start().await?;
    // Alternate between the two nodes, so that a change in the machine's speed affects both.
    let mut rates = [Vec::new(), Vec::new()];
    for _ in 0..21 {
        for (rates, node) in rates.iter_mut().zip([&off, &on]) {
            rates.push(feed(node.system().spawn("counter", counter())?, 1).await?);
        }
    }
    for (name, rates) in ["metrics-off", "metrics-on"].iter().zip(rates) {
        report(&format!("{name}/metrics-off"), median(rates));
    }
    tracing_subscriber::registry().init();
    report("tracing-on/metrics-off", feed(off.system().spawn("traced", counter())?, 1).await?);
    Ok(())
}
