//! One node's part in a cluster, from joining to leaving.

use std::sync::Arc;
use std::time::Duration;

use airside_core::internal::{self, Fault, Runner, deadline_after, export, root};
use airside_core::{
    ActorRef, ActorSystem, AskError, Config, ErrorKind, Events, Extensions, Group, Props,
    RemoteMessage, Router, Shutdown, SpawnError,
};
use airside_remote::{Address, ListenError, Network, Platform};
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, timeout};

use crate::lookup::{RECEPTIONIST, Receptionist, find};
use crate::membership::{Command, Member, Membership, Profile, meet};
use crate::routing::{GroupKeeper, Guests, Kinds};
use crate::settings::Settings;
use crate::site::Site;

/// Groups and plain refs have no routees to withdraw, so their nodes are given this long to act on
/// the news that this one leaves.
const LEAVE_NOTICE: Duration = Duration::from_millis(250);
/// The part of a leave's deadline that is kept for the goodbye, at most.
const GOODBYE: Duration = Duration::from_secs(2);
/// The pause before a lookup tries again, when the node cannot be reached.
const LOOKUP_PAUSE: Duration = Duration::from_millis(100);

/// Why a node could not start to look for its cluster.
#[derive(Debug, thiserror::Error)]
pub enum JoinError {
    /// Its network could not start.
    #[error(transparent)]
    Listen(#[from] ListenError),
    /// One of its own actors could not.
    #[error(transparent)]
    Spawn(#[from] SpawnError),
    /// Its network thread has ended.
    #[error("the network thread has stopped")]
    Stopped,
}

/// A running member.
pub struct Cluster {
    site: Site,
    system: ActorSystem,
    kinds: Kinds,
    receptionist: Receptionist,
    guests: Arc<Guests>,
    membership: UnboundedSender<Command>,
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
    /// Starts to listen, and to look for the seeds. It does not wait for them.
    pub async fn join(
        platform: Arc<dyn Platform>,
        system: ActorSystem,
        settings: Settings,
        kinds: Kinds,
    ) -> Result<Self, JoinError> {
        // No peer is served until this has run to its end, for it does not yield once it listens.
        let start = Self::start(platform.clone(), system, settings, kinds);
        let mut abandoned = StopOnDrop(Some(&*platform));
        let joined = on(&platform.runner(), start).await.unwrap_or(Err(JoinError::Stopped));
        abandoned.0 = None;
        if joined.is_err() {
            platform.stop().await;
        }
        joined
    }

    async fn start(
        platform: Arc<dyn Platform>,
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

        let guests = Arc::default();
        let offers =
            kinds.start_hosts(&site, root(&system), &guests).inspect_err(|_| network.abandon())?;
        let profile = Profile { roles: settings.roles.clone(), kinds: offers, is_leaving: false };
        let membership =
            Membership::start((network.clone(), events), site.view.clone(), &settings, profile);
        Ok(Self { site, system, kinds, receptionist, guests, membership })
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
        let (mut version, mut members) = self.site.next_members(0).await;
        while !enough(&members) {
            (version, members) = self.site.next_members(version).await;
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
        root.spawn_router(name, plan, &abilities, GroupKeeper::COMMAND, keeper)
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
        if self.membership.send(Command::Leave).is_ok() && self.members().len() > 1 {
            let draining = async {
                tokio::join!(biased; self.guests.see_off(), sleep(LEAVE_NOTICE));
                self.network().flushed().await;
            };
            let _ = timeout(deadline / 2, draining).await;
        }
        let shutdown = self.system.shutdown(left().saturating_sub(goodbye)).await;
        let (network, patience) = (self.site.network.clone(), goodbye.min(left() * 9 / 10));
        let platform = self.network().platform();
        on(&platform.runner(), async move { network.close(patience).await }).await;
        platform.stop().await;
        shutdown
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
