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
    pub(crate) answers: bool,
}

/// Where a member stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Status {
    /// It takes work.
    Up,
    /// It finishes its work, and is given no more.
    Leaving,
    /// Gossip takes it for down, and it does not answer this node. It may come back.
    Unreachable,
    /// It has left, has been replaced by a new run, or was unreachable for too long. Only events
    /// have this status. If the same run is heard from again, it is up again.
    Removed,
}

impl Member {
    /// Its advertised address, as `HOST:PORT`.
    pub fn address(&self) -> &str {
        self.id.address.as_str()
    }

    /// Tells one run of a node from others at the same address.
    pub fn incarnation(&self) -> u64 {
        self.id.incarnation
    }

    /// Where it stands.
    pub fn status(&self) -> Status {
        self.status
    }

    /// Whether this node's own link to it works. Routers pass over it while that is not so, even
    /// if it is up because others vouch for it.
    pub fn is_answering(&self) -> bool {
        self.answers
    }

    /// Its roles, sorted.
    pub fn roles(&self) -> &[String] {
        &self.metadata.roles
    }

    /// The kinds of actor that it can start.
    pub fn kinds(&self) -> impl Iterator<Item = &str> {
        self.metadata.kinds.iter().map(|kind| kind.name.as_str())
    }
}

/// In lower case: `up`, `leaving`, `unreachable` or `removed`.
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
