//! What a test can do to a simulated cluster.

use std::collections::BTreeMap;
use std::hash::Hasher;
use std::net::{IpAddr, SocketAddr};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::{fmt, mem};

use airside_cluster::{ClusterSettings, MemoryKvStore};
use airside_core::internal::runtime::{SimulatedSpawner, TaskSpawner, start_single_runtime};
use airside_core::internal::util::Lock;
use airside_remote::Platform;

use super::Conditions;
use super::network::SimulatedNetwork;
use super::platform::SimulatedPlatform;
use crate::builder::{NodeBuilder, assemble};
use crate::error::StartError;
use crate::node::{Node, Telemetry};

const SEED_VARIABLE: &str = "AIRSIDE_SEED";

/// A cluster of real nodes, with real QUIC and gossip, on one thread and an in-memory network.
///
/// Time is paused, and jumps whenever every task waits, so a minute passes in a moment. A seed gives
/// the same run every time, provided that the test and its actors use no other randomness: no
/// iteration over a `HashMap`, no `select!` without `biased`, no threads and no real I/O.
///
/// Nodes go by their addresses, such as `10.0.0.1:2551`. Methods panic on an address that is not
/// `IP:PORT`, or where they need a node and none was started.
///
/// ```
/// # use std::time::Duration;
/// # use airside::{Config, Node, testkit::Simulation};
/// Simulation::run(0..3, async |sim| {
///     let (one, two) = ("10.0.0.1:2551", "10.0.0.2:2551");
///     let builder = Node::builder(Config::default().with_list("airside.cluster.seeds", [one]));
///     let node = sim.start(one, builder.clone()).await.unwrap();
///     sim.start(two, builder).await.unwrap();
///     node.members_up(2, Duration::from_secs(5)).await.unwrap();
///
///     sim.partition(&[one], &[two]);
///     tokio::time::sleep(Duration::from_secs(30)).await;
///     assert_eq!(node.members().len(), 1);
///     sim.heal();
///     node.members_up(2, Duration::from_secs(10)).await.unwrap();
/// });
/// ```
#[derive(Clone)]
pub struct Simulation {
    seed: u64,
    network: Arc<Lock<SimulatedNetwork>>,
    nodes: Arc<Lock<BTreeMap<SocketAddr, RunningNode>>>,
    disks: Arc<Lock<BTreeMap<SocketAddr, MemoryKvStore>>>,
}

#[derive(Clone)]
struct RunningNode {
    platform: Arc<SimulatedPlatform>,
    node: Node,
}

#[track_caller]
fn socket(address: &str) -> SocketAddr {
    address.parse().unwrap_or_else(|_| panic!("a simulated address is IP:PORT, not {address:?}"))
}

impl Simulation {
    /// Runs `test` once with each of `seeds`, or with the one in the variable `AIRSIDE_SEED`.
    ///
    /// # Panics
    /// If `test` does, after printing the seed; and inside a tokio runtime, since it makes its own.
    pub fn run(seeds: impl IntoIterator<Item = u64>, mut test: impl AsyncFnMut(Simulation)) {
        let replayed = std::env::var(SEED_VARIABLE).ok();
        let replayed = replayed.map(|it| it.trim().parse().expect("AIRSIDE_SEED is a number"));
        for seed in replayed.map_or_else(|| Vec::from_iter(seeds), |seed| vec![seed]) {
            let mut builder = tokio::runtime::Builder::new_current_thread();
            let runtime = builder.enable_time().start_paused(true).build().expect("a runtime");
            let _entered = runtime.enter();
            let network = Arc::new(Lock::new(SimulatedNetwork::new(seed)));
            let sim = Self { seed, network, nodes: Arc::default(), disks: Arc::default() };
            let outcome = catch_unwind(AssertUnwindSafe(|| runtime.block_on(test(sim.clone()))));
            if let Err(panic) = outcome {
                let time = sim.network.lock().began.elapsed();
                eprintln!(
                    "the simulation failed after {time:?}; replay it with {SEED_VARIABLE}={seed}"
                );
                resume_unwind(panic);
            }
            let nodes = mem::take(&mut *sim.nodes.lock());
            nodes.values().for_each(RunningNode::kill);
        }
    }

    /// The seed of this run, from which a test can draw its own randomness.
    pub fn seed(&self) -> u64 {
        self.seed
    }

    /// A hash of the time, path and length of every datagram so far. Two runs of one seed have the
    /// same, unless the test has randomness of its own.
    pub fn fingerprint(&self) -> u64 {
        self.network.lock().fingerprint.finish()
    }

