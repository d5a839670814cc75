//! An actor on another node, behind the traits that core's refs use.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use airside_core::internal::actors::{ActorControl, ActorHandle, ActorId, RouteeStatus, StopMode};
use airside_core::internal::delivery::DeliveryError;
use airside_core::internal::util::wait_for;
use airside_core::internal::wire::{RemoteTarget, SendMetadata, SerializedMessage, WireRef};
use airside_core::{ErrorKind, StopReason};
use futures_util::future::BoxFuture;

use super::credit::WaitQueue;
use super::send::OutboundMessage;
use super::send_queue::Destination;
use super::state::{Link, LinkPhase};
use super::subscriptions::{StopRequest, WatchResult};
use crate::frame::FrameHeader;
use crate::traffic_class::TrafficClass;

/// The local proxy of an actor on another node.
pub(crate) struct RemoteActor {
    link: Arc<Link>,
    wire: WireRef,
    destination: Destination,
    /// Whether the actor was told to stop through this proxy, or is known to have terminated.
    closed: AtomicBool,
    stop_reason: OnceLock<StopReason>,
    is_load_subscriber: AtomicBool,
}

impl RemoteActor {
    pub(crate) fn new(link: Arc<Link>, wire: WireRef, message_name: &'static str) -> Self {
        let class = TrafficClass::of(message_name);
        let destination = Destination { path: wire.path.as_str().into(), message_name, class };
        Self {
            link,
            wire,
            destination,
            closed: AtomicBool::new(false),
            stop_reason: OnceLock::new(),
            is_load_subscriber: AtomicBool::new(false),
        }
    }

    /// Records that the actor has terminated. `NodeLost` is not recorded, because a lost node may
    /// come back with the actor still running.
    pub(crate) fn record_terminated(&self, reason: &StopReason) {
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
        let message = OutboundMessage {
            target: self.wire.export,
            destination: &self.destination,
            serialized,
            send_metadata,
            has_turn,
        };
        self.link.try_send(message, || self.closed.load(Relaxed))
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
            let class = self.destination.class;
            let wait_queue =
                self.link.state.lock().outbound(class).credit.join_wait_queue(self.wire.export);
            let waiting = WaitGuard { actor: self, wait_queue };
            let _turn = waiting.wait_queue.lock().await;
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

impl ActorControl for RemoteActor {
    fn path(&self) -> &Arc<str> {
        &self.destination.path
    }

    fn is_open(&self) -> bool {
        !self.closed.load(Relaxed)
    }

    fn stop(&self, mode: StopMode) {
        let target = self.wire.export;
        self.link.change(|state| {
            if matches!(state.phase, LinkPhase::Lost) || self.stop_reason.get().is_some() {
                return;
            }
            self.closed.store(true, Relaxed);
            let watch = state.subscriptions.watches.entry(target).or_default();
            let request = StopRequest { mode, class: self.destination.class };
            let request = request.or_stronger(watch.stop);
            watch.stop = Some(request);
            if state.is_connected() {
                state.send_control(&FrameHeader::Watch { target }, &[]);
                state.send_stop(target, request);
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
            let reason = watching.outcome.until(Clone::clone).await;
            self.record_terminated(&reason);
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
        if self.is_load_subscriber.swap(true, Relaxed) {
            return;
        }
        let target = self.wire.export;
        self.link.change(|state| {
            let remote_load = state.subscriptions.loads.entry(target).or_default();
            remote_load.subscribers += 1;
            if remote_load.subscribers == 1 {
                state.send_in_substream(target, FrameHeader::SubscribeLoad { target });
            }
        });
    }
}

impl Drop for RemoteActor {
    fn drop(&mut self) {
        if !*self.is_load_subscriber.get_mut() {
            return;
        }
        let target = self.wire.export;
        self.link.change(|state| {
            let Some(remote_load) = state.subscriptions.loads.get_mut(&target) else { return };
            debug_assert!(remote_load.subscribers > 0, "this proxy is counted");
            remote_load.subscribers -= 1;
            if remote_load.subscribers == 0 {
                state.subscriptions.loads.remove(&target);
                state.send_in_substream(target, FrameHeader::UnsubscribeLoad { target });
            }
        });
    }
}

/// Keeps a sender in the wait queue of a target, and leaves the queue when it is dropped.
struct WaitGuard<'a> {
    actor: &'a RemoteActor,
    wait_queue: WaitQueue,
}

impl Drop for WaitGuard<'_> {
    fn drop(&mut self) {
        // The `Arc` must be dropped under the link's lock, where its count decides whether the
        // queue is removed.
        let wait_queue = std::mem::take(&mut self.wait_queue);
        let RemoteActor { link, wire, destination, .. } = self.actor;
        let mut state = link.state.lock();
        state.outbound(destination.class).credit.leave_wait_queue(wire.export, wait_queue);
    }
}

/// Counts one local watcher of a remote actor. Dropping the last guard ends the watch, unless the
/// actor was told to stop.
struct WatchGuard<'a> {
    actor: &'a RemoteActor,
    outcome: WatchResult,
}

impl<'a> WatchGuard<'a> {
    /// Starts to watch `actor`. Returns `None` if its node is lost.
    fn start(actor: &'a RemoteActor) -> Option<Self> {
        let target = actor.wire.export;
        actor.link.change(|state| {
            if matches!(state.phase, LinkPhase::Lost) {
                return None;
            }
            if !state.subscriptions.watches.contains_key(&target) {
                state.send_control(&FrameHeader::Watch { target }, &[]);
            }
            let watch = state.subscriptions.watches.entry(target).or_default();
            watch.watchers += 1;
            Some(Self { actor, outcome: watch.outcome.clone() })
        })
    }
}

impl Drop for WatchGuard<'_> {
    fn drop(&mut self) {
        let target = self.actor.wire.export;
        self.actor.link.change(|state| {
            let Some(watch) = state.subscriptions.watches.get_mut(&target) else { return };
            // This guard's watch may have ended, and a newer watch may have taken its entry.
            if !Arc::ptr_eq(&watch.outcome, &self.outcome) {
                return;
            }
            debug_assert!(watch.watchers > 0, "this guard is counted");
            watch.watchers -= 1;
            if watch.watchers == 0 && watch.stop.is_none() {
                state.subscriptions.watches.remove(&target);
                state.send_control(&FrameHeader::Unwatch { target }, &[]);
            }
        });
    }
}
