//! The entity types that a node sends to.

use std::collections::BTreeMap;
use std::sync::Arc;

use airside_core::internal::util::Lock;
use airside_core::internal::wire::{RemoteTarget, WireRef};
use airside_remote::EntityRefResolver;

use super::entity_header::{EntityOp, SHARDS};
use super::entity_ref::EntityRef;
use super::region_proxy::{RegionProxy, ShardingContext};
use super::shard_proxy::ShardProxy;
use crate::quorum::EntityTypeSpec;

/// The most entity types and singletons of a node. The table has to fit into one message.
const MAX_TYPES: usize = 256;

pub(super) struct RegionProxies {
    pub(super) context: Arc<ShardingContext>,
    regions: Lock<BTreeMap<String, Arc<RegionProxy>>>,
}

impl RegionProxies {
    pub(super) fn new(context: ShardingContext) -> Self {
        Self { context: Arc::new(context), regions: Lock::default() }
    }

    /// The region of `name`, or why there can be none with that message and that many shards.
    pub(super) fn open(
        &self,
        name: &str,
        message: &'static str,
        shards: u16,
    ) -> Result<Arc<RegionProxy>, String> {
        let shape = EntityTypeSpec { name: name.to_owned(), message: message.to_owned(), shards };
        let mut regions = self.regions.lock();
        match regions.get(name) {
            Some(region) if region.spec == shape => Ok(region.clone()),
            Some(region) => {
                let what = if region.spec.shards == 1 { "a singleton" } else { "an entity type" };
                Err(format!("{name:?} is {what} that takes {:?}", region.message))
            }
            None if regions.len() >= MAX_TYPES => {
                Err(format!("a node has at most {MAX_TYPES} entity types and singletons"))
            }
            None => {
                let region = Arc::new(RegionProxy::new(shape, message, self.context.clone()));
                Ok(regions.entry(name.to_owned()).or_insert(region).clone())
            }
        }
    }

    pub(super) fn shard_proxies(&self) -> Vec<Arc<ShardProxy>> {
        self.regions.lock().values().flat_map(|region| region.shard_proxies()).cloned().collect()
    }
}

impl EntityRefResolver for RegionProxies {
    fn resolve(
        &self,
        wire: &WireRef,
        message: &'static str,
    ) -> Result<Arc<dyn RemoteTarget>, String> {
        let shards = u16::try_from(wire.export).ok().filter(|it| [1, SHARDS].contains(it));
        let parts = wire.path.strip_prefix('/').and_then(|path| path.split_once('/'));
        let ((name, id), shards) = parts.zip(shards).ok_or("the ref of an entity is malformed")?;
        Ok(Arc::new(EntityRef::new(&self.open(name, message, shards)?, EntityOp::Deliver, id)))
    }
}
