//! Checks the quorum's messages against their golden bytes.

use airside_remote::{Address, NodeId};

use super::health::VoterHealth;
use super::parts::Part;
use super::protocol::*;
use super::samples::*;
use crate::golden::{check, reply};

fn address() -> Address {
    "a:1".parse().unwrap()
}

#[tokio::test]
async fn requests_have_their_golden_bytes() {
    let renewal = LeaseRenewal {
        lease: 1,
        node: NodeId { address: address(), incarnation: 7 },
        millis: 5000,
        offers: snapshot().state_machine.leases[&1].offers.clone(),
        released: [3].into(),
        last_fence: 4,
    };
    let append = AppendRequest {
        vote: VOTE,
        prev_log_id: None,
        entries: entries(),
        leader_commit: Some(log_id(1)),
    };
    let raft =
        |request| QuorumRequest::Raft(RaftHeader { group: 4, to: 9, from: address() }, request);
    check("standing", &QuorumRequest::Status(reply()));
    check(
        "consult",
        &QuorumRequest::Leader(
            LeaderRequest {
                known_table: Some((4, 5)),
                renewal: Some(renewal),
                fetches_table: false,
            },
            reply(),
        ),
    );
    check("append", &raft(RaftRequest::AppendEntries(append, reply())));
    check("vote", &raft(RaftRequest::RequestVote(VOTE, Some(log_id(1)), reply())));
    check("install", &raft(RaftRequest::InstallSnapshot(VOTE, Box::new(snapshot()), reply())));
}

#[test]
fn responses_have_their_golden_bytes() {
    let voters = vec![address()];
    let last_log_id = Some(log_id(1));
    check(
        "standing-answer",
        &VoterStatus { voters, identity: None, role: RaftRole::NoLeader, last_log_id, disk: None },
    );
    check("standing-parts", &(identities(), [RaftRole::Follower, RaftRole::Leader]));
    let accepted = LeaderResponse::Accepted {
        group: 4,
        table: Some(snapshot().state_machine.table),
        version_to_fetch: None,
        voter_health: [].into(),
    };
    check("rulings", &[accepted, LeaderResponse::Redirect(Some(address()))]);
    check(
        "appended",
        &[
            AppendReply::Success,
            AppendReply::PartialSuccess(last_log_id),
            AppendReply::Conflict,
            AppendReply::HigherVote(VOTE),
        ],
    );
    check("voted", &VoteReply { vote: VOTE, granted: true, last_log_id });
}

#[tokio::test]
async fn heartbeats_parts_and_health_have_their_golden_bytes() {
    let header = RaftHeader { group: 4, to: 9, from: address() };
    let heartbeat = Heartbeat { vote: VOTE, is_giving_way: true, measure_within_millis: Some(5) };
    let part = Part { id: 1, offset: 2, total: 4, bytes: vec![7, 8] };
    let table_part = TablePartRequest { group: 4, offset: 2, max_len: 2 };
    let fetching = LeaderRequest { known_table: None, renewal: None, fetches_table: true };
    let requests = (
        QuorumRequest::Heartbeat(header.clone(), heartbeat, reply()),
        QuorumRequest::Raft(header, RaftRequest::Part(part, reply())),
        QuorumRequest::TablePart(table_part, reply()),
        fetching,
        LargeRequest::InstallSnapshot(VOTE, Box::default()),
        LargeRequest::AppendEntries(AppendRequest {
            vote: VOTE,
            prev_log_id: None,
            entries: Vec::new(),
            leader_commit: None,
        }),
    );
    let disk = DiskReport { write_millis: 3, is_writing: true, has_failed: false };
    let role = RaftRole::Follower;
    let responses = (
        HeartbeatReply { vote: Some(VOTE), disk, is_measured: true },
        VoterStatus { voters: vec![], identity: None, role, last_log_id: None, disk: Some(disk) },
        [
            PartReply::SendNext,
            PartReply::Appended(AppendReply::Success),
            PartReply::Installed(VOTE),
        ],
        LeaderResponse::Accepted {
            group: 4,
            table: None,
            version_to_fetch: Some(5),
            voter_health: [(address(), VoterHealth::Healthy)].into(),
        },
        [
            VoterHealth::SlowDisk,
            VoterHealth::FailedStore,
            VoterHealth::NotAnswering,
            VoterHealth::Unknown,
        ],
    );
    check("heartbeats-parts-health", &(requests, responses));
}
