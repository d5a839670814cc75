//! What the leader proposes: which leases have run out, and where shards should go.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use airside_core::internal::routing::HashRing;
use tokio::time::Instant;

use super::state_machine::{QuorumCommand, StateMachine};
use super::table::{LeaseId, TypeGrants};

const POINTS: usize = 256;

/// One leader's memory. It starts empty, so a new leader waits a full lease before it ends one.
#[derive(Default)]
pub(super) struct ShardPlanner {
    /// The last renewal of each lease, and when this leader first saw it.
    seen: BTreeMap<LeaseId, (u64, Instant)>,
    /// The version of the table, and the leases that took shards, when it was last found in order.
    settled: Option<(u64, BTreeSet<LeaseId>)>,
}

impl ShardPlanner {
    pub(super) fn plan(
        &mut self,
        state_machine: &StateMachine,
        now: Instant,
    ) -> Vec<QuorumCommand> {
        self.seen.retain(|lease, _| state_machine.leases.contains_key(lease));
        let (mut commands, mut lively) = (Vec::new(), BTreeSet::new());
        for (&lease, terms) in &state_machine.leases {
            let seen = self.seen.entry(lease).or_insert((terms.renewed, now));
            if seen.0 != terms.renewed {
                *seen = (terms.renewed, now);
            }
            let (silence, length) = (now - seen.1, Duration::from_millis(terms.millis));
            if silence >= length {
                commands.push(QuorumCommand::Expire { lease, renewed: terms.renewed });
            } else if silence < length / 2 {
                lively.insert(lease);
            }
        }
        let situation = Some((state_machine.table.version, lively));
        if let Some((_, lively)) = situation.as_ref().filter(|_| situation != self.settled) {
            for (name, shards) in &state_machine.table.types {
                commands.extend(allocate_shards(state_machine, lively, name, shards));
            }
            self.settled = situation.filter(|_| commands.is_empty());
        }
        commands
    }
}

/// Grants the free shards of one type, and recalls those that are out of place.
fn allocate_shards(
    state_machine: &StateMachine,
    lively: &BTreeSet<LeaseId>,
    name: &str,
    shards: &TypeGrants,
) -> Vec<QuorumCommand> {
    let mut willing = Vec::from_iter(lively.iter().filter(|it| state_machine.offers(**it, name)));
    // Of the leases at one address, only the one that was renewed last can still be in use.
    willing.sort_by_key(|lease| state_machine.leases[lease].renewed);
    let at_address = |lease: &LeaseId| (&state_machine.table.holders[lease].address, *lease);
    let hosts = BTreeMap::from_iter(willing.into_iter().map(at_address));
    let ring = HashRing::new(hosts.keys().map(ToString::to_string), POINTS);
    let hosts = Vec::from_iter(hosts.into_values());

    let is_singleton = shards.grants.len() == 1;
    let (mut grants, mut fences) = (BTreeMap::<_, Vec<_>>::new(), BTreeSet::new());
    for (grant, shard) in shards.grants.iter().zip(0..) {
        let place = ring.owner(format!("{name}/{shard}").as_bytes()).map(|index| hosts[index]);
        match grant {
            None => place.into_iter().for_each(|it| grants.entry(it).or_default().push(shard)),
            Some(grant) if grant.recalled => {}
            Some(grant) => {
                let may_move = !is_singleton && hosts.contains(&grant.lease);
                let must_go = !state_machine.offers(grant.lease, name);
                if must_go || (may_move && place != Some(grant.lease)) {
                    fences.insert(grant.fence);
                }
            }
        }
    }
    let grant = |(lease, shards)| QuorumCommand::Grant { name: name.to_owned(), shards, lease };
    let recall = (!fences.is_empty()).then_some(QuorumCommand::Recall { fences });
    grants.into_iter().map(grant).chain(recall).collect()
}

#[cfg(test)]
mod tests {
    use super::super::state_machine::tests::renew;
    use super::*;

    /// Adds the holder `lease`, and returns the owners once all have let go of what was recalled.
    fn join(state_machine: &mut StateMachine, lease: LeaseId, shards: u16) -> Vec<LeaseId> {
        state_machine.apply(lease, renew(lease, "m", shards));
        for _ in 0..2 {
            let commands = ShardPlanner::default().plan(state_machine, Instant::now());
            commands.into_iter().for_each(|command| state_machine.apply(0, command));
            for grant in state_machine.table.clone().grants().filter(|grant| grant.recalled) {
                let fences = [grant.fence].into();
                state_machine.apply(0, QuorumCommand::Release { lease: grant.lease, fences });
            }
        }
        state_machine.table.grants().map(|grant| grant.lease).collect()
    }

    #[test]
    fn a_join_moves_its_share_of_shards_and_only_to_the_newcomer() {
        let mut state_machine = StateMachine::default();
        let before = (1..=3).map(|lease| join(&mut state_machine, lease, 256)).last().unwrap();
        let after = join(&mut state_machine, 4, 256);
        let moved = Vec::from_iter(before.iter().zip(&after).filter(|(old, new)| old != new));
        assert!((48..=80).contains(&moved.len()) && moved.iter().all(|(_, new)| **new == 4));
    }

    #[test]
    fn no_join_moves_a_singleton() {
        let mut state_machine = StateMachine::default();
        (1..=20).for_each(|lease| assert_eq!(join(&mut state_machine, lease, 1), [1]));
    }

    #[test]
    fn a_new_leader_waits_a_full_lease_from_the_last_renewal_that_it_saw() {
        let (mut state_machine, mut planner) = (StateMachine::default(), ShardPlanner::default());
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
