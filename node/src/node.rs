//! A running member of a cluster.

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use airside_cluster::{Cluster, Member, Status};
use airside_core::internal::delivery::DeliveryError;
use airside_core::{
    ActorRef, ActorSystem, AskError, Config, ErrorKind, Events, Group, RemoteMessage, ReplyTo,
    Router, SpawnError,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::LeaveError;
use crate::http::{HttpListener, HttpRegistry, HttpServer};
use crate::metrics::NodeMetrics;

/// An actor system that is a member of a cluster.
///
/// Clones are handles to the same node. It runs until it [leaves](Self::leave), or until the tokio
/// runtime that it was started in ends.
#[derive(Clone)]
pub struct Node(Arc<NodeInner>);

struct NodeInner {
    config: Config,
    system: ActorSystem,
    cluster: Arc<Cluster>,
    http_registry: Arc<HttpRegistry>,
    server: Option<HttpServer>,
    leave_delay: Duration,
    leave_timeout: Duration,
}

/// How a node shows itself. One with a listener has metrics.
#[derive(Default)]
pub(crate) struct Telemetry {
    pub(crate) listener: Option<HttpListener>,
    pub(crate) metrics: Option<Arc<NodeMetrics>>,
}

impl Node {
    pub(crate) fn new(
        system: ActorSystem,
        cluster: Cluster,
        telemetry: Telemetry,
        (config, leave_delay, leave_timeout): (Config, Duration, Duration),
    ) -> Self {
        let (cluster, http_registry) = (Arc::new(cluster), Arc::<HttpRegistry>::default());
        let Telemetry { listener, metrics } = telemetry;
        metrics.iter().for_each(|it| drop(tokio::spawn(it.clone().run_upkeep(cluster.clone()))));
        let server = listener
            .zip(metrics)
            .map(|(it, metrics)| it.serve(metrics, cluster.clone(), http_registry.clone()));
        Self(Arc::new(NodeInner {
            config,
            system,
            cluster,
            http_registry,
            server,
            leave_delay,
            leave_timeout,
        }))
    }

    pub(crate) fn cluster(&self) -> &Cluster {
        &self.0.cluster
    }

    pub(crate) fn http_registry(&self) -> &HttpRegistry {
        &self.0.http_registry
    }

    pub(crate) fn set_ready(&self, is_ready: bool) {
        self.0.server.iter().for_each(|server| server.set_ready(is_ready));
    }

    /// Its actors. Names that begin with `$` are taken by the node's own.
    pub fn system(&self) -> &ActorSystem {
        &self.0.system
    }

    /// The config that it was started with, in which a program can keep its own settings.
    pub fn config(&self) -> &Config {
        &self.0.config
    }

    /// The address that it advertises, as `HOST:PORT`.
    pub fn address(&self) -> &str {
        self.cluster().network().id().address.as_str()
    }

    /// Where its HTTP API listens, if `airside.http.bind` is set.
    pub fn http_address(&self) -> Option<SocketAddr> {
        self.0.server.as_ref().map(HttpServer::address)
    }

    /// The members by address, this node included.
    pub fn members(&self) -> Vec<Member> {
        self.cluster().members()
    }

    /// The members now, and from then on each that joins or whose status changes.
    pub fn member_events(&self) -> (Vec<Member>, Events<Member>) {
        self.cluster().member_events()
    }

    /// Waits until at least `count` members are up, this node included.
    ///
    /// # Errors
    /// At the timeout.
    ///
    /// # Cancel safety
    /// Dropping the future only ends the wait.
    pub async fn members_up(&self, count: usize, timeout: Duration) -> Result<(), AskError> {
        let up = |members: &[Member]| members.iter().filter(|it| it.status() == Status::Up).count();
        let waiting = self.cluster().members_until(|members| up(members) >= count);
        tokio::time::timeout(timeout, waiting).await.map_err(|_| {
            let detail = format!("{} of {count} members are up", up(&self.members()));
            DeliveryError::before_delivery(ErrorKind::Timeout)
                .because(detail)
                .attempting("find the members")
        })
    }

    /// Spawns a pool at `/name`, whose routees are of `kind`.
    ///
    /// A router from the code spans the cluster, and one from the config does if its entry says
    /// `cluster.enabled = on`. Its routees are spread evenly over the members that registered the
    /// kind, follow them as they come and go, and stop with the pool. It has none at first: see
    /// [`ActorRef::routees_ready`].
    ///
    /// # Errors
    /// If this node does not know the kind, or the kind takes other messages than `M`; and as
    /// [`ActorSystem::spawn`].
    pub fn spawn_kind<M: RemoteMessage>(
        &self,
        name: &str,
        kind: &str,
        router: Router,
    ) -> Result<ActorRef<M>, SpawnError> {
        self.cluster()
            .spawn_kind(name, kind, &router)
            .inspect(|pool| self.http_registry().list(pool))
    }

    /// Spawns a group at `/name`, whose routees are the actors that members have
    /// [exposed](Self::expose) at its paths. It spans the cluster as a [pool](Self::spawn_kind) does.
    ///
    /// # Errors
    /// As [`ActorSystem::spawn_group`].
    pub fn spawn_group<M: RemoteMessage>(
        &self,
        name: &str,
        group: Group<M>,
    ) -> Result<ActorRef<M>, SpawnError> {
        self.cluster().spawn_group(name, group).inspect(|group| self.http_registry().list(group))
    }

    /// Lets other nodes find `actor` by its path, until it stops.
    pub fn expose<M: RemoteMessage>(&self, actor: &ActorRef<M>) {
        self.cluster().expose(actor);
    }

    /// The actor that the node at `address` has [exposed](Self::expose) at `path`. If that node is
    /// no member yet, this joins it.
    ///
    /// # Errors
    /// [`NotFound`](ErrorKind::NotFound) if `address` is not `HOST:PORT`, nothing is exposed there,
    /// or it takes other messages than `M`. [`Unreachable`](ErrorKind::Unreachable) if the node has
    /// not answered by `timeout`.
    ///
    /// # Cancel safety
    /// Dropping the future ends the search. A node that it has joined stays a member.
    pub async fn lookup<M: RemoteMessage>(
        &self,
        address: &str,
        path: &str,
        timeout: Duration,
    ) -> Result<ActorRef<M>, AskError> {
        self.cluster().lookup(address, path, timeout).await
    }

    /// Answers `POST /ask/{name}` on the HTTP API by asking `actor`. The JSON body is an `R`,
    /// `request` makes a message of it, and the reply is sent back as JSON. It replaces whatever
    /// was served under that name.
    pub fn serve<M, R, T>(
        &self,
        name: &str,
        actor: &ActorRef<M>,
        request: impl Fn(R, ReplyTo<T>) -> M + Send + Sync + 'static,
    ) where
        M: Send + 'static,
        R: DeserializeOwned + Send + 'static,
        T: Serialize + Send + 'static,
    {
        self.http_registry().list(actor);
        let actor = actor.clone();
        self.http_registry().asks.serve(name, move |_| actor.clone(), request);
    }

    /// Resolves once this node has begun to leave, which is when a server of your own should stop
    /// taking requests.
    ///
    /// # Cancel safety
    /// Dropping the future only ends the wait.
    pub async fn leaving(&self) {
        let is_leaving = |it: &Member| it.address() == self.address() && it.status() != Status::Up;
        self.cluster().members_until(|members| members.iter().any(is_leaving)).await;
    }

    /// Goes on serving for `airside.cluster.leave-delay`, though no longer ready. Then it leaves
    /// within `leave-timeout`: see [`leave_within`](Self::leave_within).
    ///
    /// # Errors
    /// As `leave_within`.
    ///
    /// # Cancel safety
    /// As `leave_within`.
    pub async fn leave(&self) -> Result<(), LeaveError> {
        self.set_ready(false);
        if !self.0.leave_delay.is_zero() {
            tokio::time::sleep(self.0.leave_delay).await;
        }
        self.leave_within(self.0.leave_timeout).await
    }

    /// Leaves the cluster. Other members' pools move their routees away, the node's actors handle
    /// what they have and stop, and its peers are told goodbye. Then its ports are free.
    ///
    /// # Errors
    /// If actors had to be aborted at `deadline`. The node has left all the same.
    ///
    /// # Cancel safety
    /// If the future is dropped, the node stays `leaving`. Call it again.
    pub async fn leave_within(&self, deadline: Duration) -> Result<(), LeaveError> {
        self.set_ready(false);
        let shutdown = self.cluster().leave(deadline).await;
        if let Some(server) = &self.0.server {
            server.stop().await;
        }
        match shutdown.aborted() {
            [] => Ok(()),
            aborted => Err(LeaveError(aborted.to_vec())),
        }
    }
}

impl fmt::Debug for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Node").field("address", &self.address()).finish_non_exhaustive()
    }
}
