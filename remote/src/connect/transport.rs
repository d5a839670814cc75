//! The state that all tasks of one node's transport share.

use std::net::SocketAddr;
use std::sync::Arc;

use airside_core::internal::runtime::TaskSpawner;
use airside_core::internal::util::{Lock, Observable};
use bytes::Bytes;
use tokio::sync::mpsc::UnboundedSender;
use tokio::time::timeout;

use super::handshake::{HandshakeError, IncomingHandshake, LocalNode, OutgoingHandshake};
use crate::address::NodeId;
use crate::channel::ChannelEvent;
use crate::inbound::Exports;
use crate::link::LinkRegistry;
use crate::platform::Platform;
use crate::quic::Endpoint;
use crate::settings::RemoteSettings;
use crate::warn_limiter::WarnLimiter;

/// What the transport tells the membership layer.
#[derive(Debug)]
pub enum TransportEvent {
    /// A new connection to the peer is established.
    Connected(NodeId),
    /// The link to the peer is lost.
    Lost(NodeId, LinkLossReason),
    /// A datagram has arrived from the peer.
    Datagram(NodeId, Bytes),
    /// A membership frame has arrived from the peer.
    Frame(NodeId, Vec<u8>),
}

/// Why the link to a peer was lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LinkLossReason {
    /// The peer sent a `Goodbye` frame.
    Left,
    /// Another incarnation answers at the peer's address.
    Replaced,
    /// The peer is not a member of the cluster, and could not be reached.
    GivenUp,
}

/// The settings, endpoint, links and exports of one node.
pub(crate) struct Transport {
    pub(crate) local: LocalNode,
    pub(crate) settings: RemoteSettings,
    pub(crate) platform: Arc<dyn Platform>,
    pub(crate) task_spawner: TaskSpawner,
    pub(crate) bound: SocketAddr,
    /// Closing the node sets this to `None`, so that refs that outlive the node do not keep its
    /// port bound.
    pub(crate) endpoint: Lock<Option<Endpoint>>,
    pub(crate) links: LinkRegistry<UnboundedSender<IncomingHandshake>>,
    pub(crate) exports: Arc<Exports>,
    pub(crate) events: UnboundedSender<TransportEvent>,
    pub(crate) channel_events: UnboundedSender<ChannelEvent>,
    pub(crate) warnings: WarnLimiter,
    pub(crate) is_closed: Observable<bool>,
}

impl Transport {
    pub(crate) fn endpoint(&self) -> Result<Endpoint, HandshakeError> {
        self.endpoint
            .lock()
            .clone()
            .ok_or_else(|| HandshakeError::Failed("this node has closed".into()))
    }

    /// Asks which node is at `socket`, which `host` resolved to. The answer may be this node.
    pub(crate) async fn identify(
        &self,
        socket: SocketAddr,
        host: &str,
    ) -> Result<NodeId, HandshakeError> {
        let asking = async {
            let handshake = OutgoingHandshake::new(&self.endpoint()?, socket, host).await?;
            Ok(handshake.say_hello(&self.local, None).await?.peer.node)
        };
        timeout(self.settings.connect_timeout, asking)
            .await
            .unwrap_or(Err(HandshakeError::NoAnswer))
    }

    /// Returns whether the bound socket can send to `socket`.
    pub(crate) fn can_reach(&self, socket: &SocketAddr) -> bool {
        let is_dual_stack = self.bound.is_ipv6() && self.bound.ip().is_unspecified();
        is_dual_stack || self.bound.is_ipv4() == socket.is_ipv4()
    }

    pub(super) fn emit(&self, event: TransportEvent) {
        // The receiver is gone when the node is closing.
        let _ = self.events.send(event);
    }

    /// Marks the link to `peer` as lost and tells the membership layer, unless it is already lost.
    pub(super) fn lose(&self, peer: &NodeId, loss: LinkLossReason) {
        let why = match loss {
            LinkLossReason::Left => "it has left the cluster",
            LinkLossReason::Replaced => "it has restarted",
            LinkLossReason::GivenUp => "no connection could be made",
        };
        if self.links.lose(peer, why) {
            self.emit(TransportEvent::Lost(peer.clone(), loss));
        }
    }

    /// Declines `hello` in the background.
    pub(super) fn decline(self: &Arc<Self>, hello: IncomingHandshake) {
        let transport = self.clone();
        self.task_spawner.spawn(async move {
            let limit = transport.settings.connect_timeout;
            let _ = timeout(limit, hello.decline(&transport.local)).await;
        });
    }
}
