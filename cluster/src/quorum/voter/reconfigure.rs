//! The leader changes the Raft membership until it matches the list of voters in the config.

use std::collections::BTreeSet;

use airside_remote::Address;
use tokio::time::sleep;

use super::active::ActiveVoter;
use crate::quorum::protocol::{RaftRole, VoterStatus};
use crate::quorum::records::{GroupId, RaftMembership, VoterAddresses, VoterId};

/// Takes one step after another toward the configured voters, whenever this voter leads.
pub(super) async fn reconfigure_loop(voter: &ActiveVoter) {
    // A standalone node is the only voter for good, even if it restarts at another address.
    if voter.peers.settings.standalone.is_some() {
        return;
    }
    loop {
        sleep(voter.peers.timing().renew_interval() / 2).await;
        if voter.role() == RaftRole::Leader
            && let Err(reason) = reconfigure_step(voter).await
        {
            let network = &voter.peers.cluster.network;
            network.warn_throttled(format!("the voters stay as they are: {reason}"));
        }
    }
}

/// Makes at most one membership change, or returns the reason why none is safe.
///
/// A new node first becomes a learner, and becomes a voter when it has caught up with the log.
async fn reconfigure_step(voter: &ActiveVoter) -> Result<(), String> {
    let status = voter.raft.status();
    let RaftMembership { voters, addresses } = &status.membership;
    let addresses_to_ask: BTreeSet<_> =
        voter.peers.settings.voters.iter().chain(addresses.values()).cloned().collect();
    let statuses = voter.peers.voter_statuses(addresses_to_ask).await;
    if let Some(mismatch) = voter.peers.voter_mismatch(&statuses) {
        return Err(mismatch);
    }
    let mut wanted = VoterAddresses::new();
    for address in &voter.peers.settings.voters {
        let id = voter_id_at(address, statuses.get(address), voter.group, addresses)?;
        wanted.insert(id, address.clone());
    }

    let wanted_ids: BTreeSet<_> = wanted.keys().copied().collect();
    if let Some((id, address)) = wanted.iter().find(|(id, _)| !addresses.contains_key(id)) {
        voter.raft.add_learner(*id, address.clone()).await;
    } else if *voters != [wanted_ids.clone()] {
        let is_ready = |id| status.caught_up.contains(id) || voters[0].contains(id);
        if wanted_ids.iter().all(is_ready) && voter.raft.set_voters(wanted_ids).await {
            tracing::info!(voters = ?wanted.values(), "the voters have changed");
        }
    } else if let Some(id) = addresses.keys().find(|id| !wanted_ids.contains(id)) {
        voter.raft.remove_learner(*id).await;
    }
    Ok(())
}

/// The id of the voter that has answered from `address` with `status`. If no voter has answered,
/// it is the id that the current `members` of `group` have for that address.
fn voter_id_at(
    address: &Address,
    status: Option<&VoterStatus>,
    group: GroupId,
    members: &VoterAddresses,
) -> Result<VoterId, String> {
    let Some(identity) = status.and_then(|status| status.identity.as_ref()) else {
        return match members.iter().find(|(_, member)| *member == address) {
            Some((id, _)) => Ok(*id),
            None => Err(format!("no voter answers at {address}")),
        };
    };
    if identity.bootstrap.group().is_some_and(|its_group| its_group != group) {
        return Err(format!(
            "the store of {address} is of another quorum, such as the one before a recovery; \
             empty its data-dir to have it join this one"
        ));
    }
    if let Some(old_address) = members.get(&identity.voter)
        && old_address != address
    {
        return Err(format!(
            "{address} has the store of {old_address}; empty its data-dir to have it join"
        ));
    }
    Ok(identity.voter)
}
