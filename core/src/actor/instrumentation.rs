//! Running a handler that is traced, timed or limited in time. Most handlers skip this code.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::time_limits::within;
use crate::error::Failure;
use crate::observe::{ActorMetrics, Trace};

/// The tracing, timing and time limit for one call of a handler.
///
/// It does not hold the actor's cell, whose reference count shares a cache line with the mailbox.
pub(super) struct HandlerInstrumentation {
    /// The message's trace, and the actor's path.
    pub(super) trace: Option<(Trace, Arc<str>)>,
    /// `Some` if the handler is timed.
    pub(super) metrics: Option<Arc<ActorMetrics>>,
    pub(super) limit: Option<Duration>,
}

impl HandlerInstrumentation {
    pub(super) async fn instrument(
        self,
        handler: impl Future<Output = Result<(), Failure>>,
    ) -> Result<(), Failure> {
        let Self { trace, metrics, limit } = self;
        let handler = pin!(handler);
        let handler = within(limit, "handler", handler);
        let began = Instant::now();
        let outcome = match trace {
            Some((trace, path)) => trace.run_handler(&path, handler).await,
            None => handler.await,
        };
        if let Some(metrics) = metrics {
            (metrics.record_handler_time)(began.elapsed());
        }
        outcome
    }
}
