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
    let (node, offers) =
        (NodeId { address: address(), incarnation: 7 }, &snapshot().register.leases[&1].offers);
    let renewal = Renewal {
        lease: 1,
        node,
        millis: 5000,
        offers: offers.clone(),
        released: [3].into(),
        last_fence: 4,
    };
    let append =
        Append { ballot: BALLOT, after: None, records: records(), committed: Some(position(1)) };
    let raft = |call| Call::Raft(Addressing { group: 4, to: 9, from: address() }, call);
    check("standing", &Call::Standing(reply()));
    check(
        "consult",
        &Call::Consult(Consultation { known: Some((4, 5)), renewal: Some(renewal) }, reply()),
    );
    check("append", &raft(RaftCall::Append(append, reply())));
    check("vote", &raft(RaftCall::Vote(BALLOT, Some(position(1)), reply())));
    check("install", &raft(RaftCall::Install(BALLOT, Box::new(snapshot()), reply())));
}

#[test]
fn answers_have_their_golden_bytes() {
    let (voters, last_log) = (vec![address()], Some(position(1)));
    check("standing-answer", &Standing { voters, identity: None, role: Role::Unled, last_log });
    check("standing-parts", &(identities(), [Role::Follower, Role::Leader]));
    let given = Ruling::Given { group: 4, table: Some(snapshot().register.table) };
    check("rulings", &[given, Ruling::Elsewhere(Some(address()))]);
    check(
        "appended",
        &[Appended::All, Appended::UpTo(last_log), Appended::Conflict, Appended::Outvoted(BALLOT)],
    );
    check("voted", &Voted { ballot: BALLOT, granted: true, last_log });
}
