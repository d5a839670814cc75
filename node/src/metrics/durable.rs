//! The metrics of durable entities.

use std::sync::Arc;

use airside_durable::{DurableRuntime, RuntimeReport};
use metrics::{describe_histogram, histogram, with_local_recorder};

use super::{COMMIT_ROWS, NodeMetrics, label, set_gauge};

const COMMIT_TIME: &str = "airside_commit_seconds";

impl NodeMetrics {
    pub(crate) fn observe_durable(&self, runtime: &Arc<DurableRuntime>) {
        let register = || {
            describe_histogram!(
                COMMIT_TIME,
                "Time from the start of a commit until the store confirmed it"
            );
            describe_histogram!(COMMIT_ROWS, "Rows in one commit");
            (histogram!(COMMIT_TIME), histogram!(COMMIT_ROWS))
        };
        let mut histograms = vec![with_local_recorder(&*self.histograms, register)];
        histograms.extend(self.is_exported.then(register));
        runtime.observe_commits(Box::new(move |time, rows| {
            for (times, sizes) in &histograms {
                times.record(time);
                sizes.record(rows as f64);
            }
        }));
        let _ = self.durable.set(runtime.clone());
    }
}

pub(super) fn record(runtime: &DurableRuntime) {
    let RuntimeReport { error, backlogs, projections } = runtime.report();
    set_gauge(
        "airside_store_answering",
        "0 if the last call to the store has failed",
        &[],
        f64::from(error.is_none()),
    );
    for backlog in backlogs {
        let labels = [label("type", &backlog.entity_type)];
        for (name, description, value) in [
            (
                "airside_stored_messages",
                "Stored messages that have not been handled",
                backlog.messages as f64,
            ),
            (
                "airside_oldest_stored_message_seconds",
                "The age of the oldest stored message",
                backlog.oldest_seconds,
            ),
            (
                "airside_stored_dead_letters",
                "Stored messages that kept failing",
                backlog.dead_letters as f64,
            ),
        ] {
            set_gauge(name, description, &labels, value);
        }
    }
    for projection in projections {
        let labels = [label("projection", &projection.name)];
        set_gauge(
            "airside_projection_lag_events",
            "Events that a projection has not handled",
            &labels,
            projection.lag as f64,
        );
    }
}
