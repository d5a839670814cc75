//! The `demo` command: five routers and entities on three real nodes, and then on two.

mod accounts;
mod chart;
mod counters;
mod nodes;

use std::path::Path;
use std::time::{Duration, Instant};

use airside_remote::Secret;
use futures_util::future::try_join_all;

use self::chart::Chart;
use self::nodes::{DemoNode, free_addresses};
use super::exit::{CliError, print_line};
use super::http_client::HttpClient;
use super::signals::ShutdownSignals;
use crate::echo::{EchoReply, EchoRequest};
use crate::reports::{MembersReport, RouterReport, RoutersReport};

const STRATEGIES: [&str; 5] =
    ["round-robin", "random", "smallest-mailbox", "broadcast", "scatter-gather"];
const HAS_ENTITIES: bool = cfg!(feature = "entities");
const HAS_DURABLE: bool = cfg!(feature = "durable");
const ROUTEES: usize = 6;
/// The demo fails after this time, so that it never hangs.
const TIME_LIMIT: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

pub(super) async fn demo() -> Result<(), CliError> {
    let mut signals = ShutdownSignals::listen()?;
    let mut nodes = Vec::new();
    let folder = tempfile::tempdir().map_err(CliError::failed)?;
    let outcome = tokio::select! {
        // Ctrl-C also stops the nodes. The signal is checked first, to hide the resulting errors.
        biased;
        () = signals.next() => Err(CliError::failed("interrupted")),
        shown = tokio::time::timeout(TIME_LIMIT, show(&mut nodes, folder.path())) => {
            shown.unwrap_or_else(|_| Err(CliError::failed("the demo has stalled")))
        }
    };
    for node in &mut nodes {
        node.kill().await;
    }
    outcome?;
    print_line("\nAll nodes are stopped.");
    Ok(())
}

async fn start(nodes: &mut Vec<DemoNode>, folder: &Path) -> Result<DemoCluster, CliError> {
    let secret = Secret::generate().map_err(CliError::failed)?;
    let router_flag = |strategy| {
        format!(
            "--set=airside.actor.deployment./{strategy} {{ router = {strategy}, \
             nr-of-instances = {ROUTEES}, \
             cluster {{ enabled = on, max-nr-of-instances-per-node = 2 }} }}"
        )
    };
    print_line(
        "Starting three nodes. The first has five routers, each with two routees on every node.",
    );
    let addresses = free_addresses(3)?;
    for (address, number) in addresses.iter().zip(1..) {
        let mut flags = vec![
            format!("--bind={address}"),
            format!("--{}={}", if HAS_ENTITIES { "voter" } else { "seed" }, addresses.join(",")),
            format!("--data-dir={}", folder.join(number.to_string()).display()),
        ];
        if HAS_DURABLE {
            flags.push(format!("--store=sqlite:{}", folder.join("entities.sqlite").display()));
        }
        if number == 1 {
            flags.extend(STRATEGIES.map(router_flag));
        }
        let node = DemoNode::start(&secret, &flags).await?;
        print_line(format_args!("  node {number}  {address}  pid {}", node.pid));
        nodes.push(node);
    }
    Ok(DemoCluster { client: nodes[0].client.clone(), addresses })
}

async fn show(nodes: &mut Vec<DemoNode>, folder: &Path) -> Result<(), CliError> {
    let cluster = start(nodes, folder).await?;
    cluster.wait_for_routees(ROUTEES).await?;

    cluster.show_distribution("round-robin", "600 requests, each routee in turn", 600).await?;
    cluster.show_distribution("random", "600 requests, by chance", 600).await?;
    cluster.show_smallest_mailbox().await?;
    cluster.show_copies("broadcast", "20 requests, each to every routee").await?;
    cluster
        .show_copies("scatter-gather", "20 requests, each to every routee; the first answer wins")
        .await?;

    let entity_on_node_3 = if HAS_ENTITIES {
        Some(counters::show_spread(&cluster.client, &cluster.addresses).await?)
    } else {
        None
    };
    let accounts = if HAS_DURABLE {
        Some(accounts::show_bookings(&cluster.client, &cluster.addresses).await?)
    } else {
        None
    };

    print_line("\nKilling node 3, without warning.");
    let killed_at = Instant::now();
    nodes[2].kill().await;
    cluster.wait_for_routees(ROUTEES - 2).await?;
    print_line(format_args!(
        "The routers passed over it after {:.1} s.",
        killed_at.elapsed().as_secs_f64()
    ));
    cluster.show_distribution("round-robin", "600 more requests, and none fails", 600).await?;
    if let Some(id) = entity_on_node_3 {
        counters::show_move(&cluster.client, &id, &cluster.addresses, killed_at).await?;
    }
    if let Some(accounts) = accounts {
        accounts::show_balances(&cluster.client, &accounts, &cluster.addresses).await?;
    }
    let MembersReport { members } = cluster.client.get(&["members"]).await?;
    let statuses: Vec<_> = members
        .iter()
        .map(|member| format!("{} is {}", cluster.name_of(&member.address), member.status))
        .collect();
    print_line(format_args!("\nMembers: {}.", statuses.join(", ")));
    Ok(())
}

