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
use futures_util::future::{join, join_all};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::time::timeout;

use crate::address::{Address, NodeId};
use crate::channel::ChannelEvent;
use crate::connect::{
    HandshakeError, LocalNode, Transport, TransportEvent, accept_all, check_own_address, open_link,
};
use crate::frame::FrameHeader;
use crate::inbound::Exports;
use crate::link::{LinkRegistry, RemoteActor};
use crate::listen::{BoundSocket, ListenError, listen};
use crate::platform::{Platform, sockets_of};
use crate::quic;
use crate::security::{Credentials, TlsConfig, follow_renewals};
use crate::settings::RemoteSettings;
use crate::warn_limiter::WarnLimiter;

/// How long `close` waits for peers to learn that the endpoint has closed. It matters for a peer
/// that has not answered the `Goodbye` frame.
const LINGER: Duration = Duration::from_millis(100);

const LEFT: &str = "this node has left the cluster";

/// A node's socket, links and exports. Its async methods must run in a task of the platform's
/// spawner.
pub struct Network {
    transport: Arc<Transport>,
    entity_ref_resolver: OnceLock<Weak<dyn EntityRefResolver>>,
}

/// What a node's transport reports to the layers above.
pub struct NetworkEvents {
    /// The events for the membership layer.
    pub membership: UnboundedReceiver<TransportEvent>,
    /// The events of the channels. Credit limits the chunks that are queued here.
    pub channels: UnboundedReceiver<ChannelEvent>,
}

/// Resolves the refs of entities, which have no node address.
pub trait EntityRefResolver: Send + Sync {
    /// Resolves the ref of an entity, as [`RefResolver::resolve`] does for other refs.
    fn resolve(&self, wire: &WireRef, name: &'static str) -> Result<Arc<dyn RemoteTarget>, String>;
}

/// The statistics of one link.
pub struct LinkStats {
    /// The address of the peer.
    pub peer: Address,
    /// The number of bytes written to the link's streams.
    pub sent: u64,
    /// The number of bytes read from the link's streams.
    pub received: u64,
    /// The round-trip time, or `None` if the link is not connected.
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
    ) -> Result<(Arc<Self>, NetworkEvents), ListenError> {
        let BoundSocket { socket, bound, advertised } =
            listen(&*platform, &settings, seeds).await?;
        let tls_error = |why| ListenError::Settings(format!("airside.remote.tls: {why}"));
        let tls = TlsConfig::new(&settings.credentials, &advertised).map_err(tls_error)?;
        let endpoint = quic::Endpoint::new(&*platform, socket, tls).map_err(tls_error)?;
        let mut random = platform.seed().map_or_else(fastrand::Rng::new, fastrand::Rng::with_seed);
        let local_id = NodeId { address: advertised, incarnation: random.u64(..) };
        let (events, membership) = unbounded_channel();
        let (channel_events, channels) = unbounded_channel();
        let task_spawner = platform.task_spawner();
        let dead_letters = dead_letters(system);
        let transport = Arc::new(Transport {
            local: LocalNode::new(cluster, local_id.clone(), settings.max_message),
            links: LinkRegistry::new(local_id.clone(), settings.max_message, dead_letters.clone()),
            exports: Arc::new(Exports::new(
                local_id,
                task_spawner.clone(),
                default_spawner(system),
                dead_letters,
            )),
            endpoint: Lock::new(Some(endpoint.clone())),
            warnings: WarnLimiter::default(),
            is_closed: Observable::default(),
            settings,
            platform,
            task_spawner: task_spawner.clone(),
            bound,
            events,
            channel_events,
        });
        let network =
            Arc::new(Self { transport: transport.clone(), entity_ref_resolver: OnceLock::new() });
        task_spawner.spawn(run_checks(transport.clone()));
        task_spawner.spawn(accept_all(endpoint, transport, network.clone()));
        Ok((network, NetworkEvents { membership, channels }))
    }

