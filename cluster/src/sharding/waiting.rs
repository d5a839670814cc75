//! Waits that may have nothing to wait for, for the `select!`s of the tasks that drive the state
//! machines.

use std::future::pending;

use futures_util::future::BoxFuture;
use tokio::time::{Instant, sleep_until};

/// Waits for the future in `slot`, and then empties the slot. An empty slot waits for ever. If this
/// call is cancelled, the future stays in the slot.
pub(super) async fn finish<T>(slot: &mut Option<BoxFuture<'_, T>>) -> T {
    let Some(future) = slot else { return pending().await };
    let output = future.await;
    *slot = None;
    output
}

/// Waits until `deadline`, or for ever if there is none.
pub(super) async fn sleep_until_some(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => sleep_until(deadline).await,
        None => pending().await,
    }
}
