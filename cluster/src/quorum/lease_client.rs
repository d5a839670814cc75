//! The tasks that follow the quorum's table, and keep this node's lease.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use airside_remote::Address;
use tokio::time::{sleep, timeout};

use super::lease::NodeLease;
use super::ownership::{OwnershipInner, OwnershipState};
use super::peers::QuorumPeers;
use super::protocol::{LeaderRequest, LeaderResponse, LeaseRenewal, QuorumRequest};
use super::records::GroupId;
use super::table::{LeaseId, ShardTable};

/// Between two calls that look for the leader.
const PAUSE: Duration = Duration::from_millis(50);

pub(super) struct LeaseClient {
    peers: Arc<QuorumPeers>,
    ownership_state: Arc<OwnershipState>,
    /// A voter's word on who leads.
    hint: Option<Address>,
    attempts: usize,
}

impl LeaseClient {
    pub(super) fn start(peers: &Arc<QuorumPeers>, ownership_state: &Arc<OwnershipState>) {
        let tenant = || Self {
            peers: peers.clone(),
            ownership_state: ownership_state.clone(),
            hint: None,
            attempts: 0,
        };
        let task_spawner = peers.cluster.network.platform().task_spawner();
        task_spawner.spawn(tenant().follow_table());
        task_spawner.spawn(tenant().renew());
        task_spawner.spawn(watch_lease_expiry(ownership_state.clone()));
    }

    async fn follow_table(mut self) {
        loop {
            self.call_leader(None, 2 * self.peers.renew_interval()).await;
            // An election ends within a lease, if a majority is there.
            let period = self.peers.settings.lease.div_duration_f64(PAUSE) as usize;
            if self.attempts % period == period - 1 {
                let why = self.why_no_leader().await;
                self.peers
                    .cluster
                    .network
                    .warn_throttled(format!("entities wait for the quorum: {why}"));
            }
        }
    }

    async fn why_no_leader(&self) -> String {
        let (peers, voters) = (&self.peers, &self.peers.settings.voters);
        let absent = Vec::from_iter(voters.iter().filter(|it| peers.answering(it).is_none()));
        let had_leader = self.ownership_state.0.read(|state| state.group.is_some());
        let mismatch = peers.voter_mismatch(&peers.voter_statuses(voters.iter().cloned()).await);
        mismatch.unwrap_or_else(|| match (absent.is_empty(), had_leader) {
            (true, false) => "it has no leader yet; the voters' logs say why".into(),
            (true, true) => {
                "it has no leader; if most voters have lost their stores, run `airside recover`"
                    .into()
            }
            (false, _) => format!(
                "no member advertises the voter addresses {absent:?}; they are down, cut off, or \
                 spelled otherwise than this node's {}",
                peers.me().address
            ),
        })
    }

    async fn renew(mut self) {
        let mut random = fastrand::Rng::with_seed(!self.peers.me().incarnation);
        let (mut id, renew_interval) = (random.u64(..), self.peers.renew_interval());
        let (ownership_state, mut was_held) = (self.ownership_state.clone(), false);
        loop {
            let is_needed =
                |state: &OwnershipInner| state.lease.is_some() || !state.offers.is_empty();
            ownership_state.0.until(|state| is_needed(state).then_some(())).await;
            let held = ownership_state
                .0
                .read(|state| state.lease.clone())
                .filter(|lease| lease.is_valid());
            if was_held && held.is_none() {
                id = random.u64(..);
            }
            was_held = held.is_some();
            let renewal = ownership_state.0.read(|state| self.renewal(id, state));
            let asked = self.peers.cluster.network.platform().uptime();
            if !self.call_leader(Some(renewal.clone()), renew_interval).await {
                continue;
            }
            self.confirm(id, held, asked);
            was_held = true;
            let has_news = |state: &OwnershipInner| {
                state.lease.is_none()
                    || state.offers != renewal.offers
                    || !state.released().is_empty()
            };
            let spent = self.peers.cluster.network.platform().uptime() - asked;
            let news = ownership_state.0.until(|state| has_news(state).then_some(()));
            let _ = timeout(renew_interval.saturating_sub(spent), news).await;
        }
    }

    fn renewal(&self, lease: LeaseId, state: &OwnershipInner) -> LeaseRenewal {
        let is_current = state.lease.as_ref().is_some_and(|current| current.id == lease);
        LeaseRenewal {
            lease,
            node: self.peers.me().clone(),
            millis: self.peers.settings.lease.as_millis() as u64,
            offers: state.offers.clone(),
            released: if is_current { state.released() } else { BTreeSet::new() },
            last_fence: state.last_fence,
        }
    }

    /// A lease that has run out meanwhile is not revived. Its entities were cut short, perhaps in
    /// the middle of a write, so their successors need new fences.
    fn confirm(&self, id: LeaseId, held: Option<Arc<NodeLease>>, asked: Duration) {
        let length = self.peers.settings.lease;
        match held {
            Some(lease) if lease.is_valid() => lease.extend(asked, length),
            Some(_) => self.ownership_state.0.update(OwnershipInner::give_up_lease),
            None => self.ownership_state.0.update(|state| {
                let lease = NodeLease::new(id, self.peers.cluster.network.platform().clone());
                lease.extend(asked, length);
                state.give_up_lease();
                state.lease = Some(Arc::new(lease));
            }),
        }
    }

    /// Calls the voter that most likely leads, and says whether it did.
    async fn call_leader(&mut self, renewal: Option<LeaseRenewal>, limit: Duration) -> bool {
        let voters = &self.peers.settings.voters;
        let next = || voters[self.attempts % voters.len()].clone();
        let address = self.ownership_state.leader().or(self.hint.take()).unwrap_or_else(next);
        let known = self.ownership_state.0.read(|state| Some((state.group?, state.table.version)));
        let call = |reply| QuorumRequest::Leader(LeaderRequest { known, renewal }, reply);
        match self.peers.call(&address, call, limit).await {
            Some(LeaderResponse::Accepted { group, table }) => {
                self.attempts = 0;
                return self
                    .ownership_state
                    .0
                    .update(|state| apply_response(state, address, group, table));
            }
            Some(LeaderResponse::Redirect(hint)) => self.hint = hint,
            None => {}
        }
        if self.ownership_state.leader() == Some(address) {
            self.ownership_state.0.update(|state| state.leader = None);
        }
        self.attempts += 1;
        sleep(PAUSE).await;
        false
    }
}

/// Takes in a leader's answer. Says whether the table is now that group's.
fn apply_response(
    state: &mut OwnershipInner,
    leader: Address,
    group: GroupId,
    table: Option<Arc<ShardTable>>,
) -> bool {
    let is_known = state.group == Some(group);
    if let Some(table) = table.filter(|it| !is_known || it.version > state.table.version) {
        if !is_known {
            state.give_up_lease();
        }
        state.last_fence = state.last_fence.max(table.last_fence);
        (state.group, state.table, state.revision) = (Some(group), table, state.revision + 1);
    }
    state.leader = Some(leader);
    state.group == Some(group)
}

/// Entities look at the lease before they do anything. This ends the idle ones too.
async fn watch_lease_expiry(ownership_state: Arc<OwnershipState>) {
    loop {
        let lease = ownership_state.0.until(|state| state.lease.clone()).await;
        while lease.is_valid() {
            sleep(lease.time_left()).await;
        }
        ownership_state.0.update(|state| {
            if state.lease.as_ref().is_some_and(|current| current.id == lease.id) {
                tracing::warn!("the quorum has not renewed this node's lease, so its entities end");
                state.give_up_lease();
            }
        });
    }
}
