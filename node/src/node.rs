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
#[cfg(feature = "durable")]
use airside_durable::DurableRuntime;
use serde::Serialize;
use serde::de::DeserializeOwned;

#[cfg(feature = "durable")]
use crate::durable::NodeStore;
use crate::error::LeaveError;
use crate::http::{HttpListener, HttpMethods, HttpRegistry, HttpServer};
use crate::inspect::{ProblemSources, start_inspector};
use crate::metrics::NodeMetrics;

/// An actor system that is a member of a cluster.
///
/// Clones are handles to the same node. It runs until it [leaves](Self::leave), or until the tokio
/// runtime that it was started in ends.
#[derive(Clone)]
pub struct Node(Arc<NodeInner>);

/// The state that the clones of a `Node` share.
struct NodeInner {
    config: Config,
    system: ActorSystem,
    cluster: Arc<Cluster>,
    http_registry: Arc<HttpRegistry>,
    server: Option<HttpServer>,
    #[cfg(feature = "durable")]
    metrics: Option<Arc<NodeMetrics>>,
    #[cfg(feature = "durable")]
    durable: std::sync::OnceLock<Arc<DurableRuntime>>,
    #[cfg(feature = "durable")]
    problem_sources: Arc<ProblemSources>,
    leave_delay: Duration,
    leave_timeout: Duration,
}

