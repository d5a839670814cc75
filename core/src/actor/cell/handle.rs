//! What the rest of the system can do with a local actor without knowing its message type.

use std::any::{Any, type_name};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures_util::future::BoxFuture;
use tokio::time::Instant;

use super::{ActorCell, Phase};
use crate::actor_registry::{AnyActor, Children};
use crate::dispatch::TaskSpawner;
use crate::mailbox::{MailboxCell, OwnOrSharedQueue, Signal};
use crate::observe::{ActorMetrics, AwaitedAsk, CurrentActivity};
use crate::reference::{
    ActorControl, ActorHandle, ActorId, ActorRef, LocalActor, PendingInbound, Recipient,
    RouteeStatus, SharedMailboxLoad, StopMode, StopReason, WeakAsk,
};
use crate::time::deadline_after;

impl<M: Send + 'static> ActorControl for ActorCell<M> {
    fn path(&self) -> &Arc<str> {
        &self.path
    }

    fn is_open(&self) -> bool {
        !self.signals.has(Signal::Stop)
    }

    fn stop(&self, mode: StopMode) {
        // The time is recorded first, so that an actor that finds its queue closed also finds it.
        if let StopMode::Graceful(grace) = mode
            && !self.signals.has(Signal::NoGrace)
        {
            self.work_or_init().limit_grace(deadline_after(grace));
        }
        self.leave_and_signal(mode);
    }

    fn terminated(&self) -> BoxFuture<'_, StopReason> {
        Box::pin(self.wait_until(|| self.stop_reason()))
    }
}

impl<M: Send + 'static> ActorHandle for ActorCell<M> {
    fn id(&self) -> ActorId {
        ActorId { issuer: Arc::as_ptr(&self.system).addr() as u64, serial: self.serial }
    }

    fn node(&self) -> Option<&str> {
        self.system.address.get().map(String::as_str)
    }

    fn routee_status(&self) -> Option<&dyn RouteeStatus> {
        Some(self)
    }

    fn as_local(&self) -> Option<&dyn LocalActor> {
        Some(self)
    }
}

impl<M: Send + 'static> RouteeStatus for ActorCell<M> {
    fn is_ready(&self) -> bool {
        self.is_open() && self.phase() == Phase::Ready
    }

    fn handled(&self) -> u64 {
        self.handled.load(Ordering::Relaxed)
    }
}

impl<M: Send + 'static> LocalActor for ActorCell<M> {
    fn started(&self) -> BoxFuture<'_, ()> {
        Box::pin(self.wait_until(|| {
            let is_done = self.has_started.load(Ordering::Acquire) || self.has_terminated();
            is_done.then_some(())
        }))
    }

    fn has_terminated(&self) -> bool {
        self.has_terminated.load(Ordering::Acquire)
    }

    fn shared_mailbox_load(&self) -> Option<SharedMailboxLoad> {
        let OwnOrSharedQueue::Shared(queue) = &self.mailbox else { return None };
        let queued = queue.len();
        let running = self.in_flight().div_ceil(2);
        Some(SharedMailboxLoad { queue: Arc::as_ptr(queue).addr(), queued, running })
    }

    fn read_metrics(&self, add: &mut dyn FnMut(&ActorMetrics, u64, u64)) {
        let Some(metrics) = &self.dispatch.metrics else { return };
        // The messages in a shared queue are counted once, for the queue's first consumer.
        let is_counted_elsewhere =
            self.shares_mailbox() && !self.queue().is_first_consumer(self.serial);
        let counted_elsewhere = if is_counted_elsewhere { self.queue().len() } else { 0 };
        let depth = self.depth().saturating_sub(counted_elsewhere);
        add(metrics, depth as u64, self.handled());
    }

    fn task_spawner(&self) -> TaskSpawner {
        self.dispatch.task_spawner.clone()
    }

    fn pending_inbound(&self) -> Arc<PendingInbound> {
        self.cold.lock().get_or_insert_default().pending_inbound.get_or_insert_default().clone()
    }

    fn record_reply(&self) {
        // An odd count means that the handler has replied before. Only its first reply counts.
        let in_flight = self.in_flight.load(Ordering::Relaxed);
        if in_flight > 0 && in_flight.is_multiple_of(2) {
            self.in_flight.store(in_flight - 1, Ordering::Release);
        }
    }

    fn hold_ask(&self, ask: WeakAsk) {
        if ask.is_open() {
            self.work_or_init().hold_ask(ask);
        }
    }

    fn is_busy(&self) -> bool {
        self.existing_work().is_some_and(|work| work.is_busy())
    }

    fn stop_mode(&self) -> StopMode {
        if self.signals.has(Signal::Kill) {
            return StopMode::Kill;
        }
        match self.existing_work().and_then(|work| work.grace_ends()) {
            Some(end) if !self.signals.has(Signal::NoGrace) => {
                StopMode::Graceful(end.saturating_duration_since(Instant::now()))
            }
            _ => StopMode::Stop,
        }
    }

    fn is_entity(&self) -> bool {
        self.is_entity
    }

    fn is_internal(&self) -> bool {
        Arc::ptr_eq(&self.dispatch.dispatcher, &self.system.internal.dispatcher)
    }

    fn kind(&self) -> &str {
        self.dispatch.metrics.as_ref().map_or(type_name::<M>(), |metrics| &metrics.kind)
    }

    fn depth(&self) -> usize {
        self.load().div_ceil(2)
    }

    fn record_ask(&self, ask: AwaitedAsk) {
        self.add_awaited_ask(ask);
    }

    fn current_activity(&self) -> Option<CurrentActivity> {
        self.describe_activity()
    }

    fn observe_work(&self) -> bool {
        self.observe_or_release()
    }
}

impl<M: Send + 'static> AnyActor for ActorCell<M> {
    fn local_actor(&self) -> &dyn LocalActor {
        self
    }

    fn children(&self) -> Option<Arc<Children>> {
        self.read_cold(|cold| cold.children.clone())
    }

    fn start_monitoring(self: Arc<Self>) {
        self.monitor();
    }

    fn put_ref(self: Arc<Self>, slot: &mut dyn Any) {
        if let Some(slot) = slot.downcast_mut::<Option<ActorRef<M>>>() {
            *slot = Some(ActorRef(self));
        }
    }
}
