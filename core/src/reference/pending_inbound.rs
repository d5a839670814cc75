//! Messages that have reached a node, but are not yet decoded and in their mailbox.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::observable::Observable;

/// Follows messages from their arrival to the mailbox of one actor.
///
/// They count toward the actor's depth, and a death notice must not overtake them.
#[derive(Debug, Default)]
pub struct PendingInbound {
    undecoded: AtomicUsize,
    batches: Observable<InboundBatches>,
}

/// Each of an actor's exports has a pump of its own, so batches do not land in order.
#[derive(Debug, Default)]
struct InboundBatches {
    arrived: u64,
    /// The numbers of those that have not landed, rising.
    under_way: VecDeque<u64>,
}

impl PendingInbound {
    /// A batch of `count` messages has arrived. Returns its number.
    pub fn arrived(&self, count: usize) -> u64 {
        self.undecoded.fetch_add(count, Ordering::Relaxed);
        self.batches.update(|batches| {
            batches.arrived += 1;
            batches.under_way.push_back(batches.arrived);
            batches.arrived
        })
    }

    /// One is about to go to the mailbox, which counts it from there on.
    pub fn decoded(&self) {
        self.undecoded.fetch_sub(1, Ordering::Relaxed);
    }

    /// The messages of the batch `number` are in the mailbox, or were refused.
    pub fn delivered(&self, number: u64) {
        self.batches.update(|InboundBatches { under_way, .. }| {
            under_way.binary_search(&number).map(|it| under_way.remove(it)).ok()
        });
    }

    pub(crate) fn undecoded(&self) -> usize {
        self.undecoded.load(Ordering::Relaxed)
    }

    /// Waits until all that has arrived so far has landed.
    pub async fn flushed(&self) {
        let last = self.batches.read(|batches| batches.arrived);
        self.batches
            .until(|it| it.under_way.front().is_none_or(|oldest| *oldest > last).then_some(()))
            .await;
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn a_later_batch_does_not_stand_in_for_an_earlier_one() {
        let pending_inbound = PendingInbound::default();
        let earlier = pending_inbound.arrived(1);
        let mut flushed = Box::pin(pending_inbound.flushed());
        assert_eq!(flushed.as_mut().now_or_never(), None);
        pending_inbound.delivered(pending_inbound.arrived(1));
        assert_eq!(flushed.as_mut().now_or_never(), None);
        pending_inbound.delivered(earlier);
        assert_eq!(flushed.now_or_never(), Some(()));
    }
}
