//! What nodes ask the quorum, and voters each other. All of it is wire format.

use std::collections::BTreeSet;
use std::sync::Arc;

use airside_core::{Codec, RemoteMessage, ReplyTo};
use airside_remote::{Address, NodeId};
use serde::{Deserialize, Serialize};

use super::records::{Ballot, GroupId, Identity, Position, Record, Snapshot, VoterId};
use super::table::{LeaseId, Offer, Table};

/// Every node that has a list of voters exposes an actor of this name.
pub(super) const SERVICE: &str = "$quorum";

#[derive(Serialize, Deserialize)]
pub(super) enum Call {
    Standing(ReplyTo<Standing>),
    /// For the leader. It answers when a renewal is committed. Without one it answers when its
    /// table is not the known one, or after a fifth of a lease.
    Consult(Consultation, ReplyTo<Ruling>),
    /// A call that is not for this voter is dropped.
    Raft(Addressing, RaftCall),
}

impl RemoteMessage for Call {
    const NAME: &'static str = "airside.quorum";
    const CODEC: Codec = Codec::Cbor;
}

/// Where a node stands in the quorum.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Standing {
    /// As in its config.
    pub(super) voters: Vec<Address>,
    /// `None` if it is no voter.
    pub(super) identity: Option<Identity>,
    pub(super) role: Role,
    pub(super) last_log: Option<Position>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Role {
    /// It has not heard from a leader lately, or as one from a majority.
    Unled,
    Follower,
    Leader,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Consultation {
    /// The group and version of the asker's table.
    pub(super) known: Option<(GroupId, u64)>,
    pub(super) renewal: Option<Renewal>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Renewal {
    pub(super) lease: LeaseId,
    pub(super) node: NodeId,
    pub(super) millis: u64,
    pub(super) offers: BTreeSet<Offer>,
    /// The fences of recalled shards whose entities have all ended.
    pub(super) released: BTreeSet<u64>,
    /// The highest that the node has seen, in any group.
    pub(super) last_fence: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Ruling {
    /// With the table, unless that is the known one.
    Given { group: GroupId, table: Option<Arc<Table>> },
    /// This node does not lead. It may know who does.
    Elsewhere(Option<Address>),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Addressing {
    pub(super) group: GroupId,
    pub(super) to: VoterId,
    pub(super) from: Address,
}

#[derive(Serialize, Deserialize)]
pub(super) enum RaftCall {
    Append(Append, ReplyTo<Appended>),
    /// With the candidate's last position.
    Vote(Ballot, Option<Position>, ReplyTo<Voted>),
    /// The answer is the receiver's ballot.
    Install(Ballot, Box<Snapshot>, ReplyTo<Ballot>),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Append {
    pub(super) ballot: Ballot,
    pub(super) after: Option<Position>,
    pub(super) records: Vec<Record>,
    pub(super) committed: Option<Position>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Appended {
    All,
    UpTo(Option<Position>),
    Conflict,
    Outvoted(Ballot),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Voted {
    pub(super) ballot: Ballot,
    pub(super) granted: bool,
    pub(super) last_log: Option<Position>,
}
