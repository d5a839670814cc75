//! A general-purpose test actor, which tests control with commands.

use std::time::Duration;

use airside::{
    Actor, ActorRef, AskError, Context, Failure, Props, RemoteMessage, ReplyTo, StopReason,
};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::harness::LONG;

/// A command for a [`ScriptedActor`]. A `ByteBuf` in a command only pads the message.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Command {
    /// Records the number.
    Record(u64, ByteBuf),
    /// Replies with all recorded numbers.
    GetRecorded(ReplyTo<Vec<u64>>),
    /// Replies with this many bytes.
    ReplyWithBytes(ByteBuf, usize, ReplyTo<ByteBuf>),
    /// Replies with the actor's address and path after this delay.
    Identify(Duration, ReplyTo<String>),
    /// Keeps the reply handle and never answers.
    HoldReply(ReplyTo<String>),
    /// Replies with the number of held replies whose askers are still waiting.
    CountWaiting(ReplyTo<usize>),
    /// Never returns from the handler.
    Hang,
    /// Fails the handler without replying.
    Fail(ReplyTo<String>),
    /// Sends the inner command to another actor.
    Forward(ActorRef<Command>, Box<Command>),
    /// Spawns this many children, and replies with their refs.
    Spawn(usize, ReplyTo<Vec<ActorRef<Command>>>),
    /// Watches the actors, and records `STOPPED` or `NODE_LOST` when each one terminates.
    Watch(Vec<ActorRef<Command>>),
    Stop,
}

/// The number that is recorded when a watched actor terminates, unless its node was lost.
pub(crate) const STOPPED: u64 = u64::MAX;
/// The number that is recorded when the node of a watched actor is lost.
pub(crate) const NODE_LOST: u64 = u64::MAX - 1;

impl RemoteMessage for Command {
    const NAME: &'static str = "test.do";
}

pub(crate) fn bytes(count: usize) -> ByteBuf {
    ByteBuf::from(vec![0; count])
}

pub(crate) fn record(number: u64) -> Command {
    Command::Record(number, bytes(0))
}

pub(crate) async fn recorded(actor: &ActorRef<Command>) -> Vec<u64> {
    actor.ask(Command::GetRecorded, LONG).await.unwrap()
}

pub(crate) async fn identify(actor: &ActorRef<Command>) -> Result<String, AskError> {
    actor.ask(|reply| Command::Identify(Duration::ZERO, reply), LONG).await
}

/// An actor that carries out each [`Command`] that it receives.
#[derive(Default)]
pub(crate) struct ScriptedActor {
    recorded: Vec<u64>,
    held: Vec<ReplyTo<String>>,
}

impl ScriptedActor {
    pub(crate) fn props() -> Props<Self> {
        Props::new(Self::default).cloneable().with_hash_key(hash_key)
    }
}

/// Uses the delay of an `Identify` as its hash key. The actor ignores a delay below a millisecond,
/// so such a delay serves only as a key.
pub(crate) fn hash_key(message: &Command, key: &mut Vec<u8>) {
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
                reply.send(self.held.iter().filter(|held| !held.is_closed()).count())
            }
            Command::Hang => std::future::pending().await,
            Command::Fail(_reply) => return Err("as told".into()),
            Command::Forward(to, message) => to.send(*message).await?,
            Command::Spawn(count, reply) => {
                let children = (0..count).map(|index| ctx.spawn(&index.to_string(), Self::props()));
                reply.send(children.collect::<Result<_, _>>()?);
            }
            Command::Watch(actors) => {
                for actor in &actors {
                    ctx.watch(actor, |terminated| {
                        let is_lost = *terminated.reason() == StopReason::NodeLost;
                        record(if is_lost { NODE_LOST } else { STOPPED })
                    });
                }
            }
            Command::Stop => ctx.stop(),
        }
        Ok(())
    }
}
