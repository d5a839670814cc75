//! The Skynet workload, with actors that have no name and no supervisor.

use kameo::actor::{ActorRef, Spawn};
use kameo::error::Infallible;
use kameo::message::{Context, Message};
use kameo::{Actor, mailbox};
use workloads::skynet::{Parent, Subtree, measure};

struct Summer {
    subtree: Subtree,
    parent: Parent<ActorRef<Summer>>,
}

impl Summer {
    /// The actor stops when no ref to it is left, which is when its children have stopped.
    fn start(subtree: Subtree, parent: Parent<ActorRef<Self>>) {
        Self::spawn_with_mailbox(Self { subtree, parent }, mailbox::unbounded());
    }

    fn finish(&self, sum: u64) {
        match &self.parent {
            Parent::Actor(parent) => assert!(parent.tell(sum).try_send().is_ok()),
            Parent::Benchmark(finish) => finish.send(sum).unwrap(),
        }
    }
}

impl Actor for Summer {
    type Args = Self;
    type Error = Infallible;

    async fn on_start(summer: Self, myself: ActorRef<Self>) -> Result<Self, Infallible> {
        match summer.subtree.leaf() {
            Some(number) => summer.finish(number),
            None => {
                for child in summer.subtree.children() {
                    Self::start(child, Parent::Actor(myself.clone()));
                }
            }
        }
        Ok(summer)
    }
}

impl Message<u64> for Summer {
    type Reply = ();

    async fn handle(&mut self, sum: u64, _: &mut Context<Self, ()>) {
        if let Some(total) = self.subtree.add(sum) {
            self.finish(total);
        }
    }
}

pub async fn run() {
    measure(async |subtree, parent| Summer::start(subtree, parent)).await;
}
