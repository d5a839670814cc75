//! What the tasks of one node's transport share.

use std::net::SocketAddr;
use std::sync::Arc;

use airside_core::internal::{Lock, Observed, Runner};
use bytes::Bytes;
use tokio::sync::mpsc::UnboundedSender;

use super::handshake::{Hello, Me, Rejection};
use crate::address::NodeId;
use crate::complaints::Complaints;
use crate::link::Links;
use crate::platform::Platform;
use crate::quic::Endpoint;
use crate::serve::Exports;
use crate::settings::Settings;

/// What the transport tells the membership layer.
#[derive(Debug)]
pub enum Event {
    /// There is a new connection to this node.
    Connected(NodeId),
    /// The link to this node is lost: it left, was replaced, or was given up.
    Lost(NodeId, Loss),
    /// A datagram came from this node.
    Datagram(NodeId, Bytes),
    /// A membership frame came from this node.
    Frame(NodeId, Vec<u8>),
}

/// Why the transport let go of a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loss {
    /// It said goodbye.
    Left,
    /// Another run of it answers at its address.
    Replaced,
    /// It is no member, and could not be reached.
    GivenUp,
}

pub(crate) struct Transport {
    pub(crate) me: Me,
    pub(crate) settings: Settings,
    pub(crate) platform: Arc<dyn Platform>,
    pub(crate) runner: Runner,
    pub(crate) bound: SocketAddr,
    /// Taken when the node closes, so that refs which outlive it do not hold its port.
    pub(crate) endpoint: Lock<Option<Endpoint>>,
    pub(crate) links: Links<UnboundedSender<Hello>>,
    pub(crate) exports: Arc<Exports>,
    pub(crate) events: UnboundedSender<Event>,
    pub(crate) complaints: Complaints,
    pub(crate) is_closed: Observed<bool>,
}

impl Transport {
    pub(crate) fn endpoint(&self) -> Result<Endpoint, Rejection> {
        self.endpoint.lock().clone().ok_or_else(|| Rejection::Failed("this node has closed".into()))
    }

    /// Whether the bound socket can send to `socket`.
    pub(crate) fn can_reach(&self, socket: &SocketAddr) -> bool {
        let is_dual_stack = self.bound.is_ipv6() && self.bound.ip().is_unspecified();
        is_dual_stack || self.bound.is_ipv4() == socket.is_ipv4()
    }

    pub(super) fn announce(&self, event: Event) {
        // Nobody listens once the node is closing.
        let _ = self.events.send(event);
    }

    pub(super) fn lose(&self, peer: &NodeId, loss: Loss) {
        let why = match loss {
            Loss::Left => "it has left the cluster",
            Loss::Replaced => "it has restarted",
            Loss::GivenUp => "no connection could be made",
        };
        if self.links.lose(peer, why) {
            self.announce(Event::Lost(peer.clone(), loss));
        }
    }

    /// Declines `hello` in the background.
    pub(super) fn decline(self: &Arc<Self>, hello: Hello) {
        let transport = self.clone();
        self.runner.spawn(async move {
            let limit = transport.settings.connect_timeout;
            let _ = tokio::time::timeout(limit, hello.decline(&transport.me)).await;
        });
    }
}
