//! The part of an actor that does not depend on its messages.

use std::any::Any;
use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::{PendingInbound, StopReason};
use crate::dispatch::TaskSpawner;
use crate::observe::ActorMetrics;

/// An actor's identity and life cycle.
pub trait ActorHandle: Any + Send + Sync {
    /// Unique among the actors that one process can name.
    fn id(&self) -> ActorId;

    /// The path on the actor's own node.
    fn path(&self) -> &Arc<str>;

    /// The address of the actor's node, if that has one.
    fn node(&self) -> Option<&str>;

    /// False once it is known to refuse messages for good.
    fn is_open(&self) -> bool;

    /// False while it starts, restarts or cannot be reached.
    fn is_ready(&self) -> bool {
        self.is_open()
    }

    /// Asks the actor to end.
    fn stop(&self, how: StopMode);

    /// Resolves once the actor has first started, or has ended.
    fn started(&self) -> BoxFuture<'_, ()> {
        Box::pin(std::future::ready(()))
    }

    /// Resolves once the actor has ended.
    fn terminated(&self) -> BoxFuture<'_, StopReason>;

    /// Whether a local actor has ended.
    fn has_ended(&self) -> bool {
        false
    }

    /// How many messages it has taken from its mailbox. It is as current as its load.
    fn handled(&self) -> u64 {
        0
    }

    /// Its load in parts, if it shares its mailbox.
    fn shared_mailbox_load(&self) -> Option<SharedMailboxLoad> {
        None
    }

    /// Gives its meter, depth and count of messages to `add`, if it is metered.
    fn read_metrics(&self, _add: &mut dyn FnMut(&ActorMetrics, u64, u64)) {}

    /// Asks for `load` to be kept current, where that takes work.
    fn follow_load(&self) {}

    /// Where work on behalf of this actor should run.
    fn task_spawner(&self) -> Option<TaskSpawner> {
        None
    }

    /// The count of messages that have reached the node but not this actor's mailbox.
    fn pending_inbound(&self) -> Option<Arc<PendingInbound>> {
        None
    }

    /// Notes that the running handler has sent a reply.
    fn answered(&self) {}
}

/// The load of an actor that shares its mailbox.
pub struct SharedMailboxLoad {
    /// Tells the mailbox from others.
    pub(crate) queue: usize,
    pub(crate) queued: usize,
    pub(crate) running: usize,
}

/// The ways to end an actor, from gentle to abrupt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StopMode {
    /// Handle the mailbox, then run the hook.
    Stop,
    /// Cancel the handler, then run the hook.
    Kill,
    /// Cancel whatever runs, the hook included.
    Abort,
}

/// An actor's identity. Within a system, later actors have higher ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ActorId {
    /// The system or node that gave out `serial`.
    pub issuer: u64,
    /// Never reused by its issuer.
    pub serial: u64,
}
