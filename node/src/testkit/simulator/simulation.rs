//! What a test can do to a simulated cluster.

use std::collections::BTreeMap;
use std::hash::Hasher;
use std::net::{IpAddr, SocketAddr};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, mem};

use airside_cluster::MemoryKvStore;
use airside_core::internal::runtime::{SimulatedSpawner, TaskSpawner, start_single_runtime};
use airside_core::internal::util::Lock;
use airside_remote::Platform;

use super::Conditions;
use super::network::SimulatedNetwork;
use super::platform::SimulatedPlatform;
use crate::builder::{NodeBuilder, NodeParts, assemble};
use crate::error::StartError;
use crate::node::{Node, Telemetry};

const SEED_VARIABLE: &str = "AIRSIDE_SEED";

/// A cluster of real nodes, with real QUIC and gossip, on one thread and an in-memory network.
///
/// Time is paused, and jumps ahead whenever every task is waiting, so a simulated minute passes
/// very quickly. A seed gives the same run every time, provided that the test and its actors use no
/// other randomness: no iteration over a `HashMap`, no `select!` without `biased`, no threads and
/// no real I/O.
///
/// Nodes are identified by their addresses, such as `10.0.0.1:2551`. A method panics if an address
/// is not `IP:PORT`, or if it needs a node and none was started at the address.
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
    #[cfg(feature = "durable")]
    pub(super) stores: Arc<Lock<super::store::SimulatedStores>>,
}

/// The latest node that was started at an address.
#[derive(Clone)]
struct RunningNode {
    platform: Arc<SimulatedPlatform>,
    node: Node,
}

#[track_caller]
fn parse_address(address: &str) -> SocketAddr {
    address.parse().unwrap_or_else(|_| panic!("a simulated address is IP:PORT, not {address:?}"))
}

impl Simulation {
    /// Runs `test` once for each of `seeds`. If the environment variable `AIRSIDE_SEED` is set, it
    /// runs `test` only with that seed.
    ///
    /// # Panics
    /// Panics if `test` panics, after printing the seed. Also panics if it is called inside a tokio
    /// runtime, because it creates its own.
    pub fn run(seeds: impl IntoIterator<Item = u64>, mut test: impl AsyncFnMut(Simulation)) {
        let seeds: Vec<u64> = match std::env::var(SEED_VARIABLE) {
            Ok(seed) => vec![seed.trim().parse().expect("AIRSIDE_SEED is a number")],
            Err(_) => seeds.into_iter().collect(),
        };
        for seed in seeds {
            let mut builder = tokio::runtime::Builder::new_current_thread();
            let runtime = builder.enable_time().start_paused(true).build().expect("a runtime");
            let _entered = runtime.enter();
            let network = Arc::new(Lock::new(SimulatedNetwork::new(seed)));
            let sim = Self {
                seed,
                network,
                nodes: Arc::default(),
                disks: Arc::default(),
                #[cfg(feature = "durable")]
                stores: Arc::default(),
            };
            let outcome = catch_unwind(AssertUnwindSafe(|| runtime.block_on(test(sim.clone()))));
            if let Err(panic) = outcome {
                let time = sim.network.lock().started_at.elapsed();
                eprintln!(
                    "the simulation failed after {time:?}; replay it with {SEED_VARIABLE}={seed}"
                );
                resume_unwind(panic);
            }
            let nodes = mem::take(&mut *sim.nodes.lock());
            for node in nodes.values() {
                node.kill();
            }
        }
    }

    /// The seed of this run, from which a test can draw its own randomness.
    pub fn seed(&self) -> u64 {
        self.seed
    }

    /// A hash of the time, path and length of every datagram so far. Two runs with the same seed
    /// have the same fingerprint, unless the test has its own source of randomness.
    pub fn fingerprint(&self) -> u64 {
        self.network.lock().fingerprint.finish()
    }

    /// Starts a node that is bound to `address`.
    ///
    /// The node needs no secret, and serves no HTTP. Every dispatcher runs on the simulation's
    /// thread. To restart a node, kill it and start it again. A voter needs no `data-dir`, because
    /// each address has a simulated disk that survives a restart. Durable entities need no store,
    /// because all nodes with the same `airside.durable.store`, or with none, share one in memory.
    ///
    /// # Errors
    /// Fails for the same reasons as [`NodeBuilder::start`].
    pub async fn start(&self, address: &str, builder: NodeBuilder) -> Result<Node, StartError> {
        let config = builder.config.with("airside.remote.bind", parse_address(address));
        let builder = NodeBuilder { config, ..builder };
        let settings = builder.checked_settings()?;
        let NodeBuilder { config, extensions, kinds, .. } = builder;
        let platform = Arc::new(SimulatedPlatform::new(self.network.clone()));
        let task_spawner = TaskSpawner::Simulated(platform.actors.clone());
        let system =
            start_single_runtime(&settings.name, &config, extensions, task_spawner, platform.seed)?;
        let disk = Box::new(self.disk(address));
        let node = assemble(NodeParts {
            platform: platform.clone(),
            kv_store: Some(disk),
            #[cfg(feature = "durable")]
            store: Some(self.store_for(&config)?),
            system,
            config,
            settings,
            kinds,
            telemetry: Telemetry::default(),
        })
        .await?;
        let running = RunningNode { platform, node: node.clone() };
        let previous = self.nodes.lock().insert(parse_address(address), running);
        if let Some(previous) = previous {
            previous.kill();
        }
        Ok(node)
    }

