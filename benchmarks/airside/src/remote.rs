//! The workloads between two processes.

use std::time::Instant;

use airside::{Actor, ActorRef, Config, Context, Failure, Node, Props, RemoteMessage, ReplyTo};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use workloads::*;

use crate::TIMEOUT;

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

async fn node() -> Result<Node, Failure> {
    Ok(Node::builder(config()).kind("sink", Props::new(Sink::default)).start().await?)
}

pub async fn serve() -> Result<(), Failure> {
    let node = node().await?;
    node.expose(&node.system().spawn("sink", Props::new(Sink::default))?);
    Server::announce(node.address()).await;
    Ok(())
}

pub async fn connect(threads: usize) -> Result<(Server, ActorRef<SinkMessage>, Node), Failure> {
    let server = Server::start("serve", threads);
    let node = node().await?;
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
