//! Carrying a trace from a sender to the handler of its message.

use std::cell::RefCell;
use std::future::poll_fn;
use std::pin::pin;

use tracing::level_filters::LevelFilter;
use tracing::{Instrument, Level, Span};

use super::TraceContext;

const TARGET: &str = "airside::trace";

/// The trace context that a message carries, with the local spans that it relates to.
#[derive(Clone)]
pub(crate) struct Trace {
    pub(crate) context: TraceContext,
    /// The span in which the trace entered this node's actors. It is the parent of every handler's
    /// span. A span keeps its parent open, so nesting each handler's span under its sender's span
    /// would keep an endless chain of spans open.
    origin: Span,
    /// The span of the handler that sent the message.
    cause: Span,
}

thread_local! {
    /// The trace of the handler or scope that this thread is polling.
    static CURRENT: RefCell<Option<Trace>> = const { RefCell::new(None) };
}

impl Trace {
    /// Returns whether messages are traced. While the debug level is off, this costs a message only
    /// one atomic load.
    #[inline]
    pub(crate) fn is_on() -> bool {
        #[cold]
        fn is_wanted() -> bool {
            tracing::span_enabled!(target: TARGET, Level::DEBUG)
        }
        LevelFilter::current() >= Level::DEBUG && is_wanted()
    }

    /// Returns the trace for a message that is sent now: the current trace, or else a new one.
    pub(crate) fn for_new_message() -> Self {
        let current = CURRENT.try_with(|current| current.borrow().clone()).ok().flatten();
        current.unwrap_or_else(|| Self::entering(TraceContext::root(), Span::current()))
    }

    /// Creates the trace for a `context` that enters this node's actors in the span `origin`.
    pub(crate) fn entering(context: TraceContext, origin: Span) -> Self {
        Self { context, origin, cause: Span::none() }
    }

    /// Runs the `handler` of the message that carried this trace, in a span of its own.
    pub(crate) async fn run_handler<F: Future>(self, actor: &str, handler: F) -> F::Output {
        let context = self.context.child();
        let span = tracing::debug_span!(
            target: TARGET,
            parent: &self.origin,
            "message",
            actor,
            trace_id = hex::encode(context.trace_id),
            span_id = hex::encode(context.span_id),
            parent_id = hex::encode(self.context.span_id),
        );
        span.follows_from(&self.cause);
        span.in_scope(|| tracing::debug!(target: TARGET, "handling"));
        Self { context, cause: span.clone(), ..self }.scope(handler).instrument(span).await
    }

    /// Runs `work`, and makes this trace the current one during each poll.
    async fn scope<F: Future>(self, work: F) -> F::Output {
        /// Swaps the previous trace back into `CURRENT` when dropped, even if `work` panics.
        struct RestoreTrace<'a>(&'a mut Option<Trace>);
        impl Drop for RestoreTrace<'_> {
            fn drop(&mut self) {
                *self.0 = CURRENT.replace(self.0.take());
            }
        }
        let mut trace = Some(self);
        let mut work = pin!(work);
        poll_fn(|cx| {
            trace = CURRENT.replace(trace.take());
            let _restore = RestoreTrace(&mut trace);
            work.as_mut().poll(cx)
        })
        .await
    }
}

impl TraceContext {
    /// Returns the context of the running handler or [`scope`](Self::scope), so that you can pass
    /// it on to other services.
    pub fn current() -> Option<Self> {
        CURRENT.with_borrow(|current| current.as_ref().map(|trace| trace.context))
    }

    /// Runs `work`, so that the messages which it sends continue this trace.
    pub async fn scope<F: Future>(self, work: F) -> F::Output {
        Trace::entering(self, Span::current()).scope(work).await
    }
}
