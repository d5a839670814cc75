//! The local workloads on actix, with one arbiter or two.

mod big;
mod skynet;

use std::time::Instant;

use actix::prelude::*;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use workloads::*;

struct Counter(u64);
struct Add(u64);
struct Get;

impl Actor for Counter {
    type Context = Context<Self>;
}

impl Message for Add {
    type Result = ();
}

impl Message for Get {
    type Result = u64;
}

impl Handler<Add> for Counter {
    type Result = ();

    fn handle(&mut self, Add(number): Add, _: &mut Context<Self>) {
        self.0 += number;
    }
}

impl Handler<Get> for Counter {
    type Result = u64;

    fn handle(&mut self, _: Get, _: &mut Context<Self>) -> u64 {
        self.0
    }
}

/// Passes each token to the next actor, until the token has made `hops` hops.
struct RingActor {
    next: Option<Addr<RingActor>>,
    hops: u64,
    finish: UnboundedSender<u64>,
}

enum RingMessage {
    Next(Addr<RingActor>),
    Token(u64),
}

impl Actor for RingActor {
    type Context = Context<Self>;
}

impl Message for RingMessage {
    type Result = ();
}

impl Handler<RingMessage> for RingActor {
    type Result = ();

    fn handle(&mut self, message: RingMessage, _: &mut Context<Self>) {
        match message {
            RingMessage::Next(next) => self.next = Some(next),
            RingMessage::Token(hops) if hops == self.hops => self.finish.send(hops).unwrap(),
            RingMessage::Token(hops) => {
                self.next.as_ref().unwrap().do_send(RingMessage::Token(hops + 1))
            }
        }
    }
}

/// Starts `actor` on the second arbiter if there is one, and otherwise on the current arbiter.
fn start<A: Actor<Context = Context<A>> + Send>(
    second_arbiter: Option<&ArbiterHandle>,
    actor: A,
) -> Addr<A> {
    match second_arbiter {
        Some(arbiter) => A::start_in_arbiter(arbiter, |_| actor),
        None => actor.start(),
    }
}

async fn get(counter: &Addr<Counter>) -> u64 {
    counter.send(Get).await.unwrap()
}

/// Each arbiter has one half of the ring, so that few hops cross threads.
async fn run_ring(
    second_arbiter: Option<&ArbiterHandle>,
    actors: usize,
    tokens: u64,
    hops: u64,
) -> Instant {
    let (finish, mut finished) = unbounded_channel();
    let ring_actor = |index| {
        start(
            second_arbiter.filter(|_| index >= actors / 2),
            RingActor { next: None, hops, finish: finish.clone() },
        )
    };
    let ring: Vec<_> = (0..actors).map(ring_actor).collect();
    for (ring_actor, next) in ring.iter().zip(ring.iter().cycle().skip(1)) {
        ring_actor.send(RingMessage::Next(next.clone())).await.unwrap();
    }
    let start_time = Instant::now();
    ring.iter()
        .step_by(actors / tokens as usize)
        .for_each(|ring_actor| ring_actor.do_send(RingMessage::Token(0)));
    for _ in 0..tokens {
        assert_eq!(finished.recv().await, Some(hops));
    }
    start_time
}

async fn run(workload: &str, second_arbiter: Option<&ArbiterHandle>) {
    match workload {
        // The producer runs on the thread of the current arbiter.
        "tell" => {
            let counter = start(second_arbiter, Counter(0));
            let producer = counter.clone();
            tells(1, move |number| producer.do_send(Add(number)), get(&counter)).await;
        }
        "ask" => {
            let counter = start(second_arbiter, Counter(1));
            asks(|| get(&counter)).await;
        }
        "spawn" => {
            spawns(
                |index| async move { start(second_arbiter.filter(|_| index % 2 == 1), Counter(1)) },
                get,
            )
            .await
        }
        "pingpong" => report_rate(
            "pingpong",
            PINGPONG_ROUNDS,
            run_ring(second_arbiter, 2, 1, 2 * PINGPONG_ROUNDS).await,
        ),
        "ring" => report_rate(
            "ring",
            RING_TOKENS * RING_HOPS,
            run_ring(second_arbiter, RING_ACTORS, RING_TOKENS, RING_HOPS).await,
        ),
        "skynet" => skynet::run(second_arbiter).await,
        "big" => big::run(second_arbiter).await,
        other => panic!("there is no workload {other}"),
    }
}

fn main() {
    let (workload, threads) = arguments();
    System::new().block_on(async move {
        let second_arbiter = (threads > 1).then(|| Arbiter::new().handle());
        actix::spawn(async move { run(&workload, second_arbiter.as_ref()).await }).await.unwrap();
        std::process::exit(0);
    })
}
