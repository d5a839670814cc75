//! The local workloads on ractor, with its tracing off and no timeout on a call.

mod big;
mod skynet;

use std::time::Instant;

use ractor::{Actor, ActorProcessingErr, ActorRef, RpcReplyPort};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use workloads::*;

type Outcome<T> = Result<T, ActorProcessingErr>;

struct Counter;

enum Count {
    Add(u64),
    Get(RpcReplyPort<u64>),
}

impl Actor for Counter {
    type Msg = Count;
    type State = u64;
    type Arguments = u64;

    async fn pre_start(&self, _: ActorRef<Count>, total: u64) -> Outcome<u64> {
        Ok(total)
    }

    async fn handle(&self, _: ActorRef<Count>, message: Count, total: &mut u64) -> Outcome<()> {
        match message {
            Count::Add(number) => *total += number,
            Count::Get(reply) => reply.send(*total)?,
        }
        Ok(())
    }
}

/// Passes each token to the next actor, until the token has made `hops` hops.
struct RingActor {
    hops: u64,
    finish: UnboundedSender<u64>,
}

enum RingMessage {
    Next(ActorRef<RingMessage>),
    Token(u64),
}

impl Actor for RingActor {
    type Msg = RingMessage;
    type State = Option<ActorRef<RingMessage>>;
    type Arguments = ();

    async fn pre_start(&self, _: ActorRef<RingMessage>, (): ()) -> Outcome<Self::State> {
        Ok(None)
    }

    async fn handle(
        &self,
        _: ActorRef<RingMessage>,
        message: RingMessage,
        next: &mut Self::State,
    ) -> Outcome<()> {
        match message {
            RingMessage::Next(actor) => *next = Some(actor),
            RingMessage::Token(hops) if hops == self.hops => self.finish.send(hops)?,
            RingMessage::Token(hops) => {
                next.as_ref().unwrap().cast(RingMessage::Token(hops + 1))?
            }
        }
        Ok(())
    }
}

async fn counter(total: u64) -> ActorRef<Count> {
    Actor::spawn(None, Counter, total).await.unwrap().0
}

async fn get(counter: &ActorRef<Count>) -> u64 {
    counter.call(Count::Get, None).await.unwrap().unwrap()
}

async fn run_ring(actors: usize, tokens: u64, hops: u64) -> Instant {
    let (finish, mut finished) = unbounded_channel();
    let mut ring = Vec::new();
    for _ in 0..actors {
        ring.push(
            Actor::spawn(None, RingActor { hops, finish: finish.clone() }, ()).await.unwrap().0,
        );
    }
    for (actor, next) in ring.iter().zip(ring.iter().cycle().skip(1)) {
        actor.cast(RingMessage::Next(next.clone())).unwrap();
    }
    let start = Instant::now();
    ring.iter()
        .step_by(actors / tokens as usize)
        .for_each(|actor| actor.cast(RingMessage::Token(0)).unwrap());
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
                let counter = counter(0).await;
                let producer = counter.clone();
                tells(
                    threads,
                    move |number| producer.cast(Count::Add(number)).unwrap(),
                    get(&counter),
                )
                .await;
            }
            "ask" => {
                let counter = counter(1).await;
                asks(|| get(&counter)).await;
            }
            "spawn" => spawns(|_| counter(1), get).await,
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
