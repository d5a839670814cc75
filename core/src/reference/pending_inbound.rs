//! Messages that have reached a node, but are not yet decoded and in their mailbox.

use std::collections::VecDeque;
use std::mem;
use std::sync::Weak;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::{LoadWatcher, LoadWatchers};
use crate::observable::Observable;

/// Tracks the messages for one actor from their arrival on the node until they are in its mailbox.
///
/// These messages count toward the actor's depth, and a `Terminated` must not overtake them.
#[derive(Debug, Default)]
pub struct PendingInbound {
    undecoded: AtomicUsize,
    batches: Observable<InboundBatches>,
}

/// The numbers of the batches that have arrived. Each export of an actor has its own delivery task,
/// so batches can reach the mailbox out of order.
#[derive(Debug, Default)]
struct InboundBatches {
    /// The number of the latest batch.
    arrived: u64,
    /// The numbers of the batches that are not yet delivered, in ascending order.
    undelivered: VecDeque<u64>,
    /// The watchers to wake when the next batch arrives.
    load_watchers: LoadWatchers,
}

impl PendingInbound {
    /// Records that a batch of `count` messages has arrived, and returns the batch's number.
    pub fn arrived(&self, count: usize) -> u64 {
        self.undecoded.fetch_add(count, Ordering::Relaxed);
        // A flush waits only for earlier batches, so no waiter needs to be woken.
        let (number, load_watchers) = self.batches.modify(|batches| {
            batches.arrived += 1;
            batches.undelivered.push_back(batches.arrived);
            (batches.arrived, mem::take(&mut batches.load_watchers))
        });
        load_watchers.wake();
        number
    }

    /// Wakes `watcher` when the next batch arrives.
    pub(crate) fn watch_load(&self, watcher: &Weak<dyn LoadWatcher>) {
        self.batches.modify(|batches| batches.load_watchers.add(watcher));
    }

    /// Records that one message is about to go to the mailbox, which counts it from then on.
    pub fn decoded(&self) {
        self.undecoded.fetch_sub(1, Ordering::Relaxed);
    }

    /// Records that each message of the batch `number` is in the mailbox or was rejected.
    pub fn delivered(&self, number: u64) {
        self.batches.update(|batches| {
            if let Ok(index) = batches.undelivered.binary_search(&number) {
                batches.undelivered.remove(index);
            }
        });
    }

    pub(crate) fn undecoded(&self) -> usize {
        self.undecoded.load(Ordering::Relaxed)
    }

    /// Waits until every batch that has arrived so far is delivered.
    pub async fn flushed(&self) {
        let last = self.batches.read(|batches| batches.arrived);
        let is_flushed = |batches: &InboundBatches| {
            batches.undelivered.front().is_none_or(|oldest| *oldest > last)
        };
        self.batches.until(|batches| is_flushed(batches).then_some(())).await;
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn a_flush_waits_for_an_earlier_batch_even_if_a_later_batch_is_delivered() {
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
