//! Waiting for an actor's work in progress, once a graceful stop has closed its mailbox.

use std::any::type_name;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::time::sleep;

use super::Inbox;
use crate::actor::self_events::SelfEvents;
use crate::error::{DeliveryError, ErrorKind};
use crate::mailbox::{MailboxReceiver, NextStep};
use crate::reference::{LocalActor, StopMode};

/// How often a waiting actor checks whether it is still busy. Nothing wakes it when another task
/// ends one of its asks or drops its guard, because every ask would have to pay for that.
const CHECK_PERIOD: Duration = Duration::from_millis(25);

impl<M: Send + 'static> Inbox<M> {
    /// Lets other threads see how many pipes and stashed messages the actor has.
    pub(in crate::actor) fn publish_work(&mut self) {
        let Some(cold) = &mut self.cold else { return };
        let pipes = cold.self_events.as_ref().map_or(0, SelfEvents::pipes);
        if cold.work.is_some() || pipes + cold.stash.len() > 0 {
            let work = cold.work.get_or_insert_with(|| self.cell.work_or_init());
            work.set_pipes(pipes);
            work.set_stashed(cold.stash.len());
        }
    }

    /// Decides what the actor does when its instance would end. A busy actor that is stopping
    /// gracefully goes on with its self events.
    #[cold]
    pub(super) fn poll_end(&mut self, cx: &Context<'_>) -> Poll<NextStep> {
        let has_failed = self.cold.as_ref().is_some_and(|cold| cold.escalated_failure.is_some());
        let StopMode::Graceful(time_left) = self.cell.stop_mode() else {
            return Poll::Ready(NextStep::End);
        };
        if has_failed || !self.cell.is_busy() {
            return Poll::Ready(NextStep::End);
        }
        if time_left.is_zero() {
            self.warn_of_unfinished_work();
            return Poll::Ready(NextStep::End);
        }
        // The other consumers of a shared queue must get the wake-ups that were meant for this one.
        self.cell.queue().unregister_idle(self.cell.serial);
        if let Some(step) = self.poll_self_events() {
            return Poll::Ready(step);
        }
        let timer = self.cold().grace_timer.insert(Box::pin(sleep(time_left.min(CHECK_PERIOD))));
        if timer.as_mut().poll(&mut Context::from_waker(cx.waker())).is_ready() {
            cx.waker().wake_by_ref();
        }
        self.before_idle();
        Poll::Pending
    }

    fn warn_of_unfinished_work(&self) {
        if let Some(suppressed) = self.cell.system.slow_stop_log.admit() {
            let actor = &*self.cell.path;
            tracing::warn!(
                actor,
                suppressed,
                "an actor is still busy, but has no more time to stop"
            );
        }
    }

    /// Records a dead letter for each one-shot timer that a graceful stop cancels. After an
    /// explicit stop there is none, because the program itself has chosen to end the actor.
    pub(super) fn record_lost_timers(&self) {
        let cell = &self.cell;
        let Some(self_events) = self.cold.as_ref().and_then(|cold| cold.self_events.as_ref())
        else {
            return;
        };
        let is_graceful = cell.existing_work().is_some_and(|work| work.grace_ends().is_some());
        if !is_graceful || cell.is_internal() {
            return;
        }
        for _ in 0..self_events.one_shot_timers() {
            let error = DeliveryError::before_delivery(ErrorKind::Stopped).because(
                "its timer had not fired; hold ctx.keep_alive() for work that must finish, or set a \
                 reminder in a durable entity",
            );
            cell.system.dead_letters.record(&cell.path, type_name::<M>(), &error);
        }
    }
}
