//! Converts between openraft's types and Airside's own, which are the ones that are sent and
//! stored.
//!
//! A `from_*` function converts from an openraft type, and a `to_*` function converts to one.

use std::collections::BTreeMap;

use airside_remote::Address;
use openraft::raft::{AppendEntriesRequest, AppendEntriesResponse, VoteResponse};
use openraft::{Entry, LeaderId, Membership, SnapshotMeta, StoredMembership};

use super::runtime::RaftRuntime;
use crate::quorum::protocol::{AppendReply, AppendRequest, VoteReply};
use crate::quorum::records::{
    EntryPayload, LogEntry, LogId, RaftMembership, Snapshot, Vote, VoterId,
};
use crate::quorum::state_machine::QuorumCommand;

/// A voter's address. It is an `Option` because openraft needs a `Default`, which `Address` lacks.
pub(super) type NodeAddress = Option<Address>;

openraft::declare_raft_types!(
    pub(super) RaftTypes:
        D = Vec<QuorumCommand>,
        R = (),
        NodeId = VoterId,
        Node = NodeAddress,
        SnapshotData = Snapshot,
        AsyncRuntime = RaftRuntime,
);

pub(super) fn from_log_id(id: openraft::LogId<VoterId>) -> LogId {
    LogId { term: id.leader_id.term, leader: id.leader_id.node_id, index: id.index }
}

pub(super) fn to_log_id(LogId { term, leader, index }: LogId) -> openraft::LogId<VoterId> {
    openraft::LogId::new(LeaderId::new(term, leader), index)
}

pub(super) fn from_vote(openraft::Vote { leader_id, committed }: openraft::Vote<VoterId>) -> Vote {
    Vote { term: leader_id.term, candidate: leader_id.node_id, won: committed }
}

pub(super) fn to_vote(Vote { term, candidate, won }: Vote) -> openraft::Vote<VoterId> {
    openraft::Vote { leader_id: LeaderId::new(term, candidate), committed: won }
}

pub(super) fn from_membership(membership: &Membership<VoterId, NodeAddress>) -> RaftMembership {
    let addresses = membership.nodes().filter_map(|(id, address)| Some((*id, address.clone()?)));
    RaftMembership { voters: membership.get_joint_config().clone(), addresses: addresses.collect() }
}

fn to_membership(
    RaftMembership { voters, addresses }: RaftMembership,
) -> Membership<VoterId, NodeAddress> {
    let nodes = addresses.into_iter().map(|(id, address)| (id, Some(address)));
    Membership::new(voters, nodes.collect::<BTreeMap<_, _>>())
}

pub(super) fn from_entry(entry: Entry<RaftTypes>) -> LogEntry {
    let payload = match entry.payload {
        openraft::EntryPayload::Blank => EntryPayload::Blank,
        openraft::EntryPayload::Normal(commands) => EntryPayload::Commands(commands),
        openraft::EntryPayload::Membership(membership) => {
            EntryPayload::Membership(from_membership(&membership))
        }
    };
    LogEntry { log_id: from_log_id(entry.log_id), payload }
}

pub(super) fn to_entry(entry: LogEntry) -> Entry<RaftTypes> {
    let payload = match entry.payload {
        EntryPayload::Blank => openraft::EntryPayload::Blank,
        EntryPayload::Commands(commands) => openraft::EntryPayload::Normal(commands),
        EntryPayload::Membership(membership) => {
            openraft::EntryPayload::Membership(to_membership(membership))
        }
    };
    Entry { log_id: to_log_id(entry.log_id), payload }
}

pub(super) fn to_snapshot(snapshot: Snapshot) -> openraft::Snapshot<RaftTypes> {
    let membership = to_membership(snapshot.membership.clone());
    let meta = SnapshotMeta {
        last_log_id: snapshot.last_applied.map(to_log_id),
        last_membership: StoredMembership::new(
            snapshot.membership_log_id.map(to_log_id),
            membership,
        ),
        snapshot_id: format!("{:?}", snapshot.last_applied),
    };
    openraft::Snapshot { meta, snapshot: Box::new(snapshot) }
}

pub(super) fn from_append_request(request: AppendEntriesRequest<RaftTypes>) -> AppendRequest {
    AppendRequest {
        vote: from_vote(request.vote),
        prev_log_id: request.prev_log_id.map(from_log_id),
        entries: request.entries.into_iter().map(from_entry).collect(),
        leader_commit: request.leader_commit.map(from_log_id),
    }
}

pub(super) fn to_append_request(request: AppendRequest) -> AppendEntriesRequest<RaftTypes> {
    AppendEntriesRequest {
        vote: to_vote(request.vote),
        prev_log_id: request.prev_log_id.map(to_log_id),
        entries: request.entries.into_iter().map(to_entry).collect(),
        leader_commit: request.leader_commit.map(to_log_id),
    }
}

pub(super) fn from_append_response(response: AppendEntriesResponse<VoterId>) -> AppendReply {
    match response {
        AppendEntriesResponse::Success => AppendReply::Success,
        AppendEntriesResponse::PartialSuccess(last) => {
            AppendReply::PartialSuccess(last.map(from_log_id))
        }
        AppendEntriesResponse::Conflict => AppendReply::Conflict,
        AppendEntriesResponse::HigherVote(vote) => AppendReply::HigherVote(from_vote(vote)),
    }
}

pub(super) fn to_append_response(reply: AppendReply) -> AppendEntriesResponse<VoterId> {
    match reply {
        AppendReply::Success => AppendEntriesResponse::Success,
        AppendReply::PartialSuccess(last) => {
            AppendEntriesResponse::PartialSuccess(last.map(to_log_id))
        }
        AppendReply::Conflict => AppendEntriesResponse::Conflict,
        AppendReply::HigherVote(vote) => AppendEntriesResponse::HigherVote(to_vote(vote)),
    }
}

pub(super) fn from_vote_response(response: VoteResponse<VoterId>) -> VoteReply {
    let last_log_id = response.last_log_id.map(from_log_id);
    VoteReply { vote: from_vote(response.vote), granted: response.vote_granted, last_log_id }
}

pub(super) fn to_vote_response(reply: VoteReply) -> VoteResponse<VoterId> {
    VoteResponse::new(to_vote(reply.vote), reply.last_log_id.map(to_log_id), reply.granted)
}
