//! Checks the quorum's messages against their golden bytes.

use airside_remote::{Address, NodeId};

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
            LeaderRequest { known_table: Some((4, 5)), renewal: Some(renewal) },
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
        &VoterStatus { voters, identity: None, role: RaftRole::NoLeader, last_log_id },
    );
    check("standing-parts", &(identities(), [RaftRole::Follower, RaftRole::Leader]));
    let accepted =
        LeaderResponse::Accepted { group: 4, table: Some(snapshot().state_machine.table) };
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
