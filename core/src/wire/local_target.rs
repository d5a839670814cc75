//! A local ref, as the target of messages from other nodes.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Weak};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::runtime::Handle;

use super::{LocalTarget, RefResolver, RemoteMessage, SerializedMessage, decode};
use crate::dispatch::inline::is_network_thread;
use crate::error::{DeliveryError, ErrorKind, Failure};
use crate::reference::{
    ActorControl, ActorHandle, ActorRef, Envelope, LoadWatcher, Metadata, SendProgress,
    SerializedAsks, WireRef,
};

/// The [`LocalTarget`] that decodes messages as `M` and sends them to a local ref.
pub(super) struct TypedTarget<M: 'static>(Option<ActorRef<M>>);

impl<M> TypedTarget<M> {
    pub(super) fn new(actor: ActorRef<M>) -> Self {
        Self(Some(actor))
    }

    pub(super) fn actor(&self) -> &ActorRef<M> {
        self.0.as_ref().expect("the ref is taken only when the target is dropped")
    }
}

/// The last ref to an actor owns values of the user's, such as its mailbox or the function of a
/// mapped ref. Their `Drop` must not run on the network thread, which is where exports end.
impl<M> Drop for TypedTarget<M> {
    fn drop(&mut self) {
        if is_network_thread()
            && let Ok(runtime) = Handle::try_current()
        {
            let actor = self.0.take();
            runtime.spawn_blocking(move || drop(actor));
        }
    }
}

/// Makes `actor` reachable from other nodes, and returns the name by which they refer to it.
pub fn export<M: RemoteMessage>(actor: &ActorRef<M>, resolver: Arc<dyn RefResolver>) -> WireRef {
    if let Some(wire_ref) = actor.0.wire_ref() {
        return wire_ref.clone();
    }
    // The `TypedTarget` keeps the allocation alive, so its address is not reused while the export
    // exists.
    let key = Arc::as_ptr(&actor.0).addr();
    resolver.export(key, Arc::new(TypedTarget::new(actor.clone())))
}

/// Turns a panic in `map`, a priority function or a routing rule into an error, so that only the
/// message that caused it is lost.
fn error_from_panic(panic: Box<dyn std::any::Any + Send>) -> DeliveryError {
    DeliveryError::before_delivery(ErrorKind::Failed).because(Failure::from_panic(panic))
}

impl<M: RemoteMessage> LocalTarget for TypedTarget<M> {
    fn lifecycle(&self) -> &dyn ActorControl {
        self.actor().0.actor_handle()
    }

    fn actor_handle(&self) -> Option<&dyn ActorHandle> {
        Some(self.actor().0.actor_handle())
    }

    fn load(&self) -> usize {
        self.actor().0.load()
    }

    fn watch_load(&self, watcher: &Weak<dyn LoadWatcher>) -> bool {
        self.actor().0.watch_load(watcher)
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
        let read = |serialized| decode(serialized, ask, resolver);
        deliver(serialized, ask, metadata, read, |envelope| self.actor().0.send(envelope))
    }
}

/// Implements [`LocalTarget::deliver`] for a target that decodes messages with `read`, and passes
/// them to `send`.
#[inline]
pub fn deliver<'a, 'b, M: Send + 'static>(
    serialized: SerializedMessage<&'b [u8]>,
    ask: usize,
    metadata: Arc<Metadata>,
    read: impl FnOnce(SerializedMessage<&'b [u8]>) -> Result<M, DeliveryError>,
    send: impl FnOnce(Envelope<M>) -> SendProgress<'a, M>,
) -> Result<Option<BoxFuture<'a, Result<(), DeliveryError>>>, DeliveryError> {
    let metadata = match SerializedAsks::new(&serialized.reply_channels, serialized.body.len()) {
        Some(asks) => metadata.with_asks(asks),
        None => metadata,
    };
    let envelope = Envelope { message: read(serialized)?, ask, metadata: Some(metadata) };
    match catch_unwind(AssertUnwindSafe(|| send(envelope))).map_err(error_from_panic)? {
        SendProgress::Done(sent) => sent.map(|()| None).map_err(|rejected| rejected.discard()),
        SendProgress::Waiting(waiting) => Ok(Some(Box::pin(async {
            let sent = AssertUnwindSafe(waiting).catch_unwind().await.map_err(error_from_panic)?;
            sent.map_err(|rejected| rejected.discard())
        }))),
    }
}
