//! The part of a local actor that its refs share.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::task::{Wake, Waker};

use futures_util::future::BoxFuture;
use tokio::sync::Notify;

use crate::dispatch::{Runner, Station, inline};
use crate::error::{ErrorKind, Fault};
use crate::mailbox::{Queue, Signal, Signals};
use crate::observe::Meter;
use crate::observed::wait_for;
use crate::reference::{
    ActorId, Control, End, Envelope, Family, Inflow, Recipient, Sending, Sent, Share, StopReason,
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
    life: Lock<Life>,
    pub(super) signals: Signals,
    /// The load that has left the queue: the batch, and the running handler. Only the actor writes.
    in_hand: AtomicUsize,
    handled: AtomicU64,
    ready: AtomicBool,
}

#[derive(Default)]
struct Life {
    has_started: bool,
    rare: Option<Box<Rare>>,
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
        let (life, signals, in_hand, handled, ready) = Default::default();
        Self { seat, path, serial, services, station, life, signals, in_hand, handled, ready }
    }

    #[inline]
    pub(super) fn queue(&self) -> &Queue<M> {
        match &self.seat {
            Seat::Own(queue) => queue,
            Seat::Shared(queue) => queue,
        }
    }

    pub(super) fn is_shared(&self) -> bool {
        matches!(self.seat, Seat::Shared(_))
    }

    /// Publishes that `batched` messages are in hand, and whether one more is running.
    #[inline]
    pub(super) fn hold(&self, batched: usize, running: bool) {
        self.in_hand.store(2 * (batched + usize::from(running)), Ordering::Release);
    }

    /// Only the actor calls it, so it needs no atomic addition.
    #[inline]
    pub(super) fn count_message(&self) -> u64 {
        let handled = self.handled.load(Ordering::Relaxed) + 1;
        self.handled.store(handled, Ordering::Relaxed);
        handled
    }

    pub(super) fn set_ready(&self, ready: bool) {
        self.ready.store(ready, Ordering::Release);
        if ready {
            self.announce(|life| life.has_started = true);
        }
    }

    pub(super) fn set_ended(&self, reason: StopReason) {
        self.announce(|life| life.rare.get_or_insert_default().ended = Some(reason));
    }

    fn announce(&self, change: impl FnOnce(&mut Life)) {
        let mut life = self.life.lock();
        change(&mut life);
        let changed = life.rare.as_ref().and_then(|rare| rare.changed.clone());
        drop(life);
        changed.inspect(|changed| changed.notify_waiters());
    }

    async fn until<R>(&self, found: impl Fn(&Life) -> Option<R>) -> R {
        let changed = {
            let mut life = self.life.lock();
            if let Some(result) = found(&life) {
                return result;
            }
            life.rare.get_or_insert_default().changed.get_or_insert_default().clone()
        };
        wait_for(&changed, || found(&self.life.lock())).await
    }

    pub(super) fn own_family(&self) -> Arc<Family> {
        let mut life = self.life.lock();
        let family = &mut life.rare.get_or_insert_default().family;
        family.get_or_insert_with(|| Arc::new(Family::new(self.path.clone()))).clone()
    }

    pub(super) fn known_inflow(&self) -> Option<Arc<Inflow>> {
        self.life.lock().rare.as_ref()?.inflow.clone()
    }

    #[inline]
    fn wake_for_message(&self, waker: Option<Waker>) {
        match waker {
            Some(waker) if self.station.inline => inline::invite(|| waker.wake()),
            Some(waker) => waker.wake(),
            None => {}
        }
    }
}

impl<M: Send + 'static> Recipient<M> for Cell<M> {
    #[inline]
    fn tell(&self, envelope: Envelope<M>) -> Sent<M> {
        let pushed = match &self.seat {
            Seat::Own(queue) => queue.try_push(envelope, 0),
            Seat::Shared(queue) if self.is_open() => queue.try_push(envelope, self.serial),
            Seat::Shared(_) => Err(envelope.refuse(Fault::before_delivery(ErrorKind::Stopped))),
        };
        pushed.map(|waker| self.wake_for_message(waker))
    }

    fn send(&self, envelope: Envelope<M>) -> Sending<'_, M> {
        match self.tell(envelope).map_err(|refusal| refusal.retry()) {
            Ok(()) => Sending::Done(Ok(())),
            Err(Err(refusal)) => Sending::Done(Err(refusal)),
            Err(Ok(envelope)) => Sending::Waiting(Box::pin(async move {
                let pushed = self.queue().push_when_room(envelope, self.serial).await;
                pushed.map(|waker| self.wake_for_message(waker))
            })),
        }
    }

    fn control(&self) -> &dyn Control {
        self
    }

    fn load(&self) -> usize {
        // Read in the order in which a message moves, so that none is missed.
        let life = self.life.lock();
        let inflow = life.rare.as_ref().and_then(|rare| rare.inflow.as_ref());
        let queued = inflow.map_or(0, |inflow| inflow.undecoded()) + self.queue().len();
        2 * queued + self.in_hand.load(Ordering::Acquire)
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
        Box::pin(self.until(|life| {
            let has_ended = life.rare.as_ref().is_some_and(|rare| rare.ended.is_some());
            (life.has_started || has_ended).then_some(())
        }))
    }

    fn terminated(&self) -> BoxFuture<'_, StopReason> {
        Box::pin(self.until(|life| life.rare.as_ref()?.ended.clone()))
    }

    fn handled(&self) -> u64 {
        self.handled.load(Ordering::Relaxed)
    }

    fn share(&self) -> Option<Share> {
        let Seat::Shared(queue) = &self.seat else { return None };
        let (queued, in_hand) = (queue.len(), self.in_hand.load(Ordering::Acquire));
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

    fn family(&self) -> Option<Arc<Family>> {
        self.life.lock().rare.as_ref()?.family.clone()
    }

    fn runner(&self) -> Option<Runner> {
        Some(self.station.runner.clone())
    }

    fn inflow(&self) -> Option<Arc<Inflow>> {
        Some(self.life.lock().rare.get_or_insert_default().inflow.get_or_insert_default().clone())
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
