//! The Skynet workload. Half of the root's children start on the second arbiter, and every other
//! actor starts on the arbiter of its parent.

use actix::prelude::*;
use workloads::skynet::{Parent, Subtree, measure};

struct Summer {
    subtree: Subtree,
    parent: Parent<Addr<Summer>>,
    /// Only the root has it.
    second_arbiter: Option<ArbiterHandle>,
}

struct Sum(u64);

impl Message for Sum {
    type Result = ();
}

impl Summer {
    fn finish(&self, sum: u64, ctx: &mut Context<Self>) {
        match &self.parent {
            Parent::Actor(parent) => parent.do_send(Sum(sum)),
            Parent::Benchmark(finish) => finish.send(sum).unwrap(),
        }
        ctx.stop();
    }
}

impl Actor for Summer {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        if let Some(number) = self.subtree.leaf() {
            return self.finish(number, ctx);
        }
        for (index, subtree) in self.subtree.children().enumerate() {
            let parent = Parent::Actor(ctx.address());
            let arbiter = self.second_arbiter.as_ref().filter(|_| index % 2 == 1);
            crate::start(arbiter, Self { subtree, parent, second_arbiter: None });
        }
    }
}

impl Handler<Sum> for Summer {
    type Result = ();

    fn handle(&mut self, Sum(sum): Sum, ctx: &mut Context<Self>) {
        if let Some(total) = self.subtree.add(sum) {
            self.finish(total, ctx);
        }
    }
}

pub async fn run(second_arbiter: Option<&ArbiterHandle>) {
    measure(async |subtree, parent| {
        Summer { subtree, parent, second_arbiter: second_arbiter.cloned() }.start();
    })
    .await;
}
