//! Raft's data, in types that do not depend on openraft.
//!
//! These types are sent and stored as CBOR, so their serde names must not change.

use std::collections::{BTreeMap, BTreeSet};

use airside_remote::Address;
use serde::{Deserialize, Serialize};

use super::state_machine::{QuorumCommand, StateMachine};

/// Identifies a voter. It is random and is kept in the store, so a node that starts with an empty
/// disk is a new voter.
pub(super) type VoterId = u64;
/// Identifies a Raft group. Each bootstrap or recovery of a quorum creates a new group.
pub(super) type GroupId = u64;
pub(super) type VoterAddresses = BTreeMap<VoterId, Address>;

/// A vote for `candidate` in `term`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Vote {
    pub(super) term: u64,
    pub(super) candidate: VoterId,
    /// Whether a majority has voted for the candidate, which makes it the leader of the term.
    pub(super) won: bool,
}

impl Vote {
    /// The order of votes. openraft lets a higher candidate replace a lower one in the same term.
    pub(super) fn rank(self) -> (u64, VoterId) {
        (self.term, self.candidate)
    }

    /// Whether this vote makes `voter` the leader.
    pub(super) fn elects(self, voter: VoterId) -> bool {
        self.won && self.candidate == voter
    }
}

/// Identifies a log entry. Of two logs, the more up-to-date one has the greater last `LogId`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct LogId {
    pub(super) term: u64,
    pub(super) leader: VoterId,
    pub(super) index: u64,
}

/// An entry of the Raft log.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct LogEntry {
    #[serde(rename = "position")]
    pub(super) log_id: LogId,
    #[serde(rename = "content")]
    pub(super) payload: EntryPayload,
}

/// The contents of a log entry.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum EntryPayload {
    /// The no-op entry that a leader appends at the start of its term.
    Blank,
    Commands(Vec<QuorumCommand>),
    #[serde(rename = "Roll")]
    Membership(RaftMembership),
}

/// The voters and learners of a Raft group.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct RaftMembership {
    /// A decision needs a majority of each set. There are two sets during a membership change
    /// (joint consensus), and otherwise one.
    pub(super) voters: Vec<BTreeSet<VoterId>>,
    /// The addresses of the voters, and of the learners that will become voters.
    pub(super) addresses: VoterAddresses,
}

impl RaftMembership {
    pub(super) fn has_voter(&self, id: VoterId) -> bool {
        self.voters.iter().any(|voters| voters.contains(&id))
    }

    /// Whether `supporters` includes a majority of every set of voters.
    pub(super) fn is_majority(&self, supporters: &BTreeSet<VoterId>) -> bool {
        let has_majority =
            |voters: &BTreeSet<VoterId>| 2 * voters.intersection(supporters).count() > voters.len();
        !self.voters.is_empty() && self.voters.iter().all(has_majority)
    }
}

/// The state that results from applying the log up to and including `last_applied`.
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

/// A voter's id, and how far it has come in finding its Raft group.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct VoterIdentity {
    pub(super) voter: VoterId,
    #[serde(rename = "stage")]
    pub(super) bootstrap: BootstrapState,
}

/// A voter's progress towards a Raft group. The last three states have a group, and are final.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum BootstrapState {
    /// The store is new.
    Empty,
    /// The voter is willing to create a group with exactly these voters.
    #[serde(rename = "Consenting")]
    Proposed(VoterAddresses),
    /// All of these voters have proposed the same group, and are its initial voters.
    #[serde(rename = "Founder")]
    InitialVoter(VoterAddresses),
    /// The voter had no group when it found the leader of this group.
    #[serde(rename = "Latecomer")]
    Joined(GroupId),
    /// The voter starts a group alone, after a recovery. The group's fences must exceed `fence`.
    Recovered { group: GroupId, fence: u64 },
}

impl BootstrapState {
    pub(super) fn group(&self) -> Option<GroupId> {
        match self {
            Self::Empty | Self::Proposed(_) => None,
            // The voters' ids are random and already agreed, so their XOR is random and agreed too.
            Self::InitialVoter(voters) => Some(voters.keys().fold(0, |sum, id| sum ^ id)),
            Self::Joined(group) | Self::Recovered { group, .. } => Some(*group),
        }
    }
}
