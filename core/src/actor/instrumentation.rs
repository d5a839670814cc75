//! Running a handler that is traced or timed. Most handlers are neither, and skip this code.

use std::sync::Arc;

use tokio::time::Instant;

use super::cell::ActorCell;
use crate::observe::Trace;

/// The tracing and timing for one call of a handler.
pub(super) struct HandlerInstrumentation<M> {
    pub(super) cell: Arc<ActorCell<M>>,
    pub(super) trace: Option<Trace>,
    pub(super) is_timed: bool,
}

impl<M> HandlerInstrumentation<M> {
    pub(super) async fn instrument<F: Future>(self, handler: F) -> F::Output {
        let Self { cell, trace, is_timed } = self;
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
