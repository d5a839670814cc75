//! Metrics for each dispatcher and kind of actor. There are no metrics for single actors, so the
//! number of series is bounded.
//!
//! Each actor keeps its own counts, and reading the metrics visits every actor. So handling a
//! message updates no shared counter.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::time::Instant;

use crate::sync::Lock;

/// The handler of an actor's first message is timed, and after that one handler in this many.
const TIME_ONE_IN: u64 = 64;
/// After this many messages an actor has given a thousand samples, and is timed less often.
const OFTEN_TIMED_MESSAGES: u64 = 65_536;
const LATER_TIME_ONE_IN: u64 = 512;
/// How many restart records are kept.
const RECENT_RESTARTS: usize = 20;
/// The most bytes of an error message that a restart record keeps.
const MAX_CAUSE: usize = 500;

/// Takes a dispatcher's name and a kind of actor, and returns the function that records the handler
/// times of those actors.
pub type HistogramFactory =
    Box<dyn Fn(&str, &str) -> Box<dyn Fn(Duration) + Send + Sync> + Send + Sync>;

/// The metrics of one system. Nothing is recorded until `start` is called.
#[derive(Default)]
pub(crate) struct MetricsRegistry {
    histograms: OnceLock<HistogramFactory>,
    /// The entries are sorted by dispatcher, and then by kind.
    all: Lock<Vec<Arc<ActorMetrics>>>,
    /// The most recent restarts, newest first.
    restarts: Lock<VecDeque<RestartRecord>>,
}

/// The shared counts of one kind of actor on one dispatcher.
pub struct ActorMetrics {
    dispatcher: Arc<str>,
    pub(crate) kind: Arc<str>,
    /// How many messages were handled by actors that have terminated.
    stopped_messages: AtomicU64,
    /// The highest message count that has been reported. A read can miss an actor that terminates
    /// during the read, and the reported count must never go down.
    highest_reported: AtomicU64,
    restarts: AtomicU64,
    pub(crate) record_handler_time: Box<dyn Fn(Duration) + Send + Sync>,
}

/// The current metrics of one kind of actor on one dispatcher.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MetricsSnapshot {
    /// The dispatcher's name.
    pub dispatcher: String,
    /// The registered kind, or else the actor's type.
    pub kind: String,
    /// How many of these actors are running.
    pub actors: u64,
    /// How many of their messages are queued or being handled.
    pub depth: u64,
    /// How many messages these actors have taken, including the actors that have terminated.
    pub messages: u64,
    /// How many times any of these actors has been restarted.
    pub restarts: u64,
}

/// A failure after which an actor was restarted.
#[derive(Clone, Debug)]
pub struct RestartRecord {
    /// The time of the failure.
    pub at: Instant,
    /// The actor's path.
    pub path: Arc<str>,
    /// The start of the error or panic message.
    pub cause: String,
}

impl MetricsRegistry {
    /// Turns metrics on for the actors that are spawned afterward. A second call has no effect.
    pub(crate) fn start(&self, histograms: HistogramFactory) {
        self.histograms.get_or_init(|| histograms);
    }

    /// Returns the metrics for actors of `kind` on `dispatcher`, or `None` if metrics are off.
    pub(crate) fn metrics(&self, dispatcher: &Arc<str>, kind: &str) -> Option<Arc<ActorMetrics>> {
        let create_histogram = self.histograms.get()?;
        let mut all = self.all.lock();
        let found =
            all.binary_search_by_key(&(dispatcher, kind), |entry| (&entry.dispatcher, &entry.kind));
        let index = match found {
            Ok(index) => return Some(all[index].clone()),
            Err(index) => index,
        };
        let metrics = Arc::new(ActorMetrics {
            dispatcher: dispatcher.clone(),
            kind: kind.into(),
            stopped_messages: AtomicU64::new(0),
            highest_reported: AtomicU64::new(0),
            restarts: AtomicU64::new(0),
            record_handler_time: create_histogram(dispatcher, kind),
        });
        all.insert(index, metrics.clone());
        Some(metrics)
    }

    pub(crate) fn record_restart(&self, metrics: &ActorMetrics, path: &Arc<str>, cause: &str) {
        metrics.restarts.fetch_add(1, Relaxed);
        let cause = cause[..cause.floor_char_boundary(MAX_CAUSE)].to_owned();
        let mut restarts = self.restarts.lock();
        restarts.push_front(RestartRecord { at: Instant::now(), path: path.clone(), cause });
        restarts.truncate(RECENT_RESTARTS);
    }

    /// Returns the most recent restarts, newest first.
    pub(crate) fn recent_restarts(&self) -> Vec<RestartRecord> {
        self.restarts.lock().iter().cloned().collect()
    }

    /// Returns a snapshot for each dispatcher and kind.
    ///
    /// `visit_actors` must call its argument once for each running actor, with the actor's metrics,
    /// its mailbox depth and its message count.
    pub(crate) fn read(
        &self,
        visit_actors: impl FnOnce(&mut dyn FnMut(&ActorMetrics, u64, u64)),
    ) -> Vec<MetricsSnapshot> {
        let all = self.all.lock().clone();
        let key = |metrics: &ActorMetrics| std::ptr::from_ref(metrics);
        // Read the counts of terminated actors before the visit. Otherwise an actor that terminates
        // during the visit could be counted twice.
        let mut sums = BTreeMap::new();
        for metrics in &all {
            let messages = metrics.stopped_messages.load(Relaxed);
            sums.insert(key(metrics), MetricsSnapshot { messages, ..MetricsSnapshot::default() });
        }
        visit_actors(&mut |metrics, depth, messages| {
            if let Some(sum) = sums.get_mut(&key(metrics)) {
                sum.actors += 1;
                sum.depth += depth;
                sum.messages += messages;
            }
        });
        let mut snapshots = Vec::with_capacity(all.len());
        for metrics in &all {
            let sum = sums.remove(&key(metrics)).unwrap_or_default();
            let reported_before = metrics.highest_reported.fetch_max(sum.messages, Relaxed);
            snapshots.push(MetricsSnapshot {
                dispatcher: metrics.dispatcher.to_string(),
                kind: metrics.kind.to_string(),
                actors: sum.actors,
                depth: sum.depth,
                messages: sum.messages.max(reported_before),
                restarts: metrics.restarts.load(Relaxed),
            });
        }
        snapshots
    }
}

impl ActorMetrics {
    /// Returns whether an actor's `nth` message, counting from 1, is timed.
    #[inline]
    pub(crate) fn is_timed(nth: u64) -> bool {
        nth % TIME_ONE_IN == 1 && (nth < OFTEN_TIMED_MESSAGES || nth % LATER_TIME_ONE_IN == 1)
    }

    /// Adds the message count of an actor that has terminated. Call this only after the actor has
    /// left the actor registry, so that a read does not count it twice.
    pub(crate) fn record_stopped(&self, messages: u64) {
        self.stopped_messages.fetch_add(messages, Relaxed);
    }
}
