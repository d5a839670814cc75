//! One entity type, as a node sends to it.

use std::sync::{Arc, OnceLock};

use airside_core::internal::{DeadLetters, Observed, Runner};

use super::route::Route;
use crate::quorum::{Offer, Tenancy};
use crate::settings::EntitySettings;
use crate::site::Site;

/// What all the regions and hosts of a node share.
pub(super) struct Surroundings {
    pub(super) site: Site,
    pub(super) tenancy: Arc<Tenancy>,
    pub(super) settings: EntitySettings,
    /// The default executor, since messages for this node's entities are decoded on it.
    pub(super) runner: Runner,
    pub(super) dead_letters: Arc<DeadLetters>,
    pub(super) max_message: usize,
    /// Set when the node has stopped its actors. Routes then send what they have, and end.
    pub(super) is_closing: Observed<bool>,
}

pub(super) struct Region {
    pub(super) shape: Offer,
    /// The `message` of `shape`.
    pub(super) message: &'static str,
    pub(super) surroundings: Arc<Surroundings>,
    routes: Box<[OnceLock<Arc<Route>>]>,
}

impl Region {
    pub(super) fn new(
        shape: Offer,
        message: &'static str,
        surroundings: Arc<Surroundings>,
    ) -> Self {
        let routes = (0..shape.shards).map(|_| OnceLock::new()).collect();
        Self { shape, message, surroundings, routes }
    }

    /// The route to `shard`. If it is new, it is also given to `start`.
    pub(super) fn route(&self, shard: u16, start: impl FnOnce(Arc<Route>)) -> Arc<Route> {
        let route = self.routes[usize::from(shard)].get_or_init(|| {
            let Surroundings { settings, max_message, .. } = &*self.surroundings;
            let route = Arc::new(Route::new(settings.shard_buffer, *max_message));
            start(route.clone());
            route
        });
        route.clone()
    }

    pub(super) fn routes(&self) -> impl Iterator<Item = &Arc<Route>> {
        self.routes.iter().filter_map(OnceLock::get)
    }
}
