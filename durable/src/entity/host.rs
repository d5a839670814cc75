//! Hosting a durable type on a node, through the hooks of its shards.

use std::sync::Arc;
use std::time::Duration;

use airside_cluster::{
    DurableHosting, Entities, Entity, EntityProps, LocalEntities, ShardHooks, Sharding,
};
use airside_core::internal::actors::spawn_config_error;
use airside_core::{SpawnError, Supervision};
use futures_util::future::BoxFuture;

use super::actor::DurableActor;
use super::definition::shard_count;
use super::input::Input;
use super::props::DurableOptions;
use super::{Durable, DurableProps};
use crate::limits::check_type_name;
use crate::runtime::DurableRuntime;
use crate::shard::HostedType;

/// Each failure uses up a message, and stored messages have their own backoff. So a restart need not
/// wait, and the entity's other messages are not held up.
const SUPERVISION: Supervision =
    Supervision::restart().with_limit(u32::MAX).with_backoff(Duration::ZERO, Duration::ZERO);

/// What the entities of one type on one node share.
pub(super) struct TypeHost<D: Durable> {
    pub(super) runtime: Arc<DurableRuntime>,
    pub(super) hosted: Arc<HostedType>,
    pub(super) entities: Entities<D::Message>,
    pub(super) factory: Arc<dyn Fn() -> D + Send + Sync>,
    pub(super) handler_timeout: Option<Duration>,
}

/// Returns the entities of the type `D`, without hosting them.
pub(super) fn entity_refs<D: Durable>(
    sharding: &Sharding,
) -> Result<Entities<D::Message>, SpawnError> {
    check_type_name(D::NAME).map_err(|why| spawn_config_error(&format!("/{}", D::NAME), why))?;
    sharding.durable_refs(D::NAME, shard_count::<D>())
}

/// Offers to host the type `D`, and returns its entities.
pub(super) fn host<D: Durable>(
    runtime: &Arc<DurableRuntime>,
    props: DurableProps<D>,
) -> Result<Entities<D::Message>, SpawnError> {
    let DurableProps { factory, options } = props;
    let DurableOptions { roles, dispatcher, idle_timeout, handler_timeout, event_retention } =
        options;
    let entities = entity_refs::<D>(runtime.sharding())?;
    let hosted =
        Arc::new(HostedType::new(D::NAME.into(), event_retention, runtime.settings.max_attempts));
    let host = Arc::new(TypeHost {
        runtime: runtime.clone(),
        hosted: hosted.clone(),
        entities: entities.clone(),
        factory,
        handler_timeout,
    });

    let hosting = DurableHosting {
        shards: shard_count::<D>(),
        hooks: host.clone(),
        agreement: runtime.agreement.clone(),
    };
    let new_actor = move |entity: Entity| {
        std::future::ready(Ok(DurableActor::new(host.clone(), entity.id().into())))
    };
    let mut props =
        EntityProps::new(new_actor).map_props(|props| props.with_supervision(SUPERVISION));
    for role in roles {
        props = props.with_role(role);
    }
    if let Some(dispatcher) = dispatcher {
        props = props.with_dispatcher(dispatcher);
    }
    if let Some(timeout) = idle_timeout {
        props = props.with_idle_timeout(timeout);
    }
    runtime.sharding().host_durable(D::NAME, props, hosting)?;
    runtime.add_type(hosted)?;
    Ok(entities)
}

impl<D: Durable> ShardHooks<Input<D::Message>> for TypeHost<D> {
    /// This does not wait for the claim. The entities do, so that their asks can say why it is late.
    fn start(
        &self,
        shard: u16,
        fence: u64,
        entities: LocalEntities<Input<D::Message>>,
    ) -> BoxFuture<'_, ()> {
        let deliver = Box::new(move |id: &str, token| entities.tell(id, Input::Stored(token)));
        self.runtime.unclaimed.push(self.hosted.add_shard(shard, fence, deliver));
        Box::pin(async {})
    }

    fn stop(&self, shard: u16, _: u64) -> BoxFuture<'_, ()> {
        let removal = RemoveOnDrop { hosted: &self.hosted, shard };
        Box::pin(async move {
            if let Some(owned) = self.hosted.shard(shard) {
                owned.flush().await;
            }
            drop(removal);
        })
    }
}

/// Removes a shard even if its stop hook is cancelled.
struct RemoveOnDrop<'a> {
    hosted: &'a HostedType,
    shard: u16,
}

impl Drop for RemoveOnDrop<'_> {
    fn drop(&mut self) {
        self.hosted.remove_shard(self.shard);
    }
}
