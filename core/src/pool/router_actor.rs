//! The actor that keeps a local router's list of routees true.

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

pub(super) enum RouterEvent<M> {
    Command(RouterCommand<M>),
    Terminated(ActorRef<M>),
    Search,
    Publish,
}

#[derive(Hash, PartialEq, Eq)]
enum RouterTimer {
    Search,
}

pub(super) struct RouterActor<M: Send + 'static> {
    publisher: RouteePublisher<M>,
    /// The router's path, and the place under it.
    path: Arc<str>,
    children: Spawner,
    /// `None` for a group.
    routee_factory: Option<RouteeFactory<M>>,
    shared_mailbox: Option<SharedMailbox>,
    /// A group's paths.
    paths: Vec<String>,
    /// In the order in which they came.
    routees: BTreeMap<u64, RouteeEntry<M>>,
    numbers: HashMap<ActorRef<M>, u64>,
    last_number: u64,
    /// Routees up to this number are watched.
    watched: u64,
}

struct RouteeEntry<M> {
    actor: ActorRef<M>,
    is_child: bool,
}

impl<M: Send + 'static> RouterActor<M> {
    /// Fills `table` at once, so that the router works as soon as it is spawned.
    pub(super) fn new(
        publisher: RouteePublisher<M>,
        path: Arc<str>,
        children: Spawner,
        routee_factory: Option<RouteeFactory<M>>,
        refs: Vec<ActorRef<M>>,
    ) -> Result<Self, SpawnError> {
        let router_config = publisher.config().clone();
        let mut router_actor = Self {
            publisher,
            path,
            children,
            routee_factory,
            shared_mailbox: (router_config.strategy == Strategy::Balancing)
                .then(SharedMailbox::default),
            paths: Vec::new(),
            routees: BTreeMap::new(),
            numbers: HashMap::new(),
            last_number: 0,
            watched: 0,
        };
        refs.into_iter().for_each(|actor| router_actor.add(actor, false));
        match &router_config.routees {
            RouteeSource::Pool(size) => router_actor.resize(router_config.clamp(*size))?,
            RouteeSource::Group(paths) => {
                (router_actor.paths, router_actor.routee_factory) = (paths.clone(), None)
            }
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

    /// Whether a message to `actor` could come back to this router, and go round for ever.
    fn leads_back(&self, actor: &ActorRef<M>) -> bool {
        actor.0.passes_through(self.publisher.router().actor_handle().id())
    }

    fn remove(&mut self, actor: &ActorRef<M>) -> Option<RouteeEntry<M>> {
        self.routees.remove(&self.numbers.remove(actor)?)
    }

    fn publish(&self) {
        self.publisher.publish(self.routees.values().map(|routee| routee.actor.clone()).collect());
    }

    /// Stops those that the pool created, once nobody picks them any more.
    fn stop_routees(&self, leaving: impl IntoIterator<Item = RouteeEntry<M>>) {
        self.publish();
        for routee in leaving.into_iter().filter(|routee| routee.is_child) {
            routee.actor.stop();
        }
    }

    fn resize(&mut self, size: usize) -> Result<(), SpawnError> {
        let Some(routee_factory) = self.routee_factory.clone() else { return Ok(()) };
        // Their notices may still be on the way.
        self.routees.retain(|_, routee| routee.actor.0.actor_handle().is_open());
        self.numbers.retain(|_, number| self.routees.contains_key(number));
        while self.routees.len() < size {
            let pool =
                ParentPool { path: &self.path, shared_mailbox: self.shared_mailbox.as_ref() };
            let name = (self.last_number + 1).to_string();
            let routee = (routee_factory.spawn)(&self.children, &name, pool)?;
            self.add(routee, true);
        }
        let surplus: Vec<_> = self.routees.values().skip(size).map(|it| it.actor.clone()).collect();
        let leaving: Vec<_> = surplus.iter().filter_map(|actor| self.remove(actor)).collect();
        self.stop_routees(leaving);
        Ok(())
    }

    /// Adds the actors that are at the group's paths, and says whether any is missing.
    fn search(&mut self) -> bool {
        let root = self.children.system.root.clone();
        let find = |path: &String| root.find(path).filter(|it| it.local_actor().is_open())?.typed();
        let find = |path| find(path).filter(|actor| !self.leads_back(actor));
        let found: Vec<Option<ActorRef<M>>> = self.paths.iter().map(find).collect();
        let is_missing = found.iter().any(Option::is_none);
        found.into_iter().flatten().for_each(|actor| self.add(actor, false));
        is_missing
    }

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

    fn refresh(&mut self, ctx: &mut Context<Self>) {
        if self.search() {
            ctx.after(RouterTimer::Search, SEARCH_PERIOD, RouterEvent::Search);
        }
        self.publish();
        let is_spent = self.routee_factory.is_some() && self.publisher.config().resizer.is_none();
        if is_spent && self.routees.is_empty() {
            ctx.stop();
        }
    }

    fn watch_new_routees(&mut self, ctx: &mut Context<Self>) {
        for (_, routee) in self.routees.range(self.watched + 1..) {
            let actor = routee.actor.clone();
            ctx.watch(&routee.actor, |_| RouterEvent::Terminated(actor));
        }
        self.watched = self.last_number;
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
                self.publisher.reviewed_size().map(|size| self.resize(size)).transpose()?;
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
