//! Translating between Airside's trace contexts and those of `tracing-opentelemetry`.

use opentelemetry::Context;
use opentelemetry::trace::{SpanContext, SpanId, TraceContextExt, TraceFlags, TraceId};
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

use super::{TraceContext, TraceParent};

/// Makes `span`, which has not been entered, a child of `parent`.
pub(super) fn set_parent(span: &Span, parent: &TraceParent) {
    let TraceContext { trace_id, span_id, flags } = parent.context;
    let state = parent.state.as_deref().and_then(|state| state.parse().ok());
    let is_remote = true;
    let context = SpanContext::new(
        TraceId::from_bytes(trace_id),
        SpanId::from_bytes(span_id),
        TraceFlags::new(flags),
        is_remote,
        state.unwrap_or_default(),
    );
    // This fails if the subscriber has no OpenTelemetry layer, and then there is nothing to do.
    let _ = span.set_parent(Context::new().with_remote_span_context(context));
}

/// Returns the context that OpenTelemetry has given to `span`, if it knows the span.
pub(super) fn context_of(span: &Span) -> Option<TraceParent> {
    let context = span.context();
    let span = context.span();
    let known = Some(span.span_context()).filter(|known| known.is_valid())?;
    let context = TraceContext {
        trace_id: known.trace_id().to_bytes(),
        span_id: known.span_id().to_bytes(),
        flags: known.trace_flags().to_u8(),
    };
    Some(TraceParent::new(context, &known.trace_state().header()))
}
