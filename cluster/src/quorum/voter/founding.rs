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

use crate::quorum::peers::Peers;
use crate::quorum::protocol::{Role, Standing};
use crate::quorum::records::{Addresses, Identity, Stage};
use crate::quorum::store::{Change, Store};

const PERIOD: Duration = Duration::from_millis(100);
/// Voters that start together find each other within this, so it is waited for without a word.
const GRACE: Duration = Duration::from_secs(2);

/// Returns this voter's identity once that has a group.
pub(super) async fn settle(peers: &Peers, store: &Arc<Store>) -> Result<Identity, Failure> {
    let (network, began) = (&peers.site.network, Instant::now());
    let new = || Identity { voter: peers.me().incarnation, stage: Stage::Empty };
    let mut identity = store.read(|it| it.identity.clone()).unwrap_or_else(new);
    loop {
        if store.read(|contents| contents.identity.as_ref() != Some(&identity)) {
            store.save(&**network.platform(), Change::Begin(identity.clone())).await?;
        }
        if identity.stage.group().is_some() {
            return Ok(identity);
        }
        let members = peers.site.view.members().into_iter().map(|member| member.id.address);
        let standings = peers.standings(members).await;
        let settings = &peers.settings;
        // A lone voter needs nobody's consent, so it gives its seeds the time to disagree.
        let is_hasty = settings.voters.len() == 1 && settings.has_seeds && began.elapsed() < GRACE;
        let step = || next_stage(&identity, &settings.voters, &standings);
        match peers.discord(&standings).map_or_else(step, Err) {
            Ok(stage) if stage != identity.stage && !is_hasty => identity.stage = stage,
            Err(why) if began.elapsed() >= GRACE => {
                network.complain(format!("this voter has no quorum yet: {why}"));
                sleep(PERIOD).await;
            }
            _ => sleep(PERIOD).await,
        }
    }
}

/// Where a voter without a group goes from here, or what it waits for.
fn next_stage(
    me: &Identity,
    voters: &[Address],
    standings: &BTreeMap<Address, Standing>,
) -> Result<Stage, String> {
    let known = |address| Some((standings.get(address)?.identity.as_ref()?, address));
    // Those that the list has dropped may still hold the quorum.
    let others = Vec::from_iter(standings.keys().filter_map(known));
    let is_own_founding = |stage: &&Stage| match (stage, &me.stage) {
        (Stage::Founder(founders), Stage::Consenting(own)) => founders == own,
        _ => false,
    };
    if let Some(stage) = others.iter().map(|(it, _)| &it.stage).find(is_own_founding) {
        return Ok(stage.clone());
    }
    let leader = others.iter().find(|(_, address)| standings[*address].role == Role::Leader);
    if let Some(group) = leader.and_then(|(it, _)| it.stage.group()) {
        return Ok(Stage::Latecomer(group));
    }
    if let Some((_, address)) = others.iter().find(|(it, _)| it.stage.group().is_some()) {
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
    let founders = Addresses::from_iter(others.iter().map(|(it, at)| (it.voter, (*at).clone())));
    let consent = Stage::Consenting(founders.clone());
    let is_unanimous = me.stage == consent && others.iter().all(|(it, _)| it.stage == consent);
    Ok(if is_unanimous { Stage::Founder(founders) } else { consent })
}
