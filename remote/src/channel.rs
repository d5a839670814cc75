//! Byte channels, on which the layer above runs a protocol of its own.
//!
//! A channel belongs to one connection, and delivers its bytes in order and without loss for as long
//! as that connection lasts. It is users' traffic, and has the credit of one target.

use std::sync::Arc;

use tokio::sync::mpsc::UnboundedSender;

use crate::address::NodeId;
use crate::inbound::CreditGuard;
use crate::link::{ConnectionEpoch, Link};

/// The most bytes in one chunk. Two chunks fill one turn of a substream.
pub const MAX_CHUNK: usize = 8 << 10;

/// The channels of a connection. They take turns, so a backlog in one does not delay the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channel {
    /// A node's interests and directory entries.
    Announcements = 0,
    /// The messages of topics.
    Publications = 1,
}

impl Channel {
    pub(crate) fn from_code(code: u8) -> Option<Self> {
        [Self::Announcements, Self::Publications].into_iter().find(|it| *it as u8 == code)
    }

    /// Returns the target whose credit the channel `code` uses. Export ids never get this high.
    pub(crate) fn target(code: u8) -> u64 {
        u64::MAX - u64::from(code)
    }
}

/// What happens to the channels of this node's connections, in the order in which it happens. A peer
/// of release 1 has no channels, and causes no events.
pub enum ChannelEvent {
    /// A connection is established.
    Opened(ChannelSender),
    /// Bytes have arrived on a connection.
    Received(ChannelSender, Channel, Chunk),
    /// A connection has ended. Bytes that were sent on it may have been lost.
    Closed {
        /// The sender from the `Opened` event of that connection.
        connection: ChannelSender,
        /// Whether the peer has said that it has left the cluster.
        has_left: bool,
    },
}

/// Some bytes of a channel. The peer gets its credit back when this is dropped.
pub struct Chunk {
    /// The bytes.
    pub bytes: Vec<u8>,
    pub(crate) _credit: CreditGuard,
}

/// Writes to the channels of one connection.
#[derive(Clone)]
pub struct ChannelSender {
    link: Arc<Link>,
    epoch: ConnectionEpoch,
}

/// The connection of a channel has ended.
#[derive(Debug, PartialEq, Eq)]
pub struct ChannelClosed;

impl ChannelSender {
    pub(crate) fn new(link: Arc<Link>, epoch: ConnectionEpoch) -> Self {
        Self { link, epoch }
    }

    /// Returns the node at the other end.
    pub fn peer(&self) -> &NodeId {
        &self.link.peer
    }

    /// Waits for credit, and queues at most [`MAX_CHUNK`] bytes. This method is cancel safe.
    pub async fn send(&self, channel: Channel, bytes: &[u8]) -> Result<(), ChannelClosed> {
        debug_assert!(bytes.len() <= MAX_CHUNK);
        self.link.send_chunk(self.epoch, channel as u8, bytes).await
    }
}

/// Senders are equal if they belong to the same connection.
impl PartialEq for ChannelSender {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.link, &other.link) && self.epoch == other.epoch
    }
}

/// Reports that a connection's channels are open, and when it is dropped, that they are closed.
pub(crate) struct OpenChannels<'a> {
    events: &'a UnboundedSender<ChannelEvent>,
    connection: ChannelSender,
    pub(crate) has_left: bool,
}

impl<'a> OpenChannels<'a> {
    pub(crate) fn new(
        events: &'a UnboundedSender<ChannelEvent>,
        link: Arc<Link>,
        epoch: ConnectionEpoch,
    ) -> Self {
        let connection = ChannelSender { link, epoch };
        // The receiver is gone when the node is closing.
        let _ = events.send(ChannelEvent::Opened(connection.clone()));
        Self { events, connection, has_left: false }
    }
}

impl Drop for OpenChannels<'_> {
    fn drop(&mut self) {
        let connection = self.connection.clone();
        let _ = self.events.send(ChannelEvent::Closed { connection, has_left: self.has_left });
    }
}
