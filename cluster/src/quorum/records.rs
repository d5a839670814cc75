//! Raft's data, in types of our own. All of it is wire format and stored format.

use std::collections::{BTreeMap, BTreeSet};

use airside_remote::Address;
use serde::{Deserialize, Serialize};

use super::register::{Command, Register};

/// Random, and stored. An empty disk is another voter.
pub(super) type VoterId = u64;
/// Tells one founding or recovery of a quorum from every other.
pub(super) type GroupId = u64;
pub(super) type Addresses = BTreeMap<VoterId, Address>;

/// A vote for `candidate`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Ballot {
    pub(super) term: u64,
    pub(super) candidate: VoterId,
    /// A majority has cast it.
    pub(super) won: bool,
}

/// A place in the log. The greater of two logs has the greater last position.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Position {
    pub(super) term: u64,
    pub(super) leader: VoterId,
    pub(super) index: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Record {
    pub(super) position: Position,
    pub(super) content: Content,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Content {
    Blank,
    Commands(Vec<Command>),
    Roll(Roll),
}

/// Who takes part.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Roll {
    /// A decision needs a majority of each set. There are two while the voters change.
    pub(super) voters: Vec<BTreeSet<VoterId>>,
    /// Of the voters, and of learners that are to become voters.
    pub(super) addresses: Addresses,
}

impl Roll {
    pub(super) fn is_majority(&self, some: &BTreeSet<VoterId>) -> bool {
        let is_won = |all: &BTreeSet<VoterId>| 2 * all.intersection(some).count() > all.len();
        !self.voters.is_empty() && self.voters.iter().all(is_won)
    }
}

/// What the log comes to, up to `last`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Snapshot {
    pub(super) last: Option<Position>,
    pub(super) roll: Roll,
    pub(super) roll_position: Option<Position>,
    pub(super) register: Register,
}

/// What a voter knows of itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Identity {
    pub(super) voter: VoterId,
    pub(super) stage: Stage,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Stage {
    Empty,
    /// It is willing to found a group with exactly these.
    Consenting(Addresses),
    /// All of these have consented.
    Founder(Addresses),
    /// It was empty when it met the leader of this group.
    Latecomer(GroupId),
    /// It begins a group alone, whose fences are to exceed `fence`.
    Recovered {
        group: GroupId,
        fence: u64,
    },
}

impl Stage {
    pub(super) fn group(&self) -> Option<GroupId> {
        match self {
            Self::Empty | Self::Consenting(_) => None,
            // As random as the founders' ids, and needs no agreement of its own.
            Self::Founder(founders) => Some(founders.keys().fold(0, |sum, id| sum ^ id)),
            Self::Latecomer(group) | Self::Recovered { group, .. } => Some(*group),
        }
    }
}
