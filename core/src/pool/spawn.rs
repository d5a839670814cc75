//! Spawning the actor, pool or group that a `Props` or a `Group` describes.

use std::sync::Arc;

use super::router_actor::{RouterActor, RouterEvent};
use super::{RouteeFactory, RouteePublisher};
use crate::actor::{Actor, Props, Spawner, Supervision};
use crate::config::ConfigBlock;
use crate::error::SpawnError;
use crate::reference::{ActorRef, StopMode};
use crate::routing::{
    Group, MessageOps, RouteeSource, Router, RouterCommand, RouterConfig, RouterState, Spread,
    rule_for,
};
use crate::settings::resolve_router_config;
use crate::sync::Lock;

impl Spawner {
    /// Returns the mode in which a pool stops a routee that it removes or moves.
    pub fn routee_stop_mode(&self) -> StopMode {
        StopMode::Graceful(self.system.settings.routee_stop_grace)
    }

    /// Spawns a pool if `props` has a router, and otherwise a single actor.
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

    /// Returns the effective config of `router` if it is spawned under the name `name`.
    pub fn router_config(&self, name: &str, router: &Router) -> Result<RouterConfig, SpawnError> {
        let path = self.path_of(name)?;
        resolve_router_config(self.deployment(&path), router)
            .map_err(|why| SpawnError::config(&path, why))
    }

    /// Like `router_config`, for a cluster node. If the router is defined in code and not by a
    /// deployment entry, it spans the cluster by default.
    pub fn cluster_router_config(
        &self,
        name: &str,
        router: &Router,
    ) -> Result<RouterConfig, SpawnError> {
        let entry = self.deployment(&self.path_of(name)?);
        let is_defined_in_code =
            router.routing.is_some() && entry.is_none_or(|entry| entry.router_config.is_none());
        let spread = router.spread.clone().or(is_defined_in_code.then(Spread::default));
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

    /// Returns the config and the message operations of `group`, if the group spans the cluster.
    pub fn cluster_group<M: Send + 'static>(
        &self,
        name: &str,
        group: &Group<M>,
    ) -> Result<Option<(RouterConfig, MessageOps<M>)>, SpawnError> {
        let router_config = self.cluster_router_config(name, &group.router)?;
        let finds_routees = match &router_config.routees {
            RouteeSource::Group(paths) => !paths.is_empty(),
            RouteeSource::Key(_) => true,
            RouteeSource::Pool(_) => false,
        };
        if finds_routees && router_config.spread.is_some() {
            Ok(Some((router_config, group.message_ops.clone())))
        } else {
            Ok(None)
        }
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

    /// Spawns a router, which lives as long as its router actor.
    ///
    /// `router_actor` creates that actor from the publisher of the router's routees and a spawner
    /// for the router's children. `command` wraps a command as a message for that actor.
    pub fn spawn_router<M: Send + 'static, K: Actor>(
        &self,
        name: &str,
        router_config: RouterConfig,
        message_ops: &MessageOps<M>,
        command: fn(RouterCommand<M>) -> K::Message,
        router_actor: impl FnOnce(RouteePublisher<M>, Spawner) -> Result<K, SpawnError>,
    ) -> Result<ActorRef<M>, SpawnError> {
        let system = &self.system;
        let path = self.path_of(name)?;
        let rules = &system.settings.extensions.rules;
        let deployment = self.deployment(&path);
        let empty_block = ConfigBlock::default();
        let entry = deployment.map_or(&empty_block, |entry| &entry.block);
        let rule = rule_for(&router_config.strategy, message_ops, rules, entry, system.next_seed())
            .map_err(|why| SpawnError::config(&path, why))?;

        let mut unstarted = self.prepare_internal(path);
        let commands = unstarted.actor_ref().map(command);
        let children = unstarted.child_spawner().children;
        let state = Arc::new(RouterState::new(
            router_config,
            rule,
            message_ops,
            commands,
            children,
            system.dead_letters.clone(),
        ));
        let router = ActorRef(state.clone());
        unstarted.register(self, state.clone())?;

        // `Props` needs a factory that can be called again for a restart, but there is only one
        // instance of the router actor.
        let instance = router_actor(RouteePublisher::new(state), unstarted.child_spawner())?;
        let instance = Lock::new(Some(instance));
        let take_instance = move || {
            instance.lock().take().expect("a router actor escalates, so it is never restarted")
        };
        unstarted.run(Props::new(take_instance).with_supervision(Supervision::escalate()));
        Ok(router)
    }
}
