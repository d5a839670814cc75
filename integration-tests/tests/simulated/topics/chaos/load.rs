//! The publisher, the subscribers and the presences of one node.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use airside::testkit::Simulation;
use airside::{Change, Node, ServiceKey};
use tokio::time::{Instant, sleep, timeout_at};

use super::journal::{Journal, Numbered, Run, TOPICS};
use crate::harness::millis;
use crate::scripted_actor::{Command, ScriptedActor};

pub(super) const WORKERS: ServiceKey<Command> = ServiceKey::new("workers");

#[derive(Clone)]
struct Load {
    node: Node,
    run: Run,
    journal: Arc<Journal>,
    random: fastrand::Rng,
}

pub(super) fn start_load(sim: &Simulation, node: &Node, journal: &Arc<Journal>) {
    let run = journal.begin_run(node.address());
    let random = fastrand::Rng::with_seed(sim.seed() << 8 | run as u64);
    let load = Load { node: node.clone(), run, journal: journal.clone(), random };
    let worker = node.system().spawn("worker", ScriptedActor::props()).unwrap();
    node.register(&WORKERS, &worker).unwrap();
    sim.spawn_on(node.address(), load.clone().publish());
    sim.spawn_on(node.address(), load.clone().subscribe(0, 10_000_000));
    sim.spawn_on(node.address(), load.clone().subscribe(1, 1500));
    sim.spawn_on(node.address(), load.clone().come_and_go());
    sim.spawn_on(node.address(), load.watch_presence());
}

impl Load {
    async fn publish(mut self) {
        while !self.journal.is_stopped() {
            let topic = self.random.usize(..TOPICS.len());
            let publish = |message| self.node.topic(TOPICS[topic]).publish(message).is_ok();
            self.journal.publish(self.run, topic, publish);
            sleep(millis(self.random.u64(..40))).await;
        }
    }

    /// Subscribes again and again, each time for between half of `longest_ms` and all of it.
    async fn subscribe(mut self, topic: usize, longest_ms: u64) {
        let handle = self.node.topic::<Numbered>(TOPICS[topic]);
        while let Ok(mut subscription) = handle.subscribe().await {
            let record = self.journal.subscribed(self.run, topic);
            let end = Instant::now() + millis(self.random.u64(longest_ms / 2..longest_ms));
            while let Ok(Some(item)) = timeout_at(end, subscription.next()).await {
                self.journal.received(record, item);
            }
            drop(subscription);
            self.journal.unsubscribed(record);
            sleep(millis(self.random.u64(..60))).await;
        }
    }

    async fn come_and_go(mut self) {
        let room = self.node.presence::<()>("room");
        let mut guards = BTreeMap::new();
        while !self.journal.is_stopped() {
            let name = format!("{}.{}", self.run, self.random.u8(..5));
            if guards.remove(&name).is_none() {
                let Ok(guard) = room.join(&name, ()).await else { return };
                guards.insert(name, guard);
            }
            self.journal.set_present(self.run, guards.keys().cloned().collect());
            sleep(millis(self.random.u64(..500))).await;
        }
        std::future::pending().await
    }

    async fn watch_presence(self) {
        let mut changes = self.node.presence::<()>("room").changes();
        let mut present = Vec::new();
        while let Some(change) = changes.next().await {
            match change {
                Change::Snapshot(all) => present = all,
                Change::Added(one) => present.push(one),
                Change::Removed(one) => {
                    present.remove(present.iter().position(|it| *it == one).unwrap());
                }
            }
            let names: BTreeSet<_> = present.iter().map(|one| one.name().to_owned()).collect();
            self.journal.set_seen_present(self.run, names);
        }
    }
}
