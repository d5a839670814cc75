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
pub type HistogramFactory =
    Box<dyn Fn(&str, &str) -> Box<dyn Fn(Duration) + Send + Sync> + Send + Sync>;

/// A system's meters. There are none until it is told to start them.
#[derive(Default)]
pub(crate) struct MetricsRegistry {
    histograms: OnceLock<HistogramFactory>,
    all: Lock<Vec<Arc<ActorMetrics>>>,
    restarts: Lock<VecDeque<RestartRecord>>,
}

/// The shared counts of one kind of actor on one dispatcher.
pub struct ActorMetrics {
    dispatcher: Arc<str>,
    kind: Arc<str>,
    /// The messages of actors that have ended.
    stopped_messages: AtomicU64,
    /// The highest count of messages that has been read, since a walk can miss an actor that ends.
    highest: AtomicU64,
    restarts: AtomicU64,
    pub(crate) record_handler_time: Box<dyn Fn(Duration) + Send + Sync>,
}

/// The figures of one kind of actor on one dispatcher.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MetricsSnapshot {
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
pub struct RestartRecord {
    /// When.
    pub at: Instant,
    /// The actor's path.
    pub path: Arc<str>,
    /// The start of the error or panic message.
    pub cause: String,
}

impl MetricsRegistry {
    pub(crate) fn start(&self, stopwatches: HistogramFactory) {
        self.histograms.get_or_init(|| stopwatches);
    }

    pub(crate) fn metrics(&self, dispatcher: &Arc<str>, kind: &str) -> Option<Arc<ActorMetrics>> {
        let stopwatches = self.histograms.get()?;
        let mut all = self.all.lock();
        let place = all.binary_search_by_key(&(dispatcher, kind), |it| (&it.dispatcher, &it.kind));
        let index = place.unwrap_or_else(|index| {
            let ((stopped_messages, highest, restarts), record_handler_time) =
                (Default::default(), stopwatches(dispatcher, kind));
            let (dispatcher, kind) = (dispatcher.clone(), kind.into());
            all.insert(
                index,
                Arc::new(ActorMetrics {
                    dispatcher,
                    kind,
                    stopped_messages,
                    highest,
                    restarts,
                    record_handler_time,
                }),
            );
            index
        });
        Some(all[index].clone())
    }

    pub(crate) fn note_restart(&self, metrics: &ActorMetrics, path: &Arc<str>, cause: &str) {
        metrics.restarts.fetch_add(1, Relaxed);
        let cause = cause[..cause.floor_char_boundary(MAX_CAUSE)].to_owned();
        let mut restarts = self.restarts.lock();
        restarts.push_front(RestartRecord { at: Instant::now(), path: path.clone(), cause });
        restarts.truncate(RECENT_RESTARTS);
    }

    /// The newest first.
    pub(crate) fn recent_restarts(&self) -> Vec<RestartRecord> {
        self.restarts.lock().iter().cloned().collect()
    }

    /// `walk` gives the meter, depth and message count of each running actor to its argument.
    pub(crate) fn read(
        &self,
        walk: impl FnOnce(&mut dyn FnMut(&ActorMetrics, u64, u64)),
    ) -> Vec<MetricsSnapshot> {
        let (all, key) =
            (self.all.lock().clone(), |metrics: &ActorMetrics| std::ptr::from_ref(metrics));
        // Before the walk, so that an actor which ends meanwhile is not counted twice.
        let retired = |metrics: &ActorMetrics| MetricsSnapshot {
            messages: metrics.stopped_messages.load(Relaxed),
            ..MetricsSnapshot::default()
        };
        let mut sums: BTreeMap<_, _> =
            all.iter().map(|metrics| (key(metrics), retired(metrics))).collect();
        walk(&mut |metrics, depth, messages| {
            if let Some(sum) = sums.get_mut(&key(metrics)) {
                (sum.actors, sum.depth, sum.messages) =
                    (sum.actors + 1, sum.depth + depth, sum.messages + messages);
            }
        });
        let read = |metrics: &Arc<ActorMetrics>| {
            let sum = sums.remove(&key(metrics)).unwrap_or_default();
            MetricsSnapshot {
                dispatcher: metrics.dispatcher.to_string(),
                kind: metrics.kind.to_string(),
                messages: metrics.highest.fetch_max(sum.messages, Relaxed).max(sum.messages),
                restarts: metrics.restarts.load(Relaxed),
                ..sum
            }
        };
        all.iter().map(read).collect()
    }
}

impl ActorMetrics {
    /// Whether an actor's `nth` message, counting from 1, is timed.
    #[inline]
    pub(crate) fn is_timed(nth: u64) -> bool {
        nth % TIME_ONE_IN == 1
    }

    /// An actor has ended after `messages`, and no walk can find it any more.
    pub(crate) fn record_stopped(&self, messages: u64) {
        self.stopped_messages.fetch_add(messages, Relaxed);
    }
}
