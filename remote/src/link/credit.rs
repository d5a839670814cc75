//! The sender's side of flow control, in bytes of credit. The amounts are fixed by wire version 1.

use std::collections::hash_map::Entry;
use std::mem;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::traffic_class::TrafficClass;

/// A target accepts another message while its outstanding credit is below this window.
pub(super) const WINDOW: usize = 1 << 20;
/// Every target accepts another message while the whole link has less than this outstanding. One
/// window can fill during a scheduler delay, so a target may use four while the link is quiet.
const QUIET_LINK_LIMIT: usize = 4 * WINDOW;
/// A link accepts no more messages of users when it has this much credit outstanding.
pub(crate) const LINK_CAP: usize = 32 << 20;
/// This last part of `LINK_CAP` is reserved for targets that keep up, so that slow targets cannot
/// use all of the link's credit.
const RESERVE: usize = 8 << 20;
/// While the link uses its reserve, one target may have at most this much credit outstanding.
const RESERVE_SHARE: usize = 16 << 10;
/// A link accepts no more system messages when they have this much credit outstanding.
pub(crate) const SYSTEM_CAP: usize = 8 << 20;
/// What a message costs besides its body, and what each of its asks adds.
const MESSAGE_OVERHEAD: usize = 64;
const ASK_OVERHEAD: usize = 192;

/// Returns the credit that a message costs, given the size of its body and the number of its asks.
/// The cost includes the memory for the receiver's bookkeeping.
pub fn credit_cost(body: usize, asks: usize) -> usize {
    body + MESSAGE_OVERHEAD + ASK_OVERHEAD * asks
}

/// A fair mutex that makes the senders that wait for one target's credit proceed in arrival order.
pub(super) type WaitQueue = Arc<tokio::sync::Mutex<()>>;

/// The credit of one class of a link's traffic that is outstanding: charged for messages, and not
/// yet refunded.
pub(super) struct SendCredit {
    class: TrafficClass,
    outstanding: FxHashMap<u64, usize>,
    total: usize,
    /// The part of `outstanding` that was charged before the last connection ended. It stays
    /// charged until the peer says how much of it is still held.
    carried: FxHashMap<u64, usize>,
    wait_queues: FxHashMap<u64, WaitQueue>,
}

impl SendCredit {
    pub(super) fn new(class: TrafficClass) -> Self {
        Self {
            class,
            outstanding: FxHashMap::default(),
            total: 0,
            carried: FxHashMap::default(),
            wait_queues: FxHashMap::default(),
        }
    }

    /// Returns whether `target` has credit for `cost`, and no other sender is waiting ahead of the
    /// caller. `has_turn` is true if the caller is at the front of the target's wait queue.
    #[inline]
    pub(super) fn admits(&self, target: u64, cost: usize, has_turn: bool) -> bool {
        let outstanding = self.outstanding.get(&target).copied().unwrap_or_default();
        let has_room = if self.class == TrafficClass::System {
            outstanding < WINDOW && self.total < SYSTEM_CAP
        } else if self.total < LINK_CAP - RESERVE {
            outstanding < WINDOW || self.total < QUIET_LINK_LIMIT
        } else {
            self.total < LINK_CAP && outstanding + cost <= RESERVE_SHARE
        };
        has_room && (has_turn || !self.wait_queues.contains_key(&target))
    }

    #[inline]
    pub(super) fn charge(&mut self, target: u64, cost: usize) {
        if let Some(outstanding) = self.outstanding.get_mut(&target) {
            *outstanding += cost;
        } else {
            self.outstanding.insert(target, cost);
        }
        self.total += cost;
    }

    pub(super) fn refund(&mut self, target: u64, bytes: usize) {
        if let Entry::Occupied(mut outstanding) = self.outstanding.entry(target) {
            debug_assert!(
                *outstanding.get() <= self.total,
                "the total includes every target's credit"
            );
            // The amount comes from the peer, which may refund more than is outstanding.
            let bytes = bytes.min(*outstanding.get());
            self.total -= bytes;
            *outstanding.get_mut() -= bytes;
            if *outstanding.get() == 0 {
                outstanding.remove();
            }
        }
    }

    /// Records that a connection has ended. The peer may still hold the messages that were sent.
    pub(super) fn carry_over(&mut self) {
        self.carried = self.outstanding.clone();
    }

    /// Refunds the credit from earlier connections, except the amounts that the peer still holds.
    pub(super) fn refund_carried(&mut self, held: &[(u64, u64)]) {
        let mut unheld = mem::take(&mut self.carried);
        for (target, bytes) in held {
            if let Some(carried) = unheld.get_mut(target) {
                *carried = carried.saturating_sub(usize::try_from(*bytes).unwrap_or(usize::MAX));
            }
        }
        for (target, bytes) in unheld {
            self.refund(target, bytes);
        }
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
    fn a_new_connection_refunds_only_the_credit_that_the_peer_no_longer_holds() {
        let mut credit = SendCredit::new(TrafficClass::User);
        for target in 1..=3 {
            credit.charge(target, 1000);
        }
        credit.carry_over();
        credit.charge(1, 7);
        credit.refund_carried(&[(1, 400), (2, u64::MAX), (9, 1000)]);
        let outstanding = [1, 2, 3, 9].map(|target| credit.outstanding.get(&target).copied());
        assert_eq!(outstanding, [Some(407), Some(1000), None, None]);
        credit.refund_carried(&[]);
        assert_eq!(credit.total, 1407);
    }

    #[test]
    fn system_traffic_has_one_window_for_each_target_within_its_own_cap() {
        let mut credit = SendCredit::new(TrafficClass::System);
        assert!(try_send(&mut credit, 0, WINDOW) && !try_send(&mut credit, 0, 1));
        let others = (1..100).filter(|target| try_send(&mut credit, *target, WINDOW)).count();
        assert_eq!((1 + others) * WINDOW, SYSTEM_CAP);
    }

    #[test]
    fn a_full_target_has_room_again_after_a_refund() {
        let mut credit = SendCredit::new(TrafficClass::User);
        assert!(try_send(&mut credit, 1, WINDOW) && try_send(&mut credit, 2, QUIET_LINK_LIMIT));
        assert!(!try_send(&mut credit, 1, 1) && try_send(&mut credit, 3, 1));
        credit.refund(1, 1);
        assert!(try_send(&mut credit, 1, 1));
    }

    #[test]
    fn a_target_has_more_than_its_window_only_on_a_quiet_link() {
        let mut credit = SendCredit::new(TrafficClass::User);
        let mut fill = |target| (0..100).filter(|_| try_send(&mut credit, target, WINDOW)).count();
        assert_eq!([fill(1), fill(2), fill(3)], [4, 1, 1]);
    }

    #[test]
    fn stuck_targets_leave_room_for_small_messages_to_others() {
        let mut credit = SendCredit::new(TrafficClass::User);
        let stuck = (0..100).filter(|target| try_send(&mut credit, *target, WINDOW)).count();
        assert_eq!(stuck * WINDOW, LINK_CAP - RESERVE);
        assert!(try_send(&mut credit, 100, 1000));
    }
}
