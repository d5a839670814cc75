//! How gossip identifies a node, and what it says about one.

use airside_remote::NodeId;
use serde::{Deserialize, Serialize};

/// The identity of a node in gossip.
///
/// Gossip never accepts an identity again that it has declared down. A node that is still alive
/// comes back with a higher generation. Actor refs do not carry the generation, so they stay valid.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct GossipIdentity {
    pub(crate) node: NodeId,
    /// The generation starts at the wall clock time in milliseconds. It is raised above the
    /// generation of any earlier identity that a peer knows at the same address.
    pub(crate) generation: u64,
}

/// What one node's gossip believes about another node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct MemberUpdate {
    pub(crate) identity: GossipIdentity,
    /// SWIM calls this the incarnation number. The node itself raises it to refute a suspicion.
    pub(crate) refutations: u16,
    pub(crate) state: SwimStatus,
}

/// The state of a node in SWIM.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum SwimStatus {
    Alive,
    Suspect,
    Down,
}
