//! Shards that move, because nodes come, go, crash or freeze.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use airside::ErrorKind;
use airside::testkit::Simulation;
use futures_util::future::join_all;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};

use super::entity_cluster::*;
use super::event_log::{EntityCommand, EntityOptions, EventLog};
use crate::harness::*;

/// A task that sends each entity the next number every 45 to 55 ms.
struct Traffic {
    is_done: Arc<AtomicBool>,
    task: JoinHandle<u64>,
}

impl Traffic {
    fn start(from: &Member, entity_count: usize) -> Self {
        let is_done = Arc::new(AtomicBool::new(false));
        let entities: Vec<_> = (0..entity_count).map(|id| from.entity(id)).collect();
        let task_is_done = is_done.clone();
        let mut random = fastrand::Rng::with_seed(0);
        let task = tokio::spawn(async move {
            let mut rounds = 0;
            while !task_is_done.load(Relaxed) {
                for entity in &entities {
                    entity.tell(EntityCommand::Record(rounds)).unwrap();
                }
                rounds += 1;
                sleep(millis(random.u64(45..=55))).await;
            }
            rounds
        });
        Self { is_done, task }
    }

    /// Stops the task, and returns how many numbers it sent to each entity.
    async fn end(self) -> u64 {
        self.is_done.store(true, Relaxed);
        self.task.await.unwrap()
    }
}

#[test]
fn a_host_that_wakes_from_a_pause_starts_no_handler_and_its_late_write_is_refused() {
    Simulation::run(0..3, async |sim| {
        let log = EventLog::default();
        let props = log.props(EntityOptions { ticks: true, ..EntityOptions::default() });
        let client = start_cluster(&sim, 3, 4, &props).await.remove(0);
        let entities: Vec<_> =
            (0..100).map(|id| client.entity(id)).chain([client.singleton.clone()]).collect();
        let before = join_all(entities.iter().map(locate_with_retries)).await;
        for entity in &entities {
            entity.tell(EntityCommand::Write(secs(15))).unwrap();
            entity.tell(EntityCommand::Record(1)).unwrap();
        }
        sleep(millis(50)).await;
        sim.pause(&addr(3));
        let steps = log.lock().steps[&addr(3)];

        Member::start(&sim, 4, Some(&props)).await;
        let after =
            timeout(secs(10), join_all(entities.iter().map(locate_with_retries))).await.unwrap();
        assert!(before.iter().zip(after).all(|(old, new)| new.fence > old.fence));
        sleep(secs(14)).await;
        sim.resume(&addr(3));
        sleep(secs(5)).await;
        let state = log.lock();
        assert_eq!(state.steps[&addr(3)], steps);
        assert_eq!(&state.writes[..], &[false; 101][..]);
        assert_eq!(state.recorded.len(), 0);
        assert_eq!(state.violations.len(), 0);
    });
}

#[test]
fn no_instances_overlap_when_scaling_out_and_in_even_if_the_leader_is_killed_during_a_hand_off() {
    Simulation::run([0], async |sim| {
        let log = EventLog::default();
        let count = test_size(2_000, 10_000);
        let props = log.props(EntityOptions { stop_duration: secs(1), ..EntityOptions::default() });
        let mut members = start_cluster(&sim, 0, 3, &props).await;
        let client = Member::start(&sim, 9, None).await;
        client.locate_all(count).await;
        let traffic = Traffic::start(&client, 20);
        for index in 3..6 {
            members.push(Member::start(&sim, index, Some(&props)).await);
        }
        sleep(millis(500)).await;
        let leader = client.leader().unwrap();
        sim.kill(&addr(leader));
        sleep(secs(10)).await;
        members[leader] = Member::start(&sim, leader, Some(&props)).await;
        sleep(secs(5)).await;
        let hosts = async || {
            let instances = client.locate_all(count).await;
            let hosts: BTreeSet<_> = instances.into_iter().map(|instance| instance.node).collect();
            hosts.into_iter().collect::<Vec<_>>()
        };
        assert_eq!(hosts().await, addresses(0..6));

        for member in &members[3..] {
            member.node.leave().await.unwrap();
        }
        assert_eq!(hosts().await, addresses(0..3));
        traffic.end().await;
        log.assert_no_overlap();
    });
}

#[test]
fn a_singleton_moves_within_two_seconds_when_several_hosts_leave_and_stays_when_nodes_join() {
    Simulation::run(0..5, async |sim| {
        let log = EventLog::default();
        let props =
            log.props(EntityOptions { ticks: true, stop_duration: millis(300), has_child: false });
        let members = start_cluster(&sim, 3, 8, &props).await;
        let singleton = &members[0].singleton;
        let host = index_of(&locate(singleton).await.unwrap().node);
        let leavers: Vec<_> = (3..8).filter(|index| *index != host).take(2).chain([host]).collect();
        let mut leaving = Vec::new();
        for node in leavers.iter().map(|index| members[*index].node.clone()) {
            leaving.push(tokio::spawn(async move { node.leave().await.unwrap() }));
            sleep(millis(45)).await;
        }
        let moved = timeout(secs(2), locate(singleton)).await.unwrap().unwrap();
        assert!(!leavers.contains(&index_of(&moved.node)));
        for outcome in join_all(leaving).await {
            outcome.unwrap();
        }

        for index in 8..12 {
            Member::start(&sim, index, Some(&props)).await;
        }
        sleep(secs(5)).await;
        assert_eq!(locate(singleton).await.unwrap(), moved);
        log.assert_no_overlap();
    });
}

