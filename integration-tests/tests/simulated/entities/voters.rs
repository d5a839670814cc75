//! Changing the voters in any order, and running them with a small `max-message-size`.

use airside::testkit::Simulation;
use tokio::time::{sleep, timeout};

use super::entity_cluster::*;
use super::event_log::{EntityOptions, EventLog};
use crate::harness::*;
use crate::logs::{assert_logged, take_warnings};

#[test]
fn voters_can_be_added_in_any_order_without_ending_an_entity() {
    const HOST: usize = 5;
    for (old_count, order) in
        [(3, [0, 1, 2, 3, 4]), (3, [3, 4, 2, 1, 0]), (3, [1, 3, 0, 2, 4]), (1, [0, 1, 2, 3, 4])]
    {
        Simulation::run([0], async |sim| {
            let props = EventLog::default().props(EntityOptions::default());
            for index in 0..old_count {
                Member::start_with(&sim, index, with_voters(0..old_count), None).await;
            }
            sleep(secs(3)).await;
            let host = Member::start_with(&sim, HOST, with_voters(0..5), Some(&props)).await;
            let before = host.locate_all(20).await;
            for index in order {
                if index < old_count {
                    sim.kill(&addr(index));
                }
                Member::start_with(&sim, index, with_voters(0..5), None).await;
                sleep(secs(6)).await;
                assert!(host.leader().is_some(), "after {index} in {order:?}");
            }
            // The quorum survives this only if the new voters vote.
            sim.kill(&addr(0));
            sim.kill(&addr(1));
            sleep(secs(8)).await;
            assert_eq!(host.locate_all(20).await, before, "{order:?}");
        });
    }
}

#[test]
fn tables_batches_and_snapshots_pass_a_small_max_message_size() {
    Simulation::run([0], async |sim| {
        let config = with_voters(0..3).with("airside.remote.max-message-size", "16KiB");
        let props = EventLog::default().props(EntityOptions::default());
        for index in 0..3 {
            Member::start_with(&sim, index, config.clone(), None).await;
        }
        take_warnings();
        let host = Member::start_with(&sim, 3, config.clone(), Some(&props)).await;
        // Each type adds about 10 KiB to the table.
        let types =
            ["a", "b", "c", "d"].map(|name| host.node.entities(name, props.clone()).unwrap());
        let before = timeout(secs(10), locate(&types[3].get("x"))).await.unwrap().unwrap();
        assert!(!take_warnings().concat().contains("max-message-size"));

        sim.kill(&addr(0));
        fill_log_until_compacted(&sim, config.clone()).await;
        Member::start_with(&sim, 0, config.clone(), None).await;
        sleep(secs(10)).await;
        assert_logged(&["installed a snapshot from the leader"]);

        // This singleton is granted only if the voter 0 has caught up.
        sim.kill(&addr(1));
        let late = host.node.singleton("late", props.clone()).unwrap();
        timeout(secs(10), locate(&late)).await.unwrap().unwrap();
        assert_eq!(locate(&types[3].get("x")).await.unwrap(), before);
    });
}

#[test]
fn a_host_keeps_its_lease_when_the_new_leader_is_not_in_its_list() {
    Simulation::run(0..4, async |sim| {
        let props = EventLog::default().props(EntityOptions::default());
        let leader = start_cluster(&sim, 3, 3, &props).await[0].leader().unwrap();
        let host = Member::start_with(&sim, 3, with_voters([leader]), Some(&props)).await;
        let before = host.locate_all(20).await;
        sim.kill(&addr(leader));
        sleep(secs(10)).await;
        assert_eq!(host.locate_all(20).await, before);
    });
}

#[test]
fn a_large_hand_off_keeps_the_lease_with_the_smallest_max_message_size() {
    Simulation::run([0], async |sim| {
        let config = with_voters([0]).with("airside.remote.max-message-size", "1KiB");
        let props = EventLog::default().props(EntityOptions::default());
        Member::start_with(&sim, 0, config.clone(), None).await;
        let first = Member::start_with(&sim, 1, config.clone(), Some(&props)).await;
        let before = locate(&first.singleton).await.unwrap();
        Member::start_with(&sim, 2, config, Some(&props)).await;
        sleep(secs(10)).await;
        assert_eq!(locate(&first.singleton).await.unwrap(), before);
        assert!(first.locate_all(20).await.iter().any(|instance| instance.node == addr(2)));
    });
}
