//! The bookkeeping before and after each handler, and the limits of a turn.
//!
//! A turn ends after the dispatcher's `throughput` messages, at its deadline, or when the actor
//! goes idle.

use std::mem;

use tokio::time::Instant;

use super::Inbox;
use crate::actor::instrumentation::HandlerInstrumentation;
use crate::observe::{ActorMetrics, Trace};
use crate::reference::{LocalActor, RouteeStatus};

impl<M: Send + 'static> Inbox<M> {
    /// Counts the message that is ready as running. Returns whether its handler must be timed,
    /// traced or limited in time.
    #[inline]
    pub(in crate::actor) fn begin_message(&mut self) -> bool {
        debug_assert!(self.batch.len() > 0, "a message is ready");
        if self.has_limits && self.cell.dispatch.deadline.is_some() {
            self.cold().turn_began.get_or_insert_with(Instant::now);
        }
        let is_limited = self.has_limits && self.time_limits().handler.is_some();
        let cell = &self.cell;
        cell.set_in_flight(self.batch.len() - 1, true);
        // A self event holds no permit of a bounded queue, and does not count as handled.
        if mem::take(&mut self.is_self_event) {
            return is_limited;
        }
        if self.is_bounded {
            cell.queue().release_permit();
        }
        self.is_timed(cell.count_message()) || self.trace().is_some() || is_limited
    }

    /// Returns whether the metrics sample the handler of the actor's `nth` message.
    #[inline]
    fn is_timed(&self, nth: u64) -> bool {
        ActorMetrics::is_timed(nth) && self.cell.dispatch.metrics.is_some()
    }

    /// Returns the trace of the message that is ready. Airside's own actors are not traced.
    #[inline]
    fn trace(&self) -> Option<&Trace> {
        self.batch.front()?.metadata.as_ref()?.trace.as_ref().filter(|_| !self.cell.is_internal())
    }

    #[cold]
    pub(in crate::actor) fn instrumentation(&self) -> HandlerInstrumentation<M> {
        let is_timed = self.is_timed(self.cell.handled());
        HandlerInstrumentation {
            trace: self.trace().map(|trace| (trace.clone(), self.cell.clone())),
            metrics: self.cell.dispatch.metrics.as_ref().filter(|_| is_timed).cloned(),
            limit: self.time_limits().handler,
        }
    }

    /// Records that a handler has succeeded. Returns whether the turn is over, in which case the
    /// actor must let other actors use the thread.
    #[inline]
    pub(in crate::actor) fn end_message(&mut self) -> bool {
        self.left_in_turn -= 1;
        if let Some(cold) = &mut self.cold {
            cold.consecutive_failures = None;
        }
        let is_past_deadline = self.has_limits && self.is_past_deadline();
        let is_turn_over = self.left_in_turn == 0 || is_past_deadline;
        if is_turn_over {
            self.reset_turn();
            self.cell.set_in_flight(self.batch.len(), false);
            self.cell.monitor();
        }
        is_turn_over
    }

    #[inline]
    fn is_past_deadline(&mut self) -> bool {
        let Some(deadline) = self.cell.dispatch.deadline else { return false };
        self.cold().turn_began.is_some_and(|began| began.elapsed() >= deadline)
    }

    pub(super) fn reset_turn(&mut self) {
        self.left_in_turn = self.cell.dispatch.throughput;
        if let Some(cold) = &mut self.cold {
            cold.turn_began = None;
        }
    }
}
