//! One entity type, as a node sends to it.

use std::sync::{Arc, OnceLock};

use airside_core::internal::delivery::DeadLetters;
use airside_core::internal::runtime::TaskSpawner;
use airside_core::internal::util::Observable;

use super::shard_proxy::ShardProxy;
use crate::context::ClusterContext;
use crate::quorum::{EntityTypeSpec, OwnershipState};
use crate::settings::EntitySettings;

/// What all the regions and hosts of a node share.
pub(super) struct ShardingContext {
    pub(super) cluster: ClusterContext,
    pub(super) ownership_state: Arc<OwnershipState>,
    pub(super) settings: EntitySettings,
    /// The default executor, since messages for this node's entities are decoded on it.
    pub(super) task_spawner: TaskSpawner,
    pub(super) dead_letters: Arc<DeadLetters>,
    pub(super) max_message: usize,
    /// Set when the node has stopped its actors. Routes then send what they have, and end.
    pub(super) is_closing: Observable<bool>,
}

pub(super) struct RegionProxy {
    pub(super) spec: EntityTypeSpec,
    /// The `message` of `spec`.
    pub(super) message: &'static str,
    pub(super) context: Arc<ShardingContext>,
    shard_proxies: Box<[OnceLock<Arc<ShardProxy>>]>,
}

impl RegionProxy {
    pub(super) fn new(
        spec: EntityTypeSpec,
        message: &'static str,
        context: Arc<ShardingContext>,
    ) -> Self {
        let shard_proxies = (0..spec.shards).map(|_| OnceLock::new()).collect();
        Self { spec, message, context, shard_proxies }
    }

    /// The route to `shard`. If it is new, it is also given to `start`.
    pub(super) fn shard_proxy(
        &self,
        shard: u16,
        start: impl FnOnce(Arc<ShardProxy>),
    ) -> Arc<ShardProxy> {
        let route = self.shard_proxies[usize::from(shard)].get_or_init(|| {
            let ShardingContext { settings, max_message, .. } = &*self.context;
            let route = Arc::new(ShardProxy::new(settings.shard_buffer, *max_message));
            start(route.clone());
            route
        });
        route.clone()
    }

    pub(super) fn shard_proxies(&self) -> impl Iterator<Item = &Arc<ShardProxy>> {
        self.shard_proxies.iter().filter_map(OnceLock::get)
    }
}
