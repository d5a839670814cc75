//! What stands behind the ref of an entity.

use std::fmt;
use std::marker::PhantomData;
use std::sync::{Arc, OnceLock};

use airside_core::internal::actors::{ActorHandle, ActorId, Lifecycle, StopMode};
use airside_core::internal::delivery::DeliveryError;
use airside_core::internal::routing::stable_hash;
use airside_core::internal::runtime::TaskSpawner;
use airside_core::internal::util::Observable;
use airside_core::internal::wire::{
    RemoteTarget, SendMetadata, SerializedMessage, WireRef, proxied,
};
use airside_core::{ActorRef, ErrorKind, RemoteMessage, StopReason};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::time::timeout;

use super::entity_header::{self, EntityOp, MAX_ID};
use super::ingress::StopEntity;
use super::region_proxy::RegionProxy;
use super::shard_proxy::ShardProxy;
use super::shard_proxy_task::ShardProxyTask;

/// The entities of one type, wherever in the cluster they run. Clones are cheap.
pub struct Entities<M> {
    region: Arc<RegionProxy>,
    message: PhantomData<fn(M)>,
}

impl<M: RemoteMessage> Entities<M> {
    pub(super) fn new(region: Arc<RegionProxy>) -> Self {
        Self { region, message: PhantomData }
    }

    /// The entity `id`, which is any text of up to 1,024 bytes. The ref of a longer id refuses
    /// every message as [`TooLarge`](ErrorKind::TooLarge).
    ///
    /// The ref follows the entity through passivation and moves, and can be sent to any node that
    /// has a list of voters. Stopping it ends the present instance; the next message starts another.
    pub fn get(&self, id: &str) -> ActorRef<M> {
        EntityRef::new(&self.region, EntityOp::Deliver, id).typed()
    }

    /// The name of the type.
    pub fn name(&self) -> &str {
        &self.region.spec.name
    }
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

pub(super) struct EntityRef {
    region: Arc<RegionProxy>,
    shard_proxy: Arc<ShardProxy>,
    path: Arc<str>,
    /// `None` if the id is too long.
    header: Option<Vec<u8>>,
    wire: OnceLock<WireRef>,
    /// How the instance ended that was last stopped through this ref.
    outcome: OnceLock<Arc<Observable<Option<StopReason>>>>,
}

impl EntityRef {
    pub(super) fn new(region: &Arc<RegionProxy>, op: EntityOp, id: &str) -> Self {
        Self {
            shard_proxy: ShardProxyTask::shard_proxy(
                region,
                entity_header::shard_of(id, region.spec.shards),
            ),
            path: ["/", &region.spec.name, "/", id].concat().into(),
            header: entity_header::write(op, id),
            region: region.clone(),
            wire: OnceLock::new(),
            outcome: OnceLock::new(),
        }
    }

    fn typed<M: RemoteMessage>(self) -> ActorRef<M> {
        let resolver = self.region.context.cluster.resolver();
        proxied(Arc::new(self), resolver)
    }

    fn check_id(&self) -> Result<(), DeliveryError> {
        let error = || DeliveryError::before_delivery(ErrorKind::TooLarge);
        let too_long = || error().because(format_args!("an id has at most {MAX_ID} bytes"));
        self.header.as_ref().map(drop).ok_or_else(too_long)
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
        // An entity may wait for room that only it can make.
        let patience = self.region.context.settings.owner_timeout;
        Box::pin(async move {
            let offered =
                timeout(patience, self.shard_proxy.send_when_room(serialized, send_metadata)).await;
            offered.unwrap_or(Err(DeliveryError::before_delivery(ErrorKind::Full)))
        })
    }

    fn load(&self) -> usize {
        0
    }

    /// It names no node. The export is the number of shards.
    fn wire_ref(&self) -> &WireRef {
        self.wire.get_or_init(|| WireRef {
            address: String::new(),
            incarnation: 0,
            export: self.region.spec.shards.into(),
            path: self.path.to_string(),
            message: self.region.message.to_owned(),
        })
    }
}

impl Lifecycle for EntityRef {
    fn path(&self) -> &Arc<str> {
        &self.path
    }

    fn is_open(&self) -> bool {
        true
    }

    fn stop(&self, how: StopMode) {
        let outcome = self.outcome.get_or_init(Arc::default).clone();
        outcome.update(Option::take);
        let id = &self.path[self.region.spec.name.len() + 2..];
        let op: ActorRef<StopEntity> = Self::new(&self.region, EntityOp::Stop, id).typed();
        let patience = 2 * self.region.context.settings.owner_timeout;
        let mut dismissing = Box::pin(async move {
            let kill = how != StopMode::Stop;
            let reason = match op.ask(|reply| StopEntity { kill, reply }, patience).await {
                Ok(()) if kill => StopReason::Killed,
                Ok(()) => StopReason::Stopped,
                Err(_) => StopReason::NodeLost,
            };
            outcome.update(|outcome| *outcome = Some(reason));
        });
        // The first poll sends it, so that it is in line with the caller's messages.
        let task_spawner = &self.region.context.task_spawner;
        let _timers = if let TaskSpawner::Tokio(runtime) = task_spawner {
            Some(runtime.enter())
        } else {
            None
        };
        if dismissing.as_mut().now_or_never().is_none() {
            task_spawner.spawn(dismissing);
        }
    }

    fn terminated(&self) -> BoxFuture<'_, StopReason> {
        Box::pin(self.outcome.get_or_init(Arc::default).until(Clone::clone))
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
}
