//! The sender's side of flow control, in bytes of credit. The amounts are fixed by wire version 1.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use rustc_hash::FxHashMap;

/// A target accepts another message while its outstanding credit is below this window.
pub(crate) const WINDOW: usize = 1 << 20;
/// Every target accepts another message while the whole link has less than this outstanding. One
/// window can fill during a scheduler delay, so a quiet link allows four.
const QUIET_LINK_LIMIT: usize = 4 * WINDOW;
/// A link accepts no more messages when it has this much credit outstanding.
pub(crate) const LINK_CAP: usize = 32 << 20;
/// This last part of `LINK_CAP` is reserved for targets that keep up, so that slow targets cannot
/// use all of the link's credit.
const RESERVE: usize = 8 << 20;
/// While the link uses its reserve, one target may have at most this much credit outstanding.
const RESERVE_SHARE: usize = 16 << 10;

/// Returns the credit that a message costs, given the size of its body and the number of its asks.
/// The cost includes the memory for the receiver's bookkeeping.
pub fn credit_cost(body: usize, asks: usize) -> usize {
    body + 64 + 192 * asks
}

/// A fair mutex that makes the senders that wait for one target's credit proceed in arrival order.
pub(super) type WaitQueue = Arc<tokio::sync::Mutex<()>>;

/// The credit of one link that is outstanding: charged for messages, and not yet refunded.
#[derive(Default)]
pub(super) struct SendCredit {
    outstanding: FxHashMap<u64, usize>,
    total: usize,
    wait_queues: FxHashMap<u64, WaitQueue>,
}

impl SendCredit {
    /// Returns whether `target` has credit for `cost`, and no other sender is waiting ahead of the
    /// caller. `has_turn` is true if the caller is at the front of the target's wait queue.
    #[inline]
    pub(super) fn admits(&self, target: u64, cost: usize, has_turn: bool) -> bool {
        let owed = self.outstanding.get(&target).copied().unwrap_or_default();
        let has_room = if self.total < LINK_CAP - RESERVE {
            owed < WINDOW || self.total < QUIET_LINK_LIMIT
        } else {
            self.total < LINK_CAP && owed + cost <= RESERVE_SHARE
        };
        has_room && (has_turn || !self.wait_queues.contains_key(&target))
    }

    #[inline]
    pub(super) fn charge(&mut self, target: u64, cost: usize) {
        if let Some(owed) = self.outstanding.get_mut(&target) {
            *owed += cost;
        } else {
            self.outstanding.insert(target, cost);
        }
        self.total += cost;
    }

    pub(super) fn refund(&mut self, target: u64, bytes: usize) {
        if let Entry::Occupied(mut owed) = self.outstanding.entry(target) {
            debug_assert!(*owed.get() <= self.total, "the total includes every target's credit");
            // The amount comes from the peer, which may refund more than is outstanding.
            let bytes = bytes.min(*owed.get());
            self.total -= bytes;
            *owed.get_mut() -= bytes;
            if *owed.get() == 0 {
                owed.remove();
            }
        }
    }

    /// Forgets all outstanding credit, because each connection starts with full windows.
    pub(super) fn clear(&mut self) {
        self.outstanding = FxHashMap::default();
        self.total = 0;
    }

    pub(super) fn join_wait_queue(&mut self, target: u64) -> WaitQueue {
        self.wait_queues.entry(target).or_default().clone()
    }

    pub(super) fn leave_wait_queue(&mut self, target: u64, wait_queue: WaitQueue) {
        // If only the map and the caller hold the queue, the caller was the last waiting sender.
        if Arc::strong_count(&wait_queue) == 2 {
            self.wait_queues.remove(&target);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn try_send(credit: &mut SendCredit, target: u64, cost: usize) -> bool {
        let is_admitted = credit.admits(target, cost, false);
        if is_admitted {
            credit.charge(target, cost);
        }
        is_admitted
    }

    #[test]
    fn a_full_target_has_room_again_after_a_refund() {
        let mut credit = SendCredit::default();
        assert!(try_send(&mut credit, 1, WINDOW) && try_send(&mut credit, 2, QUIET_LINK_LIMIT));
        assert!(!try_send(&mut credit, 1, 1) && try_send(&mut credit, 3, 1));
        credit.refund(1, 1);
        assert!(try_send(&mut credit, 1, 1));
    }

    #[test]
    fn a_target_has_more_than_its_window_only_on_a_quiet_link() {
        let mut credit = SendCredit::default();
        let mut fill = |target| (0..100).filter(|_| try_send(&mut credit, target, WINDOW)).count();
        assert_eq!([fill(1), fill(2), fill(3)], [4, 1, 1]);
    }

    #[test]
    fn stuck_targets_leave_room_for_small_messages_to_others() {
        let mut credit = SendCredit::default();
        let stuck = (0..100).filter(|target| try_send(&mut credit, *target, WINDOW)).count();
        assert_eq!(stuck * WINDOW, LINK_CAP - RESERVE);
        assert!(try_send(&mut credit, 100, 1000));
    }
}
