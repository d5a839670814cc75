//! The messages that membership sends to a peer. All of this file is wire format.
//!
//! Values use bincode's standard encoding, so the order of variants and fields must not change. A
//! message or datagram of an unknown kind is ignored, and so are any bytes after a message.

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::identity::MemberUpdate;

/// A membership message, which is sent on the control stream.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum MembershipMessage {
    /// Describes the sender. It is sent on each new connection, and after each change.
    Metadata { generation: u64, metadata: NodeMetadata },
    /// The sender's member table: everything that its gossip knows.
    Table { updates: Vec<MemberUpdate>, wants_answer: bool },
    /// Asks the receiver to take a generation above `above`. Until it does, the sender's gossip
    /// considers it down.
    Renew { above: u64 },
}

/// What a node tells its peers about itself.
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
    /// The export id of the `RouteeDeployer` that starts actors of this kind.
    pub(crate) deployer: u64,
}

/// A membership datagram. Its first byte is its kind, and the rest is its payload.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum MembershipDatagram<'a> {
    /// Asks for a `Pong`, which shows that the link works in both directions.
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

/// Decodes the value at the front of `bytes`, and returns it with its encoded length.
pub(super) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Option<(T, usize)> {
    let config = bincode::config::standard().with_limit::<{ 2 << 20 }>();
    bincode::serde::decode_from_slice(bytes, config).ok()
}
