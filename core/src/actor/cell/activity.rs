//! Recording what an actor is busy with, and putting the actor on the monitor's list.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::cold_state::CellColdState;
use super::{ActorCell, HANDLER_RUNS, Phase};
use crate::observe::{Activity, ActivityId, ActivityRecord, AwaitedAsk, CurrentActivity};
use crate::reference::{LocalActor, RouteeStatus};

impl<M: Send + 'static> ActorCell<M> {
    /// Returns the user code that the actor is in, whether that code is running or suspended.
    #[inline]
    pub(in crate::actor) fn activity_id(&self) -> Option<ActivityId> {
        let activity = match self.phase() {
            Phase::Ready if self.in_flight.load(Ordering::Acquire) & HANDLER_RUNS == 0 => {
                return None;
            }
            Phase::Ready => Activity::Handler,
            Phase::Starting => Activity::Start,
            Phase::Stopping => Activity::Stop,
            Phase::WithoutInstance => return None,
        };
        Some(ActivityId { activity, handled: self.handled() })
    }

    fn update_record<R>(&self, update: impl FnOnce(&mut ActivityRecord) -> R) -> R {
        update(self.cold.lock().get_or_insert_default().activity.get_or_insert_default())
    }

    /// Records the present activity, and has the monitor follow the actor until it has no work.
    #[inline(never)]
    pub(in crate::actor) fn monitor(self: &Arc<Self>) {
        let was_monitored = self.update_record(|record| {
            record.observe(self.activity_id());
            mem::replace(&mut record.is_monitored, true)
        });
        if !was_monitored {
            self.system.monitor.add(Arc::<Self>::downgrade(self));
        }
    }

    /// Records that the last activity has ended. This must precede a self event. A self event is not
    /// counted as handled, so its handler has the same `ActivityId` as the handler before it.
    pub(in crate::actor) fn end_activity(&self) {
        if let Some(record) = self.cold.lock().as_mut().and_then(|cold| cold.activity.as_mut()) {
            record.observe(None);
        }
    }

    pub(super) fn add_awaited_ask(&self, ask: AwaitedAsk) {
        // Dropping a ref can run user code, so it happens after the lock is released.
        let _replaced = self.update_record(|record| record.add_ask(ask));
    }

    pub(super) fn describe_activity(&self) -> Option<CurrentActivity> {
        let id = self.activity_id()?;
        self.read_cold(|cold| cold.activity.as_ref()?.describe(id))
    }

    /// Records the present activity if the actor has work. Otherwise it frees the record, and
    /// returns false.
    pub(super) fn observe_or_release(&self) -> bool {
        let mut cold = self.cold.lock();
        // The load is read under the lock. So if the record is freed here, the actor's next call of
        // `monitor` finds none, and puts the actor on the monitor's list again.
        let has_messages = self.queue().len() + self.in_flight() > 0;
        let has_work = (has_messages || self.phase() != Phase::Ready) && !self.has_terminated();
        let Some(state) = cold.as_mut() else { return false };
        if has_work && let Some(record) = &mut state.activity {
            record.observe(self.activity_id());
            return true;
        }
        let _record = state.activity.take();
        cold.take_if(|state| CellColdState::is_empty(state));
        drop(cold);
        false
    }
}
