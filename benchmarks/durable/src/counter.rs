//! The durable entity and the projection of the workloads.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use airside::{
    Durable, DurableContext, Failure, Projection, RemoteMessage, ReplyTo, State, StoredEvent,
};
use serde::{Deserialize, Serialize};
use workloads::durable::{TEXT, entity_of};

/// How many stored messages and reminders have been handled in this process.
pub static DELIVERED: AtomicU64 = AtomicU64::new(0);

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Request {
    Read,
    /// Counts, and emits so many events.
    Add {
        events: u32,
    },
    /// Counts, and passes a stored message on to another of so many entities, until no hop is left.
    Hop {
        number: u64,
        entities: u64,
        hops_left: u32,
    },
    /// Sets so many reminders, each of which is a last hop.
    Remind {
        count: u32,
        delay: Duration,
    },
}

#[derive(Serialize, Deserialize)]
pub struct Message(pub Request, pub Option<ReplyTo<u64>>);

impl RemoteMessage for Message {
    const NAME: &'static str = "bench.counter";
}

#[derive(Serialize, Deserialize)]
pub struct Count {
    count: u64,
    text: String,
}

impl Default for Count {
    fn default() -> Self {
        Self { count: 0, text: "x".repeat(TEXT) }
    }
}

pub struct Counter;

impl Durable for Counter {
    const NAME: &'static str = "counter";
    type Message = Message;
    type State = Count;
    type Event = String;

    async fn handle(
        &mut self,
        Message(request, reply): Message,
        state: &mut State<Count>,
        ctx: &mut DurableContext<Self>,
    ) -> Result<(), Failure> {
        match request {
            Request::Read => {}
            Request::Add { events } => {
                state.count += 1;
                for _ in 0..events {
                    ctx.emit(&state.text)?;
                }
            }
            Request::Hop { number, entities, hops_left } => {
                state.count += 1;
                DELIVERED.fetch_add(u64::from(reply.is_none()), Relaxed);
                if let Some(hops_left) = hops_left.checked_sub(1) {
                    let number = number + 10_007;
                    ctx.send::<Self>(
                        &entity_of(number, entities),
                        Message(Request::Hop { number, entities, hops_left }, None),
                    )?;
                }
            }
            Request::Remind { count, delay } => {
                for name in 0..count {
                    let last_hop = Request::Hop { number: 0, entities: 1, hops_left: 0 };
                    ctx.remind(&format!("{name} in {delay:?}"), delay, Message(last_hop, None))?;
                }
            }
        }
        if let Some(reply) = reply {
            reply.send(state.count);
        }
        Ok(())
    }
}

pub struct EventCount;

impl Projection for EventCount {
    const NAME: &'static str = "event-count";
    type Source = Counter;
    type View = u64;

    async fn apply(&mut self, _: StoredEvent<String>, count: &mut u64) -> Result<(), Failure> {
        *count += 1;
        Ok(())
    }
}
