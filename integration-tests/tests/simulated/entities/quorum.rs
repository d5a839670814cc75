//! Bootstrapping a quorum, losing its leader, and replacing its voters.

use airside::testkit::Simulation;
use airside::{Config, Node};
use tokio::time::{sleep, timeout};

use super::entity_cluster::*;
use super::event_log::{EntityOptions, EventLog};
use crate::harness::*;
use crate::logs::{assert_logged, take_warnings};

fn have_no_leader(members: &[Member]) -> bool {
    members.iter().all(|member| member.leader().is_none())
}

#[test]
fn partitioned_voters_do_not_bootstrap_until_all_are_connected() {
    take_warnings();
    Simulation::run(0..3, async |sim| {
        let log = EventLog::default();
        let mut members = Vec::new();
        let props = log.props(EntityOptions::default());
        sim.partition(&[addr(0)], &addresses(1..3));
        for index in 0..3 {
            members.push(Member::start(&sim, index, Some(&props)).await);
        }
        sleep(secs(30)).await;
        assert!(have_no_leader(&members));
        assert_eq!(log.lock().instances, 0);
        sim.heal();
        for member in &members {
            timeout(secs(10), locate(&member.singleton)).await.unwrap().unwrap();
        }
        assert_eq!(log.lock().instances, 1);
    });
    let warnings = take_warnings().concat();
    assert!(
        warnings.contains("founding needs every voter, and no voter answers at [10.0.0.1:2551]")
    );
}

#[test]
fn a_voter_with_a_different_voter_list_prevents_bootstrap_and_is_named_in_a_warning() {
    for other_voters in [vec![0, 1, 3], vec![0]] {
        take_warnings();
        Simulation::run([0], async |sim| {
            let log = EventLog::default();
            let props = log.props(EntityOptions::default());
            let config =
                with_voters(other_voters.clone()).with_list("airside.cluster.seeds", [addr(1)]);
            let mut members = vec![Member::start_with(&sim, 0, config, Some(&props)).await];
            for index in 1..4 {
                members.push(Member::start(&sim, index, Some(&props)).await);
            }
            sleep(secs(30)).await;
            assert!(have_no_leader(&members));
            assert_eq!(log.lock().instances, 0);
            sim.kill(&addr(0));
            let corrected = Member::start(&sim, 0, Some(&props)).await;
            timeout(secs(10), locate(&corrected.singleton)).await.unwrap().unwrap();
        });
        assert!(take_warnings().concat().contains("10.0.0.1:2551 has the voters [10.0.0.1:2551"));
    }
}

#[test]
fn a_voter_with_an_empty_disk_waits_during_a_partition_and_then_votes_again() {
    Simulation::run(0..3, async |sim| {
        let log = EventLog::default();
        let props = log.props(EntityOptions { ticks: true, ..EntityOptions::default() });
        let mut members = start_cluster(&sim, 0, 3, &props).await;
        // Seed 0 waits until the Raft log is compacted, so that a wiped voter needs a snapshot.
        if sim.seed() == 0 {
            fill_log_until_compacted(&sim, with_voters(0..3)).await;
        }
        // The quorum survives the loss of each voter only if the previous one votes again.
        for index in 0..3 {
            sim.kill(&addr(index));
            sim.wipe_disk(&addr(index));
            sim.partition(&[addr(index)], &addresses(0..3));
            members[index] = Member::start(&sim, index, Some(&props)).await;
            sleep(secs(12)).await;
            assert_eq!(members[index].leader(), None);
            timeout(secs(1), members[(index + 1) % 3].locate_all(20)).await.unwrap();
            sim.heal();
            sleep(secs(10)).await;
        }
        members[0].locate_all(20).await;
        log.assert_no_overlap();
        if sim.seed() == 0 {
            assert_logged(&["installed a snapshot from the leader"]);
        }
    });
}

#[test]
fn two_of_three_voters_with_empty_disks_do_not_bootstrap_a_second_quorum() {
    take_warnings();
    Simulation::run([0], async |sim| {
        let props = EventLog::default().props(EntityOptions::default());
        let mut members = start_cluster(&sim, 0, 3, &props).await;
        for index in 0..2 {
            sim.kill(&addr(index));
        }
        for (index, member) in members.iter_mut().enumerate().take(2) {
            sim.wipe_disk(&addr(index));
            *member = Member::start(&sim, index, Some(&props)).await;
        }
        sleep(secs(30)).await;
        assert!(have_no_leader(&members));
    });
    assert!(take_warnings().concat().contains("airside recover"));
}

#[test]
fn a_new_voter_list_moves_the_quorum_once_all_its_nodes_have_that_list() {
    Simulation::run([0], async |sim| {
        let log = EventLog::default();
        let props = log.props(EntityOptions { ticks: true, ..EntityOptions::default() });
        let mut members: Vec<Member> = Vec::new();
        for list in [vec![0], vec![0, 1, 2], vec![1, 2, 3], vec![2, 3, 4]] {
            for member in members.drain(..) {
                member.node.leave().await.unwrap();
            }
            for &index in &list {
                let config = with_voters(list.clone());
                members.push(Member::start_with(&sim, index, config, Some(&props)).await);
            }
            sleep(secs(10)).await;
            timeout(secs(1), members[0].locate_all(20)).await.unwrap();
        }
        log.assert_no_overlap();
    });
}

