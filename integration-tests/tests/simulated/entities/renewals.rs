//! The conditions under which a leader confirms a renewal without a commit.

use std::time::Duration;

use airside::testkit::{Conditions, Simulation};
use tokio::time::{sleep, timeout};

use super::entity_cluster::*;
use super::event_log::{EntityOptions, EventLog};
use crate::harness::*;
use crate::logs::{assert_logged, take_log, take_warnings};

/// The only node that hosts entities. It is not a voter.
const HOST: usize = 3;

/// Starts a cluster whose host can reach no voter but the leader, and returns the leader's index.
async fn start_with_host_near_leader(sim: &Simulation, log: &EventLog) -> usize {
    let props = log.props(EntityOptions { ticks: true, ..EntityOptions::default() });
    let members = start_cluster(sim, HOST, HOST + 1, &props).await;
    members[HOST].locate_all(20).await;
    let leader = members[HOST].leader().unwrap();
    sim.partition(&[addr(HOST)], &other_voters(leader));
    // The seeds cover a whole renew interval.
    sleep(secs(3) + millis(250 * sim.seed())).await;
    leader
}

fn other_voters(voter: usize) -> Vec<String> {
    addresses([(voter + 1) % 3, (voter + 2) % 3])
}

/// Asserts that the host's entities end as they must if no renewal is confirmed from now on.
async fn assert_no_more_renewals(log: &EventLog) {
    let steps = || log.lock().steps[&addr(HOST)];
    let at_first = steps();
    sleep(millis(4510)).await;
    let at_lease_end = steps();
    sleep(secs(3)).await;
    assert!(at_lease_end > at_first, "the entities were running");
    assert_eq!(steps(), at_lease_end, "a renewal was confirmed");
}

#[test]
fn a_leader_confirms_no_renewal_that_arrives_after_it_has_lost_its_majority() {
    Simulation::run(0..4, async |sim| {
        let log = EventLog::default();
        let leader = start_with_host_near_leader(&sim, &log).await;
        sim.partition(&[addr(leader)], &other_voters(leader));
        assert_no_more_renewals(&log).await;
    });
}

#[test]
fn a_new_leader_confirms_no_renewal_until_it_has_committed_an_entry() {
    Simulation::run(0..2, async |sim| {
        let log = EventLog::default();
        let props = log.props(EntityOptions { ticks: true, ..EntityOptions::default() });
        let members = start_cluster(&sim, HOST, HOST + 1, &props).await;
        members[HOST].locate_all(20).await;
        sleep(secs(1)).await;
        let old = members[HOST].leader().unwrap();
        set_disk_latency(&sim, 0..3, millis(150));
        sim.kill(&addr(old));
        // The disks hang after the election, and before the new leader's first commit.
        let hang_disks = async {
            let is_replaced = || members[HOST].leader().is_some_and(|leader| leader != old);
            within(secs(3), "there is a new leader", is_replaced).await;
            set_disk_latency(&sim, 0..3, Duration::MAX);
        };
        tokio::join!(biased; hang_disks, assert_no_more_renewals(&log));
    });
}

#[test]
fn a_restarted_leader_confirms_no_renewal_until_it_has_committed_a_new_entry() {
    Simulation::run(0..4, async |sim| {
        let log = EventLog::default();
        let leader = start_with_host_near_leader(&sim, &log).await;
        sim.kill(&addr(leader));
        // The leader resumes its old term, but is slow to add an entry.
        sim.set_disk_latency(&addr(leader), millis(2000));
        Member::start(&sim, leader, None).await;
        assert_no_more_renewals(&log).await;
    });
}

#[test]
fn a_leader_confirms_no_lease_whose_expiry_it_has_proposed() {
    Simulation::run(0..2, async |sim| {
        let log = EventLog::default();
        let props = log.props(EntityOptions::default());
        let members = start_cluster(&sim, HOST, HOST, &props).await;
        let leader = addr(members[0].leader().unwrap());

        // The host's lease is committed and is granted shards, but the host never hears of it. So
        // the host goes on asking for that lease.
        take_log();
        set_disk_latency(&sim, 0..3, millis(100));
        let writes = sim.disk_writes(&leader);
        let host = Member::start(&sim, HOST, Some(&props)).await;
        within(secs(5), "the lease is proposed", || sim.disk_writes(&leader) > writes).await;
        sim.partition(&[addr(HOST)], &addresses(0..3));
        sleep(secs(2)).await;
        set_disk_latency(&sim, 0..3, Duration::MAX);
        sleep(secs(4)).await;
        assert_logged(&["proposes to grant the shard", "proposing to expire a lease"]);

        // The expiry can be committed at any moment, so the shards must not be used.
        sim.heal();
        within(secs(10), "the host finds the leader", || host.leader().is_some()).await;
        assert!(timeout(secs(5), locate(&host.singleton)).await.is_err());
        assert_eq!(log.lock().instances, 0);

        set_disk_latency(&sim, 0..3, millis(1));
        timeout(secs(5), locate(&host.singleton)).await.unwrap().unwrap();
    });
}

#[test]
fn an_idle_cluster_writes_to_no_disk() {
    Simulation::run([0], async |sim| {
        let props = EventLog::default().props(EntityOptions::default());
        let members = start_cluster(&sim, 0, 5, &props).await;
        let before = members[0].locate_all(20).await;
        let writes = || (0..5).map(|index| sim.disk_writes(&addr(index))).sum::<u64>();
        let written = writes();
        sleep(secs(60)).await;
        assert!(written > 0);
        assert_eq!(writes(), written);
        assert_eq!(members[0].locate_all(20).await, before);
    });
}

#[test]
fn no_surviving_host_loses_its_lease_when_the_leader_is_killed() {
    for (voters, sync_millis) in [(3, 10), (5, 10), (3, 250), (5, 250)] {
        Simulation::run(0..test_size(4, 100), async |sim| {
            sim.set_conditions(Conditions::default().with_delay(millis(10)));
            let props = EventLog::default().props(EntityOptions::default());
            let mut members = Vec::new();
            for index in 0..5 {
                members.push(
                    Member::start_with(&sim, index, with_voters(0..voters), Some(&props)).await,
                );
            }
            sleep(secs(5) + millis(263 * sim.seed() % 1000)).await;
            set_disk_latency(&sim, 0..voters, millis(sync_millis));
            let leader = members[0].leader().unwrap();
            let client = &members[(leader + 1) % 5];
            let before = client.locate_all(30).await;
            take_warnings();
            sim.kill(&addr(leader));
            sleep(secs(12)).await;
            let warnings = take_warnings().concat();
            assert!(!warnings.contains("not renewed"), "{voters} voters, {sync_millis} ms");
            let after = timeout(secs(1), client.locate_all(30)).await.unwrap();
            for (old, new) in before.iter().zip(after) {
                assert_eq!(*old == new, old.node != addr(leader));
            }
        });
    }
}