    /// Returns this node's address and incarnation.
    pub fn id(&self) -> &NodeId {
        self.transport.local.id()
    }

    /// Returns the platform that the transport runs on.
    pub fn platform(&self) -> &Arc<dyn Platform> {
        &self.transport.platform
    }

    /// Sets the resolver for the refs of entities. Only the first call has an effect.
    pub fn set_entity_ref_resolver(&self, resolver: Weak<dyn EntityRefResolver>) {
        self.entity_ref_resolver.get_or_init(|| resolver);
    }

    /// Resolves `address` to the socket addresses that this node can send to.
    pub async fn sockets_of(&self, address: &Address) -> io::Result<Vec<SocketAddr>> {
        let mut sockets = sockets_of(&*self.transport.platform, address).await?;
        sockets.retain(|socket| self.transport.can_reach(socket));
        if sockets.is_empty() {
            let bound = self.transport.bound;
            return Err(io::Error::other(format!("{bound} cannot send to its IP version")));
        }
        Ok(sockets)
    }

    /// Asks which node is at `socket`, which `host` resolved to. The answer may be this node.
    pub async fn identify(&self, socket: SocketAddr, host: &str) -> Result<NodeId, HandshakeError> {
        self.transport.identify(socket, host).await
    }

    /// Starts to connect to `peer`, even if the link to it was lost.
    pub fn connect(self: &Arc<Self>, peer: &NodeId) {
        open_link(&self.transport, &(self.clone() as _), peer, true);
    }

    /// Returns the socket address of `peer`, if there is a connection to it.
    pub fn socket_of(&self, peer: &NodeId) -> Option<SocketAddr> {
        Some(self.transport.links.get(peer)?.connection()?.peer_socket())
    }

    /// Keeps dialling `peer` whenever it has no connection, until [`Self::remove`] is called.
    /// Returns false if the link to `peer` is already lost.
    pub fn keep_connected(&self, peer: &NodeId) -> bool {
        let Some(link) = self.transport.links.get(peer) else { return false };
        link.is_member.store(true, Relaxed);
        true
    }

    /// Fails the asks to `peer`, and tells the watchers of its actors that the node is lost.
    pub fn remove(&self, peer: &NodeId) {
        self.transport.links.lose(peer, "it was removed from the cluster");
    }

    /// Sends a datagram of at most 1,100 bytes, if there is a connection.
    pub fn send_datagram(&self, peer: &NodeId, datagram: Bytes) {
        let connection = self.transport.links.get(peer).and_then(|link| link.connection());
        if let Some(connection) = connection {
            connection.send_datagram(datagram);
        }
    }

    /// Sends a membership frame of under 1 MiB, if there is a connection.
    pub fn send_frame(&self, peer: &NodeId, body: &[u8]) {
        if let Some(link) = self.transport.links.get(peer) {
            link.send_control(&FrameHeader::Membership, body);
        }
    }

    /// Logs a warning that outside events can repeat, unless it was logged recently.
    pub fn warn_throttled(&self, warning: String) {
        self.transport.warnings.warn(warning);
    }

    /// Returns the statistics of each link.
    pub fn stats(&self) -> Vec<LinkStats> {
        let links = self.transport.links.all().into_iter().map(|link| LinkStats {
            peer: link.peer.address.clone(),
            sent: link.traffic.sent.load(Relaxed),
            received: link.traffic.received.load(Relaxed),
            round_trip: link.connection().map(|connection| connection.round_trip()),
        });
        links.collect()
    }

    /// Returns the number of QUIC connections, in any state.
    pub fn connection_count(&self) -> usize {
        self.transport.endpoint().map_or(0, |endpoint| endpoint.connection_count())
    }

    /// Returns how many of this node's actors its peers can reach.
    pub fn export_count(&self) -> usize {
        self.transport.exports.count()
    }

    /// Waits until the messages that have come from peers so far are in their mailboxes.
    pub async fn flushed(&self) {
        for pending_inbound in self.transport.exports.pending_inbound() {
            pending_inbound.flushed().await;
        }
    }