#[test]
fn entities_of_a_killed_or_paused_node_answer_within_ten_seconds_and_no_other_entity_moves() {
    Simulation::run(0..12, async |sim| {
        let log = EventLog::default();
        let props = log.props(EntityOptions { ticks: true, ..EntityOptions::default() });
        let members = start_cluster(&sim, 0, 3, &props).await;
        sleep(millis(97 * sim.seed())).await;
        let victim = (members[0].leader().unwrap() + usize::from(sim.seed() % 3 == 0)) % 3;
        let client = &members[(victim + 1) % 3];
        let before = client.locate_all(30).await;
        if sim.seed() % 2 == 0 {
            sim.kill(&addr(victim))
        } else {
            sim.pause(&addr(victim))
        }
        let asking = (0..30).map(async |id| locate_with_retries(&client.entity(id)).await);
        timeout(secs(8), futures_util::future::join_all(asking)).await.unwrap();
        for (old, new) in before.iter().zip(client.locate_all(30).await) {
            assert_eq!(*old == new, old.node != addr(victim));
        }
    });
}

#[test]
fn a_voter_that_was_partitioned_does_not_depose_the_leader() {
    Simulation::run(0..3, async |sim| {
        let members =
            start_cluster(&sim, 0, 3, &EventLog::default().props(EntityOptions::default())).await;
        let leader = members[0].leader().unwrap();
        sim.partition(&[addr((leader + 1) % 3)], &addresses(0..3));
        sleep(secs(20)).await;
        sim.heal();
        for _ in 0..200 {
            sleep(millis(50)).await;
            assert_eq!(members[leader].leader(), Some(leader));
        }
    });
}

#[test]
fn a_leader_that_is_deposed_while_a_call_waits_does_not_answer_as_the_leader() {
    Simulation::run(0..3, async |sim| {
        let members =
            start_cluster(&sim, 0, 4, &EventLog::default().props(EntityOptions::default())).await;
        sleep(millis(97 * sim.seed())).await;
        let host = &members[3];
        let old = members[3].leader().unwrap();
        sim.partition(&[addr(old)], &addresses([(old + 1) % 3, (old + 2) % 3]));
        let mut named = Vec::new();
        for _ in 0..4000 {
            sleep(millis(1)).await;
            named.push(host.leader());
        }
        named.dedup();
        let new = members[(old + 1) % 3].leader().filter(|new| *new != old).unwrap();
        assert_eq!(named, [Some(old), None, Some(new)]);
    });
}

#[test]
fn registering_entities_without_voters_fails_and_names_the_missing_setting() {
    Simulation::run([0], async |sim| {
        let node = sim.start(&addr(0), Node::builder(Config::default())).await.unwrap();
        let error =
            node.entities("a", EventLog::default().props(EntityOptions::default())).unwrap_err();
        assert!(error.to_string().contains("airside.cluster.voters"), "{error}");
    });
}

#[test]
fn a_quorum_shrinks_to_one_voter_and_moves_to_another_by_rolling_restarts() {
    Simulation::run(0..3, async |sim| {
        let log = EventLog::default();
        let props = log.props(EntityOptions { ticks: true, ..EntityOptions::default() });
        let mut members = start_cluster(&sim, 0, 4, &props).await;
        for voter in [0, 3] {
            for (index, member) in members.iter_mut().enumerate() {
                member.node.leave().await.unwrap();
                let config =
                    with_voters([voter]).with_list("airside.cluster.seeds", addresses(0..4));
                *member = Member::start_with(&sim, index, config, Some(&props)).await;
                sleep(secs(3)).await;
            }
            sleep(secs(10)).await;
            members[1].locate_all(20).await;
            assert!(members.iter().all(|member| member.leader() == Some(voter)));
        }
        for index in 0..3 {
            sim.kill(&addr(index));
        }
        sleep(secs(6)).await;
        timeout(secs(1), members[3].locate_all(20)).await.unwrap();
        log.assert_no_overlap();
    });
}

#[test]
fn a_leader_that_was_partitioned_until_the_log_was_compacted_can_lead_again() {
    Simulation::run([0], async |sim| {
        let members =
            start_cluster(&sim, 0, 3, &EventLog::default().props(EntityOptions::default())).await;
        let first = members[0].leader().unwrap();
        sim.partition(&[addr(first)], &addresses(0..3));
        fill_log_until_compacted(&sim, with_voters(0..3)).await;
        for _ in 0..20 {
            sim.heal();
            sleep(secs(10)).await;
            let leader = members[first].leader().unwrap();
            if leader == first {
                members[first].locate_all(20).await;
                assert_logged(&["installed a snapshot from the leader"]);
                return;
            }
            // Force another election.
            sim.partition(&[addr(leader)], &addresses(0..3));
            sleep(secs(3)).await;
        }
        panic!("the first leader was never elected again");
    });
}

#[test]
fn three_of_five_elect_a_leader_though_the_old_one_still_reaches_one_of_them() {
    Simulation::run(0..2, async |sim| {
        let mut members = Vec::new();
        for index in 0..5 {
            members.push(Member::start_with(&sim, index, with_voters(0..5), None).await);
        }
        within(secs(5), "there is a leader", || members[0].leader().is_some()).await;
        let old = members[0].leader().unwrap();
        let [kept, one, other, dead] = [1, 2, 3, 4].map(|offset| (old + offset) % 5);
        sim.kill(&addr(dead));
        sim.partition(&[addr(old)], &addresses([one, other]));
        let is_replaced = || members[kept].leader().is_some_and(|leader| leader != old);
        within(secs(10), "there is a new leader", is_replaced).await;
    });
}
