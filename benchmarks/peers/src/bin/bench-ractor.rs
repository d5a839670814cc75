//! The local workloads on ractor, with its tracing off and no timeout on a call.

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

struct Runner(u64, UnboundedSender<u64>);

enum Relay {
    Next(ActorRef<Relay>),
    Token(u64),
}

impl Actor for Runner {
    type Msg = Relay;
    type State = Option<ActorRef<Relay>>;
    type Arguments = ();

    async fn pre_start(&self, _: ActorRef<Relay>, (): ()) -> Outcome<Self::State> {
        Ok(None)
    }

    async fn handle(
        &self,
        _: ActorRef<Relay>,
        message: Relay,
        next: &mut Self::State,
    ) -> Outcome<()> {
        match message {
            Relay::Next(runner) => *next = Some(runner),
            Relay::Token(hops) if hops == self.0 => self.1.send(hops)?,
            Relay::Token(hops) => next.as_ref().unwrap().cast(Relay::Token(hops + 1))?,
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

async fn relay(actors: usize, tokens: u64, hops: u64) -> Instant {
    let ((finish, mut finished), mut ring) = (unbounded_channel(), Vec::new());
    for _ in 0..actors {
        ring.push(Actor::spawn(None, Runner(hops, finish.clone()), ()).await.unwrap().0);
    }
    for (runner, next) in ring.iter().zip(ring.iter().cycle().skip(1)) {
        runner.cast(Relay::Next(next.clone())).unwrap();
    }
    let start = Instant::now();
    ring.iter().step_by(actors / tokens as usize).for_each(|it| it.cast(Relay::Token(0)).unwrap());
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
                tells(threads, move |it| producer.cast(Count::Add(it)).unwrap(), get(&counter))
                    .await;
            }
            "ask" => {
                let counter = counter(1).await;
                asks(|| get(&counter)).await;
            }
            "spawn" => spawns(|_| counter(1), get).await,
            "pingpong" => report_rate("pingpong", RALLIES, relay(2, 1, 2 * RALLIES).await),
            "ring" => report_rate(
                "ring",
                RING_TOKENS * RING_HOPS,
                relay(RING_ACTORS, RING_TOKENS, RING_HOPS).await,
            ),
            other => panic!("there is no workload {other}"),
        }
    });
}
