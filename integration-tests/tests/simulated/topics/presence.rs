//! Who is present, and the changes to that.

use airside::testkit::{Conditions, Simulation};
use airside::{Change, Changes, Node, Present, TopicErrorKind};
use futures_util::FutureExt;
use futures_util::future::try_join_all;
use tokio::time::{Instant, sleep};

use crate::harness::*;

async fn names(node: &Node) -> Vec<String> {
    let list = node.presence::<()>("room").list().await.unwrap();
    list.iter().map(|one| one.name().to_owned()).collect()
}

/// Waits for the next change, and describes it.
async fn next<D>(changes: &mut Changes<Present<D>>) -> String {
    match changes.next().await.unwrap() {
        Change::Snapshot(all) => format!("={}", all.len()),
        Change::Added(one) => format!("+{}", one.name()),
        Change::Removed(one) => format!("-{}", one.name()),
    }
}

#[test]
fn every_node_lists_a_name_with_its_details_from_the_join_until_the_guard_is_dropped() {
    Simulation::run(0..2, async |sim| {
        let nodes = cluster(&sim, 3).await;
        sim.set_conditions(Conditions::default().with_delay(millis(30)));
        let mut changes = nodes[0].presence::<String>("room").changes();
        assert_eq!(next(&mut changes).await, "=0");
        let room = nodes[1].presence::<String>("room");
        let mut ann = room.join("ann", "away".into()).await.unwrap();
        for node in &nodes {
            let [one] = &node.presence::<String>("room").list().await.unwrap()[..] else {
                panic!()
            };
            assert_eq!((one.name(), one.node()), ("ann", &*addr(1)));
            assert_eq!(one.details().unwrap(), "away");
        }
        let as_numbers = nodes[0].presence::<u8>("room").list().await.unwrap();
        assert_eq!(as_numbers[0].details().unwrap_err().kind(), TopicErrorKind::WrongType);

        drop(std::mem::replace(&mut ann, room.join("ann", "back".into()).await.unwrap()));
        drop(ann);
        for expected in ["+ann", "+ann", "-ann", "-ann"] {
            assert_eq!(next(&mut changes).await, expected);
        }
    });
}

#[test]
fn a_restarted_node_loses_its_old_entries_and_never_reports_a_false_empty_room() {
    // The first node is the only seed, so it must wait to be found. The second dials it.
    for restarted in [0, 1] {
        Simulation::run(0..3, async |sim| {
            let nodes = cluster(&sim, 3).await;
            sim.set_conditions(Conditions::default().with_delay(millis(50)));
            let _ann = nodes[restarted].presence("room").join("ann", ()).await.unwrap();
            let _bob = nodes[2].presence("room").join("bob", ()).await.unwrap();
            sim.kill(&addr(restarted));
            sleep(millis(700 * sim.seed())).await;
            let again = start(&sim, restarted).await;
            assert_eq!(names(&again).await, ["bob"]);
            assert_eq!(names(&nodes[2]).await, ["bob"]);
        });
    }
}

#[test]
fn the_names_of_a_node_go_at_once_when_it_leaves_and_within_ten_seconds_when_it_crashes() {
    Simulation::run(0..3, async |sim| {
        let nodes = cluster(&sim, 3).await;
        let _ann = nodes[1].presence("room").join("ann", ()).await.unwrap();
        let _bob = nodes[2].presence("room").join("bob", ()).await.unwrap();
        let mut changes = nodes[0].presence::<()>("room").changes();
        assert_eq!(next(&mut changes).await, "=2");
        nodes[1].leave().await.unwrap();
        assert_eq!(names(&nodes[0]).await, ["bob"]);
        let killed_at = Instant::now();
        sim.kill(&addr(2));
        assert_eq!([next(&mut changes).await, next(&mut changes).await], ["-ann", "-bob"]);
        assert!(killed_at.elapsed() < secs(7), "{:?}", killed_at.elapsed());
    });
}

#[test]
fn a_short_cut_changes_nothing_and_after_a_long_one_the_lists_converge() {
    Simulation::run(0..3, async |sim| {
        let nodes = cluster(&sim, 2).await;
        let room = nodes[1].presence("room");
        let ann = room.join("ann", ()).await.unwrap();
        let _bob = room.join("bob", ()).await.unwrap();
        let mut changes = nodes[0].presence::<()>("room").changes();
        assert_eq!(next(&mut changes).await, "=2");
        partition_for(&sim, secs(3)).await;
        sleep(secs(10)).await;
        assert!(changes.next().now_or_never().is_none());

        sim.partition(&[addr(0)], &[addr(1)]);
        sleep(secs(20)).await;
        assert!(names(&nodes[0]).await.is_empty());
        drop(ann);
        let _cy = room.join("cy", ()).await.unwrap();
        sim.heal();
        sleep(secs(10)).await;
        assert_eq!(names(&nodes[0]).await, ["bob", "cy"]);
    });
}

#[test]
fn a_reader_that_falls_behind_gets_a_new_snapshot_and_a_newcomer_gets_a_large_one_whole() {
    Simulation::run([0], async |sim| {
        let config = config().with("airside.cluster.topics.buffer", "100");
        let node = sim.start(&addr(0), builder(config)).await.unwrap();
        let room = node.presence::<String>("room");
        let mut changes = room.changes();
        assert_eq!(next(&mut changes).await, "=0");
        let joins = (0..5000).map(|_| room.join("ann", "x".repeat(1000)));
        let _guards = try_join_all(joins).await.unwrap();
        assert_eq!(next(&mut changes).await, "=5000");

        sim.set_conditions(Conditions::default().with_bandwidth(400_000));
        // The snapshot takes longer than a node waits for seeds that do not answer.
        assert_eq!(names(&start(&sim, 1).await).await.len(), 5000);
    });
}

#[test]
fn a_node_that_reaches_its_seed_late_still_waits_for_the_other_members() {
    Simulation::run(0..2, async |sim| {
        let nodes = cluster(&sim, 2).await;
        let _ann = nodes[1].presence("room").join("ann", ()).await.unwrap();
        sim.set_conditions(Conditions::default().with_delay(millis(50)));
        sim.partition(&[addr(2)], &addresses(0..2));
        let late = start(&sim, 2).await;
        let (names, ()) = tokio::join!(biased; names(&late), async {
            sleep(secs(4)).await;
            sim.heal();
        });
        assert_eq!(names, ["ann"]);
    });
}
