//! What nodes ask the quorum, and voters each other. All of it is wire format.

use std::collections::BTreeSet;
use std::sync::Arc;

use airside_core::{Codec, RemoteMessage, ReplyTo};
use airside_remote::{Address, NodeId};
use serde::{Deserialize, Serialize};

use super::records::{GroupId, LogEntry, LogId, Snapshot, Vote, VoterId, VoterIdentity};
use super::table::{EntityTypeSpec, LeaseId, ShardTable};

/// Every node that has a list of voters exposes an actor of this name.
pub(super) const SERVICE: &str = "$quorum";

#[derive(Serialize, Deserialize)]
pub(super) enum QuorumRequest {
    #[serde(rename = "Standing")]
    Status(ReplyTo<VoterStatus>),
    /// For the leader. It answers when a renewal is committed. Without one it answers when its
    /// table is not the known one, or after a fifth of a lease.
    #[serde(rename = "Consult")]
    Leader(LeaderRequest, ReplyTo<LeaderResponse>),
    /// A call that is not for this voter is dropped.
    Raft(RaftHeader, RaftRequest),
}

impl RemoteMessage for QuorumRequest {
    const NAME: &'static str = "airside.quorum";
    const CODEC: Codec = Codec::Cbor;
}

/// Where a node stands in the quorum.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct VoterStatus {
    /// As in its config.
    pub(super) voters: Vec<Address>,
    /// `None` if it is no voter.
    pub(super) identity: Option<VoterIdentity>,
    pub(super) role: RaftRole,
    pub(super) last_log: Option<LogId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum RaftRole {
    /// It has not heard from a leader lately, or as one from a majority.
    #[serde(rename = "Unled")]
    NoLeader,
    Follower,
    Leader,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct LeaderRequest {
    /// The group and version of the asker's table.
    pub(super) known: Option<(GroupId, u64)>,
    pub(super) renewal: Option<LeaseRenewal>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct LeaseRenewal {
    pub(super) lease: LeaseId,
    pub(super) node: NodeId,
    pub(super) millis: u64,
    pub(super) offers: BTreeSet<EntityTypeSpec>,
    /// The fences of recalled shards whose entities have all ended.
    pub(super) released: BTreeSet<u64>,
    /// The highest that the node has seen, in any group.
    pub(super) last_fence: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum LeaderResponse {
    /// With the table, unless that is the known one.
    #[serde(rename = "Given")]
    Accepted { group: GroupId, table: Option<Arc<ShardTable>> },
    /// This node does not lead. It may know who does.
    #[serde(rename = "Elsewhere")]
    Redirect(Option<Address>),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct RaftHeader {
    pub(super) group: GroupId,
    pub(super) to: VoterId,
    pub(super) from: Address,
}

#[derive(Serialize, Deserialize)]
pub(super) enum RaftRequest {
    #[serde(rename = "Append")]
    AppendEntries(AppendRequest, ReplyTo<AppendReply>),
    /// With the candidate's last position.
    #[serde(rename = "Vote")]
    RequestVote(Vote, Option<LogId>, ReplyTo<VoteReply>),
    /// The answer is the receiver's ballot.
    #[serde(rename = "Install")]
    InstallSnapshot(Vote, Box<Snapshot>, ReplyTo<Vote>),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct AppendRequest {
    #[serde(rename = "ballot")]
    pub(super) vote: Vote,
    #[serde(rename = "after")]
    pub(super) prev_log_id: Option<LogId>,
    #[serde(rename = "records")]
    pub(super) entries: Vec<LogEntry>,
    #[serde(rename = "committed")]
    pub(super) leader_commit: Option<LogId>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum AppendReply {
    #[serde(rename = "All")]
    Success,
    #[serde(rename = "UpTo")]
    PartialSuccess(Option<LogId>),
    Conflict,
    #[serde(rename = "Outvoted")]
    HigherVote(Vote),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct VoteReply {
    #[serde(rename = "ballot")]
    pub(super) vote: Vote,
    pub(super) granted: bool,
    pub(super) last_log: Option<LogId>,
}
