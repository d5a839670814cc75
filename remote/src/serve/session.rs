//! What this node owes a peer over one connection: credit, and reports of load.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::time::Duration;

use airside_core::internal::{Endpoint, Lock, wait_for};
use tokio::sync::Notify;

use crate::frame::{Head, Load};
use crate::link::{Epoch, Link, WINDOW};

/// How long small amounts of credit, and changes of load, may wait to be reported.
const REPORT_PERIOD: Duration = Duration::from_millis(25);
/// Credit is returned at once when a target is owed this much.
const PROMPT_REFUND: usize = WINDOW / 8;

pub(crate) struct Session {
    pub(crate) link: Arc<Link>,
    pub(super) epoch: Epoch,
    /// The cost of the messages that have arrived and are not yet taken by their actors.
    held: AtomicUsize,
    refunds: Lock<Refunds>,
    followed: Lock<BTreeMap<u64, Arc<Followed>>>,
    has_reports: Notify,
}

#[derive(Default)]
struct Refunds {
    by_target: BTreeMap<u64, usize>,
    total: usize,
}

/// An actor whose load the peer wants to know.
pub(super) struct Followed {
    target: u64,
    endpoint: Arc<dyn Endpoint>,
    pub(super) received: AtomicU64,
    /// Held while a report is made and queued, so that no report overtakes a later one.
    last: Lock<Option<Load>>,
}

/// Returns the sender's credit for some messages when it is dropped.
pub(super) struct Credit {
    session: Arc<Session>,
    target: u64,
    bytes: usize,
}

impl Session {
    pub(crate) fn new(link: Arc<Link>, epoch: Epoch) -> Self {
        let (held, refunds, followed, has_reports) = Default::default();
        Self { link, epoch, held, refunds, followed, has_reports }
    }

    pub(super) fn held(&self) -> usize {
        self.held.load(Ordering::Relaxed)
    }

    pub(super) fn hold(self: &Arc<Self>, target: u64, bytes: usize) -> Credit {
        self.held.fetch_add(bytes, Ordering::Relaxed);
        Credit { session: self.clone(), target, bytes }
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
            self.link.say_during(self.epoch, &Head::Credit { target, bytes: bytes as u64 });
        }
    }

    pub(super) fn follow(&self, target: u64, endpoint: Arc<dyn Endpoint>) {
        let (received, last) = Default::default();
        let followed = Arc::new(Followed { target, endpoint, received, last });
        self.report(&followed);
        self.followed.lock().insert(target, followed);
        self.has_reports.notify_waiters();
    }

    pub(super) fn unfollow(&self, target: u64) {
        let _followed = self.followed.lock().remove(&target);
    }

    pub(super) fn followed(&self, target: u64) -> Option<Arc<Followed>> {
        self.followed.lock().get(&target).cloned()
    }

    /// Reports the load of one actor, if it has changed.
    pub(super) fn report(&self, followed: &Followed) {
        let mut last = followed.last.lock();
        // A message counts toward the load before it counts as received. So in this order it may
        // be counted twice for a moment, but is not missed.
        let received = followed.received.load(Ordering::Acquire);
        let load = followed.endpoint.load() as u64;
        let report = Load { load, received, handled: followed.endpoint.control().handled() };
        if last.replace(report) != Some(report) {
            self.link.say_with_replies(self.epoch, Head::Load { target: followed.target, report });
        }
    }

    /// Makes the reports that could wait. It sleeps while there can be none.
    pub(crate) async fn report_regularly(&self) {
        loop {
            let has_work = || self.refunds.lock().total > 0 || !self.followed.lock().is_empty();
            wait_for(&self.has_reports, || has_work().then_some(())).await;
            tokio::time::sleep(REPORT_PERIOD).await;
            self.return_credit();
            let followed: Vec<_> = self.followed.lock().values().cloned().collect();
            followed.iter().for_each(|followed| self.report(followed));
        }
    }

    /// Lets go of the actors, which may outlive the connection.
    pub(super) fn end(&self) {
        let _followed = mem::take(&mut *self.followed.lock());
    }
}

impl Drop for Credit {
    fn drop(&mut self) {
        self.session.refund(self.target, self.bytes);
    }
}
