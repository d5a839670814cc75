//! The transport of one node, as the layers above use it.

use std::io;
use std::net::SocketAddr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use airside_core::internal::delivery::dead_letters;
use airside_core::internal::runtime::default_spawner;
use airside_core::internal::util::{Lock, Observable};
use airside_core::internal::wire::{LocalTarget, RefResolver, RemoteTarget, ResolvedRef, WireRef};
use airside_core::{ActorSystem, StopReason};
use bytes::Bytes;
use futures_util::future::join_all;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::time::timeout;

use crate::address::{Address, NodeId};
use crate::connect::{
    HandshakeError, LocalNode, OutgoingHandshake, Transport, TransportEvent, accept_all, open_link,
};
use crate::frame::FrameHeader;
use crate::inbound::Exports;
use crate::link::{LinkRegistry, RemoteActor};
use crate::listen::{BoundSocket, ListenError, listen};
use crate::platform::{Platform, sockets_of};
use crate::quic;
use crate::security::TlsConfig;
use crate::settings::RemoteSettings;
use crate::warn_limiter::WarnLimiter;

/// How long closing waits for peers to hear of it, when they have not answered a goodbye.
const LINGER: Duration = Duration::from_millis(100);

const LEFT: &str = "this node has left the cluster";

/// A node's socket, links and exports. Its async methods must run on the platform's runner.
pub struct Network(Arc<Transport>, OnceLock<Weak<dyn EntityRefResolver>>);

/// Knows what the refs stand for that name no node.
pub trait EntityRefResolver: Send + Sync {
    /// As [`RefResolver::resolve`].
    fn resolve(&self, wire: &WireRef, name: &'static str) -> Result<Arc<dyn RemoteTarget>, String>;
}

/// The figures of one link.
pub struct LinkStats {
    /// Whom it leads to.
    pub peer: Address,
    /// Bytes written to its streams.
    pub sent: u64,
    /// Bytes read from them.
    pub received: u64,
    /// While it is connected.
    pub round_trip: Option<Duration>,
}

impl Network {
    /// Starts to listen as a node of `cluster`.
    pub async fn start(
        platform: Arc<dyn Platform>,
        settings: RemoteSettings,
        cluster: &str,
        seeds: &[Address],
        system: &ActorSystem,
    ) -> Result<(Arc<Self>, UnboundedReceiver<TransportEvent>), ListenError> {
        let BoundSocket { socket, bound, advertised } =
            listen(&*platform, &settings, seeds).await?;
        let unusable = |why| ListenError::Settings(format!("airside.remote.tls: {why}"));
        let tls = TlsConfig::new(&settings.credentials, &advertised).map_err(unusable)?;
        let endpoint = quic::Endpoint::new(&*platform, socket, tls).map_err(unusable)?;
        let mut random = platform.seed().map_or_else(fastrand::Rng::new, fastrand::Rng::with_seed);
        let me = NodeId { address: advertised, incarnation: random.u64(..) };
        let ((events, receiver), task_spawner) = (unbounded_channel(), platform.task_spawner());
        let (dead_letters, runners) =
            (dead_letters(system), (task_spawner.clone(), default_spawner(system)));
        let transport = Arc::new(Transport {
            local: LocalNode::new(cluster, me.clone(), settings.max_message),
            links: LinkRegistry::new(me.clone(), settings.max_message, dead_letters.clone()),
            exports: Arc::new(Exports::new(me, runners, dead_letters)),
            endpoint: Lock::new(Some(endpoint.clone())),
            warnings: WarnLimiter::default(),
            is_closed: Observable::default(),
            settings,
            platform,
            task_spawner: task_spawner.clone(),
            bound,
            events,
        });
        let network = Arc::new(Self(transport.clone(), OnceLock::new()));
        task_spawner.spawn(accept_all(endpoint, transport, network.clone()));
        Ok((network, receiver))
    }

    /// This run of this node.
    pub fn id(&self) -> &NodeId {
        self.0.local.id()
    }

    /// What it runs on.
    pub fn platform(&self) -> &Arc<dyn Platform> {
        &self.0.platform
    }

    /// Has `unplaced` resolve the refs of entities. Only the first call counts.
    pub fn set_entity_ref_resolver(&self, unplaced: Weak<dyn EntityRefResolver>) {
        self.1.get_or_init(|| unplaced);
    }

    /// The addresses of `address` that this node can send to.
    pub async fn sockets_of(&self, address: &Address) -> io::Result<Vec<SocketAddr>> {
        let mut sockets = sockets_of(&*self.0.platform, address).await?;
        sockets.retain(|socket| self.0.can_reach(socket));
        match sockets.is_empty() {
            true => {
                Err(io::Error::other(format!("{} cannot send to its IP version", self.0.bound)))
            }
            false => Ok(sockets),
        }
    }

    /// Who is at `socket`, which `host` resolved to. It may be this node.
    pub async fn identify(&self, socket: SocketAddr, host: &str) -> Result<NodeId, HandshakeError> {
        let asking = async {
            let dialled = OutgoingHandshake::new(&self.0.endpoint()?, socket, host).await?;
            Ok(dialled.say_hello(&self.0.local, None).await?.peer.node)
        };
        timeout(self.0.settings.connect_timeout, asking)
            .await
            .unwrap_or(Err(HandshakeError::NoAnswer))
    }

