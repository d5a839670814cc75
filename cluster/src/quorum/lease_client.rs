//! The tasks that follow the shard table and renew this node's lease.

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

/// How long a client waits after a call that did not reach the leader.
const RETRY_DELAY: Duration = Duration::from_millis(50);

/// Finds and calls the quorum's leader. One client polls for the shard table, and a second one
/// renews the lease.
pub(super) struct LeaseClient {
    peers: Arc<QuorumPeers>,
    ownership_state: Arc<OwnershipState>,
    /// The leader that a voter named in its last redirect.
    leader_hint: Option<Address>,
    /// How many calls in a row have not reached the leader.
    failed_calls: usize,
}

impl LeaseClient {
    pub(super) fn start(peers: &Arc<QuorumPeers>, ownership_state: &Arc<OwnershipState>) {
        let new_client = || Self {
            peers: peers.clone(),
            ownership_state: ownership_state.clone(),
            leader_hint: None,
            failed_calls: 0,
        };
        let task_spawner = peers.cluster.network.platform().task_spawner();
        task_spawner.spawn(new_client().follow_table());
        task_spawner.spawn(new_client().renew_lease());
        task_spawner.spawn(watch_lease_expiry(ownership_state.clone()));
    }

    /// Long-polls the leader for new shard tables, and warns while there is no leader.
    async fn follow_table(mut self) {
        loop {
            self.call_leader(None, 2 * self.peers.renew_interval()).await;
            // If a majority is up, an election ends within a lease. So warn only after that long.
            let calls_per_lease = self.peers.settings.lease.div_duration_f64(RETRY_DELAY) as usize;
            if self.failed_calls % calls_per_lease == calls_per_lease - 1 {
                let reason = self.why_no_leader().await;
                let network = &self.peers.cluster.network;
                network.warn_throttled(format!("entities wait for the quorum: {reason}"));
            }
        }
    }

    /// The most likely reason why no leader answers, for the operator.
    async fn why_no_leader(&self) -> String {
        let peers = &self.peers;
        let voters = &peers.settings.voters;
        let absent: Vec<_> =
            voters.iter().filter(|voter| peers.reachable_node(voter).is_none()).collect();
        let had_leader = self.ownership_state.inner.read(|state| state.group.is_some());
        let statuses = peers.voter_statuses(voters.iter().cloned()).await;
        if let Some(mismatch) = peers.voter_mismatch(&statuses) {
            mismatch
        } else if !absent.is_empty() {
            format!(
                "no member advertises the voter addresses {absent:?}; they are down, cut off, or \
                 spelled differently from this node's {}",
                peers.me().address
            )
        } else if had_leader {
            "it has no leader; if most voters have lost their stores, run `airside recover`".into()
        } else {
            "it has no leader yet; the voters' logs say why".into()
        }
    }

