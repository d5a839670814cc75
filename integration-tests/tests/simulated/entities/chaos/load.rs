//! What each node does during the faults: it hosts entities and a singleton, and asks them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use airside::testkit::Simulation;
use airside::{ActorRef, Entities, Node, Props};
use tokio::time::sleep;

use super::entity::{Request, StashingEntity};
use super::history::History;
use crate::entities::entity_cluster::with_voters;
use crate::harness::*;

/// An entity that hangs holds up the move of its shard for `hand-off-timeout`. This is longer.
pub(super) const ASK_TIMEOUT: Duration = Duration::from_secs(20);
const ENTITIES: usize = 16;

#[derive(Clone)]
pub(super) struct LoadedNode {
    pub(super) node: Node,
    pub(super) entities: Entities<Request>,
    singleton: ActorRef<Request>,
    /// A node that leaves waits only briefly for the answers to its own asks, so they do not count.
    is_leaving: Arc<AtomicBool>,
}

impl LoadedNode {
    /// Starts the node and its load. The first three nodes are the voters.
    pub(super) async fn start(sim: &Simulation, index: usize, history: &History) -> Self {
        let node = sim.start(&addr(index), Node::builder(with_voters(0..3))).await.unwrap();
        let sink = Props::from_fn((), |(), _: String| {});
        node.expose(&node.system().spawn("sink", sink).unwrap());
        let loaded = Self {
            entities: node.entities("entities", StashingEntity::props(history)).unwrap(),
            singleton: node.singleton("singleton", StashingEntity::props(history)).unwrap(),
            is_leaving: Arc::default(),
            node,
        };
        sim.spawn_on(&addr(index), loaded.clone().keep_asking(sim.clone(), history.clone()));
        loaded
    }

    pub(super) async fn leave(&self) {
        self.is_leaving.store(true, Relaxed);
        // The error says that an entity which hangs was aborted.
        let _ = self.node.leave().await;
    }

    async fn keep_asking(self, sim: Simulation, history: History) {
        let seed = sim.seed() ^ self.node.members()[0].incarnation();
        let mut random = fastrand::Rng::with_seed(seed);
        while !history.is_load_stopped() && !self.is_leaving.load(Relaxed) {
            let target = match random.usize(..=ENTITIES) {
                ENTITIES => self.singleton.clone(),
                id => self.entities.get(&id.to_string()),
            };
            let uses_pipe = random.bool();
            let duration = millis(random.u64(..if uses_pipe { 600 } else { 200 }));
            let request = if uses_pipe { Request::WorkInPipe } else { Request::Work };
            let pending = history.begin_ask();
            let sender = self.clone();
            sim.spawn_on(self.node.address(), async move {
                let outcome = target.ask(|reply| request(duration, reply), ASK_TIMEOUT).await;
                if !sender.is_leaving.load(Relaxed) {
                    pending.finish(sender.node.address(), outcome);
                }
            });
            sleep(millis(400)).await;
        }
    }
}
