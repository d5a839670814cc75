//! What a node knows of the quorum's decisions, and which shards it is using.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use airside_core::internal::actors::Lease;
use airside_core::internal::util::Observable;
use airside_remote::Address;

use super::health::VoterHealth;
use super::lease::{LeaseGuard, NodeLease};
use super::records::GroupId;
use super::table::{EntityTypeSpec, ShardGrant, ShardTable};

/// This node's copy of the shard table, its lease, and its claims on shards.
///
/// The `LeaseClient` keeps the table and the lease up to date. The shard regions make the claims.
#[derive(Default)]
pub(crate) struct OwnershipState {
    pub(super) inner: Observable<OwnershipInner>,
}

/// The contents of `OwnershipState`, which change together under one lock.
#[derive(Default)]
pub(super) struct OwnershipInner {
    pub(super) table: Arc<ShardTable>,
    /// The Raft group that `table` came from. It is `None` until the first table has come.
    pub(super) group: Option<GroupId>,
    pub(super) leader: Option<Address>,
    /// Whether a leader answers, and this node, if it is a voter, votes and has caught up.
    pub(super) has_joined: bool,
    pub(super) voter_health: BTreeMap<Address, VoterHealth>,
    /// This node's lease. It is set only after the quorum has confirmed it, and `table` is then at
    /// least as new as that confirmation.
    pub(super) lease: Option<Arc<NodeLease>>,
    /// The entity types that this node offers to host.
    pub(super) offers: BTreeSet<EntityTypeSpec>,
    /// Once this is set, the node offers nothing again.
    is_leaving: bool,
    /// The number of `ShardClaim`s for each fence. No count is zero.
    claims: BTreeMap<u64, usize>,
    /// Increases when the table, the lease or the offers change.
    pub(super) revision: u64,
}

/// Keeps a shard from being released. It is dropped when the shard's last entity has stopped.
pub(crate) struct ShardClaim {
    ownership_state: Arc<OwnershipState>,
    pub(crate) lease_guard: Arc<LeaseGuard>,
}

impl OwnershipInner {
    /// The grants of this node's current lease, including the recalled ones.
    fn owned(&self) -> impl Iterator<Item = &ShardGrant> {
        let lease = self.lease.as_ref().map(|lease| lease.id);
        self.table.grants().filter(move |grant| Some(grant.lease) == lease)
    }

    /// The fences of the shards that can be released, because they are recalled and have no claims.
    /// A recalled shard cannot be claimed again.
    pub(super) fn released(&self) -> BTreeSet<u64> {
        let recalled = self.owned().filter(|grant| grant.recalled).map(|grant| grant.fence);
        recalled.filter(|fence| !self.claims.contains_key(fence)).collect()
    }

    pub(super) fn owns_nothing(&self) -> bool {
        self.owned().next().is_none()
    }

    /// The lease and the fence under which this node may run a shard, or `None` if it may not.
    fn owned_grant(&self, spec: &EntityTypeSpec, shard: u16) -> Option<(&Arc<NodeLease>, u64)> {
        let lease = self.lease.as_ref()?;
        let grant = self.table.grant(&spec.name, shard)?;
        let is_owned = grant.lease == lease.id && !grant.recalled && self.offers.contains(spec);
        (is_owned && lease.is_valid()).then_some((lease, grant.fence))
    }

    pub(super) fn give_up_lease(&mut self) {
        if let Some(lease) = self.lease.take() {
            lease.give_up();
            tracing::debug!(lease = lease.id, "gave up this node's lease");
        }
        self.revision += 1;
    }
}

impl OwnershipState {
    pub(crate) fn table(&self) -> Arc<ShardTable> {
        self.inner.read(|state| state.table.clone())
    }

    /// The leader that last answered this node, unless a call to it has failed since.
    pub(crate) fn leader(&self) -> Option<Address> {
        self.inner.read(|state| state.leader.clone())
    }

    pub(crate) fn has_joined(&self) -> bool {
        self.inner.read(|state| state.has_joined)
    }

    /// The health of the voters, as the leader has reported it or as this node sees it.
    pub(crate) fn voter_health(&self) -> BTreeMap<Address, VoterHealth> {
        self.inner.read(|state| state.voter_health.clone())
    }

    pub(crate) fn revision(&self) -> u64 {
        self.inner.read(|state| state.revision)
    }

    /// Waits until the revision differs from `seen`, and returns the new revision. That happens
    /// when the table, the lease or the offers change.
    pub(crate) async fn wait_for_revision(&self, seen: u64) -> u64 {
        self.inner.until(|state| (state.revision != seen).then_some(state.revision)).await
    }

    pub(crate) fn group_and_table(&self) -> (Option<u64>, Arc<ShardTable>) {
        self.inner.read(|state| (state.group, state.table.clone()))
    }

    /// Returns the message name of the type `name`, as this node offers it or else as the quorum
    /// has it.
    pub(crate) fn message_of(&self, name: &str) -> Option<String> {
        self.inner.read(|state| match state.offers.iter().find(|offer| offer.name == name) {
            Some(offer) => Some(offer.message.clone()),
            None => Some(state.table.types.get(name)?.message.clone()),
        })
    }

    /// Sets whether this node offers to host the type `spec`.
    pub(crate) fn set_offered(&self, spec: &EntityTypeSpec, is_offered: bool) {
        self.inner.update(|state| {
            let has_changed = if is_offered && !state.is_leaving {
                state.offers.insert(spec.clone())
            } else {
                state.offers.remove(spec)
            };
            if has_changed {
                state.revision += 1;
            }
        });
    }

    /// Withdraws all of this node's offers, for good.
    pub(crate) fn withdraw_offers(&self) {
        self.inner.update(|state| {
            state.is_leaving = true;
            state.offers.clear();
            state.revision += 1;
        });
    }

    /// The fence of a shard, if this node may run the shard.
    pub(crate) fn fence_of(&self, spec: &EntityTypeSpec, shard: u16) -> Option<u64> {
        self.inner.read(|state| state.owned_grant(spec, shard).map(|(_, fence)| fence))
    }

    /// Marks a shard as in use, if this node may run it.
    pub(crate) fn claim(self: &Arc<Self>, spec: &EntityTypeSpec, shard: u16) -> Option<ShardClaim> {
        self.inner.update(|state| {
            let (lease, fence) = state.owned_grant(spec, shard)?;
            let lease_guard = LeaseGuard::new(fence, lease.clone());
            *state.claims.entry(fence).or_default() += 1;
            Some(ShardClaim { ownership_state: self.clone(), lease_guard })
        })
    }

    /// Waits until this node uses no shard.
    pub(crate) async fn wait_until_no_claims(&self) {
        self.inner.until(|state| state.claims.is_empty().then_some(())).await;
    }

    /// Waits until the table grants no shard to this node's lease.
    pub(crate) async fn wait_until_nothing_owned(&self) {
        self.inner.until(|state| state.owns_nothing().then_some(())).await;
    }
}

impl Drop for ShardClaim {
    fn drop(&mut self) {
        let fence = self.lease_guard.fence();
        self.ownership_state.inner.update(|state| {
            debug_assert!(state.claims.contains_key(&fence), "every claim is counted");
            let Some(count) = state.claims.get_mut(&fence) else { return };
            *count -= 1;
            if *count == 0 {
                state.claims.remove(&fence);
            }
        });
    }
}
