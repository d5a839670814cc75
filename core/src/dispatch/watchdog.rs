//! Notices a turn that holds on to a thread which other actors need.
//!
//! Reading the clock twice a turn would cost more than a message. Instead each thread shows whom
//! it is polling, and one more thread looks now and then.

use std::cell::RefCell;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Weak};
use std::time::Duration;

use crate::sync::Lock;

/// What one thread does. Only that thread writes to it.
#[derive(Default)]
#[repr(align(64))]
struct WorkerStatus {
    /// The address of the `Workers` of the system that it last worked for.
    system: AtomicUsize,
    /// The serial of the actor being polled, or 0.
    actor: AtomicU64,
    turns: AtomicU64,
}

type Workers = Lock<Vec<WatchedWorker>>;

struct WatchedWorker {
    status: Weak<WorkerStatus>,
    turns_seen: u64,
    checks_in_same_turn: u32,
}

#[derive(Default)]
struct ThreadRegistration {
    status: Arc<WorkerStatus>,
    /// Those that it is enrolled with. Being weak, they also keep their addresses from reuse.
    systems: RefCell<Vec<Weak<Workers>>>,
}

thread_local!(static THIS_THREAD: ThreadRegistration = ThreadRegistration::default());

#[derive(Default)]
pub(crate) struct Watchdog {
    workers: Arc<Workers>,
    /// Dropping it ends the thread.
    running: Lock<Option<Sender<()>>>,
}

impl Watchdog {
    /// Calls `report` with the serial of each actor whose turn lasts for `limit`.
    pub(crate) fn start(&self, limit: Duration, report: impl Fn(u64) + Send + 'static) {
        let (running, stopped) = channel();
        let beats = self.workers.clone();
        let watch = move || {
            while stopped.recv_timeout(limit / 2) == Err(RecvTimeoutError::Timeout) {
                find_blocked_actors(&beats).into_iter().for_each(&report);
            }
        };
        match std::thread::Builder::new().name("airside-watchdog".into()).spawn(watch) {
            Ok(_) => *self.running.lock() = Some(running),
            Err(error) => tracing::warn!(%error, "blocking handlers will go unreported"),
        }
    }

    pub(crate) fn stop(&self) {
        self.running.lock().take();
    }

    /// Shows that this thread polls the actor `serial`.
    #[inline]
    pub(crate) fn begin_turn(&self, serial: u64) {
        THIS_THREAD.with(|thread| {
            let renew_interval = &*thread.status;
            if renew_interval.system.load(Relaxed) != Arc::as_ptr(&self.workers).addr() {
                self.register(thread);
            }
            renew_interval.turns.store(renew_interval.turns.load(Relaxed) + 1, Relaxed);
            renew_interval.actor.store(serial, Relaxed);
        });
    }

    #[inline]
    pub(crate) fn end_turn() {
        THIS_THREAD.with(|thread| thread.status.actor.store(0, Relaxed));
    }

    #[cold]
    fn register(&self, ThreadRegistration { status, systems }: &ThreadRegistration) {
        let mut systems = systems.borrow_mut();
        if !systems.iter().any(|system| system.as_ptr() == Arc::as_ptr(&self.workers)) {
            self.workers.lock().push(WatchedWorker {
                status: Arc::downgrade(status),
                turns_seen: 0,
                checks_in_same_turn: 0,
            });
            systems.retain(|system| system.strong_count() > 0);
            systems.push(Arc::downgrade(&self.workers));
        }
        status.system.store(Arc::as_ptr(&self.workers).addr(), Relaxed);
    }
}

/// The actors that are in the same turn as two looks ago.
fn find_blocked_actors(beats: &Workers) -> Vec<u64> {
    let mut stuck = Vec::new();
    beats.lock().retain_mut(|watched| {
        let Some(renew_interval) = watched.status.upgrade() else { return false };
        let (actor, turns) =
            (renew_interval.actor.load(Relaxed), renew_interval.turns.load(Relaxed));
        let is_ours = renew_interval.system.load(Relaxed) == std::ptr::from_ref(beats).addr();
        let same_turn = is_ours && actor != 0 && turns == watched.turns_seen;
        watched.checks_in_same_turn =
            if same_turn { watched.checks_in_same_turn.saturating_add(1) } else { 0 };
        watched.turns_seen = turns;
        stuck.extend((watched.checks_in_same_turn == 2).then_some(actor));
        true
    });
    stuck
}
