//! The notice that a subscriber may have missed messages.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Tells a subscriber that it may have missed messages at this point. The subscription goes on.
///
/// A subscriber that keeps a copy of some state should read that state again after a gap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Gap {
    /// The subscriber fell behind by more than its buffer.
    Lagged,
    /// This node has been out of touch with a node that may have published: a link broke, or one of
    /// the two nodes was frozen, cut off or lost, or had not yet joined.
    Unreachable,
    /// A node published faster than its link to this node could carry.
    Overflow,
    /// A message could not be decoded. The node's log has the reason.
    Undecodable,
    /// Another node published a message of another type. The node's log names both types.
    WrongType,
    /// A durable entity published, and does not know whether that change was committed.
    CommitInDoubt,
    /// A node of a later release gave a cause that this release does not know.
    #[serde(other)]
    Unknown,
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cause = match self {
            Self::Lagged => "the subscriber fell behind",
            Self::Unreachable => "another node was out of reach",
            Self::Overflow => "a node published faster than its link could carry",
            Self::Undecodable => "a message could not be decoded",
            Self::WrongType => "a message of another type was published",
            Self::CommitInDoubt => "the commit of a durable publisher is in doubt",
            Self::Unknown => "the cause is unknown to this release",
        };
        write!(f, "messages may have been missed: {cause}")
    }
}

impl std::error::Error for Gap {}
