//! Events and projections.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use airside::testkit::{Simulation, StoreConditions};
use airside::{Failure, Node, Projection, ProjectionRef, StoredEvent};
use futures_util::future::join_all;
use tokio::time::sleep;

use super::cluster::*;
use super::scripted::Step::*;
use super::scripted::{Outside, Scripted};
use crate::harness::*;
use crate::logs::{assert_logged, take_log};

/// The event on which the projection fails while the outside is down.
const POISON: u32 = 1_000_000;

type EventsById = BTreeMap<String, Vec<u32>>;

/// Collects every entity's events. Version 2 doubles them, and version 3 accepts trimmed events.
pub(super) struct AllEvents<const VERSION: u32 = 1>(Arc<Outside>);

impl<const VERSION: u32> Projection for AllEvents<VERSION> {
    const NAME: &'static str = "all-events";
    const VERSION: u32 = VERSION;
    const SKIPS_TRIMMED_EVENTS: bool = VERSION == 3;
    type Source = Scripted;
    type View = EventsById;

    async fn apply(
        &mut self,
        stored: StoredEvent<u32>,
        view: &mut EventsById,
    ) -> Result<(), Failure> {
        view.entry(stored.id).or_default().push(stored.event * if VERSION == 2 { 2 } else { 1 });
        if stored.event == POISON && self.0.is_down.load(Relaxed) {
            return Err("the outside is down".into());
        }
        self.0.view.lock().unwrap().insert((stored.shard, stored.number));
        Ok(())
    }

    async fn reset(&mut self) -> Result<(), Failure> {
        self.0.view.lock().unwrap().clear();
        Ok(())
    }
}

async fn start_version<const VERSION: u32>(
    cluster: &DurableCluster,
    index: usize,
) -> (Node, ProjectionRef<AllEvents<VERSION>>) {
    let node =
        cluster.sim.start(&addr(10 + index), Node::builder(cluster.config.clone())).await.unwrap();
    let outside = cluster.outside.clone();
    let projection = node.projection(move || AllEvents(outside.clone())).unwrap();
    (node, projection)
}

/// Starts a node that runs only the projection.
pub(super) async fn start(cluster: &DurableCluster, index: usize) -> ProjectionRef<AllEvents> {
    start_version(cluster, index).await.1
}

fn numbered(ids: u32, events: u32) -> EventsById {
    (0..ids).map(|id| (id.to_string(), Vec::from_iter(0..events))).collect()
}

/// Has each of `ids` entities emit the numbers below `events`, one after another.
async fn emit(cluster: &DurableCluster, ids: u32, events: u32) {
    let emitting = (0..ids).map(async |id| {
        for number in 0..events {
            let (id, key) = (id.to_string(), number.to_string());
            while cluster.ask_once(&id, &key, [Sleep(200), Emit(number)]).await.is_err() {}
        }
    });
    join_all(emitting).await;
}

#[test]
fn a_projection_reads_every_event_while_commits_are_delayed_and_others_are_rolled_back() {
    Simulation::run(0..5, async |sim| {
        let config = one_voter().with("airside.durable.timeout", "1s");
        let cluster = DurableCluster::start_with(&sim, config, 3).await;
        let events = start(&cluster, 0).await;
        let faulty = StoreConditions::default().with_latency(millis(1), millis(200));
        sim.set_store_conditions(faulty.with_failures(0.3).with_late_calls(0.3, secs(3)));
        emit(&cluster, 10, 15).await;
        sim.set_store_conditions(StoreConditions::default());
        sleep(secs(12)).await;
        assert_eq!(events.view(LONG).await.unwrap(), numbered(10, 15));
    });
}

#[test]
fn the_view_equals_a_replay_after_its_node_was_killed_again_and_again() {
    Simulation::run(0..3, async |sim| {
        let cluster = DurableCluster::start(&sim, 2).await;
        sim.set_store_conditions(StoreConditions::default().with_latency(millis(1), millis(100)));
        let killing = async {
            for round in 0..5 {
                start(&cluster, 0).await.view(LONG).await.unwrap();
                sleep(millis(1000 + 137 * round)).await;
                sim.kill(&addr(10));
            }
        };
        tokio::join!(biased; emit(&cluster, 20, 100), killing);
        let events = start(&cluster, 0).await;
        sleep(secs(12)).await;
        assert_eq!(events.view(LONG).await.unwrap(), numbered(20, 100));

        sim.set_store_conditions(latency(secs(1)));
        events.rebuild(LONG).await.unwrap();
        assert_ne!(events.view(LONG).await.unwrap(), numbered(20, 100));
        sleep(secs(60)).await;
        assert_eq!(events.view(LONG).await.unwrap(), numbered(20, 100));
    });
}

