//! What a node knows of the quorum's decisions, and which shards it has in use.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use airside_core::internal::actors::Lease;
use airside_core::internal::util::Observable;
use airside_remote::Address;

use super::lease::{LeaseGuard, NodeLease};
use super::records::GroupId;
use super::table::{EntityTypeSpec, ShardGrant, ShardTable};

#[derive(Default)]
pub(crate) struct OwnershipState(pub(super) Observable<OwnershipInner>);

#[derive(Default)]
pub(super) struct OwnershipInner {
    pub(super) group: Option<GroupId>,
    pub(super) table: Arc<ShardTable>,
    /// The highest in any table so far.
    pub(super) last_fence: u64,
    pub(super) leader: Option<Address>,
    /// Set once the quorum has confirmed it, and `table` is at least as new as that.
    pub(super) lease: Option<Arc<NodeLease>>,
    pub(super) offers: BTreeSet<EntityTypeSpec>,
    /// How many claims there are, by fence.
    claims: BTreeMap<u64, usize>,
    /// Rises when the table or the lease changes.
    pub(super) revision: u64,
}

/// Keeps a shard from being released. It is dropped when the last of its entities has ended.
pub(crate) struct ShardClaim {
    ownership_state: Arc<OwnershipState>,
    pub(crate) lease_guard: Arc<LeaseGuard>,
}

impl OwnershipInner {
    fn owned(&self) -> impl Iterator<Item = &ShardGrant> {
        let lease = self.lease.as_ref().map(|lease| lease.id);
        self.table.grants().filter(move |grant| Some(grant.lease) == lease)
    }

    /// The fences of the shards that can be released. None of them can be claimed any more.
    pub(super) fn released(&self) -> BTreeSet<u64> {
        let recalled = self.owned().filter(|grant| grant.recalled).map(|grant| grant.fence);
        recalled.filter(|fence| !self.claims.contains_key(fence)).collect()
    }

    pub(super) fn owns_nothing(&self) -> bool {
        self.owned().next().is_none()
    }

    /// The lease and the fence with which this node may run a shard.
    fn owned_grant(&self, offer: &EntityTypeSpec, shard: u16) -> Option<(&Arc<NodeLease>, u64)> {
        let (lease, grant) = (self.lease.as_ref()?, self.table.grant(&offer.name, shard)?);
        let is_mine = grant.lease == lease.id && !grant.recalled && self.offers.contains(offer);
        (is_mine && lease.is_valid()).then_some((lease, grant.fence))
    }

    pub(super) fn give_up_lease(&mut self) {
        self.lease.take().inspect(|lease| lease.give_up());
        self.revision += 1;
    }
}

impl OwnershipState {
    pub(crate) fn table(&self) -> Arc<ShardTable> {
        self.0.read(|state| state.table.clone())
    }

    /// The voter that gave the last answer, unless a call has failed since.
    pub(crate) fn leader(&self) -> Option<Address> {
        self.0.read(|state| state.leader.clone())
    }

    pub(crate) fn revision(&self) -> u64 {
        self.0.read(|state| state.revision)
    }

    /// Waits until the table, the lease or the offers are not those of the revision `seen`.
    pub(crate) async fn wait_for_revision(&self, seen: u64) -> u64 {
        self.0.until(|state| (state.revision != seen).then_some(state.revision)).await
    }

    /// Changes what this node offers to host.
    pub(crate) fn change_offers(&self, change: impl FnOnce(&mut BTreeSet<EntityTypeSpec>)) {
        self.0.update(|state| {
            change(&mut state.offers);
            state.revision += 1;
        });
    }

    /// The fence of a shard, if this node is to run it.
    pub(crate) fn fence_of(&self, offer: &EntityTypeSpec, shard: u16) -> Option<u64> {
        self.0.read(|state| state.owned_grant(offer, shard).map(|(_, fence)| fence))
    }

    /// Takes a shard into use, if this node is to run it.
    pub(crate) fn claim(
        self: &Arc<Self>,
        offer: &EntityTypeSpec,
        shard: u16,
    ) -> Option<ShardClaim> {
        self.0.update(|state| {
            let (lease, fence) = state.owned_grant(offer, shard)?;
            let lease_guard = LeaseGuard::new(fence, lease.clone());
            *state.claims.entry(fence).or_default() += 1;
            Some(ShardClaim { ownership_state: self.clone(), lease_guard })
        })
    }

    /// Waits until no shard is in use here.
    pub(crate) async fn wait_until_no_claims(&self) {
        self.0.until(|state| state.claims.is_empty().then_some(())).await;
    }

    /// Waits until the quorum has taken every shard back.
    pub(crate) async fn wait_until_nothing_owned(&self) {
        self.0.until(|state| state.owns_nothing().then_some(())).await;
    }
}

impl Drop for ShardClaim {
    fn drop(&mut self) {
        let fence = self.lease_guard.fence();
        self.ownership_state.0.update(|state| {
            state.claims.entry(fence).and_modify(|count| *count -= 1);
            state.claims.retain(|_, count| *count > 0);
        });
    }
}
