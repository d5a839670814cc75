//! Askers on other nodes.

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
use crate::frame::{AskHeader, failed};

/// The peer's asks on one connection that have not been answered.
pub(super) struct InboundAsks {
    receive_state: Arc<ReceiveState>,
    open: Lock<FxHashMap<u64, Weak<InboundAsk>>>,
}

struct InboundAsk {
    inbound_asks: Arc<InboundAsks>,
    ask: u64,
    deadline: Instant,
    /// The actor that was asked. Its load goes out ahead of the reply, so that the asker's next
    /// pick knows that this request is done.
    load_subscription: Option<Arc<LoadSubscription>>,
    state: Lock<InboundAskState>,
}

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

    /// The askers of `asks`, and the token of the one whose request no handler has seen.
    pub(super) fn admit(
        self: &Arc<Self>,
        asks: &[AskHeader],
        followed: Option<&Arc<LoadSubscription>>,
    ) -> (Vec<Arc<dyn ReplyChannel>>, usize) {
        let (mut reply_channels, mut token) =
            (Vec::<Arc<dyn ReplyChannel>>::with_capacity(asks.len()), 0);
        for ask in asks {
            let inbound_ask = Arc::new(InboundAsk {
                inbound_asks: self.clone(),
                ask: ask.id,
                deadline: deadline_after(Duration::from_millis(ask.millis_left)),
                load_subscription: followed.cloned(),
                state: Lock::default(),
            });
            self.open.lock().insert(ask.id, Arc::downgrade(&inbound_ask));
            token = if ask.undelivered { inbound_ask.token() } else { token };
            reply_channels.push(inbound_ask);
        }
        (reply_channels, token)
    }

    pub(super) fn cancel(&self, ask: u64) {
        self.forget(ask)
            .and_then(|inbound_ask| inbound_ask.upgrade())
            .map(|inbound_ask| inbound_ask.close());
    }

    pub(super) fn cancel_all(&self) {
        let open = mem::take(&mut *self.open.lock());
        for inbound_ask in open.values().filter_map(Weak::upgrade) {
            inbound_ask.close();
        }
    }

    fn forget(&self, ask: u64) -> Option<Weak<InboundAsk>> {
        let mut open = self.open.lock();
        if let Some(capacity) = shrink_target(open.len(), open.capacity()) {
            open.shrink_to(capacity);
        }
        open.remove(&ask)
    }
}

impl InboundAsk {
    /// Says whether it was still open.
    fn close(&self) -> bool {
        let mut state = self.state.lock();
        let was_open = !mem::replace(&mut state.is_closed, true);
        let hooks = mem::take(&mut state.on_close);
        drop(state);
        hooks.into_iter().for_each(|hook| hook());
        was_open
    }

    /// Gives the ask its one outcome.
    fn complete(&self, outcome: Result<SerializedMessage, DeliveryError>) {
        let session = &self.inbound_asks.receive_state;
        self.inbound_asks.forget(self.ask);
        self.load_subscription.iter().for_each(|followed| session.report(followed));
        let sent = outcome.and_then(|reply| {
            let sent = session.link.reply(session.epoch, self.ask, &reply);
            sent.map_err(|error| error.or_delivered(true)).inspect_err(|it| reply.fail(0, it))
        });
        if let Err(error) = sent {
            session.link.send_barrier(session.epoch, &failed(self.ask, &error));
        }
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
            return state.on_close.push(hook);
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
