//! The part of a local actor that its refs share.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};
use std::task::Wake;

use futures_util::future::BoxFuture;
use tokio::sync::Notify;

use crate::actor_registry::{AnyActor, Children};
use crate::dispatch::{DispatchContext, TaskSpawner, inline};
use crate::error::{DeliveryError, ErrorKind};
use crate::mailbox::{MessageQueue, PushPermit, Signal, Signals, Wakeup};
use crate::observable::wait_for;
use crate::observe::{ActorMetrics, Trace};
use crate::reference::{
    ActorHandle, ActorId, ActorRef, Envelope, Lifecycle, LocalActor, PendingInbound, Recipient,
    RouteeStatus, SendProgress, SendResult, SharedMailboxLoad, StopMode, StopReason,
};
use crate::sync::Lock;
use crate::system_shared::SystemShared;

pub(super) enum MailboxHandle<M> {
    Own(MessageQueue<M>),
    Shared(Arc<MessageQueue<M>>),
}

/// The order of the fields matters. Senders write to the first for every message, the actor uses
/// the last for every message, and those between keep them on different cache lines.
#[repr(C)]
pub(super) struct ActorCell<M> {
    mailbox: MailboxHandle<M>,
    pub(super) path: Arc<str>,
    pub(super) serial: u64,
    pub(super) system: Arc<SystemShared>,
    pub(super) dispatch: Arc<DispatchContext>,
    cold: Lock<Option<Box<CellColdState>>>,
    pub(super) signals: Signals,
    handled: AtomicU64,
    /// The load that has left the queue: the batch, and the running handler. Only the actor writes.
    in_flight: AtomicU32,
    ready: AtomicBool,
    /// Set before `cold` is locked to tell those who wait.
    has_started: AtomicBool,
}

/// What most idle actors do not need.
#[derive(Default)]
struct CellColdState {
    stop_reason: Option<StopReason>,
    changed: Option<Arc<Notify>>,
    children: Option<Arc<Children>>,
    pending_inbound: Option<Arc<PendingInbound>>,
}

