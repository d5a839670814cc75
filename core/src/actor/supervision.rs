//! Supervision: what happens when an actor fails.

use std::time::Duration;

use tokio::time::Instant;

/// The count of consecutive failures is reset after this much time without a failure.
pub(super) const RESET_FAILURES_AFTER: Duration = Duration::from_secs(60);

/// What happens when an actor's factory, `started` hook or handler returns an error or panics.
///
/// The message on which the actor failed is not handled again. The default is
/// [`Supervision::restart`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Supervision {
    restarts: u32,
    first_backoff: Duration,
    max_backoff: Duration,
    escalates: bool,
}

/// How often an actor has failed since it last handled a message successfully.
pub(super) struct ConsecutiveFailures {
    pub(super) count: u32,
    pub(super) last_at: Instant,
}

/// The decision about one failure.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Directive {
    /// The actor restarts after this backoff.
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
    /// The wait before a restart starts at 10 ms and doubles up to 5 s. After 10 consecutive
    /// restarts, the next failure stops the actor. A successfully handled message, or a minute
    /// without a failure, resets the restart count.
    pub const fn restart() -> Self {
        Self {
            restarts: 10,
            first_backoff: Duration::from_millis(10),
            max_backoff: Duration::from_secs(5),
            escalates: false,
        }
    }

    /// Stops the actor. The messages in its mailbox become dead letters.
    pub const fn stop() -> Self {
        Self::restart().with_limit(0)
    }

    /// Stops the actor, and fails its parent with the same cause. With a
    /// [limit](Self::with_limit), the actor escalates only after that many restarts.
    pub const fn escalate() -> Self {
        Self { escalates: true, ..Self::stop() }
    }

    /// Waits `first` before the first restart. The wait doubles with each consecutive restart, up
    /// to `max`.
    #[must_use]
    pub const fn with_backoff(self, first: Duration, max: Duration) -> Self {
        Self { first_backoff: first, max_backoff: max, ..self }
    }

    /// Allows at most `restarts` consecutive restarts. The next failure stops the actor.
    #[must_use]
    pub const fn with_limit(self, restarts: u32) -> Self {
        Self { restarts, ..self }
    }

    /// Decides what to do about a failure that follows `earlier` consecutive failures.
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
    fn the_directive_depends_on_the_number_of_earlier_failures() {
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
        for (supervision, earlier, directive) in table {
            assert_eq!(supervision.decide(earlier), directive, "{supervision:?} after {earlier}");
        }
    }
}
