//! Who owns which shard. All of it is wire format and stored format.

use std::collections::BTreeMap;

use airside_remote::NodeId;
use serde::{Deserialize, Serialize};

/// Chosen at random by the holder, who never uses it again once it has run out.
pub(crate) type LeaseId = u64;

/// The part of the register that every node follows.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ShardTable {
    /// Rises with each change.
    pub(crate) version: u64,
    pub(crate) last_fence: u64,
    pub(crate) holders: BTreeMap<LeaseId, NodeId>,
    /// By the name of an entity type or a singleton.
    pub(crate) types: BTreeMap<String, TypeGrants>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct TypeGrants {
    /// The `RemoteMessage::NAME` of their messages.
    pub(crate) message: String,
    pub(crate) grants: Vec<Option<ShardGrant>>,
}

/// A shard's time with one lease.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ShardGrant {
    pub(crate) lease: LeaseId,
    /// No other grant has the same.
    pub(crate) fence: u64,
    /// The holder is to let go. That is never taken back.
    pub(crate) recalled: bool,
}

/// A type that a node can host.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct EntityTypeSpec {
    pub(crate) name: String,
    pub(crate) message: String,
    pub(crate) shards: u16,
}

impl TypeGrants {
    /// Whether a node that makes `offer` means the same type.
    pub(crate) fn matches(&self, offer: &EntityTypeSpec) -> bool {
        self.message == offer.message && self.grants.len() == usize::from(offer.shards)
    }
}

impl ShardTable {
    pub(crate) fn grant(&self, name: &str, shard: u16) -> Option<ShardGrant> {
        *self.types.get(name)?.grants.get(usize::from(shard))?
    }

    pub(crate) fn grants(&self) -> impl Iterator<Item = &ShardGrant> {
        self.types.values().flat_map(|shards| shards.grants.iter().flatten())
    }
}
