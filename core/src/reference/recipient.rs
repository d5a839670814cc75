//! What stands behind a ref: a local actor, a router, a remote actor or a probe.

use std::any::Any;
use std::time::Duration;

use super::{ActorHandle, ActorId, Envelope, SendProgress, SendResult, WireRef};

/// Takes messages of type `M`.
pub trait Recipient<M>: Any + Send + Sync {
    /// Accepts or refuses `envelope` without waiting.
    fn tell(&self, envelope: Envelope<M>) -> SendResult<M>;

    /// As `tell`, for a message that has no envelope yet. That can then be made where it is stored,
    /// for reading one that was just written stalls the processor.
    fn tell_unwrapped(&self, message: M) -> SendResult<M> {
        self.tell(Envelope::new(message))
    }

    /// As `tell`, but waits for room.
    fn send(&self, envelope: Envelope<M>) -> SendProgress<'_, M> {
        SendProgress::Done(self.tell(envelope))
    }

    /// As `send`, for a message that has no envelope yet.
    fn send_unwrapped(&self, message: M, ask: usize) -> SendProgress<'_, M> {
        self.send(Envelope { ask, ..Envelope::new(message) })
    }

    /// Whether a `tell`, and then a `send` if that found no room, is the same as a `send`.
    fn may_tell_first(&self) -> bool {
        true
    }

    /// The part that does not depend on `M`.
    fn actor_handle(&self) -> &dyn ActorHandle;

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
