//! Where typed refs and replies meet a transport that knows only bytes.

use std::any::Any;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio::time::Instant;

use super::Codec;
use crate::error::DeliveryError;
use crate::reference::{ActorHandle, Lifecycle, Metadata, WireRef};

/// An encoded message or reply.
#[derive(Clone)]
pub struct SerializedMessage<B = Vec<u8>> {
    /// The encoding of `body`.
    pub codec: Codec,
    /// The checksum of the value's shape, for a positional codec.
    pub schema_hash: u32,
    /// The value. Each `ReplyTo` in it is an index into `reply_channels`.
    pub body: B,
    /// Those who wait for a reply to this.
    pub reply_channels: Vec<Arc<dyn ReplyChannel>>,
}

impl<B> SerializedMessage<B> {
    /// Ends the asks in it with `error`. All but `ask` count as perhaps delivered.
    pub fn fail(self, ask: usize, error: &DeliveryError) {
        for channel in self.reply_channels {
            channel.record(error.clone().or_delivered(channel.token() != ask));
        }
    }
}

/// What a transport needs of a message's envelope.
#[derive(Clone)]
pub struct SendMetadata {
    /// As [`Envelope::ask`](crate::reference::Envelope::ask).
    pub ask: usize,
    /// The trace context, for [`Metadata::with_trace`].
    pub trace: Option<Vec<u8>>,
}

/// Someone who waits for a reply, on this node or another. When the last `Arc` is dropped
/// unanswered, they learn of the faults that were recorded.
pub trait ReplyChannel: Send + Sync {
    /// Answers.
    fn answer(&self, reply: SerializedMessage);
    /// Notes why one copy of the request will not be answered.
    fn record(&self, error: DeliveryError);
    /// Whether they have stopped waiting.
    fn is_closed(&self) -> bool;
    /// When they will stop waiting at the latest.
    fn deadline(&self) -> Instant;
    /// What [`Envelope::ask`](crate::reference::Envelope::ask) holds for this ask.
    fn token(&self) -> usize;
    /// Calls `hook` if they stop waiting. It may be dropped uncalled once they are answered.
    fn on_close(&self, hook: Box<dyn FnOnce() + Send>);
}

/// A local actor or router, as the transport sees it.
pub trait LocalTarget: Any + Send + Sync {
    /// Returns the means to watch and stop the target.
    fn lifecycle(&self) -> &dyn Lifecycle;

    /// Returns the actor behind the target. The ingress of a shard has none.
    fn actor_handle(&self) -> Option<&dyn ActorHandle>;
    /// As [`Recipient::load`](crate::reference::Recipient::load).
    fn load(&self) -> usize;
    /// The `RemoteMessage::NAME` of its messages.
    fn message_name(&self) -> &'static str;
    /// Decodes `serialized` and sends it. If that has to wait for room, the wait is returned. On an
    /// error the asks in it have been ended. This runs user code.
    fn deliver(
        &self,
        serialized: SerializedMessage<&[u8]>,
        ask: usize,
        metadata: Arc<Metadata>,
        resolver: &Arc<dyn RefResolver>,
    ) -> Result<Option<BoxFuture<'_, Result<(), DeliveryError>>>, DeliveryError>;
}

/// An actor on another node, as the transport provides it.
pub trait RemoteTarget: ActorHandle {
    /// What goes before each message in its parcel.
    fn body_prefix(&self) -> &[u8] {
        &[]
    }
    /// Queues a copy of `serialized`, or says why not.
    fn try_send(
        &self,
        serialized: &SerializedMessage,
        send_metadata: &SendMetadata,
    ) -> Result<(), DeliveryError>;
    /// As `try_send`, but waits for credit.
    fn send_when_room<'a>(
        &'a self,
        serialized: &'a SerializedMessage,
        send_metadata: &'a SendMetadata,
    ) -> BoxFuture<'a, Result<(), DeliveryError>>;
    /// As [`Recipient::load`](crate::reference::Recipient::load).
    fn load(&self) -> usize;
    /// Whether an ask that went to the actor still waits.
    fn has_asks(&self) -> bool {
        false
    }
    /// Ends those asks, as perhaps delivered.
    fn fail_asks(&self, _why: &str) {}
    /// Whom it stands for.
    fn wire_ref(&self) -> &WireRef;
}

/// A node's knowledge of which ref means which actor.
pub trait RefResolver: Send + Sync {
    /// Makes `endpoint` reachable from other nodes until it stops. While that lasts, the same
    /// `key` gives the same result.
    fn export(self: Arc<Self>, key: usize, endpoint: Arc<dyn LocalTarget>) -> WireRef;
    /// What `wire`, whose messages are called `name`, stands for here, or why it is malformed.
    fn resolve(self: Arc<Self>, wire: WireRef, name: &'static str) -> Result<ResolvedRef, String>;
}

/// What a ref in a message stands for.
pub enum ResolvedRef {
    /// An actor of this node.
    Local(Arc<dyn LocalTarget>),
    /// Any other.
    Remote(Arc<dyn RemoteTarget>),
}