#[test]
fn joins_leaves_and_passivation_lose_and_reorder_nothing() {
    Simulation::run(0..3, async |sim| {
        let log = EventLog::default();
        let props =
            log.props(EntityOptions { stop_duration: millis(5), ..EntityOptions::default() });
        let props = props.with_idle_timeout(millis(40 + 5 * sim.seed()));
        let mut members = start_cluster(&sim, 0, 3, &props).await;
        let traffic = Traffic::start(&members[0], 30);
        for round in 0..10 {
            let index = 1 + round % 3;
            if let Some(member) = members.get(index) {
                member.node.leave().await.unwrap();
            }
            let member = Member::start(&sim, index, Some(&props)).await;
            if index < members.len() {
                members[index] = member;
            } else {
                members.push(member);
            }
            sleep(secs(2)).await;
        }
        let sent = Vec::from_iter(0..traffic.end().await);
        members[0].locate_all(30).await;
        let state = log.lock();
        assert_eq!(state.recorded.len(), 30);
        assert!(state.recorded.values().all(|recorded| *recorded == sent));
        assert_eq!(state.violations.first(), None);
        assert!(state.instances > 100, "only {} instances", state.instances);
    });
}

#[test]
fn the_shards_of_a_node_killed_during_its_hand_off_move_when_its_lease_expires() {
    Simulation::run(0..3, async |sim| {
        let log = EventLog::default();
        let props = log.props(EntityOptions { stop_duration: secs(8), ..EntityOptions::default() });
        let members = start_cluster(&sim, 3, 5, &props).await;
        members[0].locate_all(50).await;
        let leaver = members[3].node.clone();
        sim.spawn_on(&addr(3), async move {
            let _ = leaver.leave().await;
        });
        sleep(secs(1)).await;
        sim.kill(&addr(3));
        let killed = Instant::now();
        assert!(members[0].locate_all(50).await.iter().all(|instance| instance.node == addr(4)));
        assert!((millis(3900)..millis(5500)).contains(&killed.elapsed()), "{:?}", killed.elapsed());
        log.assert_no_overlap();
    });
}

#[test]
fn an_entity_type_that_only_a_new_node_hosts_runs_only_on_that_node() {
    Simulation::run([0], async |sim| {
        let props = EventLog::default().props(EntityOptions::default());
        let members = start_cluster(&sim, 0, 3, &props).await;
        let node = Member::start(&sim, 3, Some(&props)).await.node;
        node.entities("novel", props).unwrap();
        let novel = members[0].node.remote_entities("novel").unwrap();
        let asking =
            (0..300).map(|id| novel.get(&id.to_string())).map(async |entity| locate(&entity).await);
        let instances = timeout(secs(5), join_all(asking)).await.unwrap();
        assert!(instances.into_iter().all(|instance| instance.unwrap().node == addr(3)));
    });
}

#[test]
fn the_minority_of_a_partition_stops_its_entities_and_reports_why_it_cannot_send() {
    Simulation::run([0], async |sim| {
        let log = EventLog::default();
        let props = log.props(EntityOptions { ticks: true, ..EntityOptions::default() });
        let members = start_cluster(&sim, 0, 3, &props).await;
        members[0].locate_all(50).await;
        sim.partition(&[addr(0)], &addresses(1..3));
        sleep(secs(8)).await;
        let steps = log.lock().steps[&addr(0)];
        assert!(members[1].locate_all(50).await.iter().all(|instance| instance.node != addr(0)));

        let error = locate(&members[0].entity(0)).await.unwrap_err();
        assert_eq!((error.kind(), error.maybe_delivered()), (ErrorKind::Unreachable, false));
        assert!(error.to_string().contains("no leader"), "{error}");
        assert_eq!(log.lock().steps[&addr(0)], steps);
        sim.heal();
        sleep(secs(8)).await;
        assert!(members[0].locate_all(50).await.iter().any(|instance| instance.node == addr(0)));
        log.assert_no_overlap();
    });
}

#[test]
fn an_entity_that_does_not_stop_is_aborted_with_its_child_at_the_hand_off_timeout() {
    Simulation::run(0..2, async |sim| {
        let log = EventLog::default();
        let has_child = sim.seed() == 1;
        let props = log.props(EntityOptions { stop_duration: LONG, has_child, ticks: false });
        let members = start_cluster(&sim, 3, 4, &props).await;
        members[0].locate_all(50).await;
        Member::start(&sim, 4, Some(&props)).await;
        sleep(secs(1)).await;
        let instances = timeout(secs(9), members[0].locate_all(50)).await.unwrap();
        assert!(instances.iter().any(|instance| instance.node == addr(4)));
        sleep(LONG).await;
        log.assert_no_overlap();
    });
}
