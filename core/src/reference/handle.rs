//! What can be done with an actor without knowing the type of its messages.
//!
//! | Trait | Implemented by |
//! |---|---|
//! | [`ActorControl`] | everything that another node can send to, watch and stop |
//! | [`ActorHandle`] | everything behind an `ActorRef`: local actors, remote actors and entities |
//! | [`RouteeStatus`] | local and remote actors, whose progress a router can follow |
//! | [`LocalActor`] | local actors |

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;

use super::{PendingInbound, StopReason, WeakAsk};
use crate::dispatch::TaskSpawner;
use crate::observe::{ActorMetrics, AwaitedAsk, CurrentActivity};

/// Something that takes messages until it is stopped, and that can be watched.
pub trait ActorControl: Any + Send + Sync {
    /// Returns the path on the actor's own node.
    fn path(&self) -> &Arc<str>;

    /// Returns false once the actor is known to reject messages permanently.
    fn is_open(&self) -> bool;

    /// Tells the actor to stop, and does not wait for it.
    fn stop(&self, mode: StopMode);

    /// Resolves once the actor has terminated.
    fn terminated(&self) -> BoxFuture<'_, StopReason>;
}

/// The identity of the actor behind an `ActorRef`.
pub trait ActorHandle: ActorControl {
    /// Returns an id that is unique among the actors that one process can name.
    fn id(&self) -> ActorId;

    /// Returns the address of the actor's node. An entity, or a system without a network, has none.
    fn node(&self) -> Option<&str>;

    /// Returns the actor's progress, if this node can follow it.
    fn routee_status(&self) -> Option<&dyn RouteeStatus> {
        None
    }

    /// Returns the actor itself, if it runs on this node.
    fn as_local(&self) -> Option<&dyn LocalActor> {
        None
    }

    /// Returns whether this is the ref of an entity, and `instance` is an instance of that entity.
    fn names_entity(&self, _instance: &dyn ActorHandle) -> bool {
        false
    }
}

/// What a router needs to know about a routee, besides its load.
pub trait RouteeStatus {
    /// Returns false while the actor starts, restarts or cannot be reached.
    fn is_ready(&self) -> bool;

    /// Returns how many messages the actor has taken from its mailbox.
    fn handled(&self) -> u64;

    /// Keeps the actor's load and `handled` up to date from now on. For a local actor, they are
    /// always up to date.
    fn subscribe_load(&self) {}
}

/// What the runtime can do only with an actor on its own node.
pub trait LocalActor: ActorHandle {
    /// Resolves once the actor has started for the first time, or has terminated.
    fn started(&self) -> BoxFuture<'_, ()>;

    /// Returns whether the actor has terminated.
    fn has_terminated(&self) -> bool;

    /// Returns the parts of the actor's load, if it shares its mailbox with other actors.
    fn shared_mailbox_load(&self) -> Option<SharedMailboxLoad>;

    /// Calls `add` with the actor's metrics, depth and message count, if metrics are on.
    fn read_metrics(&self, add: &mut dyn FnMut(&ActorMetrics, u64, u64));

    /// Returns the executor on which work for this actor should run.
    fn task_spawner(&self) -> TaskSpawner;

    /// Returns the count of messages that have reached the node, but not yet the mailbox.
    fn pending_inbound(&self) -> Arc<PendingInbound>;

    /// Records that the running handler has sent a reply.
    fn record_reply(&self);

    /// Records that the actor has taken `ask`, which is unanswered for as long as it is open.
    fn hold_ask(&self, ask: WeakAsk);

    /// Returns whether the actor has work in progress, for which a graceful stop waits.
    fn is_busy(&self) -> bool;

    /// Returns the mode in which the actor, now that it is stopping, stops the actors that it owns.
    fn stop_mode(&self) -> StopMode;

    /// Returns whether the actor is an instance of an entity. An entity's children are not.
    fn is_entity(&self) -> bool;

    /// Returns whether this is one of Airside's own actors.
    fn is_internal(&self) -> bool;

    /// Returns the kind in the actor's metrics, or without metrics the type of its messages.
    fn kind(&self) -> &str;

    /// Returns how many messages are queued or being handled.
    fn depth(&self) -> usize;

    /// Records that the actor's running code has made `ask`.
    fn record_ask(&self, ask: AwaitedAsk);

    /// Returns the user code that the actor is in, if it has been seen there.
    fn current_activity(&self) -> Option<CurrentActivity>;

    /// Looks at the actor for the monitor. Returns false if the actor has no work, and must be taken
    /// off the monitor's list.
    fn observe_work(&self) -> bool;
}

impl dyn ActorHandle {
    /// Returns whether a router should prefer this actor to one that is starting or unreachable.
    pub fn is_ready(&self) -> bool {
        match self.routee_status() {
            Some(status) => status.is_ready(),
            None => self.is_open(),
        }
    }

    /// Returns how many messages the actor has taken, or 0 if this node cannot know.
    pub fn handled(&self) -> u64 {
        self.routee_status().map_or(0, RouteeStatus::handled)
    }

    /// Waits until a local actor has started. For any other actor it returns at once.
    pub async fn started(&self) {
        if let Some(actor) = self.as_local() {
            actor.started().await;
        }
    }

    /// Returns whether this is a local actor that holds a [`KeepAlive`](crate::KeepAlive), or that
    /// has a pipe running and also an unanswered ask or a stash. The mailbox does not count.
    pub fn is_busy(&self) -> bool {
        self.as_local().is_some_and(LocalActor::is_busy)
    }

    /// Returns the mode in which a stopping local actor should stop the actors that it owns. A
    /// graceful stop has the time that is left of the actor's own.
    pub fn stop_mode(&self) -> StopMode {
        self.as_local().map_or(StopMode::Stop, LocalActor::stop_mode)
    }

    /// Returns whether this is a local actor that has terminated.
    pub fn has_terminated(&self) -> bool {
        self.as_local().is_some_and(LocalActor::has_terminated)
    }
}

/// The load of an actor that shares its mailbox.
pub struct SharedMailboxLoad {
    /// The address of the queue, which distinguishes one shared mailbox from another.
    pub(crate) queue: usize,
    pub(crate) queued: usize,
    pub(crate) running: usize,
}

/// The ways to stop an actor, from gentle to abrupt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StopMode {
    /// The same as `Stop`, except that a busy actor first gets its timers and pipes until it is no
    /// longer busy, for at most this long. Its children get the rest of that time. Any other mode
    /// overrides this one, whichever comes first.
    Graceful(Duration),
    /// The actor handles its mailbox, and then runs its `stopped` hook.
    Stop,
    /// The running handler is cancelled, and the actor runs its `stopped` hook for at most
    /// `kill-timeout`.
    Kill,
    /// Whatever runs is cancelled, the `stopped` hook included.
    Abort,
}

impl StopMode {
    /// Returns whether the running handler is cancelled.
    pub fn kills(self) -> bool {
        matches!(self, Self::Kill | Self::Abort)
    }
}

/// An actor's identity. Within a system, later actors have higher ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ActorId {
    /// The system or node that gave out `serial`.
    pub issuer: u64,
    /// A number that the issuer never uses again.
    pub serial: u64,
}
