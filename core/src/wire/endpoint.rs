//! A local ref, as the target of messages from other nodes.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::{Directory, Endpoint, Parcel, RemoteMessage, decode};
use crate::error::{ErrorKind, Failure, Fault};
use crate::reference::{ActorRef, Control, Envelope, Sending, Trail, WireRef};

pub(super) struct Typed<M>(pub(super) ActorRef<M>);

/// How other nodes name `actor`, which makes it reachable for them.
pub fn export<M: RemoteMessage>(actor: &ActorRef<M>, directory: Arc<dyn Directory>) -> WireRef {
    // The endpoint keeps the allocation alive, so its address is not reused meanwhile.
    let key = Arc::as_ptr(&actor.0).addr();
    actor
        .0
        .wire_ref()
        .cloned()
        .unwrap_or_else(|| directory.export(key, Arc::new(Typed(actor.clone()))))
}

/// A panic in `map`, a priority function or a routing rule costs that message alone.
fn panicked(panic: Box<dyn std::any::Any + Send>) -> Fault {
    Fault::before_delivery(ErrorKind::Failed).because(Failure::from_panic(panic))
}

impl<M: RemoteMessage> Endpoint for Typed<M> {
    fn control(&self) -> &dyn Control {
        self.0.0.control()
    }

    fn load(&self) -> usize {
        self.0.0.load()
    }

    fn message_name(&self) -> &'static str {
        M::NAME
    }

    fn deliver(
        &self,
        parcel: Parcel<&[u8]>,
        ask: usize,
        trail: Arc<Trail>,
        directory: &Arc<dyn Directory>,
    ) -> Result<Option<BoxFuture<'_, Result<(), Fault>>>, Fault> {
        deliver(parcel, ask, trail, directory, |envelope| self.0.0.send(envelope))
    }
}

/// [`Endpoint::deliver`], for an endpoint that passes decoded messages to `send`.
#[inline]
pub fn deliver<'a, M: RemoteMessage>(
    parcel: Parcel<&[u8]>,
    ask: usize,
    trail: Arc<Trail>,
    directory: &Arc<dyn Directory>,
    send: impl FnOnce(Envelope<M>) -> Sending<'a, M>,
) -> Result<Option<BoxFuture<'a, Result<(), Fault>>>, Fault> {
    let envelope = Envelope { message: decode(parcel, ask, directory)?, ask, trail: Some(trail) };
    match catch_unwind(AssertUnwindSafe(|| send(envelope))).map_err(panicked)? {
        Sending::Done(sent) => sent.map(|()| None).map_err(|refusal| refusal.discard()),
        Sending::Waiting(waiting) => Ok(Some(Box::pin(async {
            let sent = AssertUnwindSafe(waiting).catch_unwind().await.map_err(panicked)?;
            sent.map_err(|refusal| refusal.discard())
        }))),
    }
}
