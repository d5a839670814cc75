//! The timeout of an ask.
//!
//! Registering a timer and cancelling it costs as much as all the rest of an ask. So the timer of
//! an answered ask is left running. If the same task asks again, that timer will wake it early
//! enough, and only then is a new one set. At worst a task gets one needless poll.

use std::cell::Cell;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};

use tokio::task::unconstrained;
use tokio::time::{Instant, Sleep, sleep_until};

struct ReusableTimer {
    sleep: Pin<Box<Sleep>>,
    /// Whom it will wake.
    waker: Waker,
}

thread_local!(static LEFT_RUNNING: Cell<Option<Box<ReusableTimer>>> = const { Cell::new(None) });

#[derive(Default)]
pub(super) struct AskTimeout(Option<Box<ReusableTimer>>);

impl AskTimeout {
    /// Whether a running timer will wake this task by `due`.
    #[inline]
    pub(super) fn is_set_for(&mut self, due: Instant, cx: &Context<'_>) -> bool {
        if self.0.is_none() {
            self.0 = LEFT_RUNNING.try_with(Cell::take).ok().flatten();
        }
        self.0.as_deref().is_some_and(|ReusableTimer { sleep, waker }| {
            waker.will_wake(cx.waker()) && sleep.deadline() <= due && !sleep.is_elapsed()
        })
    }

    pub(super) fn poll(&mut self, due: Instant, cx: &mut Context<'_>) -> Poll<()> {
        if self.is_set_for(due, cx) {
            return Poll::Pending;
        } else if due <= Instant::now() {
            return Poll::Ready(());
        }
        let timer = ReusableTimer { sleep: Box::pin(sleep_until(due)), waker: cx.waker().clone() };
        // A task that has spent its budget would not register the timer at all.
        pin!(unconstrained(self.0.insert(Box::new(timer)).sleep.as_mut())).poll(cx)
    }
}

impl Drop for AskTimeout {
    #[inline]
    fn drop(&mut self) {
        if let Some(timer) = self.0.take() {
            let _ = LEFT_RUNNING.try_with(|left| left.set(Some(timer)));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::future::poll_fn;
    use std::time::Duration;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn an_alarm_rings_on_time_whatever_timer_was_left_running() {
        for (left, own) in [(5, 10), (10, 5), (5, 5)] {
            let began = Instant::now();
            let (mut answered, due) = (AskTimeout::default(), began + Duration::from_secs(left));
            assert!(poll_fn(|cx| Poll::Ready(answered.poll(due, cx))).await.is_pending());
            drop(answered);

            let (mut alarm, due) = (AskTimeout::default(), began + Duration::from_secs(own));
            let ringing = async move { poll_fn(|cx| alarm.poll(due, cx)).await };
            // The same task in the first two rounds, and another in the last.
            if left == own {
                tokio::spawn(ringing).await.unwrap()
            } else {
                ringing.await
            }
            assert_eq!(began.elapsed().as_secs(), own);
        }
    }
}
