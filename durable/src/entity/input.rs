//! What the actor of a durable entity takes from its mailbox.

use std::sync::Arc;

use airside_cluster::EntityMessage;
use airside_core::internal::delivery::DeliveryError;
use airside_core::internal::wire::{RefResolver, SerializedMessage, decode};
use airside_core::{ErrorKind, RemoteMessage};

use super::once::KeyedRequest;
use crate::shard::{DeliveryToken, HeldChannel};

pub(super) enum Input<M> {
    /// A message that was sent to the entity's ref.
    Sent(SentMessage<M>),
    /// A stored message or a reminder is ready.
    Stored(DeliveryToken),
    /// Makes a singleton load, although it has no message.
    Load,
}

pub(super) struct SentMessage<M> {
    pub(super) message: M,
    /// The channels behind the `ReplyTo`s in `message`.
    pub(super) channels: Vec<Arc<HeldChannel>>,
    pub(super) keyed: Option<Box<KeyedRequest>>,
}

impl<M: RemoteMessage> EntityMessage for Input<M> {
    const SENT_NAME: &'static str = M::NAME;

    fn decode(
        mut serialized: SerializedMessage<&[u8]>,
        once: Option<&[u8]>,
        ask: usize,
        resolver: &Arc<dyn RefResolver>,
    ) -> Result<Self, DeliveryError> {
        let keyed = once.and_then(|once| KeyedRequest::read(once, ask)).map(Box::new);
        if once.is_some() && keyed.is_none() {
            let error =
                DeliveryError::before_delivery(ErrorKind::Decode).because("its key is malformed");
            serialized.fail(ask, &error);
            return Err(error);
        }
        let mut channels = Vec::with_capacity(serialized.reply_channels.len());
        for channel in &mut serialized.reply_channels {
            let held = Arc::new(HeldChannel::new(channel.clone()));
            *channel = held.clone();
            channels.push(held);
        }
        Ok(Self::Sent(SentMessage { message: decode(serialized, ask, resolver)?, channels, keyed }))
    }
}
