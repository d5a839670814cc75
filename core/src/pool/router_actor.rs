//! The actor that keeps a local router's list of routees up to date.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use super::{RouteeFactory, RouteePublisher};
use crate::actor::{Actor, Context, ParentPool, Spawner};
use crate::error::{Failure, SpawnError};
use crate::mailbox::SharedMailbox;
use crate::reference::{ActorRef, Recipient};
use crate::routing::{RouteeChange, RouteeSource, RouterCommand, Strategy};

/// How often a group looks for routees at paths where there is none.
const SEARCH_PERIOD: Duration = Duration::from_millis(100);

/// The messages of a [`RouterActor`].
pub(super) enum RouterEvent<M> {
    Command(RouterCommand<M>),
    /// This routee has terminated.
    Terminated(ActorRef<M>),
    /// It is time to look for actors at the group's paths.
    Search,
    /// Routees have terminated, so the list must be published again.
    Publish,
}

/// The keys of a [`RouterActor`]'s timers.
#[derive(Hash, PartialEq, Eq)]
enum RouterTimer {
    Search,
}

/// The actor that owns and watches the routees of a local pool or group.
pub(super) struct RouterActor<M: Send + 'static> {
    publisher: RouteePublisher<M>,
    /// The router's path.
    path: Arc<str>,
    /// Spawns routees as children of the router.
    child_spawner: Spawner,
    /// The factory of a pool. A group has none.
    routee_factory: Option<RouteeFactory<M>>,
    /// The mailbox that the routees of a balancing pool share.
    shared_mailbox: Option<SharedMailbox>,
    /// The paths at which a group looks for routees.
    paths: Vec<String>,
    /// The routees by number. They are numbered in the order in which they were added.
    routees: BTreeMap<u64, RouteeEntry<M>>,
    /// The number of each routee in `routees`.
    numbers: HashMap<ActorRef<M>, u64>,
    last_number: u64,
    /// Routees up to this number are watched.
    watched_up_to: u64,
}

/// One routee of a local router.
struct RouteeEntry<M> {
    actor: ActorRef<M>,
    /// True if the pool spawned this routee, and so must stop it when it is removed.
    is_child: bool,
}

