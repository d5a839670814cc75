//! Notices a turn that holds on to a thread which other actors need.
//!
//! Reading the clock twice a turn would cost more than a message. Instead each thread shows whom
//! it is polling, and one more thread looks now and then.

use std::cell::RefCell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Weak};
use std::time::Duration;

use crate::sync::Lock;

/// What one thread does for one system. Only that thread writes to it.
#[derive(Default)]
#[repr(align(64))]
struct Beat {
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

thread_local! {
    static BEATS: RefCell<Vec<(Weak<Beats>, Arc<Beat>)>> = const { RefCell::new(Vec::new()) };
}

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

    /// Shows that this thread now polls the actor `serial`, or none if it is 0.
    #[inline]
    pub(crate) fn show(&self, serial: u64) {
        BEATS.with_borrow_mut(|beats| {
            let mine = beats.iter().position(|(of, _)| of.as_ptr() == Arc::as_ptr(&self.beats));
            let index = mine.unwrap_or_else(|| self.enrol(beats));
            let beat = &beats[index].1;
            beat.turns.store(beat.turns.load(Relaxed) + 1, Relaxed);
            beat.actor.store(serial, Relaxed);
        });
    }

    #[cold]
    fn enrol(&self, beats: &mut Vec<(Weak<Beats>, Arc<Beat>)>) -> usize {
        let beat = Arc::default();
        self.beats.lock().push(Watched { beat: Arc::downgrade(&beat), turns_seen: 0, looks: 0 });
        beats.retain(|(of, _)| of.strong_count() > 0);
        beats.push((Arc::downgrade(&self.beats), beat));
        beats.len() - 1
    }
}

/// The actors that are in the same turn as two looks ago.
fn look(beats: &Beats) -> Vec<u64> {
    let mut stuck = Vec::new();
    beats.lock().retain_mut(|watched| {
        let Some(beat) = watched.beat.upgrade() else { return false };
        let (actor, turns) = (beat.actor.load(Relaxed), beat.turns.load(Relaxed));
        let same_turn = actor != 0 && turns == watched.turns_seen;
        watched.looks = if same_turn { watched.looks.saturating_add(1) } else { 0 };
        watched.turns_seen = turns;
        stuck.extend((watched.looks == 2).then_some(actor));
        true
    });
    stuck
}
