//! What this node owes a peer over one connection: credit, and reports of load.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::time::Duration;

use airside_core::internal::actors::ActorHandle;
use airside_core::internal::util::{Lock, wait_for};
use airside_core::internal::wire::LocalTarget;
use tokio::sync::Notify;

use crate::frame::{FrameHeader, LoadReport};
use crate::link::{ConnectionEpoch, Link, WINDOW};

/// How long small amounts of credit, and changes of load, may wait to be reported.
const REPORT_PERIOD: Duration = Duration::from_millis(25);
/// Credit is returned at once when a target is owed this much.
const PROMPT_REFUND: usize = WINDOW / 8;

pub(crate) struct ReceiveState {
    pub(crate) link: Arc<Link>,
    pub(super) epoch: ConnectionEpoch,
    /// The cost of the messages that have arrived and are not yet taken by their actors.
    held: AtomicUsize,
    refunds: Lock<PendingRefunds>,
    load_subscriptions: Lock<BTreeMap<u64, Arc<LoadSubscription>>>,
    has_reports: Notify,
}

#[derive(Default)]
struct PendingRefunds {
    by_target: BTreeMap<u64, usize>,
    total: usize,
}

/// An actor whose load the peer wants to know.
pub(super) struct LoadSubscription {
    target: u64,
    local_target: Arc<dyn LocalTarget>,
    pub(super) received: AtomicU64,
    /// Held while a report is made and queued, so that no report overtakes a later one.
    last: Lock<Option<LoadReport>>,
}

/// Returns the sender's credit for some messages when it is dropped.
pub(super) struct CreditGuard {
    receive_state: Arc<ReceiveState>,
    target: u64,
    bytes: usize,
}

impl ReceiveState {
    pub(crate) fn new(link: Arc<Link>, epoch: ConnectionEpoch) -> Self {
        let (held, refunds, load_subscriptions, has_reports) = Default::default();
        Self { link, epoch, held, refunds, load_subscriptions, has_reports }
    }

    pub(super) fn held(&self) -> usize {
        self.held.load(Ordering::Relaxed)
    }

    pub(super) fn hold(self: &Arc<Self>, target: u64, bytes: usize) -> CreditGuard {
        self.held.fetch_add(bytes, Ordering::Relaxed);
        CreditGuard { receive_state: self.clone(), target, bytes }
    }

    fn refund(&self, target: u64, bytes: usize) {
        self.held.fetch_sub(bytes, Ordering::Relaxed);
        let mut refunds = self.refunds.lock();
        let was_empty = refunds.total == 0;
        refunds.total += bytes;
        let owed = *refunds.by_target.entry(target).and_modify(|it| *it += bytes).or_insert(bytes);
        let is_due = owed >= PROMPT_REFUND || refunds.total >= WINDOW;
        drop(refunds);
        if is_due {
            self.return_credit();
        } else if was_empty {
            self.has_reports.notify_waiters();
        }
    }

    fn return_credit(&self) {
        let refunds = mem::take(&mut *self.refunds.lock());
        for (target, bytes) in refunds.by_target {
            self.link.send_control_if_epoch(
                self.epoch,
                &FrameHeader::Credit { target, bytes: bytes as u64 },
            );
        }
    }

    pub(super) fn subscribe_load(&self, target: u64, local_target: Arc<dyn LocalTarget>) {
        let (received, last) = Default::default();
        let followed = Arc::new(LoadSubscription { target, local_target, received, last });
        self.report(&followed);
        self.load_subscriptions.lock().insert(target, followed);
        self.has_reports.notify_waiters();
    }

    pub(super) fn unsubscribe_load(&self, target: u64) {
        let _followed = self.load_subscriptions.lock().remove(&target);
    }

    pub(super) fn load_subscriptions(&self, target: u64) -> Option<Arc<LoadSubscription>> {
        self.load_subscriptions.lock().get(&target).cloned()
    }

    /// Reports the load of one actor, if it has changed.
    pub(super) fn report(&self, followed: &LoadSubscription) {
        let mut last = followed.last.lock();
        // A message counts toward the load before it counts as received. So in this order it may
        // be counted twice for a moment, but is not missed.
        let received = followed.received.load(Ordering::Acquire);
        let load = followed.local_target.load() as u64;
        let report = LoadReport {
            load,
            received,
            handled: followed.local_target.actor_handle().map_or(0, <dyn ActorHandle>::handled),
        };
        if last.replace(report) != Some(report) {
            self.link.send_with_replies(
                self.epoch,
                FrameHeader::Load { target: followed.target, report },
            );
        }
    }

    /// Makes the reports that could wait. It sleeps while there can be none.
    pub(crate) async fn report_regularly(&self) {
        loop {
            let has_work =
                || self.refunds.lock().total > 0 || !self.load_subscriptions.lock().is_empty();
            wait_for(&self.has_reports, || has_work().then_some(())).await;
            tokio::time::sleep(REPORT_PERIOD).await;
            self.return_credit();
            let followed: Vec<_> = self.load_subscriptions.lock().values().cloned().collect();
            followed.iter().for_each(|followed| self.report(followed));
        }
    }

    /// Lets go of the actors, which may outlive the connection.
    pub(super) fn end(&self) {
        let _followed = mem::take(&mut *self.load_subscriptions.lock());
    }
}

impl Drop for CreditGuard {
    fn drop(&mut self) {
        self.receive_state.refund(self.target, self.bytes);
    }
}
