//! The shard table, which says which node owns which shard.
//!
//! These types are sent and stored as CBOR, so their serde names must not change.

use std::collections::BTreeMap;

use airside_remote::NodeId;
use serde::{Deserialize, Serialize};

/// Identifies a lease. The holder chooses it at random, and never reuses it after the lease has run
/// out.
pub(crate) type LeaseId = u64;

/// The part of the state machine of which every node keeps a copy.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ShardTable {
    /// Increases with each change to the table.
    pub(crate) version: u64,
    /// No grant has a higher fence than this. The next grant gets the next number.
    pub(crate) last_fence: u64,
    /// The node that holds each lease.
    pub(crate) holders: BTreeMap<LeaseId, NodeId>,
    /// The grants, by the name of the entity type or singleton.
    pub(crate) types: BTreeMap<String, TypeGrants>,
}

/// The grants of the shards of one entity type.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct TypeGrants {
    /// The `RemoteMessage::NAME` of the entities' messages.
    pub(crate) message: String,
    /// One element for each shard, which is `None` while the shard is free.
    pub(crate) grants: Vec<Option<ShardGrant>>,
}

/// The assignment of one shard to one lease.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ShardGrant {
    pub(crate) lease: LeaseId,
    /// The fencing number. No other grant has the same one.
    pub(crate) fence: u64,
    /// Whether the holder must release the shard. A recall is never undone.
    pub(crate) recalled: bool,
}

/// Describes an entity type: its name, its message type and its number of shards.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct EntityTypeSpec {
    pub(crate) name: String,
    pub(crate) message: String,
    pub(crate) shards: u16,
}

/// In the offer of a durable type, the message name is this, the store's id, a `/` and the name
/// that senders use. So the offer fits neither a plain type nor a type in another store.
const DURABLE_PREFIX: &str = "airside.durable/";

/// Returns whether `message` is the message name in the offer of a durable type.
pub(crate) fn is_durable_offer(message: &str) -> bool {
    message.starts_with(DURABLE_PREFIX)
}

impl EntityTypeSpec {
    /// Returns the spec under which a node with the store `store_id` hosts this type durably.
    pub(crate) fn as_durable(&self, store_id: &str) -> Self {
        Self { message: format!("{DURABLE_PREFIX}{store_id}/{}", self.message), ..self.clone() }
    }
}

impl TypeGrants {
    /// Whether the entities take the messages of a sender that has `spec`.
    pub(crate) fn accepts(&self, spec: &EntityTypeSpec) -> bool {
        let mut message = self.message.as_str();
        if let Some(rest) = message.strip_prefix(DURABLE_PREFIX)
            && let Some((_store_id, sent_name)) = rest.split_once('/')
        {
            message = sent_name;
        }
        message == spec.message && self.grants.len() == usize::from(spec.shards)
    }

    /// Whether `spec` has the same message type and the same number of shards.
    pub(crate) fn matches(&self, spec: &EntityTypeSpec) -> bool {
        self.message == spec.message && self.grants.len() == usize::from(spec.shards)
    }
}

impl ShardTable {
    pub(crate) fn grant(&self, name: &str, shard: u16) -> Option<ShardGrant> {
        *self.types.get(name)?.grants.get(usize::from(shard))?
    }

    pub(crate) fn grants(&self) -> impl Iterator<Item = &ShardGrant> {
        self.types.values().flat_map(|type_grants| type_grants.grants.iter().flatten())
    }
}
