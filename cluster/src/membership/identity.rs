//! A node's name in gossip.

use airside_remote::NodeId;
use serde::{Deserialize, Serialize};

/// Gossip never takes back a node that it has declared down, so a node that still lives comes back
/// in its next generation. Refs do not carry the generation.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct GossipIdentity {
    pub(crate) node: NodeId,
    /// It starts at the wall clock, and is raised above that of any predecessor that a peer knows.
    pub(crate) generation: u64,
}

/// What a node believes of another.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct MemberUpdate {
    pub(crate) about: GossipIdentity,
    /// Raised by the node itself to refute a suspicion.
    pub(crate) refutations: u16,
    pub(crate) health: GossipState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum GossipState {
    Alive,
    Suspect,
    Down,
}
