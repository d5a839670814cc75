//! What the quorum sends, byte for byte.

use airside_remote::{Address, NodeId};

use super::protocol::*;
use super::samples::*;
use crate::golden::{check, reply};

fn address() -> Address {
    "a:1".parse().unwrap()
}

#[tokio::test]
async fn calls_have_their_golden_bytes() {
    let (node, offers) = (
        NodeId { address: address(), incarnation: 7 },
        &snapshot().state_machine.leases[&1].offers,
    );
    let renewal = LeaseRenewal {
        lease: 1,
        node,
        millis: 5000,
        offers: offers.clone(),
        released: [3].into(),
        last_fence: 4,
    };
    let append = AppendRequest {
        vote: VOTE,
        prev_log_id: None,
        entries: entries(),
        leader_commit: Some(log_id(1)),
    };
    let raft = |call| QuorumRequest::Raft(RaftHeader { group: 4, to: 9, from: address() }, call);
    check("standing", &QuorumRequest::Status(reply()));
    check(
        "consult",
        &QuorumRequest::Leader(
            LeaderRequest { known: Some((4, 5)), renewal: Some(renewal) },
            reply(),
        ),
    );
    check("append", &raft(RaftRequest::AppendEntries(append, reply())));
    check("vote", &raft(RaftRequest::RequestVote(VOTE, Some(log_id(1)), reply())));
    check("install", &raft(RaftRequest::InstallSnapshot(VOTE, Box::new(snapshot()), reply())));
}

#[test]
fn answers_have_their_golden_bytes() {
    let (voters, last_log) = (vec![address()], Some(log_id(1)));
    check(
        "standing-answer",
        &VoterStatus { voters, identity: None, role: RaftRole::NoLeader, last_log },
    );
    check("standing-parts", &(identities(), [RaftRole::Follower, RaftRole::Leader]));
    let given = LeaderResponse::Accepted { group: 4, table: Some(snapshot().state_machine.table) };
    check("rulings", &[given, LeaderResponse::Redirect(Some(address()))]);
    check(
        "appended",
        &[
            AppendReply::Success,
            AppendReply::PartialSuccess(last_log),
            AppendReply::Conflict,
            AppendReply::HigherVote(VOTE),
        ],
    );
    check("voted", &VoteReply { vote: VOTE, granted: true, last_log });
}
