//! Decides what the leader proposes: which leases to expire, and where shards should go.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use airside_core::internal::routing::HashRing;
use tokio::time::Instant;

use super::state_machine::{QuorumCommand, StateMachine};
use super::table::{LeaseId, TypeGrants};

/// How many points each node has on the hash ring.
const VIRTUAL_NODES: usize = 256;

/// Plans expiries, grants and recalls during one leader's term.
///
/// It starts empty, so a new leader waits for a full lease before it expires any lease.
#[derive(Default)]
pub(super) struct ShardPlanner {
    last_renewals: BTreeMap<LeaseId, SeenRenewal>,
    /// The input of the last allocation, if there was nothing to propose then. The allocation is
    /// skipped until the input changes.
    settled: Option<AllocationInput>,
}

/// A lease's last committed renewal, and when this leader began to count the lease.
struct SeenRenewal {
    log_index: u64,
    seen_at: Instant,
}

/// What the allocation of shards depends on.
#[derive(PartialEq)]
struct AllocationInput {
    table_version: u64,
    /// The leases that were renewed within half of their length. Only these get new shards.
    live_leases: BTreeSet<LeaseId>,
}

impl ShardPlanner {
    /// Counts `lease` from `now`. A lease that `plan` has not seen yet is counted from when it does.
    pub(super) fn restart_count(&mut self, lease: LeaseId, now: Instant) {
        if let Some(renewal) = self.last_renewals.get_mut(&lease) {
            renewal.seen_at = now;
        }
    }

    /// Returns the commands that the leader should propose at the time `now`.
    pub(super) fn plan(
        &mut self,
        state_machine: &StateMachine,
        now: Instant,
    ) -> Vec<QuorumCommand> {
        self.last_renewals.retain(|lease, _| state_machine.leases.contains_key(lease));
        let mut commands = Vec::new();
        let mut live_leases = BTreeSet::new();
        for (&lease, record) in &state_machine.leases {
            let seen_now = || SeenRenewal { log_index: record.renewed, seen_at: now };
            let renewal = self.last_renewals.entry(lease).or_insert_with(seen_now);
            if renewal.log_index != record.renewed {
                *renewal = seen_now();
            }
            let since_renewal = now - renewal.seen_at;
            let length = Duration::from_millis(record.millis);
            if since_renewal >= length {
                commands.push(QuorumCommand::Expire { lease, renewed: record.renewed });
            } else if since_renewal < length / 2 {
                live_leases.insert(lease);
            }
        }
        debug_assert_eq!(self.last_renewals.len(), state_machine.leases.len());

        let input = AllocationInput { table_version: state_machine.table.version, live_leases };
        if self.settled.as_ref() != Some(&input) {
            for (name, type_grants) in &state_machine.table.types {
                let live_leases = &input.live_leases;
                commands.extend(allocate_shards(state_machine, live_leases, name, type_grants));
            }
            self.settled = commands.is_empty().then_some(input);
        }
        commands
    }
}

/// Grants the free shards of one entity type, and recalls the shards that are on the wrong node.
fn allocate_shards(
    state_machine: &StateMachine,
    live_leases: &BTreeSet<LeaseId>,
    name: &str,
    type_grants: &TypeGrants,
) -> Vec<QuorumCommand> {
    let mut offering: Vec<_> =
        live_leases.iter().copied().filter(|lease| state_machine.offers(*lease, name)).collect();
    // Of the leases at one address, only the most recently committed one can still be in use. It is
    // sorted last, so it replaces the others in the map.
    offering.sort_by_key(|lease| state_machine.leases[lease].renewed);
    let mut lease_by_address = BTreeMap::new();
    for lease in offering {
        lease_by_address.insert(&state_machine.table.holders[&lease].address, lease);
    }
    let ring = HashRing::new(lease_by_address.keys().map(ToString::to_string), VIRTUAL_NODES);
    let candidates: Vec<_> = lease_by_address.into_values().collect();

    let is_singleton = type_grants.grants.len() == 1;
    let mut to_grant = BTreeMap::<LeaseId, Vec<u16>>::new();
    let mut to_recall = BTreeSet::new();
    for (grant, shard) in type_grants.grants.iter().zip(0..) {
        let target =
            ring.owner(format!("{name}/{shard}").as_bytes()).map(|index| candidates[index]);
        match grant {
            None => {
                if let Some(lease) = target {
                    to_grant.entry(lease).or_default().push(shard);
                }
            }
            Some(grant) if grant.recalled => {}
            Some(grant) => {
                // A singleton is never rebalanced. Neither is a shard whose holder is late with its
                // renewal: that holder keeps its shards unless its lease expires.
                let may_move = !is_singleton && candidates.contains(&grant.lease);
                let must_move = !state_machine.offers(grant.lease, name);
                if must_move || (may_move && target != Some(grant.lease)) {
                    to_recall.insert(grant.fence);
                }
            }
        }
    }

    let mut commands = Vec::new();
    for (lease, shards) in to_grant {
        commands.push(QuorumCommand::Grant { name: name.to_owned(), shards, lease });
    }
    if !to_recall.is_empty() {
        commands.push(QuorumCommand::Recall { fences: to_recall });
    }
    commands
}

#[cfg(test)]
mod tests {
    use super::super::state_machine::tests::renew;
    use super::*;

    /// Adds the lease `lease`, completes every hand-off, and returns the owner of each shard.
    fn join(state_machine: &mut StateMachine, lease: LeaseId, shards: u16) -> Vec<LeaseId> {
        state_machine.apply(lease, renew(lease, "m", shards));
        for _ in 0..2 {
            let commands = ShardPlanner::default().plan(state_machine, Instant::now());
            for command in commands {
                state_machine.apply(0, command);
            }
            for grant in state_machine.table.clone().grants().filter(|grant| grant.recalled) {
                let fences = [grant.fence].into();
                state_machine.apply(0, QuorumCommand::Release { lease: grant.lease, fences });
            }
        }
        state_machine.table.grants().map(|grant| grant.lease).collect()
    }

    #[test]
    fn a_join_moves_its_share_of_shards_and_only_to_the_new_node() {
        let mut state_machine = StateMachine::default();
        let before = (1..=3).map(|lease| join(&mut state_machine, lease, 256)).last().unwrap();
        let after = join(&mut state_machine, 4, 256);
        let moved: Vec<_> = before.iter().zip(&after).filter(|(old, new)| old != new).collect();
        assert!((48..=80).contains(&moved.len()) && moved.iter().all(|(_, new)| **new == 4));
    }

    #[test]
    fn no_join_moves_a_singleton() {
        let mut state_machine = StateMachine::default();
        for lease in 1..=20 {
            assert_eq!(join(&mut state_machine, lease, 1), [1]);
        }
    }

    #[test]
    fn a_new_leader_waits_a_full_lease_from_the_last_renewal_that_it_saw() {
        let mut state_machine = StateMachine::default();
        let mut planner = ShardPlanner::default();
        join(&mut state_machine, 1, 1);
        let began = Instant::now();
        let at = |millis| began + Duration::from_millis(millis);
        assert_eq!(planner.plan(&state_machine, at(0)), []);
        assert_eq!(planner.plan(&state_machine, at(4999)), []);
        state_machine.apply(9, renew(1, "m", 1));
        assert_eq!(planner.plan(&state_machine, at(5000)), []);
        assert_eq!(
            planner.plan(&state_machine, at(10_000)),
            [QuorumCommand::Expire { lease: 1, renewed: 9 }]
        );
    }
}
