//! What the tasks of one node's transport share.

use std::net::SocketAddr;
use std::sync::Arc;

use airside_core::internal::runtime::TaskSpawner;
use airside_core::internal::util::{Lock, Observable};
use bytes::Bytes;
use tokio::sync::mpsc::UnboundedSender;

use super::handshake::{HandshakeError, IncomingHandshake, LocalNode};
use crate::address::NodeId;
use crate::inbound::Exports;
use crate::link::LinkRegistry;
use crate::platform::Platform;
use crate::quic::Endpoint;
use crate::settings::RemoteSettings;
use crate::warn_limiter::WarnLimiter;

/// What the transport tells the membership layer.
#[derive(Debug)]
pub enum TransportEvent {
    /// There is a new connection to this node.
    Connected(NodeId),
    /// The link to this node is lost: it left, was replaced, or was given up.
    Lost(NodeId, LinkLossReason),
    /// A datagram came from this node.
    Datagram(NodeId, Bytes),
    /// A membership frame came from this node.
    Frame(NodeId, Vec<u8>),
}

/// Why the transport let go of a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LinkLossReason {
    /// It said goodbye.
    Left,
    /// Another run of it answers at its address.
    Replaced,
    /// It is no member, and could not be reached.
    GivenUp,
}

pub(crate) struct Transport {
    pub(crate) local: LocalNode,
    pub(crate) settings: RemoteSettings,
    pub(crate) platform: Arc<dyn Platform>,
    pub(crate) task_spawner: TaskSpawner,
    pub(crate) bound: SocketAddr,
    /// Taken when the node closes, so that refs which outlive it do not hold its port.
    pub(crate) endpoint: Lock<Option<Endpoint>>,
    pub(crate) links: LinkRegistry<UnboundedSender<IncomingHandshake>>,
    pub(crate) exports: Arc<Exports>,
    pub(crate) events: UnboundedSender<TransportEvent>,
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

    /// Whether the bound socket can send to `socket`.
    pub(crate) fn can_reach(&self, socket: &SocketAddr) -> bool {
        let is_dual_stack = self.bound.is_ipv6() && self.bound.ip().is_unspecified();
        is_dual_stack || self.bound.is_ipv4() == socket.is_ipv4()
    }

    pub(super) fn emit(&self, event: TransportEvent) {
        // Nobody listens once the node is closing.
        let _ = self.events.send(event);
    }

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
            let _ = tokio::time::timeout(limit, hello.decline(&transport.local)).await;
        });
    }
}
