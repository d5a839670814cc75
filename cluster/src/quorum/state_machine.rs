//! The state that the voters agree on, and the commands that change it.
//!
//! A command does nothing unless its condition holds when it is applied. So a command that is late,
//! repeated, or planned from an old state cannot give a shard two owners. Every release of Airside
//! must apply the same commands in the same way.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use airside_remote::NodeId;
use serde::{Deserialize, Serialize};

use super::table::{EntityTypeSpec, LeaseId, ShardGrant, ShardTable, TypeGrants};

/// Raft's replicated state machine: the shard table and the leases.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct StateMachine {
    pub(super) table: Arc<ShardTable>,
    pub(super) leases: BTreeMap<LeaseId, LeaseRecord>,
}

/// What the quorum records about one lease.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct LeaseRecord {
    /// The length of the lease.
    pub(super) millis: u64,
    /// The log index of the last committed renewal.
    pub(super) renewed: u64,
    /// The entity types that the holder offers to host.
    pub(super) offers: BTreeSet<EntityTypeSpec>,
}

/// A change to the state machine. It is sent and stored as CBOR.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum QuorumCommand {
    /// Starts or extends a lease. If `offers` is `None`, the lease keeps its current offers.
    Renew { lease: LeaseId, node: NodeId, millis: u64, offers: Option<BTreeSet<EntityTypeSpec>> },
    /// Ends a lease and frees its shards, unless it was renewed after the log index `renewed`.
    Expire { lease: LeaseId, renewed: u64 },
    /// Grants each free shard in `shards` to `lease`, if that lease offers the entity type `name`.
    Grant { name: String, shards: Vec<u16>, lease: LeaseId },
    /// Asks the holders of the grants with these fences to release them.
    Recall { fences: BTreeSet<u64> },
    /// Frees the shards that the holder of `lease` has stopped using.
    Release { lease: LeaseId, fences: BTreeSet<u64> },
    /// Makes every later fence exceed `fence`.
    #[serde(rename = "Raise")]
    RaiseFence { fence: u64 },
}

impl StateMachine {
    /// Applies `command`, which is at `index` in the log.
    pub(super) fn apply(&mut self, index: u64, command: QuorumCommand) {
        match command {
            QuorumCommand::Renew { lease, node, millis, offers } => {
                let is_new = !self.leases.contains_key(&lease);
                let record = self.leases.entry(lease).or_default();
                record.millis = millis;
                record.renewed = index;
                match offers {
                    Some(offers) => record.offers = offers,
                    // A plain renewal keeps the table's version, so no node fetches the table.
                    None if !is_new => return,
                    None => {}
                }
                self.table_mut().holders.insert(lease, node);
            }
            QuorumCommand::Expire { lease, renewed } => {
                if self.leases.get(&lease).is_some_and(|record| record.renewed == renewed) {
                    self.leases.remove(&lease);
                    self.table_mut().holders.remove(&lease);
                    self.free_shards(|grant| grant.lease == lease);
                }
            }
            QuorumCommand::Grant { name, shards, lease } => self.grant(&name, &shards, lease),
            QuorumCommand::Recall { fences } => {
                for grant in self.grants_mut().flatten() {
                    grant.recalled |= fences.contains(&grant.fence);
                }
            }
            QuorumCommand::Release { lease, fences } => {
                self.free_shards(|grant| grant.lease == lease && fences.contains(&grant.fence));
            }
            QuorumCommand::RaiseFence { fence } => {
                self.table_mut().last_fence = fence.max(self.table.last_fence);
            }
        }
        self.update_types();
    }

    /// Whether `lease` offers the entity type `name`, with the same spec as the table has for it.
    pub(super) fn offers(&self, lease: LeaseId, name: &str) -> bool {
        let Some(record) = self.leases.get(&lease) else { return false };
        let Some(type_grants) = self.table.types.get(name) else { return false };
        record.offers.iter().any(|spec| spec.name == name && type_grants.matches(spec))
    }

    /// Returns the table for a change, and increases its version.
    fn table_mut(&mut self) -> &mut ShardTable {
        let table = Arc::make_mut(&mut self.table);
        table.version += 1;
        table
    }

