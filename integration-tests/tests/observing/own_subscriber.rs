//! OpenTelemetry with a subscriber that the program has built itself.

use std::sync::{Arc, Mutex};

use airside::{Actor, ActorRef, ActorSystem, Config, Context, Failure, Props, ReplyTo};
use integration_tests::TIMEOUT;
use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{Sampler, SdkTracerProvider, SpanData, SpanExporter};
use tracing::{Instrument, info_span};
use tracing_subscriber::Layer;
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::layer::SubscriberExt;

#[derive(Clone, Debug, Default)]
struct Collected(Arc<Mutex<Vec<SpanData>>>);

impl SpanExporter for Collected {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        self.0.lock().unwrap().extend(batch);
        Ok(())
    }
}

/// Passes each request on from within a span of its own, or answers if it is the last.
struct Relay(Option<ActorRef<ReplyTo<()>>>);

impl Actor for Relay {
    type Message = ReplyTo<()>;

    async fn handle(&mut self, reply: ReplyTo<()>, _: &mut Context<Self>) -> Result<(), Failure> {
        match &self.0 {
            Some(next) => info_span!("relaying").in_scope(|| next.tell(reply))?,
            None => reply.send(()),
        }
        Ok(())
    }
}

/// Asks two relays, in the span that `span` makes. Returns the spans in the order of their start.
async fn spans_of_one_ask(sampler: Sampler, span: fn() -> tracing::Span) -> Vec<SpanData> {
    let collected = Collected::default();
    let provider = SdkTracerProvider::builder().with_simple_exporter(collected.clone());
    let provider = provider.with_sampler(Sampler::ParentBased(Box::new(sampler))).build();
    let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("test"));
    let _subscriber = tracing::subscriber::set_default(tracing_subscriber::registry().with(layer));

    let system = ActorSystem::start("test", Config::default()).unwrap();
    let last = system.spawn("last", Props::new(|| Relay(None))).unwrap();
    let first = system.spawn("first", Props::new(move || Relay(Some(last.clone())))).unwrap();
    first.ask(|reply| reply, TIMEOUT).instrument(span()).await.unwrap();
    system.shutdown(TIMEOUT).await;
    let mut spans = collected.0.lock().unwrap().clone();
    spans.sort_by_key(|span| span.start_time);
    spans
}

#[tokio::test]
async fn handlers_and_the_programs_spans_form_one_chain_and_the_sampler_decides_at_its_root() {
    let in_checkout: fn() -> tracing::Span = || info_span!("checkout");
    for (span, count) in [(in_checkout, 4), (tracing::Span::none, 3)] {
        let spans = spans_of_one_ask(Sampler::AlwaysOn, span).await;
        assert_eq!(spans.len(), count, "{spans:#?}");
        assert_eq!(spans[0].parent_span_id, opentelemetry::trace::SpanId::INVALID);
        assert_eq!(spans[count - 2].name, "relaying");
        for pair in spans.windows(2) {
            assert_eq!(pair[1].parent_span_id, pair[0].span_context.span_id());
            assert_eq!(pair[1].span_context.trace_id(), pair[0].span_context.trace_id());
        }
        assert!(spans_of_one_ask(Sampler::AlwaysOff, span).await.is_empty());
    }
}

#[tokio::test]
async fn a_layer_with_its_own_filter_gets_every_log_line_while_traces_are_on() {
    let log = tempfile::NamedTempFile::new().unwrap();
    let lines = tracing_subscriber::fmt::layer().with_writer(log.reopen().unwrap());
    let traces = tracing_opentelemetry::layer().with_filter(LevelFilter::DEBUG);
    let subscriber = tracing_subscriber::registry().with(lines.with_filter(LevelFilter::INFO));
    let _subscriber = tracing::subscriber::set_default(subscriber.with(traces));

    let system = ActorSystem::start("test", Config::default()).unwrap();
    let actor = system.spawn("actor", Props::from_fn((), |_, ()| {})).unwrap();
    for _ in 0..3 {
        actor.tell(()).unwrap();
        tracing::info!("after a tell");
    }
    assert_eq!(std::fs::read_to_string(&log).unwrap().matches("after a tell").count(), 3);
}
