//! The built-in `counter` entity type, for trying out entities. A counter loses its value when it
//! stops or moves.

use airside_core::{Actor, Context, Failure, Props, RemoteMessage, ReplyTo};
use serde::{Deserialize, Serialize};

use crate::node::Node;

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct CounterRequest {
    add: i64,
}

/// The counter's new value, and the node and fence of the instance that answered.
#[derive(Serialize, Deserialize)]
struct CounterReply {
    value: i64,
    node: String,
    fence: u64,
}

#[derive(Serialize, Deserialize)]
struct CounterMessage(CounterRequest, ReplyTo<CounterReply>);

impl RemoteMessage for CounterMessage {
    const NAME: &'static str = "airside.counter";
}

#[derive(Default)]
struct Counter(i64);

impl Actor for Counter {
    type Message = CounterMessage;

    async fn handle(
        &mut self,
        CounterMessage(request, reply): CounterMessage,
        ctx: &mut Context<Self>,
    ) -> Result<(), Failure> {
        self.0 = self.0.saturating_add(request.add);
        let node = ctx.node().unwrap_or_default().into();
        let fence = ctx.fence().unwrap_or_default();
        reply.send(CounterReply { value: self.0, node, fence });
        Ok(())
    }
}

/// Hosts and serves counters, if the node has voters.
pub(crate) async fn start(node: Node) -> Result<(), Failure> {
    if node.cluster().sharding().is_some() {
        let counters = node.entities("counter", Props::<Counter>::default())?;
        node.serve_entities(&counters, CounterMessage);
    }
    Ok(())
}
