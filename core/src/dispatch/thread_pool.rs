//! Threads on one shared queue, for work that blocks.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::{Executor, Turn, TurnHooks, inline};
use crate::throttle::LogThrottle;

#[derive(Clone)]
pub(super) struct ThreadPoolSettings {
    pub(super) core_size: usize,
    pub(super) max_size: usize,
    pub(super) keep_alive: Duration,
    pub(super) core_times_out: bool,
    pub(super) queue_size: usize,
    pub(super) order: TaskOrder,
    pub(super) rejection: RejectionPolicy,
    pub(super) hooks: Option<Arc<dyn TurnHooks>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum TaskOrder {
    Fifo,
    Lifo,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum RejectionPolicy {
    CallerRuns,
    QueueAndWarn,
}

pub(super) struct ThreadPool(Arc<ThreadPoolInner>);

struct ThreadPoolInner {
    name: String,
    settings: ThreadPoolSettings,
    state: Mutex<ThreadPoolState>,
    work: Condvar,
    warnings: LogThrottle,
}

#[derive(Default)]
struct ThreadPoolState {
    /// Threads take from the front.
    queue: VecDeque<Turn>,
    threads: usize,
    idle: usize,
    /// Threads end as soon as they are idle. A late turn still gets one.
    is_shut_down: bool,
}

impl ThreadPool {
    pub(super) fn new(name: &str, settings: ThreadPoolSettings) -> Self {
        Self(Arc::new(ThreadPoolInner {
            name: name.to_owned(),
            settings,
            state: Mutex::default(),
            work: Condvar::new(),
            warnings: LogThrottle::new(1, Duration::from_secs(10)),
        }))
    }
}

impl Executor for ThreadPool {
    fn execute(&self, turn: Turn) {
        let (pool, settings) = (&self.0, &self.0.settings);
        let mut state = pool.lock();
        let unclaimed = state.queue.len().checked_sub(state.idle);
        // The thread that hands over a continuing turn is about to be free.
        if let Some(unclaimed) = unclaimed.filter(|_| !turn.continues || state.threads == 0) {
            let is_full = unclaimed >= settings.queue_size;
            if state.threads < if is_full { settings.max_size } else { settings.core_size } {
                state.threads += 1;
                drop(state);
                return pool.start_thread(turn);
            }
            if is_full && settings.rejection == RejectionPolicy::CallerRuns && inline::may_block() {
                drop(state);
                return inline::nested(|| pool.run(turn));
            }
            if let Some(suppressed) = is_full.then(|| pool.warnings.admit()).flatten() {
                let dispatcher = &pool.name;
                tracing::warn!(dispatcher, suppressed, "the task queue is over its bound");
            }
        }
        // Even under LIFO an actor whose turn is up goes behind the others.
        if settings.order == TaskOrder::Lifo && !turn.continues {
            state.queue.push_front(turn);
        } else {
            state.queue.push_back(turn);
        }
        if state.idle > 0 {
            pool.work.notify_one();
        }
    }

    fn shutdown(&self) {
        self.0.lock().is_shut_down = true;
        self.0.work.notify_all();
    }
}

impl Drop for ThreadPool {
    fn drop(&mut self) {
        self.shutdown();
    }
}

impl ThreadPoolInner {
    fn lock(&self) -> MutexGuard<'_, ThreadPoolState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn start_thread(self: &Arc<Self>, first: Turn) {
        // Handed over only once the thread exists, so that a failure does not lose the turn.
        let (hand_over, handed) = std::sync::mpsc::sync_channel(1);
        let pool = self.clone();
        let thread = std::thread::Builder::new().name(self.name.clone()).spawn(move || {
            let turns = handed.recv().into_iter().chain(std::iter::from_fn(|| pool.next_turn()));
            turns.for_each(|turn| pool.run(turn));
        });
        let Err(error) = thread else { return drop(hand_over.send(first)) };
        tracing::error!(dispatcher = self.name, %error, "cannot start a thread");
        let mut state = self.lock();
        state.threads -= 1;
        // With no thread to take it, aborting the actor beats leaving it to hang.
        if state.threads > 0 {
            state.queue.push_back(first);
            self.work.notify_one();
        }
    }

    /// Waits for a turn, or returns `None` when this thread should end.
    fn next_turn(&self) -> Option<Turn> {
        let mut state = self.lock();
        let mut timed_out = false;
        loop {
            if let Some(turn) = state.queue.pop_front() {
                return Some(turn);
            }
            let may_end = self.settings.core_times_out || state.threads > self.settings.core_size;
            if state.is_shut_down || (timed_out && may_end) {
                state.threads -= 1;
                return None;
            }
            state.idle += 1;
            let wait = if may_end { self.settings.keep_alive } else { Duration::MAX };
            let waited = self.work.wait_timeout(state, wait);
            let (woken, result) = waited.unwrap_or_else(PoisonError::into_inner);
            (state, timed_out) = (woken, result.timed_out());
            state.idle -= 1;
        }
    }

    fn run(&self, turn: Turn) {
        let Some(hooks) = &self.settings.hooks else { return turn.run() };
        let _ = catch_unwind(AssertUnwindSafe(|| hooks.before_turn()));
        turn.run();
        let _ = catch_unwind(AssertUnwindSafe(|| hooks.after_turn()));
    }
}
