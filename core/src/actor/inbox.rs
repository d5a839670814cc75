//! The actor's own side of its cell: which message is next, and the clean-up at the end.

use std::any::type_name;
use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use tokio::time::Instant;

use super::cell::ActorCell;
use super::instrumentation::HandlerInstrumentation;
use super::self_events::SelfEvents;
use crate::actor_registry::{AnyActor, Children};
use crate::dispatch::inline;
use crate::error::{DeliveryError, ErrorKind, Failure};
use crate::mailbox::{MessageBatch, Signal, TakeResult};
use crate::observe::{ActorMetrics, Trace};
use crate::reference::{Envelope, Lifecycle, RouteeStatus, StopMode, StopReason, current_actor};

/// An actor keeps small buffers between messages once it has had this many. Most that have not
/// are idle for good, and there may be millions of them.
const KEEP_BUFFERS_AFTER: u64 = 16;

/// What an actor does next. It fits a register, which a `Result` with a `Failure` would not.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum NextStep {
    /// There is one to `take`.
    Message,
    /// For the reason that `outcome` gives.
    End,
}

/// Dropping it ends the actor for the outside world, even if its task was torn down.
pub(super) struct Inbox<M: Send + 'static> {
    pub(super) cell: Arc<ActorCell<M>>,
    /// Set once the actor has its name.
    pub(super) parent: Option<Arc<Children>>,
    batch: MessageBatch<M>,
    cold: Option<Box<InboxColdState<M>>>,
    /// Messages left in this turn.
    left_in_turn: u32,
    /// A copy, because the original shares a cache line with the senders.
    is_bounded: bool,
    /// Whether its station has a deadline or a warrant, which are two pointers away.
    is_limited: bool,
    /// The message that is ready did not come through the mailbox.
    is_self_event: bool,
    /// As `TakeResult::Last`.
    took_last: bool,
}

/// What most actors never use.
pub(super) struct InboxColdState<M> {
    self_events: Option<SelfEvents<M>>,
    pub(super) stash: VecDeque<M>,
    /// `None` for the default.
    pub(super) stash_capacity: Option<usize>,
    /// Unstashed messages, which go before all others.
    replay: VecDeque<M>,
    /// The mailbox is next, so that a fast timer cannot starve it.
    self_event_was_last: bool,
    turn_began: Option<Instant>,
    /// How many there have been since a message was handled, and when the last was.
    pub(super) failures: Option<(u32, Instant)>,
    /// That of an errand, which ends the instance.
    failure: Option<Failure>,
    pub(super) stop_reason: Option<StopReason>,
}

