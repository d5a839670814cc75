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

/// Stands in for an actor, and lets a test read what it is sent. Dropping it stops that actor.
pub struct Probe<M: Send + 'static> {
    actor: ActorRef<M>,
    received: UnboundedReceiver<M>,
}

struct ProbeActor<M>(UnboundedSender<M>);

impl<M: Send + 'static> Actor for ProbeActor<M> {
    type Message = M;

    async fn handle(&mut self, message: M, _: &mut Context<Self>) -> Result<(), Failure> {
        // If the probe is gone, so is the interest in this message.
        let _ = self.0.send(message);
        Ok(())
    }
}

impl<M: Send + 'static> Probe<M> {
    /// Spawns a probe in `system`.
    ///
    /// # Panics
    /// If the system is shutting down.
    pub fn new(system: &ActorSystem) -> Self {
        let (sender, received) = unbounded_channel();
        let name = format!("$probe-{}", system.0.system.next_serial());
        let actor = system.0.spawn_internal(&name, Props::new(move || ProbeActor(sender.clone())));
        Self { actor: actor.expect("a probe needs a running system"), received }
    }

    /// The ref to give to the code under test.
    pub fn actor_ref(&self) -> ActorRef<M> {
        self.actor.clone()
    }

    /// The next message.
    ///
    /// # Panics
    /// If none comes within 10 s.
    pub async fn receive(&mut self) -> M {
        match self.receive_within(RECEIVE_TIMEOUT).await {
            Some(message) => message,
            None => panic!("{} received nothing for {RECEIVE_TIMEOUT:?}", self.actor),
        }
    }

    /// The next `count` messages.
    ///
    /// # Panics
    /// If none comes for 10 s.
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

    /// The next message, if one comes within `wait`.
    pub async fn receive_within(&mut self, wait: Duration) -> Option<M> {
        timeout(wait, self.received.recv()).await.ok().flatten()
    }

    /// Waits for `wait`.
    ///
    /// # Panics
    /// If a message comes meanwhile, or was waiting.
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
