//! The leader brings the voters of the group in line with the list in the config.

use std::collections::{BTreeMap, BTreeSet};

use airside_remote::Address;
use tokio::time::sleep;

use super::active::ActiveVoter;
use crate::quorum::protocol::{RaftRole, VoterStatus};
use crate::quorum::records::{RaftMembership, VoterAddresses};

pub(super) async fn reconfigure_loop(seat: &ActiveVoter) {
    loop {
        sleep(seat.peers.renew_interval() / 2).await;
        if seat.role() == RaftRole::Leader
            && let Err(why) = reconfigure_step(seat).await
        {
            seat.peers
                .cluster
                .network
                .warn_throttled(format!("the voters stay as they are: {why}"));
        }
    }
}

/// Takes one step: a newcomer is first a learner, and a voter once it has the log.
async fn reconfigure_step(seat: &ActiveVoter) -> Result<(), String> {
    let (consensus, status) = (&seat.raft, seat.raft.status());
    let RaftMembership { voters, addresses } = &status.membership;
    let asked = seat.peers.settings.voters.iter().chain(addresses.values()).cloned();
    let statuses = seat.peers.voter_statuses(BTreeSet::from_iter(asked)).await;
    seat.peers.voter_mismatch(&statuses).map_or(Ok(()), Err)?;
    let wanted = wanted(seat, addresses, &statuses)?;
    let ids = BTreeSet::from_iter(wanted.keys().copied());
    if let Some((id, address)) = wanted.iter().find(|(id, _)| !addresses.contains_key(id)) {
        consensus.add_learner(*id, address.clone()).await;
    } else if *voters != [ids.clone()] {
        let is_ready = |id| status.caught_up.contains(id) || voters[0].contains(id);
        if ids.iter().all(is_ready) && consensus.set_voters(ids).await {
            tracing::info!(voters = ?Vec::from_iter(wanted.values()), "the voters have changed");
        }
    } else if let Some(id) = addresses.keys().find(|id| !ids.contains(id)) {
        consensus.remove_learner(*id).await;
    }
    Ok(())
}

/// For each address on the list: the voter that answers there, or else the one that last did.
fn wanted(
    seat: &ActiveVoter,
    present: &VoterAddresses,
    statuses: &BTreeMap<Address, VoterStatus>,
) -> Result<VoterAddresses, String> {
    let at = |address: &Address| {
        let identity = statuses.get(address).and_then(|status| status.identity.as_ref());
        let id = match identity.map(|it| (it.voter, it.bootstrap.group())) {
            Some((_, Some(group))) if group != seat.group => Err(format!(
                "the store of {address} is of another quorum, such as the one before a recovery; \
                 empty its data-dir to have it join this one"
            )),
            Some((id, _)) if present.get(&id).is_some_and(|known| known != address) => {
                Err(format!(
                    "{address} has the store of {}; empty its data-dir to have it join",
                    present[&id]
                ))
            }
            Some((id, _)) => Ok(id),
            None => (present.iter().find(|(_, known)| *known == address).map(|(id, _)| *id))
                .ok_or_else(|| format!("no voter answers at {address}")),
        };
        Ok((id?, address.clone()))
    };
    seat.peers.settings.voters.iter().map(at).collect()
}
