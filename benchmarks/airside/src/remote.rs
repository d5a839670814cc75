//! The workloads between two processes.

use std::time::Instant;

use airside::{
    Actor, ActorRef, Config, Context, Failure, Node, Props, RemoteMessage, ReplyTo, Router, Spread,
};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use workloads::*;

use crate::TIMEOUT;

const VARIANT_TELLS: u64 = 1_000_000;

/// The message type of [`Sink`].
#[derive(Serialize, Deserialize)]
pub enum SinkMessage {
    Take(ByteBuf),
    Echo(ByteBuf, ReplyTo<ByteBuf>),
    /// Asks for the number of bytes that `Take` messages have delivered so far.
    Total(ReplyTo<u64>),
}

impl RemoteMessage for SinkMessage {
    const NAME: &'static str = "bench.post";
}

/// An actor that counts the bytes that it receives.
#[derive(Default)]
pub struct Sink(u64);

impl Actor for Sink {
    type Message = SinkMessage;

    async fn handle(&mut self, message: SinkMessage, _: &mut Context<Self>) -> Result<(), Failure> {
        match message {
            SinkMessage::Take(bytes) => self.0 += bytes.len() as u64,
            SinkMessage::Echo(bytes, reply) => reply.send(bytes),
            SinkMessage::Total(reply) => reply.send(self.0),
        }
        Ok(())
    }
}

pub fn payload(size: usize) -> ByteBuf {
    ByteBuf::from(vec![7; size])
}

pub fn config() -> Config {
    Config::default().with("airside.remote.bind", "127.0.0.1:0")
}

pub async fn node(config: Config) -> Result<Node, Failure> {
    Ok(Node::builder(config).kind("sink", Props::new(Sink::default)).start().await?)
}

pub async fn serve() -> Result<(), Failure> {
    let node = node(config()).await?;
    node.expose(&node.system().spawn("sink", Props::new(Sink::default))?);
    Server::announce(node.address()).await;
    Ok(())
}

pub async fn connect(threads: usize) -> Result<(Server, ActorRef<SinkMessage>, Node), Failure> {
    let server = Server::start("serve", threads);
    let node = node(config()).await?;
    let sink = node.lookup(&server.address, "/sink", TIMEOUT).await?;
    Ok((server, sink, node))
}

/// Sends `count` messages of `size` bytes, waits until all are handled, and returns the time at
/// which sending started.
pub async fn flood(
    sink: &ActorRef<SinkMessage>,
    count: u64,
    size: usize,
) -> Result<Instant, Failure> {
    let before = sink.ask(SinkMessage::Total, TIMEOUT).await?;
    let start = Instant::now();
    for _ in 0..count {
        sink.send(SinkMessage::Take(payload(size))).await?;
    }
    assert_eq!(sink.ask(SinkMessage::Total, TIMEOUT).await? - before, count * size as u64);
    Ok(start)
}

pub async fn tell(threads: usize) -> Result<(), Failure> {
    let (_server, sink, _) = connect(threads).await?;
    report_rate("remote-tell", REMOTE_TELLS, flood(&sink, REMOTE_TELLS, PAYLOAD).await?);
    Ok(())
}

pub async fn ask(threads: usize) -> Result<(), Failure> {
    let (_server, sink, _) = connect(threads).await?;
    let mut times = Vec::new();
    for _ in 0..WARM_UP + ROUND_TRIPS {
        let start = Instant::now();
        let echoed = sink.ask(|reply| SinkMessage::Echo(payload(PAYLOAD), reply), TIMEOUT).await?;
        times.push(start.elapsed());
        assert_eq!(echoed.len(), PAYLOAD);
    }
    report_round_trips(times);
    Ok(())
}

/// Measures remote sends of different sizes, and a cluster pool. Rates are in bytes of payload per
/// second.
pub async fn variants(threads: usize) -> Result<(), Failure> {
    let (_first, sink, node) = connect(threads).await?;
    for (name, count, size) in
        [("100-bytes", VARIANT_TELLS, PAYLOAD), ("64-KB", 4000, 64_000), ("4-MB", 64, 4_000_000)]
    {
        report_rate(
            &format!("{name}/100-bytes"),
            count * size as u64,
            flood(&sink, count, size).await?,
        );
    }

    let second = Server::start("serve", threads);
    node.lookup::<SinkMessage>(&second.address, "/sink", TIMEOUT).await?;
    node.members_up(3, TIMEOUT).await?;
    let router = Router::round_robin(6).with_spread(Spread::default().with_max_per_node(2));
    let pool: ActorRef<SinkMessage> = node.spawn_kind("pool", "sink", router)?;
    pool.routees_ready(6, TIMEOUT).await?;
    let start = Instant::now();
    for _ in 0..VARIANT_TELLS {
        pool.send(SinkMessage::Take(payload(PAYLOAD))).await?;
    }
    let mut bytes = 0;
    for routee in pool.routees() {
        bytes += routee.ask(SinkMessage::Total, TIMEOUT).await?;
    }
    assert_eq!(bytes, VARIANT_TELLS * PAYLOAD as u64);
    report_rate("pool-on-three-nodes/100-bytes", bytes, start);
    Ok(())
}
