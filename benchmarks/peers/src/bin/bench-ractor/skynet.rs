//! The Skynet workload, with actors that have no name and no supervisor.

use ractor::{Actor, ActorRef, ActorRuntime};
use workloads::skynet::{Parent, Subtree, measure};

use crate::Outcome;

struct Summer(Parent<ActorRef<u64>>);

impl Summer {
    /// Spawns the actor without waiting until it has started.
    fn start(subtree: Subtree, parent: Parent<ActorRef<u64>>) {
        ActorRuntime::spawn_instant(None, Self(parent), subtree).unwrap();
    }

    fn finish(&self, sum: u64, myself: &ActorRef<u64>) -> Outcome<()> {
        match &self.0 {
            Parent::Actor(parent) => parent.cast(sum)?,
            Parent::Benchmark(finish) => finish.send(sum)?,
        }
        myself.stop(None);
        Ok(())
    }
}

impl Actor for Summer {
    type Msg = u64;
    type State = Subtree;
    type Arguments = Subtree;

    async fn pre_start(&self, myself: ActorRef<u64>, subtree: Subtree) -> Outcome<Subtree> {
        match subtree.leaf() {
            Some(number) => self.finish(number, &myself)?,
            None => {
                subtree.children().for_each(|it| Self::start(it, Parent::Actor(myself.clone())));
            }
        }
        Ok(subtree)
    }

    async fn handle(&self, myself: ActorRef<u64>, sum: u64, subtree: &mut Subtree) -> Outcome<()> {
        match subtree.add(sum) {
            Some(total) => self.finish(total, &myself),
            None => Ok(()),
        }
    }
}

pub async fn run() {
    measure(async |subtree, parent| Summer::start(subtree, parent)).await;
}
