//! The built-in `echo` kind, for trying out routers.

use std::time::Duration;

use airside_core::{Actor, Context, Failure, Props, RemoteMessage, ReplyTo};
use serde::{Deserialize, Serialize};

/// A longer `sleep_ms` is reduced to this, which is ten minutes.
const MAX_SLEEP_MS: u64 = 600_000;

/// Asks a routee to send `text` back after `sleep_ms` milliseconds.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct EchoRequest {
    pub(crate) text: String,
    pub(crate) sleep_ms: u64,
}

/// The echoed text, and the routee that sent it.
#[derive(Serialize, Deserialize)]
pub(crate) struct EchoReply {
    pub(crate) text: String,
    pub(crate) node: String,
    pub(crate) routee: String,
    /// The number of requests that this routee has received, including this one.
    pub(crate) handled: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct EchoMessage(pub(crate) EchoRequest, pub(crate) ReplyTo<EchoReply>);

impl RemoteMessage for EchoMessage {
    const NAME: &'static str = "airside.echo";
}

/// An actor that replies with the text of each request.
#[derive(Default)]
pub(crate) struct Echo {
    handled: u64,
}

impl Echo {
    /// Props that work with every routing strategy. The text is the hash key.
    pub(crate) fn props() -> Props<Self> {
        let key = |message: &EchoMessage, key: &mut Vec<u8>| key.extend(message.0.text.as_bytes());
        Props::new(Self::default).cloneable().with_hash_key(key)
    }
}

impl Actor for Echo {
    type Message = EchoMessage;

    async fn handle(
        &mut self,
        EchoMessage(request, reply): EchoMessage,
        ctx: &mut Context<Self>,
    ) -> Result<(), Failure> {
        self.handled += 1;
        if request.sleep_ms > 0 {
            tokio::time::sleep(Duration::from_millis(request.sleep_ms.min(MAX_SLEEP_MS))).await;
        }
        let node = ctx.node().unwrap_or_default().to_owned();
        let routee = ctx.path().to_owned();
        reply.send(EchoReply { text: request.text, node, routee, handled: self.handled });
        Ok(())
    }
}
