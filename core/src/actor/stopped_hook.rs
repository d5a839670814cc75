//! Running an actor's `stopped` hook, and ending a hook that hangs.

use std::future::{pending, poll_fn};
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use futures_util::future::{Either, select};
use tokio::time::sleep_until;

use super::Actor;
use super::cell::{ActorCell, Phase};
use super::supervised::{SupervisedFuture, ask_error_for};
use super::time_limits::within;
use crate::mailbox::Signal;
use crate::reference::{StopReason, current_actor};
use crate::time::deadline_after;

/// Runs the `stopped` hook, and drops the instance. A panic in either does not change `reason`.
/// Returns whether the hook was cancelled because it took too long.
pub(super) async fn run_stopped_hook<A: Actor>(
    instance: &mut Option<A>,
    cell: &Arc<ActorCell<A::Message>>,
    reason: &StopReason,
    limit: Option<Duration>,
) -> bool {
    let Some(actor) = instance.as_mut() else { return false };
    cell.set_phase(Phase::Stopping);
    let mut is_cancelled = false;
    let hook = async {
        let until_killed = pin!(async {
            // The hook is polled first, so a hook that does not wait sets no timer.
            let stopped = pin!(actor.stopped(reason));
            let overdue = pin!(async { Box::pin(overdue_after_kill(cell)).await });
            match select(stopped, overdue).await {
                Either::Left(_) => Ok(()),
                Either::Right(_) => Err("it was cancelled at the kill-timeout".into()),
            }
        });
        within(limit, "stop", until_killed).await.inspect_err(|_| is_cancelled = true)
    };
    if let StopReason::Failed(cause) =
        SupervisedFuture::new(cell.clone(), || Signal::Abort, hook).await
    {
        tracing::error!(actor = &*cell.path, cause, "the stopped hook failed");
    }
    current_actor::discard(instance.take(), 0, &ask_error_for(reason));
    cell.set_phase(Phase::WithoutInstance);
    is_cancelled
}

/// Resolves `kill-timeout` after the actor is found to be killed. It warns of a slow hook meanwhile.
async fn overdue_after_kill<M: Send + 'static>(cell: &ActorCell<M>) {
    let after_kill = async {
        // Whoever sets a signal wakes the actor's task, so no waker is registered here.
        poll_fn(|_| if cell.signals.has(Signal::Kill) { Poll::Ready(()) } else { Poll::Pending })
            .await;
        sleep_until(deadline_after(cell.system.settings.kill_timeout)).await;
    };
    let warning = pin!(warn_when_slow(cell));
    let after_kill = pin!(after_kill);
    select(warning, after_kill).await;
}

/// Logs a warning once the hook has run for `stopped-warning-after`. It never resolves.
async fn warn_when_slow<M>(cell: &ActorCell<M>) {
    let longer_than = cell.system.settings.stopped_warning_after;
    if !longer_than.is_zero() {
        sleep_until(deadline_after(longer_than)).await;
        if let Some(suppressed) = cell.system.slow_stop_log.admit() {
            tracing::warn!(
                actor = &*cell.path,
                ?longer_than,
                suppressed,
                "an actor is still in its stopped hook; kill() or a stop-timeout would end it"
            );
        }
    }
    pending().await
}
