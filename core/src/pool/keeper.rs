//! The actor that keeps a local router's list of routees true.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use super::Blueprint;
use crate::actor::{Actor, Context, Parent, PoolOf};
use crate::error::{Failure, SpawnError};
use crate::mailbox::Team;
use crate::reference::{ActorRef, Recipient};
use crate::routing::{Change, Command, PlannedRoutees, Strategy, Table};

/// How often a group looks for routees at paths where there is none.
const SEARCH_PERIOD: Duration = Duration::from_millis(100);

pub(super) enum Event<M> {
    Command(Command<M>),
    Gone(ActorRef<M>),
    Search,
    Publish,
}

#[derive(Hash, PartialEq, Eq)]
enum Timer {
    Review,
    Search,
}

pub(super) struct Keeper<M: Send + 'static> {
    table: Arc<Table<M>>,
    /// The router's path, and the place under it.
    path: Arc<str>,
    children: Parent,
    /// `None` for a group.
    blueprint: Option<Blueprint<M>>,
    team: Option<Team>,
    /// A group's paths.
    paths: Vec<String>,
    /// In the order in which they came.
    routees: BTreeMap<u64, Routee<M>>,
    numbers: HashMap<ActorRef<M>, u64>,
    last_number: u64,
    /// Routees up to this number are watched.
    watched: u64,
    /// A `Publish` is on its way, so that many routees ending at once cost one new list.
    will_publish: bool,
}

struct Routee<M> {
    actor: ActorRef<M>,
    is_child: bool,
}

