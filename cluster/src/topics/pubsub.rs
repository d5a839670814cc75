//! The state that a node's topics, presences and service keys share.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::Duration;

use airside_core::internal::runtime::{TaskSpawner, default_spawner};
use airside_core::internal::util::{Lock, Observable};
use airside_core::internal::wire::RefResolver;
use airside_core::{ActorRef, ActorSystem};
use airside_remote::ChannelEvent;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, sleep, timeout};

use super::actor_tasks::ActorTasks;
use super::any_buffer::AnyBuffer;
use super::buffer::BufferBudget;
use super::directory::Directory;
use super::driver::Driver;
use super::encoded::TopicName;
use super::error::{TopicError, TopicErrorKind};
use super::own_entries::OwnEntry;
use super::peers::Peers;
use super::publishing::Outboxes;
use super::subscriptions::Subscriptions;
use crate::context::ClusterContext;
use crate::settings::ClusterSettings;

/// The longest time that a new subscription or presence waits for the peers' acknowledgements.
const ACK_TIMEOUT: Duration = Duration::from_secs(2);
/// The least time between two rounds of shrinking every buffer.
const TRIM_PAUSE: Duration = Duration::from_secs(1);

/// Identifies one connection among all that this node has had.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ConnectionId(pub(super) u64);

/// A node's part in topics, presence and discovery.
pub struct PubSub {
    pub(super) cluster: ClusterContext,
    pub(super) resolver: Arc<dyn RefResolver>,
    /// Runs the tasks that call users' code, which the network thread must never do.
    pub(super) executor: TaskSpawner,
    pub(super) outboxes: Outboxes,
    pub(super) subscriptions: Lock<Subscriptions>,
    pub(super) directory: Lock<Directory>,
    pub(super) peers: Observable<Peers>,
    /// The tasks that pass the messages of topics to actors.
    pub(super) forwarders: ActorTasks<()>,
    pub(super) registrations: ActorTasks<OwnEntry>,
    /// How many [`HeldPublications`](super::HeldPublications) exist.
    pub(super) held: AtomicUsize,
    pub(super) received: AtomicU64,
    budget: Arc<BufferBudget>,
}

/// The counts behind a node's metrics of topics.
#[derive(Debug)]
pub struct TopicStats {
    /// The topics that have a subscriber on this node.
    pub topics: usize,
    /// This node's subscriptions.
    pub subscriptions: usize,
    /// The presences and registrations that this node knows, of all nodes.
    pub entries: usize,
    /// How many messages this node has published.
    pub published: u64,
    /// How many messages this node has received from other nodes.
    pub received: u64,
    /// How many messages were not sent to a peer, because its outbox was full.
    pub dropped: u64,
    /// How many gaps this node's subscribers have been given.
    pub gaps: u64,
    /// The bytes that wait for this node's subscribers.
    pub buffered_bytes: usize,
    /// The bytes that wait to be sent to other nodes.
    pub unsent_bytes: usize,
}

impl PubSub {
    /// Starts the tasks that serve the channels of this node's connections.
    pub(crate) fn start(
        cluster: &ClusterContext,
        system: &ActorSystem,
        settings: &ClusterSettings,
        events: UnboundedReceiver<ChannelEvent>,
    ) -> Arc<Self> {
        let me = cluster.network.id();
        let has_other_seeds = settings.seeds.iter().any(|seed| *seed != me.address);
        let peers = if settings.quorum.standalone.is_some() {
            Peers::standalone(Instant::now())
        } else {
            Peers::new(has_other_seeds, Instant::now())
        };
        let budget = Arc::new(BufferBudget::new(&settings.topics));
        let pubsub = Arc::new(Self {
            cluster: cluster.clone(),
            resolver: cluster.resolver(),
            executor: default_spawner(system),
            outboxes: Outboxes::new(settings.topics.send_buffer_size),
            subscriptions: Lock::new(Subscriptions::new(&settings.topics, budget.clone())),
            directory: Lock::new(Directory::new(me.clone(), &settings.topics)),
            peers: Observable::new(peers),
            forwarders: ActorTasks::default(),
            registrations: ActorTasks::default(),
            held: AtomicUsize::new(0),
            received: AtomicU64::new(0),
            budget,
        });
        Driver::start(pubsub.clone(), events);
        let shared = pubsub.clone();
        pubsub.executor.spawn(async move {
            tokio::select! {
                biased;
                () = shared.cluster.network.closed() => {}
                () = shared.run_trimmer() => {}
            }
        });
        pubsub
    }