    fn grants_mut(&mut self) -> impl Iterator<Item = &mut Option<ShardGrant>> {
        self.table_mut().types.values_mut().flat_map(|type_grants| &mut type_grants.grants)
    }

    fn free_shards(&mut self, should_free: impl Fn(&ShardGrant) -> bool) {
        for slot in self.grants_mut() {
            slot.take_if(|grant| should_free(grant));
        }
    }

    fn grant(&mut self, name: &str, shards: &[u16], lease: LeaseId) {
        if !self.offers(lease, name) {
            return;
        }
        let ShardTable { last_fence, types, .. } = self.table_mut();
        let Some(type_grants) = types.get_mut(name) else { return };
        for &shard in shards {
            if let Some(slot @ None) = type_grants.grants.get_mut(usize::from(shard))
                && let Some(fence) = last_fence.checked_add(1)
            {
                *last_fence = fence;
                *slot = Some(ShardGrant { lease, fence, recalled: false });
            }
        }
    }

    /// Removes the unused entity types from the table, and adds the newly offered ones.
    ///
    /// A type keeps the spec of its first offer for as long as a lease offers that spec, or one of
    /// its shards is granted.
    fn update_types(&mut self) {
        let mut unused = Vec::new();
        for (name, type_grants) in &self.table.types {
            if type_grants.grants.iter().all(Option::is_none)
                && !self.leases.keys().any(|lease| self.offers(*lease, name))
            {
                unused.push(name.clone());
            }
        }
        for name in unused {
            self.table_mut().types.remove(&name);
        }

        let offers = self.leases.values().flat_map(|record| &record.offers);
        let new_specs: Vec<_> =
            offers.filter(|spec| !self.table.types.contains_key(&spec.name)).cloned().collect();
        for EntityTypeSpec { name, message, shards } in new_specs {
            let grants = vec![None; shards.into()];
            self.table_mut().types.entry(name).or_insert(TypeGrants { message, grants });
        }
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    pub(in crate::quorum) fn renew(lease: LeaseId, message: &str, shards: u16) -> QuorumCommand {
        let address = format!("10.0.0.{lease}:1").parse().unwrap();
        let offers =
            Some([EntityTypeSpec { name: "a".into(), message: message.into(), shards }].into());
        QuorumCommand::Renew {
            lease,
            node: NodeId { address, incarnation: 7 },
            millis: 5000,
            offers,
        }
    }

    #[test]
    fn a_shard_changes_owner_only_after_a_release_or_a_lease_expiry() {
        let grant = |lease| QuorumCommand::Grant { name: "a".into(), shards: vec![0], lease };
        let release = |lease, fence| QuorumCommand::Release { lease, fences: [fence].into() };
        let steps = [
            (renew(1, "m", 1), None),
            (renew(2, "m", 1), None),
            (renew(3, "other", 1), None),
            (grant(3), None),
            (grant(1), Some((1, 1))),
            (grant(2), Some((1, 1))),
            (release(2, 1), Some((1, 1))),
            (release(1, 1), None),
            (QuorumCommand::RaiseFence { fence: 10 }, None),
            (QuorumCommand::RaiseFence { fence: 5 }, None),
            (grant(1), Some((1, 11))),
            (release(1, 1), Some((1, 11))),
            (renew(1, "m", 1), Some((1, 11))),
            (QuorumCommand::Expire { lease: 1, renewed: 0 }, Some((1, 11))),
            (QuorumCommand::Expire { lease: 1, renewed: 12 }, None),
            (grant(1), None),
            (QuorumCommand::Expire { lease: 2, renewed: 1 }, None),
            (grant(3), Some((3, 12))),
        ];
        let mut state_machine = StateMachine::default();
        for ((command, owner), index) in steps.into_iter().zip(0..) {
            state_machine.apply(index, command);
            let found = state_machine.table.grant("a", 0).map(|grant| (grant.lease, grant.fence));
            assert_eq!(found, owner, "after step {index}");
        }
    }
}
