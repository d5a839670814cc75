//! Running a handler that is traced, timed or limited in time. Most handlers skip this code.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::cell::ActorCell;
use super::time_limits::within;
use crate::error::Failure;
use crate::observe::Trace;

/// The tracing, timing and time limit for one call of a handler.
pub(super) struct HandlerInstrumentation<M> {
    pub(super) cell: Arc<ActorCell<M>>,
    pub(super) trace: Option<Trace>,
    pub(super) is_timed: bool,
    pub(super) limit: Option<Duration>,
}

impl<M> HandlerInstrumentation<M> {
    pub(super) async fn instrument(
        self,
        handler: impl Future<Output = Result<(), Failure>>,
    ) -> Result<(), Failure> {
        let Self { cell, trace, is_timed, limit } = self;
        let handler = within(limit, "handler", handler);
        let began = Instant::now();
        let outcome = match trace {
            Some(trace) => trace.run_handler(&cell.path, handler).await,
            None => handler.await,
        };
        if is_timed && let Some(metrics) = &cell.dispatch.metrics {
            (metrics.record_handler_time)(began.elapsed());
        }
        outcome
    }
}
