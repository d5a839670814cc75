//! An actor that does as it is told.

use std::time::Duration;

use airside::{
    Actor, ActorRef, AskError, Context, Failure, Props, RemoteMessage, ReplyTo, StopReason,
};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::stage::LONG;

#[derive(Clone, Serialize, Deserialize)]
pub enum Do {
    /// Remember the number.
    Note(u64, ByteBuf),
    Notes(ReplyTo<Vec<u64>>),
    /// Answer with this many bytes.
    Grow(ByteBuf, usize, ReplyTo<ByteBuf>),
    /// Answer with its address and path, after this long.
    Name(Duration, ReplyTo<String>),
    /// Keep the reply unanswered.
    Hold(ReplyTo<String>),
    /// How many of the kept replies are still waited for.
    Waiting(ReplyTo<usize>),
    Hang,
    Fail(ReplyTo<String>),
    Pass(ActorRef<Do>, Box<Do>),
    Spawn(usize, ReplyTo<Vec<ActorRef<Do>>>),
    /// Remember `ENDED` or `LOST` for each.
    Watch(Vec<ActorRef<Do>>),
    Stop,
}

pub const ENDED: u64 = u64::MAX;
pub const LOST: u64 = u64::MAX - 1;

impl RemoteMessage for Do {
    const NAME: &'static str = "test.do";
}

pub fn bytes(count: usize) -> ByteBuf {
    ByteBuf::from(vec![0; count])
}

pub fn note(number: u64) -> Do {
    Do::Note(number, bytes(0))
}

pub async fn notes(puppet: &ActorRef<Do>) -> Vec<u64> {
    puppet.ask(Do::Notes, LONG).await.unwrap()
}

pub async fn name(puppet: &ActorRef<Do>) -> Result<String, AskError> {
    puppet.ask(|reply| Do::Name(Duration::ZERO, reply), LONG).await
}

#[derive(Default)]
pub struct Puppet {
    notes: Vec<u64>,
    held: Vec<ReplyTo<String>>,
}

impl Puppet {
    pub fn props() -> Props<Self> {
        Props::new(Self::default).cloneable().with_hash_key(hash_key)
    }
}

/// The key of a `Name` is its delay, below a millisecond.
pub fn hash_key(message: &Do, key: &mut Vec<u8>) {
    if let Do::Name(delay, _) = message {
        key.extend(delay.as_nanos().to_le_bytes());
    }
}

impl Actor for Puppet {
    type Message = Do;

    async fn handle(&mut self, message: Do, ctx: &mut Context<Self>) -> Result<(), Failure> {
        match message {
            Do::Note(number, _) => self.notes.push(number),
            Do::Notes(reply) => reply.send(self.notes.clone()),
            Do::Grow(_, size, reply) => reply.send(bytes(size)),
            Do::Name(delay, reply) => {
                if delay.as_millis() > 0 {
                    tokio::time::sleep(delay).await;
                }
                reply.send(ctx.myself().to_string());
            }
            Do::Hold(reply) => self.held.push(reply),
            Do::Waiting(reply) => reply.send(self.held.iter().filter(|it| !it.is_closed()).count()),
            Do::Hang => std::future::pending().await,
            Do::Fail(_reply) => return Err("as told".into()),
            Do::Pass(to, message) => to.send(*message).await?,
            Do::Spawn(count, reply) => {
                let children = (0..count).map(|it| ctx.spawn(&it.to_string(), Self::props()));
                reply.send(children.collect::<Result<_, _>>()?);
            }
            Do::Watch(actors) => actors.iter().for_each(|actor| {
                ctx.watch(actor, |it| {
                    note(if *it.reason() == StopReason::NodeLost { LOST } else { ENDED })
                });
            }),
            Do::Stop => ctx.stop(),
        }
        Ok(())
    }
}