impl<M: Send + 'static> ActorCell<M> {
    pub(super) fn new(
        mailbox: MailboxHandle<M>,
        path: Arc<str>,
        serial: u64,
        system: Arc<SystemShared>,
        dispatch: Arc<DispatchContext>,
    ) -> Self {
        let (cold, signals, handled, in_flight, ready, has_started) = Default::default();
        Self {
            mailbox,
            path,
            serial,
            system,
            dispatch,
            cold,
            signals,
            handled,
            in_flight,
            ready,
            has_started,
        }
    }

    #[inline]
    pub(super) fn queue(&self) -> &MessageQueue<M> {
        match &self.mailbox {
            MailboxHandle::Own(queue) => queue,
            MailboxHandle::Shared(queue) => queue,
        }
    }

    pub(super) fn fence(&self) -> Option<u64> {
        self.dispatch.lease.as_ref().map(|lease| lease.fence())
    }

    pub(super) fn is_shared(&self) -> bool {
        matches!(self.mailbox, MailboxHandle::Shared(_))
    }

    /// Publishes that `batched` messages are in hand, and whether one more is running.
    #[inline]
    pub(super) fn set_in_flight(&self, batched: usize, running: bool) {
        self.in_flight.store(2 * (batched as u32 + u32::from(running)), Ordering::Release);
    }

    /// Only the actor calls it, so it needs no atomic addition.
    #[inline]
    pub(super) fn count_message(&self) -> u64 {
        let handled = self.handled.load(Ordering::Relaxed) + 1;
        self.handled.store(handled, Ordering::Relaxed);
        handled
    }

    fn in_flight(&self) -> usize {
        self.in_flight.load(Ordering::Acquire) as usize
    }

    pub(super) fn set_ready(&self, ready: bool) {
        self.ready.store(ready, Ordering::Release);
        if ready {
            self.has_started.store(true, Ordering::Release);
            self.notify_waiters();
        }
    }

    pub(super) fn set_stop_reason(&self, reason: StopReason) {
        self.cold.lock().get_or_insert_default().stop_reason = Some(reason);
        self.notify_waiters();
    }

    fn notify_waiters(&self) {
        self.read_cold(|cold| cold.changed.clone()).inspect(|changed| changed.notify_waiters());
    }

    fn read_cold<R>(&self, read: impl FnOnce(&CellColdState) -> Option<R>) -> Option<R> {
        self.cold.lock().as_deref().and_then(read)
    }

    async fn until<R>(&self, found: impl Fn() -> Option<R>) -> R {
        if let Some(result) = found() {
            return result;
        }
        let changed =
            self.cold.lock().get_or_insert_default().changed.get_or_insert_default().clone();
        wait_for(&changed, found).await
    }

    fn stop_reason(&self) -> Option<StopReason> {
        self.read_cold(|cold| cold.stop_reason.clone())
    }

    pub(super) fn children_or_init(&self) -> Arc<Children> {
        let mut cold = self.cold.lock();
        let children = &mut cold.get_or_insert_default().children;
        children.get_or_insert_with(|| Arc::new(Children::new(self.path.clone()))).clone()
    }

    pub(super) fn existing_pending_inbound(&self) -> Option<Arc<PendingInbound>> {
        self.read_cold(|cold| cold.pending_inbound.clone())
    }

    /// The queue, locked, if a message can go straight into it.
    #[inline(always)]
    fn push_permit(&self) -> Option<PushPermit<'_, M>> {
        match &self.mailbox {
            MailboxHandle::Own(queue) if !Trace::is_on() => queue.push_permit(),
            _ => None,
        }
    }

    #[inline(always)]
    fn wake_for_message(&self, wakeup: Wakeup) {
        match wakeup {
            Wakeup::Nobody => {}
            Wakeup::Owner if self.dispatch.inline => inline::run_inline(|| self.signals.wake()),
            Wakeup::Owner => self.signals.wake(),
            Wakeup::Consumer(waker) => waker.wake(),
        }
    }
}

impl<M: Send + 'static> Recipient<M> for ActorCell<M> {
    #[inline(never)]
    fn tell(&self, envelope: Envelope<M>) -> SendResult<M> {
        let pushed = match &self.mailbox {
            MailboxHandle::Own(queue) => queue.try_push(envelope, 0),
            MailboxHandle::Shared(queue) if self.is_open() => queue.try_push(envelope, self.serial),
            MailboxHandle::Shared(_) => {
                Err(envelope.reject(DeliveryError::before_delivery(ErrorKind::Stopped)))
            }
        };
        pushed.map(|wakeup| self.wake_for_message(wakeup))
    }

    fn tell_unwrapped(&self, message: M) -> SendResult<M> {
        let Some(opening) = self.push_permit() else { return self.tell(Envelope::new(message)) };
        self.wake_for_message(opening.fill(message, 0));
        Ok(())
    }

    fn send_unwrapped(&self, message: M, ask: usize) -> SendProgress<'_, M> {
        let Some(opening) = self.push_permit() else {
            return self.send(Envelope { ask, ..Envelope::new(message) });
        };
        self.wake_for_message(opening.fill(message, ask));
        SendProgress::Done(Ok(()))
    }

    #[inline(never)]
    fn send(&self, envelope: Envelope<M>) -> SendProgress<'_, M> {
        match self.tell(envelope).map_err(|rejected| rejected.retry()) {
            Ok(()) => SendProgress::Done(Ok(())),
            Err(Err(rejected)) => SendProgress::Done(Err(rejected)),
            Err(Ok(envelope)) => SendProgress::Waiting(Box::pin(async move {
                let pushed = self.queue().push_when_room(envelope, self.serial).await;
                pushed.map(|wakeup| self.wake_for_message(wakeup))
            })),
        }
    }

    fn actor_handle(&self) -> &dyn ActorHandle {
        self
    }

    fn load(&self) -> usize {
        // Read in the order in which a message moves, so that none is missed.
        let undecoded = self.read_cold(|cold| {
            cold.pending_inbound.as_ref().map(|pending_inbound| pending_inbound.undecoded())
        });
        let queued = undecoded.unwrap_or_default() + self.queue().len();
        2 * queued + self.in_flight()
    }
}

