//! Seeing what actors do: traces of single messages, and meters of them all.

mod meters;
mod trace;
mod trace_context;

pub(crate) use meters::Meters;
pub use meters::{Meter, Reading, Restart, Stopwatches};
pub(crate) use trace::Trace;
pub use trace_context::{ParseTraceContextError, TraceContext};
