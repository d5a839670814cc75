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
use crate::observe::{Meter, Trace};
use crate::reference::{Control, End, Envelope, Family, Named, StopReason, scope};

/// An actor keeps small buffers between messages once it has had this many. Most that have not
/// are idle for good, and there may be millions of them.
const IN_USE: u64 = 16;

/// What an actor does next. It fits a register, which a `Result` with a `Failure` would not.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Next {
    /// There is one to `take`.
    Message,
    /// For the reason that `outcome` gives.
    End,
}

/// Dropping it ends the actor for the outside world, even if its task was torn down.
pub(super) struct Inbox<M: Send + 'static> {
    pub(super) cell: Arc<Cell<M>>,
    /// Set once the actor has its name.
    pub(super) parent: Option<Arc<Family>>,
    batch: Batch<M>,
    rare: Option<Box<Rare<M>>>,
    /// Messages left in this turn.
    left: u32,
    /// A copy, because the original shares a cache line with the senders.
    is_bounded: bool,
    /// Whether its station has a deadline or a warrant, which are two pointers away.
    is_limited: bool,
    /// The message that is ready did not come through the mailbox.
    is_errand: bool,
    /// As `Taken::Last`.
    took_last: bool,
}

/// What most actors never use.
pub(super) struct Rare<M> {
    errands: Option<Errands<M>>,
    pub(super) stash: VecDeque<M>,
    /// `None` for the default.
    pub(super) stash_capacity: Option<usize>,
    /// Unstashed messages, which go before all others.
    replay: VecDeque<M>,
    /// The mailbox is next, so that a fast timer cannot starve it.
    errand_was_last: bool,
    turn_began: Option<Instant>,
    /// How many there have been since a message was handled, and when the last was.
    pub(super) failures: Option<(u32, Instant)>,
    /// That of an errand, which ends the instance.
    failure: Option<Failure>,
    pub(super) ending: Option<StopReason>,
}

