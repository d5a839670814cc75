//! The local workloads on kameo, with its tracing off and unbounded mailboxes.

mod big;
mod skynet;

use std::time::Instant;

use kameo::actor::{ActorRef, Spawn};
use kameo::error::Infallible;
use kameo::message::{Context, Message};
use kameo::{Actor, mailbox};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use workloads::*;

struct Counter(u64);
struct Add(u64);
struct Get;

impl Actor for Counter {
    type Args = Self;
    type Error = Infallible;

    async fn on_start(counter: Self, _: ActorRef<Self>) -> Result<Self, Infallible> {
        Ok(counter)
    }
}

impl Message<Add> for Counter {
    type Reply = ();

    async fn handle(&mut self, Add(number): Add, _: &mut Context<Self, ()>) {
        self.0 += number;
    }
}

impl Message<Get> for Counter {
    type Reply = u64;

    async fn handle(&mut self, _: Get, _: &mut Context<Self, u64>) -> u64 {
        self.0
    }
}

/// Passes each token to the next actor, until the token has made `hops` hops.
struct RingActor {
    next: Option<ActorRef<RingActor>>,
    hops: u64,
    finish: UnboundedSender<u64>,
}

enum RingMessage {
    Next(ActorRef<RingActor>),
    Token(u64),
}

impl Actor for RingActor {
    type Args = Self;
    type Error = Infallible;

    async fn on_start(ring_actor: Self, _: ActorRef<Self>) -> Result<Self, Infallible> {
        Ok(ring_actor)
    }
}

fn pass(ring_actor: &ActorRef<RingActor>, message: RingMessage) {
    assert!(ring_actor.tell(message).try_send().is_ok());
}

impl Message<RingMessage> for RingActor {
    type Reply = ();

    async fn handle(&mut self, message: RingMessage, _: &mut Context<Self, ()>) {
        match message {
            RingMessage::Next(next) => self.next = Some(next),
            RingMessage::Token(hops) if hops == self.hops => self.finish.send(hops).unwrap(),
            RingMessage::Token(hops) => {
                pass(self.next.as_ref().unwrap(), RingMessage::Token(hops + 1))
            }
        }
    }
}

fn counter(total: u64) -> ActorRef<Counter> {
    Counter::spawn_with_mailbox(Counter(total), mailbox::unbounded())
}

async fn get(counter: &ActorRef<Counter>) -> u64 {
    counter.ask(Get).await.ok().unwrap()
}

async fn run_ring(actors: usize, tokens: u64, hops: u64) -> Instant {
    let (finish, mut finished) = unbounded_channel();
    let ring_actor = |_| {
        RingActor::spawn_with_mailbox(
            RingActor { next: None, hops, finish: finish.clone() },
            mailbox::unbounded(),
        )
    };
    let ring: Vec<_> = (0..actors).map(ring_actor).collect();
    for (ring_actor, next) in ring.iter().zip(ring.iter().cycle().skip(1)) {
        assert!(ring_actor.ask(RingMessage::Next(next.clone())).await.is_ok());
    }
    let start = Instant::now();
    ring.iter()
        .step_by(actors / tokens as usize)
        .for_each(|ring_actor| pass(ring_actor, RingMessage::Token(0)));
    for _ in 0..tokens {
        assert_eq!(finished.recv().await, Some(hops));
    }
    start
}

fn main() {
    let (workload, threads) = arguments();
    on_tokio(threads, async move {
        match workload.as_str() {
            "tell" => {
                let counter = counter(0);
                let producer = counter.clone();
                tells(
                    threads,
                    move |number| assert!(producer.tell(Add(number)).try_send().is_ok()),
                    get(&counter),
                )
                .await;
            }
            "ask" => {
                let counter = counter(1);
                asks(|| get(&counter)).await;
            }
            "spawn" => spawns(|_| async { counter(1) }, get).await,
            "pingpong" => {
                report_rate("pingpong", PINGPONG_ROUNDS, run_ring(2, 1, 2 * PINGPONG_ROUNDS).await)
            }
            "ring" => report_rate(
                "ring",
                RING_TOKENS * RING_HOPS,
                run_ring(RING_ACTORS, RING_TOKENS, RING_HOPS).await,
            ),
            "skynet" => skynet::run().await,
            "big" => big::run().await,
            other => panic!("there is no workload {other}"),
        }
    });
}
