//! What stands behind the ref of an actor on another node.

use std::marker::PhantomData;
use std::sync::Arc;

use super::{Directory, Parcel, Proxy, RemoteMessage, Stamp, encode};
use crate::error::{ErrorKind, Fault};
use crate::reference::{ActorRef, Control, Envelope, Recipient, Sending, Sent, WireRef, scope};

struct RemoteRef<M> {
    proxy: Arc<dyn Proxy>,
    directory: Arc<dyn Directory>,
    message: PhantomData<fn(M)>,
}

/// A ref that encodes its messages for `proxy`.
pub fn proxied<M: RemoteMessage>(
    proxy: Arc<dyn Proxy>,
    directory: Arc<dyn Directory>,
) -> ActorRef<M> {
    ActorRef(Arc::new(RemoteRef { proxy, directory, message: PhantomData }))
}

#[inline]
fn stamp<M>(envelope: &Envelope<M>) -> Stamp {
    Stamp { ask: envelope.ask, trace: envelope.trace_bytes() }
}

/// The original is kept until the link has taken its encoded copy, so that it can be handed back.
#[inline]
fn conclude<M: Send + 'static>(
    envelope: Envelope<M>,
    parcel: Parcel,
    offered: Result<(), Fault>,
) -> Sent<M> {
    match offered {
        Err(fault) => return Err(envelope.refuse(fault)),
        Ok(()) if parcel.askers.is_empty() => {}
        Ok(()) => drop(scope::moving(|| drop(envelope))),
    }
    Ok(())
}

impl<M: RemoteMessage> RemoteRef<M> {
    #[inline]
    fn encode(&self, message: &M) -> Result<Parcel, Fault> {
        encode(message, M::CODEC, self.proxy.preamble(), &self.directory)
    }
}

impl<M: RemoteMessage> Recipient<M> for RemoteRef<M> {
    fn tell(&self, envelope: Envelope<M>) -> Sent<M> {
        match self.encode(&envelope.message) {
            Ok(parcel) => {
                let offered = self.proxy.offer(&parcel, &stamp(&envelope));
                conclude(envelope, parcel, offered)
            }
            Err(fault) => Err(envelope.refuse(fault)),
        }
    }

    fn send(&self, envelope: Envelope<M>) -> Sending<'_, M> {
        let parcel = match self.encode(&envelope.message) {
            Ok(parcel) => parcel,
            Err(fault) => return Sending::Done(Err(envelope.refuse(fault))),
        };
        let stamp = stamp(&envelope);
        match self.proxy.offer(&parcel, &stamp) {
            Err(fault) if fault.kind == ErrorKind::Full => Sending::Waiting(Box::pin(async move {
                let offered = self.proxy.offer_when_room(&parcel, &stamp).await;
                conclude(envelope, parcel, offered)
            })),
            offered => Sending::Done(conclude(envelope, parcel, offered)),
        }
    }

    fn control(&self) -> &dyn Control {
        &*self.proxy
    }

    fn load(&self) -> usize {
        self.proxy.load()
    }

    fn wire_ref(&self) -> Option<&WireRef> {
        Some(self.proxy.wire_ref())
    }
}
