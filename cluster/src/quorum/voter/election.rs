//! Standing for election, but only when a majority would vote for it.
//!
//! openraft 0.9 has no such poll. Without one, a voter that was cut off comes back with a high
//! term and deposes a healthy leader.

use std::collections::BTreeSet;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::sleep;

use super::active::ActiveVoter;
use crate::quorum::protocol::{RaftRole, VoterStatus};
use crate::quorum::records::{LogId, RaftMembership};
use crate::quorum::store::VoterStore;

/// Returns why Raft has halted.
pub(super) async fn election_loop(seat: &ActiveVoter, store: &VoterStore) -> String {
    let mut random = fastrand::Rng::with_seed(seat.id);
    loop {
        sleep(seat.election_timeout().mul_f64(0.02 + random.f64() / 8.0)).await;
        let (status, last_log) = (seat.raft.status(), store.read(|it| it.last_log()));
        if let Some(why) = status.halted {
            return why;
        }
        let is_needed = || !status.is_leader && seat.role() == RaftRole::NoLeader;
        if is_needed() && pre_vote(seat, &status.membership, last_log).await && is_needed() {
            seat.raft.stand_for_election().await;
            sleep(seat.election_timeout() / 3).await;
        }
    }
}

async fn pre_vote(
    seat: &ActiveVoter,
    membership: &RaftMembership,
    last_log: Option<LogId>,
) -> bool {
    if !membership.voters.iter().any(|voters| voters.contains(&seat.id)) {
        return false;
    }
    let mut polls = FuturesUnordered::new();
    for address in membership.addresses.values() {
        polls.push(seat.peers.voter_status(address));
    }
    let mut supporters = BTreeSet::from([seat.id]);
    while !membership.is_majority(&supporters) {
        match polls.next().await {
            Some(Some(VoterStatus {
                identity: Some(it),
                role: RaftRole::NoLeader,
                last_log: theirs,
                ..
            })) if it.bootstrap.group() == Some(seat.group) && theirs <= last_log => {
                supporters.insert(it.voter);
            }
            Some(_) => {}
            None => return false,
        }
    }
    true
}
