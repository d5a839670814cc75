//! A rate limit for log lines that outside events can trigger.

use std::time::Duration;

use tokio::time::Instant;

use crate::sync::Lock;

/// Allows a fixed number of log lines in each period, and counts the lines that it suppresses.
#[derive(Debug)]
pub struct LogThrottle {
    burst: u64,
    period: Duration,
    window: Lock<ThrottleWindow>,
}

/// The counts of the current period.
#[derive(Debug, Default)]
struct ThrottleWindow {
    /// When the period began, or `None` before the first event.
    opened: Option<Instant>,
    admitted: u64,
    /// How many events were suppressed since the last admitted one. A new period keeps this count.
    suppressed: u64,
}

impl LogThrottle {
    /// Creates a throttle that admits at most `burst` events in each `period`.
    pub fn new(burst: u64, period: Duration) -> Self {
        Self { burst, period, window: Lock::default() }
    }

    /// Counts one event. Returns `None` if the event must not be logged. Otherwise returns how many
    /// events were suppressed since the last logged one.
    pub fn admit(&self) -> Option<u64> {
        let mut window = self.window.lock();
        if window.opened.is_none_or(|opened| opened.elapsed() >= self.period) {
            window.opened = Some(Instant::now());
            window.admitted = 0;
        }
        debug_assert!(window.admitted <= self.burst);
        if window.admitted >= self.burst {
            window.suppressed += 1;
            return None;
        }
        window.admitted += 1;
        Some(std::mem::take(&mut window.suppressed))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn the_first_event_of_a_period_reports_the_suppressed_count() {
        let throttle = LogThrottle::new(2, Duration::from_secs(1));
        let first: Vec<_> = (0..5).map(|_| throttle.admit()).collect();
        assert_eq!(first, [Some(0), Some(0), None, None, None]);
        tokio::time::advance(Duration::from_secs(1)).await;
        assert_eq!(throttle.admit(), Some(3));
    }
}
