//! The sender's side of one entity type.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use airside_core::internal::delivery::{DeadLetters, DeliveryError};
use airside_core::internal::runtime::TaskSpawner;
use airside_core::internal::util::{LogThrottle, Observable};

use super::backlog::ParkedBytes;
use super::entity_header;
use super::shard_proxy::ShardProxy;
use crate::context::ClusterContext;
use crate::quorum::{EntityTypeSpec, OwnershipState};
use crate::settings::ShardingSettings;

/// What all the shard regions and region proxies of a node share.
pub(super) struct ShardingContext {
    pub(super) cluster: ClusterContext,
    pub(super) ownership_state: Arc<OwnershipState>,
    pub(super) settings: ShardingSettings,
    /// This spawns on the default executor, because its tasks decode the buffered messages for
    /// this node's entities.
    pub(super) task_spawner: TaskSpawner,
    pub(super) dead_letters: Arc<DeadLetters>,
    pub(super) max_message: usize,
    /// The length of the quorum's leases.
    pub(super) lease: Duration,
    pub(super) parked_bytes: ParkedBytes,
    pub(super) stuck_warnings: LogThrottle,
    /// This is set when the node has stopped its actors. Each shard proxy then sends its buffered
    /// messages and closes.
    pub(super) is_closing: Observable<bool>,
}

/// The shard proxies of one entity type. Each is created when it is first used.
pub(super) struct RegionProxy {
    pub(super) spec: EntityTypeSpec,
    /// The same text as `spec.message`, with a static lifetime.
    pub(super) message_name: &'static str,
    pub(super) context: Arc<ShardingContext>,
    shard_proxies: Box<[OnceLock<Arc<ShardProxy>>]>,
}

impl RegionProxy {
    pub(super) fn new(
        spec: EntityTypeSpec,
        message_name: &'static str,
        context: Arc<ShardingContext>,
    ) -> Self {
        let shard_proxies = (0..spec.shards).map(|_| OnceLock::new()).collect();
        Self { spec, message_name, context, shard_proxies }
    }

    /// Returns the proxy for `shard`. If this call creates the proxy, it also passes it to `start`.
    pub(super) fn shard_proxy(
        &self,
        shard: u16,
        start: impl FnOnce(Arc<ShardProxy>),
    ) -> Arc<ShardProxy> {
        let proxy = self.shard_proxies[usize::from(shard)].get_or_init(|| {
            let ShardingContext { settings, max_message, .. } = &*self.context;
            let proxy =
                Arc::new(ShardProxy::new(&self.spec.name, settings.shard_buffer, *max_message));
            start(proxy.clone());
            proxy
        });
        proxy.clone()
    }

    pub(super) fn shard_proxies(&self) -> impl Iterator<Item = &Arc<ShardProxy>> {
        self.shard_proxies.iter().filter_map(OnceLock::get)
    }

    /// Records a dead letter for the entity that the header of `body` names.
    pub(super) fn record_dead_letter(&self, body: &[u8], error: &DeliveryError) {
        let id = entity_header::read(body).map_or("", |(_, id, _)| id);
        let path = format!("/{}/{id}", self.spec.name);
        self.context.dead_letters.record(&path.into(), self.message_name, error);
    }
}
