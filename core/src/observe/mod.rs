//! Seeing what actors do: traces of single messages, and meters of them all.

mod metrics;
mod trace;
mod trace_context;

pub(crate) use metrics::ActorMetrics;
pub(crate) use metrics::MetricsRegistry;
pub use metrics::{HistogramFactory, MetricsSnapshot, RestartRecord};
pub(crate) use trace::Trace;
pub use trace_context::{ParseTraceContextError, TraceContext};
