//! The receiver's side of flow control: the peer's credit that messages on this node hold.
//!
//! This state belongs to the link, because messages can stay in a mailbox after their connection
//! has ended. A new connection must not give the peer that credit a second time.

use std::collections::BTreeMap;
use std::collections::hash_map::Entry;
use std::mem;

use airside_core::internal::util::shrink_target;
use rustc_hash::FxHashMap;

use super::credit::WINDOW;
use super::state::Link;
use crate::frame::FrameHeader;

/// Credit is returned at once when the pending refund for one target reaches this size.
const PROMPT_REFUND: usize = WINDOW / 8;
/// A `HeldCredit` frame lists at most this many targets, so that it fits the size limit of a frame.
const MAX_LISTED_TARGETS: usize = 16_384;

/// The peer's credit that this node has not yet returned.
#[derive(Default)]
pub(super) struct ReceiveCredit {
    /// The cost of the messages that have arrived and are not yet taken, by target.
    held: FxHashMap<u64, usize>,
    /// The credit that has been released but not yet sent back, by target.
    refunds: BTreeMap<u64, usize>,
    refunds_total: usize,
}

impl ReceiveCredit {
    /// Returns the `HeldCredit` frame for a new connection, which replaces the pending refunds.
    pub(super) fn start_connection(&mut self) -> FrameHeader {
        self.take_refunds();
        let mut targets = Vec::new();
        for (&target, &bytes) in &self.held {
            targets.push((target, bytes as u64));
        }
        targets.sort_by_key(|&(target, bytes)| (std::cmp::Reverse(bytes), target));
        targets.truncate(MAX_LISTED_TARGETS);
        FrameHeader::HeldCredit { targets }
    }

    fn take_refunds(&mut self) -> BTreeMap<u64, usize> {
        self.refunds_total = 0;
        mem::take(&mut self.refunds)
    }

    /// Moves `bytes` from the held credit to the pending refunds. Returns whether those are due.
    fn release(&mut self, target: u64, bytes: usize) -> bool {
        if let Entry::Occupied(mut held) = self.held.entry(target) {
            debug_assert!(*held.get() >= bytes, "only credit that is held can be released");
            *held.get_mut() -= bytes;
            if *held.get() == 0 {
                held.remove();
            }
        }
        if let Some(capacity) = shrink_target(self.held.len(), self.held.capacity()) {
            self.held.shrink_to(capacity);
        }
        self.refunds_total += bytes;
        let refund = self.refunds.entry(target).or_default();
        *refund += bytes;
        *refund >= PROMPT_REFUND || self.refunds_total >= WINDOW
    }
}

impl Link {
    /// Records that messages for `target` have arrived, which cost `bytes` of credit.
    pub(crate) fn hold_credit(&self, target: u64, bytes: usize) {
        *self.receive_credit.lock().held.entry(target).or_default() += bytes;
    }

    /// Returns the credit that the messages for `target` hold, from all connections.
    pub(crate) fn held_credit(&self, target: u64) -> usize {
        self.receive_credit.lock().held.get(&target).copied().unwrap_or_default()
    }

    /// Releases credit that `hold_credit` has recorded. A small amount waits for `send_refunds`.
    pub(crate) fn release_credit(&self, target: u64, bytes: usize) {
        let mut credit = self.receive_credit.lock();
        let was_empty = credit.refunds_total == 0;
        let is_due = credit.release(target, bytes);
        drop(credit);
        if is_due {
            self.send_refunds();
        } else if was_empty {
            self.wake_reporter.notify_waiters();
        }
    }

    pub(crate) fn has_refunds(&self) -> bool {
        self.receive_credit.lock().refunds_total > 0
    }

    pub(crate) fn send_refunds(&self) {
        // The lock is held until the frames are queued. Otherwise a refund could follow the
        // `HeldCredit` frame of a new connection, which has already accounted for it.
        let mut credit = self.receive_credit.lock();
        let refunds = credit.take_refunds();
        self.change(|state| {
            for (target, bytes) in refunds {
                state.send_control(&FrameHeader::Credit { target, bytes: bytes as u64 }, &[]);
            }
        });
    }
}
