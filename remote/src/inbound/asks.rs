//! The asks that a peer has sent to this node, and the sending of their replies.

use std::mem;
use std::sync::{Arc, Weak};
use std::time::Duration;

use airside_core::ErrorKind;
use airside_core::internal::delivery::DeliveryError;
use airside_core::internal::util::{Lock, deadline_after, shrink_target};
use airside_core::internal::wire::{ReplyChannel, SerializedMessage};
use rustc_hash::FxHashMap;
use tokio::time::Instant;

use super::expiry::Request;
use super::receive_state::{LoadSubscription, ReceiveState};
use crate::frame::{AskHeader, failed_header};
use crate::traffic_class::TrafficClass;

/// The peer's asks on one connection that have not been answered.
pub(super) struct InboundAsks {
    receive_state: Arc<ReceiveState>,
    open: Lock<FxHashMap<u64, Weak<InboundAsk>>>,
}

/// The reply channel of one ask from the peer. If it is dropped while it is still open, the peer
/// gets a `Failed` frame.
struct InboundAsk {
    inbound_asks: Arc<InboundAsks>,
    ask: u64,
    deadline: Instant,
    /// Whether the message was sent by this ask itself, rather than by a handler's tell.
    is_undelivered: bool,
    origin: AskOrigin,
    state: Lock<InboundAskState>,
}

/// What an ask needs to know about the message or reply that carried it.
#[derive(Clone)]
pub(super) struct AskOrigin {
    pub(super) class: TrafficClass,
    /// The peer's subscription to the load of the asked actor. The load is reported before the
    /// reply, so that the peer's router knows that this request is done when it next picks a
    /// routee.
    pub(super) load_subscription: Option<Arc<LoadSubscription>>,
    /// The message, until its actor has taken it.
    pub(super) request: Option<Weak<Request>>,
}

/// The mutable part of an [`InboundAsk`].
#[derive(Default)]
struct InboundAskState {
    is_closed: bool,
    error: Option<DeliveryError>,
    on_close: Vec<Box<dyn FnOnce() + Send>>,
}

impl InboundAsks {
    pub(super) fn new(receive_state: Arc<ReceiveState>) -> Self {
        Self { receive_state, open: Lock::default() }
    }

    /// Creates a reply channel for each of `asks`. Also returns the token of the channel whose
    /// request no handler has seen yet, or 0 if there is no such channel.
    pub(super) fn register(
        self: &Arc<Self>,
        asks: &[AskHeader],
        origin: &AskOrigin,
    ) -> (Vec<Arc<dyn ReplyChannel>>, usize) {
        let mut reply_channels: Vec<Arc<dyn ReplyChannel>> = Vec::with_capacity(asks.len());
        let mut token = 0;
        for ask in asks {
            let inbound_ask = Arc::new(InboundAsk {
                inbound_asks: self.clone(),
                ask: ask.id,
                deadline: deadline_after(Duration::from_millis(ask.millis_left)),
                is_undelivered: ask.undelivered,
                origin: origin.clone(),
                state: Lock::default(),
            });
            self.open.lock().insert(ask.id, Arc::downgrade(&inbound_ask));
            if ask.undelivered {
                token = inbound_ask.token();
            }
            reply_channels.push(inbound_ask);
        }
        (reply_channels, token)
    }

    pub(super) fn cancel(&self, ask: u64) {
        if let Some(inbound_ask) = self.remove(ask).and_then(|weak| weak.upgrade()) {
            inbound_ask.cancel();
        }
    }

    pub(super) fn cancel_all(&self) {
        let open = mem::take(&mut *self.open.lock());
        for inbound_ask in open.values().filter_map(Weak::upgrade) {
            inbound_ask.cancel();
        }
    }

    fn remove(&self, ask: u64) -> Option<Weak<InboundAsk>> {
        let mut open = self.open.lock();
        if let Some(capacity) = shrink_target(open.len(), open.capacity()) {
            open.shrink_to(capacity);
        }
        open.remove(&ask)
    }
}

impl InboundAsk {
    /// Closes the ask because its asker has stopped waiting.
    fn cancel(&self) {
        if self.close()
            && let Some(request) = self.origin.request.as_ref().and_then(Weak::upgrade)
        {
            request.cancel_ask(self.is_undelivered);
        }
    }

    /// Closes the ask and runs its hooks. Returns whether the ask was still open.
    fn close(&self) -> bool {
        let mut state = self.state.lock();
        let was_open = !mem::replace(&mut state.is_closed, true);
        let hooks = mem::take(&mut state.on_close);
        drop(state);
        // A hook can lock a link, so the hooks run after the state is unlocked.
        for hook in hooks {
            hook();
        }
        was_open
    }

    /// Sends the reply or a `Failed` frame to the peer. Only the caller that closed the ask may
    /// call this method, so each ask has at most one outcome.
    fn complete(&self, outcome: Result<SerializedMessage, DeliveryError>) {
        let receive_state = &self.inbound_asks.receive_state;
        self.inbound_asks.remove(self.ask);
        if let Some(subscription) = &self.origin.load_subscription {
            receive_state.report_load(subscription);
        }
        let ReceiveState { link, epoch, .. } = &**receive_state;
        let class = self.origin.class;
        let error = match outcome {
            Ok(reply) => {
                let Err(error) = link.send_reply(*epoch, class, self.ask, &reply) else {
                    return;
                };
                // The request was delivered, although its reply cannot be sent.
                let error = error.or_delivered(true);
                reply.fail(0, &error);
                error
            }
            Err(error) => error,
        };
        link.send_barrier(*epoch, class, &failed_header(self.ask, &error));
    }
}

impl ReplyChannel for InboundAsk {
    fn answer(&self, reply: SerializedMessage) {
        if self.close() {
            self.complete(Ok(reply));
        }
    }

    fn record(&self, error: DeliveryError) {
        let mut state = self.state.lock();
        state.error = Some(error.merge(state.error.take()));
    }

    fn is_closed(&self) -> bool {
        self.state.lock().is_closed || Instant::now() >= self.deadline
    }

    fn deadline(&self) -> Instant {
        self.deadline
    }

    fn token(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    fn on_close(&self, hook: Box<dyn FnOnce() + Send>) {
        let mut state = self.state.lock();
        if !state.is_closed {
            state.on_close.push(hook);
            return;
        }
        drop(state);
        hook();
    }
}

impl Drop for InboundAsk {
    fn drop(&mut self) {
        if self.close() {
            let recorded = self.state.lock().error.take();
            let mut error =
                recorded.unwrap_or(DeliveryError::after_delivery(ErrorKind::ReplyDropped));
            // An answer after the deadline is discarded, which is not the handler's mistake.
            if error.kind == ErrorKind::ReplyDropped && Instant::now() >= self.deadline {
                error = DeliveryError::after_delivery(ErrorKind::Timeout);
            }
            self.complete(Err(error));
        }
    }
}
