//! Spawning whatever props or a group describe.

use std::sync::Arc;

use super::router_actor::{RouterActor, RouterEvent};
use super::{RouteeFactory, RouteePublisher};
use crate::actor::{Actor, Props, Spawner, Supervision};
use crate::config::ConfigBlock;
use crate::error::SpawnError;
use crate::reference::ActorRef;
use crate::routing::{
    Group, MessageOps, RouteeSource, Router, RouterCommand, RouterConfig, RouterState, Spread,
    rule_for,
};
use crate::sync::Lock;

impl Spawner {
    pub(crate) fn spawn<A: Actor>(
        &self,
        name: &str,
        props: Props<A>,
    ) -> Result<ActorRef<A::Message>, SpawnError> {
        match props.options().and_then(|options| options.router.as_ref()) {
            Some(router) => {
                self.spawn_pool(name, self.router_config(name, router)?, RouteeFactory::new(props))
            }
            None => self.spawn_plain(name, props, None),
        }
    }

    /// What `router` comes to under the name `name`.
    pub fn router_config(&self, name: &str, router: &Router) -> Result<RouterConfig, SpawnError> {
        let path = self.path_of(name)?;
        self.system
            .settings
            .router_config(&path, router)
            .map_err(|why| SpawnError::config(&path, why))
    }

    /// As `router_config`, for a node. A router that comes from the code spans the cluster.
    pub fn cluster_router_config(
        &self,
        name: &str,
        router: &Router,
    ) -> Result<RouterConfig, SpawnError> {
        let entry = self.system.settings.deployment(&self.path_of(name)?);
        let is_coded =
            router.routing.is_some() && entry.is_none_or(|entry| entry.router_config.is_none());
        let spread = router.spread.clone().or(is_coded.then(Spread::default));
        self.router_config(name, &Router { spread, ..router.clone() })
    }

    /// Spawns a local router whose routees, if it is a pool, come from `routee_factory`.
    pub fn spawn_pool<M: Send + 'static>(
        &self,
        name: &str,
        router_config: RouterConfig,
        routee_factory: RouteeFactory<M>,
    ) -> Result<ActorRef<M>, SpawnError> {
        self.spawn_local(
            name,
            router_config,
            &routee_factory.message_ops.clone(),
            Some(routee_factory),
            Vec::new(),
        )
    }

    /// The plan of `group` and what it can do with messages, if it spans the cluster.
    pub fn cluster_group<M: Send + 'static>(
        &self,
        name: &str,
        group: &Group<M>,
    ) -> Result<Option<(RouterConfig, MessageOps<M>)>, SpawnError> {
        let router_config = self.cluster_router_config(name, &group.router)?;
        let has_paths =
            matches!(&router_config.routees, RouteeSource::Group(paths) if !paths.is_empty());
        Ok((has_paths && router_config.spread.is_some())
            .then(|| (router_config, group.message_ops.clone())))
    }

    pub(crate) fn spawn_group<M: Send + 'static>(
        &self,
        name: &str,
        group: Group<M>,
    ) -> Result<ActorRef<M>, SpawnError> {
        let router_config = self.router_config(name, &group.router)?;
        if let RouteeSource::Pool(_) = router_config.routees {
            let why = "its router is a pool, which needs Props; a group needs routees.paths";
            return Err(SpawnError::config(&self.path_of(name)?, why));
        }
        self.spawn_local(name, router_config, &group.message_ops, None, group.refs)
    }

    fn spawn_local<M: Send + 'static>(
        &self,
        name: &str,
        router_config: RouterConfig,
        message_ops: &MessageOps<M>,
        routee_factory: Option<RouteeFactory<M>>,
        refs: Vec<ActorRef<M>>,
    ) -> Result<ActorRef<M>, SpawnError> {
        let path = self.path_of(name)?;
        if router_config.spread.is_some() {
            let why = "its router spans the cluster: use Node::spawn_kind or Node::spawn_group";
            return Err(SpawnError::config(&path, why));
        }
        let router_actor =
            |publisher, children| RouterActor::new(publisher, path, children, routee_factory, refs);
        self.spawn_router(name, router_config, message_ops, RouterEvent::Command, router_actor)
    }

    /// Spawns a router. `keeper` is given its table and the place under it, and returns the actor
    /// that fills the table. The router lives as long as that actor.
    pub fn spawn_router<M: Send + 'static, K: Actor>(
        &self,
        name: &str,
        router_config: RouterConfig,
        message_ops: &MessageOps<M>,
        command: fn(RouterCommand<M>) -> K::Message,
        router_actor: impl FnOnce(RouteePublisher<M>, Spawner) -> Result<K, SpawnError>,
    ) -> Result<ActorRef<M>, SpawnError> {
        let (system, path) = (&self.system, self.path_of(name)?);
        let rules = &system.settings.extensions.rules;
        let (entry, none) = (system.settings.deployment(&path), ConfigBlock::default());
        let entry = entry.map_or(&none, |entry| &entry.block);
        let rule = rule_for(&router_config.strategy, message_ops, rules, entry, system.next_seed());
        let rule = rule.map_err(|why| SpawnError::config(&path, why))?;
        let mut unstarted = self.prepare_internal(path);
        let commands = (unstarted.actor_ref().map(command), unstarted.child_spawner().children);
        let table = Arc::new(RouterState::new(
            router_config,
            rule,
            message_ops,
            commands,
            system.dead_letters.clone(),
        ));
        let router = ActorRef(table.clone());
        unstarted.register(self, table.clone())?;
        let router_actor =
            Lock::new(Some(router_actor(RouteePublisher::new(table), unstarted.child_spawner())?));
        let once = move || {
            router_actor.lock().take().expect("a keeper escalates, so it is made only once")
        };
        unstarted.run(Props::new(once).with_supervision(Supervision::escalate()));
        Ok(router)
    }
}
