//! Figures by dispatcher and kind of actor. Never by actor, so that their number is bounded.
//!
//! Actors keep their own counts, and a reading walks over them. So a message pays for no shared
//! counter.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::time::Instant;

use crate::sync::Lock;

/// An actor's first handler is timed, and then one in this many.
const TIME_ONE_IN: u64 = 64;
const RECENT_RESTARTS: usize = 20;
const MAX_CAUSE: usize = 500;

/// Given a dispatcher and a kind, makes what their handler times are reported to.
pub type Stopwatches = Box<dyn Fn(&str, &str) -> Box<dyn Fn(Duration) + Send + Sync> + Send + Sync>;

/// A system's meters. There are none until it is told to start them.
#[derive(Default)]
pub(crate) struct Meters {
    stopwatches: OnceLock<Stopwatches>,
    all: Lock<Vec<Arc<Meter>>>,
    restarts: Lock<VecDeque<Restart>>,
}

/// The shared counts of one kind of actor on one dispatcher.
pub struct Meter {
    dispatcher: Arc<str>,
    kind: Arc<str>,
    /// The messages of actors that have ended.
    retired: AtomicU64,
    /// The highest count of messages that has been read, since a walk can miss an actor that ends.
    highest: AtomicU64,
    restarts: AtomicU64,
    pub(crate) stopwatch: Box<dyn Fn(Duration) + Send + Sync>,
}

/// The figures of one kind of actor on one dispatcher.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    /// The dispatcher's name.
    pub dispatcher: String,
    /// The registered kind, or else the actor's type.
    pub kind: String,
    /// Those that run now.
    pub actors: u64,
    /// Their messages that are queued or running.
    pub depth: u64,
    /// The messages that all such actors have taken.
    pub messages: u64,
    /// How often one has been restarted.
    pub restarts: u64,
}

/// A failure after which an actor was restarted.
#[derive(Clone, Debug)]
pub struct Restart {
    /// When.
    pub at: Instant,
    /// The actor's path.
    pub path: Arc<str>,
    /// The start of the error or panic message.
    pub cause: String,
}

impl Meters {
    pub(crate) fn start(&self, stopwatches: Stopwatches) {
        self.stopwatches.get_or_init(|| stopwatches);
    }

    pub(crate) fn meter(&self, dispatcher: &Arc<str>, kind: &str) -> Option<Arc<Meter>> {
        let stopwatches = self.stopwatches.get()?;
        let mut all = self.all.lock();
        let place = all.binary_search_by_key(&(dispatcher, kind), |it| (&it.dispatcher, &it.kind));
        let index = place.unwrap_or_else(|index| {
            let ((retired, highest, restarts), stopwatch) =
                (Default::default(), stopwatches(dispatcher, kind));
            let (dispatcher, kind) = (dispatcher.clone(), kind.into());
            all.insert(
                index,
                Arc::new(Meter { dispatcher, kind, retired, highest, restarts, stopwatch }),
            );
            index
        });
        Some(all[index].clone())
    }

    pub(crate) fn note_restart(&self, meter: &Meter, path: &Arc<str>, cause: &str) {
        meter.restarts.fetch_add(1, Relaxed);
        let cause = cause[..cause.floor_char_boundary(MAX_CAUSE)].to_owned();
        let mut restarts = self.restarts.lock();
        restarts.push_front(Restart { at: Instant::now(), path: path.clone(), cause });
        restarts.truncate(RECENT_RESTARTS);
    }

    /// The newest first.
    pub(crate) fn recent_restarts(&self) -> Vec<Restart> {
        self.restarts.lock().iter().cloned().collect()
    }

    /// `walk` gives the meter, depth and message count of each running actor to its argument.
    pub(crate) fn read(&self, walk: impl FnOnce(&mut dyn FnMut(&Meter, u64, u64))) -> Vec<Reading> {
        let (all, key) = (self.all.lock().clone(), |meter: &Meter| std::ptr::from_ref(meter));
        // Before the walk, so that an actor which ends meanwhile is not counted twice.
        let retired =
            |meter: &Meter| Reading { messages: meter.retired.load(Relaxed), ..Reading::default() };
        let mut sums: BTreeMap<_, _> =
            all.iter().map(|meter| (key(meter), retired(meter))).collect();
        walk(&mut |meter, depth, messages| {
            if let Some(sum) = sums.get_mut(&key(meter)) {
                (sum.actors, sum.depth, sum.messages) =
                    (sum.actors + 1, sum.depth + depth, sum.messages + messages);
            }
        });
        let read = |meter: &Arc<Meter>| {
            let sum = sums.remove(&key(meter)).unwrap_or_default();
            Reading {
                dispatcher: meter.dispatcher.to_string(),
                kind: meter.kind.to_string(),
                messages: meter.highest.fetch_max(sum.messages, Relaxed).max(sum.messages),
                restarts: meter.restarts.load(Relaxed),
                ..sum
            }
        };
        all.iter().map(read).collect()
    }
}

impl Meter {
    /// Whether an actor's `nth` message, counting from 1, is timed.
    #[inline]
    pub(crate) fn is_timed(nth: u64) -> bool {
        nth % TIME_ONE_IN == 1
    }

    /// An actor has ended after `messages`, and no walk can find it any more.
    pub(crate) fn retire(&self, messages: u64) {
        self.retired.fetch_add(messages, Relaxed);
    }
}