    /// Starts a node that is bound to `address`. It needs no secret, and serves no HTTP. Every
    /// dispatcher is folded onto the simulation's thread. To restart a node, kill it and start it.
    /// A voter needs no `data-dir`: its address has a disk, which outlasts it.
    ///
    /// # Errors
    /// As [`NodeBuilder::start`].
    pub async fn start(&self, address: &str, builder: NodeBuilder) -> Result<Node, StartError> {
        let NodeBuilder { config, extensions, kinds, .. } = builder;
        let config = config.with("airside.remote.bind", socket(address));
        let (settings, platform) = (
            ClusterSettings::read(&config)?,
            Arc::new(SimulatedPlatform::new(self.network.clone())),
        );
        let task_spawner = TaskSpawner::Simulated(platform.actors.clone());
        let system =
            start_single_runtime(&settings.name, &config, extensions, task_spawner, platform.seed)?;
        let disk = Box::new(self.disks.lock().entry(socket(address)).or_default().clone());
        let node = assemble(
            (platform.clone(), Some(disk)),
            system,
            (config, settings),
            kinds,
            Telemetry::default(),
        )
        .await?;
        let before =
            self.nodes.lock().insert(socket(address), RunningNode { platform, node: node.clone() });
        before.iter().for_each(RunningNode::kill);
        Ok(node)
    }

    #[track_caller]
    fn running(&self, address: &str) -> RunningNode {
        let running = self.nodes.lock().get(&socket(address)).cloned();
        running.unwrap_or_else(|| panic!("no node was started at {address}"))
    }

    /// Runs `task` as a part of the node at `address`, so that it is paused and killed with it.
    pub fn spawn_on(&self, address: &str, task: impl Future<Output = ()> + Send + 'static) {
        self.running(address).platform.actors.spawn(Box::pin(task));
    }

    /// Ends a node as `kill -9` would: no hook runs, and no peer is told.
    pub fn kill(&self, address: &str) {
        self.running(address).kill();
    }

    /// Has the next node at `address` start with an empty disk.
    pub fn wipe_disk(&self, address: &str) {
        self.disks.lock().remove(&socket(address));
    }

    /// Stops the clock by which a node counts its lease, so that it goes on running entities that
    /// it has lost. That breaks what entities assume, and shows whether a store checks its fences.
    pub fn stop_lease_clock(&self, address: &str) {
        let machine = self.running(address).platform;
        let now = machine.uptime();
        machine.stopped_at.get_or_init(|| now);
    }

    /// Freezes a node as SIGSTOP would. Its clock goes on.
    pub fn pause(&self, address: &str) {
        let machine = self.running(address).platform;
        machine.actors.pause();
        machine.transport.pause();
    }

    /// Lets a paused node go on. Its actors wake first, before it has heard any news.
    pub fn resume(&self, address: &str) {
        let machine = self.running(address).platform;
        machine.actors.resume();
        machine.transport.resume();
    }

    /// Loses everything from `from` to `to`, but nothing in the other direction.
    pub fn cut(&self, from: &str, to: &str) {
        self.network.lock().cuts.insert((socket(from), socket(to)));
    }

    /// Loses everything between two groups of nodes.
    pub fn partition(&self, one_side: &[impl AsRef<str>], other_side: &[impl AsRef<str>]) {
        for one in one_side.iter().map(AsRef::as_ref) {
            for other in other_side.iter().map(AsRef::as_ref) {
                self.cut(one, other);
                self.cut(other, one);
            }
        }
    }

    /// Ends every cut and partition. Conditions stay as they are.
    pub fn heal(&self) {
        self.network.lock().cuts.clear();
    }

    /// Sets the conditions of every path.
    pub fn set_conditions(&self, conditions: Conditions) {
        let mut network = self.network.lock();
        (network.everywhere, network.paths) = (conditions, BTreeMap::new());
    }

    /// Sets the conditions from `from` to `to`.
    pub fn set_path_conditions(&self, from: &str, to: &str, conditions: Conditions) {
        self.network.lock().paths.insert((socket(from), socket(to)), conditions);
    }

    /// Has the DNS name `host` resolve to `ips`. With none it fails to resolve, as at first.
    pub fn set_dns(&self, host: &str, ips: impl IntoIterator<Item = IpAddr>) {
        self.network.lock().names.insert(host.to_ascii_lowercase(), Vec::from_iter(ips));
    }

    /// How many QUIC connections a node has, those that are being made or closed included.
    pub fn connections(&self, address: &str) -> usize {
        self.running(address).node.cluster().network().connection_count()
    }

    /// How many of a node's actors its peers can reach. If it keeps growing, something sends out
    /// refs to actors that never stop, or a newly [mapped](crate::ActorRef::map) ref each time.
    pub fn exports(&self, address: &str) -> usize {
        self.running(address).node.cluster().network().export_count()
    }
}

impl RunningNode {
    fn kill(&self) {
        drop(self.platform.stop());
        self.platform.actors.kill();
        // The socket is gone, so this only frees memory, and ends the test's own asks from there.
        self.node.cluster().network().abandon();
    }
}

impl fmt::Debug for Simulation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Simulation").field("seed", &self.seed).finish_non_exhaustive()
    }
}
