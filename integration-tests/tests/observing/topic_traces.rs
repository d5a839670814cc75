//! Traces through topics.

use airside::{Actor, Context, Failure, Node, Props, TraceContext};
use integration_tests::TIMEOUT;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use crate::config;

/// Reports each message with the trace id of its handler.
struct Subscriber(UnboundedSender<(String, String)>);

impl Actor for Subscriber {
    type Message = String;

    async fn handle(&mut self, text: String, _: &mut Context<Self>) -> Result<(), Failure> {
        let header = TraceContext::current().ok_or("there is no trace")?.to_string();
        Ok(self.0.send((text, header[3..35].to_owned()))?)
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn each_publication_takes_its_own_trace_to_the_subscribers_of_every_node() {
    let publisher = Node::builder(config()).start().await.unwrap();
    let joining = config().with_list("airside.cluster.seeds", [publisher.address()]);
    let other = Node::builder(joining).start().await.unwrap();
    let (report, mut reports) = unbounded_channel();
    for node in [&publisher, &other] {
        node.members_up(2, TIMEOUT).await.unwrap();
        let report = report.clone();
        let actor = node.system().spawn("sub", Props::new(move || Subscriber(report.clone())));
        let topic = node.topic::<String>("news");
        topic.subscribe_actor(&actor.unwrap(), |item| item.unwrap_or("gap".into())).await.unwrap();
    }

    // The text of a traced publication is its trace id. Every other publication is in no trace.
    let topic = publisher.topic::<String>("news");
    let trace_ids: Vec<_> = (1..=50).map(|number| format!("{number:032x}")).collect();
    for id in &trace_ids {
        let context: TraceContext = format!("00-{id}-{}-01", "1".repeat(16)).parse().unwrap();
        context.scope(topic.send(id.clone())).await.unwrap();
        topic.send("untraced".into()).await.unwrap();
    }
    let mut traced = 0;
    while traced < 2 * trace_ids.len() {
        let (text, trace_id) =
            tokio::time::timeout(TIMEOUT, reports.recv()).await.unwrap().unwrap();
        if trace_ids.contains(&text) {
            assert_eq!(trace_id, text);
            traced += 1;
        } else {
            assert!(!trace_ids.contains(&trace_id), "{text}");
        }
    }
}
