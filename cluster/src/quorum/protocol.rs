//! The requests that nodes send to the quorum, and that voters send to each other.
//!
//! These types are sent as CBOR, so their serde names must not change.

use std::collections::BTreeSet;
use std::sync::Arc;

use airside_core::{Codec, RemoteMessage, ReplyTo};
use airside_remote::{Address, NodeId};
use serde::{Deserialize, Serialize};

use super::records::{GroupId, LogEntry, LogId, Snapshot, Vote, VoterId, VoterIdentity};
use super::table::{EntityTypeSpec, LeaseId, ShardTable};

/// Every node that has a list of voters exposes an actor of this name.
pub(super) const SERVICE_NAME: &str = "$quorum";

/// A message to a node's `QuorumService`.
#[derive(Serialize, Deserialize)]
pub(super) enum QuorumRequest {
    #[serde(rename = "Standing")]
    Status(ReplyTo<VoterStatus>),
    /// A request for the leader. If it has a renewal, the leader answers when the renewal is
    /// committed. Otherwise it is a long poll: the leader answers when it has a newer shard table
    /// than the caller, or after a fifth of a lease.
    #[serde(rename = "Consult")]
    Leader(LeaderRequest, ReplyTo<LeaderResponse>),
    /// A Raft RPC. The receiver drops it if the header names another group or voter.
    Raft(RaftHeader, RaftRequest),
}

impl RemoteMessage for QuorumRequest {
    const NAME: &'static str = "airside.quorum";
    const CODEC: Codec = Codec::Cbor;
}

/// What a node reports about its own part in the quorum.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct VoterStatus {
    /// The list of voters in the node's config.
    pub(super) voters: Vec<Address>,
    /// `None` if the node is not a voter.
    pub(super) identity: Option<VoterIdentity>,
    pub(super) role: RaftRole,
    #[serde(rename = "last_log")]
    pub(super) last_log_id: Option<LogId>,
}

/// A voter's role, judged by its recent contact with the other voters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum RaftRole {
    /// The voter has not heard from a leader recently, or it is a leader that has not heard from a
    /// majority recently.
    #[serde(rename = "Unled")]
    NoLeader,
    Follower,
    Leader,
}

/// Asks the leader for the shard table, and optionally renews a lease.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct LeaderRequest {
    /// The group and version of the shard table that the caller already has.
    #[serde(rename = "known")]
    pub(super) known_table: Option<(GroupId, u64)>,
    pub(super) renewal: Option<LeaseRenewal>,
}

/// A node's request to start or extend its lease.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct LeaseRenewal {
    pub(super) lease: LeaseId,
    pub(super) node: NodeId,
    /// The length of the lease.
    pub(super) millis: u64,
    /// The entity types that the node offers to host.
    pub(super) offers: BTreeSet<EntityTypeSpec>,
    /// The fences of the recalled shards whose entities have all stopped.
    pub(super) released: BTreeSet<u64>,
    /// The highest fence that the node has seen, in any group.
    pub(super) last_fence: u64,
}

/// The answer to a `LeaderRequest`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum LeaderResponse {
    /// The leader has accepted the request. `table` is `None` if the caller's table is up to date.
    #[serde(rename = "Given")]
    Accepted { group: GroupId, table: Option<Arc<ShardTable>> },
    /// This node is not the leader. The address is the leader's, if this node knows it.
    #[serde(rename = "Elsewhere")]
    Redirect(Option<Address>),
}

/// Names the group, the receiver and the sender of a Raft RPC.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct RaftHeader {
    pub(super) group: GroupId,
    pub(super) to: VoterId,
    pub(super) from: Address,
}

/// The three RPCs of the Raft paper.
#[derive(Serialize, Deserialize)]
pub(super) enum RaftRequest {
    #[serde(rename = "Append")]
    AppendEntries(AppendRequest, ReplyTo<AppendReply>),
    /// The `LogId` is that of the candidate's last log entry.
    #[serde(rename = "Vote")]
    RequestVote(Vote, Option<LogId>, ReplyTo<VoteReply>),
    /// The reply is the receiver's current vote.
    #[serde(rename = "Install")]
    InstallSnapshot(Vote, Box<Snapshot>, ReplyTo<Vote>),
}

/// The arguments of AppendEntries.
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

/// The result of AppendEntries.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum AppendReply {
    #[serde(rename = "All")]
    Success,
    /// The follower has appended the entries only up to this one.
    #[serde(rename = "UpTo")]
    PartialSuccess(Option<LogId>),
    /// The follower's log has no entry that matches `prev_log_id`.
    Conflict,
    /// The follower has a higher vote, so it does not accept the sender as its leader.
    #[serde(rename = "Outvoted")]
    HigherVote(Vote),
}

/// The result of RequestVote.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct VoteReply {
    #[serde(rename = "ballot")]
    pub(super) vote: Vote,
    pub(super) granted: bool,
    #[serde(rename = "last_log")]
    pub(super) last_log_id: Option<LogId>,
}
