//! Messages that have reached a node, but are not yet decoded and in their mailbox.

use std::sync::atomic::{AtomicUsize, Ordering};

use crate::observed::Observed;

/// Follows messages from their arrival to the mailbox of one actor.
///
/// They count toward the actor's depth, and a death notice must not overtake them.
#[derive(Debug, Default)]
pub struct Inflow {
    undecoded: AtomicUsize,
    totals: Observed<Totals>,
}

#[derive(Debug, Default)]
struct Totals {
    arrived: u64,
    landed: u64,
}

impl Inflow {
    /// `count` messages have arrived.
    pub fn arrived(&self, count: usize) {
        self.undecoded.fetch_add(count, Ordering::Relaxed);
        self.totals.update(|totals| totals.arrived += count as u64);
    }

    /// One is about to go to the mailbox, which counts it from there on.
    pub fn opened(&self) {
        self.undecoded.fetch_sub(1, Ordering::Relaxed);
    }

    /// `count` messages are in the mailbox, or were refused.
    pub fn landed(&self, count: usize) {
        self.totals.update(|totals| totals.landed += count as u64);
    }

    pub(crate) fn undecoded(&self) -> usize {
        self.undecoded.load(Ordering::Relaxed)
    }

    /// Waits until all that has arrived so far has landed.
    pub async fn flushed(&self) {
        let arrived = self.totals.read(|totals| totals.arrived);
        self.totals.until(|totals| (totals.landed >= arrived).then_some(())).await;
    }
}
