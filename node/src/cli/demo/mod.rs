//! The `demo` command: five routers and entities on three real nodes, and then on two.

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
const ROUTEES: usize = 6;
/// The demo gives up after this, rather than hang.
const LIMIT: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(20);

pub(super) async fn demo() -> Result<(), CliError> {
    let (mut signals, mut nodes) = (ShutdownSignals::listen()?, Vec::new());
    let folder = tempfile::tempdir().map_err(CliError::failed)?;
    let outcome = tokio::select! {
        // Ctrl-C reaches the nodes too, and what then fails is no news.
        biased;
        () = signals.next() => Err(CliError::failed("interrupted")),
        shown = tokio::time::timeout(LIMIT, show(&mut nodes, folder.path())) => {
            shown.unwrap_or_else(|_| Err(CliError::failed("the demo has stalled")))
        }
    };
    for node in &mut nodes {
        node.kill().await;
    }
    outcome.inspect(|()| print_line("\nAll nodes are stopped."))
}

async fn start(nodes: &mut Vec<DemoNode>, folder: &Path) -> Result<DemoCluster, CliError> {
    let secret = Secret::generate().map_err(CliError::failed)?;
    let entry = |strategy| {
        format!(
            "--set=airside.actor.deployment./{strategy} {{ router = {strategy}, nr-of-instances = {ROUTEES}, \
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
        flags.extend(STRATEGIES.map(entry).into_iter().filter(|_| number == 1));
        let node = DemoNode::start(&secret, &flags).await?;
        print_line(format_args!("  node {number}  {address}  pid {}", node.pid));
        nodes.push(node);
    }
    Ok(DemoCluster { api: nodes[0].api.clone(), addresses })
}

async fn show(nodes: &mut Vec<DemoNode>, folder: &Path) -> Result<(), CliError> {
    let stage = start(nodes, folder).await?;
    stage.routees_become(ROUTEES).await?;

    stage.spread("round-robin", "600 requests, each routee in turn", 600).await?;
    stage.spread("random", "600 requests, by chance", 600).await?;
    stage.smallest_mailbox().await?;
    stage.copies("broadcast", "20 requests, each to every routee").await?;
    stage
        .copies("scatter-gather", "20 requests, each to every routee; the first answer wins")
        .await?;

    let doomed = match HAS_ENTITIES {
        true => Some(counters::show_spread(&stage.api, &stage.addresses).await?),
        false => None,
    };

    print_line("\nKilling node 3, without warning.");
    let killed = Instant::now();
    nodes[2].kill().await;
    stage.routees_become(ROUTEES - 2).await?;
    print_line(format_args!(
        "The routers passed over it after {:.1} s.",
        killed.elapsed().as_secs_f64()
    ));
    stage.spread("round-robin", "600 more requests, and none fails", 600).await?;
    if let Some(id) = doomed {
        counters::show_move(&stage.api, &id, &stage.addresses, killed).await?;
    }
    let MembersReport { members } = stage.api.get(&["members"]).await?;
    let statuses: Vec<_> = members
        .iter()
        .map(|it| format!("{} is {}", stage.name_of(&it.address), it.status))
        .collect();
    print_line(format_args!("\nMembers: {}.", statuses.join(", ")));
    Ok(())
}

/// The first node's API, and every node's address.
struct DemoCluster {
    api: HttpClient,
    addresses: Vec<String>,
}

impl DemoCluster {
    fn name_of(&self, address: &str) -> String {
        format!(
            "node {}",
            self.addresses.iter().position(|it| it == address).map_or(0, |it| it + 1)
        )
    }

    async fn routers_until(
        &self,
        done: impl Fn(&RouterReport) -> bool,
    ) -> Result<Vec<RouterReport>, CliError> {
        loop {
            let RoutersReport { routers } = self.api.get(&["routers"]).await?;
            if routers.iter().all(&done) {
                return Ok(routers);
            }
            tokio::time::sleep(POLL).await;
        }
    }

    async fn routees_become(&self, count: usize) -> Result<(), CliError> {
        self.routers_until(|router| router.routees.len() == count).await.map(drop)
    }

    /// An empty chart of the routees of `strategy`, once `busy` of them have work and the rest none.
    async fn chart(&self, strategy: &str, busy: usize) -> Result<Chart, CliError> {
        let is_it = |router: &RouterReport| router.strategy == strategy;
        let count_busy =
            |router: &RouterReport| router.routees.iter().filter(|it| it.depth > 0).count();
        let routers =
            self.routers_until(|router| !is_it(router) || count_busy(router) == busy).await?;
        let routees = routers.into_iter().filter(is_it).flat_map(|router| router.routees);
        Ok(Chart::new(routees.map(|routee| (self.name_of(&routee.node), routee))))
    }

    async fn ask(&self, strategy: &str, sleep_ms: u64) -> Result<EchoReply, CliError> {
        let request = serde_json::to_string(&EchoRequest { text: "hello".into(), sleep_ms });
        self.api.post(&["ask", strategy], request.map_err(CliError::failed)?).await
    }

    /// Charts who answers `count` requests.
    async fn answers(&self, strategy: &str, busy: usize, count: usize) -> Result<Chart, CliError> {
        let mut chart = self.chart(strategy, busy).await?;
        for _ in 0..count {
            chart.count(&self.ask(strategy, 0).await?);
        }
        Ok(chart)
    }

    async fn spread(&self, strategy: &str, story: &str, count: usize) -> Result<(), CliError> {
        self.answers(strategy, 0, count).await?.print(strategy, story);
        Ok(())
    }

    async fn smallest_mailbox(&self) -> Result<(), CliError> {
        const STRATEGY: &str = "smallest-mailbox";
        let slow = (0..ROUTEES - 1).map(|busy| async move {
            self.chart(STRATEGY, busy).await?;
            self.ask(STRATEGY, 3000).await
        });
        let (slow, mut chart) =
            tokio::try_join!(try_join_all(slow), self.answers(STRATEGY, ROUTEES - 1, 60))?;
        slow.iter().for_each(|answer| chart.count(answer));
        chart
            .print(STRATEGY, "5 slow requests, and then 60 quick ones, which find the free routee");
        Ok(())
    }

    /// Only one answer to a copied request is seen, so the node says what each routee has handled.
    async fn copies(&self, strategy: &str, story: &str) -> Result<(), CliError> {
        self.answers(strategy, 0, 20).await?;
        let mut chart = self.chart(strategy, 0).await?;
        chart.count_handled();
        chart.print(strategy, story);
        Ok(())
    }
}
