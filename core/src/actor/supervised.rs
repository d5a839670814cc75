//! Polling an actor's code: catching panics, cancelling it, and failing its dropped replies.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use super::cell::ActorCell;
use crate::dispatch::watchdog::Watchdog;
use crate::dispatch::{DispatchContext, budget};
use crate::error::{DeliveryError, ErrorKind, Failure};
use crate::mailbox::Signal;
use crate::reference::{ActorControl, StopMode, StopReason, current_actor};

pin_project_lite::pin_project! {
    /// A future that polls `work` as the actor's code, and resolves to the reason why it ended.
    pub(super) struct SupervisedFuture<M, C, F> {
        // During a poll this is `None`, because the thread holds the cell as its current actor.
        cell: Option<Arc<ActorCell<M>>>,
        // Returns the signal that cancels `work`. Unlike a `Signal`, a closure takes no memory.
        cancel_on: C,
        #[pin]
        work: Option<F>,
    }
}

impl<M, C: Fn() -> Signal, F> SupervisedFuture<M, C, F> {
    pub(super) fn new(cell: Arc<ActorCell<M>>, cancel_on: C, work: F) -> Self {
        Self { cell: Some(cell), cancel_on, work: Some(work) }
    }
}

impl<M, C, F> Future for SupervisedFuture<M, C, F>
where
    M: Send + 'static,
    C: Fn() -> Signal,
    F: Future<Output = Result<(), Failure>>,
{
    type Output = StopReason;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<StopReason> {
        const CELL_RETURNED: &str = "the cell is given back after each poll";
        let this = self.project();
        let cell = this.cell.take().expect(CELL_RETURNED);
        if cell.dispatch.lease_lost() {
            cell.stop(StopMode::Abort);
        }
        let is_cancelled = cell.signals.has((this.cancel_on)());
        let DispatchContext { has_watchdog, steals_work, .. } = *cell.dispatch;
        if has_watchdog {
            cell.system.watchdog.begin_turn(cell.serial);
        } else if cell.dispatch.may_block() {
            cell.monitor();
        }
        let (polled, cell) =
            current_actor::as_actor(Some(cell), || poll_once(this.work, cx, is_cancelled));
        let cell: Arc<dyn Any + Send + Sync> = cell.expect(CELL_RETURNED);
        let cell = this.cell.insert(cell.downcast().expect(CELL_RETURNED));
        if has_watchdog {
            Watchdog::end_turn();
        }
        if polled.is_pending() && cell.activity_id().is_some() {
            cell.monitor();
        }
        if steals_work && polled.is_pending() {
            budget::spend_all(cx);
        }
        polled.map(|reason| match reason {
            StopReason::Stopped if cell.signals.has(Signal::Kill) => StopReason::Killed,
            reason => reason,
        })
    }
}

/// Polls `work` unless it is cancelled, and turns a panic into a failure.
#[inline]
fn poll_once<F>(
    mut work: Pin<&mut Option<F>>,
    cx: &mut Context<'_>,
    is_cancelled: bool,
) -> Poll<StopReason>
where
    F: Future<Output = Result<(), Failure>>,
{
    let polled = catch_unwind(AssertUnwindSafe(|| match work.as_mut().as_pin_mut() {
        Some(work) if !is_cancelled => work.poll(cx),
        _ => Poll::Ready(Ok(())),
    }));
    let outcome = match polled {
        Ok(Poll::Pending) => return Poll::Pending,
        Ok(Poll::Ready(outcome)) => outcome,
        Err(panic) => Err(Failure::from_panic(panic)),
    };
    Poll::Ready(finish(work, outcome))
}

/// Drops `work`, and fails the asks whose replies it has dropped.
#[cold]
fn finish<F>(mut work: Pin<&mut Option<F>>, outcome: Result<(), Failure>) -> StopReason {
    let reason = match outcome {
        Ok(()) => StopReason::Stopped,
        Err(failure) => StopReason::Failed(failure.to_string()),
    };
    let _ = catch_unwind(AssertUnwindSafe(|| work.set(None)));
    current_actor::fail_dropped_replies(&ask_error_for(&reason));
    reason
}

/// Returns the error of an ask whose request had reached an actor that ended for `reason`.
pub(super) fn ask_error_for(reason: &StopReason) -> DeliveryError {
    match reason {
        StopReason::Failed(cause) => {
            DeliveryError::after_delivery(ErrorKind::Failed).because(cause)
        }
        _ => DeliveryError::after_delivery(ErrorKind::Stopped),
    }
}
