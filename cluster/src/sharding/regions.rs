//! The entity types that a node sends to.

use std::collections::BTreeMap;
use std::sync::Arc;

use airside_core::internal::{Lock, Proxy, WireRef};
use airside_remote::Unplaced;

use super::entity_ref::EntityRef;
use super::preamble::{Errand, SHARDS};
use super::region::{Region, Surroundings};
use super::route::Route;
use crate::quorum::Offer;

/// The most entity types and singletons of a node. The table has to fit into one message.
const MAX_TYPES: usize = 256;

pub(super) struct Regions {
    pub(super) surroundings: Arc<Surroundings>,
    regions: Lock<BTreeMap<String, Arc<Region>>>,
}

impl Regions {
    pub(super) fn new(surroundings: Surroundings) -> Self {
        Self { surroundings: Arc::new(surroundings), regions: Lock::default() }
    }

    /// The region of `name`, or why there can be none with that message and that many shards.
    pub(super) fn open(
        &self,
        name: &str,
        message: &'static str,
        shards: u16,
    ) -> Result<Arc<Region>, String> {
        let shape = Offer { name: name.to_owned(), message: message.to_owned(), shards };
        let mut regions = self.regions.lock();
        match regions.get(name) {
            Some(region) if region.shape == shape => Ok(region.clone()),
            Some(region) => {
                let what = if region.shape.shards == 1 { "a singleton" } else { "an entity type" };
                Err(format!("{name:?} is {what} that takes {:?}", region.message))
            }
            None if regions.len() >= MAX_TYPES => {
                Err(format!("a node has at most {MAX_TYPES} entity types and singletons"))
            }
            None => {
                let region = Arc::new(Region::new(shape, message, self.surroundings.clone()));
                Ok(regions.entry(name.to_owned()).or_insert(region).clone())
            }
        }
    }

    pub(super) fn routes(&self) -> Vec<Arc<Route>> {
        self.regions.lock().values().flat_map(|region| region.routes()).cloned().collect()
    }
}

impl Unplaced for Regions {
    fn resolve(&self, wire: &WireRef, message: &'static str) -> Result<Arc<dyn Proxy>, String> {
        let shards = u16::try_from(wire.export).ok().filter(|it| [1, SHARDS].contains(it));
        let parts = wire.path.strip_prefix('/').and_then(|path| path.split_once('/'));
        let ((name, id), shards) = parts.zip(shards).ok_or("the ref of an entity is malformed")?;
        Ok(Arc::new(EntityRef::new(&self.open(name, message, shards)?, Errand::Deliver, id)))
    }
}
