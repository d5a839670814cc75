//! How a voter creates or joins a Raft group.
//!
//! A group is created only when every configured voter has stored a proposal with the same initial
//! voters. A voter that has a group never proposes again. So a second group can appear only if a
//! majority of the voters lose their disks.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use airside_core::Failure;
use airside_remote::Address;
use tokio::time::{Instant, sleep};

use crate::quorum::peers::QuorumPeers;
use crate::quorum::protocol::{RaftRole, VoterStatus};
use crate::quorum::records::{BootstrapState, VoterAddresses, VoterIdentity};
use crate::quorum::store::{StoreChange, VoterStore};

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// Voters that start together find each other within this time, so no warning is logged before it.
const GRACE_PERIOD: Duration = Duration::from_secs(2);

/// Waits until this voter has a group, and returns its identity.
pub(super) async fn bootstrap(
    peers: &QuorumPeers,
    store: &Arc<VoterStore>,
) -> Result<VoterIdentity, Failure> {
    let network = &peers.cluster.network;
    let settings = &peers.settings;
    let started_at = Instant::now();
    let mut identity = store.read(|contents| contents.identity.clone()).unwrap_or_else(|| {
        VoterIdentity { voter: peers.me().incarnation, bootstrap: BootstrapState::Empty }
    });
    tracing::debug!(voter = identity.voter, state = ?identity.bootstrap, "this voter is starting");
    loop {
        // Other voters see only the stored identity, so a state is durable before they act on it.
        if store.read(|contents| contents.identity.as_ref() != Some(&identity)) {
            store.save(&**network.platform(), StoreChange::Reset(identity.clone())).await?;
        }
        if identity.bootstrap.group().is_some() {
            return Ok(identity);
        }
        let members = peers.cluster.view.members().into_iter().map(|member| member.id.address);
        let statuses = peers.voter_statuses(members).await;
        // A single voter needs no other voter's agreement, so it waits for its seeds, which may
        // have a different list of voters.
        let is_too_early =
            settings.voters.len() == 1 && settings.has_seeds && started_at.elapsed() < GRACE_PERIOD;
        let next = match peers.voter_mismatch(&statuses) {
            Some(mismatch) => Err(mismatch),
            None => next_state(&identity, &settings.voters, &statuses),
        };
        match next {
            Ok(state) if state != identity.bootstrap && !is_too_early => {
                tracing::debug!(
                    voter = identity.voter,
                    ?state,
                    "this voter's bootstrap state changed"
                );
                identity.bootstrap = state;
            }
            Err(reason) if started_at.elapsed() >= GRACE_PERIOD => {
                network.warn_throttled(format!("this voter has no quorum yet: {reason}"));
                sleep(POLL_INTERVAL).await;
            }
            _ => sleep(POLL_INTERVAL).await,
        }
    }
}

/// The next state of a voter that has no group, or the reason why the voter has to wait.
fn next_state(
    own: &VoterIdentity,
    configured_voters: &[Address],
    statuses: &BTreeMap<Address, VoterStatus>,
) -> Result<BootstrapState, String> {
    debug_assert!(own.bootstrap.group().is_none(), "a voter that has a group never changes it");
    // This includes voters that were removed from the list, because they may still be the quorum.
    let identities: BTreeMap<&Address, &VoterIdentity> = statuses
        .iter()
        .filter_map(|(address, status)| Some((address, status.identity.as_ref()?)))
        .collect();

    // Another voter may already have seen that every voter agrees with this voter's proposal.
    if let BootstrapState::Proposed(proposed) = &own.bootstrap {
        let agreed = BootstrapState::InitialVoter(proposed.clone());
        if identities.values().any(|identity| identity.bootstrap == agreed) {
            return Ok(agreed);
        }
    }

    // If a group exists, this voter must join it, and must not create a second one.
    let leader =
        identities.iter().find(|(address, _)| statuses[**address].role == RaftRole::Leader);
    if let Some(group) = leader.and_then(|(_, identity)| identity.bootstrap.group()) {
        return Ok(BootstrapState::Joined(group));
    }
    for (address, identity) in &identities {
        if identity.bootstrap.group().is_some() {
            return Err(format!(
                "its store is new, and the quorum of {address} has no leader to let it in; if most \
                 voters have lost their stores, run `airside recover` on one"
            ));
        }
    }

    let missing: Vec<_> =
        configured_voters.iter().filter(|address| !identities.contains_key(address)).collect();
    if !missing.is_empty() {
        return Err(format!("founding needs every voter, and no voter answers at {missing:?}"));
    }
    let initial_voters: VoterAddresses = configured_voters
        .iter()
        .map(|address| (identities[address].voter, address.clone()))
        .collect();
    let proposal = BootstrapState::Proposed(initial_voters.clone());
    let is_unanimous = own.bootstrap == proposal
        && configured_voters.iter().all(|address| identities[address].bootstrap == proposal);
    Ok(if is_unanimous { BootstrapState::InitialVoter(initial_voters) } else { proposal })
}
