//! Deadlines, and waiting outside async code.

use std::pin::pin;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::runtime::Builder;
use tokio::time::Instant;

const FOREVER: Duration = Duration::from_secs(30 * 365 * 24 * 3600);

/// The instant `wait` from now. A wait too long to represent ends in thirty years.
#[inline]
pub fn deadline_after(wait: Duration) -> Instant {
    Instant::now() + wait.min(FOREVER)
}

/// Runs `future` on this thread, with timers.
pub(crate) fn block_on<F: Future>(future: F) -> F::Output {
    let runtime = Builder::new_current_thread().enable_time().build();
    let runtime = runtime.expect("a runtime without threads or I/O needs nothing from the OS");
    let mut future = pin!(future);
    // A send may run a handler, which may block in its turn. So the first poll is outside.
    let first = {
        let _entered = runtime.enter();
        future.as_mut().now_or_never()
    };
    let output = first.unwrap_or_else(|| {
        runtime.block_on(async {
            let output = future.await;
            // If such a handler has yielded to this runtime, this delivers its wake-up.
            tokio::task::yield_now().await;
            output
        })
    });
    runtime.shutdown_background();
    output
}
