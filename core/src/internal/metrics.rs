//! Starting and reading the metrics of actors.

pub use crate::observe::{HistogramFactory, MetricsSnapshot, RestartRecord};
use crate::{Actor, ActorSystem, Props};

/// Has `system` meter the actors that it spawns from now on.
pub fn start_metrics(system: &ActorSystem, stopwatches: HistogramFactory) {
    system.0.system.metrics.start(stopwatches);
}

/// The figures of `system`. It visits every actor.
pub fn read_metrics(system: &ActorSystem) -> Vec<MetricsSnapshot> {
    system
        .0
        .system
        .metrics
        .read(|add| system.0.children.visit(&mut |actor| actor.read_metrics(add)))
}

/// The latest restarts of metered actors, the newest first.
pub fn recent_restarts(system: &ActorSystem) -> Vec<RestartRecord> {
    system.0.system.metrics.recent_restarts()
}

/// `props`, whose actors are metered as `kind`.
pub fn with_kind<A: Actor>(props: Props<A>, kind: &str) -> Props<A> {
    props.with_kind(kind)
}
