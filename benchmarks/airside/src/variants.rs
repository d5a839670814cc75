//! Compares each mailbox, router and dispatcher with an actor that has the default settings.

use std::time::Instant;

use airside::{ActorRef, ActorSystem, Config, Failure, Node, Props, Router, Spread, Strategy};
use tracing_subscriber::util::SubscriberInitExt;
use workloads::*;

use crate::TIMEOUT;
use crate::local::{Count, Counter, get};
use crate::remote::{self, SinkMessage, payload};

const MESSAGES: u64 = 1_000_000;

const DISPATCHERS: &str = "
    fork-join { executor = fork-join-executor, fork-join-executor.parallelism-max = 2 }
    thread-pool { executor = thread-pool-executor, thread-pool-executor.fixed-pool-size = 2 }
    pinned.type = PinnedDispatcher
    balancing.type = BalancingDispatcher
    calling-thread.type = CallingThreadDispatcher
";

/// Sends `MESSAGES` from `producers` tasks, and reports how fast they were handled.
pub async fn feed(name: &str, target: ActorRef<Count>, producers: u64) -> Result<(), Failure> {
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
    report_rate(name, copies * MESSAGES, start);
    target.stop().await;
    Ok(())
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
    for (name, props) in variants {
        feed(&format!("{name}/plain"), system.spawn(name, props)?, 1).await?;
    }
    feed("100-producers/plain", system.spawn("many", counter())?, 100).await?;

    let node =
        Node::builder(remote::config().with("airside.http.bind", "127.0.0.1:0")).start().await?;
    feed("metrics-on/plain", node.system().spawn("metered", counter())?, 1).await?;
    tracing_subscriber::registry().init();
    feed("tracing-on/plain", system.spawn("traced", counter())?, 1).await
}

/// Measures remote sends of different sizes, and a cluster pool. Rates are in bytes of payload per
/// second.
pub async fn remote(threads: usize) -> Result<(), Failure> {
    let (_first, sink, node) = remote::connect(threads).await?;
    for (name, count, size) in
        [("100-bytes", MESSAGES, PAYLOAD), ("64-KB", 4000, 64_000), ("4-MB", 64, 4_000_000)]
    {
        report_rate(
            &format!("{name}/100-bytes"),
            count * size as u64,
            remote::flood(&sink, count, size).await?,
        );
    }

    let second = Server::start("serve", threads);
    node.lookup::<SinkMessage>(&second.address, "/sink", TIMEOUT).await?;
    node.members_up(3, TIMEOUT).await?;
    let router = Router::round_robin(6).with_spread(Spread::default().with_max_per_node(2));
    let pool: ActorRef<SinkMessage> = node.spawn_kind("pool", "sink", router)?;
    pool.routees_ready(6, TIMEOUT).await?;
    let start = Instant::now();
    for _ in 0..MESSAGES {
        pool.send(SinkMessage::Take(payload(PAYLOAD))).await?;
    }
    let mut bytes = 0;
    for routee in pool.routees() {
        bytes += routee.ask(SinkMessage::Total, TIMEOUT).await?;
    }
    assert_eq!(bytes, MESSAGES * PAYLOAD as u64);
    report_rate("pool-on-three-nodes/100-bytes", bytes, start);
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
