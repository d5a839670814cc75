//! The code that the router actors of local routers, cluster pools and cluster groups share.

use std::mem;
use std::sync::Arc;

use crate::actor::{Actor, Context};
use crate::reference::ActorRef;
use crate::routing::{RouterCommand, RouterConfig, RouterState};

/// A router actor's access to its router. Dropping it leaves the router without routees, which
/// also covers a router actor that is aborted or never started, and so runs no `stopped` hook.
pub struct RouteePublisher<M: Send + 'static> {
    router: Arc<RouterState<M>>,
    is_update_scheduled: bool,
}

/// The key of the timer that consults the resizer.
#[derive(Hash, PartialEq, Eq)]
struct ResizerTimer;

impl<M: Send + 'static> RouteePublisher<M> {
    pub(super) fn new(router: Arc<RouterState<M>>) -> Self {
        Self { router, is_update_scheduled: false }
    }

    pub(super) fn router(&self) -> &RouterState<M> {
        &self.router
    }

    /// Returns the router's config.
    pub fn config(&self) -> &RouterConfig {
        self.router.router_config()
    }

    /// Replaces the routees that senders pick from.
    pub fn publish(&self, routees: Vec<ActorRef<M>>) {
        self.router.set_routees(routees);
    }

    /// Records why routees are missing, for the errors of senders and of `routees_ready`.
    pub fn set_shortfall(&self, why: Option<String>) {
        *self.router.shortfall.lock() = why;
    }

    /// Sends the router actor a [`RouterCommand::Review`] regularly, if the router has a resizer.
    pub fn start_resizer_timer<A: Actor>(
        &self,
        ctx: &mut Context<A>,
        to_message: fn(RouterCommand<M>) -> A::Message,
    ) {
        if let Some(period) = self.router.review_period() {
            ctx.every(ResizerTimer, period, move || to_message(RouterCommand::Review));
        }
    }

    /// Returns the size that the resizer wants now, if the router has one.
    pub fn reviewed_size(&self) -> Option<usize> {
        self.router.reviewed_size()
    }

    /// Returns true if the router actor must send itself a message to update the routees, and
    /// false if such a message is already on its way. So a burst of events costs one update.
    pub fn schedule_update(&mut self) -> bool {
        !mem::replace(&mut self.is_update_scheduled, true)
    }

    /// Records that the scheduled update has begun, so that the next event schedules another.
    pub fn begin_update(&mut self) {
        self.is_update_scheduled = false;
    }
}

impl<M: Send + 'static> Drop for RouteePublisher<M> {
    fn drop(&mut self) {
        self.publish(Vec::new());
    }
}
