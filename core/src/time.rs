//! Deadlines, and waiting outside async code.

use std::time::Duration;

use tokio::time::Instant;

const FOREVER: Duration = Duration::from_secs(30 * 365 * 24 * 3600);

/// The instant `wait` from now. A wait too long to represent ends in thirty years.
pub fn deadline_after(wait: Duration) -> Instant {
    Instant::now() + wait.min(FOREVER)
}

/// Runs `future` on this thread, with timers.
pub(crate) fn block_on<F: Future>(future: F) -> F::Output {
    tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .build()
        .expect("a runtime without threads or I/O needs nothing from the OS")
        .block_on(future)
}
