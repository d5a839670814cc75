//! A member, as users see it.

use std::fmt;
use std::sync::Arc;

use airside_remote::NodeId;

use super::messages::NodeMetadata;

/// One node of the cluster, as this node saw it at one moment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    pub(crate) id: NodeId,
    pub(crate) metadata: Arc<NodeMetadata>,
    pub(crate) status: Status,
    /// Whether the member answers the pings of this node.
    pub(crate) is_answering: bool,
}

/// The status of a member, as this node sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Status {
    /// The member takes work.
    Up,
    /// The member finishes its work, and is given no new work.
    Leaving,
    /// Gossip says that the member is down, and the member does not answer this node. It may come
    /// back.
    Unreachable,
    /// The member has left, was replaced by a new incarnation, or was unreachable for too long.
    /// Only events have this status. If the same incarnation is heard from again, it is up again.
    Removed,
}

impl Member {
    /// Returns the address that the member advertises, as `HOST:PORT`.
    pub fn address(&self) -> &str {
        self.id.address.as_str()
    }

    /// Returns the number that distinguishes this run of the node from other runs at the same
    /// address.
    pub fn incarnation(&self) -> u64 {
        self.id.incarnation
    }

    /// Returns the member's status.
    pub fn status(&self) -> Status {
        self.status
    }

    /// Returns whether this node's own link to the member works.
    ///
    /// Routers skip a member that does not answer, even if its status is up because other nodes can
    /// still reach it.
    pub fn is_answering(&self) -> bool {
        self.is_answering
    }

    /// Returns whether another node may give this member new work.
    pub(crate) fn takes_work(&self) -> bool {
        self.is_answering && !self.metadata.is_leaving
    }

    /// Returns the member's roles, sorted.
    pub fn roles(&self) -> &[String] {
        &self.metadata.roles
    }

    /// Returns the kinds of actor that the member can start.
    pub fn kinds(&self) -> impl Iterator<Item = &str> {
        self.metadata.kinds.iter().map(|kind| kind.name.as_str())
    }
}

/// Writes the status in lower case: `up`, `leaving`, `unreachable` or `removed`.
impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Up => "up",
            Self::Leaving => "leaving",
            Self::Unreachable => "unreachable",
            Self::Removed => "removed",
        })
    }
}
