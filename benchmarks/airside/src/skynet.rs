//! The Skynet workload. Each actor is a named and supervised child of its parent.

use airside::{Actor, ActorRef, Context, Failure, Props};
use workloads::skynet::{CHILDREN, Parent, Subtree, measure};

const NAMES: [&str; CHILDREN as usize] = ["0", "1", "2", "3", "4", "5", "6", "7", "8", "9"];

struct Summer {
    subtree: Subtree,
    parent: Parent<ActorRef<u64>>,
}

impl Summer {
    fn props(subtree: Subtree, parent: Parent<ActorRef<u64>>) -> Props<Self> {
        Props::new(move || Self { subtree, parent: parent.clone() })
    }

    fn finish(&self, sum: u64, ctx: &Context<Self>) -> Result<(), Failure> {
        match &self.parent {
            Parent::Actor(parent) => parent.tell(sum)?,
            Parent::Benchmark(finish) => finish.send(sum)?,
        }
        ctx.stop();
        Ok(())
    }
}

impl Actor for Summer {
    type Message = u64;

    async fn started(&mut self, ctx: &mut Context<Self>) -> Result<(), Failure> {
        if let Some(number) = self.subtree.leaf() {
            return self.finish(number, ctx);
        }
        for (name, child) in NAMES.into_iter().zip(self.subtree.children()) {
            ctx.spawn(name, Self::props(child, Parent::Actor(ctx.myself())))?;
        }
        Ok(())
    }

    async fn handle(&mut self, sum: u64, ctx: &mut Context<Self>) -> Result<(), Failure> {
        match self.subtree.add(sum) {
            Some(total) => self.finish(total, ctx),
            None => Ok(()),
        }
    }
}

pub async fn run() -> Result<(), Failure> {
    let system = crate::local::system()?;
    measure(async |subtree, parent| {
        system.spawn("root", Summer::props(subtree, parent)).unwrap();
    })
    .await;
    Ok(())
}
