//! Waiting for conditions in other processes.

use std::time::{Duration, Instant};

/// How long a test waits for a condition when Airside promises no time limit for it.
pub const TIMEOUT: Duration = Duration::from_secs(60);

/// Waits until `holds` returns true. Panics if that is more than `limit` after `since`.
#[track_caller]
pub fn within(limit: Duration, since: Instant, what: &str, mut holds: impl FnMut() -> bool) {
    while !holds() {
        assert!(since.elapsed() < limit, "not within {limit:?}: {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
    eprintln!("{what}: after {:.2?}", since.elapsed());
}

/// Waits until `holds` returns true. Panics after [`TIMEOUT`].
#[track_caller]
pub fn until(what: &str, holds: impl FnMut() -> bool) {
    within(TIMEOUT, Instant::now(), what, holds);
}
