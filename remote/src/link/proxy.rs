//! An actor on another node, as core's refs see it.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use airside_core::internal::actors::{ActorHandle, ActorId, Lifecycle, RouteeStatus, StopMode};
use airside_core::internal::delivery::DeliveryError;
use airside_core::internal::util::wait_for;
use airside_core::internal::wire::{RemoteTarget, SendMetadata, SerializedMessage, WireRef};
use airside_core::{ErrorKind, StopReason};
use futures_util::future::BoxFuture;

use super::credit::WaitQueue;
use super::send::OutboundMessage;
use super::send_queue::Destination;
use super::state::{Link, LinkPhase};
use super::subscriptions::WatchResult;
use crate::frame::FrameHeader;

pub(crate) struct RemoteActor {
    link: Arc<Link>,
    wire: WireRef,
    destination: Destination,
    /// It was told to end through this proxy, or is known to have ended.
    closed: AtomicBool,
    stop_reason: OnceLock<StopReason>,
    follows_load: AtomicBool,
}

impl RemoteActor {
    pub(crate) fn new(link: Arc<Link>, wire: WireRef, message: &'static str) -> Self {
        let destination = Destination { path: wire.path.as_str().into(), message };
        let (closed, stop_reason, follows_load) = Default::default();
        Self { link, wire, destination, closed, stop_reason, follows_load }
    }

    /// Notes that the actor has ended, unless it is only its node that is lost and may return.
    pub(crate) fn note_end(&self, reason: &StopReason) {
        if *reason != StopReason::NodeLost {
            self.stop_reason.get_or_init(|| reason.clone());
            self.closed.store(true, Relaxed);
        }
    }

    fn try_send_in_turn(
        &self,
        serialized: &SerializedMessage,
        send_metadata: &SendMetadata,
        has_turn: bool,
    ) -> Result<(), DeliveryError> {
        if self.stop_reason.get().is_some() {
            return Err(DeliveryError::before_delivery(ErrorKind::Stopped));
        }
        let (target, destination) = (self.wire.export, &self.destination);
        let offer = OutboundMessage { target, destination, serialized, send_metadata, has_turn };
        self.link.try_send(offer, || self.closed.load(Relaxed))
    }
}

impl RemoteTarget for RemoteActor {
    fn try_send(
        &self,
        serialized: &SerializedMessage,
        send_metadata: &SendMetadata,
    ) -> Result<(), DeliveryError> {
        self.try_send_in_turn(serialized, send_metadata, false)
    }

    fn send_when_room<'a>(
        &'a self,
        serialized: &'a SerializedMessage,
        send_metadata: &'a SendMetadata,
    ) -> BoxFuture<'a, Result<(), DeliveryError>> {
        Box::pin(async move {
            let wait_queue = self.link.state.lock().credit.join_wait_queue(self.wire.export);
            let place = WaitGuard(self, wait_queue);
            let _turn = place.1.lock().await;
            wait_for(&self.link.room, || {
                match self.try_send_in_turn(serialized, send_metadata, true) {
                    Err(error) if error.kind == ErrorKind::Full => None,
                    outcome => Some(outcome),
                }
            })
            .await
        })
    }

    fn load(&self) -> usize {
        let state = self.link.state.lock();
        state.subscriptions.loads.get(&self.wire.export).map_or(0, |remote_load| remote_load.load())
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

impl Lifecycle for RemoteActor {
    fn path(&self) -> &Arc<str> {
        &self.destination.path
    }

    fn is_open(&self) -> bool {
        !self.closed.load(Relaxed)
    }

    fn stop(&self, how: StopMode) {
        let target = self.wire.export;
        self.link.change(|state| {
            if matches!(state.phase, LinkPhase::Lost) || self.stop_reason.get().is_some() {
                return;
            }
            self.closed.store(true, Relaxed);
            let watch = state.subscriptions.watches.entry(target).or_default();
            let kill = *watch.kill.insert(how != StopMode::Stop || watch.kill == Some(true));
            if state.is_connected() {
                state.send_control(&FrameHeader::Watch { target }, &[]);
                state.send_queue.push_barrier(&FrameHeader::Stop { target, kill });
            }
        });
        self.link.room.notify_waiters();
    }

    fn terminated(&self) -> BoxFuture<'_, StopReason> {
        Box::pin(async move {
            if let Some(reason) = self.stop_reason.get() {
                return reason.clone();
            }
            let Some(watching) = WatchGuard::start(self) else { return StopReason::NodeLost };
            let reason = watching.1.until(Clone::clone).await;
            self.note_end(&reason);
            reason
        })
    }
}

impl ActorHandle for RemoteActor {
    fn id(&self) -> ActorId {
        ActorId { issuer: self.wire.incarnation, serial: self.wire.export }
    }

    fn node(&self) -> Option<&str> {
        Some(self.link.peer.address.as_str())
    }

    fn routee_status(&self) -> Option<&dyn RouteeStatus> {
        Some(self)
    }
}

impl RouteeStatus for RemoteActor {
    fn is_ready(&self) -> bool {
        self.is_open() && self.link.state.lock().is_connected()
    }

    fn handled(&self) -> u64 {
        let state = self.link.state.lock();
        state
            .subscriptions
            .loads
            .get(&self.wire.export)
            .map_or(0, |remote_load| remote_load.report.handled)
    }

    fn subscribe_load(&self) {
        if self.follows_load.swap(true, Relaxed) {
            return;
        }
        let target = self.wire.export;
        self.link.change(|state| {
            let remote_load = state.subscriptions.loads.entry(target).or_default();
            remote_load.followers += 1;
            if remote_load.followers == 1 {
                state.send_in_substream(target, FrameHeader::SubscribeLoad { target });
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
            let Some(remote_load) = state.subscriptions.loads.get_mut(&target) else { return };
            remote_load.followers -= 1;
            if remote_load.followers == 0 {
                state.subscriptions.loads.remove(&target);
                state.send_in_substream(target, FrameHeader::UnsubscribeLoad { target });
            }
        });
    }
}

/// A place among the senders that wait for credit.
struct WaitGuard<'a>(&'a RemoteActor, WaitQueue);

impl Drop for WaitGuard<'_> {
    fn drop(&mut self) {
        let wait_queue = std::mem::take(&mut self.1);
        self.0.link.state.lock().credit.leave_wait_queue(self.0.wire.export, wait_queue);
    }
}

/// One watcher's share of a watch.
struct WatchGuard<'a>(&'a RemoteActor, WatchResult);

impl<'a> WatchGuard<'a> {
    /// `None` if the node is lost.
    fn start(actor: &'a RemoteActor) -> Option<Self> {
        let target = actor.wire.export;
        actor.link.change(|state| {
            if matches!(state.phase, LinkPhase::Lost) {
                return None;
            } else if !state.subscriptions.watches.contains_key(&target) {
                state.send_control(&FrameHeader::Watch { target }, &[]);
            }
            let watch = state.subscriptions.watches.entry(target).or_default();
            watch.watchers += 1;
            Some(Self(actor, watch.outcome.clone()))
        })
    }
}

impl Drop for WatchGuard<'_> {
    fn drop(&mut self) {
        let target = self.0.wire.export;
        self.0.link.change(|state| {
            let watch = state.subscriptions.watches.get_mut(&target);
            let Some(watch) = watch.filter(|it| Arc::ptr_eq(&it.outcome, &self.1)) else { return };
            watch.watchers -= 1;
            if watch.watchers == 0 && watch.kill.is_none() {
                state.subscriptions.watches.remove(&target);
                state.send_control(&FrameHeader::Unwatch { target }, &[]);
            }
        });
    }
}