    /// Returns the current counts.
    pub fn stats(&self) -> TopicStats {
        let (topics, subscriptions) = self.subscriptions.lock().counts();
        let entries = self.directory.lock().len();
        let sent = self.outboxes.counts();
        TopicStats {
            topics,
            subscriptions,
            entries,
            published: sent.published,
            received: self.received.load(Relaxed),
            dropped: sent.dropped,
            gaps: self.budget.gaps.load(Relaxed),
            buffered_bytes: self.budget.total_bytes.load(Relaxed),
            unsent_bytes: sent.unsent_bytes,
        }
    }

    /// Returns the buffer of `topic`, if it has subscribers on this node. No lock is held
    /// afterwards, so the caller may use the buffer at once.
    pub(super) fn buffer_of(&self, topic: &TopicName) -> Option<Arc<dyn AnyBuffer>> {
        self.subscriptions.lock().buffer(topic)
    }

    /// Refuses new publications, and waits until the peers that answer have the earlier ones.
    /// Those peers then know that their subscribers miss nothing when this node goes.
    pub(crate) async fn finish_publishing(&self) {
        // A held publication may still be committed, and then its subscribers need a gap.
        let is_complete = self.held.load(Relaxed) == 0;
        self.outboxes.finish(is_complete);
        if self.outboxes.counts().published > 0 {
            self.wait_until_joined().await;
        }
        self.peers.until(|peers| peers.have_acked_end().then_some(())).await;
    }

    /// Waits, in a node's first seconds, until it is connected to the members that its seeds know.
    pub(super) async fn wait_until_joined(&self) {
        if self.peers.read(Peers::is_joining) {
            self.peers.until(|peers| (!peers.is_joining()).then_some(())).await;
        }
    }

    /// Shrinks the buffers of slow subscribers whenever all buffers together are over their limit.
    /// Otherwise those of quiet topics would keep every other topic's buffer small.
    async fn run_trimmer(&self) {
        loop {
            self.budget.exceeded.notified().await;
            let buffers = self.subscriptions.lock().all_buffers();
            for buffer in buffers {
                buffer.trim();
            }
            sleep(TRIM_PAUSE).await;
        }
    }

    /// Ends every subscription and every stream of changes.
    pub(super) fn stop(&self) {
        self.outboxes.stop();
        let buffers = self.subscriptions.lock().stop();
        for buffer in buffers {
            buffer.close();
        }
        let wakeups = self.directory.lock().stop();
        drop(wakeups);
        self.peers.update(Peers::stop);
        self.registrations.cancel_all();
    }

    /// Waits until `is_acknowledged` returns true, but no longer than [`ACK_TIMEOUT`].
    pub(super) async fn wait_for_acks(&self, is_acknowledged: impl Fn(&Peers) -> bool) {
        if !self.peers.read(&is_acknowledged) {
            let acknowledged = self.peers.until(|peers| is_acknowledged(peers).then_some(()));
            let _ = timeout(ACK_TIMEOUT, acknowledged).await;
        }
    }

    /// Checks that `actor` runs on this node. A message on its way to another node can be lost
    /// without a gap, and an entity's ref outlives the instances.
    pub(super) fn check_local<M: Send + 'static>(
        &self,
        actor: &ActorRef<M>,
    ) -> Result<(), TopicError> {
        if actor.node() == Some(self.cluster.network.id().address.as_str()) {
            return Ok(());
        }
        let why = format!(
            "{:?} is not an actor of this node; an entity must pass its own ctx.myself()",
            actor.path()
        );
        Err(TopicError::new(TopicErrorKind::NotLocal, why))
    }
}
