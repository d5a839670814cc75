//! Messages that were accepted and then could not be delivered.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::error::{DeliveryError, ErrorKind};
use crate::events::{EventPublisher, Events};
use crate::throttle::LogThrottle;

/// The record of a message that was accepted and then could not be delivered.
///
/// The message itself is dropped at once, so that an ask that waits for its reply fails.
#[derive(Clone, Debug)]
pub struct DeadLetter {
    recipient: Arc<str>,
    message_type: &'static str,
    reason: ErrorKind,
}

impl DeadLetter {
    /// Returns the path of the actor that the message was for.
    pub fn recipient(&self) -> &str {
        &self.recipient
    }

    /// Returns the name of the message's type, for people to read.
    pub fn message_type(&self) -> &str {
        self.message_type
    }

    /// Returns why the message was not delivered.
    pub fn reason(&self) -> ErrorKind {
        self.reason
    }
}

/// Counts, publishes and logs a system's dead letters.
#[derive(Debug)]
pub struct DeadLetters {
    count: AtomicU64,
    events: EventPublisher<DeadLetter>,
    log: LogThrottle,
}

impl DeadLetters {
    pub(crate) fn new(log: LogThrottle) -> Self {
        Self { count: AtomicU64::new(0), events: EventPublisher::default(), log }
    }

    /// Records one dead letter.
    pub fn record(&self, recipient: &Arc<str>, message_type: &'static str, error: &DeliveryError) {
        self.count.fetch_add(1, Ordering::Relaxed);
        if let Some(suppressed) = self.log.admit() {
            let recipient = &**recipient;
            let reason = error.to_string();
            // A message that cannot be decoded is a mistake in a program, which will happen again.
            if error.kind == ErrorKind::Decode {
                tracing::warn!(recipient, message_type, reason, suppressed, "dead letter");
            } else {
                tracing::info!(recipient, message_type, reason, suppressed, "dead letter");
            }
        }
        // An undelivered `DeadLetter` is not published. Otherwise a subscriber that forwards dead
        // letters to a stopped actor would cause an endless loop.
        if message_type != std::any::type_name::<DeadLetter>() {
            let recipient = recipient.clone();
            self.events.publish(DeadLetter { recipient, message_type, reason: error.kind });
        }
    }

    pub(crate) fn count(&self) -> u64 {
        self.count.load(Ordering::Relaxed)
    }

    pub(crate) fn subscribe(&self) -> Events<DeadLetter> {
        self.events.subscribe()
    }
}
