//! The actor's own side of its cell: which message is next, and the clean-up at the end.

use std::any::type_name;
use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use tokio::time::Instant;

use super::cell::Cell;
use super::errands::Errands;
use super::scrutiny::Scrutiny;
use crate::dispatch::inline;
use crate::error::{ErrorKind, Failure, Fault};
use crate::mailbox::{Batch, Signal, Taken};
use crate::observe::Meter;
use crate::reference::{Control, End, Envelope, Family, StopReason, scope};

/// Dropping it ends the actor for the outside world, even if its task was torn down.
pub(super) struct Inbox<M: Send + 'static> {
    pub(super) cell: Arc<Cell<M>>,
    /// Set once the actor has its name.
    pub(super) parent: Option<Arc<Family>>,
    batch: Batch<M>,
    rare: Option<Box<Rare<M>>>,
    /// Set if the message that was taken last is to be traced or timed.
    pub(super) scrutiny: Option<Box<Scrutiny<M>>>,
    /// Messages left in this turn.
    left: u32,
    pub(super) stash_capacity: u32,
    /// A copy, because the original shares a cache line with the senders.
    is_bounded: bool,
}

/// What most actors never use.
pub(super) struct Rare<M> {
    errands: Option<Errands<M>>,
    pub(super) stash: VecDeque<M>,
    /// Unstashed messages, which go before all others.
    replay: VecDeque<M>,
    /// The mailbox is next, so that a fast timer cannot starve it.
    errand_was_last: bool,
    turn_began: Option<Instant>,
    pub(super) ending: Option<StopReason>,
}

