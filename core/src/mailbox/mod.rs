//! Mailboxes, in which messages wait for their actor.
//!
//! # The wake-up protocol
//! An actor that finds its queue empty marks itself as idle, while it still holds the queue's lock.
//! A sender removes that mark under the same lock, and then wakes the actor. So either the actor
//! sees the message, or the sender sees the mark.
//!
//! In a flood, an actor may mark itself as lingering in place of idle. It then looks at its queue
//! again by itself, so a tell on the fast path need not wake it. See `dispatch/linger.rs`.
//!
//! Signals bypass the queue. The sender of a signal sets a bit in [`Signals`], and then wakes the
//! actor's task, whatever the task is waiting for.
//!
//! [`MailboxCell`] has the senders' side of the protocol, and [`MailboxReceiver`] has the actor's
//! side. Both are traits, so that `loom_tests.rs` can run the same code as a real actor does.

mod backlog;
mod buffer;
mod cell;
mod consumers;
#[cfg(all(test, airside_loom))]
mod loom_tests;
mod order;
mod queue;
mod receiver;
mod settings;
mod shared;
mod signals;

pub(crate) use backlog::{BACKLOG_CHECK_STEP, Backlog, BacklogWarnings};
pub(crate) use buffer::MessageBatch;
pub(crate) use cell::{MailboxCell, OwnOrSharedQueue};
pub use order::{Mailbox, Ticket};
pub(crate) use order::{PriorityFn, PriorityMailbox};
pub(crate) use queue::{MessageQueue, TakeOptions};
pub(crate) use receiver::{LastTake, MailboxReceiver, NextStep, ReceiverParts};
pub(crate) use settings::{MailboxSettings, MailboxTypes};
pub(crate) use shared::SharedMailbox;
pub(crate) use signals::{Signal, Signals};
