//! The part of a local actor that its refs share.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};
use std::task::Wake;

use futures_util::future::BoxFuture;
use tokio::sync::Notify;

use crate::dispatch::{Runner, Station, inline};
use crate::error::{ErrorKind, Fault};
use crate::mailbox::{Opening, Queue, Signal, Signals, Wakeup};
use crate::observe::{Meter, Trace};
use crate::observed::wait_for;
use crate::reference::{
    ActorId, ActorRef, Control, End, Envelope, Family, Inflow, Named, Recipient, Sending, Sent,
    Share, StopReason,
};
use crate::services::Services;
use crate::sync::Lock;

pub(super) enum Seat<M> {
    Own(Queue<M>),
    Shared(Arc<Queue<M>>),
}

/// The order of the fields matters. Senders write to the first for every message, the actor uses
/// the last for every message, and those between keep them on different cache lines.
#[repr(C)]
pub(super) struct Cell<M> {
    seat: Seat<M>,
    pub(super) path: Arc<str>,
    pub(super) serial: u64,
    pub(super) services: Arc<Services>,
    pub(super) station: Arc<Station>,
    rare: Lock<Option<Box<Rare>>>,
    pub(super) signals: Signals,
    handled: AtomicU64,
    /// The load that has left the queue: the batch, and the running handler. Only the actor writes.
    in_hand: AtomicU32,
    ready: AtomicBool,
    /// Set before `rare` is locked to tell those who wait.
    has_started: AtomicBool,
}

/// What most idle actors do not need.
#[derive(Default)]
struct Rare {
    ended: Option<StopReason>,
    changed: Option<Arc<Notify>>,
    family: Option<Arc<Family>>,
    inflow: Option<Arc<Inflow>>,
}

impl<M: Send + 'static> Cell<M> {
    pub(super) fn new(
        seat: Seat<M>,
        path: Arc<str>,
        serial: u64,
        services: Arc<Services>,
        station: Arc<Station>,
    ) -> Self {
        let (rare, signals, handled, in_hand, ready, has_started) = Default::default();
        Self {
            seat,
            path,
            serial,
            services,
            station,
            rare,
            signals,
            handled,
            in_hand,
            ready,
            has_started,
        }
    }

    #[inline]
    pub(super) fn queue(&self) -> &Queue<M> {
        match &self.seat {
            Seat::Own(queue) => queue,
            Seat::Shared(queue) => queue,
        }
    }

    pub(super) fn fence(&self) -> Option<u64> {
        self.station.warrant.as_ref().map(|warrant| warrant.fence())
    }

    pub(super) fn is_shared(&self) -> bool {
        matches!(self.seat, Seat::Shared(_))
    }

    /// Publishes that `batched` messages are in hand, and whether one more is running.
    #[inline]
    pub(super) fn hold(&self, batched: usize, running: bool) {
        self.in_hand.store(2 * (batched as u32 + u32::from(running)), Ordering::Release);
    }

    /// Only the actor calls it, so it needs no atomic addition.
    #[inline]
    pub(super) fn count_message(&self) -> u64 {
        let handled = self.handled.load(Ordering::Relaxed) + 1;
        self.handled.store(handled, Ordering::Relaxed);
        handled
    }

    fn in_hand(&self) -> usize {
        self.in_hand.load(Ordering::Acquire) as usize
    }

    pub(super) fn set_ready(&self, ready: bool) {
        self.ready.store(ready, Ordering::Release);
        if ready {
            self.has_started.store(true, Ordering::Release);
            self.announce();
        }
    }

    pub(super) fn set_ended(&self, reason: StopReason) {
        self.rare.lock().get_or_insert_default().ended = Some(reason);
        self.announce();
    }

    fn announce(&self) {
        self.peek(|rare| rare.changed.clone()).inspect(|changed| changed.notify_waiters());
    }

    fn peek<R>(&self, read: impl FnOnce(&Rare) -> Option<R>) -> Option<R> {
        self.rare.lock().as_deref().and_then(read)
    }

    async fn until<R>(&self, found: impl Fn() -> Option<R>) -> R {
        if let Some(result) = found() {
            return result;
        }
        let changed =
            self.rare.lock().get_or_insert_default().changed.get_or_insert_default().clone();
        wait_for(&changed, found).await
    }

    fn ended(&self) -> Option<StopReason> {
        self.peek(|rare| rare.ended.clone())
    }

    pub(super) fn own_family(&self) -> Arc<Family> {
        let mut rare = self.rare.lock();
        let family = &mut rare.get_or_insert_default().family;
        family.get_or_insert_with(|| Arc::new(Family::new(self.path.clone()))).clone()
    }

    pub(super) fn known_inflow(&self) -> Option<Arc<Inflow>> {
        self.peek(|rare| rare.inflow.clone())
    }

    /// The queue, locked, if a message can go straight into it.
    #[inline(always)]
    fn opening(&self) -> Option<Opening<'_, M>> {
        match &self.seat {
            Seat::Own(queue) if !Trace::is_on() => queue.opening(),
            _ => None,
        }
    }

    #[inline(always)]
    fn wake_for_message(&self, wakeup: Wakeup) {
        match wakeup {
            Wakeup::Nobody => {}
            Wakeup::Owner if self.station.inline => inline::invite(|| self.signals.wake()),
            Wakeup::Owner => self.signals.wake(),
            Wakeup::Member(waker) => waker.wake(),
        }
    }
}

