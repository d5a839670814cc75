//! The last five minutes of a node's rates and times, for the charts of the dashboard.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use airside_core::ActorSystem;
use airside_core::internal::metrics::read_metrics;
use airside_core::internal::util::Lock;
use serde::Serialize;

const KEPT_TIME: Duration = Duration::from_secs(300);
/// Counting messages visits every actor. The pause after a visit is at least this many times as
/// long as the visit, so that a node with many actors stays idle.
const PAUSE_FACTOR: u32 = 500;

/// The times that were recorded since the last point.
#[derive(Default)]
pub(crate) struct RecentTimes {
    count: AtomicU64,
    total_nanos: AtomicU64,
    longest_nanos: AtomicU64,
}

/// The mean and the maximum of some times, in milliseconds.
#[derive(Clone, Copy, Serialize)]
struct TimeSummary {
    mean: f64,
    max: f64,
}

impl RecentTimes {
    pub(crate) fn record(&self, time: Duration) {
        let nanos = time.as_nanos() as u64;
        self.total_nanos.fetch_add(nanos, Relaxed);
        self.longest_nanos.fetch_max(nanos, Relaxed);
        self.count.fetch_add(1, Relaxed);
    }

    fn take(&self) -> Option<TimeSummary> {
        let count = Some(self.count.swap(0, Relaxed)).filter(|count| *count > 0)?;
        let take_millis = |nanos: &AtomicU64| nanos.swap(0, Relaxed) as f64 / 1e6;
        let mean = take_millis(&self.total_nanos) / count as f64;
        Some(TimeSummary { mean, max: take_millis(&self.longest_nanos) })
    }
}

/// What happened in one period. The rates are per second.
#[derive(Clone, Serialize)]
pub(crate) struct HistoryPoint {
    /// When the period ended.
    seconds_ago: f64,
    messages: f64,
    /// Dead letters, restarts, and HTTP requests that got a 5xx status.
    errors: f64,
    handler_ms: Option<TimeSummary>,
    request_ms: Option<TimeSummary>,
}

/// The totals at the end of a period.
struct Totals {
    at: Instant,
    visit_time: Duration,
    /// The shorter of the last two visits. One visit may be slow only because its thread was paused.
    usual_visit_time: Duration,
    messages: u64,
    errors: u64,
}

#[derive(Default)]
pub(crate) struct History {
    pub(super) handler_times: RecentTimes,
    pub(crate) request_times: RecentTimes,
    pub(crate) failed_requests: AtomicU64,
    totals: Lock<Option<Totals>>,
    /// Each point comes with the end of its period. The oldest is first.
    points: Lock<VecDeque<(Instant, HistoryPoint)>>,
}

impl History {
    /// Ends a period, unless the last visit of the actors was too recent. It may block.
    pub(super) fn sample(&self, system: &ActorSystem) {
        let mut totals = self.totals.lock();
        if totals
            .as_ref()
            .is_some_and(|last| last.at.elapsed() < PAUSE_FACTOR * last.usual_visit_time)
        {
            return;
        }
        let at = Instant::now();
        let mut messages = 0;
        let mut errors = system.dead_letter_count() + self.failed_requests.load(Relaxed);
        for snapshot in read_metrics(system) {
            messages += snapshot.messages;
            errors += snapshot.restarts;
        }
        let visit_time = at.elapsed();
        let usual_visit_time =
            totals.as_ref().map_or(Duration::ZERO, |it| it.visit_time.min(visit_time));
        let new = Totals { at, visit_time, usual_visit_time, messages, errors };
        let Some(last) = totals.replace(new) else { return };
        let rate = |total: u64, earlier| {
            total.saturating_sub(earlier) as f64 / (at - last.at).as_secs_f64()
        };
        let point = HistoryPoint {
            seconds_ago: 0.0,
            messages: rate(messages, last.messages),
            errors: rate(errors, last.errors),
            handler_ms: self.handler_times.take(),
            request_ms: self.request_times.take(),
        };
        let mut points = self.points.lock();
        points.retain(|(end, _)| at - *end <= KEPT_TIME);
        points.push_back((at, point));
    }

    pub(crate) fn points(&self) -> Vec<HistoryPoint> {
        let aged = |(end, point): &(Instant, HistoryPoint)| HistoryPoint {
            seconds_ago: end.elapsed().as_secs_f64(),
            ..point.clone()
        };
        self.points.lock().iter().map(aged).collect()
    }
}
