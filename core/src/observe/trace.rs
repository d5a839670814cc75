//! Carrying a trace from a sender to the handler of its message.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::pin::pin;

use tracing::field::Empty;
use tracing::level_filters::LevelFilter;
use tracing::{Instrument, Level, Metadata, Span};
use tracing_core::Kind;
use tracing_core::callsite::DefaultCallsite;

#[cfg(feature = "opentelemetry")]
use super::opentelemetry::{context_of, set_parent};
use super::{TraceContext, TraceParent};

/// The `tracing` target whose debug level turns traces on.
pub const TRACE_TARGET: &str = "airside::trace";

#[cfg(not(feature = "opentelemetry"))]
fn set_parent(_: &Span, _: &TraceParent) {}

#[cfg(not(feature = "opentelemetry"))]
fn context_of(_: &Span) -> Option<TraceParent> {
    None
}

/// The actor whose handler gets a span.
#[derive(Clone, Copy)]
pub(crate) struct TracedHandler<'a> {
    pub(crate) path: &'a str,
    pub(crate) kind: &'a str,
    pub(crate) node: Option<&'a str>,
}

/// The trace context that a message carries, with the local spans that it relates to.
///
/// If OpenTelemetry knows the sender's span, `parent` alone names it. A span that a message held
/// would not end before the message is handled, and its duration would be wrong.
#[derive(Clone)]
pub(crate) struct Trace {
    pub(crate) parent: TraceParent,
    /// The span in which the trace entered this node's actors. It is the parent of every handler's
    /// span. A span keeps its parent open, so nesting each handler's span under its sender's span
    /// would keep an endless chain of spans open.
    origin: Span,
    /// The span of the handler that sent the message.
    cause: Span,
}

/// Stands for the spans of traces, to learn whether any subscriber may want them.
static CALLSITE: DefaultCallsite = DefaultCallsite::new(&CALLSITE_METADATA);
static CALLSITE_METADATA: Metadata<'static> = tracing_core::metadata! {
    name: "message",
    target: TRACE_TARGET,
    level: Level::DEBUG,
    fields: &[],
    callsite: &CALLSITE,
    kind: Kind::SPAN,
};

/// Returns whether a subscriber wants the spans of traces.
#[cold]
fn is_wanted() -> bool {
    let interest = CALLSITE.interest();
    if !interest.is_sometimes() {
        return interest.is_always();
    }
    // After `span_enabled!` has answered yes, a layer with a filter of its own skips the thread's next
    // log line. So the answer is kept, and that line is one of ours.
    if !WAS_WANTED.get() && tracing::span_enabled!(target: TRACE_TARGET, Level::DEBUG) {
        WAS_WANTED.set(true);
        tracing::debug!(target: TRACE_TARGET, "this thread traces messages");
    }
    WAS_WANTED.get()
}

thread_local! {
    static WAS_WANTED: Cell<bool> = const { Cell::new(false) };
    /// The trace of the handler or scope that this thread is polling.
    static CURRENT: RefCell<Option<Trace>> = const { RefCell::new(None) };
}

impl Trace {
    /// Returns whether messages are traced. While the debug level is off, this costs a message only
    /// one atomic load.
    #[inline]
    pub(crate) fn is_on() -> bool {
        LevelFilter::current() >= Level::DEBUG && is_wanted()
    }

    /// Returns the trace that this thread is in. A program's own span may be the innermost.
    pub(crate) fn current() -> Option<Self> {
        let scoped = CURRENT.try_with(|current| current.borrow().clone()).ok().flatten();
        // A span of another trace was entered outside the scope, so the scope wins over it.
        let is_in_scope = |parent: &TraceParent| {
            scoped.as_ref().is_none_or(|it| it.parent.context.trace_id == parent.context.trace_id)
        };
        match context_of(&Span::current()).filter(is_in_scope) {
            Some(parent) => Some(Self::entering(parent, Span::none())),
            None => scoped,
        }
    }

    /// Returns the trace for a message that is sent now: the current trace, or else a new one.
    pub(crate) fn for_new_message() -> Self {
        Self::current().unwrap_or_else(|| Self::entering(TraceParent::root(), Span::current()))
    }

    /// Creates the trace for a `parent` that enters this node's actors in the span `origin`.
    pub(crate) fn entering(parent: TraceParent, origin: Span) -> Self {
        Self { parent, origin, cause: Span::none() }
    }

    /// Runs the `handler` of the message that carried this trace, in a span of its own.
    pub(crate) async fn run_handler<F: Future>(
        self,
        actor: TracedHandler<'_>,
        handler: F,
    ) -> F::Output {
        let span = tracing::debug_span!(
            target: TRACE_TARGET,
            parent: &self.origin,
            "message",
            actor = actor.path,
            node = actor.node,
            otel.name = actor.kind,
            otel.kind = "consumer",
            trace_id = Empty,
            span_id = Empty,
            parent_id = Empty,
        );
        if !self.parent.is_root {
            set_parent(&span, &self.parent);
        }
        span.follows_from(&self.cause);
        let sender_id = self.parent.context.span_id;
        let trace = match context_of(&span) {
            Some(own) => Self::entering(own, Span::none()),
            None => Self { parent: self.parent.child(), origin: self.origin, cause: span.clone() },
        };
        span.record("trace_id", hex::encode(trace.parent.context.trace_id));
        span.record("span_id", hex::encode(trace.parent.context.span_id));
        span.record("parent_id", hex::encode(sender_id));
        span.in_scope(|| tracing::debug!(target: TRACE_TARGET, "handling"));
        trace.scope(handler).instrument(span).await
    }

    /// Runs `work`, which serves a request that came with `parent`. Only OpenTelemetry uses `span`.
    pub(crate) async fn serve<F: Future>(
        span: Span,
        parent: Option<TraceParent>,
        work: F,
    ) -> F::Output {
        if let Some(parent) = &parent {
            set_parent(&span, parent);
        }
        match (context_of(&span), parent) {
            (Some(own), _) => Self::entering(own, Span::none()).scope(work).instrument(span).await,
            (None, Some(parent)) => Self::entering(parent, Span::current()).scope(work).await,
            (None, None) => work.await,
        }
    }

    /// Runs `work`, and makes this trace the current one during each poll.
    pub(crate) async fn scope<F: Future>(self, work: F) -> F::Output {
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
        Trace::current().map(|trace| trace.parent.context)
    }

    /// Runs `work`, so that the messages which it sends continue this trace.
    pub async fn scope<F: Future>(self, work: F) -> F::Output {
        Trace::entering(TraceParent::new(self, ""), Span::current()).scope(work).await
    }
}