    /// Requests a lease as soon as this node offers an entity type, and then keeps renewing it.
    async fn renew_lease(mut self) {
        let mut random = fastrand::Rng::with_seed(!self.peers.me().incarnation);
        let mut lease_id = random.u64(..);
        let renew_interval = self.peers.renew_interval();
        let ownership_state = self.ownership_state.clone();
        let ownership = &ownership_state.inner;
        let mut was_held = false;
        let mut previous_renewal = None;
        loop {
            let needs_lease =
                |state: &OwnershipInner| state.lease.is_some() || !state.offers.is_empty();
            ownership.until(|state| needs_lease(state).then_some(())).await;
            let held = ownership.read(|state| state.lease.clone()).filter(|lease| lease.is_valid());
            if was_held && held.is_none() {
                // The lease has ended. Its id is not reused, so that its shards get new fences.
                lease_id = random.u64(..);
            }
            was_held = held.is_some();

            let renewal = ownership.read(|state| self.renewal(lease_id, state));
            log_renewal(&renewal, previous_renewal.as_ref());
            previous_renewal = Some(renewal.clone());
            let requested_at = self.peers.cluster.network.platform().uptime();
            if !self.call_leader(Some(renewal.clone()), renew_interval).await {
                continue;
            }
            self.confirm_lease(lease_id, held, requested_at);
            was_held = true;

            // Renew early if there is something to report, so that a hand-off does not wait.
            let has_changed = |state: &OwnershipInner| {
                state.lease.is_none()
                    || state.offers != renewal.offers
                    || !state.released().is_empty()
            };
            let elapsed = self.peers.cluster.network.platform().uptime() - requested_at;
            let changed = ownership.until(|state| has_changed(state).then_some(()));
            let _ = timeout(renew_interval.saturating_sub(elapsed), changed).await;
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

    /// Starts or extends the lease `id`, after the quorum has committed its renewal. `held` is the
    /// lease that was valid when the renewal was sent.
    ///
    /// A lease that has run out during the call is not revived. Its entities were aborted, perhaps
    /// in the middle of a write, so the next instances need new fences.
    fn confirm_lease(&self, id: LeaseId, held: Option<Arc<NodeLease>>, requested_at: Duration) {
        debug_assert!(
            held.as_ref().is_none_or(|lease| lease.id == id),
            "a held lease keeps its id"
        );
        let length = self.peers.settings.lease;
        match held {
            Some(lease) if lease.is_valid() => lease.extend(requested_at, length),
            Some(_) => {
                tracing::debug!(lease = id, "this node's lease ended before its renewal arrived");
                self.ownership_state.inner.update(OwnershipInner::give_up_lease);
            }
            None => self.ownership_state.inner.update(|state| {
                let lease = NodeLease::new(id, self.peers.cluster.network.platform().clone());
                lease.extend(requested_at, length);
                state.give_up_lease();
                state.lease = Some(Arc::new(lease));
                tracing::debug!(lease = id, "the quorum confirmed this node's new lease");
            }),
        }
    }

    /// Calls the voter that is most likely the leader. Returns whether the voter accepted the
    /// request, and this node has the shard table of that voter's group.
    async fn call_leader(&mut self, renewal: Option<LeaseRenewal>, time_limit: Duration) -> bool {
        let ownership = &self.ownership_state.inner;
        let voters = &self.peers.settings.voters;
        let leader_hint = self.leader_hint.take();
        let address = match self.ownership_state.leader().or(leader_hint) {
            Some(leader) => leader,
            None => voters[self.failed_calls % voters.len()].clone(),
        };
        let known_table = ownership.read(|state| Some((state.group?, state.table.version)));
        let request = |reply| QuorumRequest::Leader(LeaderRequest { known_table, renewal }, reply);
        match self.peers.call(&address, request, time_limit).await {
            Some(LeaderResponse::Accepted { group, table }) => {
                self.failed_calls = 0;
                return ownership.update(|state| apply_response(state, address, group, table));
            }
            Some(LeaderResponse::Redirect(leader)) => self.leader_hint = leader,
            None => {}
        }
        // The other client may have found a new leader during the call, which must be kept.
        if self.ownership_state.leader() == Some(address) {
            ownership.update(|state| state.set_leader(None));
        }
        self.failed_calls += 1;
        sleep(RETRY_DELAY).await;
        false
    }
}

/// Logs what is new in `renewal`. A retry or a plain renewal logs nothing.
fn log_renewal(renewal: &LeaseRenewal, previous: Option<&LeaseRenewal>) {
    let LeaseRenewal { lease, released, .. } = renewal;
    if previous.is_none_or(|previous| previous.lease != *lease) {
        tracing::debug!(lease, "requesting a new lease for this node");
    }
    if !released.is_empty() && previous.is_none_or(|previous| previous.released != *released) {
        tracing::debug!(lease, fences = ?released, "releasing recalled shards");
    }
}

/// Applies a leader's response. Returns whether this node then has a shard table of `group`.
fn apply_response(
    state: &mut OwnershipInner,
    leader: Address,
    group: GroupId,
    table: Option<Arc<ShardTable>>,
) -> bool {
    state.set_leader(Some(leader));
    let is_same_group = state.group == Some(group);
    // The two clients' responses can arrive out of order, so an older table is ignored.
    if let Some(table) = table
        && (!is_same_group || table.version > state.table.version)
    {
        if !is_same_group {
            // A lease is valid only in the group that confirmed it.
            state.give_up_lease();
        }
        tracing::debug!(group, version = table.version, "received a new shard table");
        state.last_fence = state.last_fence.max(table.last_fence);
        state.group = Some(group);
        state.table = table;
        state.revision += 1;
    }
    state.group == Some(group)
}

/// Gives up this node's lease when it runs out.
///
/// An entity checks the lease before it does any work. This task makes the idle entities stop too.
async fn watch_lease_expiry(ownership_state: Arc<OwnershipState>) {
    loop {
        let lease = ownership_state.inner.until(|state| state.lease.clone()).await;
        while lease.is_valid() {
            sleep(lease.time_left()).await;
        }
        ownership_state.inner.update(|state| {
            if state.lease.as_ref().is_some_and(|current| current.id == lease.id) {
                tracing::debug!(lease = lease.id, "this node's lease ran out");
                tracing::warn!("the quorum has not renewed this node's lease, so its entities end");
                state.give_up_lease();
            }
        });
    }
}
