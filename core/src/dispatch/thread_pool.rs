//! The `thread-pool-executor`: threads that share one queue, for work that blocks.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::{Executor, Turn, TurnHooks, inline};
use crate::throttle::LogThrottle;

/// The settings of a `thread-pool-executor` block.
#[derive(Clone)]
pub(super) struct ThreadPoolSettings {
    /// The pool grows to this many threads before it lets turns wait in the queue.
    pub(super) core_size: usize,
    /// The pool grows to this many threads when the queue is full.
    pub(super) max_size: usize,
    /// How long an idle thread waits for a turn before it may exit.
    pub(super) keep_alive: Duration,
    /// Whether idle threads also exit when the pool has no more than `core_size` threads.
    pub(super) core_times_out: bool,
    /// How many turns may wait for a thread. `usize::MAX` means that there is no bound.
    pub(super) queue_size: usize,
    pub(super) order: TaskOrder,
    pub(super) rejection: RejectionPolicy,
    pub(super) hooks: Option<Arc<dyn TurnHooks>>,
}

/// The order in which waiting turns run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum TaskOrder {
    Fifo,
    Lifo,
}

/// What happens to a turn when the queue is full and the pool cannot grow.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum RejectionPolicy {
    /// The thread that woke the actor runs the turn. If that thread may not run a blocking turn,
    /// this acts as `QueueAndWarn`.
    CallerRuns,
    /// The turn is queued beyond the bound, and a warning is logged.
    QueueAndWarn,
}

/// An executor that starts threads on demand. Dropping it shuts the pool down.
pub(super) struct ThreadPool(Arc<ThreadPoolInner>);

/// The part of a pool that its threads share.
struct ThreadPoolInner {
    name: String,
    settings: ThreadPoolSettings,
    state: Mutex<ThreadPoolState>,
    work_available: Condvar,
    warnings: LogThrottle,
}

/// The queue and the thread counts of a pool.
#[derive(Default)]
struct ThreadPoolState {
    /// The waiting turns. Threads take them from the front.
    queue: VecDeque<Turn>,
    /// How many threads are running or starting.
    threads: usize,
    /// How many threads are waiting for a turn.
    idle: usize,
    /// After a shutdown, each thread exits as soon as it is idle. A turn that arrives later still
    /// gets a thread.
    is_shut_down: bool,
}

impl ThreadPool {
    pub(super) fn new(name: &str, settings: ThreadPoolSettings) -> Self {
        debug_assert!((1..=settings.max_size).contains(&settings.core_size));
        Self(Arc::new(ThreadPoolInner {
            name: name.to_owned(),
            settings,
            state: Mutex::default(),
            work_available: Condvar::new(),
            warnings: LogThrottle::new(1, Duration::from_secs(10)),
        }))
    }
}

impl Executor for ThreadPool {
    fn execute(&self, turn: Turn) {
        let pool = &self.0;
        let settings = &pool.settings;
        let mut state = pool.lock();
        // Each idle thread will take one queued turn, so only the other turns really wait.
        let has_spare_thread = state.idle > state.queue.len();
        // A continuing turn is scheduled by a thread that is about to be free.
        let reuses_thread = turn.continues && state.threads > 0;
        if !has_spare_thread && !reuses_thread {
            let waiting = state.queue.len() - state.idle;
            let is_full = waiting >= settings.queue_size;
            let thread_limit = if is_full { settings.max_size } else { settings.core_size };
            if state.threads < thread_limit {
                state.threads += 1;
                drop(state);
                pool.start_thread(turn);
                return;
            }
            if is_full && settings.rejection == RejectionPolicy::CallerRuns && inline::may_block() {
                drop(state);
                inline::nested(|| pool.run(turn));
                return;
            }
            if is_full && let Some(suppressed) = pool.warnings.admit() {
                let dispatcher = &pool.name;
                tracing::warn!(dispatcher, suppressed, "the task queue is over its bound");
            }
        }
        // A continuing turn goes to the back even under LIFO, or a busy actor would starve others.
        if settings.order == TaskOrder::Lifo && !turn.continues {
            state.queue.push_front(turn);
        } else {
            state.queue.push_back(turn);
        }
        if state.idle > 0 {
            pool.work_available.notify_one();
        }
    }

    fn shutdown(&self) {
        self.0.lock().is_shut_down = true;
        self.0.work_available.notify_all();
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

    /// Starts a thread that begins with `first_turn`. The caller has already counted the thread.
    fn start_thread(self: &Arc<Self>, first_turn: Turn) {
        // A failed spawn drops its closure, so the closure must not own the turn. The turn is sent
        // only after the thread exists.
        let (sender, receiver) = std::sync::mpsc::sync_channel(1);
        let pool = self.clone();
        let spawned = std::thread::Builder::new().name(self.name.clone()).spawn(move || {
            if let Ok(turn) = receiver.recv() {
                pool.run(turn);
            }
            while let Some(turn) = pool.next_turn() {
                pool.run(turn);
            }
        });
        let Err(error) = spawned else {
            let _ = sender.send(first_turn);
            return;
        };
        tracing::error!(dispatcher = self.name, %error, "cannot start a thread");
        let mut state = self.lock();
        state.threads -= 1;
        // If the pool has no thread, the turn is dropped. That aborts the actor, which is better
        // than leaving it to hang.
        if state.threads > 0 {
            state.queue.push_back(first_turn);
            self.work_available.notify_one();
        }
    }

    /// Waits for a turn, or returns `None` when this thread should exit.
    fn next_turn(&self) -> Option<Turn> {
        let mut state = self.lock();
        let mut timed_out = false;
        loop {
            if let Some(turn) = state.queue.pop_front() {
                return Some(turn);
            }
            let may_exit = self.settings.core_times_out || state.threads > self.settings.core_size;
            if state.is_shut_down || (timed_out && may_exit) {
                state.threads -= 1;
                return None;
            }
            state.idle += 1;
            debug_assert!(state.idle <= state.threads);
            let timeout = if may_exit { self.settings.keep_alive } else { Duration::MAX };
            let waited = self.work_available.wait_timeout(state, timeout);
            let (guard, result) = waited.unwrap_or_else(PoisonError::into_inner);
            state = guard;
            timed_out = result.timed_out();
            state.idle -= 1;
        }
    }

    /// Runs `turn` between the hooks, if there are any. A panic in a hook is ignored.
    fn run(&self, turn: Turn) {
        let Some(hooks) = &self.settings.hooks else { return turn.run() };
        let _ = catch_unwind(AssertUnwindSafe(|| hooks.before_turn()));
        turn.run();
        let _ = catch_unwind(AssertUnwindSafe(|| hooks.after_turn()));
    }
}
