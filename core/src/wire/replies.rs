//! Replies inside messages.
//!
//! If a `ReplyTo` is forwarded through several nodes, the reply travels back along the same path.
//! The nodes in between pass its bytes on without decoding them. So each hop can cancel or fail the
//! ask at once.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use tokio::time::Instant;

use super::schema_hash::OPAQUE;
use super::{Codec, RefResolver, ReplyChannel, SerializedMessage, decode, encode, serde_context};
use crate::error::DeliveryError;
use crate::reference::{RemoteReply, ReplySlot, ReplyTarget, ReplyTo, current_actor};

/// The channel to a caller on this node, whose `ReplyTo` is being sent to another node.
struct LocalReplyChannel<T> {
    slot: Arc<ReplySlot<T>>,
    resolver: Arc<dyn RefResolver>,
}

impl<T: Serialize + DeserializeOwned + Send + 'static> ReplyChannel for LocalReplyChannel<T> {
    fn answer(&self, reply: SerializedMessage) {
        let resolver = self.resolver.clone();
        self.slot.answer_encoded(Box::new(move || decode(reply, 0, &resolver)));
    }

    fn record(&self, error: DeliveryError) {
        self.slot.record(error);
    }

    fn is_closed(&self) -> bool {
        self.slot.is_closed()
    }

    fn deadline(&self) -> Instant {
        self.slot.deadline
    }

    fn token(&self) -> usize {
        self.slot.token()
    }

    fn on_close(&self, hook: Box<dyn FnOnce() + Send>) {
        self.slot.on_close(hook);
    }
}

impl<T> Drop for LocalReplyChannel<T> {
    fn drop(&mut self) {
        self.slot.drop_copy(None);
    }
}

/// The target of a `ReplyTo` that has arrived from another node.
struct RemoteReplyTo {
    channel: Arc<dyn ReplyChannel>,
    codec: Codec,
    resolver: Arc<dyn RefResolver>,
}

impl<T: Serialize> RemoteReply<T> for RemoteReplyTo {
    fn encode(&self, value: T) -> Option<SerializedMessage> {
        match encode(&value, self.codec, &[], &self.resolver) {
            Ok(serialized) => {
                if !serialized.reply_channels.is_empty() {
                    // The encoded copy carries the `ReplyTo`s in `value`, so their asks go on.
                    let _ = current_actor::moving(|| drop(value));
                }
                Some(serialized)
            }
            Err(error) => {
                self.channel.record(error.or_delivered(true));
                None
            }
        }
    }

    fn channel(&self) -> &Arc<dyn ReplyChannel> {
        &self.channel
    }
}

/// Adds a `ReplyTo` to the message's reply channels when it is serialized. The schema hash skips
/// this wrapper, so the `ReplyTo` is added only once.
struct RegisterOnSerialize<'a, T: Send + 'static>(&'a ReplyTo<T>);

impl<T: Serialize + DeserializeOwned + Send + 'static> Serialize for RegisterOnSerialize<'_, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let index = serde_context::with(|context| {
            let channel: Arc<dyn ReplyChannel> = match self.0.target() {
                ReplyTarget::Local(slot) => {
                    slot.add_forwarded_copy();
                    Arc::new(LocalReplyChannel { slot: slot.clone(), resolver: context.resolver })
                }
                ReplyTarget::Remote(remote) => remote.channel().clone(),
            };
            context.reply_channels.push(channel);
            u32::try_from(context.reply_channels.len() - 1).ok()
        });
        let index = index.and_then(|index| index.ok_or("this reply cannot be sent on"));
        serializer.serialize_u32(index.map_err(ser::Error::custom)?)
    }
}

/// A `ReplyTo` can be serialized only inside a message or reply between nodes.
impl<T: Serialize + DeserializeOwned + Send + 'static> Serialize for ReplyTo<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_newtype_struct(OPAQUE, &RegisterOnSerialize(self))
    }
}

/// A `ReplyTo` can be deserialized only inside a message or reply between nodes.
impl<'de, T: Serialize + Send + 'static> Deserialize<'de> for ReplyTo<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let index = u32::deserialize(deserializer)? as usize;
        let remote = serde_context::with(|context| {
            let channel = context.reply_channels.get(index)?.clone();
            Some(RemoteReplyTo { channel, codec: context.codec, resolver: context.resolver })
        });
        let remote =
            remote.and_then(|remote| remote.ok_or("the envelope has no ask for this reply"));
        let remote = remote.map_err(de::Error::custom)?;
        Ok(Self::new(ReplyTarget::Remote(Arc::new(remote))))
    }
}
