//! Starts an election, but only if a majority would vote for this voter (Raft's pre-vote).
//!
//! openraft 0.9 has no pre-vote. Without it, a voter that was cut off comes back with a high term
//! and makes a healthy leader step down.

use std::collections::BTreeSet;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::sleep;

use super::active::ActiveVoter;
use crate::quorum::protocol::RaftRole;
use crate::quorum::records::{LogId, RaftMembership};
use crate::quorum::store::VoterStore;

/// Stands for election whenever there is no leader. Returns only if Raft halts, with the reason.
pub(super) async fn election_loop(voter: &ActiveVoter, store: &VoterStore) -> String {
    let mut random = fastrand::Rng::with_seed(voter.id);
    loop {
        // The delay is random, so that two voters rarely become candidates at the same time.
        sleep(voter.election_timeout().mul_f64(0.02 + random.f64() / 8.0)).await;
        let status = voter.raft.status();
        let last_log_id = store.read(|contents| contents.last_log_id());
        if let Some(reason) = status.halted {
            return reason;
        }
        // This is checked again after the pre-vote, during which a leader may have appeared.
        let needs_leader = || !status.is_leader && voter.role() == RaftRole::NoLeader;
        if needs_leader()
            && pre_vote(voter, &status.membership, last_log_id).await
            && needs_leader()
        {
            tracing::debug!(voter = voter.id, last_term = status.term, "standing for election");
            voter.raft.stand_for_election().await;
            sleep(voter.election_timeout() / 3).await;
        }
    }
}

/// Whether a majority would vote for `voter`. Another voter would do so if it is in the same group,
/// has no leader, and has a log that is not more up to date than `last_log_id`.
async fn pre_vote(
    voter: &ActiveVoter,
    membership: &RaftMembership,
    last_log_id: Option<LogId>,
) -> bool {
    if !membership.voters.iter().any(|voters| voters.contains(&voter.id)) {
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
            && identity.bootstrap.group() == Some(voter.group)
            && status.last_log_id <= last_log_id
        {
            supporters.insert(identity.voter);
        }
    }
    true
}