impl<M: Send + 'static> Recipient<M> for Cell<M> {
    #[inline(never)]
    fn tell(&self, envelope: Envelope<M>) -> Sent<M> {
        let pushed = match &self.seat {
            Seat::Own(queue) => queue.try_push(envelope, 0),
            Seat::Shared(queue) if self.is_open() => queue.try_push(envelope, self.serial),
            Seat::Shared(_) => Err(envelope.refuse(Fault::before_delivery(ErrorKind::Stopped))),
        };
        pushed.map(|wakeup| self.wake_for_message(wakeup))
    }

    fn tell_bare(&self, message: M) -> Sent<M> {
        let Some(opening) = self.opening() else { return self.tell(Envelope::new(message)) };
        self.wake_for_message(opening.fill(message, 0));
        Ok(())
    }

    fn send_bare(&self, message: M, ask: usize) -> Sending<'_, M> {
        let Some(opening) = self.opening() else {
            return self.send(Envelope { ask, ..Envelope::new(message) });
        };
        self.wake_for_message(opening.fill(message, ask));
        Sending::Done(Ok(()))
    }

    #[inline(never)]
    fn send(&self, envelope: Envelope<M>) -> Sending<'_, M> {
        match self.tell(envelope).map_err(|refusal| refusal.retry()) {
            Ok(()) => Sending::Done(Ok(())),
            Err(Err(refusal)) => Sending::Done(Err(refusal)),
            Err(Ok(envelope)) => Sending::Waiting(Box::pin(async move {
                let pushed = self.queue().push_when_room(envelope, self.serial).await;
                pushed.map(|wakeup| self.wake_for_message(wakeup))
            })),
        }
    }

    fn control(&self) -> &dyn Control {
        self
    }

    fn load(&self) -> usize {
        // Read in the order in which a message moves, so that none is missed.
        let undecoded = self.peek(|rare| rare.inflow.as_ref().map(|inflow| inflow.undecoded()));
        let queued = undecoded.unwrap_or_default() + self.queue().len();
        2 * queued + self.in_hand()
    }
}

impl<M: Send + 'static> Control for Cell<M> {
    fn id(&self) -> ActorId {
        ActorId { issuer: Arc::as_ptr(&self.services).addr() as u64, serial: self.serial }
    }

    fn path(&self) -> &Arc<str> {
        &self.path
    }

    fn node(&self) -> Option<&str> {
        self.services.address.get().map(String::as_str)
    }

    fn is_open(&self) -> bool {
        !self.signals.has(Signal::Stop)
    }

    fn is_ready(&self) -> bool {
        self.is_open() && self.ready.load(Ordering::Acquire)
    }

    fn end(&self, how: End) {
        // First, so that an actor which sees a signal also sees whether its queue has closed.
        self.queue().leave(self.serial);
        self.signals.set(Signal::Stop);
        if how != End::Stop {
            self.signals.set(Signal::Kill);
        }
        if how == End::Abort {
            self.signals.set(Signal::Abort);
        }
        self.signals.wake();
    }

    fn started(&self) -> BoxFuture<'_, ()> {
        let is_over = || self.has_started.load(Ordering::Acquire) || self.ended().is_some();
        Box::pin(self.until(move || is_over().then_some(())))
    }

    fn terminated(&self) -> BoxFuture<'_, StopReason> {
        Box::pin(self.until(|| self.ended()))
    }

    fn has_ended(&self) -> bool {
        self.peek(|rare| rare.ended.as_ref().map(drop)).is_some()
    }

    fn handled(&self) -> u64 {
        self.handled.load(Ordering::Relaxed)
    }

    fn share(&self) -> Option<Share> {
        let Seat::Shared(queue) = &self.seat else { return None };
        let (queued, in_hand) = (queue.len(), self.in_hand());
        Some(Share { queue: Arc::as_ptr(queue).addr(), queued, running: in_hand.div_ceil(2) })
    }

    fn read_meter(&self, add: &mut dyn FnMut(&Meter, u64, u64)) {
        let Some(meter) = &self.station.meter else { return };
        let shared = if self.is_shared() && !self.queue().is_led_by(self.serial) {
            self.queue().len()
        } else {
            0
        };
        add(meter, self.load().div_ceil(2).saturating_sub(shared) as u64, self.handled());
    }

    fn runner(&self) -> Option<Runner> {
        Some(self.station.runner.clone())
    }

    fn inflow(&self) -> Option<Arc<Inflow>> {
        Some(self.rare.lock().get_or_insert_default().inflow.get_or_insert_default().clone())
    }

    fn answered(&self) {
        let in_hand = self.in_hand.load(Ordering::Relaxed);
        if in_hand > 0 && in_hand.is_multiple_of(2) {
            self.in_hand.store(in_hand - 1, Ordering::Release);
        }
    }
}

/// The waker of an actor's errands.
impl<M: Send + 'static> Wake for Cell<M> {
    fn wake(self: Arc<Self>) {
        self.signals.set(Signal::Errand);
        self.signals.wake();
    }
}

impl<M: Send + 'static> Named for Cell<M> {
    fn as_control(&self) -> &dyn Control {
        self.control()
    }

    fn family(&self) -> Option<Arc<Family>> {
        self.peek(|rare| rare.family.clone())
    }

    fn put_ref(self: Arc<Self>, place: &mut dyn Any) {
        if let Some(place) = place.downcast_mut::<Option<ActorRef<M>>>() {
            *place = Some(ActorRef(self));
        }
    }
}
