//! Keeping replies from their callers until the handler that caused them is committed.

use std::sync::Arc;

use airside_cluster::HeldPublications;
use airside_core::ErrorKind;
use airside_core::internal::delivery::{DeliveryError, HeldReply};
use airside_core::internal::util::Lock;
use airside_core::internal::wire::{ReplyChannel, SerializedMessage};
use tokio::time::Instant;

/// Stands between a `ReplyTo` that a durable entity has received and its caller. It passes no reply
/// on until it is opened, even if the handler has given the `ReplyTo` to another actor.
pub(crate) struct HeldChannel {
    token: usize,
    deadline: Instant,
    state: Lock<ChannelState>,
}

struct ChannelState {
    /// This is `None` once the ask has been answered or failed.
    caller: Option<Arc<dyn ReplyChannel>>,
    is_open: bool,
    early_reply: Option<SerializedMessage>,
}

impl HeldChannel {
    pub(crate) fn new(caller: Arc<dyn ReplyChannel>) -> Self {
        let (token, deadline) = (caller.token(), caller.deadline());
        let state = ChannelState { caller: Some(caller), is_open: false, early_reply: None };
        Self { token, deadline, state: Lock::new(state) }
    }

    fn caller(&self) -> Option<Arc<dyn ReplyChannel>> {
        self.state.lock().caller.clone()
    }

    fn open(&self) {
        let early_reply = {
            let mut state = self.state.lock();
            state.is_open = true;
            state.early_reply.take()
        };
        if let Some(reply) = early_reply {
            self.answer(reply);
        }
    }

    /// Fails the ask at once, whoever still has its `ReplyTo`.
    fn fail(&self, error: &DeliveryError) {
        let caller = self.state.lock().caller.take();
        if let Some(caller) = caller {
            caller.record(error.clone());
        }
    }
}

impl ReplyChannel for HeldChannel {
    fn answer(&self, reply: SerializedMessage) {
        let mut state = self.state.lock();
        if !state.is_open {
            if state.early_reply.is_none() {
                state.early_reply = Some(reply);
            }
            return;
        }
        let caller = state.caller.take();
        drop(state);
        if let Some(caller) = caller {
            caller.answer(reply);
        }
    }

    fn record(&self, error: DeliveryError) {
        if let Some(caller) = self.caller() {
            caller.record(error);
        }
    }

    fn is_closed(&self) -> bool {
        self.caller().is_none_or(|caller| caller.is_closed())
    }

    fn deadline(&self) -> Instant {
        self.deadline
    }

    fn token(&self) -> usize {
        self.token
    }

    fn on_close(&self, hook: Box<dyn FnOnce() + Send>) {
        match self.caller() {
            Some(caller) => caller.on_close(hook),
            None => hook(),
        }
    }
}

/// The asks that wait for the commit of one handler. Dropping this fails them.
#[derive(Default)]
pub(crate) struct HeldReplies {
    /// The channels of the asks that the handler received.
    pub(crate) received: Vec<Arc<HeldChannel>>,
    /// The replies that the handler sent, to these asks or to earlier ones.
    pub(crate) sent: Vec<HeldReply>,
    /// What the handler published. If the asks fail, the subscribers get a gap.
    pub(crate) publications: Option<HeldPublications>,
}

impl HeldReplies {
    pub(crate) fn new(received: Vec<Arc<HeldChannel>>) -> Self {
        Self { received, sent: Vec::new(), publications: None }
    }

    /// Returns whether no ask waits. Publications do not count.
    pub(crate) fn is_empty(&self) -> bool {
        self.received.is_empty() && self.sent.is_empty()
    }

    /// Returns the bytes of the encoded replies and publications.
    pub(crate) fn size(&self) -> usize {
        let published = self.publications.as_ref().map_or(0, HeldPublications::size);
        published + self.sent.iter().map(HeldReply::size).sum::<usize>()
    }

    pub(crate) fn publish(&mut self) {
        if let Some(publications) = self.publications.take() {
            publications.publish();
        }
    }

    pub(crate) fn release(mut self) {
        debug_assert!(self.publications.is_none(), "the committer publishes first");
        for channel in self.received.drain(..) {
            channel.open();
        }
        for reply in self.sent.drain(..) {
            reply.release();
        }
    }

    pub(crate) fn fail(&mut self, error: &DeliveryError) {
        self.publications = None;
        for channel in self.received.drain(..) {
            channel.fail(error);
        }
        for reply in self.sent.drain(..) {
            reply.fail(error);
        }
    }
}

impl Drop for HeldReplies {
    fn drop(&mut self) {
        if !self.is_empty() {
            let error = DeliveryError::after_delivery(ErrorKind::Stopped);
            self.fail(&error.because("the handler was cancelled, or its node has stopped"));
        }
    }
}
