//! The first two frames of a connection.
//!
//! Both sides say who they are, and each checks the other. So both can log what differs.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::address::NodeId;
use crate::frame::{FrameDecoder, FrameHeader, NodeInfo, ProtocolViolation};
use crate::quic::{Connection, ConnectionError, Endpoint, RecvStream, SendStream};

/// The oldest and newest wire version that this release speaks.
const VERSIONS: (u16, u16) = (1, 1);
/// The most that is read before the peer's greeting is complete.
const MAX_FIRST_FRAME: usize = 8 << 10;

/// Why a handshake did not lead to a connection.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum HandshakeError {
    /// Nothing answers there.
    #[error("no answer")]
    NoAnswer,
    /// Something answers that can never be a peer. The text names the cause.
    #[error("{0}")]
    Incompatible(String),
    /// The attempt failed, and the next may not.
    #[error("{0}")]
    Failed(String),
}

impl From<ConnectionError> for HandshakeError {
    fn from(broken: ConnectionError) -> Self {
        match broken {
            ConnectionError::TimedOut => Self::NoAnswer,
            ConnectionError::Untrusted(_) => Self::Incompatible(broken.to_string()),
            ConnectionError::Other(_) => Self::Failed(broken.to_string()),
        }
    }
}

impl From<ProtocolViolation> for HandshakeError {
    fn from(malformed: ProtocolViolation) -> Self {
        Self::Incompatible(malformed.to_string())
    }
}

/// This node's side of every handshake.
pub(crate) struct LocalNode {
    info: NodeInfo,
    serial: AtomicU64,
}

impl LocalNode {
    pub(crate) fn new(cluster: &str, node: NodeId, max_message: usize) -> Self {
        let (cluster, max_message) = (cluster.to_owned(), max_message as u64);
        let info =
            NodeInfo { versions: VERSIONS, capabilities: 0, cluster, node, max_message, serial: 0 };
        Self { info, serial: AtomicU64::new(1) }
    }

    pub(crate) fn id(&self) -> &NodeId {
        &self.info.node
    }

    fn next_info(&self) -> Box<NodeInfo> {
        Box::new(NodeInfo { serial: self.serial.fetch_add(1, Relaxed), ..self.info.clone() })
    }

    pub(crate) fn check(&self, peer: &NodeInfo) -> Result<(), HandshakeError> {
        let (mine, (oldest, newest)) = (&self.info, peer.versions);
        let why = if oldest.max(VERSIONS.0) > newest.min(VERSIONS.1) {
            format!("it speaks wire versions {oldest} to {newest}, and this node {VERSIONS:?}")
        } else if peer.cluster != mine.cluster {
            format!("it is in the cluster {:?}, and this node in {:?}", peer.cluster, mine.cluster)
        } else if peer.node.address == mine.node.address && peer.node != mine.node {
            format!("it advertises {}, as this node does", mine.node.address)
        } else {
            return Ok(());
        };
        Err(HandshakeError::Incompatible(why))
    }
}

/// A connection with its control stream.
pub(crate) struct ControlChannel {
    pub(super) connection: Connection,
    pub(super) writer: SendStream,
    pub(super) reader: RecvStream,
    /// It may hold frames that followed the greeting.
    pub(super) decoder: FrameDecoder,
}

impl ControlChannel {
    fn new(connection: Connection, (writer, reader): (SendStream, RecvStream)) -> Self {
        Self { connection, writer, reader, decoder: FrameDecoder::default() }
    }

    async fn first_frame(&mut self) -> Result<FrameHeader, HandshakeError> {
        let mut total = 0;
        loop {
            total += self.reader.read(self.decoder.input()).await?;
            if let Some(header) = opening(&mut self.decoder, total)? {
                return Ok(header);
            }
        }
    }
}

/// The first frame, if it is among the `total` bytes that `decoder` has been given.
pub(crate) fn opening(
    decoder: &mut FrameDecoder,
    total: usize,
) -> Result<Option<FrameHeader>, ProtocolViolation> {
    match decoder.next()? {
        None if total > MAX_FIRST_FRAME => Err(ProtocolViolation::Unexpected),
        frame => Ok(frame.map(|frame| frame.header)),
    }
}

/// A connection that this node has made, and on which it has said nothing yet.
pub(crate) struct OutgoingHandshake(ControlChannel);

/// The answer to a hello, from a node that can be a peer.
pub(crate) struct HelloAnswer {
    pub(super) channel: ControlChannel,
    pub(crate) peer: NodeInfo,
    pub(super) accepted: bool,
}

impl OutgoingHandshake {
    pub(crate) async fn new(
        endpoint: &Endpoint,
        to: SocketAddr,
        host: &str,
    ) -> Result<Self, HandshakeError> {
        let connection = endpoint.dial(to, host).await?;
        let control = connection.open_control().await?;
        Ok(Self(ControlChannel::new(connection, control)))
    }

    pub(crate) async fn say_hello(
        self,
        me: &LocalNode,
        intended: Option<u64>,
    ) -> Result<HelloAnswer, HandshakeError> {
        let Self(mut channel) = self;
        channel
            .writer
            .write(FrameHeader::Hello { from: me.next_info(), intended }.frame(&[]))
            .await?;
        let FrameHeader::Welcome { from: peer, accepted } = channel.first_frame().await? else {
            return Err(ProtocolViolation::Unexpected.into());
        };
        me.check(&peer)?;
        Ok(HelloAnswer { channel, peer: *peer, accepted })
    }
}

/// A connection whose dialler has said hello, and waits for the answer.
pub(crate) struct IncomingHandshake {
    channel: ControlChannel,
    pub(super) peer: NodeInfo,
    pub(super) intended: Option<u64>,
}

impl IncomingHandshake {
    pub(super) async fn read(connection: Connection) -> Result<Self, HandshakeError> {
        let control = connection.accept_control().await?;
        let mut channel = ControlChannel::new(connection, control);
        match channel.first_frame().await? {
            FrameHeader::Hello { from: peer, intended } => {
                Ok(Self { channel, peer: *peer, intended })
            }
            _ => Err(ProtocolViolation::Unexpected.into()),
        }
    }

    /// The channel, and the frame that must be written to it first.
    pub(super) fn accept(self, me: &LocalNode) -> (ControlChannel, Vec<u8>) {
        (self.channel, FrameHeader::Welcome { from: me.next_info(), accepted: true }.frame(&[]))
    }

    /// Answers, and waits for the dialler to close, or the answer could be lost.
    pub(super) async fn decline(mut self, me: &LocalNode) {
        let welcome = FrameHeader::Welcome { from: me.next_info(), accepted: false };
        if self.channel.writer.write(welcome.frame(&[])).await.is_ok() {
            self.channel.connection.closed().await;
        }
    }
}
