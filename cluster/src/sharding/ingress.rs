//! Where one node's messages enter a shard.

use std::sync::Arc;

use airside_core::internal::actors::{ActorHandle, Lifecycle, StopMode};
use airside_core::internal::delivery::{
    DeliveryError, Envelope, Metadata, SendProgress, recipient,
};
use airside_core::internal::runtime::TaskSpawner;
use airside_core::internal::util::Observable;
use airside_core::internal::wire::{LocalTarget, RefResolver, SerializedMessage, decode, deliver};
use airside_core::{Codec, ErrorKind, RemoteMessage, ReplyTo, StopReason};
use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};

use super::entity_header::{self, EntityOp};
use super::shard::Shard;

/// How many instances of an entity are tried for one message. Each instance may fail at once.
const MAX_ATTEMPTS: u8 = 4;

/// Stops the current instance of an entity. The reply is sent when that instance has terminated.
/// The field names are wire format.
#[derive(Serialize, Deserialize)]
pub(super) struct StopEntity {
    pub(super) kill: bool,
    pub(super) reply: ReplyTo<()>,
}

impl RemoteMessage for StopEntity {
    const NAME: &'static str = "airside.dismissal";
    const CODEC: Codec = Codec::Cbor;
}

/// The target to which one node sends its messages for a shard. The sender closes it by stopping
/// it, like an actor.
pub(super) struct ShardIngress<M> {
    shard: Arc<Shard<M>>,
    path: Arc<str>,
    task_spawner: TaskSpawner,
    is_closed: Observable<bool>,
}

impl<M: RemoteMessage> ShardIngress<M> {
    pub(super) fn new(shard: Arc<Shard<M>>, path: Arc<str>, task_spawner: TaskSpawner) -> Self {
        Self { shard, path, task_spawner, is_closed: Observable::default() }
    }

    /// Sends `envelope` to the entity `id`. If the instance has begun to stop since it was looked
    /// up, the next instance is tried, up to `attempts` instances in all.
    #[inline]
    fn send(&self, id: &str, envelope: Envelope<M>, attempts: u8) -> SendProgress<'_, M> {
        let actor = match self.shard.get_or_start_entity(id) {
            Ok(actor) => actor,
            Err(error) => return SendProgress::Done(Err(envelope.reject(error))),
        };
        let Err(rejected) = recipient(&actor).tell(envelope) else {
            return SendProgress::Done(Ok(()));
        };
        let id = id.to_owned();
        SendProgress::Waiting(Box::pin(async move {
            let sent = match rejected.retry() {
                Ok(envelope) => recipient(&actor).send(envelope).finish().await,
                Err(rejected) => Err(rejected),
            };
            match sent {
                Err(rejected) if attempts > 1 => {
                    let envelope = rejected.reroute()?;
                    // An actor's mailbox closes a moment before the actor counts as stopping. Stop
                    // it here, so that the next attempt does not find the same instance.
                    actor.stop();
                    self.send(&id, envelope, attempts - 1).finish().await
                }
                sent => sent,
            }
        }))
    }

    fn stop_entity(&self, id: &str, request: StopEntity) {
        let StopEntity { kill, reply } = request;
        let Some(actor) = self.shard.existing_entity(id) else { return reply.send(()) };
        let terminated = if kill { actor.kill() } else { actor.stop() };
        self.task_spawner.spawn(async {
            terminated.await;
            reply.send(());
        });
    }
}

impl<M: RemoteMessage> LocalTarget for ShardIngress<M> {
    fn lifecycle(&self) -> &dyn Lifecycle {
        self
    }

    fn actor_handle(&self) -> Option<&dyn ActorHandle> {
        None
    }

    fn load(&self) -> usize {
        0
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
        let Some((op, id, body)) = entity_header::read(serialized.body) else {
            let error =
                DeliveryError::before_delivery(ErrorKind::Decode).because("it names no entity");
            serialized.fail(ask, &error);
            return Err(error);
        };
        let serialized = SerializedMessage { body, ..serialized };
        match op {
            EntityOp::Deliver => deliver(serialized, ask, metadata, resolver, |envelope| {
                self.send(id, envelope, MAX_ATTEMPTS)
            }),
            EntityOp::Stop => {
                self.stop_entity(id, decode(serialized, ask, resolver)?);
                Ok(None)
            }
        }
    }
}

impl<M: RemoteMessage> Lifecycle for ShardIngress<M> {
    fn path(&self) -> &Arc<str> {
        &self.path
    }

    fn is_open(&self) -> bool {
        !self.is_closed.read(|is_closed| *is_closed)
    }

    fn stop(&self, _: StopMode) {
        self.is_closed.update(|is_closed| *is_closed = true);
    }

    fn terminated(&self) -> BoxFuture<'_, StopReason> {
        Box::pin(self.is_closed.until(|is_closed| is_closed.then_some(StopReason::Stopped)))
    }
}
