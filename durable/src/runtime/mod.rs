//! The tasks through which all durable entities of a node use the store.
//!
//! | Task | Job |
//! |---|---|
//! | `claimer` | claims the shards that the quorum has granted |
//! | `committer` | writes the changes of all shards, in batches |
//! | `loader` | reads states and idempotency keys, in batches |
//! | `scanner` | reads the stored messages and due reminders of one type |
//! | `nudge` | tells the owners of shards and projections that they have new rows |
//! | `maintenance` | reads the store's clock, deletes what has expired, and measures backlogs |

mod claimer;
mod client;
mod clock;
mod committer;
mod loader;
mod maintenance;
mod nudge;
mod scanner;
mod work_queue;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use airside_cluster::{Cluster, Sharding, StoreAgreement};
use airside_core::internal::actors::root;
use airside_core::internal::delivery::{DeadLetters, dead_letters};
use airside_core::internal::runtime::{TaskSpawner, default_spawner};
use airside_core::internal::util::{Lock, LogThrottle};
use airside_core::{ActorSystem, Props, SpawnError};
use client::StoreClient;
use loader::Loader;
pub use maintenance::RuntimeReport;
use nudge::{NudgeReceiver, Nudges, RECEIVER_NAME};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use work_queue::WorkQueue;

use crate::settings::DurableSettings;
use crate::shard::{HostedType, OwnedShard, ShardSession};
use crate::store::{AppliedRequest, Hash, OpenStore, StateKey, StoredValue};
use crate::value::ValueCodec;

/// When a node has this many bytes of uncommitted changes and held replies, its entities wait.
const MAX_UNCOMMITTED_BYTES: u32 = 64 << 20;
const WARNINGS_PER_PERIOD: u64 = 10;
const WARNING_PERIOD: Duration = Duration::from_secs(60);

/// Is called after each commit, with its duration and its number of rows.
pub type CommitObserver = Box<dyn Fn(Duration, usize) + Send + Sync>;

/// The store of one node, and the queues of the tasks that use it.
pub struct DurableRuntime {
    pub(crate) settings: DurableSettings,
    pub(crate) cluster: Arc<Cluster>,
    pub(crate) client: StoreClient,
    pub(crate) codec: ValueCodec,
    pub(crate) agreement: Arc<StoreAgreement>,
    /// The shards that wait for the claimer.
    pub(crate) unclaimed: WorkQueue<Arc<OwnedShard>>,
    /// The sessions whose changes wait for the committer.
    pub(crate) uncommitted: WorkQueue<Arc<ShardSession>>,
    pub(crate) states: Loader<StateKey, StoredValue>,
    pub(crate) requests: Loader<Hash, AppliedRequest>,
    pub(crate) nudges: Arc<Nudges>,
    pub(crate) dead_letters: Arc<DeadLetters>,
    /// Limits the warnings about single entities.
    pub(crate) warnings: LogThrottle,
    system: ActorSystem,
    task_spawner: TaskSpawner,
    /// Has one permit for each byte of `MAX_UNCOMMITTED_BYTES` that is not in use.
    room: Arc<Semaphore>,
    /// The tasks start with the first type, so a node that hosts none never calls the store.
    hosted_types: Lock<Vec<Arc<HostedType>>>,
    commit_observer: OnceLock<CommitObserver>,
    report: Lock<RuntimeReport>,
}

impl DurableRuntime {
    /// Returns `None` if the cluster has no voters.
    pub fn new(
        system: &ActorSystem,
        cluster: Arc<Cluster>,
        store: OpenStore,
        settings: DurableSettings,
    ) -> Option<Arc<Self>> {
        Some(Arc::new(Self {
            settings,
            agreement: Arc::new(cluster.sharding()?.store_agreement(store.0.id())),
            client: StoreClient::new(store.0, settings.call_timeout()),
            codec: ValueCodec::new(cluster.resolver()),
            cluster,
            unclaimed: WorkQueue::default(),
            uncommitted: WorkQueue::default(),
            states: Loader::new(|store, keys| store.load_states(keys)),
            requests: Loader::new(|store, keys| store.look_up_requests(keys)),
            nudges: Arc::default(),
            dead_letters: dead_letters(system),
            warnings: LogThrottle::new(WARNINGS_PER_PERIOD, WARNING_PERIOD),
            system: system.clone(),
            task_spawner: default_spawner(system),
            room: Arc::new(Semaphore::new(MAX_UNCOMMITTED_BYTES as usize)),
            hosted_types: Lock::default(),
            commit_observer: OnceLock::new(),
            report: Lock::default(),
        }))
    }

    /// Sets the observer of commits. A second call has no effect.
    pub fn observe_commits(&self, observer: CommitObserver) {
        let _ = self.commit_observer.set(observer);
    }

    /// Returns what the node has last seen of the store. It is measured every ten seconds.
    pub fn report(&self) -> RuntimeReport {
        RuntimeReport { error: self.client.last_error(), ..self.report.lock().clone() }
    }

    pub(crate) fn sharding(&self) -> &Sharding {
        self.cluster.sharding().expect("a runtime is made only for a cluster with voters")
    }

    fn hosted_types(&self) -> Vec<Arc<HostedType>> {
        self.hosted_types.lock().clone()
    }

    /// Starts the scanner of `hosted`. For the first type it starts all other tasks too.
    pub(crate) fn add_type(self: &Arc<Self>, hosted: Arc<HostedType>) -> Result<(), SpawnError> {
        let is_first = {
            let mut hosted_types = self.hosted_types.lock();
            hosted_types.push(hosted.clone());
            hosted_types.len() == 1
        };
        self.nudges.add_scanner(hosted.name.clone(), hosted.clone());
        self.spawn(|runtime| async move { scanner::run(&runtime, &hosted).await });
        if is_first {
            self.spawn(|runtime| async move { runtime.agreement.run().await });
            self.spawn(|runtime| async move { claimer::run(&runtime).await });
            self.spawn(|runtime| async move { committer::run(&runtime).await });
            self.spawn(|runtime| async move { runtime.states.run(&runtime.client).await });
            self.spawn(|runtime| async move { runtime.requests.run(&runtime.client).await });
            self.spawn(|runtime| async move { nudge::run(&runtime).await });
            self.spawn(|runtime| async move { maintenance::run(&runtime).await });
            let nudges = self.nudges.clone();
            let props = Props::new(move || NudgeReceiver(nudges.clone()));
            self.cluster.expose(&root(&self.system).spawn_internal(RECEIVER_NAME, props)?);
        }
        Ok(())
    }

    /// Runs a task until the node has stopped.
    pub(crate) fn spawn<F>(self: &Arc<Self>, task: impl FnOnce(Arc<Self>) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let (cluster, task) = (self.cluster.clone(), task(self.clone()));
        self.task_spawner.spawn(async move {
            tokio::select! {
                biased;
                () = task => {}
                () = cluster.network().closed() => {}
            }
        });
    }

    /// Waits until the node may hold so many more uncommitted `bytes`.
    pub(crate) async fn wait_for_room(&self, bytes: usize) -> OwnedSemaphorePermit {
        let bytes = u32::try_from(bytes).unwrap_or(u32::MAX).min(MAX_UNCOMMITTED_BYTES);
        self.room.clone().acquire_many_owned(bytes).await.expect("the semaphore is never closed")
    }
}
