//! Choosing an actor's next message.
//!
//! Unstashed messages come first. After them, self events and the mailbox take turns. The wake-up
//! protocol itself is in [`MailboxReceiver`].

use std::any::type_name;
use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use tokio::time::Instant;

use super::Inbox;
use crate::actor::cell::ActorCell;
use crate::dispatch::{inline, linger};
use crate::error::{DeliveryError, ErrorKind, Failure};
use crate::mailbox::{MailboxReceiver, NextStep, ReceiverParts, Signal};
use crate::reference::{
    ActorControl, Envelope, LocalActor, SerializedAsks, StopMode, WeakAsk, current_actor,
};

/// The future of [`Inbox::next_step`]. Unlike that of `poll_fn`, its `poll` is always inlined.
struct NextStepFuture<'a, M: Send + 'static>(&'a mut Inbox<M>);

impl<M: Send + 'static> Future for NextStepFuture<'_, M> {
    type Output = NextStep;

    #[inline(always)]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<NextStep> {
        self.0.poll_next(cx)
    }
}

impl<M: Send + 'static> Inbox<M> {
    /// Waits for the actor's next step. After `Message`, the caller gets the message from
    /// [`take_message`](Self::take_message). After `End`, it calls [`outcome`](Self::outcome).
    #[inline(always)]
    pub(in crate::actor) fn next_step(&mut self) -> impl Future<Output = NextStep> + Send {
        NextStepFuture(self)
    }

    #[inline(always)]
    fn poll_next(&mut self, cx: &Context<'_>) -> Poll<NextStep> {
        loop {
            let next = match self.poll_receive(cx) {
                Poll::Ready(NextStep::End) => self.poll_end(cx),
                next => next,
            };
            if self.has_limits && next.is_ready() {
                if self.cell.dispatch.lease_lost() {
                    self.cell.stop(StopMode::Abort);
                    self.cold().escalated_failure = None;
                    return Poll::Ready(NextStep::End);
                }
                if next == Poll::Ready(NextStep::Message) && self.drop_if_expired() {
                    continue;
                }
            }
            return next;
        }
    }

    /// Makes the message that is ready a dead letter, if it is an ask whose deadline has passed and
    /// the mailbox drops those. Returns whether it did.
    fn drop_if_expired(&mut self) -> bool {
        let is_expired = |envelope: &Envelope<M>| {
            envelope.ask_deadline().is_some_and(|deadline| deadline <= Instant::now())
        };
        if !self.is_bounded
            || !self.cell.queue().drops_expired_asks()
            || !self.batch.front().is_some_and(is_expired)
        {
            return false;
        }
        let envelope = self.batch.pop().expect("a message is ready");
        let cell = &self.cell;
        cell.queue().release_permit();
        let error = DeliveryError::before_delivery(ErrorKind::Timeout)
            .because("its deadline passed in the mailbox");
        cell.system.dead_letters.record(&cell.path, type_name::<M>(), &error);
        envelope.discard(&error);
        true
    }

    /// Takes the message that is ready. Dropping the rest of its envelope returns the credit of a
    /// sender on another node.
    #[inline(always)]
    pub(in crate::actor) fn take_message(&mut self) -> M {
        let envelope = self.batch.pop().expect("a message is ready");
        match envelope.serialized_asks() {
            Some(asks) => self.take_serialized_asks(asks),
            None if envelope.ask != 0 => current_actor::take_ask(WeakAsk::Local(envelope.ask)),
            None => {}
        }
        envelope.message
    }

    #[inline(never)]
    fn take_serialized_asks(&self, asks: &SerializedAsks) {
        current_actor::take_ask(WeakAsk::Serialized(asks.first.clone()));
        for channel in &asks.others {
            self.cell.hold_ask(WeakAsk::Serialized(channel.clone()));
        }
    }

    /// Returns the failure that has ended the instance, or `Ok` if the actor was told to stop.
    pub(in crate::actor) fn outcome(&mut self) -> Result<(), Failure> {
        match self.cold.as_mut().and_then(|cold| cold.escalated_failure.take()) {
            Some(failure) => Err(failure),
            None => Ok(()),
        }
    }

    /// Returns the next unstashed message or self event, or `None` if the mailbox is next.
    fn next_self_event(&mut self) -> Result<Option<M>, Failure> {
        let cell = &*self.cell;
        // The end of a closed mailbox counts as work. Otherwise a timer that is always due would
        // prevent a stop.
        let mailbox_has_work = self.batch.len() + cell.queue().len() > 0 || !cell.is_open();
        // The signal is cleared before the poll, so that a wake-up during the poll is not lost.
        cell.signals.clear(Signal::SelfEvent);
        let Some(cold) = &mut self.cold else { return Ok(None) };

        let mut message = cold.unstashed.pop_front();
        let yields_to_mailbox =
            message.is_none() && mem::take(&mut cold.self_event_was_last) && mailbox_has_work;
        if message.is_none()
            && !yields_to_mailbox
            && let Some(self_events) = &mut cold.self_events
        {
            // Other actors may take the messages in a shared queue, so this actor cannot count on
            // handling them before a `Terminated`.
            let queued =
                || if cell.shares_mailbox() { 0 } else { self.batch.len() + cell.queue().len() };
            message = self_events.next(queued)?;
            cold.self_event_was_last = message.is_some();
        }

        // No waker fires in these cases, so the signal must bring the actor back here.
        let has_pending_terminated =
            cold.self_events.as_ref().is_some_and(|events| events.has_pending_terminated());
        if message.is_some() || yields_to_mailbox || has_pending_terminated {
            cell.signals.set(Signal::SelfEvent);
        }
        Ok(message)
    }
}

impl<M: Send + 'static> MailboxReceiver<M> for Inbox<M> {
    type Cell = ActorCell<M>;

    #[inline(always)]
    fn parts(&mut self) -> ReceiverParts<'_, M, ActorCell<M>> {
        ReceiverParts { cell: &self.cell, batch: &mut self.batch, last_take: &mut self.last_take }
    }

    #[inline]
    fn poll_self_events(&mut self) -> Option<NextStep> {
        match self.next_self_event() {
            Ok(None) => None,
            Ok(Some(message)) => {
                self.batch.push_front(Envelope { message, ask: 0, metadata: None });
                self.is_self_event = true;
                // The message counts as load before its pipe stops counting as work in progress,
                // so that the actor never looks idle in between.
                self.cell.set_in_flight(self.batch.len(), false);
                self.cell.queue().wake_load_watchers();
                self.cell.end_activity();
                self.publish_work();
                Some(NextStep::Message)
            }
            Err(failure) => {
                self.cold().escalated_failure = Some(failure);
                Some(NextStep::End)
            }
        }
    }

    #[inline]
    fn record_mailbox_step(&mut self) {
        if let Some(cold) = &mut self.cold
            && let Some(self_events) = &mut cold.self_events
        {
            self_events.count_mailbox_message();
        }
    }

    #[inline]
    fn before_idle(&mut self) {
        self.cell.set_in_flight(0, false);
        self.reset_turn();
        if self.cell.dispatch.inline {
            current_actor::fail_replies_as_dropped();
            inline::run_next_inline();
        }
    }

    fn should_linger(&mut self) -> bool {
        self.cell.dispatch.steals_work && linger::should_linger()
    }

    fn begin_lingering(&mut self, waker: &Waker) {
        linger::begin(waker);
    }

    fn end_lingering(&mut self) {
        linger::end(|| self.cell.queue().len() > 0);
    }
}
