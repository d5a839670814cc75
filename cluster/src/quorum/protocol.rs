//! The requests that nodes send to the quorum, and that voters send to each other.
//!
//! These types are sent as CBOR, so their serde names must not change. Release 1 ignores fields
//! that it does not know, but cannot decode a variant that it does not know.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Not;
use std::sync::Arc;
use std::time::Duration;

use airside_core::{Codec, RemoteMessage, ReplyTo};
use airside_remote::{Address, NodeId};
use serde::{Deserialize, Serialize};

use super::health::VoterHealth;
use super::parts::Part;
use super::records::{GroupId, LogEntry, LogId, Snapshot, Vote, VoterId, VoterIdentity};
use super::store::DiskState;
use super::table::{EntityTypeSpec, LeaseId, ShardTable};
use super::timing::Timing;

/// Every node that has a list of voters exposes an actor of this name.
pub(super) const SERVICE_NAME: &str = "$quorum";

/// A message to a node's `QuorumService`.
#[derive(Serialize, Deserialize)]
pub(super) enum QuorumRequest {
    #[serde(rename = "Standing")]
    Status(ReplyTo<VoterStatus>),
    /// A request for the leader. If it has a renewal, the leader answers when the renewal is
    /// confirmed. Otherwise it is a long poll: the leader answers when it has a newer shard table
    /// than the caller, or after a fifth of a lease.
    #[serde(rename = "Consult")]
    Leader(LeaderRequest, ReplyTo<LeaderResponse>),
    /// A Raft RPC. The receiver drops it if the header names another group or voter.
    Raft(RaftHeader, RaftRequest),
    /// This is sent only to a voter whose status has a `disk`.
    Heartbeat(RaftHeader, Heartbeat, ReplyTo<HeartbeatReply>),
    /// This is sent only to a voter that has responded with a `version_to_fetch`.
    TablePart(TablePartRequest, ReplyTo<Option<Part>>),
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
    /// A voter that reports this also knows `Heartbeat` and `RaftRequest::Part`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) disk: Option<DiskReport>,
}

/// What a voter reports about its disk.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct DiskReport {
    /// How long the last write took, or the write in progress if that has already taken longer.
    pub(super) write_millis: u64,
    pub(super) is_writing: bool,
    pub(super) has_failed: bool,
}

impl DiskReport {
    pub(super) fn of(disk: &DiskState) -> Self {
        Self {
            write_millis: disk.write_time().as_millis() as u64,
            is_writing: disk.is_writing(),
            has_failed: disk.failure.is_some(),
        }
    }

    pub(super) fn write_time(self) -> Duration {
        Duration::from_millis(self.write_millis)
    }

    pub(super) fn health(self, timing: Timing) -> VoterHealth {
        if self.has_failed {
            VoterHealth::FailedStore
        } else if self.write_time() > timing.slow_write() {
            VoterHealth::SlowDisk
        } else {
            VoterHealth::Healthy
        }
    }
}

/// A leader's call to a follower, which needs no disk on either side.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Heartbeat {
    /// If the vote has not won, the sender only announces that it stands for election.
    pub(super) vote: Vote,
    /// Whether the receiver should act as if the leader were silent, and so elect another.
    pub(super) is_giving_way: bool,
    /// Asks the receiver to measure its disk, unless it has started a write this recently.
    pub(super) measure_within_millis: Option<u64>,
}

/// The answer to a `Heartbeat`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct HeartbeatReply {
    /// The follower's stored vote.
    pub(super) vote: Option<Vote>,
    pub(super) disk: DiskReport,
    /// Whether `disk` is as recent as the heartbeat has asked for.
    pub(super) is_measured: bool,
}

impl HeartbeatReply {
    /// Whether the follower has stored no higher vote than the leader's.
    pub(super) fn accepts(self, leader_vote: Vote) -> bool {
        self.vote.is_none_or(|vote| vote.rank() <= leader_vote.rank())
    }
}

/// Asks for a part of the encoded shard table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct TablePartRequest {
    pub(super) group: GroupId,
    pub(super) offset: u64,
    pub(super) max_len: u32,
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
    /// Whether the caller fetches a new table in parts, because it may not fit into the response.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(super) fetches_table: bool,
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
    /// The leader has accepted the request.
    #[serde(rename = "Given")]
    Accepted {
        group: GroupId,
        /// This is `None` if the caller's table is up to date, or if the caller fetches it.
        table: Option<Arc<ShardTable>>,
        /// The caller must fetch a table of at least this version before it uses the response.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        version_to_fetch: Option<u64>,
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        voter_health: BTreeMap<Address, VoterHealth>,
    },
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
    /// A part of a `LargeRequest`. It is sent only to a voter whose status has a `disk`.
    Part(Part, ReplyTo<PartReply>),
}

/// An RPC that is over `max-message-size`, and is sent in parts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum LargeRequest {
    AppendEntries(AppendRequest),
    InstallSnapshot(Vote, Box<Snapshot>),
}

/// The answer to a part of a `LargeRequest`. The last part gets the result of the RPC.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum PartReply {
    SendNext,
    Appended(AppendReply),
    Installed(Vote),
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
