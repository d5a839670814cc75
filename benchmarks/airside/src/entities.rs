//! The workloads for entities, compared with plain actors.

use std::net::UdpSocket;
use std::time::{Duration, Instant};

use airside::{Actor, ActorRef, Context, EntityProps, Failure, Node, Props};
use tempfile::TempDir;
use workloads::*;

use crate::TIMEOUT;
use crate::remote::{Sink, SinkMessage, config, flood, node, payload};

const ENTITIES: u64 = 1_000_000;
const HOSTS: usize = 3;

/// An actor that replies with the resident memory of its process, in bytes.
struct MemoryReporter;

impl Actor for MemoryReporter {
    type Message = SinkMessage;

    async fn handle(&mut self, message: SinkMessage, _: &mut Context<Self>) -> Result<(), Failure> {
        if let SinkMessage::Total(reply) = message {
            reply.send(resident_bytes() as u64);
        }
        Ok(())
    }
}

fn sinks() -> EntityProps<Sink> {
    EntityProps::from(Props::new(Sink::default)).with_idle_timeout(TIMEOUT)
}

pub async fn host(voter: &str) -> Result<(), Failure> {
    let node = node(config().with_list("airside.cluster.voters", [voter])).await?;
    node.entities("sinks", sinks())?;
    node.expose(&node.system().spawn("sink", Props::new(Sink::default))?);
    node.expose(&node.system().spawn("memory", Props::new(|| MemoryReporter))?);
    Server::announce(node.address()).await;
    Ok(())
}

/// Starts a node that is the only voter, and `count` processes that host entities.
pub async fn cluster(
    count: usize,
    threads: usize,
) -> Result<(Node, Vec<Server>, TempDir), Failure> {
    let voter = UdpSocket::bind("127.0.0.1:0")?.local_addr()?;
    let folder = tempfile::tempdir()?;
    let config = config().with("airside.remote.bind", voter);
    let config = config.with("airside.cluster.data-dir", folder.path().display());
    let node = node(config.with_list("airside.cluster.voters", [voter])).await?;
    let hosts = (0..count).map(|_| Server::start(&format!("host {voter}"), threads)).collect();
    node.members_up(count + 1, TIMEOUT).await?;
    // Give the cluster time to allocate the shards.
    tokio::time::sleep(Duration::from_secs(1)).await;
    Ok((node, hosts, folder))
}

pub async fn tell(threads: usize) -> Result<(), Failure> {
    let (node, hosts, _folder) = cluster(1, threads).await?;
    let plain = node.lookup(&hosts[0].address, "/sink", TIMEOUT).await?;
    let entity = node.remote_entities("sinks")?.get("customer-1");
    // Alternate between the two targets, so that a change in the machine's speed affects both.
    let rounds = 8;
    let mut times = [Duration::ZERO; 2];
    for _ in 0..rounds {
        for (time, sink) in times.iter_mut().zip([&plain, &entity]) {
            *time += flood(sink, REMOTE_TELLS / rounds, PAYLOAD).await?.elapsed();
        }
    }
    for (name, time) in ["remote-actor", "remote-entity"].iter().zip(times) {
        report(&format!("{name}/remote-actor"), REMOTE_TELLS as f64 / time.as_secs_f64());
    }
    Ok(())
}

/// Compares asks to an entity on the asker's own node with asks to a plain actor.
pub async fn ask_on_this_node() -> Result<(), Failure> {
    let (node, _, _folder) = cluster(0, 0).await?;
    let plain = node.system().spawn("sink", Props::new(Sink::default))?;
    let entity = node.entities("sinks", sinks())?.get("customer-1");
    let mut rates = [Vec::new(), Vec::new()];
    for _ in 0..5 {
        for (rates, sink) in rates.iter_mut().zip([&plain, &entity]) {
            let start = Instant::now();
            for _ in 0..ASKS {
                assert_eq!(sink.ask(SinkMessage::Total, TIMEOUT).await?, 0);
            }
            rates.push(ASKS as f64 / start.elapsed().as_secs_f64());
        }
    }
    for (name, rates) in ["local-ask", "local-entity-ask"].iter().zip(rates) {
        report(&format!("{name}/local-ask"), median(rates));
    }
    Ok(())
}

async fn total_resident_bytes(reporters: &[ActorRef<SinkMessage>]) -> Result<u64, Failure> {
    let mut bytes = 0;
    for reporter in reporters {
        bytes += reporter.ask(SinkMessage::Total, TIMEOUT).await?;
    }
    Ok(bytes)
}

pub async fn million(threads: usize) -> Result<(), Failure> {
    let (node, hosts, _folder) = cluster(HOSTS, threads).await?;
    let mut reporters = Vec::new();
    for host in &hosts {
        reporters.push(node.lookup(&host.address, "/memory", TIMEOUT).await?);
    }
    let sinks = node.remote_entities("sinks")?;
    let before = total_resident_bytes(&reporters).await?;
    let start = Instant::now();
    let mut clients = tokio::task::JoinSet::new();
    for (client, sinks) in (0..1000).zip(std::iter::repeat(sinks)) {
        clients.spawn(async move {
            for id in (client..ENTITIES).step_by(1000) {
                let sink = sinks.get(&format!("customer-{id}"));
                sink.send(SinkMessage::Take(payload(1))).await.unwrap();
                assert_eq!(sink.ask(SinkMessage::Total, TIMEOUT).await.unwrap(), 1);
            }
        });
    }
    clients.join_all().await;
    assert!(start.elapsed() < TIMEOUT, "some were passivated");
    report_rate("entities-started/entities-started", ENTITIES, start);
    let bytes = (total_resident_bytes(&reporters).await? - before) as f64 / ENTITIES as f64;
    report("bytes-an-entity/bytes-an-entity", bytes);
    Ok(())
}
