//! The sender's account of byte credit. The amounts are fixed by wire version 1.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use rustc_hash::FxHashMap;

/// A target takes another message while less than this is outstanding for it.
pub(crate) const WINDOW: usize = 1 << 20;
/// Any target takes another message while less than this is outstanding on the whole link. A flood
/// uses up one window in the time for which a busy machine keeps a thread waiting.
const FLOOR: usize = 4 * WINDOW;
/// A link takes another message while less than this is outstanding on it.
pub(crate) const LINK_CAP: usize = 32 << 20;
/// The last of the cap is for targets that keep up, so that those that do not cannot use it all.
const RESERVE: usize = 8 << 20;
/// The most that one target gets of the reserve.
const RESERVE_SHARE: usize = 16 << 10;

/// What a message is charged, which includes the receiver's bookkeeping.
pub fn credit_cost(body: usize, asks: usize) -> usize {
    body + 64 + 192 * asks
}

/// Lets the senders that wait for one target through in the order in which they came.
pub(super) type WaitQueue = Arc<tokio::sync::Mutex<()>>;

#[derive(Default)]
pub(super) struct SendCredit {
    outstanding: FxHashMap<u64, usize>,
    total: usize,
    wait_queues: FxHashMap<u64, WaitQueue>,
}

impl SendCredit {
    /// Whether `target` has room for `cost`, and nobody is ahead in line.
    #[inline]
    pub(super) fn admits(&self, target: u64, cost: usize, has_turn: bool) -> bool {
        let owed = self.outstanding.get(&target).copied().unwrap_or_default();
        let has_room = match self.total < LINK_CAP - RESERVE {
            true => owed < WINDOW || self.total < FLOOR,
            false => self.total < LINK_CAP && owed + cost <= RESERVE_SHARE,
        };
        has_room && (has_turn || !self.wait_queues.contains_key(&target))
    }

    #[inline]
    pub(super) fn charge(&mut self, target: u64, cost: usize) {
        match self.outstanding.get_mut(&target) {
            Some(owed) => *owed += cost,
            None => drop(self.outstanding.insert(target, cost)),
        }
        self.total += cost;
    }

    pub(super) fn refund(&mut self, target: u64, bytes: usize) {
        if let Entry::Occupied(mut owed) = self.outstanding.entry(target) {
            let bytes = bytes.min(*owed.get());
            self.total -= bytes;
            *owed.get_mut() -= bytes;
            if *owed.get() == 0 {
                owed.remove();
            }
        }
    }

    /// Each connection starts with full windows.
    pub(super) fn clear(&mut self) {
        (self.outstanding, self.total) = Default::default();
    }

    pub(super) fn join_wait_queue(&mut self, target: u64) -> WaitQueue {
        self.wait_queues.entry(target).or_default().clone()
    }

    pub(super) fn leave_wait_queue(&mut self, target: u64, wait_queue: WaitQueue) {
        if Arc::strong_count(&wait_queue) == 2 {
            self.wait_queues.remove(&target);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn try_send(credit: &mut SendCredit, target: u64, cost: usize) -> bool {
        credit.admits(target, cost, false).then(|| credit.charge(target, cost)).is_some()
    }

    #[test]
    fn a_full_target_has_room_again_after_a_refund() {
        let mut credit = SendCredit::default();
        assert!(try_send(&mut credit, 1, WINDOW) && try_send(&mut credit, 2, FLOOR));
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
