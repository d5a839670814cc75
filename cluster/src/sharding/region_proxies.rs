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

/// The most entity types and singletons of a node. This limit keeps the shard table within one
/// message.
const MAX_TYPES: usize = 256;

/// The region proxy of each entity type and singleton, by name.
pub(super) struct RegionProxies {
    pub(super) context: Arc<ShardingContext>,
    regions: Lock<BTreeMap<String, Arc<RegionProxy>>>,
}

impl RegionProxies {
    pub(super) fn new(context: ShardingContext) -> Self {
        Self { context: Arc::new(context), regions: Lock::default() }
    }

    /// Returns the region proxy for `name`, and creates it if there is none. It fails if `name` is
    /// in use with another message type or number of shards, or if there are too many types.
    pub(super) fn get_or_create(
        &self,
        name: &str,
        message: &'static str,
        shards: u16,
    ) -> Result<Arc<RegionProxy>, String> {
        let spec = EntityTypeSpec { name: name.to_owned(), message: message.to_owned(), shards };
        let mut regions = self.regions.lock();
        match regions.get(name) {
            Some(region) if region.spec == spec => Ok(region.clone()),
            Some(region) => {
                let what = if region.spec.shards == 1 { "a singleton" } else { "an entity type" };
                Err(format!("{name:?} is {what} that takes {:?}", region.message_name))
            }
            None if regions.len() >= MAX_TYPES => {
                Err(format!("a node has at most {MAX_TYPES} entity types and singletons"))
            }
            None => {
                let region = Arc::new(RegionProxy::new(spec, message, self.context.clone()));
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
        const MALFORMED: &str = "the ref of an entity is malformed";
        // The path of an entity's ref is `/TYPE/ID`, and its export id is the number of shards.
        let shards = match u16::try_from(wire.export) {
            Ok(shards @ (1 | SHARDS)) => shards,
            _ => return Err(MALFORMED.into()),
        };
        let path = wire.path.strip_prefix('/').ok_or(MALFORMED)?;
        let (name, id) = path.split_once('/').ok_or(MALFORMED)?;
        let region = self.get_or_create(name, message, shards)?;
        Ok(Arc::new(EntityRef::new(&region, EntityOp::Deliver, id)))
    }
}
