//! An actor whose messages a test reads.

use std::fmt;
use std::time::Duration;

use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::timeout;

use crate::actor::{Actor, Context, Props};
use crate::error::Failure;
use crate::reference::ActorRef;
use crate::system::ActorSystem;

const RECEIVE_TIMEOUT: Duration = Duration::from_secs(10);

/// An actor for tests, which keeps the messages that it receives so that the test can read them.
/// Dropping the probe stops its actor.
pub struct Probe<M: Send + 'static> {
    actor: ActorRef<M>,
    received: UnboundedReceiver<M>,
}

/// The actor behind a probe. It forwards each message to the probe's channel.
struct ProbeActor<M>(UnboundedSender<M>);

impl<M: Send + 'static> Actor for ProbeActor<M> {
    type Message = M;

    async fn handle(&mut self, message: M, _: &mut Context<Self>) -> Result<(), Failure> {
        // The send fails only if the probe was dropped, and then nobody needs the message.
        let _ = self.0.send(message);
        Ok(())
    }
}

impl<M: Send + 'static> Probe<M> {
    /// Spawns a probe in `system`.
    ///
    /// # Panics
    /// Panics if the system is shutting down.
    pub fn new(system: &ActorSystem) -> Self {
        let (sender, received) = unbounded_channel();
        let name = format!("$probe-{}", system.shared().next_serial());
        let actor =
            system.root().spawn_internal(&name, Props::new(move || ProbeActor(sender.clone())));
        Self { actor: actor.expect("a probe needs a running system"), received }
    }

    /// Returns the ref to give to the code under test.
    pub fn actor_ref(&self) -> ActorRef<M> {
        self.actor.clone()
    }

    /// Waits for the next message.
    ///
    /// # Panics
    /// Panics if no message arrives within 10 s.
    pub async fn receive(&mut self) -> M {
        match self.receive_within(RECEIVE_TIMEOUT).await {
            Some(message) => message,
            None => panic!("{} received nothing for {RECEIVE_TIMEOUT:?}", self.actor),
        }
    }

    /// Waits for the next `count` messages.
    ///
    /// # Panics
    /// Panics if the wait for any one message takes longer than 10 s.
    ///
    /// # Cancel safety
    /// Dropping the future loses the messages that it has taken.
    pub async fn receive_many(&mut self, count: usize) -> Vec<M> {
        let mut messages = Vec::new();
        while messages.len() < count {
            messages.push(self.receive().await);
        }
        messages
    }

    /// Waits for the next message. Returns `None` if no message arrives within `wait`.
    pub async fn receive_within(&mut self, wait: Duration) -> Option<M> {
        timeout(wait, self.received.recv()).await.ok().flatten()
    }

    /// Asserts that the probe receives no message for the duration `wait`.
    ///
    /// # Panics
    /// Panics if a message arrives during that time, or was already waiting.
    pub async fn expect_nothing(&mut self, wait: Duration)
    where
        M: fmt::Debug,
    {
        if let Some(message) = self.receive_within(wait).await {
            panic!("{} expected nothing, but received {message:?}", self.actor);
        }
    }
}

impl<M: Send + 'static> Drop for Probe<M> {
    fn drop(&mut self) {
        self.actor.stop();
    }
}

impl<M: Send + 'static> fmt::Debug for Probe<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Probe").field(&self.actor).finish()
    }
}
