//! What a program of one's own gets from the library: metrics, traces and logs.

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

const HOSTILE_NAME: &str = "<script>\"a\\\"\nERROR forged";

static LOG: LazyLock<NamedTempFile> = LazyLock::new(|| {
    let log = NamedTempFile::new().unwrap();
    let logger = tracing_subscriber::fmt().with_env_filter("info,airside::trace=debug");
    logger.with_writer(log.reopen().unwrap()).with_ansi(false).init();
    log
});

#[derive(Serialize, Deserialize)]
enum Step {
    /// Answer with the trace context of each actor on the way.
    Visit(Vec<ActorRef<Step>>, Vec<String>, ReplyTo<Vec<String>>),
    Fail(ReplyTo<()>),
}

impl RemoteMessage for Step {
    const NAME: &'static str = "test.step";
}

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
    let (first_node, second_node) = (
        Node::builder(config()).start().await.unwrap(),
        Node::builder(config()).start().await.unwrap(),
    );
    let first = first_node
        .system()
        .spawn("first", Props::new(|| Hop).with_router(Router::random(2)))
        .unwrap();
    second_node.expose(&second_node.system().spawn("second", Props::new(|| Hop)).unwrap());
    let second = first_node.lookup(second_node.address(), "/second", TIMEOUT).await.unwrap();
    let asking =
        first.ask(|reply| Step::Visit(vec![first.clone(), second], Vec::new(), reply), TIMEOUT);
    let seen = asking.instrument(tracing::info_span!("checkout")).await.unwrap();

    let ids = Vec::from_iter(seen.iter().map(|header| (&header[3..35], &header[36..52])));
    assert!(ids.len() == 3 && ids.iter().all(|(trace, _)| *trace == ids[0].0), "{seen:?}");
    let log = std::fs::read_to_string(&*LOG).unwrap();
    let visit = |hop: usize| {
        log.lines()
            .find(|it| {
                it.contains("visited") && it.contains(&format!("span_id=\"{}\"", ids[hop].1))
            })
            .unwrap()
    };
    assert!(visit(0).contains("checkout:message"), "{log}");
    assert!(
        (1..3).all(|hop| visit(hop).contains(&format!("parent_id=\"{}\"", ids[hop - 1].1))),
        "{log}"
    );
    assert_eq!(TraceContext::current(), None);
}

#[tokio::test(flavor = "multi_thread")]
async fn awkward_names_stay_text_in_metrics_and_logs_and_a_failure_is_a_500() {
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
    assert!(status == 500 && answer["error"].as_str().unwrap().ends_with(HOSTILE_NAME), "{answer}");
    let series = r#"airside_restarts_total{dispatcher="airside.actor.default-dispatcher",kind="<script>\"a\\\"\nERROR forged"} 1"#;
    until("the restart is served", || api.get("/metrics").1.lines().any(|line| line == series));
    until("the restart is exported", || {
        recorder_handle.render().lines().any(|line| line == series)
    });
    assert_eq!(api.json("/dashboard/activity")["restarts"][0]["what"], HOSTILE_NAME);

    let log = std::fs::read_to_string(&*LOG).unwrap();
    assert!(log.contains("forged") && !log.lines().any(|line| line.starts_with("ERROR")), "{log}");
}
