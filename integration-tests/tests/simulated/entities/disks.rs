//! Voters whose disks are slow, hang or fail.

use std::time::Duration;

use airside::testkit::Simulation;
use tokio::time::{sleep, timeout};

use super::entity_cluster::*;
use super::event_log::{EntityOptions, EventLog};
use crate::harness::*;
use crate::logs::take_warnings;

/// Makes every member offer another singleton, which the voters have to write down.
fn cause_writes(members: &[Member], name: &str) {
    let props = EventLog::default().props(EntityOptions::default());
    for member in members {
        member.node.singleton(name, props.clone()).unwrap();
    }
}

#[test]
fn no_entity_ends_and_the_leader_stays_however_slow_all_disks_are() {
    for latency in [millis(200), secs(1), secs(4), Duration::MAX] {
        Simulation::run([0], async |sim| {
            let props = EventLog::default().props(EntityOptions::default());
            let members = start_cluster(&sim, 0, 4, &props).await;
            let before = members[0].locate_all(20).await;
            let leader = members[0].leader();
            take_warnings();
            set_disk_latency(&sim, 0..3, latency);
            cause_writes(&members, "late");
            for _ in 0..30 {
                sleep(secs(1)).await;
                assert_eq!(members[3].leader(), leader, "{latency:?}");
            }
            assert_eq!(members[0].locate_all(20).await, before, "{latency:?}");
            assert!(take_warnings().concat().contains("slow disk"), "{latency:?}");

            // Once the disks are fast again, the voters stop measuring them.
            set_disk_latency(&sim, 0..3, millis(1));
            sleep(secs(15)).await;
            let writes = || (0..3).map(|index| sim.disk_writes(&addr(index))).sum::<u64>();
            let written = writes();
            sleep(secs(15)).await;
            assert_eq!(writes(), written, "{latency:?}");
        });
    }
}

#[test]
fn a_leader_with_a_slow_disk_gives_way_and_no_entity_ends() {
    for latency in [millis(400), Duration::MAX] {
        Simulation::run(0..3, async |sim| {
            let props = EventLog::default().props(EntityOptions::default());
            let members = start_cluster(&sim, 0, 4, &props).await;
            let before = members[0].locate_all(20).await;
            let old = members[0].leader().unwrap();
            take_warnings();
            sim.set_disk_latency(&addr(old), latency);
            cause_writes(&members, "late");
            sleep(secs(15)).await;
            assert!(members.iter().all(|member| member.leader().is_some_and(|new| new != old)));
            assert_eq!(members[0].locate_all(20).await, before);
            let warning = format!("the voter at {} has a slow disk", addr(old));
            assert!(take_warnings().concat().contains(&warning));
        });
    }
}

#[test]
fn voters_with_syncs_of_a_second_still_elect_a_leader() {
    Simulation::run(0..3, async |sim| {
        let props = EventLog::default().props(EntityOptions::default());
        let members = start_cluster(&sim, 0, 4, &props).await;
        let old = members[0].leader().unwrap();
        set_disk_latency(&sim, 0..3, secs(1));
        sim.kill(&addr(old));
        sleep(secs(50)).await;
        timeout(secs(1), members[3].locate_all(20)).await.unwrap();
    });
}

#[test]
fn each_voter_rejoins_after_its_writes_have_failed_and_no_entity_ends() {
    Simulation::run(0..3, async |sim| {
        let props = EventLog::default().props(EntityOptions::default());
        let members = start_cluster(&sim, 0, 4, &props).await;
        let before = members[3].locate_all(20).await;
        // The singleton of each round is granted only if the previous round's voter has rejoined.
        for index in [0, 1, 2, 0] {
            take_warnings();
            let writes = sim.disk_writes(&addr(index));
            sim.fail_disk(&addr(index), true);
            let name = format!("after-{writes}-on-{index}");
            let singleton = members[3].node.singleton(&name, props.clone()).unwrap();
            timeout(secs(5), locate(&singleton)).await.unwrap().unwrap();
            sleep(secs(10)).await;
            let warnings = take_warnings().concat();
            assert!(warnings.contains("ERROR") && !warnings.contains("recover"), "{warnings}");
            // A leader does not repeat a warning, and the voter 0 fails twice.
            if index != 0 {
                let warning = format!("the voter at {} has a failed store", addr(index));
                assert!(warnings.contains(&warning), "{warnings}");
            }
            assert!(sim.disk_writes(&addr(index)) - writes < 10, "the voter backs off");
            sim.fail_disk(&addr(index), false);
            sleep(secs(4)).await;
        }
        assert_eq!(members[3].locate_all(20).await, before);
    });
}

#[test]
fn a_quorum_whose_disks_all_fail_for_a_while_recovers_by_itself() {
    Simulation::run(0..3, async |sim| {
        let log = EventLog::default();
        let props = log.props(EntityOptions { ticks: true, ..EntityOptions::default() });
        let members = start_cluster(&sim, 0, 4, &props).await;
        members[3].locate_all(20).await;
        take_warnings();
        for index in 0..3 {
            sim.fail_disk(&addr(index), true);
        }
        cause_writes(&members, "late");
        sleep(secs(20)).await;
        let warnings = take_warnings().concat();
        assert!(warnings.contains("cannot write to their disks") && !warnings.contains("recover"));
        for index in 0..3 {
            sim.fail_disk(&addr(index), false);
        }
        sleep(secs(12)).await;
        timeout(secs(1), members[3].locate_all(20)).await.unwrap();
        log.assert_no_overlap();
    });
}
