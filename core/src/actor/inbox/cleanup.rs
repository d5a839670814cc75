//! The clean-up when one instance of an actor ends, and when the actor terminates.

use std::any::type_name;
use std::collections::VecDeque;
use std::mem;

use super::Inbox;
use crate::actor::start_failure::{StartFailure, start_error};
use crate::actor_registry::AnyActor;
use crate::error::{DeliveryError, ErrorKind};
use crate::mailbox::MailboxCell;
use crate::reference::{
    ActorControl, Envelope, LocalActor, RouteeStatus, StopMode, StopReason, current_actor,
};

impl<M: Send + 'static> Inbox<M> {
    /// Cancels the instance's timers, pipes and watches, and unstashes its messages for the next
    /// instance. Any ask whose reply is dropped with them fails with `error`.
    pub(in crate::actor) fn reset_for_restart(&mut self, error: &DeliveryError) {
        let self_events = self.cold.as_mut().and_then(|cold| cold.self_events.take());
        current_actor::discard(self_events, 0, error);
        self.unstash();
        self.cell.set_in_flight(self.batch.len(), false);
        self.cell.queue().unregister_idle(self.cell.serial);
    }

    /// Records that an instance has failed to start. The batch goes back into the queue, where its
    /// asks can be failed while the next instance starts.
    pub(in crate::actor) fn record_start_failure(&mut self, cause: &str) {
        cause.clone_into(&mut self.cold().start_failure.get_or_insert_default().cause);
        self.cell.queue().put_back(&mut self.batch);
    }

    /// Takes the record of a failed start, for use while the inbox is borrowed.
    pub(in crate::actor) fn take_start_failure(&mut self) -> Option<Box<StartFailure>> {
        self.cold.as_mut()?.start_failure.take()
    }

    pub(in crate::actor) fn restore_start_failure(&mut self, failure: Option<Box<StartFailure>>) {
        if failure.is_some() {
            self.cold().start_failure = failure;
        }
    }

    /// Refuses further messages, and turns the remaining messages into dead letters.
    pub(in crate::actor) fn close(&mut self) {
        let cell = self.cell.clone();
        if cell.is_open() {
            cell.stop(StopMode::Stop);
        }
        cell.finish_leaving();
        self.record_lost_timers();
        let error = match self.take_start_failure() {
            Some(failure) => start_error(ErrorKind::Stopped, &failure.cause),
            None => DeliveryError::before_delivery(ErrorKind::Stopped),
        };
        self.reset_for_restart(&error);
        let unstashed = match &mut self.cold {
            Some(cold) => mem::take(&mut cold.unstashed),
            None => VecDeque::new(),
        };
        let undelivered = self.batch.drain().chain(cell.queue().drain(cell.serial));
        for envelope in unstashed.into_iter().map(Envelope::new).chain(undelivered) {
            cell.system.dead_letters.record(&cell.path, type_name::<M>(), &error);
            envelope.discard(&error);
        }
        cell.set_in_flight(0, false);
    }

    /// Frees the actor's name and thread, and tells its watchers. The inbox must be closed.
    pub(in crate::actor) fn terminate(&mut self, reason: StopReason) {
        let cell = &self.cell;
        if let Some(children) = cell.children() {
            children.close();
            children.stop_all(StopMode::Abort);
        }
        if let Some(thread) = &cell.dispatch.pinned {
            thread.shutdown();
        }
        if let Some(parent) = &self.parent {
            parent.release(&cell.path);
        }
        if let Some(metrics) = &cell.dispatch.metrics {
            metrics.record_stopped(cell.handled());
        }
        // Watchers are told last, so that they find the actor's name free.
        cell.set_stop_reason(reason);
    }
}

impl<M: Send + 'static> Drop for Inbox<M> {
    fn drop(&mut self) {
        // This happens if the actor never ran, or if its executor has dropped its task.
        if !self.cell.has_terminated() {
            self.close();
            self.terminate(StopReason::Killed);
        }
    }
}
