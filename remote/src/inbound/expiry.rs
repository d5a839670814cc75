//! What happens to a request whose asker stops waiting before the actor has taken it.
//!
//! Such a request gives its credit back, because otherwise a few stuck actors could use up the
//! credit of a whole link. It is still delivered, and it counts toward its actor's limit instead.
//! Once an actor has reached that limit, further requests wait undecoded in the queue of its
//! export, and are dropped if they expire there. That is what would have happened to them on the
//! sender's node while they waited for credit.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use airside_core::internal::util::{Lock, wait_for};
use tokio::sync::Notify;

use super::export::Export;
use super::receive_state::CreditGuard;

/// The limit on the cost of one actor's expired requests.
const ACTOR_LIMIT: usize = 4 << 20;
/// While the expired requests of all actors cost this much, each actor's limit is `LOW_LIMIT`.
const NODE_LIMIT: usize = 32 << 20;
const LOW_LIMIT: usize = 64 << 10;
/// Dropped requests are removed from an export's queue each time that they have this total cost.
const SWEEP_AFTER: usize = 64 << 10;

/// Counts the expired requests that wait for one actor.
pub(super) struct ExpiredRequests {
    costs: Lock<ExpiredCosts>,
    /// Wakes the export's delivery task when a request expires, or an expired one is taken.
    changed: Notify,
    /// The sum of `ExpiredCosts::total` over all exports of the node.
    node_total: Arc<AtomicUsize>,
}

/// The costs of one actor's expired requests, in bytes of credit.
#[derive(Default)]
struct ExpiredCosts {
    total: usize,
    /// The part of `total` that has left the export's queue for the mailbox.
    delivered: usize,
    /// The requests that were dropped since the last sweep. They are not part of `total`.
    dropped: usize,
}

impl ExpiredRequests {
    pub(super) fn new(node_total: Arc<AtomicUsize>) -> Self {
        Self { costs: Lock::default(), changed: Notify::new(), node_total }
    }

    fn limit(&self) -> usize {
        if self.node_total.load(Relaxed) < NODE_LIMIT { ACTOR_LIMIT } else { LOW_LIMIT }
    }

    fn add(&self, cost: usize, is_delivered: bool) {
        self.node_total.fetch_add(cost, Relaxed);
        let mut costs = self.costs.lock();
        costs.total += cost;
        if is_delivered {
            costs.delivered += cost;
        }
    }

    fn remove(&self, cost: usize, is_delivered: bool) {
        self.node_total.fetch_sub(cost, Relaxed);
        let mut costs = self.costs.lock();
        costs.total -= cost;
        if is_delivered {
            costs.delivered -= cost;
        }
        debug_assert!(costs.delivered <= costs.total);
    }

    /// Counts a dropped request, and returns whether the export's queue is due for a sweep.
    fn add_dropped(&self, cost: usize) -> bool {
        let mut costs = self.costs.lock();
        costs.dropped += cost;
        let is_due = costs.dropped >= SWEEP_AFTER;
        if is_due {
            costs.dropped = 0;
        }
        is_due
    }
}

/// A message that carries asks, from its arrival until its actor takes it.
pub(super) struct Request {
    export: Weak<Export>,
    expired_requests: Arc<ExpiredRequests>,
    cost: usize,
    state: Lock<RequestState>,
}

/// The mutable part of a [`Request`].
struct RequestState {
    charge: Charge,
    /// How many of the message's asks still have a waiting asker.
    open_asks: usize,
    /// Whether the message has left the export's queue.
    is_delivered: bool,
}

/// What limits the memory of a request.
enum Charge {
    Credit {
        _guard: CreditGuard,
    },
    /// The request counts in its actor's `ExpiredRequests`.
    Expired,
    /// The request will not be delivered.
    Dropped,
}

impl Request {
    pub(super) fn new(export: &Arc<Export>, credit: CreditGuard, asks: usize) -> Arc<Self> {
        Arc::new(Self {
            export: Arc::downgrade(export),
            expired_requests: export.expired_requests.clone(),
            cost: credit.bytes(),
            state: Lock::new(RequestState {
                charge: Charge::Credit { _guard: credit },
                open_asks: asks,
                is_delivered: false,
            }),
        })
    }

    /// Records that one asker has stopped waiting. The request expires with its last asker.
    ///
    /// `may_drop` is false if the sender was told that the message is accepted, as it is when an
    /// actor forwards a `ReplyTo` in a tell. Beyond the limit, such a message keeps its credit.
    pub(super) fn cancel_ask(&self, may_drop: bool) {
        let expired = &self.expired_requests;
        let mut state = self.state.lock();
        state.open_asks -= 1;
        if state.open_asks > 0 {
            return;
        }
        let has_room = expired.costs.lock().total < expired.limit();
        let mut needs_sweep = false;
        if state.is_delivered || has_room {
            expired.add(self.cost, state.is_delivered);
            state.charge = Charge::Expired;
        } else if may_drop {
            state.charge = Charge::Dropped;
            needs_sweep = expired.add_dropped(self.cost);
        }
        drop(state);
        expired.changed.notify_waiters();
        if needs_sweep && let Some(export) = self.export.upgrade() {
            export.sweep();
        }
    }

    pub(super) fn is_dropped(&self) -> bool {
        matches!(self.state.lock().charge, Charge::Dropped)
    }

    /// Waits until the request may go to the mailbox. Returns false if it was dropped instead.
    pub(super) async fn admit(&self) -> bool {
        match self.try_admit() {
            Some(is_admitted) => is_admitted,
            None => wait_for(&self.expired_requests.changed, || self.try_admit()).await,
        }
    }

    fn try_admit(&self) -> Option<bool> {
        let expired = &self.expired_requests;
        let mut state = self.state.lock();
        let mut costs = expired.costs.lock();
        match state.charge {
            Charge::Dropped => return Some(false),
            Charge::Credit { .. } if costs.delivered >= expired.limit() => return None,
            Charge::Credit { .. } => {}
            Charge::Expired => costs.delivered += self.cost,
        }
        state.is_delivered = true;
        Some(true)
    }
}

impl Drop for Request {
    fn drop(&mut self) {
        let state = self.state.lock();
        if matches!(state.charge, Charge::Expired) {
            self.expired_requests.remove(self.cost, state.is_delivered);
            self.expired_requests.changed.notify_waiters();
        }
    }
}
