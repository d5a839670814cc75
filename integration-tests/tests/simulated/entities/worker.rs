//! An entity that stashes, answers from pipes and hangs, and a cluster to host it.

use std::future::pending;
use std::time::Duration;

use airside::testkit::Simulation;
use airside::{
    Actor, ActorRef, AskError, Context, Entities, EntityProps, Failure, Node, Props, RemoteMessage,
    ReplyTo, StopReason,
};
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use super::entity_cluster::with_voters;
use crate::harness::*;

/// A message for a [`Worker`].
#[derive(Serialize, Deserialize)]
pub(crate) enum Work {
    Loaded,
    /// Replies with the node's address. The text only makes the message larger.
    Get(String, ReplyTo<String>),
    /// Replies with the node's address from a pipe, after this delay.
    GetLater(Duration, ReplyTo<String>),
    /// Does the same as `Get`, after it has blocked the handler for this long.
    GetSlowly(Duration, String, ReplyTo<String>),
    /// Asks the given entity, and replies with the outcome as text.
    Ask(ActorRef<Work>, ReplyTo<String>),
    /// Blocks the handler for this long.
    Sleep(Duration),
    /// Starts a timer.
    After(Duration),
    /// Remembers the number. With a `ReplyTo`, it also replies with how many it remembers.
    Push(u32, Option<ReplyTo<usize>>),
    Numbers(ReplyTo<Vec<u32>>),
    /// Stops the instance, whose `stopped` hook then never returns.
    StopAndHang,
}

impl RemoteMessage for Work {
    const NAME: &'static str = "test.work";
}

/// An entity that stashes its messages while it loads, as `Price` does in the manual.
#[derive(Default)]
pub(crate) struct Worker {
    /// This is `None` once the entity has loaded.
    load_time: Option<Duration>,
    numbers: Vec<u32>,
    hangs_when_stopped: bool,
}

impl Worker {
    pub(crate) fn props(load_time: Option<Duration>) -> EntityProps<Self> {
        Props::new(move || Self { load_time, ..Self::default() }).into()
    }
}

impl Actor for Worker {
    type Message = Work;

    async fn started(&mut self, ctx: &mut Context<Self>) -> Result<(), Failure> {
        if let Some(load_time) = self.load_time {
            ctx.pipe(async move {
                sleep(load_time).await;
                Work::Loaded
            });
        }
        Ok(())
    }

    async fn handle(&mut self, work: Work, ctx: &mut Context<Self>) -> Result<(), Failure> {
        match work {
            Work::Loaded => {
                self.load_time = None;
                ctx.unstash();
            }
            early if self.load_time.is_some() => ctx.stash(early)?,
            Work::Get(_, reply) => reply.send(ctx.node().unwrap().to_owned()),
            Work::GetLater(delay, reply) => ctx.pipe(async move {
                sleep(delay).await;
                Work::Get(String::new(), reply)
            }),
            Work::GetSlowly(time, _, reply) => {
                sleep(time).await;
                reply.send(ctx.node().unwrap().to_owned());
            }
            Work::Ask(other, reply) => {
                let outcome = get(&other, 0, secs(1)).await.map_err(|error| error.kind());
                reply.send(format!("{outcome:?}"));
            }
            Work::After(delay) => ctx.after("later", delay, Work::Push(0, None)),
            Work::Sleep(time) => sleep(time).await,
            Work::Push(number, reply) => {
                self.numbers.push(number);
                if let Some(reply) = reply {
                    reply.send(self.numbers.len());
                }
            }
            Work::Numbers(reply) => reply.send(self.numbers.clone()),
            Work::StopAndHang => {
                self.hangs_when_stopped = true;
                ctx.stop();
            }
        }
        Ok(())
    }

    async fn stopped(&mut self, _: &StopReason) {
        if self.hangs_when_stopped {
            pending::<()>().await;
        }
    }
}

/// Starts a node of a cluster whose only voter is node 0. Without `props` it hosts nothing.
pub(crate) async fn start_node(
    sim: &Simulation,
    index: usize,
    props: Option<&EntityProps<Worker>>,
) -> (Node, Entities<Work>) {
    let node = sim.start(&addr(index), Node::builder(with_voters([0]))).await.unwrap();
    let workers = match props {
        Some(props) => node.entities("workers", props.clone()),
        None => node.remote_entities("workers"),
    };
    (node, workers.unwrap())
}

/// Runs `test` twice: on a node that is the only host, and on a node that only sends.
pub(crate) fn on_host_and_client(
    props: &EntityProps<Worker>,
    test: impl AsyncFn(&Node, Entities<Work>),
) {
    Simulation::run(0..2, async |sim| {
        let (host, on_host) = start_node(&sim, 0, Some(props)).await;
        let (_client, on_client) = start_node(&sim, 1, None).await;
        let workers = if sim.seed() == 0 { on_host } else { on_client };
        get(&workers.get("first"), 0, LONG).await.unwrap();
        test(&host, workers).await;
    });
}

/// Asks `worker` for its node, with a message of about `size` bytes.
pub(crate) async fn get(
    worker: &ActorRef<Work>,
    size: usize,
    timeout: Duration,
) -> Result<String, AskError> {
    worker.ask(|reply| Work::Get("x".repeat(size), reply), timeout).await
}
