//! Waiting for conditions in other processes.

use std::time::{Duration, Instant};

/// How long a condition is waited for where no promise gives a time.
pub const TIMEOUT: Duration = Duration::from_secs(60);

/// Waits until `holds`, and fails if that takes longer than the promised `limit` from `since`.
#[track_caller]
pub fn within(limit: Duration, since: Instant, what: &str, mut holds: impl FnMut() -> bool) {
    while !holds() {
        assert!(since.elapsed() < limit, "not within {limit:?}: {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
    eprintln!("{what}: after {:.2?}", since.elapsed());
}

/// Waits until `holds`.
#[track_caller]
pub fn until(what: &str, holds: impl FnMut() -> bool) {
    within(TIMEOUT, Instant::now(), what, holds);
}
