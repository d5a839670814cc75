//! Carrying traces along paths other than a mailbox: HTTP, topics and stored messages.

use tracing::Span;

pub use crate::observe::{TRACE_TARGET, TraceParent};
use crate::observe::{Trace, TracedHandler};

/// Returns the parent for a message that is sent now, if tracing is on and the sender is in a trace.
#[inline]
pub fn current_parent() -> Option<TraceParent> {
    if Trace::is_on() { Trace::current().map(|trace| trace.parent) } else { None }
}

/// Runs `work`, so that the messages which it sends are children of `parent`.
pub async fn continuing<F: Future>(parent: TraceParent, work: F) -> F::Output {
    Trace::entering(parent, Span::none()).scope(work).await
}

/// Runs `work`, so that OpenTelemetry samples none of the messages that it sends. It is for polling.
pub async fn unsampled<F: Future>(work: F) -> F::Output {
    continuing(TraceParent::unsampled(), work).await
}

/// Runs `work`, which serves a request that came with `parent`, in the new span `span`.
pub async fn serving<F: Future>(span: Span, parent: Option<TraceParent>, work: F) -> F::Output {
    Trace::serve(span, parent, work).await
}

/// Runs `handler` in the span of a handler of the actor at `path`, if tracing is on.
pub async fn handling<F: Future>(
    parent: Option<TraceParent>,
    path: &str,
    kind: &str,
    node: Option<&str>,
    handler: F,
) -> F::Output {
    if !Trace::is_on() {
        return handler.await;
    }
    let trace = Trace::entering(parent.unwrap_or_else(TraceParent::root), Span::none());
    Box::pin(trace.run_handler(TracedHandler { path, kind, node }, handler)).await
}
