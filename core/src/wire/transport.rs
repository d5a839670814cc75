//! The interface between typed refs and replies, and a transport that knows only bytes.

use std::any::Any;
use std::sync::{Arc, Weak};

use futures_util::future::BoxFuture;
use tokio::time::Instant;

use super::Codec;
use crate::error::DeliveryError;
use crate::reference::{ActorControl, ActorHandle, LoadWatcher, Metadata, WireRef};

/// An encoded message or reply.
#[derive(Clone)]
pub struct SerializedMessage<B = Vec<u8>> {
    /// The encoding of `body`.
    pub codec: Codec,
    /// The hash of the value's structure if the codec is positional, and otherwise 0.
    pub schema_hash: u32,
    /// The encoded value. Each `ReplyTo` in it is an index into `reply_channels`.
    pub body: B,
    /// The channels to the callers that wait for a reply to this message.
    pub reply_channels: Vec<Arc<dyn ReplyChannel>>,
}

impl<B> SerializedMessage<B> {
    /// Fails the asks in this message with `error`. Every ask other than `ask` is marked as maybe
    /// delivered.
    pub fn fail(self, ask: usize, error: &DeliveryError) {
        for channel in self.reply_channels {
            channel.record(error.clone().or_delivered(channel.token() != ask));
        }
    }
}

/// The parts of a message's envelope that a transport needs.
#[derive(Clone)]
pub struct SendMetadata {
    /// The same token as [`Envelope::ask`](crate::reference::Envelope::ask).
    pub ask: usize,
    /// The trace context, for [`Metadata::with_trace`].
    pub trace: Option<Vec<u8>>,
}

/// The channel to a caller that waits for a reply, on this node or another. If the last `Arc` is
/// dropped without a reply, the caller learns of the errors that were recorded.
pub trait ReplyChannel: Send + Sync {
    /// Sends the reply.
    fn answer(&self, reply: SerializedMessage);
    /// Records why one copy of the request will not be answered.
    fn record(&self, error: DeliveryError);
    /// Returns whether the caller has stopped waiting.
    fn is_closed(&self) -> bool;
    /// Returns the latest time at which the caller will stop waiting.
    fn deadline(&self) -> Instant;
    /// Returns this ask's token, as in [`Envelope::ask`](crate::reference::Envelope::ask).
    fn token(&self) -> usize;
    /// Calls `hook` if the caller stops waiting. Once the ask is answered, `hook` may be dropped
    /// without being called.
    fn on_close(&self, hook: Box<dyn FnOnce() + Send>);
}

/// A local actor or router, as the transport sees it.
pub trait LocalTarget: Any + Send + Sync {
    /// Returns the means to watch and stop the target.
    fn lifecycle(&self) -> &dyn ActorControl;

    /// Returns the actor behind the target. The ingress of a shard has none.
    fn actor_handle(&self) -> Option<&dyn ActorHandle>;
    /// Returns the load, as [`Recipient::load`](crate::reference::Recipient::load) defines it.
    fn load(&self) -> usize;
    /// Does the same as [`Recipient::watch_load`](crate::reference::Recipient::watch_load).
    fn watch_load(&self, _watcher: &Weak<dyn LoadWatcher>) -> bool {
        false
    }
    /// Returns the `RemoteMessage::NAME` of the target's messages.
    fn message_name(&self) -> &'static str;
    /// Decodes `serialized` and sends it to the target. This runs user code.
    ///
    /// If the send has to wait for room, the future that completes it is returned. On an error, the
    /// asks in the message have already been failed.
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
    /// Returns the bytes that go before each encoded message in its body.
    fn body_prefix(&self) -> &[u8] {
        &[]
    }
    /// Queues a copy of `serialized`, or says why not.
    fn try_send(
        &self,
        serialized: &SerializedMessage,
        send_metadata: &SendMetadata,
    ) -> Result<(), DeliveryError>;
    /// Like `try_send`, but waits for credit.
    fn send_when_room<'a>(
        &'a self,
        serialized: &'a SerializedMessage,
        send_metadata: &'a SendMetadata,
    ) -> BoxFuture<'a, Result<(), DeliveryError>>;
    /// Returns the load, as [`Recipient::load`](crate::reference::Recipient::load) defines it.
    fn load(&self) -> usize;
    /// Returns whether an ask that was sent to the actor is still waiting for its reply.
    fn has_asks(&self) -> bool {
        false
    }
    /// Fails the asks that were sent to the actor, and marks them as maybe delivered.
    fn fail_asks(&self, _why: &str) {}
    /// Returns the name of the remote actor.
    fn wire_ref(&self) -> &WireRef;
}

/// Translates between a node's actors and the [`WireRef`]s that name them in messages.
pub trait RefResolver: Send + Sync {
    /// Makes `target` reachable from other nodes until it stops. Until then, the same
    /// `key` gives the same result.
    fn export(self: Arc<Self>, key: usize, target: Arc<dyn LocalTarget>) -> WireRef;
    /// Returns an error if a value may not hold a ref. `wire` is `None` for a local actor's ref.
    fn check_ref(&self, _wire: Option<&WireRef>) -> Result<(), &'static str> {
        Ok(())
    }
    /// Returns what `wire` stands for on this node, or why it is malformed. `name` is the
    /// `RemoteMessage::NAME` of the actor's messages.
    fn resolve(self: Arc<Self>, wire: WireRef, name: &'static str) -> Result<ResolvedRef, String>;
}

/// What a ref in a message stands for.
pub enum ResolvedRef {
    /// An actor of this node.
    Local(Arc<dyn LocalTarget>),
    /// Any other actor, which is reached through a proxy.
    Remote(Arc<dyn RemoteTarget>),
}
