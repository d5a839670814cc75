//! Starting and reading the metrics of actors.

pub use crate::observe::{HistogramFactory, MetricsSnapshot, RestartRecord};
use crate::{Actor, ActorSystem, Props};

/// Turns metrics on for the actors that `system` spawns after this call.
pub fn start_metrics(system: &ActorSystem, histograms: HistogramFactory) {
    system.shared().metrics.start(histograms);
}

/// Returns the current metrics of `system`. This visits every actor.
pub fn read_metrics(system: &ActorSystem) -> Vec<MetricsSnapshot> {
    let top_level = &system.root().children;
    system
        .shared()
        .metrics
        .read(|add| top_level.visit(&mut |actor| actor.local_actor().read_metrics(add)))
}

/// Returns the most recent restarts of actors that have metrics, newest first.
pub fn recent_restarts(system: &ActorSystem) -> Vec<RestartRecord> {
    system.shared().metrics.recent_restarts()
}

/// Returns `props`, changed so that the metrics of its actors are recorded under `kind`.
pub fn with_kind<A: Actor>(props: Props<A>, kind: &str) -> Props<A> {
    props.with_kind(kind)
}
