//! Compares each mailbox, router and dispatcher with an actor that has the default settings.

use std::time::Instant;

use airside::{ActorRef, ActorSystem, Config, Failure, Props, Router, Strategy};
use workloads::*;

use crate::TIMEOUT;
use crate::local::{Count, Counter, get};

const MESSAGES: u64 = 1_000_000;
/// A figure is the median of this many runs, as it is for Pekko.
const RUNS: usize = 3;

const DISPATCHERS: &str = "
    fork-join { executor = fork-join-executor, fork-join-executor.parallelism-max = 2 }
    thread-pool { executor = thread-pool-executor, thread-pool-executor.fixed-pool-size = 2 }
    pinned.type = PinnedDispatcher
    balancing.type = BalancingDispatcher
    calling-thread.type = CallingThreadDispatcher
";

/// Sends `MESSAGES` from `producers` tasks, and returns how fast they were handled. It then stops
/// `target`.
pub async fn feed(target: ActorRef<Count>, producers: u64) -> Result<f64, Failure> {
    let routees = target.routees();
    let start = Instant::now();
    let produce = |_| {
        let target = target.clone();
        tokio::spawn(async move {
            for number in 0..MESSAGES / producers {
                target.send(Count::Add(number)).await.unwrap();
            }
        })
    };
    for producer in Vec::from_iter((0..producers).map(produce)) {
        producer.await?;
    }
    let mut sum = 0;
    for counter in if routees.is_empty() { vec![target.clone()] } else { routees.clone() } {
        sum += counter.ask(Count::Get, TIMEOUT).await?;
    }
    let copies = match target.strategy() {
        Some(Strategy::Broadcast | Strategy::ScatterGather(_)) => routees.len() as u64,
        _ => 1,
    };
    assert_eq!(sum, copies * producers * sum_below(MESSAGES / producers));
    let rate = (copies * MESSAGES) as f64 / start.elapsed().as_secs_f64();
    target.stop().await;
    Ok(rate)
}

pub fn counter() -> Props<Counter> {
    let key = |message: &Count, key: &mut Vec<u8>| {
        if let Count::Add(number) = message {
            key.extend(number.to_le_bytes());
        }
    };
    Props::new(Counter::default).cloneable().with_hash_key(key)
}

pub async fn local() -> Result<(), Failure> {
    let system = ActorSystem::start("bench", Config::parse(DISPATCHERS)?)?;
    let last = |message: &Count| i64::from(matches!(message, Count::Get(_)));
    let mut variants = vec![
        ("plain", counter()),
        ("bounded", counter().with_capacity(1000)),
        ("priority", counter().with_priority(last)),
        ("bounded-priority", counter().with_priority(last).with_capacity(1000)),
        ("round-robin", counter().with_router(Router::round_robin(4))),
        ("random", counter().with_router(Router::random(4))),
        ("smallest-mailbox", counter().with_router(Router::smallest_mailbox(4))),
        ("broadcast", counter().with_router(Router::broadcast(4))),
        ("scatter-gather", counter().with_router(Router::scatter_gather(4, TIMEOUT))),
        ("consistent-hashing", counter().with_router(Router::consistent_hashing(4))),
    ];
    let dispatchers = ["fork-join", "thread-pool", "pinned", "balancing", "calling-thread"];
    variants.extend(dispatchers.map(|name| (name, counter().with_dispatcher(name))));
    variants.push(("100-producers", counter()));
    for (name, props) in variants {
        let producers = if name == "100-producers" { 100 } else { 1 };
        let mut rates = Vec::new();
        for _ in 0..RUNS {
            rates.push(feed(system.spawn(name, props.clone())?, producers).await?);
        }
        report(&format!("{name}/plain"), median(rates));
    }
    Ok(())
}

/// Measures the effect of the `throughput` setting on one thread: the message rate of an actor
/// with a full mailbox, and how long another actor waits for the thread.
pub async fn throughput() -> Result<(), Failure> {
    for turn in [1, 16, 64, 256, 1024, 4096] {
        let config = Config::default().with("airside.actor.default-dispatcher.throughput", turn);
        let system = ActorSystem::start("bench", config)?;
        let busy = system.spawn("busy", counter())?;
        let neighbour = system.spawn("near", counter())?;
        (0..MESSAGES).try_for_each(|number| busy.tell(Count::Add(number)))?;
        let start = Instant::now();
        let mut answers = 0;
        while busy.depth() > 0 {
            answers += 1 + get(&neighbour).await;
            tokio::task::yield_now().await;
        }
        let elapsed = start.elapsed().as_secs_f64();
        assert_eq!(get(&busy).await, sum_below(MESSAGES));
        report(&format!("turn-{turn}/turn-256"), MESSAGES as f64 / elapsed);
        report(&format!("wait-{turn}-ns/wait-256-ns"), elapsed * 1e9 / answers as f64);
    }
    Ok(())
}
