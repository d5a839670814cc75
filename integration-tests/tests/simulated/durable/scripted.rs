//! A durable entity that does what its messages say.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use airside::{ActorRef, Durable, DurableContext, Failure, RemoteMessage, ReplyTo, State};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use tokio::time::sleep;

use crate::harness::millis;

/// One step of a handler. Times are in milliseconds.
#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Step {
    /// Appends a number to the state.
    Push(u32),
    /// Gives the state so many further bytes.
    Pad(usize),
    Send(String, Vec<Step>),
    Remind(String, u64, Vec<Step>),
    RemindEvery(String, u64, Vec<Step>),
    /// Appends the number, and sets a reminder for now with the next lower one.
    CountDown(u32),
    Cancel(String),
    Emit(u32),
    /// Publishes to the topic `numbers`.
    Publish(u64),
    Delete,
    Sleep(u64),
    Fail,
    Panic,
    /// Fails while `Outside::is_down` is set.
    CallOutside,
    /// Records the message's key in `Outside::keys`.
    RecordKey,
    WaitUntilCommitted,
    /// Has a task answer the ask at once.
    PassReplyOn,
    KeepReply,
    AnswerKeptReply,
    /// Tells the entity behind the ref.
    Tell(ActorRef<Script>, Vec<Step>),
    /// Stops the entity behind the ref, and waits for that.
    Stop(ActorRef<Script>),
    /// Stores a message for this entity that holds the ask's `ReplyTo`.
    StoreReply,
    /// Makes the state a value that can be encoded, but not decoded.
    Spoil,
    Data(ByteBuf),
}

/// The steps of one handler. The reply is the state's numbers afterwards.
#[derive(Serialize, Deserialize)]
pub(super) struct Script(pub(super) Vec<Step>, pub(super) Option<ReplyTo<Vec<u32>>>);

impl RemoteMessage for Script {
    const NAME: &'static str = "script";
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Numbers {
    numbers: Vec<u32>,
    padding: ByteBuf,
    #[serde(
        rename(serialize = "written", deserialize = "read"),
        skip_serializing_if = "Option::is_none"
    )]
    spoiled: Option<()>,
}

/// What the entities can reach that is not stored.
#[derive(Default)]
pub(super) struct Outside {
    pub(super) is_down: AtomicBool,
    pub(super) keys: Mutex<Vec<String>>,
    /// The shard and the number of each event, in a view that a projection keeps outside the store.
    pub(super) view: Mutex<BTreeSet<(u16, u64)>>,
    /// The id and the node of each instance that has started.
    pub(super) starts: Mutex<Vec<(String, String)>>,
}

impl Outside {
    pub(super) fn keys(&self) -> Vec<String> {
        self.keys.lock().unwrap().clone()
    }

    /// Returns the node of each instance of `id` so far.
    pub(super) fn nodes_of(&self, id: &str) -> Vec<String> {
        let starts = self.starts.lock().unwrap();
        starts.iter().filter(|(its, _)| its == id).map(|(_, node)| node.clone()).collect()
    }
}

pub(super) struct Scripted {
    outside: Arc<Outside>,
    kept: Option<ReplyTo<Vec<u32>>>,
}

impl Scripted {
    pub(super) fn new(outside: Arc<Outside>) -> Self {
        Self { outside, kept: None }
    }
}

impl Durable for Scripted {
    const NAME: &'static str = "scripted";
    type Message = Script;
    type State = Numbers;
    type Event = u32;

    async fn started(
        &mut self,
        _: &mut State<Numbers>,
        ctx: &mut DurableContext<Self>,
    ) -> Result<(), Failure> {
        self.outside.starts.lock().unwrap().push((ctx.id().into(), ctx.node().into()));
        Ok(())
    }

    async fn handle(
        &mut self,
        Script(steps, mut reply): Script,
        state: &mut State<Numbers>,
        ctx: &mut DurableContext<Self>,
    ) -> Result<(), Failure> {
        for step in steps {
            match step {
                Step::Push(number) => state.numbers.push(number),
                Step::Pad(size) => state.padding = ByteBuf::from(vec![0; size]),
                Step::Send(id, steps) => ctx.send::<Self>(&id, Script(steps, None))?,
                Step::Remind(name, delay, steps) => {
                    ctx.remind(&name, millis(delay), Script(steps, None))?
                }
                Step::RemindEvery(name, period, steps) => {
                    ctx.remind_every(&name, millis(period), Script(steps, None))?
                }
                Step::CountDown(0) | Step::Data(_) => {}
                Step::CountDown(number) => {
                    state.numbers.push(number);
                    ctx.remind(
                        "count",
                        millis(0),
                        Script(vec![Step::CountDown(number - 1)], None),
                    )?;
                }
                Step::Cancel(name) => ctx.cancel_reminder(&name),
                Step::Emit(number) => ctx.emit(&number)?,
                Step::Publish(number) => ctx.publish("numbers", &number)?,
                Step::Delete => ctx.delete(),
                Step::Sleep(time) => sleep(millis(time)).await,
                Step::Fail => return Err("it was told to fail".into()),
                Step::Panic => panic!("it was told to panic"),
                Step::CallOutside if self.outside.is_down.load(Relaxed) => {
                    return Err("the outside is down".into());
                }
                Step::CallOutside => {}
                Step::RecordKey => {
                    self.outside.keys.lock().unwrap().push(ctx.message_key().unwrap_or_default())
                }
                Step::WaitUntilCommitted => ctx.committed().await?,
                Step::PassReplyOn => {
                    let reply = reply.take().unwrap();
                    tokio::spawn(async { reply.send(Vec::new()) });
                }
                Step::KeepReply => self.kept = reply.take(),
                Step::AnswerKeptReply => self.kept.take().unwrap().send(state.numbers.clone()),
                Step::Tell(entity, steps) => {
                    entity.tell(Script(steps, None)).map_err(|error| error.to_string())?
                }
                Step::Stop(entity) => drop(entity.stop().await),
                Step::StoreReply => ctx.send::<Self>("other", Script(Vec::new(), reply.take()))?,
                Step::Spoil => state.spoiled = Some(()),
            }
        }
        if let Some(reply) = reply {
            reply.send(state.numbers.clone());
        }
        Ok(())
    }
}
