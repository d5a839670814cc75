//! The workloads within one process.

use std::future::ready;
use std::time::Instant;

use airside::{Actor, ActorRef, ActorSystem, Config, Context, Failure, Props, ReplyTo};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use workloads::*;

use crate::TIMEOUT;

/// The message type of [`Counter`].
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

/// The message type of [`RingActor`].
enum RingMessage {
    Next(ActorRef<RingMessage>),
    /// A token, with the number of hops that it has made.
    Token(u64),
}

/// Passes each token to the next actor, until the token has made `hops` hops.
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

pub fn system() -> Result<ActorSystem, Failure> {
    Ok(ActorSystem::start("bench", Config::default())?)
}

pub async fn get(counter: &ActorRef<Count>) -> u64 {
    counter.ask(Count::Get, TIMEOUT).await.unwrap()
}

pub async fn tell(threads: usize) -> Result<(), Failure> {
    let counter = system()?.spawn("counter", Props::new(Counter::default))?;
    let producer = counter.clone();
    tells(threads, move |number| producer.tell(Count::Add(number)).unwrap(), get(&counter)).await;
    Ok(())
}

pub async fn ask() -> Result<(), Failure> {
    let counter = system()?.spawn("counter", Props::new(|| Counter(1)))?;
    asks(|| get(&counter)).await;
    Ok(())
}

/// Sends `tokens` around a ring of `actors`, waits until all have finished, and returns the time
/// at which they started.
async fn run_ring(actors: usize, tokens: u64, hops: u64) -> Result<Instant, Failure> {
    let system = system()?;
    let (finish, mut finished) = unbounded_channel();
    let props = Props::new(move || RingActor { next: None, hops, finish: finish.clone() });
    let ring = (0..actors).map(|index| system.spawn(&index.to_string(), props.clone()));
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
    let system = system()?;
    let props = Props::new(|| Counter(1));
    spawns(|index| ready(system.spawn(&index.to_string(), props.clone()).unwrap()), get).await;
    Ok(())
}
