//! The inbox: the state of a local actor that only the actor's own task uses.
//!
//! | File | Job |
//! |---|---|
//! | `next_message.rs` | chooses the next message |
//! | `turn.rs` | counts messages, and ends a turn at the dispatcher's limits |
//! | `cold_state.rs` | holds the stash, and the other state that most actors never use |
//! | `graceful_stop.rs` | waits for the work in progress of an actor that is stopping |
//! | `cleanup.rs` | cleans up when an instance or the actor ends |

mod cleanup;
mod cold_state;
mod graceful_stop;
mod next_message;
mod turn;

use std::sync::Arc;

use self::cold_state::InboxColdState;
use super::TimeLimits;
use super::cell::ActorCell;
use crate::actor_registry::Children;
use crate::mailbox::{LastTake, MessageBatch};

/// The receiving side of an actor's cell.
///
/// If the actor's task is cancelled, dropping the inbox terminates the actor for the outside world.
/// Every idle actor has an inbox, so the small fields are kept flat, where they need no padding.
pub(super) struct Inbox<M: Send + 'static> {
    pub(super) cell: Arc<ActorCell<M>>,
    /// The children of the actor's parent. It is `None` until the actor is registered there.
    pub(super) parent: Option<Arc<Children>>,
    batch: MessageBatch<M>,
    cold: Option<Box<InboxColdState<M>>>,
    /// How many more messages the actor may handle in this turn.
    left_in_turn: u32,
    /// Whether the queue is bounded. It is a copy, because senders write to the queue's cache line.
    is_bounded: bool,
    /// Whether the actor has a turn deadline, a lease or a handler timeout, or drops expired asks.
    /// It is a copy, because the originals are two pointers away.
    has_limits: bool,
    /// Whether the next message is a self event or was unstashed, and so is not from the queue.
    is_self_event: bool,
    last_take: LastTake,
}

impl<M: Send + 'static> Inbox<M> {
    /// Creates the inbox of `cell`. A `stash_capacity` of `None` means the default.
    pub(super) fn new(cell: Arc<ActorCell<M>>, stash_capacity: Option<usize>) -> Self {
        let dispatch = &cell.dispatch;
        let mut inbox = Self {
            parent: None,
            batch: MessageBatch::new(),
            cold: None,
            left_in_turn: dispatch.throughput,
            is_bounded: cell.queue().is_bounded(),
            has_limits: dispatch.deadline.is_some()
                || dispatch.lease.is_some()
                || cell.queue().drops_expired_asks(),
            is_self_event: false,
            last_take: LastTake::Nothing,
            cell,
        };
        if stash_capacity.is_some() {
            inbox.cold().stash_capacity = stash_capacity;
        }
        inbox
    }

    pub(super) fn set_time_limits(&mut self, limits: TimeLimits) {
        if limits != TimeLimits::default() {
            self.cold().time_limits = Some(Box::new(limits));
            self.has_limits |= limits.handler.is_some();
        }
    }

    #[inline]
    pub(super) fn time_limits(&self) -> TimeLimits {
        let limits = self.cold.as_ref().and_then(|cold| cold.time_limits.as_deref());
        limits.copied().unwrap_or_default()
    }

    /// Returns whether the inbox holds no batched and no unstashed message. It ignores the queue.
    pub(super) fn is_empty(&self) -> bool {
        self.batch.len() == 0 && self.cold.as_ref().is_none_or(|cold| cold.unstashed.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_inbox_is_four_pointers_and_eight_bytes() {
        assert_eq!(size_of::<Inbox<[u8; 100]>>(), 4 * size_of::<usize>() + 8);
    }
}
