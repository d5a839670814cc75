//! What stands behind a ref: a local actor, a router, a remote actor or a probe.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};

use super::{Envelope, Family, Inflow, Sending, Sent, StopReason};
use crate::dispatch::Runner;
use crate::observe::Meter;

/// Takes messages of type `M`.
pub trait Recipient<M>: Any + Send + Sync {
    /// Accepts or refuses `envelope` without waiting.
    fn tell(&self, envelope: Envelope<M>) -> Sent<M>;

    /// As `tell`, for a message that is not traced. The envelope is made where it is stored, for
    /// reading one that was just written stalls the processor.
    fn tell_plain(&self, message: M) -> Sent<M> {
        self.tell(Envelope { message, ask: 0, trail: None })
    }

    /// As `tell`, but waits for room.
    fn send(&self, envelope: Envelope<M>) -> Sending<'_, M> {
        Sending::Done(self.tell(envelope))
    }

    /// As `send`, for a message that is not traced.
    fn send_plain(&self, message: M, ask: usize) -> Sending<'_, M> {
        self.send(Envelope { message, ask, trail: None })
    }

    /// Whether a `tell`, and then a `send` if that found no room, is the same as a `send`.
    fn may_tell_first(&self) -> bool {
        true
    }

    /// The part that does not depend on `M`.
    fn control(&self) -> &dyn Control;

    /// Twice the messages queued or running, less one if the running handler has answered.
    ///
    /// An asker can send its next request before the handler that answered has returned. The
    /// half step makes that routee rank ahead of one that is still working.
    fn load(&self) -> usize;

    /// Whether a message to this recipient can pass through the router `router`.
    fn passes_through(&self, _router: ActorId) -> bool {
        false
    }

    /// A cap on the timeout of asks.
    fn ask_limit(&self) -> Option<Duration> {
        None
    }

    /// How other nodes name this recipient, if it stands for an actor on one of them.
    fn wire_ref(&self) -> Option<&WireRef> {
        None
    }
}

/// An actor's identity and life cycle.
pub trait Control: Any + Send + Sync {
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
    fn end(&self, how: End);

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
    fn share(&self) -> Option<Share> {
        None
    }

    /// Gives its meter, depth and count of messages to `add`, if it is metered.
    fn read_meter(&self, _add: &mut dyn FnMut(&Meter, u64, u64)) {}

    /// Asks for `load` to be kept current, where that takes work.
    fn follow_load(&self) {}

    /// The actor's children, if it has had any.
    fn family(&self) -> Option<Arc<Family>> {
        None
    }

    /// Where work on behalf of this actor should run.
    fn runner(&self) -> Option<Runner> {
        None
    }

    /// The count of messages that have reached the node but not this actor's mailbox.
    fn inflow(&self) -> Option<Arc<Inflow>> {
        None
    }

    /// Notes that the running handler has sent a reply.
    fn answered(&self) {}
}

/// The load of an actor that shares its mailbox.
pub struct Share {
    /// Tells the mailbox from others.
    pub(crate) queue: usize,
    pub(crate) queued: usize,
    pub(crate) running: usize,
}

/// The ways to end an actor, from gentle to abrupt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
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

/// A ref as it travels in a message. The order and types of the fields are wire format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WireRef {
    /// The advertised address of the actor's node.
    pub address: String,
    /// The run of that node.
    pub incarnation: u64,
    /// The node's number for the actor.
    pub export: u64,
    /// The actor's path.
    pub path: String,
    /// The `RemoteMessage::NAME` of its messages.
    pub message: String,
}
