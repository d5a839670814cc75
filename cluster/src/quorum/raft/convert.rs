//! Between openraft's types and our own, which are what is sent and stored.

use airside_remote::Address;
use openraft::raft::{AppendEntriesRequest, AppendEntriesResponse, VoteResponse};
use openraft::{
    Entry, EntryPayload, LeaderId, LogId, Membership, SnapshotMeta, StoredMembership, Vote,
};

use super::runtime::Runtime;
use crate::quorum::protocol::{Append, Appended, Voted};
use crate::quorum::records::{Ballot, Content, Position, Record, Roll, Snapshot, VoterId};
use crate::quorum::register::Command;

/// openraft wants a default, which an address has not.
pub(super) type Seat = Option<Address>;

openraft::declare_raft_types!(
    pub(super) Types:
        D = Vec<Command>,
        R = (),
        NodeId = VoterId,
        Node = Seat,
        SnapshotData = Snapshot,
        AsyncRuntime = Runtime,
);

pub(super) fn position(id: LogId<VoterId>) -> Position {
    Position { term: id.leader_id.term, leader: id.leader_id.node_id, index: id.index }
}

pub(super) fn log_id(Position { term, leader, index }: Position) -> LogId<VoterId> {
    LogId::new(LeaderId::new(term, leader), index)
}

pub(super) fn ballot(Vote { leader_id, committed }: Vote<VoterId>) -> Ballot {
    Ballot { term: leader_id.term, candidate: leader_id.node_id, won: committed }
}

pub(super) fn vote(Ballot { term, candidate, won }: Ballot) -> Vote<VoterId> {
    Vote { leader_id: LeaderId::new(term, candidate), committed: won }
}

pub(super) fn roll(membership: &Membership<VoterId, Seat>) -> Roll {
    let addresses = membership.nodes().filter_map(|(id, seat)| Some((*id, seat.clone()?)));
    Roll { voters: membership.get_joint_config().clone(), addresses: addresses.collect() }
}

fn membership(Roll { voters, addresses }: Roll) -> Membership<VoterId, Seat> {
    let seats = addresses.into_iter().map(|(id, address)| (id, Some(address)));
    Membership::new(voters, std::collections::BTreeMap::from_iter(seats))
}

pub(super) fn record(entry: Entry<Types>) -> Record {
    let content = match entry.payload {
        EntryPayload::Blank => Content::Blank,
        EntryPayload::Normal(commands) => Content::Commands(commands),
        EntryPayload::Membership(membership) => Content::Roll(roll(&membership)),
    };
    Record { position: position(entry.log_id), content }
}

pub(super) fn entry(record: Record) -> Entry<Types> {
    let payload = match record.content {
        Content::Blank => EntryPayload::Blank,
        Content::Commands(commands) => EntryPayload::Normal(commands),
        Content::Roll(roll) => EntryPayload::Membership(membership(roll)),
    };
    Entry { log_id: log_id(record.position), payload }
}

pub(super) fn described(snapshot: Snapshot) -> openraft::Snapshot<Types> {
    let roll = membership(snapshot.roll.clone());
    let meta = SnapshotMeta {
        last_log_id: snapshot.last.map(log_id),
        last_membership: StoredMembership::new(snapshot.roll_position.map(log_id), roll),
        snapshot_id: format!("{:?}", snapshot.last),
    };
    openraft::Snapshot { meta, snapshot: Box::new(snapshot) }
}

pub(super) fn append(request: AppendEntriesRequest<Types>) -> Append {
    Append {
        ballot: ballot(request.vote),
        after: request.prev_log_id.map(position),
        records: request.entries.into_iter().map(record).collect(),
        committed: request.leader_commit.map(position),
    }
}

pub(super) fn append_request(append: Append) -> AppendEntriesRequest<Types> {
    AppendEntriesRequest {
        vote: vote(append.ballot),
        prev_log_id: append.after.map(log_id),
        entries: append.records.into_iter().map(entry).collect(),
        leader_commit: append.committed.map(log_id),
    }
}

pub(super) fn appended(response: AppendEntriesResponse<VoterId>) -> Appended {
    match response {
        AppendEntriesResponse::Success => Appended::All,
        AppendEntriesResponse::PartialSuccess(last) => Appended::UpTo(last.map(position)),
        AppendEntriesResponse::Conflict => Appended::Conflict,
        AppendEntriesResponse::HigherVote(vote) => Appended::Outvoted(ballot(vote)),
    }
}

pub(super) fn append_response(appended: Appended) -> AppendEntriesResponse<VoterId> {
    match appended {
        Appended::All => AppendEntriesResponse::Success,
        Appended::UpTo(last) => AppendEntriesResponse::PartialSuccess(last.map(log_id)),
        Appended::Conflict => AppendEntriesResponse::Conflict,
        Appended::Outvoted(ballot) => AppendEntriesResponse::HigherVote(vote(ballot)),
    }
}

pub(super) fn voted(response: VoteResponse<VoterId>) -> Voted {
    let last_log = response.last_log_id.map(position);
    Voted { ballot: ballot(response.vote), granted: response.vote_granted, last_log }
}

pub(super) fn vote_response(voted: Voted) -> VoteResponse<VoterId> {
    VoteResponse::new(vote(voted.ballot), voted.last_log.map(log_id), voted.granted)
}
