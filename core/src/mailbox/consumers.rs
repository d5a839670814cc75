//! The actors that take messages from one shared queue.

use std::collections::{BTreeMap, BTreeSet};
use std::task::Waker;

/// The consumers of a shared queue, by their ids. The queue's lock guards this state.
#[derive(Default)]
pub(super) struct Consumers {
    /// The consumers that accept new messages.
    pub(super) accepting: BTreeSet<u64>,
    /// The consumers that may still take a message. It includes those in `accepting`, and those
    /// that have left but have not yet called `drain`.
    pub(super) draining: BTreeSet<u64>,
    /// The consumers that wait for a message.
    pub(super) idle: BTreeMap<u64, Waker>,
    /// Whether a message wakes any idle consumer, and not only the consumer that it was sent to.
    /// This is Akka's `attempt-teamwork`.
    attempts_teamwork: bool,
}

impl Consumers {
    pub(super) fn new(attempts_teamwork: bool) -> Self {
        Self { attempts_teamwork, ..Self::default() }
    }

    pub(super) fn add(&mut self, consumer: u64) {
        self.accepting.insert(consumer);
        self.draining.insert(consumer);
    }

    /// Removes one consumer from the idle list, and returns its waker.
    pub(super) fn take_any_idle(&mut self) -> Option<Waker> {
        self.idle.pop_first().map(|(_, waker)| waker)
    }

    /// Chooses the consumer to wake for a message that was sent to `addressee`, and removes that
    /// consumer from the idle list.
    pub(super) fn take_idle_for(&mut self, addressee: u64) -> Option<Waker> {
        // Even without teamwork, another consumer must take over if the addressee has left.
        let is_for_anyone = self.attempts_teamwork || !self.accepting.contains(&addressee);
        match self.idle.remove(&addressee) {
            Some(waker) => Some(waker),
            None if is_for_anyone => self.take_any_idle(),
            None => None,
        }
    }
}