impl<M: Send + 'static> Keeper<M> {
    /// Fills `table` at once, so that the router works as soon as it is spawned.
    pub(super) fn new(
        table: Arc<Table<M>>,
        (path, children): (Arc<str>, Parent),
        blueprint: Option<Blueprint<M>>,
        refs: Vec<ActorRef<M>>,
    ) -> Result<Self, SpawnError> {
        let plan = table.plan().clone();
        let mut keeper = Self {
            table,
            path,
            children,
            blueprint,
            team: (plan.strategy == Strategy::Balancing).then(Team::default),
            paths: Vec::new(),
            routees: BTreeMap::new(),
            numbers: HashMap::new(),
            last_number: 0,
            watched: 0,
            will_publish: false,
        };
        refs.into_iter().for_each(|actor| keeper.add(actor, false));
        match &plan.routees {
            PlannedRoutees::Pool(size) => keeper.resize(plan.clamp(*size))?,
            PlannedRoutees::Group(paths) => {
                (keeper.paths, keeper.blueprint) = (paths.clone(), None)
            }
        }
        keeper.search();
        keeper.publish();
        Ok(keeper)
    }

    fn add(&mut self, actor: ActorRef<M>, is_child: bool) {
        if !self.numbers.contains_key(&actor) {
            self.last_number += 1;
            self.numbers.insert(actor.clone(), self.last_number);
            self.routees.insert(self.last_number, Routee { actor, is_child });
        }
    }

    /// Whether a message to `actor` could come back to this router, and go round for ever.
    fn leads_back(&self, actor: &ActorRef<M>) -> bool {
        actor.0.passes_through(self.table.control().id())
    }

    fn remove(&mut self, actor: &ActorRef<M>) -> Option<Routee<M>> {
        self.routees.remove(&self.numbers.remove(actor)?)
    }

    fn publish(&self) {
        self.table.set(self.routees.values().map(|routee| routee.actor.clone()).collect());
    }

    /// Stops those that the pool created, once nobody picks them any more.
    fn dismiss(&self, leaving: impl IntoIterator<Item = Routee<M>>) {
        self.publish();
        for routee in leaving.into_iter().filter(|routee| routee.is_child) {
            routee.actor.stop();
        }
    }

    fn resize(&mut self, size: usize) -> Result<(), SpawnError> {
        let Some(blueprint) = self.blueprint.clone() else { return Ok(()) };
        // Their notices may still be on the way.
        self.routees.retain(|_, routee| routee.actor.0.control().is_open());
        self.numbers.retain(|_, number| self.routees.contains_key(number));
        while self.routees.len() < size {
            let pool = PoolOf { path: &self.path, team: self.team.as_ref() };
            let name = (self.last_number + 1).to_string();
            let routee = (blueprint.spawn)(&self.children, &name, pool)?;
            self.add(routee, true);
        }
        let surplus: Vec<_> = self.routees.values().skip(size).map(|it| it.actor.clone()).collect();
        let leaving: Vec<_> = surplus.iter().filter_map(|actor| self.remove(actor)).collect();
        self.dismiss(leaving);
        Ok(())
    }

    /// Adds the actors that are at the group's paths, and says whether any is missing.
    fn search(&mut self) -> bool {
        let root = self.children.services.root.clone();
        let find = |path: &String| root.find(path).filter(|it| it.control().is_open())?.typed();
        let find = |path| find(path).filter(|actor| !self.leads_back(actor));
        let found: Vec<Option<ActorRef<M>>> = self.paths.iter().map(find).collect();
        let is_missing = found.iter().any(Option::is_none);
        found.into_iter().flatten().for_each(|actor| self.add(actor, false));
        is_missing
    }

    fn change(&mut self, change: Change<M>) -> Result<usize, String> {
        match change {
            Change::Resize(_) if self.blueprint.is_none() => {
                return Err("a group has no size to set".into());
            }
            Change::Resize(size) => {
                self.resize(self.table.plan().clamp(size)).map_err(|error| error.to_string())?;
            }
            Change::Add(actor) if self.leads_back(&actor) => {
                return Err(format!("{actor} leads back to it"));
            }
            Change::Add(actor) => self.add(actor, false),
            Change::Remove(actor) => {
                self.paths.retain(|path| path != actor.path());
                let leaving = self.remove(&actor);
                self.dismiss(leaving);
            }
        }
        self.publish();
        Ok(self.routees.len())
    }

    fn refresh(&mut self, ctx: &mut Context<Self>) {
        if self.search() {
            ctx.after(Timer::Search, SEARCH_PERIOD, Event::Search);
        }
        self.publish();
        let is_spent = self.blueprint.is_some() && self.table.plan().resizer.is_none();
        if is_spent && self.routees.is_empty() {
            ctx.stop();
        }
    }

    fn watch_newcomers(&mut self, ctx: &mut Context<Self>) {
        for (_, routee) in self.routees.range(self.watched + 1..) {
            let actor = routee.actor.clone();
            ctx.watch(&routee.actor, |_| Event::Gone(actor));
        }
        self.watched = self.last_number;
    }
}

impl<M: Send + 'static> Actor for Keeper<M> {
    type Message = Event<M>;

    async fn started(&mut self, ctx: &mut Context<Self>) -> Result<(), Failure> {
        ctx.supervised_family();
        if let Some(period) = self.table.review_period() {
            ctx.every(Timer::Review, period, || Event::Command(Command::Review));
        }
        self.handle(Event::Search, ctx).await
    }

    async fn handle(&mut self, event: Event<M>, ctx: &mut Context<Self>) -> Result<(), Failure> {
        match event {
            Event::Command(Command::Change(change, reply)) => reply.send(self.change(change)),
            Event::Command(Command::Review) => {
                self.table.reviewed_size().map(|size| self.resize(size)).transpose()?;
            }
            Event::Gone(actor) => {
                if self.remove(&actor).is_some() && !std::mem::replace(&mut self.will_publish, true)
                {
                    ctx.pipe(async { Event::Publish });
                }
            }
            Event::Search | Event::Publish => {
                self.will_publish = false;
                self.refresh(ctx);
            }
        }
        self.watch_newcomers(ctx);
        Ok(())
    }
}

/// Not in the `stopped` hook, which a keeper that is aborted or never started does not run.
impl<M: Send + 'static> Drop for Keeper<M> {
    fn drop(&mut self) {
        self.table.set(Vec::new());
    }
}
