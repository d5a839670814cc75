//! Limits the warnings that other hosts can cause, so that they cannot flood the log.

use std::collections::VecDeque;
use std::time::Duration;

use airside_core::internal::util::{Lock, LogThrottle};
use tokio::time::Instant;

/// At most this many warnings are logged in each `PERIOD`.
const BURST: u64 = 10;
const PERIOD: Duration = Duration::from_secs(60);
/// The same warning is not repeated for this long.
const REPEAT_AFTER: Duration = Duration::from_secs(600);

/// Logs warnings at a limited rate, and skips those that it has logged recently.
pub(crate) struct WarnLimiter {
    throttle: LogThrottle,
    /// The warnings that were logged recently. The throttle limits how long this list can get.
    recent: Lock<VecDeque<(Instant, String)>>,
}

impl Default for WarnLimiter {
    fn default() -> Self {
        Self { throttle: LogThrottle::new(BURST, PERIOD), recent: Lock::default() }
    }
}

impl WarnLimiter {
    pub(crate) fn warn(&self, warning: String) {
        let mut recent = self.recent.lock();
        recent.retain(|(when, _)| when.elapsed() < REPEAT_AFTER);
        if recent.iter().any(|(_, known)| *known == warning) {
            return;
        }
        if let Some(suppressed) = self.throttle.admit() {
            tracing::warn!(suppressed = (suppressed > 0).then_some(suppressed), "{warning}");
            recent.push_back((Instant::now(), warning));
        }
    }
}
