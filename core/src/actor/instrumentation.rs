//! Running a handler that is traced, timed or limited in time. Most handlers skip this code.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::cell::ActorCell;
use super::time_limits::within;
use crate::error::Failure;
use crate::observe::{ActorMetrics, Trace, TracedHandler};
use crate::reference::{ActorHandle, LocalActor};

/// The tracing, timing and time limit for one call of a handler.
pub(super) struct HandlerInstrumentation<M> {
    /// Only a traced handler holds the cell, whose reference count is in the mailbox's cache line.
    pub(super) trace: Option<(Trace, Arc<ActorCell<M>>)>,
    /// `Some` if the handler is timed.
    pub(super) metrics: Option<Arc<ActorMetrics>>,
    pub(super) limit: Option<Duration>,
}

impl<M: Send + 'static> HandlerInstrumentation<M> {
    pub(super) async fn instrument(
        self,
        handler: impl Future<Output = Result<(), Failure>>,
    ) -> Result<(), Failure> {
        let Self { trace, metrics, limit } = self;
        let handler = pin!(handler);
        let handler = within(limit, "handler", handler);
        let began = Instant::now();
        let outcome = match trace {
            Some((trace, cell)) => {
                let actor =
                    TracedHandler { path: &cell.path, kind: cell.kind(), node: cell.node() };
                // The box keeps the future of a handler that is only timed small.
                Box::pin(trace.run_handler(actor, handler)).await
            }
            None => handler.await,
        };
        if let Some(metrics) = metrics {
            (metrics.record_handler_time)(began.elapsed());
        }
        outcome
    }
}
