//! The workloads of topics.

use std::io::{Read, Write};
use std::net::TcpStream;

use airside::{Failure, Node, RemoteMessage, Subscription, Topic};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use workloads::topics::{Publisher, SUBSCRIBER_NODES, Shape};
use workloads::{PAYLOAD, Server, report, resident_bytes};

use crate::TIMEOUT;
use crate::remote::config;

const SUBSCRIPTIONS: usize = 1_000_000;

#[derive(Clone, Serialize, Deserialize)]
struct Payload(Bytes);

impl RemoteMessage for Payload {
    const NAME: &'static str = "bench.payload";
}

struct TopicPublisher {
    topic: Topic<Payload>,
    acks: Subscription<u64>,
}

impl Publisher for TopicPublisher {
    async fn publish(&mut self) {
        self.topic.send(Payload(Bytes::from_static(&[7; PAYLOAD]))).await.unwrap();
    }

    async fn next_ack(&mut self) -> u64 {
        self.acks.next().await.unwrap().unwrap()
    }
}

async fn join(seed: &str) -> Result<Node, Failure> {
    let config = config().with_list("airside.cluster.seeds", [seed]);
    Ok(Node::builder(config.with("airside.http.bind", "127.0.0.1:0")).start().await?)
}

pub async fn publish(workload: &str, threads: usize) -> Result<(), Failure> {
    let node = Node::builder(config()).start().await?;
    let acks = node.topic("acks").subscribe().await?;
    let role = format!("subscribe {workload} {}", node.address());
    let _subscribers = [(); SUBSCRIBER_NODES].map(|()| Server::start(&role, threads));
    let publisher = TopicPublisher { topic: node.topic("bench"), acks };
    if workload != "topic-1" {
        workloads::topics::run(workload, publisher).await;
        return Ok(());
    }
    let bystander = join(node.address()).await?;
    bystander.members_up(SUBSCRIBER_NODES + 2, TIMEOUT).await?;
    // This returns once the other nodes have the bystander's interests.
    let _other = bystander.topic::<u8>("other").subscribe().await?;
    let before = received_bytes(&bystander)?;
    workloads::topics::run(workload, publisher).await;
    report("bystander-bytes", received_bytes(&bystander)? - before);
    Ok(())
}

/// Returns the bytes that `node` has received on the streams of all its links.
fn received_bytes(node: &Node) -> Result<f64, Failure> {
    let mut http = TcpStream::connect(node.http_address().ok_or("the node serves no HTTP")?)?;
    http.write_all(b"GET /metrics HTTP/1.0\r\n\r\n")?;
    let mut metrics = String::new();
    http.read_to_string(&mut metrics)?;
    let links = metrics.lines().filter(|line| line.starts_with("airside_link_received_bytes"));
    let bytes: Vec<f64> = links.filter_map(|line| line.rsplit(' ').next()?.parse().ok()).collect();
    assert_eq!(bytes.len(), SUBSCRIBER_NODES + 1);
    Ok(bytes.iter().sum())
}

pub async fn subscribe(workload: &str, seed: &str) -> Result<(), Failure> {
    let node = Node::builder(config().with_list("airside.cluster.seeds", [seed])).start().await?;
    let Shape { subscribers, step } = Shape::of(workload);
    for _ in 0..subscribers {
        let mut messages = node.topic::<Payload>("bench").subscribe().await?;
        let acks = node.topic::<u64>("acks");
        tokio::spawn(async move {
            for steps in 1.. {
                for _ in 0..step {
                    assert_eq!(messages.next().await.unwrap().unwrap().0.len(), PAYLOAD);
                }
                acks.publish(steps).unwrap();
            }
        });
    }
    Server::announce(node.address()).await;
    Ok(())
}

/// Measures a million subscriptions to one topic, and then as many to a topic each.
pub async fn memory() -> Result<(), Failure> {
    let node = Node::builder(config()).start().await?;
    for (name, topics) in [("subscription-bytes", 1), ("own-topic-bytes", SUBSCRIPTIONS)] {
        let before = resident_bytes();
        let mut subscriptions = Vec::with_capacity(SUBSCRIPTIONS);
        for number in 0..SUBSCRIPTIONS {
            let topic = node.topic::<Payload>(&format!("{name}/{}", number % topics));
            subscriptions.push(topic.subscribe().await?);
        }
        report(name, (resident_bytes() - before) / SUBSCRIPTIONS as f64);
        std::mem::forget(subscriptions);
    }
    Ok(())
}