impl<M: Send + 'static> Inbox<M> {
    pub(super) fn new(cell: Arc<Cell<M>>, stash_capacity: usize) -> Self {
        Self {
            parent: None,
            batch: Batch::new(),
            rare: None,
            scrutiny: None,
            left: cell.station.throughput,
            stash_capacity: stash_capacity.try_into().unwrap_or(u32::MAX),
            is_bounded: cell.queue().is_bounded(),
            cell,
        }
    }

    pub(super) fn rare(&mut self) -> &mut Rare<M> {
        self.rare.get_or_insert_with(|| {
            let (errands, stash, replay, errand_was_last, turn_began, ending) = Default::default();
            Box::new(Rare { errands, stash, replay, errand_was_last, turn_began, ending })
        })
    }

    /// The errands, which will be looked at before the next message.
    pub(super) fn errands(&mut self) -> &mut Errands<M> {
        self.cell.signals.set(Signal::Errand);
        let cell = self.cell.clone();
        self.rare().errands.get_or_insert_with(|| Errands::new(Waker::from(cell)))
    }

    pub(super) fn unstash(&mut self) {
        if let Some(rare) = &mut self.rare {
            rare.stash.append(&mut rare.replay);
            mem::swap(&mut rare.stash, &mut rare.replay);
            self.cell.signals.set(Signal::Errand);
        }
    }

    /// Ends what the instance had set in motion, and keeps its stash for the next one.
    pub(super) fn forget_instance(&mut self, fault: &Fault) {
        scope::discard(self.rare.as_mut().and_then(|rare| rare.errands.take()), 0, fault);
        self.unstash();
        self.cell.hold(self.batch.len(), false);
        self.cell.queue().step_aside(self.cell.serial);
    }

    /// Whether no message is in hand.
    pub(super) fn is_empty(&self) -> bool {
        self.batch.is_empty() && self.rare.as_ref().is_none_or(|rare| rare.replay.is_empty())
    }

    /// The next message, or `None` when the actor should stop.
    #[inline]
    pub(super) fn poll_next(&mut self, cx: &Context<'_>) -> Poll<Result<Option<M>, Failure>> {
        if self.cell.signals.any() {
            return self.poll_with_signals(cx);
        }
        self.poll_mailbox(cx).map(Ok)
    }

    #[inline]
    fn poll_mailbox(&mut self, cx: &Context<'_>) -> Poll<Option<M>> {
        if self.batch.is_empty() {
            let cell = &*self.cell;
            let count = |batched| cell.hold(batched, false);
            match cell.queue().take(&mut self.batch, cell.serial, cx.waker(), count) {
                Taken::Messages => {}
                Taken::Closed => return Poll::Ready(None),
                Taken::Nothing => return self.go_idle(),
            }
        }
        let Some(Envelope { message, trail, .. }) = self.batch.pop_front() else {
            return Poll::Ready(None);
        };
        let is_timed =
            Meter::is_timed(self.cell.count_message()) && self.cell.station.meter.is_some();
        let trace = trail.and_then(|trail| trail.trace.clone());
        if is_timed || trace.is_some() {
            self.scrutiny = Some(Box::new(Scrutiny { cell: self.cell.clone(), trace, is_timed }));
        }
        self.cell.hold(self.batch.len(), true);
        if self.is_bounded {
            self.cell.queue().free_one();
        }
        Poll::Ready(Some(message))
    }

    fn go_idle<T>(&mut self) -> Poll<T> {
        self.renew_turn();
        if self.cell.station.inline {
            scope::settle_as_dropped();
            inline::invite_next();
        }
        Poll::Pending
    }

    #[inline(never)]
    fn poll_with_signals(&mut self, cx: &Context<'_>) -> Poll<Result<Option<M>, Failure>> {
        let signals = &self.cell.signals;
        if signals.has(Signal::Kill) {
            return Poll::Ready(Ok(None));
        }
        let has_errands = signals.has(Signal::Errand);
        if let Some(message) = has_errands.then(|| self.next_errand()).transpose()?.flatten() {
            self.cell.hold(self.batch.len(), true);
            if self.cell.is_shared() {
                self.cell.queue().step_aside(self.cell.serial);
            }
            return Poll::Ready(Ok(Some(message)));
        }
        let is_leaving_team = self.cell.is_shared() && !self.cell.is_open();
        if is_leaving_team && !self.cell.queue().is_closed() {
            return Poll::Ready(Ok(None));
        }
        let next = self.poll_mailbox(cx);
        if next.is_pending() && has_errands && self.cell.signals.has(Signal::Errand) {
            // The errands stood back for a message that a teammate has taken.
            cx.waker().wake_by_ref();
        }
        let errands = self.rare.as_mut().and_then(|rare| rare.errands.as_mut());
        errands.filter(|_| next.is_ready()).map(Errands::count_served);
        next.map(Ok)
    }

    fn next_errand(&mut self) -> Result<Option<M>, Failure> {
        let cell = &*self.cell;
        // The end of a closed mailbox counts, or a timer that is always due would prevent a stop.
        let mailbox_waits = self.batch.len() + cell.queue().len() > 0 || !cell.is_open();
        cell.signals.clear(Signal::Errand);
        let Some(rare) = &mut self.rare else { return Ok(None) };
        let mut message = rare.replay.pop_front();
        let stands_back =
            message.is_none() && mem::take(&mut rare.errand_was_last) && mailbox_waits;
        if let Some(errands) = rare.errands.as_mut().filter(|_| message.is_none() && !stands_back) {
            let ahead = || if cell.is_shared() { 0 } else { self.batch.len() + cell.queue().len() };
            message = errands.next(ahead)?;
            rare.errand_was_last = message.is_some();
        }
        let holds_notices = rare.errands.as_ref().is_some_and(Errands::holds_notices);
        if message.is_some() || stands_back || holds_notices {
            cell.signals.set(Signal::Errand);
        }
        Ok(message)
    }

    /// Notes the time if this message opens a turn that has a deadline.
    #[inline]
    pub(super) fn begin_message(&mut self) {
        if self.cell.station.deadline.is_some() {
            self.rare().turn_began.get_or_insert_with(Instant::now);
        }
    }

    /// Counts a handled message, and says whether others should have the thread now.
    #[inline]
    pub(super) fn end_message(&mut self) -> bool {
        self.left -= 1;
        let is_overdue = self.cell.station.deadline.is_some_and(|deadline| {
            self.rare().turn_began.is_some_and(|began| began.elapsed() >= deadline)
        });
        let is_over = self.left == 0 || is_overdue;
        if is_over {
            self.renew_turn();
            self.cell.hold(self.batch.len(), false);
        }
        is_over
    }

    fn renew_turn(&mut self) {
        self.left = self.cell.station.throughput;
        if let Some(rare) = &mut self.rare {
            rare.turn_began = None;
        }
    }

    /// Refuses further messages, and makes dead letters of those that are left.
    pub(super) fn close(&mut self) {
        let cell = self.cell.clone();
        if cell.is_open() {
            cell.end(End::Stop);
        }
        let fault = Fault::before_delivery(ErrorKind::Stopped);
        self.forget_instance(&fault);
        let seen = self.rare.as_mut().map(|rare| mem::take(&mut rare.replay)).unwrap_or_default();
        let unseen = mem::take(&mut self.batch).into_iter().chain(cell.queue().drain(cell.serial));
        for envelope in seen.into_iter().map(Envelope::new).chain(unseen) {
            cell.services.dead_letters.record(&cell.path, type_name::<M>(), &fault);
            envelope.discard(&fault);
        }
        cell.hold(0, false);
    }
}

impl<M: Send + 'static> Drop for Inbox<M> {
    fn drop(&mut self) {
        self.cell.signals.attach(None);
        self.close();
        let ending = self.rare.as_mut().and_then(|rare| rare.ending.take());
        let cell = &self.cell;
        cell.family().inspect(|family| family.close()).inspect(|it| it.end_all(End::Abort));
        cell.station.pinned.iter().for_each(|thread| thread.shutdown());
        self.parent.iter().for_each(|parent| parent.release(&cell.path));
        cell.station.meter.iter().for_each(|meter| meter.retire(cell.handled()));
        cell.set_ended(ending.unwrap_or(StopReason::Killed));
    }
}
