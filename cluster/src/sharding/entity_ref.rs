//! Refs to entities.

use std::fmt;
use std::marker::PhantomData;
use std::sync::{Arc, OnceLock};

use airside_core::internal::actors::{ActorControl, ActorHandle, ActorId, StopMode};
use airside_core::internal::delivery::DeliveryError;
use airside_core::internal::routing::stable_hash;
use airside_core::internal::runtime::TaskSpawner;
use airside_core::internal::util::{Observable, deadline_after};
use airside_core::internal::wire::{
    RemoteTarget, SendMetadata, SerializedMessage, WireRef, proxied,
};
use airside_core::{ActorRef, ErrorKind, RemoteMessage, StopReason};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::time::timeout_at;

use super::entity_header::{self, EntityOp, MAX_ID};
use super::protocol::StopEntity;
use super::region_proxy::RegionProxy;
use super::sender_task::SenderTask;
use super::shard_proxy::{ShardProxy, ask_deadline};

/// The entities of one type, wherever in the cluster they run. Clones are cheap.
#[doc(alias = "sharding")]
#[doc(alias = "grain")]
#[doc(alias = "virtual actor")]
pub struct Entities<M> {
    region: Arc<RegionProxy>,
    message: PhantomData<fn(M)>,
}

impl<M: RemoteMessage> Entities<M> {
    pub(super) fn new(region: Arc<RegionProxy>) -> Self {
        Self { region, message: PhantomData }
    }

    /// Returns a ref to the entity `id`, which is any text of up to 1,024 bytes. The ref of a
    /// longer id refuses every message as [`TooLarge`](ErrorKind::TooLarge).
    ///
    /// The ref stays valid when the entity is passivated or moves, and it can be sent to any node
    /// that has a list of voters. Stopping the ref stops the current instance of the entity, and
    /// the next message starts a new instance. The entity's depth is unknown to the ref, whose
    /// [`depth`](ActorRef::depth) is always 0.
    pub fn get(&self, id: &str) -> ActorRef<M> {
        EntityRef::new(&self.region, EntityOp::Deliver, id).into_actor_ref()
    }

    /// Returns the name of the entity type.
    pub fn name(&self) -> &str {
        &self.region.spec.name
    }
}

/// Returns a ref to the entity `id`, whose messages carry `once`. That identifies one request, so
/// that a durable entity can apply it only once.
pub fn once_ref<M: RemoteMessage>(entities: &Entities<M>, id: &str, once: &[u8]) -> ActorRef<M> {
    let len = u8::try_from(once.len()).expect("a request is identified by a few hashes");
    let mut entity = EntityRef::new(&entities.region, EntityOp::DeliverOnce, id);
    if let Some(header) = &mut entity.header {
        header.push(len);
        header.extend_from_slice(once);
    }
    entity.into_actor_ref()
}

impl<M> Clone for Entities<M> {
    fn clone(&self) -> Self {
        Self { region: self.region.clone(), message: PhantomData }
    }
}

impl<M> fmt::Debug for Entities<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Entities").field(&self.region.spec.name).finish()
    }
}

/// The target behind an entity's `ActorRef`. It sends each message to the proxy of the entity's
/// shard, with a header that names the entity.
pub(super) struct EntityRef {
    region: Arc<RegionProxy>,
    shard_proxy: Arc<ShardProxy>,
    path: Arc<str>,
    op: EntityOp,
    /// The encoded entity header, or `None` if the id is too long.
    header: Option<Vec<u8>>,
    wire: OnceLock<WireRef>,
    /// The result of the last stop through this ref. It holds `None` until that stop has finished.
    stop_reason: OnceLock<Arc<Observable<Option<StopReason>>>>,
}

impl EntityRef {
    pub(super) fn new(region: &Arc<RegionProxy>, op: EntityOp, id: &str) -> Self {
        let shard = entity_header::shard_of(id, region.spec.shards);
        Self {
            shard_proxy: SenderTask::shard_proxy(region, shard),
            path: ["/", &region.spec.name, "/", id].concat().into(),
            op,
            header: entity_header::write(op, id),
            region: region.clone(),
            wire: OnceLock::new(),
            stop_reason: OnceLock::new(),
        }
    }

    fn into_actor_ref<M: RemoteMessage>(self) -> ActorRef<M> {
        let resolver = self.region.context.cluster.resolver();
        proxied(Arc::new(self), resolver)
    }

