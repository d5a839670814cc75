//! What happens when an actor fails.

use std::time::Duration;

/// A run of failures is forgotten after this long without one.
pub(super) const RESET_FAILURES_AFTER: Duration = Duration::from_secs(60);

/// What happens when an actor's factory, `started` hook or handler returns an error or panics.
///
/// The message that it failed on is not handled again. The default is [`Supervision::restart`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Supervision {
    restarts: u32,
    first_backoff: Duration,
    max_backoff: Duration,
    escalates: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Directive {
    Restart(Duration),
    Stop,
    Escalate,
}

impl Default for Supervision {
    fn default() -> Self {
        Self::restart()
    }
}

impl Supervision {
    /// Makes a new instance with the factory, keeping the ref and the mailbox.
    ///
    /// The wait before a restart starts at 10 ms and doubles up to 5 s. After 10 restarts in a row
    /// the actor stops. A message handled, or a minute without a failure, ends a row.
    pub const fn restart() -> Self {
        let (first_backoff, max_backoff) = (Duration::from_millis(10), Duration::from_secs(5));
        Self { restarts: 10, first_backoff, max_backoff, escalates: false }
    }

    /// Stops the actor. Its mailbox becomes dead letters.
    pub const fn stop() -> Self {
        Self::restart().with_limit(0)
    }

    /// Stops the actor, and fails its parent with the same cause. With a
    /// [limit](Self::with_limit), it does so only after that many restarts.
    pub const fn escalate() -> Self {
        Self { escalates: true, ..Self::stop() }
    }

    /// Waits `first` before the first restart in a row, and twice as long each time up to `max`.
    #[must_use]
    pub const fn with_backoff(self, first: Duration, max: Duration) -> Self {
        Self { first_backoff: first, max_backoff: max, ..self }
    }

    /// Gives up after `restarts` restarts in a row.
    #[must_use]
    pub const fn with_limit(self, restarts: u32) -> Self {
        Self { restarts, ..self }
    }

    /// What to do about a failure that follows `earlier` others in a row.
    pub(super) fn decide(&self, earlier: u32) -> Directive {
        if earlier < self.restarts {
            let backoff = self.first_backoff.saturating_mul(2_u32.saturating_pow(earlier));
            Directive::Restart(backoff.min(self.max_backoff))
        } else if self.escalates {
            Directive::Escalate
        } else {
            Directive::Stop
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_policy_is_this_table() {
        let after = |millis| Directive::Restart(Duration::from_millis(millis));
        let table = [
            (Supervision::restart(), 0, after(10)),
            (Supervision::restart(), 3, after(80)),
            (Supervision::restart(), 9, after(5_000)),
            (Supervision::restart(), 10, Directive::Stop),
            (Supervision::restart().with_limit(u32::MAX), 1_000_000, after(5_000)),
            (Supervision::stop(), 0, Directive::Stop),
            (Supervision::escalate(), 0, Directive::Escalate),
            (Supervision::escalate().with_limit(2), 1, after(20)),
            (Supervision::escalate().with_limit(2), 2, Directive::Escalate),
        ];
        for (supervision, earlier, decision) in table {
            assert_eq!(supervision.decide(earlier), decision, "{supervision:?} after {earlier}");
        }
    }
}