impl<M: Send + 'static> Lifecycle for ActorCell<M> {
    fn path(&self) -> &Arc<str> {
        &self.path
    }

    fn is_open(&self) -> bool {
        !self.signals.has(Signal::Stop)
    }

    fn stop(&self, how: StopMode) {
        // First, so that an actor which sees a signal also sees whether its queue has closed.
        self.queue().leave(self.serial);
        self.signals.set(Signal::Stop);
        if how != StopMode::Stop {
            self.signals.set(Signal::Kill);
        }
        if how == StopMode::Abort {
            self.signals.set(Signal::Abort);
        }
        self.signals.wake();
    }

    fn terminated(&self) -> BoxFuture<'_, StopReason> {
        Box::pin(self.until(|| self.stop_reason()))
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
        self.is_open() && self.ready.load(Ordering::Acquire)
    }

    fn handled(&self) -> u64 {
        self.handled.load(Ordering::Relaxed)
    }
}

impl<M: Send + 'static> LocalActor for ActorCell<M> {
    fn started(&self) -> BoxFuture<'_, ()> {
        let is_over = || self.has_started.load(Ordering::Acquire) || self.stop_reason().is_some();
        Box::pin(self.until(move || is_over().then_some(())))
    }

    fn has_terminated(&self) -> bool {
        self.read_cold(|cold| cold.stop_reason.as_ref().map(drop)).is_some()
    }

    fn shared_mailbox_load(&self) -> Option<SharedMailboxLoad> {
        let MailboxHandle::Shared(queue) = &self.mailbox else { return None };
        let (queued, in_flight) = (queue.len(), self.in_flight());
        Some(SharedMailboxLoad {
            queue: Arc::as_ptr(queue).addr(),
            queued,
            running: in_flight.div_ceil(2),
        })
    }

    fn read_metrics(&self, add: &mut dyn FnMut(&ActorMetrics, u64, u64)) {
        let Some(metrics) = &self.dispatch.metrics else { return };
        let shared = if self.is_shared() && !self.queue().is_first_consumer(self.serial) {
            self.queue().len()
        } else {
            0
        };
        add(metrics, self.load().div_ceil(2).saturating_sub(shared) as u64, self.handled());
    }

    fn task_spawner(&self) -> TaskSpawner {
        self.dispatch.task_spawner.clone()
    }

    fn pending_inbound(&self) -> Arc<PendingInbound> {
        self.cold.lock().get_or_insert_default().pending_inbound.get_or_insert_default().clone()
    }

    fn record_reply(&self) {
        let in_flight = self.in_flight.load(Ordering::Relaxed);
        if in_flight > 0 && in_flight.is_multiple_of(2) {
            self.in_flight.store(in_flight - 1, Ordering::Release);
        }
    }
}

/// The waker of an actor's errands.
impl<M: Send + 'static> Wake for ActorCell<M> {
    fn wake(self: Arc<Self>) {
        self.signals.set(Signal::SelfEvent);
        self.signals.wake();
    }
}

impl<M: Send + 'static> AnyActor for ActorCell<M> {
    fn local_actor(&self) -> &dyn LocalActor {
        self
    }

    fn children(&self) -> Option<Arc<Children>> {
        self.read_cold(|cold| cold.children.clone())
    }

    fn put_ref(self: Arc<Self>, place: &mut dyn Any) {
        if let Some(place) = place.downcast_mut::<Option<ActorRef<M>>>() {
            *place = Some(ActorRef(self));
        }
    }
}
