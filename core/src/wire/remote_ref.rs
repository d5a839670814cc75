//! The recipient behind the ref of an actor on another node.

use std::marker::PhantomData;
use std::sync::Arc;

use super::{
    RefResolver, RemoteMessage, RemoteTarget, SendMetadata, SerializedMessage, encode_message,
};
use crate::error::{DeliveryError, ErrorKind};
use crate::reference::{
    ActorHandle, ActorRef, Envelope, Recipient, RequestGuard, SendProgress, SendResult, WireRef,
    current_actor,
};

/// A recipient that encodes each message and gives it to a [`RemoteTarget`].
struct RemoteRef<M> {
    proxy: Arc<dyn RemoteTarget>,
    resolver: Arc<dyn RefResolver>,
    message: PhantomData<fn(M)>,
}

/// Returns a ref that encodes its messages and sends them through `proxy`.
pub fn proxied<M: RemoteMessage>(
    proxy: Arc<dyn RemoteTarget>,
    resolver: Arc<dyn RefResolver>,
) -> ActorRef<M> {
    ActorRef(Arc::new(RemoteRef { proxy, resolver, message: PhantomData }))
}

#[inline]
fn send_metadata<M>(envelope: &Envelope<M>) -> SendMetadata {
    SendMetadata { ask: envelope.ask, trace: envelope.trace_bytes() }
}

/// Returns the envelope to the sender if the link rejected its encoded copy, and otherwise drops
/// it. The envelope is kept until this point so that it can be returned.
#[inline]
fn finish_send<M: Send + 'static>(
    envelope: Envelope<M>,
    serialized: SerializedMessage,
    sent: Result<(), DeliveryError>,
) -> SendResult<M> {
    match sent {
        Err(error) => return Err(envelope.reject(error)),
        Ok(()) if serialized.reply_channels.is_empty() => {}
        Ok(()) => {
            if let Some(metadata) = &envelope.metadata {
                metadata.on_serialized();
            }
            // The encoded copy carries the replies, so dropping the originals must not fail asks.
            let _ = current_actor::moving(|| drop(envelope));
        }
    }
    Ok(())
}

impl<M: RemoteMessage> RemoteRef<M> {
    #[inline]
    fn encode(&self, message: &M) -> Result<SerializedMessage, DeliveryError> {
        encode_message(message, self.proxy.body_prefix(), &self.resolver)
    }
}

impl<M: RemoteMessage> Recipient<M> for RemoteRef<M> {
    fn tell(&self, envelope: Envelope<M>) -> SendResult<M> {
        match self.encode(&envelope.message) {
            Ok(serialized) => {
                let sent = self.proxy.try_send(&serialized, &send_metadata(&envelope));
                finish_send(envelope, serialized, sent)
            }
            Err(error) => Err(envelope.reject(error)),
        }
    }

    fn send(&self, envelope: Envelope<M>) -> SendProgress<'_, M> {
        let serialized = match self.encode(&envelope.message) {
            Ok(serialized) => serialized,
            Err(error) => return SendProgress::Done(Err(envelope.reject(error))),
        };
        let send_metadata = send_metadata(&envelope);
        match self.proxy.try_send(&serialized, &send_metadata) {
            Err(error) if error.kind == ErrorKind::Full => {
                SendProgress::Waiting(Box::pin(async move {
                    let sent = self.proxy.send_when_room(&serialized, &send_metadata).await;
                    finish_send(envelope, serialized, sent)
                }))
            }
            sent => SendProgress::Done(finish_send(envelope, serialized, sent)),
        }
    }

    fn actor_handle(&self) -> &dyn ActorHandle {
        &*self.proxy
    }

    fn load(&self) -> usize {
        self.proxy.load()
    }

    fn wire_ref(&self) -> Option<&WireRef> {
        Some(self.proxy.wire_ref())
    }
}