    fn check_id(&self) -> Result<(), DeliveryError> {
        if self.header.is_some() {
            return Ok(());
        }
        let error = DeliveryError::before_delivery(ErrorKind::TooLarge);
        Err(error.because(format_args!("an id has at most {MAX_ID} bytes")))
    }
}

impl RemoteTarget for EntityRef {
    fn body_prefix(&self) -> &[u8] {
        self.header.as_deref().unwrap_or_default()
    }

    fn try_send(
        &self,
        serialized: &SerializedMessage,
        send_metadata: &SendMetadata,
    ) -> Result<(), DeliveryError> {
        self.check_id()?;
        self.shard_proxy.try_send(serialized, send_metadata)
    }

    fn send_when_room<'a>(
        &'a self,
        serialized: &'a SerializedMessage,
        send_metadata: &'a SendMetadata,
    ) -> BoxFuture<'a, Result<(), DeliveryError>> {
        // The wait needs a timeout, because an entity may wait for room that only it can make.
        let limit = deadline_after(self.region.context.settings.owner_timeout);
        // An ask times out here, so that its error can say why the shard has no room.
        let (deadline, kind) = match ask_deadline(serialized, send_metadata) {
            Some(deadline) if deadline < limit => (deadline, ErrorKind::Timeout),
            _ => (limit, ErrorKind::Full),
        };
        Box::pin(async move {
            let sending = self.shard_proxy.send_when_room(serialized, send_metadata);
            let sent = timeout_at(deadline, sending).await;
            sent.unwrap_or_else(|_| Err(self.shard_proxy.no_room_error(kind)))
        })
    }

    fn load(&self) -> usize {
        0
    }

    /// The wire form of an entity's ref names no node. Its export id holds the number of shards.
    fn wire_ref(&self) -> &WireRef {
        self.wire.get_or_init(|| WireRef {
            address: String::new(),
            incarnation: 0,
            export: self.region.spec.shards.into(),
            path: self.path.to_string(),
            message: self.region.message_name.to_owned(),
        })
    }
}

impl ActorControl for EntityRef {
    fn path(&self) -> &Arc<str> {
        &self.path
    }

    fn is_open(&self) -> bool {
        true
    }

    fn stop(&self, mode: StopMode) {
        let stop_reason = self.stop_reason.get_or_init(Arc::default).clone();
        stop_reason.update(|stop_reason| *stop_reason = None);
        // The path is `/TYPE/ID`.
        let id = &self.path[self.region.spec.name.len() + 2..];
        let stopper: ActorRef<StopEntity> =
            Self::new(&self.region, EntityOp::Stop, id).into_actor_ref();
        let ask_timeout = 2 * self.region.context.settings.owner_timeout;
        let mut stopping = Box::pin(async move {
            let kill = mode.kills();
            let reason = match stopper.ask(|reply| StopEntity { kill, reply }, ask_timeout).await {
                Ok(()) if kill => StopReason::Killed,
                Ok(()) => StopReason::Stopped,
                Err(_) => StopReason::NodeLost,
            };
            stop_reason.update(|stop_reason| *stop_reason = Some(reason));
        });
        // The first poll sends the request. It happens here, so that the request keeps its place
        // among the caller's messages. The ask sets a timer, so the poll needs a tokio runtime.
        let task_spawner = &self.region.context.task_spawner;
        let _runtime_guard = if let TaskSpawner::Tokio(runtime) = task_spawner {
            Some(runtime.enter())
        } else {
            None
        };
        if stopping.as_mut().now_or_never().is_none() {
            task_spawner.spawn(stopping);
        }
    }

    fn terminated(&self) -> BoxFuture<'_, StopReason> {
        Box::pin(self.stop_reason.get_or_init(Arc::default).until(Clone::clone))
    }
}

impl ActorHandle for EntityRef {
    fn id(&self) -> ActorId {
        ActorId {
            issuer: stable_hash(self.path.as_bytes()),
            serial: stable_hash(self.body_prefix()),
        }
    }

    fn node(&self) -> Option<&str> {
        None
    }

    fn names_entity(&self, instance: &dyn ActorHandle) -> bool {
        let this_node = &self.region.context.cluster.network.id().address;
        // An entity may ask itself to stop, because its shard answers that request.
        self.op != EntityOp::Stop
            && *instance.path() == self.path
            && instance.node() == Some(&this_node.to_string())
    }
}
