//! The first two frames of a connection.
//!
//! Each side sends its `NodeInfo` and checks the other side's, so both sides can log a mismatch.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::address::NodeId;
use crate::frame::{Capabilities, FrameDecoder, FrameHeader, NodeInfo, ProtocolViolation};
use crate::quic::{Connection, ConnectionError, Endpoint, Incoming, RecvStream, SendStream};

/// The oldest and newest wire version that this release supports.
const VERSIONS: (u16, u16) = (1, 1);
/// The handshake fails if the peer's first frame is still incomplete after this many bytes.
const MAX_FIRST_FRAME: usize = 8 << 10;

/// Why a handshake did not lead to a connection.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum HandshakeError {
    /// Nothing answers at the address.
    #[error("no answer")]
    NoAnswer,
    /// The other side answers, but can never be a peer of this node. The text gives the cause.
    #[error("{0}")]
    Incompatible(String),
    /// The attempt failed, but another attempt may succeed.
    #[error("{0}")]
    Failed(String),
}

impl From<ConnectionError> for HandshakeError {
    fn from(error: ConnectionError) -> Self {
        match error {
            ConnectionError::TimedOut => Self::NoAnswer,
            ConnectionError::Untrusted(_) => Self::Incompatible(error.to_string()),
            ConnectionError::Other(_) => Self::Failed(error.to_string()),
        }
    }
}

impl From<ProtocolViolation> for HandshakeError {
    fn from(violation: ProtocolViolation) -> Self {
        Self::Incompatible(violation.to_string())
    }
}

/// This node's side of every handshake.
pub(crate) struct LocalNode {
    info: NodeInfo,
    serial: AtomicU64,
}

impl LocalNode {
    pub(crate) fn new(cluster: &str, node: NodeId, max_message: usize) -> Self {
        let info = NodeInfo {
            versions: VERSIONS,
            capabilities: Capabilities::SUPPORTED.0,
            cluster: cluster.to_owned(),
            node,
            max_message: max_message as u64,
            serial: 0,
        };
        Self { info, serial: AtomicU64::new(1) }
    }

    pub(crate) fn id(&self) -> &NodeId {
        &self.info.node
    }

    /// Returns this node's info with a new serial number.
    fn next_info(&self) -> Box<NodeInfo> {
        Box::new(NodeInfo { serial: self.serial.fetch_add(1, Relaxed), ..self.info.clone() })
    }

    /// Checks that the node which sent `peer` can be a peer of this node.
    pub(crate) fn check(&self, peer: &NodeInfo) -> Result<(), HandshakeError> {
        let mine = &self.info;
        let (oldest, newest) = peer.versions;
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
    /// After the handshake, the decoder may already hold the frames that followed the first frame.
    pub(super) decoder: FrameDecoder,
}

impl ControlChannel {
    fn new(connection: Connection, writer: SendStream, reader: RecvStream) -> Self {
        Self { connection, writer, reader, decoder: FrameDecoder::default() }
    }

    async fn first_frame(&mut self) -> Result<FrameHeader, HandshakeError> {
        let mut total = 0;
        loop {
            total += self.reader.read(self.decoder.input()).await?;
            if let Some(header) = decode_first_frame(&mut self.decoder, total)? {
                return Ok(header);
            }
        }
    }
}

/// Returns the header of the first frame, if all of that frame has arrived. `total` is the number
/// of bytes that `decoder` has been given.
pub(crate) fn decode_first_frame(
    decoder: &mut FrameDecoder,
    total: usize,
) -> Result<Option<FrameHeader>, ProtocolViolation> {
    match decoder.next()? {
        None if total > MAX_FIRST_FRAME => Err(ProtocolViolation::Unexpected),
        frame => Ok(frame.map(|frame| frame.header)),
    }
}

/// A connection that this node has made, and on which it has not yet sent its `Hello`.
pub(crate) struct OutgoingHandshake(ControlChannel);

/// The `Welcome` with which a compatible node has answered this node's `Hello`.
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
        let (writer, reader) = connection.open_control().await?;
        Ok(Self(ControlChannel::new(connection, writer, reader)))
    }

    /// Sends a `Hello` for the `intended` incarnation, and waits for the peer's `Welcome`.
    pub(crate) async fn say_hello(
        self,
        local: &LocalNode,
        intended: Option<u64>,
    ) -> Result<HelloAnswer, HandshakeError> {
        let Self(mut channel) = self;
        channel
            .writer
            .write(FrameHeader::Hello { from: local.next_info(), intended }.frame(&[]))
            .await?;
        let FrameHeader::Welcome { from: peer, accepted } = channel.first_frame().await? else {
            return Err(ProtocolViolation::Unexpected.into());
        };
        local.check(&peer)?;
        Ok(HelloAnswer { channel, peer: *peer, accepted })
    }
}

/// A connection on which the peer has sent its `Hello`, and waits for this node's `Welcome`.
pub(crate) struct IncomingHandshake {
    channel: ControlChannel,
    pub(super) peer: NodeInfo,
    pub(super) intended: Option<u64>,
}

impl IncomingHandshake {
    /// Accepts the QUIC connection, and reads the peer's `Hello`.
    pub(super) async fn read(incoming: Incoming) -> Result<Self, HandshakeError> {
        let connection = incoming.accept().await?;
        let (writer, reader) = connection.accept_control().await?;
        let mut channel = ControlChannel::new(connection, writer, reader);
        match channel.first_frame().await? {
            FrameHeader::Hello { from: peer, intended } => {
                Ok(Self { channel, peer: *peer, intended })
            }
            _ => Err(ProtocolViolation::Unexpected.into()),
        }
    }

    /// Returns the channel, and the `Welcome` frame that the caller must write to it first.
    pub(super) fn accept(self, local: &LocalNode) -> (ControlChannel, Vec<u8>) {
        (self.channel, FrameHeader::Welcome { from: local.next_info(), accepted: true }.frame(&[]))
    }

    /// Sends a `Welcome` that declines the connection, and waits for the peer to close it. If this
    /// node closed the connection first, the `Welcome` could be lost.
    pub(super) async fn decline(mut self, local: &LocalNode) {
        let welcome = FrameHeader::Welcome { from: local.next_info(), accepted: false };
        if self.channel.writer.write(welcome.frame(&[])).await.is_ok() {
            self.channel.connection.closed().await;
        }
    }
}
