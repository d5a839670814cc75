//! One node's part in a cluster, from joining to leaving.

use std::sync::Arc;
use std::time::Duration;

use airside_core::internal::{self, Fault, Runner, deadline_after, export, root};
use airside_core::{
    ActorRef, ActorSystem, AskError, Config, ErrorKind, Events, Extensions, Group, Props,
    RemoteMessage, Router, Shutdown, SpawnError,
};
use airside_remote::{Address, Network, Platform};
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, timeout};

use crate::disk::Disk;
use crate::error::JoinError;
use crate::lookup::{RECEPTIONIST, Receptionist, find};
use crate::membership::{Command, Member, Membership, Profile, meet};
use crate::routing::{GroupEvent, GroupKeeper, Guests, Kinds};
use crate::settings::Settings;
#[cfg(feature = "entities")]
use crate::sharding::Sharding;
use crate::site::Site;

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
    site: Site,
    system: ActorSystem,
    kinds: Kinds,
    receptionist: Receptionist,
    guests: Arc<Guests>,
    membership: UnboundedSender<Command>,
    #[cfg(feature = "entities")]
    sharding: Option<Sharding>,
}

/// Runs `work` on `runner`. `None` if that has stopped.
async fn on<T: Send + 'static>(
    runner: &Runner,
    work: impl Future<Output = T> + Send + 'static,
) -> Option<T> {
    let (done, result) = oneshot::channel();
    runner.spawn(async { drop(done.send(work.await)) });
    result.await.ok()
}

impl Cluster {
    /// Starts to listen, and to look for the seeds. It does not wait for them. A voter stores on
    /// `disk` if there is one, and otherwise in its `data-dir`.
    pub async fn join(
        (platform, disk): (Arc<dyn Platform>, Option<Box<dyn Disk>>),
        system: ActorSystem,
        settings: Settings,
        kinds: Kinds,
    ) -> Result<Self, JoinError> {
        // No peer is served until this has run to its end, for it does not yield once it listens.
        let start = Self::start((platform.clone(), disk), system, settings, kinds);
        let mut abandoned = StopOnDrop(Some(&*platform));
        let joined = on(&platform.runner(), start).await.unwrap_or(Err(JoinError::Stopped));
        abandoned.0 = None;
        if joined.is_err() {
            platform.stop().await;
        }
        joined
    }

    #[cfg_attr(not(feature = "entities"), expect(unused_variables))]
    async fn start(
        (platform, disk): (Arc<dyn Platform>, Option<Box<dyn Disk>>),
        system: ActorSystem,
        settings: Settings,
        kinds: Kinds,
    ) -> Result<Self, JoinError> {
        let (runner, cluster) = (platform.runner(), (settings.name.as_str(), &settings.seeds[..]));
        let (network, events) =
            Network::start(platform, settings.remote.clone(), cluster, &system).await?;
        internal::set_address(&system, network.id().address.to_string());
        let site = Site { network: network.clone(), view: Arc::default() };

        // Actors that must answer whatever the user's do run on the network thread.
        let staff =
            internal::start_folded("network", &Config::default(), Extensions::new(), runner, 0)
                .expect("the default config is valid");
        let receptionist = Receptionist::default();
        let props = Props::new({
            let receptionist = receptionist.clone();
            move || receptionist.clone()
        });
        export(&root(&staff).spawn_internal(RECEPTIONIST.1, props)?, site.directory());

        #[cfg(feature = "entities")]
        let sharding =
            Sharding::start((&site, root(&staff), &receptionist), &system, &settings, disk)
                .inspect_err(|_| network.abandon())?;
        let guests = Arc::default();
        let offers =
            kinds.start_hosts(&site, root(&system), &guests).inspect_err(|_| network.abandon())?;
        let profile = Profile { roles: settings.roles.clone(), kinds: offers, is_leaving: false };
        let membership =
            Membership::start((network.clone(), events), site.view.clone(), &settings, profile);
        Ok(Self {
            site,
            system,
            kinds,
            receptionist,
            guests,
            membership,
            #[cfg(feature = "entities")]
            sharding,
        })
    }

    /// A future that resolves when the node has left. Dropping it before that stops the network,
    /// so that a node whose runtime has ended does not go on looking alive.
    pub fn lifeline(&self) -> impl Future<Output = ()> + use<> {
        let lifeline = Lifeline(self.site.network.clone());
        async move { lifeline.0.closed().await }
    }

