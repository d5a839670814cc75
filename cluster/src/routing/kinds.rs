//! The kinds of actor that a node knows by name. Closures never travel; the name does.

use std::any::Any;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use airside_core::internal::actors::{Spawner, spawn_config_error};
use airside_core::internal::metrics::with_kind;
use airside_core::internal::routing::{MessageOps, RouteeFactory, RouteeSource, message_ops};
use airside_core::internal::wire::export;
use airside_core::{Actor, ActorRef, Group, Props, RemoteMessage, Router, SpawnError};

use super::deployer::{self, HostedRoutees, RouteeDeployer};
use super::pool::{self, ClusterPoolActor};
use crate::context::ClusterContext;
use crate::membership::HostedKind;

/// It keeps a node's profile within one frame.
const MAX_KINDS: usize = 1000;

/// A kind that only other nodes run, so that this one can route to it without having its code.
pub struct RemoteKind<M>(Group<M>);

impl<M: RemoteMessage> RemoteKind<M> {
    /// A kind whose actors take `M`.
    pub fn new() -> Self {
        Self(Group::new(Router::from_config()))
    }

    /// As [`Props::cloneable`].
    #[must_use]
    pub fn cloneable(self) -> Self
    where
        M: Clone,
    {
        Self(self.0.cloneable())
    }

    /// As [`Props::with_hash_key`].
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

struct RegisteredKind<M> {
    message_ops: MessageOps<M>,
    /// `None` if this node does not run it.
    routee_factory: Option<RouteeFactory<M>>,
}

trait AnyKind: Any + Send + Sync {
    fn message_name(&self) -> &'static str;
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
        let (Some(routee_factory), hosted_routees) =
            (self.routee_factory.clone(), hosted_routees.clone())
        else {
            return Ok(None);
        };
        let props =
            Props::new(move || RouteeDeployer::new(routee_factory.clone(), hosted_routees.clone()));
        let host = root
            .spawn_internal(&format!("${name}"), props)?
            .map(deployer::DeployerEvent::DeployRoutees);
        let deployer = export(&host, cluster.resolver()).export;
        Ok(Some(HostedKind { name: name.to_owned(), message: M::NAME.to_owned(), deployer }))
    }
}

/// Kinds by name.
#[derive(Clone, Default)]
pub struct Kinds(BTreeMap<String, Arc<dyn AnyKind>>);

impl Kinds {
    /// Adds a kind that this node runs, in the place of any of that name.
    pub fn add<A: Actor<Message: RemoteMessage>>(&mut self, name: &str, props: Props<A>) {
        let routee_factory = RouteeFactory::new(with_kind(props, name));
        let kind = RegisteredKind {
            message_ops: routee_factory.message_ops.clone(),
            routee_factory: Some(routee_factory),
        };
        self.0.insert(name.to_owned(), Arc::new(kind));
    }

    /// Adds a kind that other nodes run, in the place of any of that name.
    pub fn add_remote<M: RemoteMessage>(&mut self, name: &str, kind: &RemoteKind<M>) {
        self.0.insert(
            name.to_owned(),
            Arc::new(RegisteredKind { message_ops: message_ops(&kind.0), routee_factory: None }),
        );
    }

    /// The names, sorted.
    pub fn names(&self) -> Vec<&str> {
        self.0.keys().map(String::as_str).collect()
    }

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
        let offers = self
            .0
            .iter()
            .map(|(name, kind)| kind.start_deployer(name, cluster, root, hosted_routees));
        offers.filter_map(Result::transpose).collect()
    }

    pub(crate) fn spawn_pool<M: RemoteMessage>(
        &self,
        site: &ClusterContext,
        root: &Spawner,
        name: &str,
        kind_name: &str,
        router: &Router,
    ) -> Result<ActorRef<M>, SpawnError> {
        let unfit = |why: String| spawn_config_error(&format!("/{name}"), why);
        let known = self.0.get(kind_name).ok_or_else(|| {
            unfit(format!("there is no kind {kind_name:?}; this node knows {:?}", self.names()))
        })?;
        let kind: &RegisteredKind<M> = (&**known as &dyn Any).downcast_ref().ok_or_else(|| {
            unfit(format!(
                "the kind {kind_name:?} takes {:?}, not {:?}",
                known.message_name(),
                M::NAME
            ))
        })?;
        let router_config = root.cluster_router_config(name, router)?;
        match (&router_config.routees, &router_config.spread, &kind.routee_factory) {
            (RouteeSource::Group(_), ..) => {
                Err(unfit("its router is a group: use spawn_group".into()))
            }
            (_, None, Some(routee_factory)) => {
                root.spawn_pool(name, router_config, routee_factory.clone())
            }
            (_, None, None) => {
                Err(unfit(format!("only other nodes run {kind_name:?}: set cluster.enabled = on")))
            }
            (_, Some(_), _) => {
                let router_actor =
                    |table, _| Ok(ClusterPoolActor::new(table, site.clone(), kind_name));
                root.spawn_router(
                    name,
                    router_config,
                    &kind.message_ops,
                    pool::PoolEvent::Command,
                    router_actor,
                )
            }
        }
    }
}