/// A node's HTTP listener and metrics. A node that has a listener always has metrics too.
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
        config: Config,
        leave_delay: Duration,
        leave_timeout: Duration,
    ) -> Self {
        let cluster = Arc::new(cluster);
        let http_registry = Arc::<HttpRegistry>::default();
        let Telemetry { listener, metrics } = telemetry;
        debug_assert!(listener.is_none() || metrics.is_some(), "the HTTP server needs metrics");
        let problem_sources = ProblemSources::new(system.clone(), cluster.clone());
        start_inspector(problem_sources.clone());
        let mut server = None;
        if let Some(metrics) = metrics.clone() {
            tokio::spawn(metrics.clone().run_upkeep(cluster.clone()));
            if let Some(listener) = listener {
                let _ = problem_sources.http.set(metrics.http_counters());
                server = Some(listener.serve(metrics, cluster.clone(), http_registry.clone()));
            }
        }
        Self(Arc::new(NodeInner {
            config,
            system,
            cluster,
            http_registry,
            server,
            #[cfg(feature = "durable")]
            metrics,
            #[cfg(feature = "durable")]
            durable: std::sync::OnceLock::new(),
            #[cfg(feature = "durable")]
            problem_sources,
            leave_delay,
            leave_timeout,
        }))
    }

    /// Lets the node host durable entities, if it has voters.
    #[cfg(feature = "durable")]
    pub(crate) fn attach_store(&self, NodeStore { store, settings }: NodeStore) {
        if let Some(runtime) =
            DurableRuntime::new(self.system(), self.0.cluster.clone(), store, settings)
        {
            if let Some(metrics) = &self.0.metrics {
                metrics.observe_durable(&runtime);
            }
            let _ = self.0.problem_sources.durable.set(Arc::downgrade(&runtime));
            let _ = self.0.durable.set(runtime);
        }
    }

    #[cfg(feature = "durable")]
    pub(crate) fn durable_runtime(&self) -> Option<&Arc<DurableRuntime>> {
        self.0.durable.get()
    }

    pub(crate) fn cluster(&self) -> &Arc<Cluster> {
        &self.0.cluster
    }

    pub(crate) fn http_registry(&self) -> &HttpRegistry {
        &self.0.http_registry
    }

    pub(crate) fn set_ready(&self, is_ready: bool) {
        if let Some(server) = &self.0.server {
            server.set_ready(is_ready);
        }
    }

    /// The node's actor system. Names that begin with `$` are reserved for the node's own actors.
    pub fn system(&self) -> &ActorSystem {
        &self.0.system
    }

    /// The config that the node was started with. A program can keep its own settings in it.
    pub fn config(&self) -> &Config {
        &self.0.config
    }

    /// The address that the node advertises, as `HOST:PORT`.
    pub fn address(&self) -> &str {
        self.cluster().network().id().address.as_str()
    }

    /// The address of the node's HTTP API, if `airside.http.bind` is set.
    pub fn http_address(&self) -> Option<SocketAddr> {
        self.0.server.as_ref().map(HttpServer::address)
    }

    /// The members, including this node, sorted by address.
    pub fn members(&self) -> Vec<Member> {
        self.cluster().members()
    }

    /// Returns the current members, and a stream that reports each member that joins or changes its
    /// status from then on.
    pub fn member_events(&self) -> (Vec<Member>, Events<Member>) {
        self.cluster().member_events()
    }

    /// Waits until at least `count` members are up, this node included.
    ///
    /// # Errors
    /// Fails with [`Timeout`](ErrorKind::Timeout) if fewer members are up after `timeout`.
    ///
    /// # Cancel safety
    /// Dropping the future only ends the wait.
    pub async fn members_up(&self, count: usize, timeout: Duration) -> Result<(), AskError> {
        let count_up = |members: &[Member]| {
            members.iter().filter(|member| member.status() == Status::Up).count()
        };
        let waiting = self.cluster().members_until(|members| count_up(members) >= count);
        tokio::time::timeout(timeout, waiting).await.map_err(|_| {
            let detail = format!("{} of {count} members are up", count_up(&self.members()));
            DeliveryError::before_delivery(ErrorKind::Timeout)
                .because(detail)
                .attempting("find the members")
        })
    }

    /// Spawns a pool at `/name`, whose routees are of `kind`.
    ///
    /// A router that is defined in code spans the cluster. A router from the config does so only if
    /// its entry says `cluster.enabled = on`. The routees are spread evenly over the members that
    /// registered the kind, are redistributed as members join and leave, and stop with the pool.
    /// The pool has no routees at first: see [`ActorRef::routees_ready`].
    ///
    /// # Errors
    /// Fails if this node does not know the kind, or if the kind's message type is not `M`. It also
    /// fails for the same reasons as [`ActorSystem::spawn`].
    pub fn spawn_kind<M: RemoteMessage>(
        &self,
        name: &str,
        kind: &str,
        router: Router,
    ) -> Result<ActorRef<M>, SpawnError> {
        let pool = self.cluster().spawn_kind(name, kind, &router)?;
        self.http_registry().add_if_router(&pool);
        Ok(pool)
    }

    /// Spawns a group at `/name`, whose routees are the actors that members have
    /// [exposed](Self::expose) at the group's paths. The group spans the cluster under the same
    /// conditions as a [pool](Self::spawn_kind). The routees of a [key's group](Group::for_key) are
    /// the actors that are [registered](Self::register) under the key, on any member.
    ///
    /// # Errors
    /// Fails for the same reasons as [`ActorSystem::spawn_group`].
    pub fn spawn_group<M: RemoteMessage>(
        &self,
        name: &str,
        group: Group<M>,
    ) -> Result<ActorRef<M>, SpawnError> {
        let group = self.cluster().spawn_group(name, group)?;
        self.http_registry().add_if_router(&group);
        Ok(group)
    }

    /// Lets other nodes find `actor` by its path, until the actor stops.
    pub fn expose<M: RemoteMessage>(&self, actor: &ActorRef<M>) {
        self.cluster().expose(actor);
    }

    /// Finds the actor that the node at `address` has [exposed](Self::expose) at `path`. If that
    /// node is not a member yet, this node joins it.
    ///
    /// # Errors
    /// Fails with [`NotFound`](ErrorKind::NotFound) if `address` is not `HOST:PORT`, if nothing is
    /// exposed at `path`, or if the actor's message type is not `M`. Fails with
    /// [`Unreachable`](ErrorKind::Unreachable) if the node has not answered within `timeout`.
    ///
    /// # Cancel safety
    /// Dropping the future ends the lookup. A node that the lookup has joined stays a member.
    pub async fn lookup<M: RemoteMessage>(
        &self,
        address: &str,
        path: &str,
        timeout: Duration,
    ) -> Result<ActorRef<M>, AskError> {
        self.cluster().lookup(address, path, timeout).await
    }

    /// Answers `POST /ask/{name}` on the HTTP API by asking `actor`.
    ///
    /// The JSON body is read as an `R`, `request` turns it into a message, and the reply is sent
    /// back as JSON. This replaces any actor that was served under the same name.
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
        self.http_registry().add_if_router(actor);
        let actor = actor.clone();
        self.http_registry().asks.serve(name, move |_| actor.clone(), request);
    }

    /// Answers `POST /ask/{name}` with the methods of `actor` that are marked `#[http]`. The body names
    /// the method and its parameters, as in `{"take": {"cents": 5}}`.
    pub fn serve_methods<M: HttpMethods>(&self, name: &str, actor: &ActorRef<M>) {
        self.http_registry().add_if_router(actor);
        let actor = actor.clone();
        self.http_registry().asks.serve_with(name, move |_| actor.clone(), M::answer);
    }

    /// Resolves once this node has begun to leave, which is when a server of your own should stop
    /// taking requests.
    ///
    /// # Cancel safety
    /// Dropping the future only ends the wait.
    pub async fn leaving(&self) {
        let is_leaving =
            |member: &Member| member.address() == self.address() && member.status() != Status::Up;
        self.cluster().members_until(|members| members.iter().any(is_leaving)).await;
    }

    /// Leaves the cluster, with the timing from the config.
    ///
    /// The node first reports that it is not ready, and keeps serving for
    /// `airside.cluster.leave-delay`. Then it calls [`leave_within`](Self::leave_within) with
    /// `airside.cluster.leave-timeout`.
    ///
    /// # Errors
    /// Fails for the same reason as `leave_within`.
    ///
    /// # Cancel safety
    /// If the future is dropped, the node stays not ready or `leaving`. Call this method again.
    pub async fn leave(&self) -> Result<(), LeaveError> {
        self.set_ready(false);
        if !self.0.leave_delay.is_zero() {
            tokio::time::sleep(self.0.leave_delay).await;
        }
        self.leave_within(self.0.leave_timeout).await
    }

    /// Leaves the cluster.
    ///
    /// The pools of other members move their routees away. The node's actors handle their queued
    /// messages and stop, and the node tells its peers that it has left. Then its ports are free.
    ///
    /// # Errors
    /// Fails if actors had to be aborted at `deadline`. The node has left in that case too.
    ///
    /// # Cancel safety
    /// If the future is dropped, the node stays `leaving`. Call this method again.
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