    /// Starts to connect to `peer`, even if it was lost.
    pub fn connect(self: &Arc<Self>, peer: &NodeId) {
        open_link(&self.0, &(self.clone() as _), peer, true);
    }

    /// Where the connection to `peer` leads, if there is one.
    pub fn socket_of(&self, peer: &NodeId) -> Option<SocketAddr> {
        Some(self.0.links.get(peer)?.connection()?.peer_socket())
    }

    /// Keeps dialling `peer` whenever it has no connection, until it is removed. False if it is
    /// lost already.
    pub fn keep_connected(&self, peer: &NodeId) -> bool {
        self.0.links.get(peer).inspect(|link| link.is_member.store(true, Relaxed)).is_some()
    }

    /// Fails the asks to `peer`, and tells those who watch its actors that it is lost.
    pub fn remove(&self, peer: &NodeId) {
        self.0.links.lose(peer, "it was removed from the cluster");
    }

    /// Sends a datagram of at most 1,100 bytes, if there is a connection.
    pub fn send_datagram(&self, peer: &NodeId, datagram: Bytes) {
        let connection = self.0.links.get(peer).and_then(|link| link.connection());
        connection.inspect(|connection| connection.send_datagram(datagram));
    }

    /// Sends a membership frame of under 1 MiB, if there is a connection.
    pub fn send_frame(&self, peer: &NodeId, body: &[u8]) {
        self.0.links.get(peer).inspect(|link| link.send_control(&FrameHeader::Membership, body));
    }

    /// Logs a warning that outside events can repeat, unless it was logged lately.
    pub fn warn_throttled(&self, warning: String) {
        self.0.warnings.warn(warning);
    }

    /// The figures of each link.
    pub fn stats(&self) -> Vec<LinkStats> {
        let links = self.0.links.all().into_iter().map(|link| LinkStats {
            peer: link.peer.address.clone(),
            sent: link.traffic.sent.load(Relaxed),
            received: link.traffic.received.load(Relaxed),
            round_trip: link.connection().map(|connection| connection.round_trip()),
        });
        links.collect()
    }

    /// How many connections there are, in any state.
    pub fn connection_count(&self) -> usize {
        self.0.endpoint().map_or(0, |endpoint| endpoint.connection_count())
    }

    /// How many of this node's actors its peers can reach.
    pub fn export_count(&self) -> usize {
        self.0.exports.count()
    }

    /// Waits until the messages that have come from peers so far are in their mailboxes.
    pub async fn flushed(&self) {
        for pending_inbound in self.0.exports.pending_inbound() {
            pending_inbound.flushed().await;
        }
    }

    /// Sends what is queued and then a goodbye, and closes the socket, all within `patience`.
    pub async fn close(&self, patience: Duration) {
        let Transport { links, exports, endpoint, .. } = &*self.0;
        links.close();
        exports.clear();
        let farewells = links.all().into_iter().map(|link| async move {
            if let Some(connection) = link.connection() {
                link.send_goodbye();
                connection.closed().await;
            }
            // At once, or its driver would dial again while other peers are waited for.
            links.lose(&link.peer, LEFT);
        });
        let linger = LINGER.min(patience / 2);
        let _ = timeout(patience - linger, join_all(farewells)).await;
        let endpoint = endpoint.lock().clone();
        self.abandon();
        if let Some(endpoint) = endpoint {
            let _ = timeout(linger, endpoint.close()).await;
        }
    }

    /// Lets go of everything at once. Refs to other nodes refuse messages from now on.
    pub fn abandon(&self) {
        let Transport { links, exports, endpoint, .. } = &*self.0;
        links.close();
        for link in links.all() {
            links.lose(&link.peer, LEFT);
        }
        exports.clear();
        endpoint.lock().take();
        self.0.is_closed.update(|is_closed| *is_closed = true);
    }

    /// Whether it has been closed or abandoned.
    pub fn is_closed(&self) -> bool {
        self.0.is_closed.read(|is_closed| *is_closed)
    }

    /// Waits until it is.
    pub async fn closed(&self) {
        self.0.is_closed.until(|is_closed| is_closed.then_some(())).await;
    }
}

impl RefResolver for Network {
    fn export(self: Arc<Self>, key: usize, endpoint: Arc<dyn LocalTarget>) -> WireRef {
        self.0.exports.add(key, endpoint)
    }

    fn resolve(self: Arc<Self>, wire: WireRef, name: &'static str) -> Result<ResolvedRef, String> {
        if wire.address.is_empty() {
            let why = "the ref of an entity needs airside.cluster.voters on this node too";
            let unplaced = self.1.get().and_then(Weak::upgrade).ok_or(why)?;
            return unplaced.resolve(&wire, name).map(ResolvedRef::Remote);
        }
        let address = wire.address.parse::<Address>().map_err(|error| error.to_string())?;
        let node = NodeId { address, incarnation: wire.incarnation };
        let is_mine = node == *self.id();
        if let Some(endpoint) = is_mine.then(|| self.0.exports.local_target(wire.export)).flatten()
        {
            return Ok(ResolvedRef::Local(endpoint));
        }
        let (link, _) = open_link(&self.0, &(self.clone() as _), &node, false);
        let actor = RemoteActor::new(link, wire, name);
        if is_mine {
            actor.note_end(&StopReason::Stopped);
        }
        Ok(ResolvedRef::Remote(Arc::new(actor)))
    }
}
