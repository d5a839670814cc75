//! Checks that the cost per actor, routee, ask or peer stays the same with ten times as many.

use std::time::Instant;

use airside::{ActorRef, ActorSystem, Config, Failure, Node, Props, Router};
use tokio::task::JoinSet;
use workloads::*;

use crate::TIMEOUT;
use crate::local::{Count, Counter};
use crate::remote::{Sink, SinkMessage, config, payload};
use crate::variants::{counter, feed};

const REQUESTS: u64 = 300_000;

async fn actors(count: u64, name: &str) -> Result<(), Failure> {
    let system = ActorSystem::start("bench", Config::default())?;
    let start = Instant::now();
    let props = Props::new(Counter::default);
    let spawn = |number: u64| system.spawn(&number.to_string(), props.clone());
    for actor in (0..count).map(spawn).collect::<Result<Vec<_>, _>>()? {
        assert_eq!(actor.ask(Count::Get, TIMEOUT).await?, 0);
    }
    report_rate(name, count, start);
    Ok(())
}

pub async fn million() -> Result<(), Failure> {
    actors(100_000, "100000-actors/100000-actors").await?;
    actors(1_000_000, "1000000-actors/100000-actors").await
}

/// Makes `REQUESTS` asks, `outstanding` at a time, spread over `sinks`.
async fn remote_asks(
    name: &str,
    sinks: &[ActorRef<SinkMessage>],
    outstanding: u64,
) -> Result<(), Failure> {
    let mut clients = JoinSet::new();
    let start = Instant::now();
    for sink in sinks.iter().cycle().take(outstanding as usize).cloned() {
        clients.spawn(async move {
            for _ in 0..REQUESTS / outstanding {
                let echoed =
                    sink.ask(|reply| SinkMessage::Echo(payload(PAYLOAD), reply), TIMEOUT).await;
                assert_eq!(echoed.unwrap().len(), PAYLOAD);
            }
        });
    }
    clients.join_all().await;
    report_rate(name, REQUESTS, start);
    Ok(())
}

pub async fn all() -> Result<(), Failure> {
    let system = ActorSystem::start("bench", Config::default())?;
    for size in [10, 100] {
        let pool = system.spawn("pool", counter().with_router(Router::round_robin(size)))?;
        report(&format!("{size}-routees/10-routees"), feed(pool, 1).await?);
    }

    let client = Node::builder(config()).start().await?;
    let mut sinks = Vec::new();
    for peers in 1..=20 {
        let peer = Node::builder(config()).start().await?;
        peer.expose(&peer.system().spawn("sink", Props::new(Sink::default))?);
        sinks.push(client.lookup(peer.address(), "/sink", TIMEOUT).await?);
        peer.members_up(peers + 1, TIMEOUT).await?;
        match peers {
            1 => {
                remote_asks("1000-asks/1000-asks", &sinks, 1000).await?;
                remote_asks("10000-asks/1000-asks", &sinks, 10_000).await?;
            }
            2 | 20 => remote_asks(&format!("{peers}-peers/2-peers"), &sinks, 1000).await?,
            _ => {}
        }
    }
    Ok(())
}

/// Measures memory during and after a burst of messages. Run it on one thread, so that the whole
/// burst is queued before any message is handled.
pub async fn burst() -> Result<(), Failure> {
    let counter = ActorSystem::start("bench", Config::default())?.spawn("counter", counter())?;
    let before = resident_bytes();
    (0..TELLS).try_for_each(|number| counter.tell(Count::Add(number)))?;
    report("bytes-at-a-burst/bytes-at-a-burst", resident_bytes() - before);
    assert_eq!(counter.ask(Count::Get, TIMEOUT).await?, sum_below(TELLS));
    report("bytes-after-it/bytes-at-a-burst", resident_bytes() - before);
    Ok(())
}