impl<M: Send + 'static> Inbox<M> {
    pub(super) fn new(cell: Arc<ActorCell<M>>, stash_capacity: Option<usize>) -> Self {
        let (left_in_turn, is_bounded) = (cell.dispatch.throughput, cell.queue().is_bounded());
        let mut inbox = Self {
            is_limited: cell.dispatch.deadline.is_some() || cell.dispatch.lease.is_some(),
            cell,
            parent: None,
            batch: MessageBatch::new(),
            cold: None,
            left_in_turn,
            is_bounded,
            is_self_event: false,
            took_last: false,
        };
        if stash_capacity.is_some() {
            inbox.cold().stash_capacity = stash_capacity;
        }
        inbox
    }

    pub(super) fn cold(&mut self) -> &mut InboxColdState<M> {
        self.cold.get_or_insert_with(|| {
            let (self_events, stash, stash_capacity, replay, self_event_was_last) =
                Default::default();
            let (turn_began, failures, failure, stop_reason) = Default::default();
            Box::new(InboxColdState {
                self_events,
                stash,
                stash_capacity,
                replay,
                self_event_was_last,
                turn_began,
                failures,
                failure,
                stop_reason,
            })
        })
    }

    /// The errands, which will be looked at before the next message.
    pub(super) fn self_events(&mut self) -> &mut SelfEvents<M> {
        self.cell.signals.set(Signal::SelfEvent);
        let cell = self.cell.clone();
        self.cold().self_events.get_or_insert_with(|| SelfEvents::new(Waker::from(cell)))
    }

    pub(super) fn unstash(&mut self) {
        if let Some(cold) = &mut self.cold {
            cold.stash.append(&mut cold.replay);
            mem::swap(&mut cold.stash, &mut cold.replay);
            self.cell.signals.set(Signal::SelfEvent);
        }
    }

    /// Ends what the instance had set in motion, and keeps its stash for the next one.
    pub(super) fn reset_for_restart(&mut self, error: &DeliveryError) {
        current_actor::discard(
            self.cold.as_mut().and_then(|cold| cold.self_events.take()),
            0,
            error,
        );
        self.unstash();
        self.cell.set_in_flight(self.batch.len(), false);
        self.cell.queue().unregister_idle(self.cell.serial);
    }

    /// Whether no message is in hand.
    pub(super) fn is_empty(&self) -> bool {
        self.batch.len() == 0 && self.cold.as_ref().is_none_or(|cold| cold.replay.is_empty())
    }

    /// A message stays where it is. Handing it out through `Poll` would copy it several times,
    /// which costs more than all the rest.
    #[inline(always)]
    pub(super) fn poll_next(&mut self, cx: &Context<'_>) -> Poll<NextStep> {
        let next = match self.cell.signals.any() {
            true => self.poll_with_signals(cx),
            false => self.poll_mailbox(cx),
        };
        if self.is_limited && next.is_ready() && self.cell.dispatch.lease_lost() {
            self.cell.stop(StopMode::Abort);
            self.cold().failure = None;
            return Poll::Ready(NextStep::End);
        }
        next
    }

    /// Why the instance has come to its end.
    pub(super) fn outcome(&mut self) -> Result<(), Failure> {
        self.cold.as_mut().and_then(|cold| cold.failure.take()).map_or(Ok(()), Err)
    }

    #[inline(always)]
    fn poll_mailbox(&mut self, cx: &Context<'_>) -> Poll<NextStep> {
        if self.batch.len() > 0 {
            Poll::Ready(NextStep::Message)
        } else if mem::take(&mut self.took_last) && self.cell.queue().len() == 0 {
            self.go_idle()
        } else {
            self.poll_queue(cx)
        }
    }

    #[inline(never)]
    fn poll_queue(&mut self, cx: &Context<'_>) -> Poll<NextStep> {
        let cell = &*self.cell;
        // Elsewhere than on tokio, a needless wake-up would be a turn that others can see.
        let options = (cell.handled() >= KEEP_BUFFERS_AFTER, cell.dispatch.watched);
        let count = |batched| cell.set_in_flight(batched, false);
        match cell.queue().take(&mut self.batch, (cell.serial, cx.waker()), options, count) {
            TakeResult::Messages => {}
            TakeResult::Last => self.took_last = true,
            TakeResult::Closed => return Poll::Ready(NextStep::End),
            TakeResult::Nothing => return self.go_idle(),
        }
        Poll::Ready(NextStep::Message)
    }

    /// Counts the message that is ready as running, and says if its handler is to be watched.
    #[inline]
    pub(super) fn begin_message(&mut self) -> bool {
        if self.is_limited && self.cell.dispatch.deadline.is_some() {
            self.cold().turn_began.get_or_insert_with(Instant::now);
        }
        let cell = &self.cell;
        cell.set_in_flight(self.batch.len() - 1, true);
        if mem::take(&mut self.is_self_event) {
            return false;
        } else if self.is_bounded {
            cell.queue().free_one();
        }
        self.is_timed(cell.count_message()) || self.trace().is_some()
    }

    #[inline]
    fn is_timed(&self, nth: u64) -> bool {
        ActorMetrics::is_timed(nth) && self.cell.dispatch.metrics.is_some()
    }

    #[inline]
    fn trace(&self) -> Option<&Trace> {
        self.batch.front()?.metadata.as_ref()?.trace.as_ref()
    }

    #[cold]
    pub(super) fn instrumentation(&self) -> HandlerInstrumentation<M> {
        let (trace, is_timed) = (self.trace().cloned(), self.is_timed(self.cell.handled()));
        HandlerInstrumentation { cell: self.cell.clone(), trace, is_timed }
    }

    /// Dropping the rest of its envelope returns a remote sender's credit.
    #[inline]
    pub(super) fn take(&mut self) -> M {
        self.batch.pop().expect("a message is ready").message
    }

    #[inline]
    fn go_idle<T>(&mut self) -> Poll<T> {
        self.cell.set_in_flight(0, false);
        self.renew_turn();
        if self.cell.dispatch.inline {
            current_actor::fail_replies_as_dropped();
            inline::run_next_inline();
        }
        Poll::Pending
    }

    #[inline(never)]
    fn poll_with_signals(&mut self, cx: &Context<'_>) -> Poll<NextStep> {
        self.took_last = false;
        let signals = &self.cell.signals;
        if signals.has(Signal::Kill) {
            return Poll::Ready(NextStep::End);
        }
        let has_errands = signals.has(Signal::SelfEvent);
        match if has_errands { self.next_self_event() } else { Ok(None) } {
            Ok(None) => {}
            Ok(Some(message)) => {
                self.batch.push_front(Envelope { message, ask: 0, metadata: None });
                self.is_self_event = true;
                if self.cell.is_shared() {
                    self.cell.queue().unregister_idle(self.cell.serial);
                }
                return Poll::Ready(NextStep::Message);
            }
            Err(failure) => {
                self.cold().failure = Some(failure);
                return Poll::Ready(NextStep::End);
            }
        }
        let is_leaving_team = self.cell.is_shared() && !self.cell.is_open();
        if is_leaving_team && !self.cell.queue().is_closed() {
            return Poll::Ready(NextStep::End);
        }
        let next = self.poll_mailbox(cx);
        if next.is_pending() && has_errands && self.cell.signals.has(Signal::SelfEvent) {
            // The errands stood back for a message that a teammate has taken.
            cx.waker().wake_by_ref();
        }
        let self_events = self.cold.as_mut().and_then(|cold| cold.self_events.as_mut());
        self_events.filter(|_| next.is_ready()).map(SelfEvents::count_served);
        next
    }

    fn next_self_event(&mut self) -> Result<Option<M>, Failure> {
        let cell = &*self.cell;
        // The end of a closed mailbox counts, or a timer that is always due would prevent a stop.
        let mailbox_waits = self.batch.len() + cell.queue().len() > 0 || !cell.is_open();
        cell.signals.clear(Signal::SelfEvent);
        let Some(cold) = &mut self.cold else { return Ok(None) };
        let mut message = cold.replay.pop_front();
        let stands_back =
            message.is_none() && mem::take(&mut cold.self_event_was_last) && mailbox_waits;
        if let Some(self_events) =
            cold.self_events.as_mut().filter(|_| message.is_none() && !stands_back)
        {
            let ahead = || if cell.is_shared() { 0 } else { self.batch.len() + cell.queue().len() };
            message = self_events.next(ahead)?;
            cold.self_event_was_last = message.is_some();
        }
        let holds_notices =
            cold.self_events.as_ref().is_some_and(SelfEvents::has_pending_terminated);
        if message.is_some() || stands_back || holds_notices {
            cell.signals.set(Signal::SelfEvent);
        }
        Ok(message)
    }

    /// Counts a handled message, and says whether others should have the thread now.
    #[inline]
    pub(super) fn end_message(&mut self) -> bool {
        self.left_in_turn -= 1;
        self.cold.iter_mut().for_each(|cold| cold.failures = None);
        let is_overdue = self.is_limited
            && self.cell.dispatch.deadline.is_some_and(|deadline| {
                self.cold().turn_began.is_some_and(|began| began.elapsed() >= deadline)
            });
        let is_over = self.left_in_turn == 0 || is_overdue;
        if is_over {
            self.renew_turn();
            self.cell.set_in_flight(self.batch.len(), false);
        }
        is_over
    }

    fn renew_turn(&mut self) {
        self.left_in_turn = self.cell.dispatch.throughput;
        if let Some(cold) = &mut self.cold {
            cold.turn_began = None;
        }
    }

    /// Refuses further messages, and makes dead letters of those that are left.
    pub(super) fn close(&mut self) {
        let cell = self.cell.clone();
        if cell.is_open() {
            cell.stop(StopMode::Stop);
        }
        let error = DeliveryError::before_delivery(ErrorKind::Stopped);
        self.reset_for_restart(&error);
        let seen = self.cold.as_mut().map(|cold| mem::take(&mut cold.replay)).unwrap_or_default();
        let unseen = self.batch.drain().chain(cell.queue().drain(cell.serial));
        for envelope in seen.into_iter().map(Envelope::new).chain(unseen) {
            cell.system.dead_letters.record(&cell.path, type_name::<M>(), &error);
            envelope.discard(&error);
        }
        cell.set_in_flight(0, false);
    }
}

impl<M: Send + 'static> Drop for Inbox<M> {
    fn drop(&mut self) {
        self.close();
        let ending = self.cold.as_mut().and_then(|cold| cold.stop_reason.take());
        let cell = &self.cell;
        cell.children()
            .inspect(|children| children.close())
            .inspect(|it| it.stop_all(StopMode::Abort));
        cell.dispatch.pinned.iter().for_each(|thread| thread.shutdown());
        self.parent.iter().for_each(|parent| parent.release(&cell.path));
        cell.dispatch.metrics.iter().for_each(|metrics| metrics.record_stopped(cell.handled()));
        cell.set_stop_reason(ending.unwrap_or(StopReason::Killed));
    }
}
