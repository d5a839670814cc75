//! The trait for the target of a ref: a local actor, a router, a remote actor or a probe.

use std::any::Any;
use std::sync::Weak;
use std::time::Duration;

use super::{ActorHandle, ActorId, Envelope, LoadWatcher, SendProgress, SendResult, WireRef};

/// The target of an `ActorRef<M>`, which accepts messages of type `M`.
pub trait Recipient<M>: Any + Send + Sync {
    /// Accepts or rejects `envelope` without waiting.
    fn tell(&self, envelope: Envelope<M>) -> SendResult<M>;

    /// Like `tell`, for a message that has no envelope yet. A mailbox can then build the envelope
    /// in place. That is faster, because copying an envelope that was just written stalls the CPU.
    fn tell_unwrapped(&self, message: M, ask: usize) -> SendResult<M> {
        self.tell(Envelope { ask, ..Envelope::new(message) })
    }

    /// Like `tell`, but waits for room.
    fn send(&self, envelope: Envelope<M>) -> SendProgress<'_, M> {
        SendProgress::Done(self.tell(envelope))
    }

    /// Like `send`, for a message that has no envelope yet.
    fn send_unwrapped(&self, message: M, ask: usize) -> SendProgress<'_, M> {
        self.send(Envelope { ask, ..Envelope::new(message) })
    }

    /// Returns whether a caller may replace a `send` with a `tell`, followed by a `send` only if
    /// the `tell` found no room.
    fn may_tell_first(&self) -> bool {
        true
    }

    /// Returns the part of the recipient that does not depend on `M`.
    fn actor_handle(&self) -> &dyn ActorHandle;

    /// Returns twice the number of messages that are queued or being handled, minus one if the
    /// running handler has already replied.
    ///
    /// A caller can send its next request before the handler that replied has returned. Subtracting
    /// one makes a router prefer that routee to a routee that is still working on its reply.
    fn load(&self) -> usize;

    /// Registers `watcher` for the next time that the load rises. The caller must read the load
    /// after this call. Returns false if the caller has to poll the load instead.
    ///
    /// This never waits for a lock that user code may hold.
    fn watch_load(&self, _watcher: &Weak<dyn LoadWatcher>) -> bool {
        false
    }

    /// Returns whether a message to this recipient can pass through the router `router`.
    fn passes_through(&self, _router: ActorId) -> bool {
        false
    }

    /// Returns the upper limit on the timeout of asks, if there is one.
    fn ask_limit(&self) -> Option<Duration> {
        None
    }

    /// Returns the serialized form of the ref, if this recipient is a proxy for a remote actor.
    fn wire_ref(&self) -> Option<&WireRef> {
        None
    }
}
