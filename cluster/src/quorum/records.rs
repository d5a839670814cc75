//! Raft's data, in types of our own. All of it is wire format and stored format.

use std::collections::{BTreeMap, BTreeSet};

use airside_remote::Address;
use serde::{Deserialize, Serialize};

use super::state_machine::{QuorumCommand, StateMachine};

/// Random, and stored. An empty disk is another voter.
pub(super) type VoterId = u64;
/// Tells one founding or recovery of a quorum from every other.
pub(super) type GroupId = u64;
pub(super) type VoterAddresses = BTreeMap<VoterId, Address>;

/// A vote for `candidate`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Vote {
    pub(super) term: u64,
    pub(super) candidate: VoterId,
    /// A majority has cast it.
    pub(super) won: bool,
}

/// A place in the log. The greater of two logs has the greater last position.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct LogId {
    pub(super) term: u64,
    pub(super) leader: VoterId,
    pub(super) index: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct LogEntry {
    #[serde(rename = "position")]
    pub(super) log_id: LogId,
    #[serde(rename = "content")]
    pub(super) payload: EntryPayload,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum EntryPayload {
    Blank,
    Commands(Vec<QuorumCommand>),
    #[serde(rename = "Roll")]
    Membership(RaftMembership),
}

/// Who takes part.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct RaftMembership {
    /// A decision needs a majority of each set. There are two while the voters change.
    pub(super) voters: Vec<BTreeSet<VoterId>>,
    /// Of the voters, and of learners that are to become voters.
    pub(super) addresses: VoterAddresses,
}

impl RaftMembership {
    pub(super) fn is_majority(&self, some: &BTreeSet<VoterId>) -> bool {
        let is_won = |all: &BTreeSet<VoterId>| 2 * all.intersection(some).count() > all.len();
        !self.voters.is_empty() && self.voters.iter().all(is_won)
    }
}

/// What the log comes to, up to `last`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Snapshot {
    #[serde(rename = "last")]
    pub(super) last_applied: Option<LogId>,
    #[serde(rename = "roll")]
    pub(super) membership: RaftMembership,
    #[serde(rename = "roll_position")]
    pub(super) membership_log_id: Option<LogId>,
    #[serde(rename = "register")]
    pub(super) state_machine: StateMachine,
}

/// What a voter knows of itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct VoterIdentity {
    pub(super) voter: VoterId,
    #[serde(rename = "stage")]
    pub(super) bootstrap: BootstrapState,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum BootstrapState {
    Empty,
    /// It is willing to found a group with exactly these.
    #[serde(rename = "Consenting")]
    Proposed(VoterAddresses),
    /// All of these have consented.
    #[serde(rename = "Founder")]
    InitialVoter(VoterAddresses),
    /// It was empty when it met the leader of this group.
    #[serde(rename = "Latecomer")]
    Joined(GroupId),
    /// It begins a group alone, whose fences are to exceed `fence`.
    Recovered {
        group: GroupId,
        fence: u64,
    },
}

impl BootstrapState {
    pub(super) fn group(&self) -> Option<GroupId> {
        match self {
            Self::Empty | Self::Proposed(_) => None,
            // As random as the founders' ids, and needs no agreement of its own.
            Self::InitialVoter(founders) => Some(founders.keys().fold(0, |sum, id| sum ^ id)),
            Self::Joined(group) | Self::Recovered { group, .. } => Some(*group),
        }
    }
}
