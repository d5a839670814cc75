//! The metrics, traces and logs that the library gives to a program that embeds it.

mod own_subscriber;
mod stuck_actors;
mod topic_traces;

use std::sync::LazyLock;

use airside::{
    Actor, ActorRef, Config, Context, Failure, Node, Props, RemoteMessage, ReplyTo, Router,
    TraceContext,
};
use integration_tests::{Api, TIMEOUT, until};
use metrics_exporter_prometheus::PrometheusBuilder;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tempfile::NamedTempFile;
use tracing::Instrument;

/// A name with markup, quotes and a line break, which outputs must escape.
const HOSTILE_NAME: &str = "<script>\"a\\\"\nERROR forged";

static LOG: LazyLock<NamedTempFile> = LazyLock::new(|| {
    let log = NamedTempFile::new().unwrap();
    let logger = tracing_subscriber::fmt().with_env_filter("info,airside::trace=debug");
    logger.with_writer(log.reopen().unwrap()).with_ansi(false).init();
    log
});

#[derive(Serialize, Deserialize)]
enum Step {
    /// Visits the listed actors, last first, and answers with the trace context of every hop.
    Visit(Vec<ActorRef<Step>>, Vec<String>, ReplyTo<Vec<String>>),
    Fail(ReplyTo<()>),
}

impl RemoteMessage for Step {
    const NAME: &'static str = "test.step";
}

/// An actor that records its trace context and passes the message to the next actor.
struct Hop;

impl Actor for Hop {
    type Message = Step;

    async fn handle(&mut self, step: Step, _: &mut Context<Self>) -> Result<(), Failure> {
        let Step::Visit(mut route, mut seen, reply) = step else { return Err(HOSTILE_NAME.into()) };
        tokio::task::yield_now().await;
        tracing::info!("visited");
        seen.push(TraceContext::current().ok_or("there is no trace")?.to_string());
        match route.pop() {
            Some(next) => next.tell(Step::Visit(route, seen, reply))?,
            None => reply.send(seen),
        }
        Ok(())
    }
}

fn config() -> Config {
    LazyLock::force(&LOG);
    Config::default().with("airside.remote.bind", "127.0.0.1:0")
}

#[tokio::test(flavor = "multi_thread")]
async fn one_trace_follows_a_message_through_mailboxes_routers_and_nodes() {
    let first_node = Node::builder(config()).start().await.unwrap();
    let second_node = Node::builder(config()).start().await.unwrap();
    let first = first_node
        .system()
        .spawn("first", Props::new(|| Hop).with_router(Router::random(2)))
        .unwrap();
    second_node.expose(&second_node.system().spawn("second", Props::new(|| Hop)).unwrap());
    let second = first_node.lookup(second_node.address(), "/second", TIMEOUT).await.unwrap();
    let asking =
        first.ask(|reply| Step::Visit(vec![first.clone(), second], Vec::new(), reply), TIMEOUT);
    let seen = asking.instrument(tracing::info_span!("checkout")).await.unwrap();

    // A `traceparent` header is `00-TRACE_ID-SPAN_ID-FLAGS`.
    let trace_ids: Vec<_> = seen.iter().map(|header| &header[3..35]).collect();
    let span_ids: Vec<_> = seen.iter().map(|header| &header[36..52]).collect();
    assert_eq!(trace_ids, [trace_ids[0]; 3], "{seen:?}");
    let log = std::fs::read_to_string(&*LOG).unwrap();
    let log_line = |hop: usize| {
        let span_id = format!("span_id=\"{}\"", span_ids[hop]);
        log.lines().find(|line| line.contains("visited") && line.contains(&span_id)).unwrap()
    };
    assert!(log_line(0).contains("checkout:message"), "{log}");
    for hop in 1..3 {
        let parent_id = format!("parent_id=\"{}\"", span_ids[hop - 1]);
        assert!(log_line(hop).contains(&parent_id), "{log}");
    }
    assert_eq!(TraceContext::current(), None);
}

#[tokio::test(flavor = "multi_thread")]
async fn hostile_names_are_escaped_in_metrics_and_logs_and_a_handler_failure_returns_500() {
    let recorder = PrometheusBuilder::new().build_recorder();
    let recorder_handle = recorder.handle();
    metrics::set_global_recorder(recorder).unwrap();
    let builder = Node::builder(config().with("airside.http.bind", "127.0.0.1:0")).export_metrics();
    let node = builder.kind(HOSTILE_NAME, Props::new(|| Hop)).start().await.unwrap();
    let pool = node.spawn_kind(HOSTILE_NAME, HOSTILE_NAME, Router::random(1)).unwrap();
    pool.routees_ready(1, TIMEOUT).await.unwrap();
    node.serve("fail", &pool, |(): (), reply| Step::Fail(reply));

    let api = Api::new(&node.http_address().unwrap().to_string());
    let (status, answer) = api.post("/ask/fail", &json!(null));
    assert_eq!(status, 500, "{answer}");
    assert!(answer["error"].as_str().unwrap().ends_with(HOSTILE_NAME), "{answer}");
    let series = concat!(
        r#"airside_restarts_total{dispatcher="airside.actor.default-dispatcher","#,
        r#"kind="<script>\"a\\\"\nERROR forged"} 1"#
    );
    until("the restart is served", || api.get("/metrics").1.lines().any(|line| line == series));
    until("the restart is exported", || {
        recorder_handle.render().lines().any(|line| line == series)
    });
    assert_eq!(api.json("/dashboard/activity")["restarts"][0]["what"], HOSTILE_NAME);

    let log = std::fs::read_to_string(&*LOG).unwrap();
    assert!(log.contains("forged"), "{log}");
    assert!(!log.lines().any(|line| line.starts_with("ERROR")), "{log}");
}