    /// The transport.
    pub fn network(&self) -> &Network {
        &self.site.network
    }

    /// Its entities and singletons, if there are voters.
    #[cfg(feature = "entities")]
    pub fn sharding(&self) -> Option<&Sharding> {
        self.sharding.as_ref()
    }

    /// The members by address, this node included.
    pub fn members(&self) -> Vec<Member> {
        self.site.view.members()
    }

    /// The members, and then each whose status changes.
    pub fn member_events(&self) -> (Vec<Member>, Events<Member>) {
        self.site.view.subscribe()
    }

    /// Waits until the members are `enough`.
    pub async fn members_until(&self, enough: impl Fn(&[Member]) -> bool) {
        let (mut version, mut members) = self.site.view.changed(0).await;
        while !enough(&members) {
            (version, members) = self.site.view.changed(version).await;
        }
    }

    /// Spawns a pool of `kind`.
    pub fn spawn_kind<M: RemoteMessage>(
        &self,
        name: &str,
        kind: &str,
        router: &Router,
    ) -> Result<ActorRef<M>, SpawnError> {
        self.kinds.spawn_pool((&self.site, root(&self.system)), name, kind, router)
    }

    /// Spawns a group, which may span the cluster.
    pub fn spawn_group<M: RemoteMessage>(
        &self,
        name: &str,
        group: Group<M>,
    ) -> Result<ActorRef<M>, SpawnError> {
        let root = root(&self.system);
        let Some((plan, abilities)) = root.cluster_group(name, &group)? else {
            return self.system.spawn_group(name, group);
        };
        let keeper = |table, _| Ok(GroupKeeper::new(table, self.site.clone()));
        root.spawn_router(name, plan, &abilities, GroupEvent::Command, keeper)
    }

    /// Lets peers look `actor` up by its path.
    pub fn expose<M: RemoteMessage>(&self, actor: &ActorRef<M>) {
        self.receptionist.expose(&self.site, actor);
    }

    /// The actor that the node at `address` has exposed at `path`.
    pub async fn lookup<M: RemoteMessage>(
        &self,
        address: &str,
        path: &str,
        limit: Duration,
    ) -> Result<ActorRef<M>, AskError> {
        let fail = |kind, why: String| {
            Fault::before_delivery(kind)
                .because(why)
                .attempting(format_args!("look up {address}{path}"))
        };
        let address =
            address.parse::<Address>().map_err(|it| fail(ErrorKind::NotFound, it.to_string()))?;
        let trying = async {
            loop {
                let node = match self.site.view.member(&address) {
                    Some(member) => Some(member.id),
                    None => self.introduce(address.clone()).await,
                };
                if let Some(node) = node {
                    match find(&self.site, &node, path, Duration::MAX).await {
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
    async fn introduce(&self, address: Address) -> Option<airside_remote::NodeId> {
        let (network, membership) = (self.site.network.clone(), self.membership.clone());
        let meeting = async move {
            let found = std::sync::OnceLock::new();
            meet(&network, &address, |node| {
                found.get_or_init(|| node.clone());
                let _ = membership.send(Command::Met(node));
            })
            .await;
            found.into_inner()
        };
        on(&self.network().platform().runner(), meeting).await?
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
        if self.membership.send(Command::Leave).is_ok() {
            let _ = timeout(deadline / 2, self.drain()).await;
        }
        let shutdown = self.system.shutdown(left().saturating_sub(goodbye)).await;
        #[cfg(feature = "entities")]
        if let Some(sharding) = &self.sharding {
            let _ = timeout(left().saturating_sub(goodbye).min(LAST_ASKS), sharding.flush()).await;
        }
        let (network, patience) = (self.site.network.clone(), goodbye.min(left() * 9 / 10));
        let platform = self.network().platform();
        on(&platform.runner(), async move { network.close(patience).await }).await;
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
                sharding.vacate().await;
            }
        };
        tokio::join!(biased; shards, self.guests.see_off(), sleep(notice));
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
struct Lifeline(Arc<Network>);

impl Drop for Lifeline {
    fn drop(&mut self) {
        if !self.0.is_closed() {
            self.0.abandon();
            drop(self.0.platform().stop());
        }
    }
}