    /// Sends the queued frames and then a `Goodbye` to each connected peer, and closes the socket.
    /// All of this takes at most `time_limit`.
    pub async fn close(&self, time_limit: Duration) {
        let Transport { links, exports, endpoint, .. } = &*self.transport;
        links.close();
        exports.clear();
        let goodbyes = links.all().into_iter().map(|link| async move {
            if let Some(connection) = link.connection() {
                link.send_goodbye();
                connection.closed().await;
            }
            // Mark the link as lost at once. Otherwise its driver would dial again while this
            // method waits for the other peers.
            links.lose(&link.peer, LEFT);
        });
        let linger = LINGER.min(time_limit / 2);
        let _ = timeout(time_limit - linger, join_all(goodbyes)).await;
        let endpoint = endpoint.lock().clone();
        self.abandon();
        if let Some(endpoint) = endpoint {
            let _ = timeout(linger, endpoint.close()).await;
        }
    }

    /// Drops all links, all exports and the endpoint at once, without a `Goodbye`. After this call,
    /// refs to actors on other nodes refuse messages.
    pub fn abandon(&self) {
        let Transport { links, exports, endpoint, .. } = &*self.transport;
        links.close();
        for link in links.all() {
            links.lose(&link.peer, LEFT);
        }
        exports.clear();
        endpoint.lock().take();
        self.transport.is_closed.update(|is_closed| *is_closed = true);
    }

    /// Returns whether the network has been closed or abandoned.
    pub fn is_closed(&self) -> bool {
        self.transport.is_closed.read(|is_closed| *is_closed)
    }

    /// Waits until the network has been closed or abandoned.
    pub async fn closed(&self) {
        self.transport.is_closed.until(|is_closed| is_closed.then_some(())).await;
    }
}

/// Checks the advertised address and follows the certificates, if the node has such, until it closes.
async fn run_checks(transport: Arc<Transport>) {
    let address = &transport.local.id().address;
    let check_address = async {
        if transport.settings.advertise.is_some() && *address != transport.bound.into() {
            check_own_address(&transport).await;
        }
    };
    let renew = async {
        if let Credentials::Certificates { files, read } = transport.settings.credentials.clone() {
            let install = |tls| transport.endpoint()?.set_tls(tls);
            follow_renewals(&*transport.platform, files, read, address, install).await;
        }
    };
    tokio::select! {
        biased;
        () = transport.is_closed.until(|is_closed| is_closed.then_some(())) => {}
        _ = join(check_address, renew) => {}
    }
}

impl RefResolver for Network {
    fn export(self: Arc<Self>, key: usize, local_target: Arc<dyn LocalTarget>) -> WireRef {
        self.transport.exports.add(key, local_target)
    }

    fn resolve(self: Arc<Self>, wire: WireRef, name: &'static str) -> Result<ResolvedRef, String> {
        if wire.address.is_empty() {
            let why = "the ref of an entity needs airside.cluster.voters on this node too";
            let resolver = self.entity_ref_resolver.get().and_then(Weak::upgrade).ok_or(why)?;
            return resolver.resolve(&wire, name).map(ResolvedRef::Remote);
        }
        let address = wire.address.parse::<Address>().map_err(|error| error.to_string())?;
        let node = NodeId { address, incarnation: wire.incarnation };
        let is_local = node == *self.id();
        if is_local && let Some(local_target) = self.transport.exports.local_target(wire.export) {
            return Ok(ResolvedRef::Local(local_target));
        }
        let (link, _) = open_link(&self.transport, &(self.clone() as _), &node, false);
        let actor = RemoteActor::new(link, wire, name);
        if is_local {
            // The ref names this node, but its export is gone, so the actor has stopped.
            actor.record_terminated(&StopReason::Stopped);
        }
        Ok(ResolvedRef::Remote(Arc::new(actor)))
    }
}
