//! One node's part in a cluster, from joining to leaving.

use std::sync::Arc;
use std::time::Duration;

use airside_core::internal::actors::root;
use airside_core::internal::delivery::DeliveryError;
use airside_core::internal::runtime::{TaskSpawner, start_single_runtime};
use airside_core::internal::util::deadline_after;
use airside_core::internal::wire::{export, set_address};
use airside_core::{
    ActorRef, ActorSystem, AskError, Config, ErrorKind, Events, Extensions, Group, Props,
    RemoteMessage, Router, Shutdown, SpawnError,
};
use airside_remote::{Address, Network, Platform};
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, timeout};

use crate::context::ClusterContext;
use crate::error::JoinError;
use crate::kv_store::KvStore;
use crate::lookup::{RECEPTIONIST, Receptionist, find};
use crate::membership::{Member, MembershipCommand, MembershipTask, NodeMetadata, discover};
use crate::routing::{ClusterGroupActor, GroupEvent, HostedRoutees, Kinds};
use crate::settings::ClusterSettings;
#[cfg(feature = "entities")]
use crate::sharding::Sharding;

/// Groups and plain refs have no routees to withdraw, so their nodes are given this long to act on
/// the news that this one leaves.
const LEAVE_NOTICE: Duration = Duration::from_millis(250);
/// The part of a leave's deadline that is kept for the goodbye, at most.
const GOODBYE: Duration = Duration::from_secs(2);
/// How long a node whose actors have stopped waits for its last messages to entities.
#[cfg(feature = "entities")]
const LAST_ASKS: Duration = Duration::from_secs(3);
/// The pause before a lookup tries again, when the node cannot be reached.
const LOOKUP_PAUSE: Duration = Duration::from_millis(100);

/// A running member.
pub struct Cluster {
    cluster: ClusterContext,
    system: ActorSystem,
    kinds: Kinds,
    receptionist: Receptionist,
    hosted_routees: Arc<HostedRoutees>,
    membership: UnboundedSender<MembershipCommand>,
    #[cfg(feature = "entities")]
    sharding: Option<Sharding>,
}

/// Runs `work` on `task_spawner`. `None` if that has stopped.
async fn run_on<T: Send + 'static>(
    task_spawner: &TaskSpawner,
    work: impl Future<Output = T> + Send + 'static,
) -> Option<T> {
    let (done, result) = oneshot::channel();
    task_spawner.spawn(async { drop(done.send(work.await)) });
    result.await.ok()
}

impl Cluster {
    /// Starts to listen, and to look for the seeds. It does not wait for them. A voter stores on
    /// `disk` if there is one, and otherwise in its `data-dir`.
    pub async fn join(
        platform: Arc<dyn Platform>,
        disk: Option<Box<dyn KvStore>>,
        system: ActorSystem,
        settings: ClusterSettings,
        kinds: Kinds,
    ) -> Result<Self, JoinError> {
        // No peer is served until this has run to its end, for it does not yield once it listens.
        let start = Self::start(platform.clone(), disk, system, settings, kinds);
        let mut abandoned = StopOnDrop(Some(&*platform));
        let joined =
            run_on(&platform.task_spawner(), start).await.unwrap_or(Err(JoinError::Stopped));
        abandoned.0 = None;
        if joined.is_err() {
            platform.stop().await;
        }
        joined
    }

    #[cfg_attr(not(feature = "entities"), expect(unused_variables))]
    async fn start(
        platform: Arc<dyn Platform>,
        disk: Option<Box<dyn KvStore>>,
        system: ActorSystem,
        settings: ClusterSettings,
        kinds: Kinds,
    ) -> Result<Self, JoinError> {
        let task_spawner = platform.task_spawner();
        let (network, events) = Network::start(
            platform,
            settings.remote.clone(),
            &settings.name,
            &settings.seeds,
            &system,
        )
        .await?;
        set_address(&system, network.id().address.to_string());
        let cluster = ClusterContext { network: network.clone(), view: Arc::default() };

        // Actors that must answer whatever the user's do run on the network thread.
        let system_actors =
            start_single_runtime("network", &Config::default(), Extensions::new(), task_spawner, 0)
                .expect("the default config is valid");
        let receptionist = Receptionist::default();
        let props = Props::new({
            let receptionist = receptionist.clone();
            move || receptionist.clone()
        });
        export(&root(&system_actors).spawn_internal(RECEPTIONIST.1, props)?, cluster.resolver());

        #[cfg(feature = "entities")]
        let sharding = Sharding::start(
            &cluster,
            root(&system_actors),
            &receptionist,
            &system,
            &settings,
            disk,
        )
        .inspect_err(|_| network.abandon())?;
        let hosted_routees = Arc::default();
        let offers = kinds
            .start_deployers(&cluster, root(&system), &hosted_routees)
            .inspect_err(|_| network.abandon())?;
        let metadata =
            NodeMetadata { roles: settings.roles.clone(), kinds: offers, is_leaving: false };
        let membership = MembershipTask::start(
            (network.clone(), events),
            cluster.view.clone(),
            &settings,
            metadata,
        );
        Ok(Self {
            cluster,
            system,
            kinds,
            receptionist,
            hosted_routees,
            membership,
            #[cfg(feature = "entities")]
            sharding,
        })
    }

    /// A future that resolves when the node has left. Dropping it before that stops the network,
    /// so that a node whose runtime has ended does not go on looking alive.
    pub fn shutdown_guard(&self) -> impl Future<Output = ()> + use<> {
        let lifeline = ShutdownGuard(self.cluster.network.clone());
        async move { lifeline.0.closed().await }
    }

