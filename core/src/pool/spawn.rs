//! Spawning whatever props or a group describe.

use std::sync::Arc;

use super::keeper::{Event, Keeper};
use super::{Blueprint, Group};
use crate::actor::{Actor, Context, Parent, Props, Supervision};
use crate::config::Block;
use crate::error::SpawnError;
use crate::reference::ActorRef;
use crate::routing::{Abilities, Command, Plan, PlannedRoutees, Router, Spread, Table, rule_for};
use crate::sync::Lock;

impl Parent {
    pub(crate) fn spawn<A: Actor>(
        &self,
        name: &str,
        props: Props<A>,
    ) -> Result<ActorRef<A::Message>, SpawnError> {
        match props.options().and_then(|options| options.router.as_ref()) {
            Some(router) => self.spawn_pool(name, self.plan(name, router)?, Blueprint::new(props)),
            None => self.spawn_plain(name, props, None),
        }
    }

    /// What `router` comes to under the name `name`.
    pub fn plan(&self, name: &str, router: &Router) -> Result<Plan, SpawnError> {
        let path = self.path_of(name)?;
        self.services.settings.plan(&path, router).map_err(|why| SpawnError::config(&path, why))
    }

    /// As `plan`, for a node. A router that comes from the code spans the cluster.
    pub fn cluster_plan(&self, name: &str, router: &Router) -> Result<Plan, SpawnError> {
        let entry = self.services.settings.deployment(&self.path_of(name)?);
        let is_coded = router.routing.is_some() && entry.is_none_or(|entry| entry.plan.is_none());
        let spread = router.spread.clone().or(is_coded.then(Spread::default));
        self.plan(name, &Router { spread, ..router.clone() })
    }

    /// Spawns a local router whose routees, if it is a pool, come from `blueprint`.
    pub fn spawn_pool<M: Send + 'static>(
        &self,
        name: &str,
        plan: Plan,
        blueprint: Blueprint<M>,
    ) -> Result<ActorRef<M>, SpawnError> {
        self.spawn_local(name, plan, &blueprint.abilities.clone(), Some(blueprint), Vec::new())
    }

    /// The plan of `group` and what it can do with messages, if it spans the cluster.
    pub fn cluster_group<M: Send + 'static>(
        &self,
        name: &str,
        group: &Group<M>,
    ) -> Result<Option<(Plan, Abilities<M>)>, SpawnError> {
        let plan = self.cluster_plan(name, &group.router)?;
        let has_paths = matches!(&plan.routees, PlannedRoutees::Group(paths) if !paths.is_empty());
        Ok((has_paths && plan.spread.is_some()).then(|| (plan, group.abilities.clone())))
    }

    pub(crate) fn spawn_group<M: Send + 'static>(
        &self,
        name: &str,
        group: Group<M>,
    ) -> Result<ActorRef<M>, SpawnError> {
        let plan = self.plan(name, &group.router)?;
        if let PlannedRoutees::Pool(_) = plan.routees {
            let why = "its router is a pool, which needs Props; a group needs routees.paths";
            return Err(SpawnError::config(&self.path_of(name)?, why));
        }
        self.spawn_local(name, plan, &group.abilities, None, group.refs)
    }

    fn spawn_local<M: Send + 'static>(
        &self,
        name: &str,
        plan: Plan,
        abilities: &Abilities<M>,
        blueprint: Option<Blueprint<M>>,
        refs: Vec<ActorRef<M>>,
    ) -> Result<ActorRef<M>, SpawnError> {
        let path = self.path_of(name)?;
        if plan.spread.is_some() {
            let why = "its router spans the cluster: use Node::spawn_kind or Node::spawn_group";
            return Err(SpawnError::config(&path, why));
        }
        let keeper = |table, children| Keeper::new(table, (path, children), blueprint, refs);
        self.spawn_router(name, plan, abilities, Event::Command, keeper)
    }

    /// Spawns a router. `keeper` is given its table and the place under it, and returns the actor
    /// that fills the table. The router lives as long as that actor.
    pub fn spawn_router<M: Send + 'static, K: Actor>(
        &self,
        name: &str,
        plan: Plan,
        abilities: &Abilities<M>,
        command: fn(Command<M>) -> K::Message,
        keeper: impl FnOnce(Arc<Table<M>>, Parent) -> Result<K, SpawnError>,
    ) -> Result<ActorRef<M>, SpawnError> {
        let (services, path) = (&self.services, self.path_of(name)?);
        let rules = &services.settings.extensions.rules;
        let (entry, none) = (services.settings.deployment(&path), Block::default());
        let entry = entry.map_or(&none, |entry| &entry.block);
        let rule = rule_for(&plan.strategy, abilities, rules, entry, services.next_seed());
        let rule = rule.map_err(|why| SpawnError::config(&path, why))?;
        let mut unborn = self.conceive_internal(path);
        let commands = (unborn.actor_ref().map(command), unborn.as_parent().family);
        let table =
            Arc::new(Table::new(plan, rule, abilities, commands, services.dead_letters.clone()));
        let router = ActorRef(table.clone());
        unborn.name(self, table.clone())?;
        let keeper = Lock::new(Some(keeper(table, unborn.as_parent())?));
        let once =
            move || keeper.lock().take().expect("a keeper escalates, so it is made only once");
        unborn.start(Props::new(once).with_supervision(Supervision::escalate()));
        Ok(router)
    }
}

impl<A: Actor> Context<A> {
    /// Spawns a child, or a router if `props` has one.
    ///
    /// # Errors
    /// As [`ActorSystem::spawn`](crate::ActorSystem::spawn).
    pub fn spawn<C: Actor>(
        &mut self,
        name: &str,
        props: Props<C>,
    ) -> Result<ActorRef<C::Message>, SpawnError> {
        self.supervised_family();
        Parent::of(self).spawn(name, props)
    }

    /// Spawns a group as a child.
    ///
    /// # Errors
    /// As [`ActorSystem::spawn`](crate::ActorSystem::spawn).
    pub fn spawn_group<M: Send + 'static>(
        &mut self,
        name: &str,
        group: Group<M>,
    ) -> Result<ActorRef<M>, SpawnError> {
        Parent::of(self).spawn_group(name, group)
    }
}
