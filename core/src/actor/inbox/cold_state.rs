//! The stash, and the other parts of an inbox that are allocated only when they are first needed.

use std::collections::VecDeque;
use std::mem;
use std::pin::Pin;
use std::sync::Arc;
use std::task::Waker;

use tokio::time::{Instant, Sleep};

use super::Inbox;
use crate::actor::TimeLimits;
use crate::actor::self_events::SelfEvents;
use crate::actor::start_failure::StartFailure;
use crate::actor::supervision::ConsecutiveFailures;
use crate::actor::work_in_progress::WorkInProgress;
use crate::error::Failure;
use crate::mailbox::{MailboxSettings, Signal};

/// The fields of an inbox that most actors never use.
pub(in crate::actor) struct InboxColdState<M> {
    pub(super) self_events: Option<SelfEvents<M>>,
    pub(in crate::actor) stash: VecDeque<M>,
    /// `None` means the default capacity.
    pub(super) stash_capacity: Option<usize>,
    /// The unstashed messages, which the actor handles before all other messages.
    pub(super) unstashed: VecDeque<M>,
    /// Whether the last message was a self event. If so, the mailbox is next, so that a fast timer
    /// cannot starve the mailbox.
    pub(super) self_event_was_last: bool,
    /// When the current turn began. It is recorded only if the dispatcher has a deadline.
    pub(super) turn_began: Option<Instant>,
    /// The failures since the actor last handled a message successfully.
    pub(in crate::actor) consecutive_failures: Option<ConsecutiveFailures>,
    /// A failure that a child has escalated, which ends the instance.
    pub(super) escalated_failure: Option<Failure>,
    /// A copy of the cell's pointer, once the actor has had a pipe or a stash.
    pub(super) work: Option<Arc<WorkInProgress>>,
    /// Wakes an actor that waits in a graceful stop.
    pub(super) grace_timer: Option<Pin<Box<Sleep>>>,
    pub(super) time_limits: Option<Box<TimeLimits>>,
    /// `Some` from a failed start until the next successful one.
    pub(super) start_failure: Option<Box<StartFailure>>,
}

impl<M> InboxColdState<M> {
    fn new() -> Self {
        Self {
            self_events: None,
            stash: VecDeque::new(),
            stash_capacity: None,
            unstashed: VecDeque::new(),
            self_event_was_last: false,
            turn_began: None,
            consecutive_failures: None,
            escalated_failure: None,
            work: None,
            grace_timer: None,
            time_limits: None,
            start_failure: None,
        }
    }

    pub(in crate::actor) fn stash_capacity(&self) -> usize {
        self.stash_capacity.unwrap_or(MailboxSettings::DEFAULT_STASH_CAPACITY)
    }
}

impl<M: Send + 'static> Inbox<M> {
    /// Returns the cold state, and allocates it on the first call.
    pub(in crate::actor) fn cold(&mut self) -> &mut InboxColdState<M> {
        self.cold.get_or_insert_with(|| Box::new(InboxColdState::new()))
    }

    /// Returns the self events, and makes the actor poll them before its next message.
    pub(in crate::actor) fn self_events(&mut self) -> &mut SelfEvents<M> {
        self.cell.signals.set(Signal::SelfEvent);
        let cell = self.cell.clone();
        self.cold().self_events.get_or_insert_with(|| SelfEvents::new(Waker::from(cell)))
    }

    /// Makes the stashed messages the next ones, ahead of those that were unstashed earlier.
    pub(in crate::actor) fn unstash(&mut self) {
        if let Some(cold) = &mut self.cold {
            cold.stash.append(&mut cold.unstashed);
            mem::swap(&mut cold.stash, &mut cold.unstashed);
            self.cell.signals.set(Signal::SelfEvent);
            self.publish_work();
        }
    }
}
