//! What an entity's actor takes from its mailbox, and how that is made from a sender's bytes.

use std::sync::Arc;

use airside_core::internal::delivery::DeliveryError;
use airside_core::internal::wire::{RefResolver, SerializedMessage, decode};
use airside_core::{ErrorKind, RemoteMessage};

/// The message type of an entity's actor. For a plain entity it is the type that senders use. A
/// durable entity wraps that type.
pub trait EntityMessage: Send + Sized + 'static {
    /// The `RemoteMessage::NAME` of the type that senders use.
    const SENT_NAME: &'static str;

    /// Decodes a message. `once` is what a sender gave to [`once_ref`](super::once_ref). On an
    /// error, the asks in the message have been failed.
    fn decode(
        serialized: SerializedMessage<&[u8]>,
        once: Option<&[u8]>,
        ask: usize,
        resolver: &Arc<dyn RefResolver>,
    ) -> Result<Self, DeliveryError>;
}

impl<M: RemoteMessage> EntityMessage for M {
    const SENT_NAME: &'static str = M::NAME;

    #[inline]
    fn decode(
        serialized: SerializedMessage<&[u8]>,
        once: Option<&[u8]>,
        ask: usize,
        resolver: &Arc<dyn RefResolver>,
    ) -> Result<Self, DeliveryError> {
        if once.is_some() {
            let error = DeliveryError::before_delivery(ErrorKind::NotFound)
                .because("the entity is not durable, so it cannot apply a request only once");
            serialized.fail(ask, &error);
            return Err(error);
        }
        decode(serialized, ask, resolver)
    }
}
