//! The first two frames of a connection.
//!
//! Both sides say who they are, and each checks the other. So both can log what differs.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::address::NodeId;
use crate::frame::{Decoder, Greeting, Head, Malformed};
use crate::quic::{Broken, Connection, Endpoint, Reader, Writer};

/// The oldest and newest wire version that this release speaks.
const VERSIONS: (u16, u16) = (1, 1);
/// The most that is read before the peer's greeting is complete.
const MAX_GREETING: usize = 8 << 10;

/// Why a handshake did not lead to a connection.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Rejection {
    /// Nothing answers there.
    #[error("no answer")]
    Silent,
    /// Something answers that can never be a peer. The text names the cause.
    #[error("{0}")]
    Foreign(String),
    /// The attempt failed, and the next may not.
    #[error("{0}")]
    Failed(String),
}

impl From<Broken> for Rejection {
    fn from(broken: Broken) -> Self {
        match broken {
            Broken::Silent => Self::Silent,
            Broken::Untrusted(_) => Self::Foreign(broken.to_string()),
            Broken::Other(_) => Self::Failed(broken.to_string()),
        }
    }
}

impl From<Malformed> for Rejection {
    fn from(malformed: Malformed) -> Self {
        Self::Foreign(malformed.to_string())
    }
}

/// This node's side of every handshake.
pub(crate) struct Me {
    greeting: Greeting,
    serial: AtomicU64,
}

impl Me {
    pub(crate) fn new(cluster: &str, node: NodeId, max_message: usize) -> Self {
        let (cluster, max_message) = (cluster.to_owned(), max_message as u64);
        let greeting =
            Greeting { versions: VERSIONS, capabilities: 0, cluster, node, max_message, serial: 0 };
        Self { greeting, serial: AtomicU64::new(1) }
    }

    pub(crate) fn id(&self) -> &NodeId {
        &self.greeting.node
    }

    fn greet(&self) -> Box<Greeting> {
        Box::new(Greeting { serial: self.serial.fetch_add(1, Relaxed), ..self.greeting.clone() })
    }

    pub(crate) fn check(&self, peer: &Greeting) -> Result<(), Rejection> {
        let (mine, (oldest, newest)) = (&self.greeting, peer.versions);
        let why = if oldest.max(VERSIONS.0) > newest.min(VERSIONS.1) {
            format!("it speaks wire versions {oldest} to {newest}, and this node {VERSIONS:?}")
        } else if peer.cluster != mine.cluster {
            format!("it is in the cluster {:?}, and this node in {:?}", peer.cluster, mine.cluster)
        } else if peer.node.address == mine.node.address && peer.node != mine.node {
            format!("it advertises {}, as this node does", mine.node.address)
        } else {
            return Ok(());
        };
        Err(Rejection::Foreign(why))
    }
}

/// A connection with its control stream.
pub(crate) struct Channel {
    pub(super) connection: Connection,
    pub(super) writer: Writer,
    pub(super) reader: Reader,
    /// It may hold frames that followed the greeting.
    pub(super) decoder: Decoder,
}

impl Channel {
    fn new(connection: Connection, (writer, reader): (Writer, Reader)) -> Self {
        Self { connection, writer, reader, decoder: Decoder::default() }
    }

    async fn first_frame(&mut self) -> Result<Head, Rejection> {
        let mut total = 0;
        loop {
            total += self.reader.read(self.decoder.input()).await?;
            if let Some(head) = opening(&mut self.decoder, total)? {
                return Ok(head);
            }
        }
    }
}

/// The first frame, if it is among the `total` bytes that `decoder` has been given.
pub(crate) fn opening(decoder: &mut Decoder, total: usize) -> Result<Option<Head>, Malformed> {
    match decoder.next()? {
        None if total > MAX_GREETING => Err(Malformed::Unexpected),
        frame => Ok(frame.map(|frame| frame.head)),
    }
}

/// A connection that this node has made, and on which it has said nothing yet.
pub(crate) struct Dialled(Channel);

/// The answer to a hello, from a node that can be a peer.
pub(crate) struct Welcome {
    pub(super) channel: Channel,
    pub(crate) peer: Greeting,
    pub(super) accepted: bool,
}

impl Dialled {
    pub(crate) async fn new(
        endpoint: &Endpoint,
        to: SocketAddr,
        host: &str,
    ) -> Result<Self, Rejection> {
        let connection = endpoint.dial(to, host).await?;
        let control = connection.open_control().await?;
        Ok(Self(Channel::new(connection, control)))
    }

    pub(crate) async fn greet(self, me: &Me, intended: Option<u64>) -> Result<Welcome, Rejection> {
        let Self(mut channel) = self;
        channel.writer.write(Head::Hello { from: me.greet(), intended }.frame(&[])).await?;
        let Head::Welcome { from: peer, accepted } = channel.first_frame().await? else {
            return Err(Malformed::Unexpected.into());
        };
        me.check(&peer)?;
        Ok(Welcome { channel, peer: *peer, accepted })
    }
}

/// A connection whose dialler has said hello, and waits for the answer.
pub(crate) struct Hello {
    channel: Channel,
    pub(super) peer: Greeting,
    pub(super) intended: Option<u64>,
}

impl Hello {
    pub(super) async fn read(connection: Connection) -> Result<Self, Rejection> {
        let control = connection.accept_control().await?;
        let mut channel = Channel::new(connection, control);
        match channel.first_frame().await? {
            Head::Hello { from: peer, intended } => Ok(Self { channel, peer: *peer, intended }),
            _ => Err(Malformed::Unexpected.into()),
        }
    }

    /// The channel, and the frame that must be written to it first.
    pub(super) fn accept(self, me: &Me) -> (Channel, Vec<u8>) {
        (self.channel, Head::Welcome { from: me.greet(), accepted: true }.frame(&[]))
    }

    /// Answers, and waits for the dialler to close, or the answer could be lost.
    pub(super) async fn decline(mut self, me: &Me) {
        let welcome = Head::Welcome { from: me.greet(), accepted: false };
        if self.channel.writer.write(welcome.frame(&[])).await.is_ok() {
            self.channel.connection.closed().await;
        }
    }
}
