//! Replies inside messages.
//!
//! A reply that is forwarded comes back the way its request went, and the nodes in between pass
//! the bytes on without decoding them. So each hop can cancel or fail the ask at once.

use std::any::Any;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use tokio::time::Instant;

use super::schema_hash::OPAQUE;
use super::{Codec, RefResolver, ReplyChannel, SerializedMessage, decode, encode, serde_context};
use crate::error::DeliveryError;
use crate::reference::{RemoteReply, ReplySlot, ReplyTarget, ReplyTo, current_actor};

/// An asker on this node, whose reply is going to another.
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

/// An asker on another node, whose reply has come to this one.
struct RemoteReplyTo {
    channel: Arc<dyn ReplyChannel>,
    codec: Codec,
    resolver: Arc<dyn RefResolver>,
}

impl<T: Serialize> RemoteReply<T> for RemoteReplyTo {
    fn answer(&self, value: T) {
        if self.channel.is_closed() {
            return;
        }
        match encode(&value, self.codec, &[], &self.resolver) {
            Ok(serialized) => {
                if !serialized.reply_channels.is_empty() {
                    let _ = current_actor::moving(|| drop(value));
                }
                self.channel.answer(serialized);
            }
            Err(error) => self.channel.record(error.or_delivered(true)),
        }
    }

    fn record(&self, error: DeliveryError) {
        self.channel.record(error);
    }

    fn is_closed(&self) -> bool {
        self.channel.is_closed()
    }

    fn token(&self) -> usize {
        self.channel.token()
    }
}

/// Adds the reply to the parcel's askers when it is serialized, which the shape checksum does not do.
struct RegisterOnSerialize<'a, T: Send + 'static>(&'a ReplyTo<T>);

impl<T: Serialize + DeserializeOwned + Send + 'static> Serialize for RegisterOnSerialize<'_, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let index = serde_context::with(|session| {
            session.reply_channels.push(match self.0.target() {
                ReplyTarget::Local(slot) => {
                    slot.add_forwarded_copy();
                    Arc::new(LocalReplyChannel { slot: slot.clone(), resolver: session.resolver })
                }
                ReplyTarget::Remote(far) => {
                    (&**far as &dyn Any).downcast_ref::<RemoteReplyTo>()?.channel.clone()
                }
            });
            u32::try_from(session.reply_channels.len() - 1).ok()
        });
        let index = index.and_then(|index| index.ok_or("this reply cannot be sent on"));
        serializer.serialize_u32(index.map_err(ser::Error::custom)?)
    }
}

/// Works only inside a message or reply between nodes.
impl<T: Serialize + DeserializeOwned + Send + 'static> Serialize for ReplyTo<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_newtype_struct(OPAQUE, &RegisterOnSerialize(self))
    }
}

/// Works only inside a message or reply between nodes.
impl<'de, T: Serialize + Send + 'static> Deserialize<'de> for ReplyTo<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let index = u32::deserialize(deserializer)? as usize;
        let far = serde_context::with(|session| {
            let channel = session.reply_channels.get(index)?.clone();
            Some(RemoteReplyTo { channel, codec: session.codec, resolver: session.resolver })
        });
        let far = far.and_then(|far| far.ok_or("the envelope has no ask for this reply"));
        Ok(Self::new(ReplyTarget::Remote(Arc::new(far.map_err(de::Error::custom)?))))
    }
}
