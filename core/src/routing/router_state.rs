//! The state of a running router: its rule and its current routees.

use std::any::Any;
use std::mem;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use arc_swap::ArcSwap;
use tokio::sync::Notify;

use super::rule::RouteeList;
use super::{MessageOps, Resizer, RouterCommand, RouterConfig, Rule};
use crate::actor_registry::{AnyActor, Children};
use crate::dead_letters::DeadLetters;
use crate::reference::{ActorRef, LoadWatchers, LocalActor, Recipient};
use crate::sync::Lock;

/// A router whose routees include routers holds this lock while it checks for cycles and replaces
/// its list, so that two routers cannot add each other at the same time.
///
/// The lock guards no data. It is global because a cycle may span several actor systems.
static CYCLE_CHECK: Mutex<()> = Mutex::new(());

/// The recipient behind a router's ref.
///
/// Routees are picked on the sender's thread. The router actor only replaces the list of routees.
pub(crate) struct RouterState<M> {
    /// The children of the router actor.
    children: Arc<Children>,
    pub(super) list: ArcSwap<RouteeList<M>>,
    /// Wakes its waiters each time that `list` is replaced.
    pub(super) changed: Notify,
    /// Why a cluster router has fewer routees than it should, if it knows.
    pub(crate) shortfall: Lock<Option<String>>,
    /// The watchers to wake when `list` is replaced, because they do not watch the new routees.
    pub(super) load_watchers: Lock<LoadWatchers>,
    pub(super) router_actor: ActorRef<RouterCommand<M>>,
    router_config: RouterConfig,
    pub(super) rule: Box<dyn Rule>,
    pub(super) clone: Option<fn(&M) -> M>,
    pub(super) dead_letters: Arc<DeadLetters>,
    /// How many messages were routed. They are counted only if there is a resizer.
    routed: AtomicU64,
    /// True while a [`RouterCommand::Review`] is on its way, so that no second one is sent.
    review_requested: AtomicBool,
}

impl<M: Send + 'static> RouterState<M> {
    /// Creates a router that has no routees yet.
    pub(crate) fn new(
        router_config: RouterConfig,
        rule: Box<dyn Rule>,
        message_ops: &MessageOps<M>,
        router_actor: ActorRef<RouterCommand<M>>,
        children: Arc<Children>,
        dead_letters: Arc<DeadLetters>,
    ) -> Self {
        Self {
            list: ArcSwap::from_pointee(RouteeList::new(Vec::new(), router_config.virtual_nodes)),
            changed: Notify::new(),
            shortfall: Lock::default(),
            load_watchers: Lock::default(),
            router_actor,
            children,
            router_config,
            rule,
            clone: message_ops.clone,
            dead_letters,
            routed: AtomicU64::new(0),
            review_requested: AtomicBool::new(false),
        }
    }

    pub(crate) fn router_config(&self) -> &RouterConfig {
        &self.router_config
    }

    /// Replaces the routees. A routee from which a message could come back here is left out.
    pub(crate) fn set_routees(&self, mut routees: Vec<ActorRef<M>>) {
        // Only a router reports that a message to it passes through its own id.
        let is_router =
            |routee: &ActorRef<M>| routee.0.passes_through(routee.0.actor_handle().id());
        let cycle_guard =
            if routees.iter().any(is_router) { Some(CYCLE_CHECK.lock()) } else { None };
        if cycle_guard.is_some() {
            routees.retain(|routee| !routee.0.passes_through(self.actor_handle().id()));
        }
        if self.list.load().refs != routees {
            for routee in &routees {
                if let Some(status) = routee.0.actor_handle().routee_status() {
                    status.subscribe_load();
                }
            }
            self.list.store(Arc::new(RouteeList::new(routees, self.router_config.virtual_nodes)));
            drop(cycle_guard);
            self.changed.notify_waiters();
            let load_watchers = mem::take(&mut *self.load_watchers.lock());
            load_watchers.wake();
        }
    }

    /// Returns how often the router actor should review the size on a timer, if there is a resizer.
    pub(crate) fn review_period(&self) -> Option<Duration> {
        self.router_config.resizer.as_ref().map(|_| Resizer::IDLE_REVIEW)
    }

    /// Returns the size that the resizer wants now, if there is a resizer.
    pub(crate) fn reviewed_size(&self) -> Option<usize> {
        self.review_requested.store(false, Relaxed);
        let resizer = self.router_config.resizer.as_ref()?;
        Some(resizer.size_for(self.list.load().refs.iter().map(ActorRef::depth)))
    }

    /// Counts a message, and requests a review of the size every `messages_per_resize` messages.
    pub(super) fn count_message(&self) {
        let Some(resizer) = &self.router_config.resizer else { return };
        let routed = self.routed.fetch_add(1, Relaxed) + 1;
        if routed.is_multiple_of(resizer.messages_per_resize)
            && !self.review_requested.swap(true, Relaxed)
        {
            // The error is ignored, because a router actor that has stopped has no pool to resize.
            let _ = self.router_actor.tell(RouterCommand::Review);
        }
    }
}

impl<M: Send + 'static> AnyActor for RouterState<M> {
    fn local_actor(&self) -> &dyn LocalActor {
        self.actor_handle().as_local().expect("a router actor runs on the node of its router")
    }

    fn children(&self) -> Option<Arc<Children>> {
        Some(self.children.clone())
    }

    fn put_ref(self: Arc<Self>, out: &mut dyn Any) {
        if let Some(out) = out.downcast_mut::<Option<ActorRef<M>>>() {
            *out = Some(ActorRef(self));
        }
    }
}