/// The demo's cluster: a client for the first node's HTTP API, and the address of every node.
struct DemoCluster {
    client: HttpClient,
    addresses: Vec<String>,
}

impl DemoCluster {
    fn name_of(&self, address: &str) -> String {
        let index = self.addresses.iter().position(|known| known == address);
        format!("node {}", index.map_or(0, |index| index + 1))
    }

    /// Polls the first node until `done` is true for each of its routers, and returns their
    /// reports.
    async fn wait_for_routers(
        &self,
        done: impl Fn(&RouterReport) -> bool,
    ) -> Result<Vec<RouterReport>, CliError> {
        loop {
            let RoutersReport { routers } = self.client.get(&["routers"]).await?;
            if routers.iter().all(&done) {
                return Ok(routers);
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    async fn wait_for_routees(&self, count: usize) -> Result<(), CliError> {
        self.wait_for_routers(|router| router.routees.len() == count).await?;
        Ok(())
    }

    /// Waits until exactly `busy` routees of the `strategy` router have work, and returns an empty
    /// chart of its routees.
    async fn chart(&self, strategy: &str, busy: usize) -> Result<Chart, CliError> {
        let has_strategy = |router: &RouterReport| router.strategy == strategy;
        let count_busy =
            |router: &RouterReport| router.routees.iter().filter(|routee| routee.depth > 0).count();
        let routers = self
            .wait_for_routers(|router| !has_strategy(router) || count_busy(router) == busy)
            .await?;
        let routees = routers.into_iter().filter(has_strategy).flat_map(|router| router.routees);
        Ok(Chart::new(routees.map(|routee| (self.name_of(&routee.node), routee))))
    }

    async fn ask(&self, strategy: &str, sleep_ms: u64) -> Result<EchoReply, CliError> {
        let request = serde_json::to_string(&EchoRequest { text: "hello".into(), sleep_ms });
        self.client.post(&["ask", strategy], request.map_err(CliError::failed)?).await
    }

    /// Waits until `busy` routees have work, sends `count` requests, and charts who replies.
    async fn chart_replies(
        &self,
        strategy: &str,
        busy: usize,
        count: usize,
    ) -> Result<Chart, CliError> {
        let mut chart = self.chart(strategy, busy).await?;
        for _ in 0..count {
            chart.count_reply(&self.ask(strategy, 0).await?);
        }
        Ok(chart)
    }

    async fn show_distribution(
        &self,
        strategy: &str,
        caption: &str,
        count: usize,
    ) -> Result<(), CliError> {
        self.chart_replies(strategy, 0, count).await?.print(strategy, caption);
        Ok(())
    }

    async fn show_smallest_mailbox(&self) -> Result<(), CliError> {
        const STRATEGY: &str = "smallest-mailbox";
        // Each slow request waits until the earlier ones have arrived, so it finds a free routee.
        let slow_asks = (0..ROUTEES - 1).map(|busy| async move {
            self.chart(STRATEGY, busy).await?;
            self.ask(STRATEGY, 3000).await
        });
        let (slow_replies, mut chart) = tokio::try_join!(
            try_join_all(slow_asks),
            self.chart_replies(STRATEGY, ROUTEES - 1, 60)
        )?;
        for reply in &slow_replies {
            chart.count_reply(reply);
        }
        chart
            .print(STRATEGY, "5 slow requests, and then 60 quick ones, which find the free routee");
        Ok(())
    }

    /// Shows a strategy that sends each request to every routee. The caller sees only one reply, so
    /// the counts come from the node's report.
    async fn show_copies(&self, strategy: &str, caption: &str) -> Result<(), CliError> {
        self.chart_replies(strategy, 0, 20).await?;
        let mut chart = self.chart(strategy, 0).await?;
        chart.count_handled();
        chart.print(strategy, caption);
        Ok(())
    }
}
