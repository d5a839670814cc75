//! The work that an actor has begun and not finished, for which a graceful stop waits.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::time::Instant;

use crate::reference::WeakAsk;
use crate::sync::Lock;

/// Says whether an actor is busy. The actor writes the counts, and any thread may read them.
#[derive(Default)]
pub(super) struct WorkInProgress {
    keep_alives: AtomicUsize,
    /// The pipes whose results the actor has not taken yet.
    pipes: AtomicUsize,
    stashed: AtomicUsize,
    /// The asks that were unanswered when their handlers returned or waited. Some have since ended.
    asks: Lock<Vec<WeakAsk>>,
    /// When a graceful stop no longer waits. It is `None` unless one was requested.
    grace_ends: Lock<Option<Instant>>,
}

impl WorkInProgress {
    /// A stash or an unanswered ask alone does not count, because it waits for a message that a
    /// stopping actor refuses. A pipe alone does not count, because it may never end.
    pub(super) fn is_busy(&self) -> bool {
        let is_positive = |count: &AtomicUsize| count.load(Ordering::Acquire) > 0;
        is_positive(&self.keep_alives)
            || (is_positive(&self.pipes) && (is_positive(&self.stashed) || self.has_open_ask()))
    }

    fn has_open_ask(&self) -> bool {
        let mut asks = self.asks.lock();
        while asks.pop_if(|ask| !ask.is_open()).is_some() {}
        !asks.is_empty()
    }

    pub(super) fn hold_ask(&self, ask: WeakAsk) {
        let mut asks = self.asks.lock();
        // The asks that have ended are removed only when the list is full. It then gets room for
        // as many asks as remain, so each ask is looked at a constant number of times on average.
        if asks.len() == asks.capacity() {
            asks.retain(WeakAsk::is_open);
            let open = asks.len();
            asks.shrink_to(2 * open + 4);
            asks.reserve(open);
        }
        asks.push(ask);
    }

    pub(super) fn set_pipes(&self, count: usize) {
        self.pipes.store(count, Ordering::Release);
    }

    pub(super) fn set_stashed(&self, count: usize) {
        self.stashed.store(count, Ordering::Release);
    }

    /// Records a graceful stop that waits until `end`. It does not prolong an earlier one.
    pub(super) fn limit_grace(&self, end: Instant) {
        let mut grace_ends = self.grace_ends.lock();
        *grace_ends = Some(grace_ends.map_or(end, |earlier| earlier.min(end)));
    }

    pub(super) fn grace_ends(&self) -> Option<Instant> {
        *self.grace_ends.lock()
    }
}

/// Keeps an actor busy until it is dropped. See [`Context::keep_alive`](crate::Context::keep_alive).
#[must_use = "the actor is kept alive only until the guard is dropped"]
pub struct KeepAlive(Arc<WorkInProgress>);

impl KeepAlive {
    pub(super) fn new(work: Arc<WorkInProgress>) -> Self {
        work.keep_alives.fetch_add(1, Ordering::AcqRel);
        Self(work)
    }
}

impl Drop for KeepAlive {
    fn drop(&mut self) {
        let before = self.0.keep_alives.fetch_sub(1, Ordering::AcqRel);
        debug_assert!(before > 0, "each guard is counted");
    }
}

impl fmt::Debug for KeepAlive {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeepAlive").finish_non_exhaustive()
    }
}