impl<M: Send + 'static> RouterActor<M> {
    /// Creates the actor and publishes its first routees, so that the router works as soon as it is
    /// spawned.
    pub(super) fn new(
        publisher: RouteePublisher<M>,
        path: Arc<str>,
        child_spawner: Spawner,
        routee_factory: Option<RouteeFactory<M>>,
        refs: Vec<ActorRef<M>>,
    ) -> Result<Self, SpawnError> {
        let router_config = publisher.config().clone();
        let mut router_actor = Self {
            publisher,
            path,
            child_spawner,
            routee_factory,
            shared_mailbox: (router_config.strategy == Strategy::Balancing)
                .then(SharedMailbox::default),
            paths: Vec::new(),
            routees: BTreeMap::new(),
            numbers: HashMap::new(),
            last_number: 0,
            watched_up_to: 0,
        };
        for actor in refs {
            router_actor.add(actor, false);
        }
        match &router_config.routees {
            RouteeSource::Pool(size) => router_actor.resize(router_config.clamp(*size))?,
            RouteeSource::Group(paths) => {
                router_actor.paths = paths.clone();
                router_actor.routee_factory = None;
            }
            RouteeSource::Key(_) => unreachable!("a group of a key spans the cluster"),
        }
        router_actor.search();
        router_actor.publish();
        Ok(router_actor)
    }

    fn add(&mut self, actor: ActorRef<M>, is_child: bool) {
        if !self.numbers.contains_key(&actor) {
            self.last_number += 1;
            self.numbers.insert(actor.clone(), self.last_number);
            self.routees.insert(self.last_number, RouteeEntry { actor, is_child });
        }
    }

    /// Returns whether a message to `actor` could come back to this router, and so loop forever.
    fn leads_back(&self, actor: &ActorRef<M>) -> bool {
        actor.0.passes_through(self.publisher.router().actor_handle().id())
    }

    fn remove(&mut self, actor: &ActorRef<M>) -> Option<RouteeEntry<M>> {
        let number = self.numbers.remove(actor)?;
        self.routees.remove(&number)
    }

    fn publish(&self) {
        debug_assert_eq!(self.routees.len(), self.numbers.len(), "each routee has one number");
        self.publisher.publish(self.routees.values().map(|routee| routee.actor.clone()).collect());
    }

    /// Stops the removed routees that the pool spawned. The list is published first, so that
    /// senders no longer pick them.
    fn stop_routees(&self, leaving: impl IntoIterator<Item = RouteeEntry<M>>) {
        self.publish();
        for routee in leaving.into_iter().filter(|routee| routee.is_child) {
            routee.actor.0.actor_handle().stop(self.child_spawner.routee_stop_mode());
        }
    }

    fn resize(&mut self, size: usize) -> Result<(), SpawnError> {
        let Some(routee_factory) = self.routee_factory.clone() else { return Ok(()) };
        // Stopped routees must not count, even if their `Terminated` has not arrived yet.
        self.routees.retain(|_, routee| routee.actor.0.actor_handle().is_open());
        self.numbers.retain(|_, number| self.routees.contains_key(number));
        while self.routees.len() < size {
            let pool =
                ParentPool { path: &self.path, shared_mailbox: self.shared_mailbox.as_ref() };
            let name = (self.last_number + 1).to_string();
            let routee = (routee_factory.spawn)(&self.child_spawner, &name, pool)?;
            self.add(routee, true);
        }
        let surplus: Vec<_> =
            self.routees.values().skip(size).map(|routee| routee.actor.clone()).collect();
        let leaving: Vec<_> = surplus.iter().filter_map(|actor| self.remove(actor)).collect();
        self.stop_routees(leaving);
        Ok(())
    }

    /// Adds the actors that are at the group's paths. Returns true if any path has no such actor.
    fn search(&mut self) -> bool {
        let found: Vec<_> = self.paths.iter().map(|path| self.find_routee(path)).collect();
        let is_missing = found.iter().any(Option::is_none);
        for actor in found.into_iter().flatten() {
            self.add(actor, false);
        }
        is_missing
    }

    /// Returns the actor at `path`, if it accepts messages of type `M` and does not lead back here.
    fn find_routee(&self, path: &str) -> Option<ActorRef<M>> {
        let actor = self.child_spawner.system.root.find(path)?;
        if !actor.local_actor().is_open() {
            return None;
        }
        actor.typed().filter(|actor| !self.leads_back(actor))
    }

    /// Applies `change`, and returns the new number of routees or the reason why it failed.
    fn change(&mut self, change: RouteeChange<M>) -> Result<usize, String> {
        match change {
            RouteeChange::Resize(_) if self.routee_factory.is_none() => {
                return Err("a group has no size to set".into());
            }
            RouteeChange::Resize(size) => {
                self.resize(self.publisher.config().clamp(size))
                    .map_err(|error| error.to_string())?;
            }
            RouteeChange::Add(actor) if self.leads_back(&actor) => {
                return Err(format!("{actor} leads back to it"));
            }
            RouteeChange::Add(actor) => self.add(actor, false),
            RouteeChange::Remove(actor) => {
                self.paths.retain(|path| path != actor.path());
                let leaving = self.remove(&actor);
                self.stop_routees(leaving);
            }
        }
        self.publish();
        Ok(self.routees.len())
    }

    /// Searches the group's paths and publishes the routees. A pool that has lost its last routee
    /// stops, unless it has a resizer, which will spawn new routees.
    fn refresh(&mut self, ctx: &mut Context<Self>) {
        if self.search() {
            ctx.after(RouterTimer::Search, SEARCH_PERIOD, RouterEvent::Search);
        }
        self.publish();
        let is_fixed_pool =
            self.routee_factory.is_some() && self.publisher.config().resizer.is_none();
        if is_fixed_pool && self.routees.is_empty() {
            ctx.stop();
        }
    }

    fn watch_new_routees(&mut self, ctx: &mut Context<Self>) {
        for (_, routee) in self.routees.range(self.watched_up_to + 1..) {
            let actor = routee.actor.clone();
            ctx.watch(&routee.actor, |_| RouterEvent::Terminated(actor));
        }
        self.watched_up_to = self.last_number;
    }
}

impl<M: Send + 'static> Actor for RouterActor<M> {
    type Message = RouterEvent<M>;

    async fn started(&mut self, ctx: &mut Context<Self>) -> Result<(), Failure> {
        ctx.supervise_children();
        self.publisher.start_resizer_timer(ctx, RouterEvent::Command);
        self.handle(RouterEvent::Search, ctx).await
    }

    async fn handle(
        &mut self,
        event: RouterEvent<M>,
        ctx: &mut Context<Self>,
    ) -> Result<(), Failure> {
        match event {
            RouterEvent::Command(RouterCommand::Change(change, reply)) => {
                reply.send(self.change(change))
            }
            RouterEvent::Command(RouterCommand::Review) => {
                if let Some(size) = self.publisher.reviewed_size() {
                    self.resize(size)?;
                }
            }
            RouterEvent::Terminated(actor) => {
                if self.remove(&actor).is_some() && self.publisher.schedule_update() {
                    ctx.pipe(async { RouterEvent::Publish });
                }
            }
            RouterEvent::Search | RouterEvent::Publish => {
                self.publisher.begin_update();
                self.refresh(ctx);
            }
        }
        self.watch_new_routees(ctx);
        Ok(())
    }
}
