//! An actor on another node, as core's refs see it.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use airside_core::internal::{
    ActorId, Control, End, Fault, Parcel, Proxy, Stamp, WireRef, wait_for,
};
use airside_core::{ErrorKind, StopReason};
use futures_util::future::BoxFuture;

use super::interest::Outcome;
use super::ledger::Turnstile;
use super::outbox::Addressee;
use super::send::Offer;
use super::state::{Link, Phase};
use crate::frame::Head;

pub(crate) struct RemoteActor {
    link: Arc<Link>,
    wire: WireRef,
    addressee: Addressee,
    /// It was told to end through this proxy, or is known to have ended.
    closed: AtomicBool,
    ended: OnceLock<StopReason>,
    follows_load: AtomicBool,
}

impl RemoteActor {
    pub(crate) fn new(link: Arc<Link>, wire: WireRef, message: &'static str) -> Self {
        let addressee = Addressee { path: wire.path.as_str().into(), message };
        let (closed, ended, follows_load) = Default::default();
        Self { link, wire, addressee, closed, ended, follows_load }
    }

    /// Notes that the actor has ended, unless it is only its node that is lost and may return.
    pub(crate) fn note_end(&self, reason: &StopReason) {
        if *reason != StopReason::NodeLost {
            self.ended.get_or_init(|| reason.clone());
            self.closed.store(true, Relaxed);
        }
    }

    fn try_offer(&self, parcel: &Parcel, stamp: &Stamp, has_turn: bool) -> Result<(), Fault> {
        if self.ended.get().is_some() {
            return Err(Fault::before_delivery(ErrorKind::Stopped));
        }
        let (target, addressee) = (self.wire.export, &self.addressee);
        let offer = Offer { target, addressee, parcel, stamp, has_turn };
        self.link.offer(offer, || self.closed.load(Relaxed))
    }
}

impl Proxy for RemoteActor {
    fn offer(&self, parcel: &Parcel, stamp: &Stamp) -> Result<(), Fault> {
        self.try_offer(parcel, stamp, false)
    }

    fn offer_when_room<'a>(
        &'a self,
        parcel: &'a Parcel,
        stamp: &'a Stamp,
    ) -> BoxFuture<'a, Result<(), Fault>> {
        Box::pin(async move {
            let turnstile = self.link.state.lock().ledger.join_line(self.wire.export);
            let place = InLine(self, turnstile);
            let _turn = place.1.lock().await;
            wait_for(&self.link.room, || match self.try_offer(parcel, stamp, true) {
                Err(fault) if fault.kind == ErrorKind::Full => None,
                outcome => Some(outcome),
            })
            .await
        })
    }

    fn load(&self) -> usize {
        let state = self.link.state.lock();
        state.interest.gauges.get(&self.wire.export).map_or(0, |gauge| gauge.load())
    }

    fn has_asks(&self) -> bool {
        self.link.state.lock().asks.has_any_for(self.wire.export)
    }

    fn fail_asks(&self, why: &str) {
        let asks = self.link.state.lock().asks.take_all_for(self.wire.export);
        asks.fail(&[], why);
    }

    fn wire_ref(&self) -> &WireRef {
        &self.wire
    }
}

impl Control for RemoteActor {
    fn id(&self) -> ActorId {
        ActorId { issuer: self.wire.incarnation, serial: self.wire.export }
    }

    fn path(&self) -> &Arc<str> {
        &self.addressee.path
    }

    fn node(&self) -> Option<&str> {
        Some(self.link.peer.address.as_str())
    }

    fn is_open(&self) -> bool {
        !self.closed.load(Relaxed)
    }

    fn is_ready(&self) -> bool {
        self.is_open() && self.link.state.lock().is_connected()
    }

    fn end(&self, how: End) {
        let target = self.wire.export;
        self.link.change(|state| {
            if matches!(state.phase, Phase::Lost) || self.ended.get().is_some() {
                return;
            }
            self.closed.store(true, Relaxed);
            let watch = state.interest.watches.entry(target).or_default();
            let kill = *watch.kill.insert(how != End::Stop || watch.kill == Some(true));
            if state.is_connected() {
                state.say(&Head::Watch { target }, &[]);
                state.outbox.push_barrier(&Head::End { target, kill });
            }
        });
        self.link.room.notify_waiters();
    }

    fn terminated(&self) -> BoxFuture<'_, StopReason> {
        Box::pin(async move {
            if let Some(reason) = self.ended.get() {
                return reason.clone();
            }
            let Some(watching) = Watching::start(self) else { return StopReason::NodeLost };
            let reason = watching.1.until(Clone::clone).await;
            self.note_end(&reason);
            reason
        })
    }

    fn handled(&self) -> u64 {
        let state = self.link.state.lock();
        state.interest.gauges.get(&self.wire.export).map_or(0, |gauge| gauge.report.handled)
    }

    fn follow_load(&self) {
        if self.follows_load.swap(true, Relaxed) {
            return;
        }
        let target = self.wire.export;
        self.link.change(|state| {
            let gauge = state.interest.gauges.entry(target).or_default();
            gauge.followers += 1;
            if gauge.followers == 1 {
                state.say_in_lane(target, Head::Follow { target });
            }
        });
    }
}

impl Drop for RemoteActor {
    fn drop(&mut self) {
        if !*self.follows_load.get_mut() {
            return;
        }
        let target = self.wire.export;
        self.link.change(|state| {
            let Some(gauge) = state.interest.gauges.get_mut(&target) else { return };
            gauge.followers -= 1;
            if gauge.followers == 0 {
                state.interest.gauges.remove(&target);
                state.say_in_lane(target, Head::Unfollow { target });
            }
        });
    }
}

/// A place among the senders that wait for credit.
struct InLine<'a>(&'a RemoteActor, Turnstile);

impl Drop for InLine<'_> {
    fn drop(&mut self) {
        let turnstile = std::mem::take(&mut self.1);
        self.0.link.state.lock().ledger.leave_line(self.0.wire.export, turnstile);
    }
}

/// One watcher's share of a watch.
struct Watching<'a>(&'a RemoteActor, Outcome);

impl<'a> Watching<'a> {
    /// `None` if the node is lost.
    fn start(actor: &'a RemoteActor) -> Option<Self> {
        let target = actor.wire.export;
        actor.link.change(|state| {
            if matches!(state.phase, Phase::Lost) {
                return None;
            } else if !state.interest.watches.contains_key(&target) {
                state.say(&Head::Watch { target }, &[]);
            }
            let watch = state.interest.watches.entry(target).or_default();
            watch.watchers += 1;
            Some(Self(actor, watch.outcome.clone()))
        })
    }
}

impl Drop for Watching<'_> {
    fn drop(&mut self) {
        let target = self.0.wire.export;
        self.0.link.change(|state| {
            let watch = state.interest.watches.get_mut(&target);
            let Some(watch) = watch.filter(|it| Arc::ptr_eq(&it.outcome, &self.1)) else { return };
            watch.watchers -= 1;
            if watch.watchers == 0 && watch.kill.is_none() {
                state.interest.watches.remove(&target);
                state.say(&Head::Unwatch { target }, &[]);
            }
        });
    }
}
