//! Asks through a cluster pool on three nodes, for each strategy.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use airside::{
    Actor, ActorRef, Context, Failure, Node, Props, RemoteMessage, ReplyTo, Router, Spread,
    Strategy,
};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use tokio::task::JoinSet;
use workloads::*;

use crate::TIMEOUT;
use crate::remote::{config, payload};

const OUTSTANDING: usize = 256;
const ROUTEES_PER_NODE: usize = 4;
const ROUTEES: usize = 3 * ROUTEES_PER_NODE;
/// Each kind of worker, and for how many milliseconds it is measured. The asks run as long again
/// before that, so that the queues fill.
const KINDS: [(&str, u64); 3] = [("instant", 250), ("even", 350), ("uneven", 800)];

#[derive(Clone, Serialize, Deserialize)]
struct Job {
    key: u64,
    payload: ByteBuf,
    reply: ReplyTo<ByteBuf>,
}

impl RemoteMessage for Job {
    const NAME: &'static str = "bench.job";
}

/// Blocks its thread for this long, as a call to a database would, and returns the payload.
struct Worker(Duration);

impl Actor for Worker {
    type Message = Job;

    async fn handle(&mut self, job: Job, _: &mut Context<Self>) -> Result<(), Failure> {
        std::thread::sleep(self.0);
        job.reply.send(job.payload);
        Ok(())
    }
}

/// Starts a node with three kinds of worker. `uneven_millis` is its time for a job of the third.
async fn node(uneven_millis: u64) -> Result<Node, Failure> {
    let worker = |millis| {
        Props::new(move || Worker(Duration::from_millis(millis)))
            .cloneable()
            .with_hash_key(|job, key| key.extend(job.key.to_le_bytes()))
    };
    let builder = Node::builder(config().with("pinned.type", "PinnedDispatcher"))
        .kind("instant", worker(0))
        .kind("even", worker(1).with_dispatcher("pinned"))
        .kind("uneven", worker(uneven_millis).with_dispatcher("pinned"));
    Ok(builder.start().await?)
}

pub async fn host(uneven_millis: &str) -> Result<(), Failure> {
    let node = node(uneven_millis.parse()?).await?;
    node.expose(&node.system().spawn("worker", Props::new(|| Worker(Duration::ZERO)))?);
    Server::announce(node.address()).await;
    Ok(())
}

/// Asks again and again, and returns the times of the asks that ended in the measured period.
async fn keep_asking(pool: ActorRef<Job>, measured: Range<Instant>) -> Vec<Duration> {
    static NEXT_KEY: AtomicU64 = AtomicU64::new(0);
    let mut times = Vec::new();
    loop {
        let key = NEXT_KEY.fetch_add(1, Relaxed);
        let sent = Instant::now();
        let echoed = pool.ask(|reply| Job { key, payload: payload(PAYLOAD), reply }, TIMEOUT).await;
        assert_eq!(echoed.unwrap().len(), PAYLOAD);
        let answered = Instant::now();
        if answered > measured.end {
            return times;
        }
        if answered > measured.start {
            times.push(answered - sent);
        }
    }
}

pub async fn asks(threads: usize) -> Result<(), Failure> {
    let node = node(1).await?;
    let hosts = ["pool-host 1", "pool-host 10"].map(|host| Server::start(host, threads));
    for host in &hosts {
        node.lookup::<Job>(&host.address, "/worker", TIMEOUT).await?;
    }
    node.members_up(3, TIMEOUT).await?;
    let strategies = [
        Strategy::RoundRobin,
        Strategy::Random,
        Strategy::SmallestMailbox,
        Strategy::ConsistentHashing,
        Strategy::Broadcast,
    ];
    for (kind, millis) in KINDS {
        let period = Duration::from_millis(millis);
        for strategy in &strategies {
            let name = format!("{strategy}-{kind}");
            let spread = Spread::default().with_max_per_node(ROUTEES_PER_NODE);
            let router = Router::pool(strategy.clone(), ROUTEES).with_spread(spread);
            let pool: ActorRef<Job> = node.spawn_kind(&name, kind, router)?;
            pool.routees_ready(ROUTEES, TIMEOUT).await?;

            let start = Instant::now() + period;
            let askers: JoinSet<_> = (0..OUTSTANDING)
                .map(|_| keep_asking(pool.clone(), start..start + period))
                .collect();
            let mut times = askers.join_all().await.concat();
            times.sort();
            let p99_millis = times[times.len() * 99 / 100].as_secs_f64() * 1e3;
            report(&format!("pool:{strategy}:{kind}"), times.len() as f64 / period.as_secs_f64());
            report(&format!("pool:{strategy}:{kind}-p99-ms"), p99_millis);
            // A broadcast leaves the slow routees with seconds of work.
            for routee in pool.routees() {
                routee.kill();
            }
            pool.kill().await;
        }
    }
    Ok(())
}
