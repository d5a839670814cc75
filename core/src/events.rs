//! Event streams that never slow their publisher down.

use std::sync::OnceLock;

use tokio::sync::broadcast::{self, error::RecvError};

/// How many events a subscriber may fall behind before it misses some.
const BACKLOG: usize = 16_384;

/// The publishing side of a stream of events. It costs nothing until someone subscribes.
#[derive(Debug)]
pub struct EventPublisher<T>(OnceLock<broadcast::Sender<T>>);

impl<T> Default for EventPublisher<T> {
    fn default() -> Self {
        Self(OnceLock::new())
    }
}

impl<T: Clone> EventPublisher<T> {
    /// Sends `event` to every subscriber.
    pub fn publish(&self, event: T) {
        if let Some(sender) = self.0.get() {
            // This fails only when every subscriber has gone.
            let _ = sender.send(event);
        }
    }

    /// Subscribes to the events that are published after this call.
    pub fn subscribe(&self) -> Events<T> {
        Events(self.0.get_or_init(|| broadcast::Sender::new(BACKLOG)).subscribe())
    }
}

/// A subscription to events, in the order in which they happened.
///
/// A subscriber may fall 16,384 events behind. Beyond that, it misses the oldest events and
/// receives a [`Missed`] in their place.
#[derive(Debug)]
pub struct Events<T>(broadcast::Receiver<T>);

/// A gap in [`Events`]: the subscriber was too slow.
#[doc(alias = "Lagged")]
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("missed {0} events")]
pub struct Missed(u64);

impl Missed {
    /// Returns how many events were missed.
    pub fn count(&self) -> u64 {
        self.0
    }
}

impl<T: Clone> Events<T> {
    /// Waits for the next event or gap. Returns `None` once the publisher is gone.
    ///
    /// # Cancel safety
    /// Dropping the future loses no event.
    pub async fn next(&mut self) -> Option<Result<T, Missed>> {
        match self.0.recv().await {
            Ok(event) => Some(Ok(event)),
            Err(RecvError::Lagged(count)) => Some(Err(Missed(count))),
            Err(RecvError::Closed) => None,
        }
    }
}
