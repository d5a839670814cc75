//! The state that the voters agree on, and the commands that change it.
//!
//! A command does nothing unless its condition holds when it is applied. So one that is late,
//! repeated, or planned from an old state cannot give a shard two owners. Every release must apply
//! the same commands in the same way.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use airside_remote::NodeId;
use serde::{Deserialize, Serialize};

use super::table::{EntityTypeSpec, LeaseId, ShardGrant, ShardTable, TypeGrants};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct StateMachine {
    pub(super) table: Arc<ShardTable>,
    pub(super) leases: BTreeMap<LeaseId, LeaseRecord>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct LeaseRecord {
    pub(super) millis: u64,
    /// The index in the log of the last renewal.
    pub(super) renewed: u64,
    pub(super) offers: BTreeSet<EntityTypeSpec>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum QuorumCommand {
    /// Begins or extends a lease. Without `offers` those stay as they are.
    Renew {
        lease: LeaseId,
        node: NodeId,
        millis: u64,
        offers: Option<BTreeSet<EntityTypeSpec>>,
    },
    /// Ends a lease and frees its shards, unless it was renewed again since `renewed`.
    Expire {
        lease: LeaseId,
        renewed: u64,
    },
    /// Gives those of `shards` that are free to a lease that offers them.
    Grant {
        name: String,
        shards: Vec<u16>,
        lease: LeaseId,
    },
    Recall {
        fences: BTreeSet<u64>,
    },
    /// Frees the shards that the holder of `lease` has let go of.
    Release {
        lease: LeaseId,
        fences: BTreeSet<u64>,
    },
    /// Has later fences exceed `fence`.
    Raise {
        fence: u64,
    },
}

impl StateMachine {
    /// Applies `command`, which is at `index` in the log.
    pub(super) fn apply(&mut self, index: u64, command: QuorumCommand) {
        match command {
            QuorumCommand::Renew { lease, node, millis, offers } => {
                let is_new = !self.leases.contains_key(&lease);
                let terms = self.leases.entry(lease).or_default();
                (terms.millis, terms.renewed) = (millis, index);
                match offers {
                    Some(offers) => terms.offers = offers,
                    None if !is_new => return,
                    None => {}
                }
                self.change().holders.insert(lease, node);
            }
            QuorumCommand::Expire { lease, renewed } => {
                if self.leases.get(&lease).is_some_and(|terms| terms.renewed == renewed) {
                    self.leases.remove(&lease);
                    self.change().holders.remove(&lease);
                    self.free(|grant| grant.lease == lease);
                }
            }
            QuorumCommand::Grant { name, shards, lease } => self.grant(&name, &shards, lease),
            QuorumCommand::Recall { fences } => {
                let grants = self.all_grants().flatten();
                grants.for_each(|grant| grant.recalled |= fences.contains(&grant.fence));
            }
            QuorumCommand::Release { lease, fences } => {
                self.free(|grant| grant.lease == lease && fences.contains(&grant.fence));
            }
            QuorumCommand::Raise { fence } => {
                self.change().last_fence = fence.max(self.table.last_fence)
            }
        }
        self.list_types();
    }

    /// Whether `lease` can host the type `name` as the table has it.
    pub(super) fn offers(&self, lease: LeaseId, name: &str) -> bool {
        let both = self.leases.get(&lease).zip(self.table.types.get(name));
        both.is_some_and(|(terms, shards)| {
            terms.offers.iter().any(|offer| offer.name == name && shards.matches(offer))
        })
    }

    fn change(&mut self) -> &mut ShardTable {
        let table = Arc::make_mut(&mut self.table);
        table.version += 1;
        table
    }

    fn all_grants(&mut self) -> impl Iterator<Item = &mut Option<ShardGrant>> {
        self.change().types.values_mut().flat_map(|shards| &mut shards.grants)
    }

    fn free(&mut self, is_over: impl Fn(&ShardGrant) -> bool) {
        for seat in self.all_grants() {
            seat.take_if(|grant| is_over(grant));
        }
    }

    fn grant(&mut self, name: &str, shards: &[u16], lease: LeaseId) {
        if !self.offers(lease, name) {
            return;
        }
        let ShardTable { last_fence, types, .. } = self.change();
        for &shard in shards {
            let seat = types.get_mut(name).and_then(|it| it.grants.get_mut(usize::from(shard)));
            if let Some(seat @ None) = seat {
                *last_fence += 1;
                *seat = Some(ShardGrant { lease, fence: *last_fence, recalled: false });
            }
        }
    }

    /// A type keeps the shape of its first offer for as long as that is offered or granted.
    fn list_types(&mut self) {
        let is_over = |(name, shards): &(&String, &TypeGrants)| {
            shards.grants.iter().all(Option::is_none)
                && !self.leases.keys().any(|lease| self.offers(*lease, name))
        };
        let over = self.table.types.iter().filter(is_over).map(|(name, _)| name.clone());
        for name in Vec::from_iter(over) {
            self.change().types.remove(&name);
        }
        let offers = self.leases.values().flat_map(|terms| &terms.offers);
        let new = offers.filter(|offer| !self.table.types.contains_key(&offer.name)).cloned();
        for EntityTypeSpec { name, message, shards } in Vec::from_iter(new) {
            let grants = vec![None; shards.into()];
            self.change().types.entry(name).or_insert(TypeGrants { message, grants });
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
    fn a_shard_changes_hands_only_when_it_is_let_go_or_its_lease_ran_out() {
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
            (QuorumCommand::Raise { fence: 10 }, None),
            (QuorumCommand::Raise { fence: 5 }, None),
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
