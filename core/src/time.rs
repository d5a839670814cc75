//! Deadlines, and waiting outside async code.

use std::pin::pin;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::runtime::Builder;
use tokio::time::Instant;

const FOREVER: Duration = Duration::from_secs(30 * 365 * 24 * 3600);

/// Returns the instant that is `wait` from now. The wait is limited to thirty years, so that the
/// addition cannot overflow.
#[inline]
pub fn deadline_after(wait: Duration) -> Instant {
    Instant::now() + wait.min(FOREVER)
}

/// Runs `future` on this thread, with timers.
pub(crate) fn block_on<F: Future>(future: F) -> F::Output {
    let runtime = Builder::new_current_thread().enable_time().build();
    let runtime = runtime.expect("a runtime without threads or I/O needs nothing from the OS");
    let mut future = pin!(future);
    // The first poll may send a message and so run a handler inline, and that handler may call this
    // function too. `Runtime::block_on` cannot be nested, so the first poll happens outside it.
    let first_poll = {
        let _entered = runtime.enter();
        future.as_mut().now_or_never()
    };
    let output = match first_poll {
        Some(output) => output,
        None => runtime.block_on(async {
            let output = future.await;
            // If an inline handler has yielded to this runtime, the runtime still holds its
            // wake-up. Yielding once delivers the wake-up before the runtime shuts down.
            tokio::task::yield_now().await;
            output
        }),
    };
    runtime.shutdown_background();
    output
}
