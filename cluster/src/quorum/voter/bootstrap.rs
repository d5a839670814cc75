//! How a voter comes by its group.
//!
//! A group is founded only when every voter on the list has stored its consent to the same
//! founders, and one that has a group never consents again. So two groups can come about only if
//! most voters lose their disks.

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

const PERIOD: Duration = Duration::from_millis(100);
/// Voters that start together find each other within this, so it is waited for without a word.
const GRACE: Duration = Duration::from_secs(2);

/// Returns this voter's identity once that has a group.
pub(super) async fn bootstrap(
    peers: &QuorumPeers,
    store: &Arc<VoterStore>,
) -> Result<VoterIdentity, Failure> {
    let (network, began) = (&peers.cluster.network, Instant::now());
    let new = || VoterIdentity { voter: peers.me().incarnation, bootstrap: BootstrapState::Empty };
    let mut identity = store.read(|it| it.identity.clone()).unwrap_or_else(new);
    loop {
        if store.read(|contents| contents.identity.as_ref() != Some(&identity)) {
            store.save(&**network.platform(), StoreChange::Begin(identity.clone())).await?;
        }
        if identity.bootstrap.group().is_some() {
            return Ok(identity);
        }
        let members = peers.cluster.view.members().into_iter().map(|member| member.id.address);
        let statuses = peers.voter_statuses(members).await;
        let settings = &peers.settings;
        // A lone voter needs nobody's consent, so it gives its seeds the time to disagree.
        let is_hasty = settings.voters.len() == 1 && settings.has_seeds && began.elapsed() < GRACE;
        let step = || next_state(&identity, &settings.voters, &statuses);
        match peers.voter_mismatch(&statuses).map_or_else(step, Err) {
            Ok(stage) if stage != identity.bootstrap && !is_hasty => identity.bootstrap = stage,
            Err(why) if began.elapsed() >= GRACE => {
                network.warn_throttled(format!("this voter has no quorum yet: {why}"));
                sleep(PERIOD).await;
            }
            _ => sleep(PERIOD).await,
        }
    }
}

/// Where a voter without a group goes from here, or what it waits for.
fn next_state(
    me: &VoterIdentity,
    voters: &[Address],
    statuses: &BTreeMap<Address, VoterStatus>,
) -> Result<BootstrapState, String> {
    let known = |address| Some((statuses.get(address)?.identity.as_ref()?, address));
    // Those that the list has dropped may still hold the quorum.
    let others = Vec::from_iter(statuses.keys().filter_map(known));
    let is_own_founding = |stage: &&BootstrapState| match (stage, &me.bootstrap) {
        (BootstrapState::InitialVoter(founders), BootstrapState::Proposed(own)) => founders == own,
        _ => false,
    };
    if let Some(stage) = others.iter().map(|(it, _)| &it.bootstrap).find(is_own_founding) {
        return Ok(stage.clone());
    }
    let leader = others.iter().find(|(_, address)| statuses[*address].role == RaftRole::Leader);
    if let Some(group) = leader.and_then(|(it, _)| it.bootstrap.group()) {
        return Ok(BootstrapState::Joined(group));
    }
    if let Some((_, address)) = others.iter().find(|(it, _)| it.bootstrap.group().is_some()) {
        return Err(format!(
            "its store is new, and the quorum of {address} has no leader to let it in; if most \
             voters have lost their stores, run `airside recover` on one"
        ));
    }
    let missing = Vec::from_iter(voters.iter().filter(|address| known(address).is_none()));
    if !missing.is_empty() {
        return Err(format!("founding needs every voter, and no voter answers at {missing:?}"));
    }
    let others = Vec::from_iter(voters.iter().filter_map(known));
    let founders =
        VoterAddresses::from_iter(others.iter().map(|(it, at)| (it.voter, (*at).clone())));
    let consent = BootstrapState::Proposed(founders.clone());
    let is_unanimous =
        me.bootstrap == consent && others.iter().all(|(it, _)| it.bootstrap == consent);
    Ok(if is_unanimous { BootstrapState::InitialVoter(founders) } else { consent })
}
