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
struct Beat {
    /// The address of the `Beats` of the system that it last worked for.
    system: AtomicUsize,
    /// The serial of the actor being polled, or 0.
    actor: AtomicU64,
    turns: AtomicU64,
}

type Beats = Lock<Vec<Watched>>;

struct Watched {
    beat: Weak<Beat>,
    turns_seen: u64,
    looks: u32,
}

#[derive(Default)]
struct ThisThread {
    beat: Arc<Beat>,
    /// Those that it is enrolled with. Being weak, they also keep their addresses from reuse.
    systems: RefCell<Vec<Weak<Beats>>>,
}

thread_local!(static THIS_THREAD: ThisThread = ThisThread::default());

#[derive(Default)]
pub(crate) struct Watchdog {
    beats: Arc<Beats>,
    /// Dropping it ends the thread.
    running: Lock<Option<Sender<()>>>,
}

impl Watchdog {
    /// Calls `report` with the serial of each actor whose turn lasts for `limit`.
    pub(crate) fn start(&self, limit: Duration, report: impl Fn(u64) + Send + 'static) {
        let (running, stopped) = channel();
        let beats = self.beats.clone();
        let watch = move || {
            while stopped.recv_timeout(limit / 2) == Err(RecvTimeoutError::Timeout) {
                look(&beats).into_iter().for_each(&report);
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
            let beat = &*thread.beat;
            if beat.system.load(Relaxed) != Arc::as_ptr(&self.beats).addr() {
                self.enrol(thread);
            }
            beat.turns.store(beat.turns.load(Relaxed) + 1, Relaxed);
            beat.actor.store(serial, Relaxed);
        });
    }

    #[inline]
    pub(crate) fn end_turn() {
        THIS_THREAD.with(|thread| thread.beat.actor.store(0, Relaxed));
    }

    #[cold]
    fn enrol(&self, ThisThread { beat, systems }: &ThisThread) {
        let mut systems = systems.borrow_mut();
        if !systems.iter().any(|system| system.as_ptr() == Arc::as_ptr(&self.beats)) {
            self.beats.lock().push(Watched { beat: Arc::downgrade(beat), turns_seen: 0, looks: 0 });
            systems.retain(|system| system.strong_count() > 0);
            systems.push(Arc::downgrade(&self.beats));
        }
        beat.system.store(Arc::as_ptr(&self.beats).addr(), Relaxed);
    }
}

/// The actors that are in the same turn as two looks ago.
fn look(beats: &Beats) -> Vec<u64> {
    let mut stuck = Vec::new();
    beats.lock().retain_mut(|watched| {
        let Some(beat) = watched.beat.upgrade() else { return false };
        let (actor, turns) = (beat.actor.load(Relaxed), beat.turns.load(Relaxed));
        let is_ours = beat.system.load(Relaxed) == std::ptr::from_ref(beats).addr();
        let same_turn = is_ours && actor != 0 && turns == watched.turns_seen;
        watched.looks = if same_turn { watched.looks.saturating_add(1) } else { 0 };
        watched.turns_seen = turns;
        stuck.extend((watched.looks == 2).then_some(actor));
        true
    });
    stuck
}
