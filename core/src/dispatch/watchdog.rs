//! Detecting a turn that blocks a thread which other actors need.
//!
//! Reading the clock twice in each turn would cost more than handling a message. Instead, each
//! worker thread publishes which actor it is polling, and a watchdog thread checks periodically.

use std::cell::RefCell;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Weak};
use std::time::Duration;

use crate::sync::Lock;

/// How many times the watchdog checks the workers within the time limit, at least.
const CHECKS_PER_LIMIT: u32 = 2;
const LONGEST_PERIOD: Duration = Duration::from_millis(500);

/// The serials of the actors whose present turn has reached the time limit.
#[derive(Default)]
pub(crate) struct BlockingActors {
    pub(crate) all: Vec<u64>,
    /// The turns of these actors have reached the limit since the last check.
    pub(crate) new: Vec<u64>,
}

/// What one worker thread is doing. Only that thread writes to its status.
#[derive(Default)]
#[repr(align(64))]
struct WorkerStatus {
    /// The system that the thread last worked for, as the address of that system's `Workers`.
    system: AtomicUsize,
    /// The serial of the actor that the thread is polling, or 0 if there is none.
    actor: AtomicU64,
    /// How many turns the thread has begun.
    turns: AtomicU64,
}

/// The threads that have polled an actor of one system under its watchdog.
type Workers = Lock<Vec<WatchedWorker>>;

/// What the watchdog remembers about one worker thread between checks.
struct WatchedWorker {
    status: Weak<WorkerStatus>,
    /// The value of `WorkerStatus::turns` at the last check.
    turns_seen: u64,
    /// How many checks in a row have found the thread in the same turn as the check before.
    checks_in_same_turn: u32,
}

/// A thread's status, and the watchdogs that know of it.
#[derive(Default)]
struct ThreadRegistration {
    status: Arc<WorkerStatus>,
    /// The systems that the thread is registered with. A `Weak` keeps its allocation, so no new
    /// system can get an address that `WorkerStatus::system` still holds.
    systems: RefCell<Vec<Weak<Workers>>>,
}

thread_local!(static THIS_THREAD: ThreadRegistration = ThreadRegistration::default());

/// Reports the actors of one system that block a shared thread.
#[derive(Default)]
pub(crate) struct Watchdog {
    workers: Arc<Workers>,
    /// Dropping this sender ends the watchdog thread.
    running: Lock<Option<Sender<()>>>,
}

impl Watchdog {
    /// Starts the watchdog thread, which calls `report` after each check for turns that have run for
    /// `limit`. Returns whether the thread has started.
    pub(crate) fn start(
        &self,
        limit: Duration,
        report: impl Fn(BlockingActors) + Send + 'static,
    ) -> bool {
        let (running, stopped) = channel();
        let workers = self.workers.clone();
        let period = LONGEST_PERIOD.min(limit / CHECKS_PER_LIMIT);
        let checks = limit.div_duration_f64(period).round() as u32;
        let watch = move || {
            while stopped.recv_timeout(period) == Err(RecvTimeoutError::Timeout) {
                report(find_blocking_actors(&workers, checks));
            }
        };
        match std::thread::Builder::new().name("airside-watchdog".into()).spawn(watch) {
            Ok(_) => *self.running.lock() = Some(running),
            Err(error) => tracing::warn!(
                %error,
                "cannot start the watchdog thread; stuck actors will not be reported"
            ),
        }
        self.running.lock().is_some()
    }

    pub(crate) fn stop(&self) {
        self.running.lock().take();
    }

    /// Records that this thread begins to poll the actor `serial`.
    #[inline]
    pub(crate) fn begin_turn(&self, serial: u64) {
        debug_assert_ne!(serial, 0, "0 means that the thread polls no actor");
        THIS_THREAD.with(|thread| {
            let status = &*thread.status;
            if status.system.load(Relaxed) != Arc::as_ptr(&self.workers).addr() {
                self.register(thread);
            }
            // Only this thread writes, so a load and a store replace the slower `fetch_add`.
            status.turns.store(status.turns.load(Relaxed) + 1, Relaxed);
            status.actor.store(serial, Relaxed);
        });
    }

    /// Records that this thread polls no actor.
    #[inline]
    pub(crate) fn end_turn() {
        THIS_THREAD.with(|thread| thread.status.actor.store(0, Relaxed));
    }

    /// Marks `thread` as working for this system. The first call also adds it to the workers.
    #[cold]
    fn register(&self, thread: &ThreadRegistration) {
        let mut systems = thread.systems.borrow_mut();
        if !systems.iter().any(|system| system.as_ptr() == Arc::as_ptr(&self.workers)) {
            self.workers.lock().push(WatchedWorker {
                status: Arc::downgrade(&thread.status),
                turns_seen: 0,
                checks_in_same_turn: 0,
            });
            systems.retain(|system| system.strong_count() > 0);
            systems.push(Arc::downgrade(&self.workers));
        }
        thread.status.system.store(Arc::as_ptr(&self.workers).addr(), Relaxed);
    }
}

/// Checks every worker once, and forgets the threads that have exited. A turn has reached the time
/// limit when it has lasted for `checks` checks.
fn find_blocking_actors(workers: &Workers, checks: u32) -> BlockingActors {
    let mut blocking = BlockingActors::default();
    workers.lock().retain_mut(|worker| {
        let Some(status) = worker.status.upgrade() else { return false };
        let actor = status.actor.load(Relaxed);
        let turns = status.turns.load(Relaxed);
        // Several systems can share a runtime, and a serial has a meaning only in its own system.
        let is_this_system = status.system.load(Relaxed) == std::ptr::from_ref(workers).addr();
        if is_this_system && actor != 0 && turns == worker.turns_seen {
            worker.checks_in_same_turn = worker.checks_in_same_turn.saturating_add(1);
        } else {
            worker.checks_in_same_turn = 0;
        }
        worker.turns_seen = turns;
        if worker.checks_in_same_turn >= checks {
            blocking.all.push(actor);
        }
        if worker.checks_in_same_turn == checks {
            blocking.new.push(actor);
        }
        true
    });
    blocking
}
