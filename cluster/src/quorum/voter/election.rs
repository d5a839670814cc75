//! Starts an election, but only if a majority would vote for this voter (Raft's pre-vote).
//!
//! openraft 0.9 has no pre-vote. Without it, a voter that was cut off comes back with a high term
//! and makes a healthy leader step down.

use std::collections::BTreeSet;

use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use tokio::time::{sleep, timeout};

use super::active::ActiveVoter;
use super::heartbeat::send_heartbeat;
use crate::quorum::protocol::{Heartbeat, RaftRole};
use crate::quorum::records::{LogId, RaftMembership, Vote};

/// Stands for election whenever there is no leader. Returns only if Raft halts, with the reason.
pub(super) async fn election_loop(voter: &ActiveVoter) -> String {
    let mut random = fastrand::Rng::with_seed(voter.id);
    let election_timeout = voter.peers.timing().election_timeout();
    loop {
        // The delay is random, so that two voters rarely become candidates at the same time.
        sleep(election_timeout.mul_f64(0.02 + random.f64() / 8.0)).await;
        if let Some(reason) = voter.raft.status().halted {
            return reason;
        }
        if !may_stand(voter) {
            continue;
        }
        let (membership, last_log_id) =
            voter.store.read(|contents| (contents.membership().clone(), contents.last_log_id()));
        // A leader or another candidate may appear during the pre-vote.
        if pre_vote(voter, &membership, last_log_id).await && may_stand(voter) {
            let last_term = voter.store.read(|contents| contents.vote).map_or(0, |vote| vote.term);
            tracing::debug!(voter = voter.id, last_term, "standing for election");
            voter.raft.stand_for_election().await;
            let pause = election_timeout / 3;
            let announcing = timeout(pause, announce_candidacy(voter, &membership, last_term + 1));
            let _ = tokio::join!(biased; announcing, sleep(pause));
        }
    }
}

/// Whether there is no leader, and no election that this voter would disturb.
fn may_stand(voter: &ActiveVoter) -> bool {
    let is_elected =
        voter.store.read(|contents| contents.vote.is_some_and(|vote| vote.elects(voter.id)));
    // Another candidate needs this long to store its own vote, before it asks for this voter's.
    let head_start = voter.peers.timing().election_write() * 5 / 4;
    !is_elected
        && voter.role() == RaftRole::NoLeader
        && !voter.store.disk_state().is_writing()
        && voter.last_candidacy.lock().is_none_or(|at| at.elapsed() >= head_start)
}

/// Tells the other voters that this one stands, so that they do not stand while it stores its vote.
async fn announce_candidacy(voter: &ActiveVoter, membership: &RaftMembership, term: u64) {
    let vote = Vote { term, candidate: voter.id, won: false };
    let heartbeat = Heartbeat { vote, is_giving_way: false, measure_within_millis: None };
    let mut calls = Vec::new();
    for (id, address) in &membership.addresses {
        if *id != voter.id {
            calls.push(send_heartbeat(voter, *id, address, heartbeat));
        }
    }
    join_all(calls).await;
}

/// Whether a majority would vote for `voter`. Another voter would do so if it is in the same group,
/// has no leader, has a log that is not more up to date than `last_log_id`, and can store its vote.
/// One that is writing may be storing a vote for this voter, which another election would waste.
async fn pre_vote(
    voter: &ActiveVoter,
    membership: &RaftMembership,
    last_log_id: Option<LogId>,
) -> bool {
    if !membership.has_voter(voter.id) {
        return false;
    }
    let mut calls = FuturesUnordered::new();
    for address in membership.addresses.values() {
        calls.push(voter.peers.voter_status(address));
    }
    let mut supporters = BTreeSet::from([voter.id]);
    while !membership.is_majority(&supporters) {
        let Some(response) = calls.next().await else { return false };
        if let Some(status) = response
            && let Some(identity) = status.identity
            && status.role == RaftRole::NoLeader
            && status.disk.is_none_or(|disk| !disk.is_writing && !disk.has_failed)
            && identity.bootstrap.group() == Some(voter.group)
            && status.last_log_id <= last_log_id
        {
            supporters.insert(identity.voter);
        }
    }
    true
}
