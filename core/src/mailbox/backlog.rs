//! The warning about a mailbox that has grown very large.
//!
//! A send on the fast path checks nothing. But a send takes the slow path whenever the queue's
//! buffer is full, and a buffer grows by doubling. So even a mailbox whose senders use the fast path
//! is checked each time that its length reaches a power of two.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

use crate::sync::Lock;

/// A send that is not on the fast path checks the mailbox if its length is a multiple of this.
pub(crate) const BACKLOG_CHECK_STEP: usize = 64;
/// A mailbox that is estimated to hold this many bytes is very large, however few messages it has.
const WARNING_BYTES: usize = 64 << 20;
/// In this time there is at most one warning for each actor, and at most `MAX_WARNINGS` in all.
const PERIOD: Duration = Duration::from_secs(60);
const MAX_WARNINGS: usize = 10;

/// The size of one actor's mailbox.
pub(crate) struct Backlog<'a> {
    pub(crate) actor: &'a str,
    pub(crate) serial: u64,
    pub(crate) messages: usize,
    /// The known size of the newest message. It leaves out the memory that a local message points to.
    pub(crate) message_bytes: usize,
}

/// Logs the warnings of one system, at a limited rate.
pub(crate) struct BacklogWarnings {
    /// The number of messages that is very large. With 0, there are no warnings.
    threshold: usize,
    /// The time of the last warning about each actor, by its serial number.
    warned_at: Lock<BTreeMap<u64, Instant>>,
}

impl BacklogWarnings {
    pub(crate) fn new(threshold: usize) -> Self {
        Self { threshold, warned_at: Lock::default() }
    }

    pub(crate) fn check(&self, backlog: &Backlog<'_>) {
        let Backlog { actor, serial, messages, message_bytes } = *backlog;
        let estimated_bytes = messages.saturating_mul(message_bytes);
        let is_large = messages >= self.threshold || estimated_bytes >= WARNING_BYTES;
        if self.threshold > 0 && is_large && self.admit(serial) {
            tracing::warn!(
                actor,
                messages,
                estimated_bytes,
                "a mailbox has grown very large; bound it, or turn on its drop-expired-asks"
            );
        }
    }

    fn admit(&self, serial: u64) -> bool {
        let now = Instant::now();
        let mut warned_at = self.warned_at.lock();
        warned_at.retain(|_, at| now.saturating_duration_since(*at) < PERIOD);
        let is_admitted = warned_at.len() < MAX_WARNINGS && !warned_at.contains_key(&serial);
        if is_admitted {
            warned_at.insert(serial, now);
        }
        is_admitted
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_mailbox_is_reported_for_its_count_or_its_bytes_and_again_after_a_period() {
        let table = [
            (100, 99, 8, false),
            (100, 100, 8, true),
            (100, 64, 1 << 20, true),
            (0, 64, 1 << 20, false),
        ];
        for (threshold, messages, message_bytes, is_warned) in table {
            let warnings = BacklogWarnings::new(threshold);
            warnings.check(&Backlog { actor: "/a", serial: 1, messages, message_bytes });
            assert_eq!(warnings.admit(1), !is_warned, "{messages} of {threshold}");
            tokio::time::advance(PERIOD).await;
            assert!(warnings.admit(1));
        }
    }
}
