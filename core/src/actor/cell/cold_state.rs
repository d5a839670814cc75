//! The part of an actor cell that is allocated only when it is first needed.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use tokio::sync::Notify;

use super::ActorCell;
use crate::actor::work_in_progress::WorkInProgress;
use crate::actor_registry::Children;
use crate::observable::wait_for;
use crate::observe::ActivityRecord;
use crate::reference::{PendingInbound, StopReason};

/// The fields of an actor cell that most idle actors do not need.
#[derive(Default)]
pub(super) struct CellColdState {
    /// Why the actor has terminated, unless it has simply stopped.
    stop_reason: Option<StopReason>,
    /// Wakes the tasks that wait for the actor to start or to terminate.
    changed: Option<Arc<Notify>>,
    pub(super) children: Option<Arc<Children>>,
    pub(super) pending_inbound: Option<Arc<PendingInbound>>,
    work: Option<Arc<WorkInProgress>>,
    pub(super) activity: Option<Box<ActivityRecord>>,
}

impl CellColdState {
    pub(super) fn is_empty(&self) -> bool {
        matches!(
            self,
            Self {
                stop_reason: None,
                changed: None,
                children: None,
                pending_inbound: None,
                work: None,
                activity: None
            }
        )
    }
}

impl<M: Send + 'static> ActorCell<M> {
    /// Calls `read` under the lock. Returns `None` if the cold state has not been allocated.
    pub(super) fn read_cold<R>(&self, read: impl FnOnce(&CellColdState) -> Option<R>) -> Option<R> {
        self.cold.lock().as_deref().and_then(read)
    }

    pub(super) fn notify_waiters(&self) {
        if let Some(changed) = self.read_cold(|cold| cold.changed.clone()) {
            changed.notify_waiters();
        }
    }

    /// Waits until `check` returns `Some`. It checks again when the actor starts or terminates.
    pub(super) async fn wait_until<R>(&self, check: impl Fn() -> Option<R>) -> R {
        // The first check avoids allocating the cold state when there is no need to wait.
        if let Some(result) = check() {
            return result;
        }
        let changed =
            self.cold.lock().get_or_insert_default().changed.get_or_insert_default().clone();
        wait_for(&changed, check).await
    }

    pub(super) fn stop_reason(&self) -> Option<StopReason> {
        let reason =
            || self.read_cold(|cold| cold.stop_reason.clone()).unwrap_or(StopReason::Stopped);
        self.has_terminated.load(Ordering::Acquire).then(reason)
    }

    /// Marks the actor as terminated, and wakes its watchers.
    pub(in crate::actor) fn set_stop_reason(&self, reason: StopReason) {
        if reason != StopReason::Stopped {
            self.cold.lock().get_or_insert_default().stop_reason = Some(reason);
        }
        self.has_terminated.store(true, Ordering::Release);
        self.notify_waiters();
        // The record may hold the ref of an actor whose record holds this actor's ref.
        let _record = self.cold.lock().as_mut().and_then(|cold| cold.activity.take());
    }

    pub(in crate::actor) fn children_or_init(&self) -> Arc<Children> {
        let mut cold = self.cold.lock();
        let children = &mut cold.get_or_insert_default().children;
        children.get_or_insert_with(|| Arc::new(Children::new(self.path.clone()))).clone()
    }

    /// Gives a new actor the alias that its children inherit. See `Children::alias_of`.
    pub(in crate::actor) fn set_alias(&self, alias: Option<String>) {
        if let Some(alias) = alias {
            let children = Children::new(self.path.clone()).with_alias(alias);
            self.cold.lock().get_or_insert_default().children = Some(Arc::new(children));
        }
    }

    pub(in crate::actor) fn work_or_init(&self) -> Arc<WorkInProgress> {
        self.cold.lock().get_or_insert_default().work.get_or_insert_default().clone()
    }

    pub(in crate::actor) fn existing_work(&self) -> Option<Arc<WorkInProgress>> {
        self.read_cold(|cold| cold.work.clone())
    }

    pub(in crate::actor) fn existing_pending_inbound(&self) -> Option<Arc<PendingInbound>> {
        self.read_cold(|cold| cold.pending_inbound.clone())
    }
}
