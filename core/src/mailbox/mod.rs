//! Where messages wait for their actor.
//!
//! # The wake-up protocol
//! An actor that finds its queue empty marks itself idle there, under the same lock. A sender
//! takes that mark off, under the lock, and wakes it. So either the actor sees the message or the
//! sender sees the mark. Signals bypass the queue: a bit is set in [`Signals`], and then the task
//! is woken whatever it waits for. `loom_tests.rs` checks both.

mod buffer;
#[cfg(all(test, airside_loom))]
mod loom_tests;
mod order;
mod queue;
mod settings;
mod shared;
mod signals;

pub(crate) use buffer::MessageBatch;
pub use order::{Mailbox, Ticket};
pub(crate) use order::{PriorityFn, PriorityMailbox};
pub(crate) use queue::{MessageQueue, PushPermit, TakeResult, Wakeup};
pub(crate) use settings::{MailboxSettings, MailboxTypes};
pub(crate) use shared::SharedMailbox;
pub(crate) use signals::{Signal, Signals};
