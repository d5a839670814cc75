//! The one handle to everything that takes messages.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::pin::Pin;
use std::sync::Arc;

use super::{Recipient, SendError, SendProgress, StopMode, Terminated};
use crate::time::block_on;

/// A handle to a local actor, a remote actor, a router, an entity or a test probe.
///
/// Delivery is at most once, and in order for each sender and target. Cloning a ref is cheap, and
/// dropping one stops nothing. Where `M` is a [`RemoteMessage`](crate::RemoteMessage), the ref
/// can itself travel in a message to another node.
pub struct ActorRef<M>(pub(crate) Arc<dyn Recipient<M>>);

impl<M: Send + 'static> ActorRef<M> {
    /// Sends `message` without waiting.
    ///
    /// # Errors
    /// If the target is full, stopped or unreachable, a router has no routee for the message, or it
    /// is too large or cannot be encoded. The error hands it back, unless a mapped ref converted it.
    #[inline]
    pub fn tell(&self, message: M) -> Result<(), SendError<M>> {
        self.0.tell_unwrapped(message).map_err(|rejected| SendError::new(self, *rejected))
    }

    /// Sends `message`, and waits for room if there is none.
    ///
    /// # Errors
    /// As [`tell`](Self::tell). It is refused as full only if a local mailbox stays so for its
    /// `mailbox-push-timeout-time`, or an entity's shard for `owner-timeout`.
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

    /// [`send`](Self::send), for code that is not async.
    ///
    /// # Errors
    /// As `send`.
    ///
    /// # Panics
    /// If it has to wait on a thread of a tokio runtime. Thread-pool and pinned dispatchers may
    /// call it; a pool with a bounded task queue needs `rejection-policy = queue-and-warn`.
    pub fn blocking_send(&self, message: M) -> Result<(), SendError<M>> {
        let sent = match self.0.send_unwrapped(message, 0) {
            SendProgress::Done(sent) => sent,
            SendProgress::Waiting(waiting) => block_on(waiting),
        };
        sent.map_err(|rejected| SendError::new(self, *rejected))
    }

    /// Refuses new messages, lets the actor handle those that it has, and then stops it.
    ///
    /// Await the result to wait until it has stopped. Stopping a pool stops its routees.
    pub fn stop(&self) -> Stopping<M> {
        self.0.actor_handle().stop(StopMode::Stop);
        Stopping(self.clone())
    }

    /// Cancels the running handler at its next `await`, makes dead letters of the mailbox, and
    /// stops the actor. Its `stopped` hook still runs.
    ///
    /// Await the result to wait until it has stopped.
    pub fn kill(&self) -> Stopping<M> {
        self.0.actor_handle().stop(StopMode::Kill);
        Stopping(self.clone())
    }

    /// Waits until the actor has ended: its hook has run, its state is dropped and its name is
    /// free. Inside an actor, use [`Context::watch`](crate::Context::watch).
    ///
    /// An entity outlives its instances, so its ref ends only after a stop through that same ref.
    /// The reason is `NodeLost` if its node did not confirm that.
    ///
    /// # Cancel safety
    /// Dropping the future only ends the watch.
    pub async fn terminated(&self) -> Terminated {
        let control = self.0.actor_handle();
        Terminated { reason: control.terminated().await, path: control.path().clone() }
    }

    /// The actor's path on its own node, such as `/orders/writer`.
    pub fn path(&self) -> &str {
        self.0.actor_handle().path()
    }

    /// The advertised address of the actor's node, or `None` in a system without a network and for
    /// an entity.
    pub fn node(&self) -> Option<&str> {
        self.0.actor_handle().node()
    }

    /// How many messages are queued or running; for a router, the sum over its routees. For a
    /// remote actor it is known only while it is a routee, and for an entity it is 0.
    pub fn depth(&self) -> usize {
        self.0.load().div_ceil(2)
    }
}

/// An actor that was told to stop. Await it to wait until it has; dropping it changes nothing.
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

/// Refs are equal if they name the same actor. One spawned later at the same path is another. Refs
/// of entities are equal if their type and id are.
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

/// The node's address, if there is one, and the path.
impl<M: 'static> fmt::Display for ActorRef<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let control = self.0.actor_handle();
        write!(f, "{}{}", control.node().unwrap_or_default(), control.path())
    }
}

impl<M: 'static> fmt::Debug for ActorRef<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ActorRef").field(&self.to_string()).finish()
    }
}
