//! Observing actors: traces of single messages, and metrics over all messages.

mod metrics;
mod trace;
mod trace_context;

pub(crate) use metrics::ActorMetrics;
pub(crate) use metrics::MetricsRegistry;
pub use metrics::{HistogramFactory, MetricsSnapshot, RestartRecord};
pub(crate) use trace::Trace;
pub use trace_context::{ParseTraceContextError, TraceContext};
