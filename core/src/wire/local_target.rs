//! A local ref, as the target of messages from other nodes.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::{LocalTarget, RefResolver, RemoteMessage, SerializedMessage, decode};
use crate::error::{DeliveryError, ErrorKind, Failure};
use crate::reference::{
    ActorHandle, ActorRef, Envelope, Lifecycle, Metadata, SendProgress, WireRef,
};

pub(super) struct TypedTarget<M>(pub(super) ActorRef<M>);

/// How other nodes name `actor`, which makes it reachable for them.
pub fn export<M: RemoteMessage>(actor: &ActorRef<M>, resolver: Arc<dyn RefResolver>) -> WireRef {
    // The endpoint keeps the allocation alive, so its address is not reused meanwhile.
    let key = Arc::as_ptr(&actor.0).addr();
    actor
        .0
        .wire_ref()
        .cloned()
        .unwrap_or_else(|| resolver.export(key, Arc::new(TypedTarget(actor.clone()))))
}

/// A panic in `map`, a priority function or a routing rule costs that message alone.
fn panicked(panic: Box<dyn std::any::Any + Send>) -> DeliveryError {
    DeliveryError::before_delivery(ErrorKind::Failed).because(Failure::from_panic(panic))
}

impl<M: RemoteMessage> LocalTarget for TypedTarget<M> {
    fn lifecycle(&self) -> &dyn Lifecycle {
        self.0.0.actor_handle()
    }

    fn actor_handle(&self) -> Option<&dyn ActorHandle> {
        Some(self.0.0.actor_handle())
    }

    fn load(&self) -> usize {
        self.0.0.load()
    }

    fn message_name(&self) -> &'static str {
        M::NAME
    }

    fn deliver(
        &self,
        serialized: SerializedMessage<&[u8]>,
        ask: usize,
        metadata: Arc<Metadata>,
        resolver: &Arc<dyn RefResolver>,
    ) -> Result<Option<BoxFuture<'_, Result<(), DeliveryError>>>, DeliveryError> {
        deliver(serialized, ask, metadata, resolver, |envelope| self.0.0.send(envelope))
    }
}

/// [`LocalTarget::deliver`], for an endpoint that passes decoded messages to `send`.
#[inline]
pub fn deliver<'a, M: RemoteMessage>(
    serialized: SerializedMessage<&[u8]>,
    ask: usize,
    metadata: Arc<Metadata>,
    resolver: &Arc<dyn RefResolver>,
    send: impl FnOnce(Envelope<M>) -> SendProgress<'a, M>,
) -> Result<Option<BoxFuture<'a, Result<(), DeliveryError>>>, DeliveryError> {
    let envelope =
        Envelope { message: decode(serialized, ask, resolver)?, ask, metadata: Some(metadata) };
    match catch_unwind(AssertUnwindSafe(|| send(envelope))).map_err(panicked)? {
        SendProgress::Done(sent) => sent.map(|()| None).map_err(|rejected| rejected.discard()),
        SendProgress::Waiting(waiting) => Ok(Some(Box::pin(async {
            let sent = AssertUnwindSafe(waiting).catch_unwind().await.map_err(panicked)?;
            sent.map_err(|rejected| rejected.discard())
        }))),
    }
}
