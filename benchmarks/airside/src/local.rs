//! The workloads within one process.

use std::future::ready;
use std::time::Instant;

use airside::{Actor, ActorRef, ActorSystem, Config, Context, Failure, Props, ReplyTo};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use workloads::*;

use crate::TIMEOUT;

#[derive(Clone)]
pub enum Count {
    Add(u64),
    Get(ReplyTo<u64>),
}

#[derive(Default)]
pub struct Counter(u64);

impl Actor for Counter {
    type Message = Count;

    async fn handle(&mut self, message: Count, _: &mut Context<Self>) -> Result<(), Failure> {
        match message {
            Count::Add(number) => self.0 += number,
            Count::Get(reply) => reply.send(self.0),
        }
        Ok(())
    }
}

enum RingMessage {
    Next(ActorRef<RingMessage>),
    /// With the hops that it has made.
    Token(u64),
}

struct RingActor {
    next: Option<ActorRef<RingMessage>>,
    hops: u64,
    finish: UnboundedSender<u64>,
}

impl Actor for RingActor {
    type Message = RingMessage;

    async fn handle(&mut self, message: RingMessage, _: &mut Context<Self>) -> Result<(), Failure> {
        match message {
            RingMessage::Next(next) => self.next = Some(next),
            RingMessage::Token(hops) if hops == self.hops => self.finish.send(hops)?,
            RingMessage::Token(hops) => {
                self.next.as_ref().unwrap().tell(RingMessage::Token(hops + 1))?
            }
        }
        Ok(())
    }
}

fn system() -> Result<ActorSystem, Failure> {
    Ok(ActorSystem::start("bench", Config::default())?)
}

pub async fn get(counter: &ActorRef<Count>) -> u64 {
    counter.ask(Count::Get, TIMEOUT).await.unwrap()
}

pub async fn tell(threads: usize) -> Result<(), Failure> {
    let counter = system()?.spawn("counter", Props::new(Counter::default))?;
    let producer = counter.clone();
    tells(threads, move |it| producer.tell(Count::Add(it)).unwrap(), get(&counter)).await;
    Ok(())
}

pub async fn ask() -> Result<(), Failure> {
    let counter = system()?.spawn("counter", Props::new(|| Counter(1)))?;
    asks(|| get(&counter)).await;
    Ok(())
}

/// Sends `tokens` round a ring of `actors`, and returns when they started.
async fn run_ring(actors: usize, tokens: u64, hops: u64) -> Result<Instant, Failure> {
    let (system, (finish, mut finished)) = (system()?, unbounded_channel());
    let props = Props::new(move || RingActor { next: None, hops, finish: finish.clone() });
    let ring = (0..actors).map(|it| system.spawn(&it.to_string(), props.clone()));
    let ring = ring.collect::<Result<Vec<_>, _>>()?;
    for (actor, next) in ring.iter().zip(ring.iter().cycle().skip(1)) {
        actor.tell(RingMessage::Next(next.clone()))?;
    }
    let start = Instant::now();
    for actor in ring.iter().step_by(actors / tokens as usize) {
        actor.tell(RingMessage::Token(0))?;
    }
    for _ in 0..tokens {
        assert_eq!(finished.recv().await, Some(hops));
    }
    Ok(start)
}

pub async fn pingpong() -> Result<(), Failure> {
    report_rate("pingpong", PINGPONG_ROUNDS, run_ring(2, 1, 2 * PINGPONG_ROUNDS).await?);
    Ok(())
}

pub async fn ring() -> Result<(), Failure> {
    report_rate(
        "ring",
        RING_TOKENS * RING_HOPS,
        run_ring(RING_ACTORS, RING_TOKENS, RING_HOPS).await?,
    );
    Ok(())
}

pub async fn spawn() -> Result<(), Failure> {
    let (system, props) = (system()?, Props::new(|| Counter(1)));
    spawns(|it| ready(system.spawn(&it.to_string(), props.clone()).unwrap()), get).await;
    Ok(())
}
