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

struct Timer {
    sleep: Pin<Box<Sleep>>,
    /// Whom it will wake.
    waker: Waker,
}

thread_local!(static LEFT_RUNNING: Cell<Option<Timer>> = const { Cell::new(None) });

pub(super) struct Alarm {
    due: Instant,
    timer: Option<Timer>,
}

impl Alarm {
    pub(super) fn new(due: Instant) -> Self {
        Self { due, timer: None }
    }

    #[inline]
    pub(super) fn poll(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if self.timer.is_none() {
            self.timer = LEFT_RUNNING.try_with(Cell::take).ok().flatten();
        }
        match &self.timer {
            Some(Timer { sleep, waker })
                if waker.will_wake(cx.waker())
                    && sleep.deadline() <= self.due
                    && !sleep.is_elapsed() =>
            {
                Poll::Pending
            }
            _ => self.set(cx),
        }
    }

    fn set(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if self.due <= Instant::now() {
            return Poll::Ready(());
        }
        let timer = self
            .timer
            .insert(Timer { sleep: Box::pin(sleep_until(self.due)), waker: cx.waker().clone() });
        // A task that has spent its budget would not register the timer at all.
        pin!(unconstrained(timer.sleep.as_mut())).poll(cx)
    }
}

impl Drop for Alarm {
    #[inline]
    fn drop(&mut self) {
        if let Some(timer) = self.timer.take() {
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
            let mut answered = Alarm::new(began + Duration::from_secs(left));
            assert!(poll_fn(|cx| Poll::Ready(answered.poll(cx))).await.is_pending());
            drop(answered);

            let mut alarm = Alarm::new(began + Duration::from_secs(own));
            let ringing = async move { poll_fn(|cx| alarm.poll(cx)).await };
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
