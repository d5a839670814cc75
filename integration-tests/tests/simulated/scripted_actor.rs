//! An actor that does as it is told.

use std::time::Duration;

use airside::{
    Actor, ActorRef, AskError, Context, Failure, Props, RemoteMessage, ReplyTo, StopReason,
};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::harness::LONG;

#[derive(Clone, Serialize, Deserialize)]
pub enum Command {
    /// Remember the number.
    Record(u64, ByteBuf),
    GetRecorded(ReplyTo<Vec<u64>>),
    /// Answer with this many bytes.
    ReplyWithBytes(ByteBuf, usize, ReplyTo<ByteBuf>),
    /// Answer with its address and path, after this long.
    Identify(Duration, ReplyTo<String>),
    /// Keep the reply unanswered.
    HoldReply(ReplyTo<String>),
    /// How many of the kept replies are still waited for.
    CountWaiting(ReplyTo<usize>),
    Hang,
    Fail(ReplyTo<String>),
    Forward(ActorRef<Command>, Box<Command>),
    Spawn(usize, ReplyTo<Vec<ActorRef<Command>>>),
    /// Remember `STOPPED` or `NODE_LOST` for each.
    Watch(Vec<ActorRef<Command>>),
    Stop,
}

pub const STOPPED: u64 = u64::MAX;
pub const NODE_LOST: u64 = u64::MAX - 1;

impl RemoteMessage for Command {
    const NAME: &'static str = "test.do";
}

pub fn bytes(count: usize) -> ByteBuf {
    ByteBuf::from(vec![0; count])
}

pub fn record(number: u64) -> Command {
    Command::Record(number, bytes(0))
}

pub async fn recorded(actor: &ActorRef<Command>) -> Vec<u64> {
    actor.ask(Command::GetRecorded, LONG).await.unwrap()
}

pub async fn identify(actor: &ActorRef<Command>) -> Result<String, AskError> {
    actor.ask(|reply| Command::Identify(Duration::ZERO, reply), LONG).await
}

#[derive(Default)]
pub struct ScriptedActor {
    recorded: Vec<u64>,
    held: Vec<ReplyTo<String>>,
}

impl ScriptedActor {
    pub fn props() -> Props<Self> {
        Props::new(Self::default).cloneable().with_hash_key(hash_key)
    }
}

/// The key of a `Identify` is its delay, below a millisecond.
pub fn hash_key(message: &Command, key: &mut Vec<u8>) {
    if let Command::Identify(delay, _) = message {
        key.extend(delay.as_nanos().to_le_bytes());
    }
}

impl Actor for ScriptedActor {
    type Message = Command;

    async fn handle(&mut self, message: Command, ctx: &mut Context<Self>) -> Result<(), Failure> {
        match message {
            Command::Record(number, _) => self.recorded.push(number),
            Command::GetRecorded(reply) => reply.send(self.recorded.clone()),
            Command::ReplyWithBytes(_, size, reply) => reply.send(bytes(size)),
            Command::Identify(delay, reply) => {
                if delay.as_millis() > 0 {
                    tokio::time::sleep(delay).await;
                }
                reply.send(ctx.myself().to_string());
            }
            Command::HoldReply(reply) => self.held.push(reply),
            Command::CountWaiting(reply) => {
                reply.send(self.held.iter().filter(|it| !it.is_closed()).count())
            }
            Command::Hang => std::future::pending().await,
            Command::Fail(_reply) => return Err("as told".into()),
            Command::Forward(to, message) => to.send(*message).await?,
            Command::Spawn(count, reply) => {
                let children = (0..count).map(|it| ctx.spawn(&it.to_string(), Self::props()));
                reply.send(children.collect::<Result<_, _>>()?);
            }
            Command::Watch(actors) => actors.iter().for_each(|actor| {
                ctx.watch(actor, |it| {
                    record(if *it.reason() == StopReason::NodeLost { NODE_LOST } else { STOPPED })
                });
            }),
            Command::Stop => ctx.stop(),
        }
        Ok(())
    }
}
