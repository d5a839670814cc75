//! Telling the callers of queued asks why their actor cannot start.
//!
//! A queued ask keeps waiting while its actor fails to start, because the next attempt may succeed.
//! Shortly before its deadline it is removed from the mailbox, and fails with the cause. It must be
//! removed for "not delivered" to be true, and early for the error to reach the caller in time.

use std::any::type_name;
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::mem;
use std::pin::{Pin, pin};
use std::task::Poll;
use std::time::Duration;

use futures_util::future::select;
use tokio::time::{Instant, sleep, sleep_until};

use super::cell::ActorCell;
use crate::error::{DeliveryError, ErrorKind};
use crate::time::deadline_after;

/// An ask gives up a quarter of the time that it has left when it is first seen, but at most this.
const MAX_MARGIN: Duration = Duration::from_millis(500);
/// The pause between two looks through the mailbox is this, plus `PAUSE_PER_MESSAGE` for each
/// message, so that looking takes a small share of the time however long the mailbox is.
const MIN_PAUSE: Duration = Duration::from_millis(5);
const PAUSE_PER_MESSAGE: Duration = Duration::from_micros(5);

/// The state of an actor whose last attempt to start has failed.
#[derive(Default)]
pub(super) struct StartFailure {
    pub(super) cause: String,
    /// When each queued ask is to fail, by its token.
    fail_at: BTreeMap<usize, Instant>,
}

/// Returns the error for a message that was not delivered, because its actor could not start.
pub(super) fn start_error(kind: ErrorKind, cause: &str) -> DeliveryError {
    DeliveryError::before_delivery(kind).because(format_args!("the actor could not start: {cause}"))
}

/// Runs `work`. If the last start has failed, the asks in the mailbox fail meanwhile as their
/// deadlines come near. The asks in a shared mailbox stay, because another actor may take them.
pub(super) async fn failing_late_asks<M: Send + 'static, R>(
    cell: &ActorCell<M>,
    failure: Option<&mut StartFailure>,
    mut work: Pin<&mut impl Future<Output = R>>,
) -> R {
    let mut failing = failure
        .filter(|_| !cell.shares_mailbox())
        .map(|failure| Box::pin(failure.keep_failing_late_asks(cell)));
    poll_fn(|cx| {
        let polled = work.as_mut().poll(cx);
        if polled.is_pending()
            && let Some(failing) = &mut failing
        {
            let _never_ready = failing.as_mut().poll(cx);
        }
        polled
    })
    .await
}

impl StartFailure {
    async fn keep_failing_late_asks<M: Send + 'static>(&mut self, cell: &ActorCell<M>) {
        loop {
            let queued = u32::try_from(cell.queue().len()).unwrap_or(u32::MAX);
            let pause = MIN_PAUSE + PAUSE_PER_MESSAGE * queued;
            let left = self.fail_asks_due_within(pause, cell);
            sleep(pause).await;
            let next_due = self.fail_at.values().min().copied();
            let due = pin!(sleep_until(next_due.unwrap_or(deadline_after(Duration::MAX))));
            // The queue is marked as idle, so the next sender wakes the actor's task.
            let has_grown = || cell.queue().len() > left;
            select(due, poll_fn(|_| if has_grown() { Poll::Ready(()) } else { Poll::Pending }))
                .await;
        }
    }

    /// Returns how many messages are left in the mailbox.
    fn fail_asks_due_within<M: Send + 'static>(
        &mut self,
        span: Duration,
        cell: &ActorCell<M>,
    ) -> usize {
        let now = Instant::now();
        let known = mem::take(&mut self.fail_at);
        let (late, left) = cell.queue().remove_where(|envelope| {
            let Some(deadline) = envelope.ask_deadline() else { return false };
            let margin = MAX_MARGIN.min(deadline.saturating_duration_since(now) / 4);
            let fail_at = known.get(&envelope.ask).copied().unwrap_or(deadline - margin);
            let is_late = fail_at <= now + span;
            if !is_late {
                self.fail_at.insert(envelope.ask, fail_at);
            }
            is_late
        });
        for envelope in late {
            let error = start_error(ErrorKind::Failed, &self.cause);
            cell.system.dead_letters.record(&cell.path, type_name::<M>(), &error);
            envelope.discard(&error);
        }
        left
    }
}
