//! The single handle type for everything that accepts messages.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::pin::Pin;
use std::sync::Arc;

use super::{Envelope, Recipient, SendError, SendProgress, SendResult, StopMode, Terminated};
use crate::time::block_on;

/// A handle to a local actor, a remote actor, a router, an entity or a test probe.
///
/// Delivery is at most once, and in order for each sender and target. Cloning a ref is cheap, and
/// dropping a ref does not stop the actor. If `M` is a [`RemoteMessage`](crate::RemoteMessage), the
/// ref can itself be sent in a message to another node.
pub struct ActorRef<M>(pub(crate) Arc<dyn Recipient<M>>);

impl<M: Send + 'static> ActorRef<M> {
    /// Sends `message` without waiting.
    ///
    /// # Errors
    /// Fails if the target is full, stopped or unreachable, if a router has no routee for the
    /// message, or if the message is too large or cannot be encoded. The error contains the
    /// message, unless a mapped ref has converted it.
    #[inline]
    pub fn tell(&self, message: M) -> Result<(), SendError<M>> {
        self.0.tell_unwrapped(message, 0).map_err(|rejected| SendError::new(self, *rejected))
    }

    /// Passes `envelope` on without waiting. One without metadata can take a mailbox's fast path.
    #[inline(always)]
    pub(crate) fn tell_envelope(&self, envelope: Envelope<M>) -> SendResult<M> {
        match envelope {
            Envelope { message, ask, metadata: None } => self.0.tell_unwrapped(message, ask),
            envelope => self.0.tell(envelope),
        }
    }

    /// Sends `message`, and waits for room if there is none.
    ///
    /// # Errors
    /// Fails for the same reasons as [`tell`](Self::tell). It fails with `Full` only if a local
    /// mailbox stays full for its `mailbox-push-timeout-time`, or an entity's shard stays full for
    /// `owner-timeout`.
    ///
    /// # Cancel safety
    /// If the future is dropped, the message is dropped unsent. A broadcast may have reached
    /// some routees.
    pub async fn send(&self, message: M) -> Result<(), SendError<M>> {
        let sent = match self.0.send_unwrapped(message, 0) {
            SendProgress::Done(sent) => sent,
            SendProgress::Waiting(waiting) => waiting.await,
        };
        sent.map_err(|rejected| SendError::new(self, *rejected))
    }

    /// Does the same as [`send`](Self::send), for code that is not async.
    ///
    /// # Errors
    /// Fails for the same reasons as `send`.
    ///
    /// # Panics
    /// Panics if it has to wait on a thread of a tokio runtime. Actors on thread-pool and pinned
    /// dispatchers may call it. A thread pool with a bounded task queue then needs
    /// `rejection-policy = queue-and-warn`.
    pub fn blocking_send(&self, message: M) -> Result<(), SendError<M>> {
        let sent = match self.0.send_unwrapped(message, 0) {
            SendProgress::Done(sent) => sent,
            SendProgress::Waiting(waiting) => block_on(waiting),
        };
        sent.map_err(|rejected| SendError::new(self, *rejected))
    }

    /// Stops the actor after it has handled the messages in its mailbox. New messages are rejected.
    ///
    /// Await the result to wait until the actor has stopped. Stopping a pool stops its routees.
    pub fn stop(&self) -> Stopping<M> {
        self.0.actor_handle().stop(StopMode::Stop);
        Stopping(self.clone())
    }

    /// Cancels the running handler at its next `await`, turns the queued messages into dead
    /// letters, and stops the actor. Its `stopped` hook still runs, but is cancelled if it has not
    /// ended within `kill-timeout`. That also ends an actor that already hangs in the hook.
    ///
    /// Await the result to wait until the actor has stopped.
    pub fn kill(&self) -> Stopping<M> {
        self.0.actor_handle().stop(StopMode::Kill);
        Stopping(self.clone())
    }

    /// Waits until the actor has terminated: its `stopped` hook has run, its state is dropped and
    /// its name is free. Inside an actor, use [`Context::watch`](crate::Context::watch).
    ///
    /// An entity outlives its instances, so for an entity this returns only after a stop through
    /// this same ref. The reason is `NodeLost` if the entity's node did not confirm the stop.
    ///
    /// # Cancel safety
    /// Dropping the future only ends the watch.
    pub async fn terminated(&self) -> Terminated {
        let handle = self.0.actor_handle();
        Terminated { reason: handle.terminated().await, path: handle.path().clone() }
    }

    /// Returns the actor's path on its own node, such as `/orders/writer`.
    pub fn path(&self) -> &str {
        self.0.actor_handle().path()
    }

    /// Returns the advertised address of the actor's node. Returns `None` for an entity, and in a
    /// system without a network.
    pub fn node(&self) -> Option<&str> {
        self.0.actor_handle().node()
    }

    /// Returns how many messages are queued or being handled.
    ///
    /// For a router, this is the sum over its routees. The depth of a remote actor is known only
    /// while that actor is a routee. The depth of an entity is unknown to its ref, even on the
    /// entity's own node. An unknown depth is returned as 0.
    pub fn depth(&self) -> usize {
        self.0.load().div_ceil(2)
    }
}

/// An actor that was told to stop. Await this value to wait until the actor has stopped. Dropping
/// it has no effect.
pub struct Stopping<M>(ActorRef<M>);

impl<M: Send + 'static> IntoFuture for Stopping<M> {
    type Output = Terminated;
    type IntoFuture = Pin<Box<dyn Future<Output = Terminated> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move { self.0.terminated().await })
    }
}

impl<M: 'static> fmt::Debug for Stopping<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Stopping").field(&self.0).finish()
    }
}

impl<M> Clone for ActorRef<M> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

/// Refs are equal if they name the same actor. An actor that is spawned later at the same path is a
/// different actor. Refs of entities are equal if their entity types and ids are equal.
impl<M: 'static> PartialEq for ActorRef<M> {
    fn eq(&self, other: &Self) -> bool {
        self.0.actor_handle().id() == other.0.actor_handle().id()
    }
}

impl<M: 'static> Eq for ActorRef<M> {}

impl<M: 'static> Hash for ActorRef<M> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.actor_handle().id().hash(state);
    }
}

/// Shows the node's address, if there is one, followed by the path.
impl<M: 'static> fmt::Display for ActorRef<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let handle = self.0.actor_handle();
        write!(f, "{}{}", handle.node().unwrap_or_default(), handle.path())
    }
}

impl<M: 'static> fmt::Debug for ActorRef<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ActorRef").field(&self.to_string()).finish()
    }
}
