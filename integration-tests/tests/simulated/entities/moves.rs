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

/// Numbered notes to entities, each of which gets one every 45 to 55 ms.
struct Traffic(Arc<AtomicBool>, JoinHandle<u64>);

impl Traffic {
    fn start(from: &Member, entities: usize) -> Self {
        let (is_done, entities) =
            (Arc::default(), Vec::from_iter((0..entities).map(|id| from.entity(id))));
        let (ending, mut random) =
            (Arc::<AtomicBool>::clone(&is_done), fastrand::Rng::with_seed(0));
        let sending = tokio::spawn(async move {
            let mut rounds = 0;
            while !ending.load(Relaxed) {
                entities
                    .iter()
                    .for_each(|entity| entity.tell(EntityCommand::Record(rounds)).unwrap());
                rounds += 1;
                sleep(millis(random.u64(45..=55))).await;
            }
            rounds
        });
        Self(is_done, sending)
    }

    /// Returns how many notes each entity was sent.
    async fn end(self) -> u64 {
        self.0.store(true, Relaxed);
        self.1.await.unwrap()
    }
}

#[test]
fn a_host_that_wakes_from_a_pause_starts_no_handler_and_its_late_write_is_refused() {
    Simulation::run(0..3, async |sim| {
        let log = EventLog::default();
        let props = log.props(EntityOptions { ticks: true, ..EntityOptions::default() });
        let client = start_cluster(&sim, (3, 4), &props).await.remove(0);
        let entities =
            Vec::from_iter((0..100).map(|id| client.entity(id)).chain([client.singleton.clone()]));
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
        assert_eq!((state.steps[&addr(3)], &state.writes[..]), (steps, &[false; 101][..]));
        assert_eq!((state.recorded.len(), state.violations.len()), (0, 0));
    });
}

#[test]
fn scaling_out_and_in_overlaps_nothing_though_the_leader_is_killed_during_a_move() {
    Simulation::run([0], async |sim| {
        let (log, count) = (EventLog::default(), test_size(2_000, 10_000));
        let props = log.props(EntityOptions { stop_duration: secs(1), ..EntityOptions::default() });
        let mut members = start_cluster(&sim, (0, 3), &props).await;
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
        let nodes = async || {
            BTreeSet::from_iter(client.locate_all(count).await.into_iter().map(|it| it.node))
        };
        assert_eq!(Vec::from_iter(nodes().await), addresses(0..6));

        for member in &members[3..] {
            member.node.leave().await.unwrap();
        }
        assert_eq!(Vec::from_iter(nodes().await), addresses(0..3));
        traffic.end().await;
        log.assert_no_overlap();
    });
}

#[test]
fn a_singleton_follows_hosts_that_leave_together_within_two_seconds_and_stays_on_a_join() {
    Simulation::run(0..5, async |sim| {
        let log = EventLog::default();
        let props =
            log.props(EntityOptions { ticks: true, stop_duration: millis(300), has_child: false });
        let members = start_cluster(&sim, (3, 8), &props).await;
        let singleton = &members[0].singleton;
        let host = index_of(&locate(singleton).await.unwrap().node);
        let leavers = Vec::from_iter((3..8).filter(|it| *it != host).take(2).chain([host]));
        let mut leaving = Vec::new();
        for node in leavers.iter().map(|index| members[*index].node.clone()) {
            leaving.push(tokio::spawn(async move { node.leave().await.unwrap() }));
            sleep(millis(45)).await;
        }
        let moved = timeout(secs(2), locate(singleton)).await.unwrap().unwrap();
        assert!(!leavers.contains(&index_of(&moved.node)));
        join_all(leaving).await.into_iter().for_each(Result::unwrap);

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
        let mut members = start_cluster(&sim, (0, 3), &props).await;
        let traffic = Traffic::start(&members[0], 30);
        for round in 0..10 {
            let index = 1 + round % 3;
            let leaver = members.get(index).map(|member| member.node.leave());
            join_all(leaver).await.into_iter().for_each(Result::unwrap);
            let member = Member::start(&sim, index, Some(&props)).await;
            members.splice(index..members.len().min(index + 1), [member]);
            sleep(secs(2)).await;
        }
        let sent = Vec::from_iter(0..traffic.end().await);
        members[0].locate_all(30).await;
        let state = log.lock();
        assert!(
            state.recorded.len() == 30 && state.recorded.values().all(|recorded| *recorded == sent)
        );
        assert_eq!(state.violations.first(), None);
        assert!(state.instances > 100, "only {} instances", state.instances);
    });
}

#[test]
fn the_shards_of_a_node_killed_during_its_hand_off_return_when_its_lease_ends() {
    Simulation::run(0..3, async |sim| {
        let log = EventLog::default();
        let props = log.props(EntityOptions { stop_duration: secs(8), ..EntityOptions::default() });
        let members = start_cluster(&sim, (3, 5), &props).await;
        members[0].locate_all(50).await;
        let leaver = members[3].node.clone();
        sim.spawn_on(&addr(3), async move { drop(leaver.leave().await) });
        sleep(secs(1)).await;
        sim.kill(&addr(3));
        let killed = Instant::now();
        assert!(members[0].locate_all(50).await.iter().all(|instance| instance.node == addr(4)));
        assert!((millis(3900)..millis(5500)).contains(&killed.elapsed()), "{:?}", killed.elapsed());
        log.assert_no_overlap();
    });
}

#[test]
fn a_type_that_only_a_new_node_knows_is_placed_there_alone() {
    Simulation::run([0], async |sim| {
        let props = EventLog::default().props(EntityOptions::default());
        let members = start_cluster(&sim, (0, 3), &props).await;
        let node = Member::start(&sim, 3, Some(&props)).await.node;
        node.entities("novel", props).unwrap();
        let novel = members[0].node.remote_entities("novel").unwrap();
        let asking =
            (0..300).map(|id| novel.get(&id.to_string())).map(async |it| locate(&it).await);
        let instances = timeout(secs(5), join_all(asking)).await.unwrap();
        assert!(instances.into_iter().all(|instance| instance.unwrap().node == addr(3)));
    });
}

#[test]
fn the_minority_of_a_partition_ends_its_entities_and_says_why_it_cannot_send() {
    Simulation::run([0], async |sim| {
        let log = EventLog::default();
        let props = log.props(EntityOptions { ticks: true, ..EntityOptions::default() });
        let members = start_cluster(&sim, (0, 3), &props).await;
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
fn an_entity_that_will_not_stop_is_aborted_at_the_hand_off_timeout_and_so_is_its_child() {
    Simulation::run(0..2, async |sim| {
        let (log, has_child) = (EventLog::default(), sim.seed() == 1);
        let props = log.props(EntityOptions { stop_duration: LONG, has_child, ticks: false });
        let members = start_cluster(&sim, (3, 4), &props).await;
        members[0].locate_all(50).await;
        Member::start(&sim, 4, Some(&props)).await;
        sleep(secs(1)).await;
        let instances = timeout(secs(9), members[0].locate_all(50)).await.unwrap();
        assert!(instances.iter().any(|instance| instance.node == addr(4)));
        sleep(LONG).await;
        log.assert_no_overlap();
    });
}
