//! The kinds of actor that a node knows by name.
//!
//! A closure cannot be sent to another node, so a pool asks for its routees by the name of a kind.

use std::any::Any;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use airside_core::internal::actors::{Spawner, spawn_config_error};
use airside_core::internal::metrics::with_kind;
use airside_core::internal::routing::{MessageOps, RouteeFactory, RouteeSource, message_ops};
use airside_core::internal::wire::export;
use airside_core::{Actor, ActorRef, Group, Props, RemoteMessage, Router, SpawnError};

use super::deployer::{DeployerEvent, HostedRoutees, RouteeDeployer};
use super::pool::{ClusterPoolActor, PoolEvent};
use crate::context::ClusterContext;
use crate::membership::HostedKind;

/// The most kinds of one node. This limit keeps the node's metadata within one frame.
const MAX_KINDS: usize = 1000;

/// A kind that only other nodes run. It lets this node route to actors whose code it does not have.
pub struct RemoteKind<M>(Group<M>);

impl<M: RemoteMessage> RemoteKind<M> {
    /// Creates a kind whose actors take messages of type `M`.
    pub fn new() -> Self {
        Self(Group::new(Router::from_config()))
    }

    /// Does the same as [`Props::cloneable`].
    #[must_use]
    pub fn cloneable(self) -> Self
    where
        M: Clone,
    {
        Self(self.0.cloneable())
    }

    /// Does the same as [`Props::with_hash_key`].
    #[must_use]
    pub fn with_hash_key(self, key: impl Fn(&M, &mut Vec<u8>) + Send + Sync + 'static) -> Self {
        Self(self.0.with_hash_key(key))
    }
}

impl<M: RemoteMessage> Default for RemoteKind<M> {
    fn default() -> Self {
        Self::new()
    }
}

impl<M> fmt::Debug for RemoteKind<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RemoteKind").finish_non_exhaustive()
    }
}

/// A kind whose actors take messages of type `M`.
struct RegisteredKind<M> {
    message_ops: MessageOps<M>,
    /// This is `None` if only other nodes run the kind.
    routee_factory: Option<RouteeFactory<M>>,
}

/// A `RegisteredKind` whose message type is erased.
trait AnyKind: Any + Send + Sync {
    fn message_name(&self) -> &'static str;

    /// Starts the kind's deployer, or returns `None` if only other nodes run the kind.
    fn start_deployer(
        &self,
        name: &str,
        cluster: &ClusterContext,
        root: &Spawner,
        hosted_routees: &Arc<HostedRoutees>,
    ) -> Result<Option<HostedKind>, SpawnError>;
}

impl<M: RemoteMessage> AnyKind for RegisteredKind<M> {
    fn message_name(&self) -> &'static str {
        M::NAME
    }

    fn start_deployer(
        &self,
        name: &str,
        cluster: &ClusterContext,
        root: &Spawner,
        hosted_routees: &Arc<HostedRoutees>,
    ) -> Result<Option<HostedKind>, SpawnError> {
        let Some(routee_factory) = self.routee_factory.clone() else { return Ok(None) };
        let wrong_name = |why| spawn_config_error(name, format_args!("in this kind: {why}"));
        routee_factory.check_names(root).map_err(wrong_name)?;
        let hosted_routees = hosted_routees.clone();
        let props =
            Props::new(move || RouteeDeployer::new(routee_factory.clone(), hosted_routees.clone()));
        let actor =
            root.spawn_internal(&format!("${name}"), props)?.map(DeployerEvent::DeployRoutees);
        let deployer = export(&actor, cluster.resolver()).export;
        Ok(Some(HostedKind { name: name.to_owned(), message: M::NAME.to_owned(), deployer }))
    }
}

/// The kinds of actor that a node knows, by name.
#[derive(Clone, Default)]
pub struct Kinds(BTreeMap<String, Arc<dyn AnyKind>>);

impl Kinds {
    /// Adds a kind that this node runs. It replaces any kind of the same name.
    pub fn add<A: Actor<Message: RemoteMessage>>(&mut self, name: &str, props: Props<A>) {
        let routee_factory = RouteeFactory::new(with_kind(props, name));
        let kind = RegisteredKind {
            message_ops: routee_factory.message_ops.clone(),
            routee_factory: Some(routee_factory),
        };
        self.0.insert(name.to_owned(), Arc::new(kind));
    }

    /// Adds a kind that other nodes run. It replaces any kind of the same name.
    pub fn add_remote<M: RemoteMessage>(&mut self, name: &str, kind: &RemoteKind<M>) {
        let kind = RegisteredKind { message_ops: message_ops(&kind.0), routee_factory: None };
        self.0.insert(name.to_owned(), Arc::new(kind));
    }

    /// Returns the names of the kinds, sorted.
    pub fn names(&self) -> Vec<&str> {
        self.0.keys().map(String::as_str).collect()
    }

    /// Starts a deployer for each kind that this node runs, and returns those kinds for the node's
    /// metadata.
    pub(crate) fn start_deployers(
        &self,
        cluster: &ClusterContext,
        root: &Spawner,
        hosted_routees: &Arc<HostedRoutees>,
    ) -> Result<Vec<HostedKind>, SpawnError> {
        if self.0.len() > MAX_KINDS {
            return Err(spawn_config_error(
                "/",
                format_args!("a node has at most {MAX_KINDS} kinds"),
            ));
        }
        let mut hosted_kinds = Vec::new();
        for (name, kind) in &self.0 {
            if let Some(hosted) = kind.start_deployer(name, cluster, root, hosted_routees)? {
                hosted_kinds.push(hosted);
            }
        }
        Ok(hosted_kinds)
    }

    pub(crate) fn spawn_pool<M: RemoteMessage>(
        &self,
        cluster: &ClusterContext,
        root: &Spawner,
        name: &str,
        kind_name: &str,
        router: &Router,
    ) -> Result<ActorRef<M>, SpawnError> {
        let config_error = |why: String| spawn_config_error(&format!("/{name}"), why);
        let known = self.0.get(kind_name).ok_or_else(|| {
            config_error(format!(
                "there is no kind {kind_name:?}; this node knows {:?}",
                self.names()
            ))
        })?;
        let kind: &RegisteredKind<M> = (&**known as &dyn Any).downcast_ref().ok_or_else(|| {
            config_error(format!(
                "the kind {kind_name:?} takes {:?}, not {:?}",
                known.message_name(),
                M::NAME
            ))
        })?;
        let router_config = root.cluster_router_config(name, router)?;
        if let RouteeSource::Group(_) | RouteeSource::Key(_) = router_config.routees {
            return Err(config_error("its router is a group: use spawn_group".into()));
        }
        if router_config.spread.is_some() {
            let new_actor =
                |publisher, _| Ok(ClusterPoolActor::new(publisher, cluster.clone(), kind_name));
            return root.spawn_router(
                name,
                router_config,
                &kind.message_ops,
                PoolEvent::Command,
                new_actor,
            );
        }
        let Some(routee_factory) = &kind.routee_factory else {
            let why = format!("only other nodes run {kind_name:?}: set cluster.enabled = on");
            return Err(config_error(why));
        };
        root.spawn_pool(name, router_config, routee_factory.clone())
    }
}
