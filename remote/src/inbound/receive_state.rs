//! Sends credit refunds and load reports to the peer of one connection.
//!
//! The load of an actor is read only while the actor has work. An idle actor costs nothing, because
//! its next message wakes the subscription.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use airside_core::internal::actors::{ActorHandle, LoadWatcher};
use airside_core::internal::util::{Lock, wait_for};
use airside_core::internal::wire::LocalTarget;

use crate::frame::{FrameHeader, LoadReport};
use crate::link::{ConnectionEpoch, Link};

/// How long small amounts of credit, and changes of load, may wait to be reported.
const REPORT_PERIOD: Duration = Duration::from_millis(25);

/// The receiving state of one connection that the network thread shares with the actors' threads.
pub(crate) struct ReceiveState {
    pub(crate) link: Arc<Link>,
    pub(super) epoch: ConnectionEpoch,
    /// The cost of the messages that have arrived on this connection and still hold their credit.
    held_credit: AtomicUsize,
    load_subscriptions: Lock<BTreeMap<u64, Arc<LoadSubscription>>>,
    /// The targets of the subscriptions whose load may differ from their last report.
    changed_loads: Lock<BTreeSet<u64>>,
}

/// The peer's subscription to the load of one local actor.
pub(super) struct LoadSubscription {
    receive_state: Weak<ReceiveState>,
    target: u64,
    local_target: Arc<dyn LocalTarget>,
    /// The number of messages for the actor that have arrived since the peer subscribed.
    received: AtomicU64,
    /// This lock is held while a report is built and queued, so that reports are queued in the
    /// order in which they were built.
    last_report: Lock<Option<LoadReport>>,
}

/// Returns the sender's credit for some messages when it is dropped.
pub(crate) struct CreditGuard {
    receive_state: Arc<ReceiveState>,
    target: u64,
    bytes: usize,
}

impl ReceiveState {
    pub(crate) fn new(link: Arc<Link>, epoch: ConnectionEpoch) -> Self {
        Self {
            link,
            epoch,
            held_credit: AtomicUsize::new(0),
            load_subscriptions: Lock::default(),
            changed_loads: Lock::default(),
        }
    }

    pub(super) fn held_credit(&self) -> usize {
        self.held_credit.load(Ordering::Relaxed)
    }

    /// Holds `bytes` of the peer's credit for `target` until the guard is dropped.
    pub(super) fn hold_credit(self: &Arc<Self>, target: u64, bytes: usize) -> CreditGuard {
        self.held_credit.fetch_add(bytes, Ordering::Relaxed);
        self.link.hold_credit(target, bytes);
        CreditGuard { receive_state: self.clone(), target, bytes }
    }

    pub(super) fn subscribe_load(
        self: &Arc<Self>,
        target: u64,
        local_target: Arc<dyn LocalTarget>,
    ) {
        let subscription = Arc::new(LoadSubscription {
            receive_state: Arc::downgrade(self),
            target,
            local_target,
            received: AtomicU64::new(0),
            last_report: Lock::default(),
        });
        self.report_load(&subscription);
        self.load_subscriptions.lock().insert(target, subscription);
        self.mark_changed(target);
    }

    /// Records that `count` messages have arrived, and are reflected in the actor's load.
    pub(super) fn count_received(&self, subscription: &LoadSubscription, count: u64) {
        subscription.received.fetch_add(count, Ordering::Release);
        self.mark_changed(subscription.target);
    }

    fn mark_changed(&self, target: u64) {
        let mut changed_loads = self.changed_loads.lock();
        let was_empty = changed_loads.is_empty();
        changed_loads.insert(target);
        drop(changed_loads);
        if was_empty {
            self.link.wake_reporter.notify_waiters();
        }
    }

    pub(super) fn unsubscribe_load(&self, target: u64) {
        // The variable keeps the subscription alive until the lock has been released.
        let _removed = self.load_subscriptions.lock().remove(&target);
    }

    pub(super) fn load_subscription(&self, target: u64) -> Option<Arc<LoadSubscription>> {
        self.load_subscriptions.lock().get(&target).cloned()
    }

    /// Reports the load of one actor, if it has changed. Returns that load.
    pub(super) fn report_load(&self, subscription: &LoadSubscription) -> u64 {
        let mut last_report = subscription.last_report.lock();
        // A message counts toward the load before it counts as received. Reading `received` first
        // may count a message twice for a moment, but it never misses a message.
        let received = subscription.received.load(Ordering::Acquire);
        let load = subscription.local_target.load() as u64;
        let report = LoadReport {
            load,
            received,
            handled: subscription.local_target.actor_handle().map_or(0, <dyn ActorHandle>::handled),
        };
        if last_report.replace(report) != Some(report) {
            self.link.send_with_replies(
                self.epoch,
                FrameHeader::Load { target: subscription.target, report },
            );
        }
        load
    }

    /// Sends the pending refunds and the changed loads once in each `REPORT_PERIOD`. It sleeps
    /// while there are none.
    pub(crate) async fn report_changes(&self) {
        loop {
            let has_work = || self.link.has_refunds() || !self.changed_loads.lock().is_empty();
            wait_for(&self.link.wake_reporter, || has_work().then_some(())).await;
            tokio::time::sleep(REPORT_PERIOD).await;
            self.link.send_refunds();
            let changed_loads = mem::take(&mut *self.changed_loads.lock());
            for target in changed_loads {
                let Some(subscription) = self.load_subscription(target) else { continue };
                let local_target = &subscription.local_target;
                // The watch begins before the report reads the load, so that no rise is missed.
                let watcher: Weak<dyn LoadWatcher> =
                    Arc::<LoadSubscription>::downgrade(&subscription);
                let is_watched = local_target.load() == 0 && local_target.watch_load(&watcher);
                if self.report_load(&subscription) > 0 || !is_watched {
                    self.mark_changed(target);
                }
            }
        }
    }

    /// Drops the subscriptions when the connection ends, so that this state, which can outlive the
    /// connection, does not keep their actors alive.
    pub(super) fn clear_load_subscriptions(&self) {
        let _removed = mem::take(&mut *self.load_subscriptions.lock());
    }
}

impl LoadWatcher for LoadSubscription {
    fn wake(self: Arc<Self>) {
        if let Some(receive_state) = self.receive_state.upgrade() {
            receive_state.mark_changed(self.target);
        }
    }
}

impl CreditGuard {
    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }
}

impl Drop for CreditGuard {
    fn drop(&mut self) {
        let held = self.receive_state.held_credit.fetch_sub(self.bytes, Ordering::Relaxed);
        debug_assert!(held >= self.bytes, "only credit that is held can be refunded");
        self.receive_state.link.release_credit(self.target, self.bytes);
    }
}