    /// The transport.
    pub fn network(&self) -> &Network {
        &self.cluster.network
    }

    /// Its entities and singletons, if there are voters.
    #[cfg(feature = "entities")]
    pub fn sharding(&self) -> Option<&Sharding> {
        self.sharding.as_ref()
    }

    /// The members by address, this node included.
    pub fn members(&self) -> Vec<Member> {
        self.cluster.view.members()
    }

    /// The members, and then each whose status changes.
    pub fn member_events(&self) -> (Vec<Member>, Events<Member>) {
        self.cluster.view.subscribe()
    }

    /// Waits until the members are `enough`.
    pub async fn members_until(&self, enough: impl Fn(&[Member]) -> bool) {
        let (mut version, mut members) = self.cluster.view.changed(0).await;
        while !enough(&members) {
            (version, members) = self.cluster.view.changed(version).await;
        }
    }

    /// Spawns a pool of `kind`.
    pub fn spawn_kind<M: RemoteMessage>(
        &self,
        name: &str,
        kind: &str,
        router: &Router,
    ) -> Result<ActorRef<M>, SpawnError> {
        self.kinds.spawn_pool(&self.cluster, root(&self.system), name, kind, router)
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
        let router_actor = |table, _| Ok(ClusterGroupActor::new(table, self.cluster.clone()));
        root.spawn_router(name, router_config, &message_ops, GroupEvent::Command, router_actor)
    }

    /// Lets peers look `actor` up by its path.
    pub fn expose<M: RemoteMessage>(&self, actor: &ActorRef<M>) {
        self.receptionist.expose(&self.cluster, actor);
    }

    /// The actor that the node at `address` has exposed at `path`.
    pub async fn lookup<M: RemoteMessage>(
        &self,
        address: &str,
        path: &str,
        limit: Duration,
    ) -> Result<ActorRef<M>, AskError> {
        let fail = |kind, why: String| {
            DeliveryError::before_delivery(kind)
                .because(why)
                .attempting(format_args!("look up {address}{path}"))
        };
        let address =
            address.parse::<Address>().map_err(|it| fail(ErrorKind::NotFound, it.to_string()))?;
        let trying = async {
            loop {
                let node = match self.cluster.view.member(&address) {
                    Some(member) => Some(member.id),
                    None => self.join_address(address.clone()).await,
                };
                if let Some(node) = node {
                    match find(&self.cluster, &node, path, Duration::MAX).await {
                        Err(error) if error.kind() == ErrorKind::Unreachable => {}
                        found => return found,
                    }
                }
                sleep(LOOKUP_PAUSE).await;
            }
        };
        let unreachable = |_| fail(ErrorKind::Unreachable, format!("no answer within {limit:?}"));
        timeout(limit, trying).await.map_err(unreachable)?
    }

    /// Joins the node at `address`, which may be a name that it does not advertise.
    async fn join_address(&self, address: Address) -> Option<airside_remote::NodeId> {
        let (network, membership) = (self.cluster.network.clone(), self.membership.clone());
        let meeting = async move {
            let found = std::sync::OnceLock::new();
            discover(&network, &address, |node| {
                found.get_or_init(|| node.clone());
                let _ = membership.send(MembershipCommand::Discovered(node));
            })
            .await;
            found.into_inner()
        };
        run_on(&self.network().platform().task_spawner(), meeting).await?
    }

    /// Stops being picked, drains, stops every actor and says goodbye, all within `deadline`.
    pub async fn leave(&self, deadline: Duration) -> Shutdown {
        let end = deadline_after(deadline);
        let left = || end.duration_since(Instant::now());
        let goodbye = GOODBYE.min(deadline / 8);
        #[cfg(feature = "entities")]
        if let Some(sharding) = &self.sharding {
            let _ = timeout(deadline / 8, sharding.catch_up()).await;
        }
        if self.membership.send(MembershipCommand::Leave).is_ok() {
            let _ = timeout(deadline / 2, self.drain()).await;
        }
        let shutdown = self.system.shutdown(left().saturating_sub(goodbye)).await;
        #[cfg(feature = "entities")]
        if let Some(sharding) = &self.sharding {
            let _ = timeout(left().saturating_sub(goodbye).min(LAST_ASKS), sharding.flush()).await;
        }
        let (network, patience) = (self.cluster.network.clone(), goodbye.min(left() * 9 / 10));
        let platform = self.network().platform();
        run_on(&platform.task_spawner(), async move { network.close(patience).await }).await;
        platform.stop().await;
        #[cfg(feature = "entities")]
        self.sharding.iter().for_each(Sharding::close);
        shutdown
    }

    /// Waits until the other members have moved their work away.
    async fn drain(&self) {
        let notice = LEAVE_NOTICE * u32::from(self.members().len() > 1);
        let shards = async {
            #[cfg(feature = "entities")]
            if let Some(sharding) = &self.sharding {
                sharding.hand_off_all().await;
            }
        };
        tokio::join!(biased; shards, self.hosted_routees.drain(), sleep(notice));
        self.network().flushed().await;
    }
}

/// A start that is cancelled would otherwise leave a node to which nobody has a handle.
struct StopOnDrop<'a>(Option<&'a dyn Platform>);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.inspect(|platform| drop(platform.stop()));
    }
}

/// Stops a node's network when it is dropped.
struct ShutdownGuard(Arc<Network>);

impl Drop for ShutdownGuard {
    fn drop(&mut self) {
        if !self.0.is_closed() {
            self.0.abandon();
            drop(self.0.platform().stop());
        }
    }
}
