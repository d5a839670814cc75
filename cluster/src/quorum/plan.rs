//! What the leader proposes: which leases have run out, and where shards should go.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use airside_core::internal::Ring;
use tokio::time::Instant;

use super::register::{Command, Register};
use super::table::{LeaseId, Shards};

const POINTS: usize = 256;

/// One leader's memory. It starts empty, so a new leader waits a full lease before it ends one.
#[derive(Default)]
pub(super) struct Planner {
    /// The last renewal of each lease, and when this leader first saw it.
    seen: BTreeMap<LeaseId, (u64, Instant)>,
    /// The version of the table, and the leases that took shards, when it was last found in order.
    settled: Option<(u64, BTreeSet<LeaseId>)>,
}

impl Planner {
    pub(super) fn plan(&mut self, register: &Register, now: Instant) -> Vec<Command> {
        self.seen.retain(|lease, _| register.leases.contains_key(lease));
        let (mut commands, mut lively) = (Vec::new(), BTreeSet::new());
        for (&lease, terms) in &register.leases {
            let seen = self.seen.entry(lease).or_insert((terms.renewed, now));
            if seen.0 != terms.renewed {
                *seen = (terms.renewed, now);
            }
            let (silence, length) = (now - seen.1, Duration::from_millis(terms.millis));
            if silence >= length {
                commands.push(Command::Expire { lease, renewed: terms.renewed });
            } else if silence < length / 2 {
                lively.insert(lease);
            }
        }
        let situation = Some((register.table.version, lively));
        if let Some((_, lively)) = situation.as_ref().filter(|_| situation != self.settled) {
            for (name, shards) in &register.table.types {
                commands.extend(place(register, lively, name, shards));
            }
            self.settled = situation.filter(|_| commands.is_empty());
        }
        commands
    }
}

/// Grants the free shards of one type, and recalls those that are out of place.
fn place(
    register: &Register,
    lively: &BTreeSet<LeaseId>,
    name: &str,
    shards: &Shards,
) -> Vec<Command> {
    let mut willing = Vec::from_iter(lively.iter().filter(|it| register.offers(**it, name)));
    // Of the leases at one address, only the one that was renewed last can still be in use.
    willing.sort_by_key(|lease| register.leases[lease].renewed);
    let at_address = |lease: &LeaseId| (&register.table.holders[lease].address, *lease);
    let hosts = BTreeMap::from_iter(willing.into_iter().map(at_address));
    let ring = Ring::new(hosts.keys().map(ToString::to_string), POINTS);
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
                let must_go = !register.offers(grant.lease, name);
                if must_go || (may_move && place != Some(grant.lease)) {
                    fences.insert(grant.fence);
                }
            }
        }
    }
    let grant = |(lease, shards)| Command::Grant { name: name.to_owned(), shards, lease };
    let recall = (!fences.is_empty()).then_some(Command::Recall { fences });
    grants.into_iter().map(grant).chain(recall).collect()
}

#[cfg(test)]
mod tests {
    use super::super::register::tests::renew;
    use super::*;

    /// Adds the holder `lease`, and returns the owners once all have let go of what was recalled.
    fn join(register: &mut Register, lease: LeaseId, shards: u16) -> Vec<LeaseId> {
        register.apply(lease, renew(lease, "m", shards));
        for _ in 0..2 {
            let commands = Planner::default().plan(register, Instant::now());
            commands.into_iter().for_each(|command| register.apply(0, command));
            for grant in register.table.clone().grants().filter(|grant| grant.recalled) {
                let fences = [grant.fence].into();
                register.apply(0, Command::Release { lease: grant.lease, fences });
            }
        }
        register.table.grants().map(|grant| grant.lease).collect()
    }

    #[test]
    fn a_join_moves_its_share_of_shards_and_only_to_the_newcomer() {
        let mut register = Register::default();
        let before = (1..=3).map(|lease| join(&mut register, lease, 256)).last().unwrap();
        let after = join(&mut register, 4, 256);
        let moved = Vec::from_iter(before.iter().zip(&after).filter(|(old, new)| old != new));
        assert!((48..=80).contains(&moved.len()) && moved.iter().all(|(_, new)| **new == 4));
    }

    #[test]
    fn no_join_moves_a_singleton() {
        let mut register = Register::default();
        (1..=20).for_each(|lease| assert_eq!(join(&mut register, lease, 1), [1]));
    }

    #[test]
    fn a_new_leader_waits_a_full_lease_from_the_last_renewal_that_it_saw() {
        let (mut register, mut planner) = (Register::default(), Planner::default());
        join(&mut register, 1, 1);
        let began = Instant::now();
        let at = |millis| began + Duration::from_millis(millis);
        assert_eq!(planner.plan(&register, at(0)), []);
        assert_eq!(planner.plan(&register, at(4999)), []);
        register.apply(9, renew(1, "m", 1));
        assert_eq!(planner.plan(&register, at(5000)), []);
        assert_eq!(planner.plan(&register, at(10_000)), [Command::Expire { lease: 1, renewed: 9 }]);
    }
}
