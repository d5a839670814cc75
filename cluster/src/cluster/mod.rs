//! One node's part in a cluster.
//!
//! This file has the type and its accessors. `join` starts a node, `lookup` finds actors on other
//! nodes, and `leave` stops a node.

mod join;
mod leave;
mod lookup;

use std::sync::Arc;

use airside_core::internal::actors::root;
use airside_core::internal::routing::RouteeSource;
use airside_core::internal::runtime::TaskSpawner;
use airside_core::internal::wire::RefResolver;
use airside_core::{
    ActorRef, ActorSystem, Events, Group, RemoteMessage, Router, ServiceKey, SpawnError,
};
use airside_remote::Network;
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::oneshot;

use crate::context::ClusterContext;
use crate::membership::{Member, MembershipCommand};
use crate::receptionist::Receptionist;
use crate::routing::{
    ClusterGroupActor, GroupEvent, HostedRoutees, KeyGroupActor, KeyGroupEvent, Kinds,
};
#[cfg(feature = "entities")]
use crate::sharding::Sharding;
use crate::topics::PubSub;

/// A running member of a cluster.
pub struct Cluster {
    context: ClusterContext,
    system: ActorSystem,
    /// The actors that run on the network thread.
    system_actors: ActorSystem,
    kinds: Kinds,
    receptionist: Receptionist,
    hosted_routees: Arc<HostedRoutees>,
    membership: UnboundedSender<MembershipCommand>,
    pubsub: Arc<PubSub>,
    #[cfg(feature = "entities")]
    sharding: Option<Sharding>,
}

impl Cluster {
    /// Returns this node's transport.
    pub fn network(&self) -> &Network {
        &self.context.network
    }

    /// Returns what translates the refs in this node's messages.
    pub fn resolver(&self) -> Arc<dyn RefResolver> {
        self.context.resolver()
    }

    /// Returns this node's entities and singletons, or `None` if the config lists no voters.
    #[cfg(feature = "entities")]
    pub fn sharding(&self) -> Option<&Sharding> {
        self.sharding.as_ref()
    }

    /// Returns this node's part in topics, presence and discovery.
    pub fn pubsub(&self) -> &Arc<PubSub> {
        &self.pubsub
    }

    /// Returns the members, sorted by address. This node is included.
    pub fn members(&self) -> Vec<Member> {
        self.context.view.members()
    }

    /// Returns the current members, and a subscription to each later change of a member's status.
    pub fn member_events(&self) -> (Vec<Member>, Events<Member>) {
        self.context.view.subscribe()
    }

    /// Waits until `enough` returns true for the current members.
    pub async fn members_until(&self, enough: impl Fn(&[Member]) -> bool) {
        let mut snapshot = self.context.view.next_snapshot(0).await;
        while !enough(&snapshot.members) {
            snapshot = self.context.view.next_snapshot(snapshot.version).await;
        }
    }

    /// Spawns a pool whose routees are actors of the registered `kind`.
    pub fn spawn_kind<M: RemoteMessage>(
        &self,
        name: &str,
        kind: &str,
        router: &Router,
    ) -> Result<ActorRef<M>, SpawnError> {
        self.kinds.spawn_pool(&self.context, root(&self.system), name, kind, router)
    }

    /// Spawns a group, which may span the cluster.
    pub fn spawn_group<M: RemoteMessage>(
        &self,
        name: &str,
        group: Group<M>,
    ) -> Result<ActorRef<M>, SpawnError> {
        let root = root(&self.system);
        let Some((router_config, message_ops)) = root.cluster_group(name, &group)? else {
            return self.system.spawn_group(name, group);
        };
        if let RouteeSource::Key(key) = &router_config.routees {
            let listing = self.pubsub.listing(&ServiceKey::named(key));
            let new_actor =
                |publisher, _| Ok(KeyGroupActor::new(publisher, self.context.clone(), &listing));
            let command = KeyGroupEvent::Command;
            return root.spawn_router(name, router_config, &message_ops, command, new_actor);
        }
        let new_actor = |publisher, _| Ok(ClusterGroupActor::new(publisher, self.context.clone()));
        root.spawn_router(name, router_config, &message_ops, GroupEvent::Command, new_actor)
    }
}

/// Runs `work` on `task_spawner` and returns its result, or `None` if the executor has stopped.
async fn run_on<T: Send + 'static>(
    task_spawner: &TaskSpawner,
    work: impl Future<Output = T> + Send + 'static,
) -> Option<T> {
    let (sender, result) = oneshot::channel();
    task_spawner.spawn(async {
        let _ = sender.send(work.await);
    });
    result.await.ok()
}
