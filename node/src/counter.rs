//! The stock entity type, for trying entities out. Its value is lost when it stops or moves.

use airside_core::{Actor, Context, Failure, Props, RemoteMessage, ReplyTo};
use serde::{Deserialize, Serialize};

use crate::node::Node;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Request {
    add: i64,
}

#[derive(Serialize, Deserialize)]
struct Count {
    value: i64,
    node: String,
    fence: u64,
}

#[derive(Serialize, Deserialize)]
struct Add(Request, ReplyTo<Count>);

impl RemoteMessage for Add {
    const NAME: &'static str = "airside.counter";
}

#[derive(Default)]
struct Counter(i64);

impl Actor for Counter {
    type Message = Add;

    async fn handle(
        &mut self,
        Add(request, reply): Add,
        ctx: &mut Context<Self>,
    ) -> Result<(), Failure> {
        self.0 = self.0.saturating_add(request.add);
        let (node, fence) =
            (ctx.node().unwrap_or_default().into(), ctx.fence().unwrap_or_default());
        reply.send(Count { value: self.0, node, fence });
        Ok(())
    }
}

/// Hosts and serves counters, if the node has voters.
pub(crate) async fn start(node: Node) -> Result<(), Failure> {
    if node.cluster().sharding().is_some() {
        node.serve_entities(&node.entities("counter", Props::<Counter>::default())?, Add);
    }
    Ok(())
}
