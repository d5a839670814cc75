//! What membership says to a peer. All of it is wire format.
//!
//! Values are in bincode's standard encoding. A note or datagram of an unknown kind is ignored, and
//! so are bytes after a note.

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::identity::MemberUpdate;

/// Sent on the control stream.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum MembershipMessage {
    /// Sent on each new connection, and after each change.
    Metadata { generation: u64, metadata: NodeMetadata },
    /// All that the sender's gossip knows.
    Table { updates: Vec<MemberUpdate>, wants_answer: bool },
    /// The sender's gossip takes the receiver for down, unless its generation is above this.
    Renew { above: u64 },
}

/// A node, in its own words.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct NodeMetadata {
    pub(crate) roles: Vec<String>,
    pub(crate) kinds: Vec<HostedKind>,
    pub(crate) is_leaving: bool,
}

/// A kind of actor that a node can start.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct HostedKind {
    pub(crate) name: String,
    /// The `RemoteMessage::NAME` of its messages.
    pub(crate) message: String,
    /// The export id of the actor that starts them.
    pub(crate) deployer: u64,
}

/// One byte of kind, and then the rest.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum MembershipDatagram<'a> {
    /// Does this link work both ways?
    Ping,
    Pong,
    Gossip(&'a [u8]),
}

impl<'a> MembershipDatagram<'a> {
    pub(super) fn to_bytes(&self) -> Bytes {
        match self {
            Self::Ping => Bytes::from_static(&[0]),
            Self::Pong => Bytes::from_static(&[1]),
            Self::Gossip(packet) => [&[2], *packet].concat().into(),
        }
    }

    pub(super) fn parse(bytes: &'a [u8]) -> Option<Self> {
        match bytes.split_first()? {
            (0, _) => Some(Self::Ping),
            (1, _) => Some(Self::Pong),
            (2, packet) => Some(Self::Gossip(packet)),
            _ => None,
        }
    }
}

pub(super) fn encode(value: &impl Serialize) -> Vec<u8> {
    bincode::serde::encode_to_vec(value, bincode::config::standard())
        .expect("membership sends plain data")
}

/// The value at the front of `bytes`, and its length.
pub(super) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Option<(T, usize)> {
    let config = bincode::config::standard().with_limit::<{ 2 << 20 }>();
    bincode::serde::decode_from_slice(bytes, config).ok()
}
