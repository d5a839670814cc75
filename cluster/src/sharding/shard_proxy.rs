//! The sender's side of one shard: its gate on the owner, or a buffer while there is none.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use airside_core::ErrorKind;
use airside_core::internal::delivery::DeliveryError;
use airside_core::internal::util::{Lock, wait_for};
use airside_core::internal::wire::{RemoteTarget, SendMetadata, SerializedMessage};
use airside_remote::{credit_cost, too_large};
use tokio::sync::Notify;
use tokio::time::Instant;

pub(super) struct ShardProxy {
    state: Lock<ShardProxyState>,
    /// The cost of all letters so far, and of those that exist no more.
    accepted: AtomicU64,
    freed: AtomicU64,
    /// Asks may use twice this, so that a flood of tells to one entity does not silence the others.
    capacity: u64,
    max_message: usize,
    /// Told when there is room, a gate, or an end.
    room: Notify,
    arrived: Notify,
}

#[derive(Default)]
struct ShardProxyState {
    /// Set only while `buffered` is empty, and none is on its way from there.
    ingress: Option<Arc<dyn RemoteTarget>>,
    buffered: VecDeque<BufferedMessage>,
    is_closed: bool,
}

/// A message that waits for its shard.
pub(super) struct BufferedMessage {
    pub(super) serialized: SerializedMessage,
    pub(super) send_metadata: SendMetadata,
    pub(super) since: Instant,
    pub(super) permit: BufferPermit,
}

/// A letter's part of the buffer, which is free again when this is dropped.
pub(super) struct BufferPermit(Arc<ShardProxy>, u64);

impl Drop for BufferPermit {
    fn drop(&mut self) {
        let freed = self.0.freed.fetch_add(self.1, SeqCst);
        if self.0.accepted.load(SeqCst) - freed >= self.0.capacity {
            self.0.room.notify_waiters();
        }
    }
}

/// Whether the gate is of no more use, though another may be.
pub(super) fn is_gone(error: &DeliveryError) -> bool {
    matches!(error.kind, ErrorKind::Stopped | ErrorKind::Unreachable)
}

pub(super) fn node_left_error() -> DeliveryError {
    DeliveryError::before_delivery(ErrorKind::Unreachable).because("this node has left the cluster")
}

impl ShardProxy {
    pub(super) fn new(capacity: usize, max_message: usize) -> Self {
        let (state, accepted, freed, room, arrived) = Default::default();
        Self { state, accepted, freed, capacity: capacity as u64, max_message, room, arrived }
    }

    #[inline]
    pub(super) fn try_send(
        self: &Arc<Self>,
        serialized: &SerializedMessage,
        send_metadata: &SendMetadata,
    ) -> Result<(), DeliveryError> {
        self.attempt(serialized, send_metadata).map_err(|(error, _)| error)
    }

    /// A refusal comes with the gate, if it is the gate's.
    #[inline]
    fn attempt(
        self: &Arc<Self>,
        serialized: &SerializedMessage,
        send_metadata: &SendMetadata,
    ) -> Result<(), (DeliveryError, Option<Arc<dyn RemoteTarget>>)> {
        let mut state = self.state.lock();
        match state.ingress.as_ref().map(|ingress| ingress.try_send(serialized, send_metadata)) {
            Some(Err(error)) if is_gone(&error) => state.ingress = None,
            Some(offered) => return offered.map_err(|error| (error, state.ingress.clone())),
            None => {}
        }
        if state.is_closed {
            return Err((node_left_error(), None));
        } else if serialized.body.len() > self.max_message {
            return Err((too_large(serialized.body.len(), self.max_message), None));
        } else if self.held() >= self.capacity << serialized.reply_channels.len().min(1) {
            return Err((DeliveryError::before_delivery(ErrorKind::Full), None));
        }
        let cost = (credit_cost(serialized.body.len(), serialized.reply_channels.len())
            + size_of::<BufferedMessage>()) as u64;
        self.accepted.fetch_add(cost, SeqCst);
        let (serialized, send_metadata, permit) =
            (serialized.clone(), send_metadata.clone(), BufferPermit(self.clone(), cost));
        state.buffered.push_back(BufferedMessage {
            serialized,
            send_metadata,
            since: Instant::now(),
            permit,
        });
        let is_first = state.buffered.len() == 1;
        drop(state);
        if is_first {
            self.arrived.notify_waiters();
        }
        Ok(())
    }

    pub(super) async fn send_when_room(
        self: &Arc<Self>,
        serialized: &SerializedMessage,
        send_metadata: &SendMetadata,
    ) -> Result<(), DeliveryError> {
        loop {
            let attempt = || match self.attempt(serialized, send_metadata) {
                Err((error, ingress)) if error.kind == ErrorKind::Full => ingress.map(Err),
                offered => Some(Ok(offered.map_err(|(error, _)| error))),
            };
            match wait_for(&self.room, attempt).await {
                Ok(offered) => return offered,
                Err(ingress) => match ingress.send_when_room(serialized, send_metadata).await {
                    Err(error) if is_gone(&error) => {}
                    offered => return offered,
                },
            }
        }
    }

    /// Waits for letters, and takes them all. While there are none, senders use `ingress` directly.
    pub(super) async fn collect(
        &self,
        ingress: Option<&Arc<dyn RemoteTarget>>,
    ) -> VecDeque<BufferedMessage> {
        wait_for(&self.arrived, || {
            let mut state = self.state.lock();
            let messages = std::mem::take(&mut state.buffered);
            if messages.is_empty() && ingress.is_some() {
                state.ingress = ingress.cloned();
                self.room.notify_waiters();
            }
            (!messages.is_empty()).then_some(messages)
        })
        .await
    }

    /// Has senders buffer again, behind the `unsent` letters.
    pub(super) fn withdraw(&self, mut unsent: VecDeque<BufferedMessage>) {
        let mut state = self.state.lock();
        unsent.append(&mut state.buffered);
        (state.ingress, state.buffered) = (None, unsent);
    }

    /// Takes the letters that are `due`.
    pub(super) fn take_if(
        &self,
        due: impl Fn(&BufferedMessage) -> bool,
    ) -> VecDeque<BufferedMessage> {
        let (messages, mut taken) = (&mut self.state.lock().buffered, VecDeque::new());
        if messages.iter().any(&due) {
            (taken, *messages) = messages.drain(..).partition(due);
        }
        taken
    }

    /// Whether no letter exists, here or in a mailbox of this node.
    pub(super) fn is_empty(&self) -> bool {
        self.held() == 0
    }

    fn held(&self) -> u64 {
        let freed = self.freed.load(SeqCst);
        self.accepted.load(SeqCst) - freed
    }

    /// A test of whether as many letters have gone as there have been until now.
    pub(super) fn has_caught_up(self: &Arc<Self>) -> impl Fn() -> bool + use<> {
        let (route, mark) = (self.clone(), self.accepted.load(SeqCst));
        move || route.freed.load(SeqCst) >= mark
    }

    /// Refuses all further messages.
    pub(super) fn close(&self) {
        let mut state = self.state.lock();
        (state.ingress, state.is_closed) = (None, true);
        self.room.notify_waiters();
    }

    pub(super) fn is_closed(&self) -> bool {
        self.state.lock().is_closed
    }
}