impl<M: Send + 'static> Inbox<M> {
    pub(super) fn new(cell: Arc<Cell<M>>, stash_capacity: Option<usize>) -> Self {
        let (left, is_bounded) = (cell.station.throughput, cell.queue().is_bounded());
        let mut inbox = Self {
            is_limited: cell.station.deadline.is_some() || cell.station.warrant.is_some(),
            cell,
            parent: None,
            batch: Batch::new(),
            rare: None,
            left,
            is_bounded,
            is_errand: false,
            took_last: false,
        };
        if stash_capacity.is_some() {
            inbox.rare().stash_capacity = stash_capacity;
        }
        inbox
    }

    pub(super) fn rare(&mut self) -> &mut Rare<M> {
        self.rare.get_or_insert_with(|| {
            let (errands, stash, stash_capacity, replay, errand_was_last) = Default::default();
            let (turn_began, failures, failure, ending) = Default::default();
            Box::new(Rare {
                errands,
                stash,
                stash_capacity,
                replay,
                errand_was_last,
                turn_began,
                failures,
                failure,
                ending,
            })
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
        self.batch.len() == 0 && self.rare.as_ref().is_none_or(|rare| rare.replay.is_empty())
    }

    /// A message stays where it is. Handing it out through `Poll` would copy it several times,
    /// which costs more than all the rest.
    #[inline(always)]
    pub(super) fn poll_next(&mut self, cx: &Context<'_>) -> Poll<Next> {
        let next = match self.cell.signals.any() {
            true => self.poll_with_signals(cx),
            false => self.poll_mailbox(cx),
        };
        if self.is_limited && next.is_ready() && self.cell.station.is_barred() {
            self.cell.end(End::Abort);
            self.rare().failure = None;
            return Poll::Ready(Next::End);
        }
        next
    }

    /// Why the instance has come to its end.
    pub(super) fn outcome(&mut self) -> Result<(), Failure> {
        self.rare.as_mut().and_then(|rare| rare.failure.take()).map_or(Ok(()), Err)
    }

    #[inline(always)]
    fn poll_mailbox(&mut self, cx: &Context<'_>) -> Poll<Next> {
        if self.batch.len() > 0 {
            Poll::Ready(Next::Message)
        } else if mem::take(&mut self.took_last) && self.cell.queue().len() == 0 {
            self.go_idle()
        } else {
            self.poll_queue(cx)
        }
    }

    #[inline(never)]
    fn poll_queue(&mut self, cx: &Context<'_>) -> Poll<Next> {
        let cell = &*self.cell;
        // Elsewhere than on tokio, a needless wake-up would be a turn that others can see.
        let habits = (cell.handled() >= IN_USE, cell.station.watched);
        let count = |batched| cell.hold(batched, false);
        match cell.queue().take(&mut self.batch, (cell.serial, cx.waker()), habits, count) {
            Taken::Messages => {}
            Taken::Last => self.took_last = true,
            Taken::Closed => return Poll::Ready(Next::End),
            Taken::Nothing => return self.go_idle(),
        }
        Poll::Ready(Next::Message)
    }

    /// Counts the message that is ready as running, and says if its handler is to be watched.
    #[inline]
    pub(super) fn begin_message(&mut self) -> bool {
        if self.is_limited && self.cell.station.deadline.is_some() {
            self.rare().turn_began.get_or_insert_with(Instant::now);
        }
        let cell = &self.cell;
        cell.hold(self.batch.len() - 1, true);
        if mem::take(&mut self.is_errand) {
            return false;
        } else if self.is_bounded {
            cell.queue().free_one();
        }
        self.is_timed(cell.count_message()) || self.trace().is_some()
    }

    #[inline]
    fn is_timed(&self, nth: u64) -> bool {
        Meter::is_timed(nth) && self.cell.station.meter.is_some()
    }

    #[inline]
    fn trace(&self) -> Option<&Trace> {
        self.batch.front()?.trail.as_ref()?.trace.as_ref()
    }

    #[cold]
    pub(super) fn scrutiny(&self) -> Scrutiny<M> {
        let (trace, is_timed) = (self.trace().cloned(), self.is_timed(self.cell.handled()));
        Scrutiny { cell: self.cell.clone(), trace, is_timed }
    }

    /// Dropping the rest of its envelope returns a remote sender's credit.
    #[inline]
    pub(super) fn take(&mut self) -> M {
        self.batch.pop().expect("a message is ready").message
    }

    #[inline]
    fn go_idle<T>(&mut self) -> Poll<T> {
        self.cell.hold(0, false);
        self.renew_turn();
        if self.cell.station.inline {
            scope::settle_as_dropped();
            inline::invite_next();
        }
        Poll::Pending
    }

    #[inline(never)]
    fn poll_with_signals(&mut self, cx: &Context<'_>) -> Poll<Next> {
        self.took_last = false;
        let signals = &self.cell.signals;
        if signals.has(Signal::Kill) {
            return Poll::Ready(Next::End);
        }
        let has_errands = signals.has(Signal::Errand);
        match if has_errands { self.next_errand() } else { Ok(None) } {
            Ok(None) => {}
            Ok(Some(message)) => {
                self.batch.push_front(Envelope { message, ask: 0, trail: None });
                self.is_errand = true;
                if self.cell.is_shared() {
                    self.cell.queue().step_aside(self.cell.serial);
                }
                return Poll::Ready(Next::Message);
            }
            Err(failure) => {
                self.rare().failure = Some(failure);
                return Poll::Ready(Next::End);
            }
        }
        let is_leaving_team = self.cell.is_shared() && !self.cell.is_open();
        if is_leaving_team && !self.cell.queue().is_closed() {
            return Poll::Ready(Next::End);
        }
        let next = self.poll_mailbox(cx);
        if next.is_pending() && has_errands && self.cell.signals.has(Signal::Errand) {
            // The errands stood back for a message that a teammate has taken.
            cx.waker().wake_by_ref();
        }
        let errands = self.rare.as_mut().and_then(|rare| rare.errands.as_mut());
        errands.filter(|_| next.is_ready()).map(Errands::count_served);
        next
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

    /// Counts a handled message, and says whether others should have the thread now.
    #[inline]
    pub(super) fn end_message(&mut self) -> bool {
        self.left -= 1;
        self.rare.iter_mut().for_each(|rare| rare.failures = None);
        let is_overdue = self.is_limited
            && self.cell.station.deadline.is_some_and(|deadline| {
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
        let unseen = self.batch.drain().chain(cell.queue().drain(cell.serial));
        for envelope in seen.into_iter().map(Envelope::new).chain(unseen) {
            cell.services.dead_letters.record(&cell.path, type_name::<M>(), &fault);
            envelope.discard(&fault);
        }
        cell.hold(0, false);
    }
}

impl<M: Send + 'static> Drop for Inbox<M> {
    fn drop(&mut self) {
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
