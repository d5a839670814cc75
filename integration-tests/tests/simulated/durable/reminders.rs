//! Reminders.

use airside::testkit::Simulation;
use tokio::time::sleep;

use super::cluster::*;
use super::scripted::Step::*;
use crate::harness::*;

#[test]
fn a_reminder_fires_on_time_wherever_its_entity_is_and_can_be_replaced_or_cancelled() {
    Simulation::run(0..3, async |sim| {
        let mut cluster = DurableCluster::without_hosts(&sim, one_voter()).await;
        cluster.props = cluster.props.with_idle_timeout(secs(2));
        let first = cluster.start_host(1).await;
        let steps = ["kept", "replaced", "cancelled"]
            .map(|name| remind(name, secs(20), [Push(1), RecordKey]));
        cluster.ask("a", steps).await.unwrap();
        let moving = async {
            cluster
                .ask("a", [remind("replaced", secs(30), [Push(2)]), Cancel("cancelled".into())])
                .await
                .unwrap();
            cluster.start_host(2).await;
            first.leave().await.unwrap();
        };
        tokio::join!(biased; moving, sleep(millis(19_980)));
        assert_eq!(cluster.outside.keys().len(), 0);
        sleep(millis(50)).await;
        assert_eq!(cluster.outside.keys().len(), 1);
        sleep(secs(60)).await;
        assert_eq!(cluster.numbers("a").await, [1, 2]);
    });
}

#[test]
fn a_reminder_whose_node_dies_inside_its_handler_fires_again_with_its_key_and_takes_effect_once() {
    Simulation::run(0..3, async |sim| {
        let cluster = DurableCluster::start(&sim, 2).await;
        let id = cluster.id_on(1).await;
        let firing = [RecordKey, Push(1), send("b", [Push(1)]), Sleep(1000)];
        cluster.ask(&id, [remind("r", secs(1), firing)]).await.unwrap();
        within(secs(2), "it fires", || cluster.outside.keys().len() == 1).await;
        sim.kill(&addr(1));
        sleep(secs(20)).await;
        let keys = cluster.outside.keys();
        assert!(keys.len() == 2 && keys[0] == keys[1], "{keys:?}");
        assert_eq!((cluster.numbers(&id).await, cluster.numbers("b").await), (vec![1], vec![1]));
    });
}

#[test]
fn a_reminder_that_repeats_each_minute_ticks_once_for_a_day_in_which_the_cluster_was_down() {
    Simulation::run([0], async |sim| {
        let cluster = DurableCluster::start(&sim, 1).await;
        cluster
            .ask("a", [RemindEvery("r".into(), 60_000, vec![Push(1), RecordKey])])
            .await
            .unwrap();
        sleep(secs(125)).await;
        sim.kill(&addr(0));
        sim.kill(&addr(1));
        let first_keys = cluster.outside.keys();
        assert!(first_keys.len() == 2 && first_keys[0] != first_keys[1], "{first_keys:?}");
        sleep(secs(24 * 3600)).await;

        let cluster = DurableCluster::start(&sim, 1).await;
        sleep(secs(30)).await;
        assert_eq!(cluster.numbers("a").await.len(), 3);
        sleep(secs(30)).await;
        assert_eq!(cluster.ask("a", [Cancel("r".into())]).await.unwrap().len(), 4);
        sleep(secs(130)).await;
        assert_eq!(cluster.numbers("a").await.len(), 4);
    });
}

#[test]
fn a_reminder_that_sets_itself_for_now_fires_each_time_and_one_that_is_cancelled_in_the_queue_never()
 {
    Simulation::run(0..3, async |sim| {
        let cluster = DurableCluster::start(&sim, 1).await;
        cluster.ask("a", [remind("count", millis(0), [CountDown(100)])]).await.unwrap();
        cluster.ask("b", [remind("r", millis(100), [Push(1)])]).await.unwrap();
        cluster.ask("b", [Sleep(1000), Cancel("r".into())]).await.unwrap();
        sleep(secs(2)).await;
        assert_eq!(cluster.numbers("a").await, Vec::from_iter((1..=100).rev()));
        assert_eq!(cluster.numbers("b").await, [0; 0]);
    });
}

/// Returns the bytes that a run allocates, in which `entities` set 10,000 reminders for the future
/// each, and their shards are then taken over so many times.
fn allocated_bytes(entities: usize, takeovers: usize) -> u64 {
    let run = async |sim: Simulation| {
        let cluster = DurableCluster::start(&sim, 1).await;
        let reminders = (0..10_000).map(|name| remind(&name.to_string(), secs(3600), [Push(9)]));
        let steps = Vec::from_iter(reminders);
        for id in 0..entities {
            cluster.ask(&id.to_string(), steps.clone()).await.unwrap();
        }
        for host in 1..=takeovers {
            cluster.ask("0", [remind("soon", secs(2), [RecordKey])]).await.unwrap();
            sim.kill(&addr(host));
            cluster.start_host(host + 1).await;
            within(secs(8), "the near reminder fires", || cluster.outside.keys().len() == host)
                .await;
        }
    };
    allocation_counter::measure(|| Simulation::run([0], run)).bytes_total
}

#[test]
fn the_memory_and_the_time_of_a_takeover_do_not_depend_on_the_reminders_in_the_future() {
    let of_takeover = |entities| allocated_bytes(entities, 2) - allocated_bytes(entities, 1);
    let (without, with) = (of_takeover(0), of_takeover(test_size(3, 100)));
    assert!(with < without * 5 / 4, "{with} bytes with reminders, and {without} without");
}
