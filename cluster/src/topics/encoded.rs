//! Users' values in encoded form.

use std::sync::Arc;

use airside_core::internal::delivery::DeliveryError;
use airside_core::internal::trace::{TraceParent, current_parent};
use airside_core::internal::wire::{
    RefResolver, SerializedMessage, decode, encode, encode_message,
};
use airside_core::{Codec, RemoteMessage};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::bucket::Bucket;
use super::error::{TopicError, TopicErrorKind};
use super::limits::{MAX_MESSAGE, check_name};

/// An encoded message, details of a presence, or ref of a registered actor.
#[derive(Clone, Debug)]
pub(super) struct EncodedValue<Body = Vec<u8>> {
    pub(super) codec: Codec,
    pub(super) schema_hash: u32,
    pub(super) body: Body,
}

impl EncodedValue {
    /// Encodes `value`, which may take at most `limit` bytes.
    pub(super) fn new<T: Serialize>(
        value: &T,
        codec: Codec,
        limit: usize,
        resolver: &Arc<dyn RefResolver>,
    ) -> Result<Self, TopicError> {
        Self::checked::<T>(encode(value, codec, &[], resolver), limit)
    }

    /// Accepts an encoded `T` if it holds no `ReplyTo`, and takes at most `limit` bytes.
    fn checked<T>(
        serialized: Result<SerializedMessage, DeliveryError>,
        limit: usize,
    ) -> Result<Self, TopicError> {
        let serialized = serialized
            .map_err(|error| TopicError::new(TopicErrorKind::Encode, error.to_string()))?;
        let type_name = std::any::type_name::<T>();
        if !serialized.reply_channels.is_empty() {
            let why = format!("{type_name} holds a ReplyTo, which only one receiver could use");
            return Err(TopicError::new(TopicErrorKind::Encode, why));
        }
        let size = serialized.body.len();
        if size > limit {
            let why = format!("{type_name} takes {size} bytes, and the limit is {limit}");
            return Err(TopicError::new(TopicErrorKind::TooLarge, why));
        }
        Ok(Self {
            codec: serialized.codec,
            schema_hash: serialized.schema_hash,
            body: serialized.body,
        })
    }

    pub(super) fn borrowed(&self) -> EncodedValue<&[u8]> {
        EncodedValue { codec: self.codec, schema_hash: self.schema_hash, body: &self.body }
    }
}

impl<Body: AsRef<[u8]>> EncodedValue<Body> {
    pub(super) fn decode<T: Serialize + DeserializeOwned>(
        &self,
        resolver: &Arc<dyn RefResolver>,
    ) -> Result<T, TopicError> {
        let serialized = SerializedMessage {
            codec: self.codec,
            schema_hash: self.schema_hash,
            body: self.body.as_ref(),
            reply_channels: Vec::new(),
        };
        decode(serialized, 0, resolver)
            .map_err(|error| TopicError::new(TopicErrorKind::Decode, error.to_string()))
    }
}

/// Consecutive messages of one topic.
pub(super) struct EncodedBatch<'a> {
    pub(super) messages: &'a [EncodedValue<&'a [u8]>],
    /// A traced message is alone in its batch.
    pub(super) trace: Option<TraceParent>,
}

/// The name of a topic, with its bucket.
#[derive(Clone, Debug)]
pub(super) struct TopicName {
    pub(super) text: Arc<str>,
    pub(super) bucket: Bucket,
}

impl TopicName {
    pub(super) fn new(name: &str) -> Self {
        Self { text: name.into(), bucket: Bucket::of(name) }
    }

    pub(super) fn check(&self) -> Result<(), TopicError> {
        check_name("a topic", &self.text)
    }
}

/// An encoded message, with its topic.
#[derive(Debug)]
pub struct Publication {
    pub(super) topic: TopicName,
    pub(super) message_type: &'static str,
    pub(super) message: EncodedValue,
    pub(super) trace: Option<TraceParent>,
}

impl Publication {
    /// Returns about how many bytes of memory the publication takes.
    pub fn size(&self) -> usize {
        size_of::<Self>() + self.topic.text.len() + self.message.body.len()
    }

    pub(super) fn new<M: RemoteMessage>(
        topic: TopicName,
        message: &M,
        resolver: &Arc<dyn RefResolver>,
    ) -> Result<Self, TopicError> {
        topic.check()?;
        let message =
            EncodedValue::checked::<M>(encode_message(message, &[], resolver), MAX_MESSAGE)?;
        Ok(Self { topic, message_type: M::NAME, message, trace: current_parent() })
    }
}
