//! The timeout of an ask.
//!
//! Registering and cancelling a timer costs as much as all the rest of an ask. So the timer of an
//! answered ask is left running. If the same task asks again with a deadline that is not earlier,
//! the old timer wakes the task in time, and only then is a new timer set. At worst a task is
//! polled once without need.

use std::cell::Cell;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};

use tokio::task::unconstrained;
use tokio::time::{Instant, Sleep, sleep_until};

/// A timer that is registered with tokio, and that can serve several asks of one task.
struct ReusableTimer {
    sleep: Pin<Box<Sleep>>,
    /// The waker of the task that the timer will wake.
    waker: Waker,
}

thread_local!(static LEFT_RUNNING: Cell<Option<Box<ReusableTimer>>> = const { Cell::new(None) });

/// The timeout of one ask. Dropping it leaves its timer to the next ask on this thread.
#[derive(Default)]
pub(super) struct AskTimeout(Option<Box<ReusableTimer>>);

impl AskTimeout {
    /// Returns whether a running timer will wake this task no later than `deadline`.
    #[inline]
    pub(super) fn is_set_for(&mut self, deadline: Instant, cx: &Context<'_>) -> bool {
        if self.0.is_none() {
            self.0 = LEFT_RUNNING.try_with(Cell::take).ok().flatten();
        }
        self.0.as_deref().is_some_and(|ReusableTimer { sleep, waker }| {
            waker.will_wake(cx.waker()) && sleep.deadline() <= deadline && !sleep.is_elapsed()
        })
    }

    pub(super) fn poll(&mut self, deadline: Instant, cx: &mut Context<'_>) -> Poll<()> {
        if self.is_set_for(deadline, cx) {
            return Poll::Pending;
        }
        if deadline <= Instant::now() {
            return Poll::Ready(());
        }
        let timer =
            ReusableTimer { sleep: Box::pin(sleep_until(deadline)), waker: cx.waker().clone() };
        let timer = self.0.insert(Box::new(timer));
        // Without `unconstrained`, a task that has spent its tokio budget would not register the
        // timer at all.
        pin!(unconstrained(timer.sleep.as_mut())).poll(cx)
    }
}

impl Drop for AskTimeout {
    #[inline]
    fn drop(&mut self) {
        if let Some(timer) = self.0.take() {
            let _ = LEFT_RUNNING.try_with(|left_running| left_running.set(Some(timer)));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::future::poll_fn;
    use std::time::Duration;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn an_ask_times_out_on_time_whatever_timer_was_left_running() {
        for (first_secs, second_secs) in [(5, 10), (10, 5), (5, 5)] {
            let began = Instant::now();
            let mut answered = AskTimeout::default();
            let deadline = began + Duration::from_secs(first_secs);
            assert!(poll_fn(|cx| Poll::Ready(answered.poll(deadline, cx))).await.is_pending());
            drop(answered);

            let mut timeout = AskTimeout::default();
            let deadline = began + Duration::from_secs(second_secs);
            let expiry = async move { poll_fn(|cx| timeout.poll(deadline, cx)).await };
            // The same task waits in the first two rounds, and another task in the last round.
            if first_secs == second_secs {
                tokio::spawn(expiry).await.unwrap()
            } else {
                expiry.await
            }
            assert_eq!(began.elapsed().as_secs(), second_secs);
        }
    }
}
