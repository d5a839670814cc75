//! The workloads on durable entities: `bench-durable WORKLOAD STORE SCALE`. The store must be empty.
//! SCALE multiplies the entities, events and reminders.

mod counter;
mod raw;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use airside::{Config, DurableEntities, DurableProps, Node};
use workloads::durable::*;
use workloads::{on_tokio, report, report_rate};

use crate::counter::{Counter, DELIVERED, EventCount, Message, Request};
use crate::raw::RawWriter;

const TIMEOUT: Duration = Duration::from_secs(600);
const LONE_ASKS: u64 = 2000;
const TAKEOVER_ENTITIES: u64 = 100_000;
const EVENTS: u64 = 100_000;
const FUTURE_REMINDERS: u64 = 100_000;
const DUE_REMINDERS: u64 = 20_000;
/// So many stored messages are on their way at once, and each makes so many hops.
const TOKENS: u64 = 10_000;
const HOPS: u32 = 10;

/// A standalone node with the default settings, except that no entity is passivated, and that there
/// is time to stop a million of them.
#[derive(Clone)]
struct Host {
    node: Node,
    counters: DurableEntities<Message>,
}

impl Host {
    async fn start(store: &str, folder: &Path) -> Self {
        let config = Config::default()
            .with("airside.remote.bind", "127.0.0.1:0")
            .with("airside.cluster.leave-timeout", "5m")
            .with("airside.cluster.entities.hand-off-timeout", "2m")
            .with("airside.durable.store", store);
        let node = Node::builder(config).standalone(folder).start().await.unwrap();
        let counters =
            node.durable(DurableProps::new(|| Counter).with_idle_timeout(Duration::MAX)).unwrap();
        let host = Self { node, counters };
        host.ask("first".into(), Request::Read).await;
        host
    }

    fn ask(&self, id: String, request: Request) -> impl Future<Output = u64> + use<> {
        let counter = self.counters.get(&id);
        async move { counter.ask(|reply| Message(request, Some(reply)), TIMEOUT).await.unwrap() }
    }

    /// Asks each of the first `entities` once. Returns the rate, and the sum of the replies.
    async fn ask_all(
        &self,
        entities: u64,
        request: impl Fn(u64) -> Request + Clone + Send + 'static,
    ) -> (f64, u64) {
        let (host, sum) = (self.clone(), Arc::new(AtomicU64::new(0)));
        let shared = sum.clone();
        let ask = move |number| {
            let (asking, sum) =
                (host.ask(entity_of(number, entities), request(number)), shared.clone());
            async move {
                sum.fetch_add(asking.await, Relaxed);
            }
        };
        (ask_each(entities, ask).await, sum.load(Relaxed))
    }

    /// Asks the first `entities` for a time, reports the rate, and returns the number of asks.
    async fn report_load(&self, name: &str, entities: u64, request: Request) -> u64 {
        let host = self.clone();
        let (count, rate) = ask_for_a_time(move |number| {
            let asking = host.ask(entity_of(number, entities), request);
            async move {
                asking.await;
            }
        })
        .await;
        report(name, rate);
        count
    }
}

async fn wait_for_deliveries(count: u64) {
    while DELIVERED.load(Relaxed) < count {
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
}

async fn writes(host: &Host, scale: u64) {
    let entities = ENTITIES * scale;
    report("first-writes", host.ask_all(entities, |_| Request::Add { events: 0 }).await.0);
    let mut count = entities;
    count += host.report_load("writes", entities, Request::Add { events: 0 }).await;
    count += host.report_load("writes-with-an-event", entities, Request::Add { events: 1 }).await;
    count += host.report_load("hot-entity", 1, Request::Add { events: 0 }).await;
    host.report_load("reads", entities, Request::Read).await;

    let start = Instant::now();
    host.ask_all(TOKENS, move |number| Request::Hop {
        number: number * scale,
        entities,
        hops_left: HOPS,
    })
    .await;
    let messages = TOKENS * u64::from(HOPS);
    wait_for_deliveries(messages).await;
    report_rate("stored-messages", messages, start);
    assert_eq!(host.ask_all(entities, |_| Request::Read).await.1, count + TOKENS + messages);
}

/// Takes turns between an ask and a raw commit of one row, so that the disk's drift hits both.
async fn lone_ask(host: &Host, url: &str) {
    let raw = RawWriter::connect(url).await;
    let (mut asks, mut commits) = (Vec::new(), Vec::new());
    for number in 1..=LONE_ASKS {
        let start = Instant::now();
        assert_eq!(host.ask("lone".into(), Request::Add { events: 0 }).await, number);
        asks.push(start.elapsed());
        let start = Instant::now();
        raw.write(0..1).await;
        commits.push(start.elapsed());
    }
    for (name, mut times) in [("ask-us", asks), ("commit-us", commits)] {
        times.sort();
        report(name, times[times.len() / 2].as_secs_f64() * 1e6);
    }
    let versions = async || {
        let row =
            raw.client.query_one("SELECT sum(version)::bigint FROM airside_shards", &[]).await;
        row.unwrap().get::<_, i64>(0)
    };
    let before = versions().await;
    host.ask_all(ENTITIES, |_| Request::Read).await;
    report("commits-for-reads", (versions().await - before) as f64);
}

/// Another node takes over entities that each have a state and a reminder in the future.
async fn takeover(host: Host, store: &str, folder: &Path, scale: u64) {
    let entities = TAKEOVER_ENTITIES * scale;
    host.ask_all(entities, |_| Request::Add { events: 0 }).await;
    let in_a_day = Duration::from_secs(24 * 3600);
    host.ask_all(FUTURE_REMINDERS * scale, move |_| Request::Remind { count: 1, delay: in_a_day })
        .await;
    host.node.leave().await.unwrap();

    let start = Instant::now();
    let host = Host::start(store, folder).await;
    report("takeover-first-answer-ms", start.elapsed().as_secs_f64() * 1e3);
    assert_eq!(host.ask_all(entities, |_| Request::Read).await.1, entities);
    report_rate("takeover-entities", entities, start);

    let (due, start) = (DUE_REMINDERS * scale, Instant::now());
    host.ask_all(due, |_| Request::Remind { count: 1, delay: Duration::ZERO }).await;
    wait_for_deliveries(due).await;
    report_rate("reminders", due, start);
}

async fn replay(host: &Host, scale: u64) {
    let events = EVENTS * scale;
    host.ask_all(events / 10, |_| Request::Add { events: 10 }).await;
    let start = Instant::now();
    let projection = host.node.projection(|| EventCount).unwrap();
    while projection.view(TIMEOUT).await.unwrap() < events {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    report_rate("projected-events", events, start);
}

fn main() {
    let arguments = <[String; 3]>::try_from(Vec::from_iter(std::env::args().skip(1)));
    let [workload, store, scale] = arguments.expect("the arguments are WORKLOAD STORE SCALE");
    let scale = scale.parse().expect("SCALE is a number");
    on_tokio(2, async move {
        if workload == "raw" {
            return raw::batched_upserts(&store).await;
        }
        let folder = tempfile::tempdir().unwrap();
        let host = Host::start(&store, folder.path()).await;
        match workload.as_str() {
            "writes" => writes(&host, scale).await,
            "lone" => lone_ask(&host, &store).await,
            "takeover" => takeover(host, &store, folder.path(), scale).await,
            "replay" => replay(&host, scale).await,
            other => panic!("there is no workload {other}"),
        }
    });
}