#[test]
fn a_projection_is_nudged_writes_nothing_when_idle_and_waits_at_an_event_that_fails() {
    Simulation::run([0], async |sim| {
        let config = one_voter().with("airside.durable.poll-interval", "10s");
        let cluster = DurableCluster::without_hosts(&sim, config).await;
        let outside = cluster.outside.clone();
        let events = cluster
            .start_host(1)
            .await
            .projection(move || AllEvents::<1>(outside.clone()))
            .unwrap();
        sleep(secs(3)).await;
        cluster.ask("a", [Emit(1)]).await.unwrap();
        sleep(millis(50)).await;
        assert_eq!(events.view(LONG).await.unwrap()["a"], [1]);
        let commits = sim.store_commits();
        sleep(secs(60)).await;
        assert_eq!(sim.store_commits(), commits);

        take_log();
        cluster.outside.is_down.store(true, Relaxed);
        cluster.ask("a", [Emit(2), Emit(POISON), Emit(3)]).await.unwrap();
        sleep(secs(30)).await;
        assert_eq!(events.view(LONG).await.unwrap()["a"], [1, 2]);
        assert_logged(&["event 3 of shard"]);
        cluster.outside.is_down.store(false, Relaxed);
        sleep(secs(11)).await;
        assert_eq!(events.view(LONG).await.unwrap()["a"], [1, 2, POISON, 3]);
    });
}

#[test]
fn a_higher_version_rebuilds_the_view_and_a_lower_one_leaves_it_alone() {
    Simulation::run([0], async |sim| {
        let cluster = DurableCluster::start(&sim, 1).await;
        cluster.ask("a", [Emit(1), Emit(2)]).await.unwrap();
        let (node, events) = start_version::<1>(&cluster, 0).await;
        sleep(secs(5)).await;
        assert_eq!(events.view(LONG).await.unwrap()["a"], [1, 2]);
        node.leave().await.unwrap();
        let (node, events) = start_version::<2>(&cluster, 1).await;
        sleep(secs(5)).await;
        assert_eq!(events.view(LONG).await.unwrap()["a"], [2, 4]);
        node.leave().await.unwrap();
        let error = start(&cluster, 2).await.view(LONG).await.unwrap_err();
        assert!(error.to_string().contains("reads versions up to 1"), "{error}");
    });
}

#[test]
fn old_events_are_trimmed_only_after_every_projection_has_read_them() {
    Simulation::run([0], async |sim| {
        let mut cluster = DurableCluster::without_hosts(&sim, one_voter()).await;
        cluster.props = cluster.props.with_event_retention(secs(60));
        cluster.start_host(1).await;
        let (node, events) = start_version::<1>(&cluster, 0).await;
        events.view(LONG).await.unwrap();
        node.leave().await.unwrap();
        cluster.ask("a", [Emit(1), Emit(2)]).await.unwrap();
        sleep(secs(100)).await;

        let (node, events) = start_version::<1>(&cluster, 1).await;
        cluster.ask("a", [Emit(3)]).await.unwrap();
        sleep(secs(25)).await;
        let refused = events.rebuild(LONG).await.unwrap_err();
        assert!(refused.to_string().contains("have been trimmed"), "{refused}");
        assert_eq!(events.view(LONG).await.unwrap()["a"], [1, 2, 3]);
        node.leave().await.unwrap();

        let (_, events) = start_version::<3>(&cluster, 2).await;
        sleep(secs(5)).await;
        assert_eq!(events.view(LONG).await.unwrap()["a"], [3]);
    });
}

#[test]
fn a_view_outside_the_store_is_whole_in_the_end_whenever_a_rebuild_is_cut_short() {
    Simulation::run(0..8, async |sim| {
        let cluster = DurableCluster::start_with(
            &sim,
            one_voter().with("airside.durable.poll-interval", "100ms"),
            1,
        )
        .await;
        let events = start(&cluster, 0).await;
        emit(&cluster, 3, 2).await;
        sleep(secs(1)).await;
        sim.set_store_conditions(latency(millis(100)));
        let crashing = async {
            sleep(millis(50 + 100 * sim.seed())).await;
            sim.set_store_conditions(outage());
            sleep(secs(1)).await;
            sim.kill(&addr(10));
        };
        let _ = tokio::join!(biased; events.rebuild(secs(1)), crashing);
        sim.set_store_conditions(StoreConditions::default());
        start(&cluster, 0).await;
        sleep(secs(10)).await;
        assert_eq!(cluster.outside.view.lock().unwrap().len(), 6);
    });
}
