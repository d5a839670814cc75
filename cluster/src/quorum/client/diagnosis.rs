//! Explains to the operator why the quorum has no leader.

use std::collections::BTreeSet;

use crate::quorum::health::VoterHealth;
use crate::quorum::peers::QuorumPeers;
use crate::quorum::protocol::VoterStatus;
use crate::quorum::records::RaftMembership;

/// The most likely reason why no leader answers. `membership` is the one in this node's own log.
pub(super) async fn why_no_leader(peers: &QuorumPeers, membership: RaftMembership) -> String {
    let voters = &peers.settings.voters;
    let absent: Vec<_> =
        voters.iter().filter(|voter| peers.reachable_node(voter).is_none()).collect();
    let statuses = peers.voter_statuses(voters.iter().cloned()).await;
    let voters_with = |health| {
        let has_health = |status: &VoterStatus| {
            status.disk.is_some_and(|disk| disk.health(peers.timing()) == health)
        };
        statuses.keys().filter(|address| has_health(&statuses[*address])).collect::<Vec<_>>()
    };
    let failed = voters_with(VoterHealth::FailedStore);
    let slow = voters_with(VoterHealth::SlowDisk);
    // A node that has lost its store answers with a new id. It may have a log, as a learner.
    let mut not_replaced = BTreeSet::new();
    for (id, address) in &membership.addresses {
        let identity = statuses.get(address).and_then(|status| status.identity.as_ref());
        if identity.is_none_or(|identity| identity.voter == *id) {
            not_replaced.insert(*id);
        }
    }

    if let Some(mismatch) = peers.voter_mismatch(&statuses) {
        mismatch
    } else if !failed.is_empty() {
        format!("the voters {failed:?} cannot write to their disks; they rejoin once they can")
    } else if !absent.is_empty() {
        format!(
            "no member advertises the voter addresses {absent:?}; they are down, cut off, or \
             spelled differently from this node's {}",
            peers.me().address
        )
    } else if !membership.voters.is_empty() && !membership.is_majority(&not_replaced) {
        "most voters have new stores; if their old ones are lost, run `airside recover`".into()
    } else if !slow.is_empty() {
        format!("it has no leader, and the voters {slow:?} have slow disks")
    } else {
        "it has no leader yet; see the log output of the voters".into()
    }
}