    #[track_caller]
    fn running(&self, address: &str) -> RunningNode {
        let running = self.nodes.lock().get(&parse_address(address)).cloned();
        running.unwrap_or_else(|| panic!("no node was started at {address}"))
    }

    /// Runs `task` as a part of the node at `address`, so that the task is paused and killed
    /// together with the node.
    pub fn spawn_on(&self, address: &str, task: impl Future<Output = ()> + Send + 'static) {
        self.running(address).platform.actors.spawn(Box::pin(task));
    }

    /// Ends a node as `kill -9` would: no hook runs, and no peer is told.
    pub fn kill(&self, address: &str) {
        self.running(address).kill();
    }

    #[track_caller]
    fn disk(&self, address: &str) -> MemoryKvStore {
        self.disks.lock().entry(parse_address(address)).or_default().clone()
    }

    /// Sets how long a sync takes on the disk at `address`, including a sync in progress. The
    /// default is 1 ms, and `Duration::MAX` makes the disk hang.
    ///
    /// A voter's write takes two syncs, as on a real disk. A kill during the first loses the write.
    pub fn set_disk_latency(&self, address: &str, latency: Duration) {
        self.disk(address).set_sync_time(latency);
    }

    /// Sets whether the writes to the disk at `address` fail. A write that fails may still be
    /// stored.
    pub fn fail_disk(&self, address: &str, fails: bool) {
        self.disk(address).set_failing(fails);
    }

    /// The number of writes to the disk at `address`, including those that failed.
    pub fn disk_writes(&self, address: &str) -> u64 {
        self.disk(address).writes()
    }

    /// Makes the next node at `address` start with a new, empty disk.
    pub fn wipe_disk(&self, address: &str) {
        self.disks.lock().remove(&parse_address(address));
    }

    /// Stops the clock with which a node measures its lease, so that the node keeps running
    /// entities whose shards it has lost. This breaks the assumption that entities rely on, and
    /// lets a test check that its own store rejects old fences.
    pub fn stop_lease_clock(&self, address: &str) {
        let platform = self.running(address).platform;
        let now = platform.uptime();
        platform.stopped_uptime.get_or_init(|| now);
    }

    /// Freezes a node as SIGSTOP would. The node's clock keeps running.
    pub fn pause(&self, address: &str) {
        let platform = self.running(address).platform;
        platform.actors.pause();
        platform.transport.pause();
    }

    /// Resumes a paused node. Its actors wake first, before the node has received any datagram.
    pub fn resume(&self, address: &str) {
        let platform = self.running(address).platform;
        platform.actors.resume();
        platform.transport.resume();
    }

    /// Drops every datagram from `from` to `to`, but none in the other direction.
    pub fn cut(&self, from: &str, to: &str) {
        self.network.lock().cuts.insert((parse_address(from), parse_address(to)));
    }

    /// Drops every datagram between two groups of nodes, in both directions.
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
        network.default_conditions = conditions;
        network.path_conditions.clear();
    }

    /// Sets the conditions from `from` to `to`.
    pub fn set_path_conditions(&self, from: &str, to: &str, conditions: Conditions) {
        self.network
            .lock()
            .path_conditions
            .insert((parse_address(from), parse_address(to)), conditions);
    }

    /// Makes the DNS name `host` resolve to `ips`. If `ips` is empty, the name does not resolve,
    /// just like a name that was never set.
    pub fn set_dns(&self, host: &str, ips: impl IntoIterator<Item = IpAddr>) {
        self.network.lock().dns.insert(host.to_ascii_lowercase(), ips.into_iter().collect());
    }

    /// The number of a node's QUIC connections, including those that are being opened or closed.
    pub fn connections(&self, address: &str) -> usize {
        self.running(address).node.cluster().network().connection_count()
    }

    /// The number of a node's actors that its peers can reach. If the number keeps growing, some
    /// code sends refs to actors that never stop, or sends a newly [mapped](crate::ActorRef::map)
    /// ref each time.
    pub fn exports(&self, address: &str) -> usize {
        self.running(address).node.cluster().network().export_count()
    }
}

impl RunningNode {
    fn kill(&self) {
        drop(self.platform.stop());
        self.platform.actors.kill();
        // The socket is already unbound, so no peer notices this. It frees memory, and fails the
        // asks that the test has sent from this node.
        self.node.cluster().network().abandon();
    }
}

impl fmt::Debug for Simulation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Simulation").field("seed", &self.seed).finish_non_exhaustive()
    }
}
