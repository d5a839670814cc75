//! The local workloads on actix, with one arbiter or two.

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

struct Runner {
    next: Option<Addr<Runner>>,
    hops: u64,
    finish: UnboundedSender<u64>,
}

enum Relay {
    Next(Addr<Runner>),
    Token(u64),
}

impl Actor for Runner {
    type Context = Context<Self>;
}

impl Message for Relay {
    type Result = ();
}

impl Handler<Relay> for Runner {
    type Result = ();

    fn handle(&mut self, message: Relay, _: &mut Context<Self>) {
        match message {
            Relay::Next(next) => self.next = Some(next),
            Relay::Token(hops) if hops == self.hops => self.finish.send(hops).unwrap(),
            Relay::Token(hops) => self.next.as_ref().unwrap().do_send(Relay::Token(hops + 1)),
        }
    }
}

/// Starts `actor` on the other arbiter if there is one, and otherwise on this.
fn start<A: Actor<Context = Context<A>> + Send>(
    other: Option<&ArbiterHandle>,
    actor: A,
) -> Addr<A> {
    match other {
        Some(arbiter) => A::start_in_arbiter(arbiter, |_| actor),
        None => actor.start(),
    }
}

async fn get(counter: &Addr<Counter>) -> u64 {
    counter.send(Get).await.unwrap()
}

/// Each arbiter has one half of the ring, so that few hops cross threads.
async fn relay(other: Option<&ArbiterHandle>, actors: usize, tokens: u64, hops: u64) -> Instant {
    let (finish, mut finished) = unbounded_channel();
    let runner = |index| {
        start(
            other.filter(|_| index >= actors / 2),
            Runner { next: None, hops, finish: finish.clone() },
        )
    };
    let ring = Vec::from_iter((0..actors).map(runner));
    for (runner, next) in ring.iter().zip(ring.iter().cycle().skip(1)) {
        runner.send(Relay::Next(next.clone())).await.unwrap();
    }
    let began = Instant::now();
    ring.iter()
        .step_by(actors / tokens as usize)
        .for_each(|runner| runner.do_send(Relay::Token(0)));
    for _ in 0..tokens {
        assert_eq!(finished.recv().await, Some(hops));
    }
    began
}

async fn run(workload: &str, other: Option<&ArbiterHandle>) {
    match workload {
        // This arbiter is the producer's thread.
        "tell" => {
            let counter = start(other, Counter(0));
            let producer = counter.clone();
            tells(1, move |it| producer.do_send(Add(it)), get(&counter)).await;
        }
        "ask" => {
            let counter = start(other, Counter(1));
            asks(|| get(&counter)).await;
        }
        "spawn" => {
            spawns(|it| async move { start(other.filter(|_| it % 2 == 1), Counter(1)) }, get).await
        }
        "pingpong" => report_rate("pingpong", RALLIES, relay(other, 2, 1, 2 * RALLIES).await),
        "ring" => report_rate(
            "ring",
            RING_TOKENS * RING_HOPS,
            relay(other, RING_ACTORS, RING_TOKENS, RING_HOPS).await,
        ),
        other => panic!("there is no workload {other}"),
    }
}

fn main() {
    let (workload, threads) = arguments();
    System::new().block_on(async move {
        let other = (threads > 1).then(|| Arbiter::new().handle());
        actix::spawn(async move { run(&workload, other.as_ref()).await }).await.unwrap();
        std::process::exit(0);
    })
}
