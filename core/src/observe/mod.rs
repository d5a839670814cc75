//! Observing actors: traces of single messages, metrics over all messages, and what single actors
//! are busy with.

mod activity;
mod actor_report;
mod deadlocks;
mod metrics;
mod monitor;
#[cfg(feature = "opentelemetry")]
mod opentelemetry;
mod trace;
mod trace_context;
mod trace_parent;

pub use activity::Activity;
pub(crate) use activity::{ActivityId, ActivityRecord, AwaitedAsk, CurrentActivity};
pub use actor_report::{ActorReport, TopActors};
pub(crate) use metrics::ActorMetrics;
pub(crate) use metrics::MetricsRegistry;
pub use metrics::{HistogramFactory, MetricsSnapshot, RestartRecord};
pub(crate) use monitor::ActorMonitor;
pub use monitor::{ActorFindings, FoundActors};
pub use trace::TRACE_TARGET;
pub(crate) use trace::{Trace, TracedHandler};
pub use trace_context::{ParseTraceContextError, TraceContext};
pub use trace_parent::TraceParent;
