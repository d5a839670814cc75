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

use super::receive_state::{LoadSubscription, ReceiveState};
use crate::frame::{AskHeader, failed_header};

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
    /// The peer's subscription to the load of the asked actor. The load is reported before the
    /// reply, so that the peer's router knows that this request is done when it next picks a
    /// routee.
    load_subscription: Option<Arc<LoadSubscription>>,
    state: Lock<InboundAskState>,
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
        load_subscription: Option<&Arc<LoadSubscription>>,
    ) -> (Vec<Arc<dyn ReplyChannel>>, usize) {
        let mut reply_channels: Vec<Arc<dyn ReplyChannel>> = Vec::with_capacity(asks.len());
        let mut token = 0;
        for ask in asks {
            let inbound_ask = Arc::new(InboundAsk {
                inbound_asks: self.clone(),
                ask: ask.id,
                deadline: deadline_after(Duration::from_millis(ask.millis_left)),
                load_subscription: load_subscription.cloned(),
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
            inbound_ask.close();
        }
    }

    pub(super) fn cancel_all(&self) {
        let open = mem::take(&mut *self.open.lock());
        for inbound_ask in open.values().filter_map(Weak::upgrade) {
            inbound_ask.close();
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
        if let Some(subscription) = &self.load_subscription {
            receive_state.report(subscription);
        }
        let error = match outcome {
            Ok(reply) => {
                let Err(error) =
                    receive_state.link.send_reply(receive_state.epoch, self.ask, &reply)
                else {
                    return;
                };
                // The request was delivered, although its reply cannot be sent.
                let error = error.or_delivered(true);
                reply.fail(0, &error);
                error
            }
            Err(error) => error,
        };
        receive_state.link.send_barrier(receive_state.epoch, &failed_header(self.ask, &error));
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
            let error = self.state.lock().error.take();
            self.complete(Err(
                error.unwrap_or(DeliveryError::after_delivery(ErrorKind::ReplyDropped))
            ));
        }
    }
}
