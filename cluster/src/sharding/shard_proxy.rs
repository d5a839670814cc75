//! The sender's side of one shard: an ingress on the owner, or a buffer while there is no ingress.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use airside_core::ErrorKind;
use airside_core::internal::delivery::DeliveryError;
use airside_core::internal::util::{Lock, wait_for};
use airside_core::internal::wire::{RemoteTarget, SendMetadata, SerializedMessage};
use airside_remote::{credit_cost, too_large};
use tokio::sync::Notify;
use tokio::time::Instant;

use super::entity_header;
use super::local_ingress::LocalIngress;
use super::recent_tells::RecentTells;
use super::sender::BufferTimes;

/// A buffered ask expires a tenth of its time before its deadline, but within these limits.
const MIN_EXPIRY_MARGIN: Duration = Duration::from_millis(2);
const MAX_EXPIRY_MARGIN: Duration = Duration::from_millis(100);

/// The ingress that the shard's owner has opened for this node.
#[derive(Clone)]
pub(super) enum Ingress {
    Local(Arc<LocalIngress>),
    Remote(Arc<dyn RemoteTarget>),
}

/// Sends this node's messages for one shard through an ingress, or buffers them.
///
/// If the owner is this node, a message that is in its entity's mailbox counts as buffered.
pub(super) struct ShardProxy {
    entity_type: Box<str>,
    state: Lock<ShardProxyState>,
    /// The total cost of all messages that were ever buffered.
    accepted: AtomicU64,
    /// The part of `accepted` whose permits have been dropped.
    freed: AtomicU64,
    /// The limit on the cost of buffered messages. Asks may use twice as much, so that a flood of
    /// tells to one entity does not block asks to the other entities.
    capacity: u64,
    max_message: usize,
    /// Wakes waiting senders when the buffer has room, an ingress is set, or the proxy closes.
    room: Notify,
    /// Wakes the `SenderTask` when a message is put into the empty buffer, or changes its times.
    arrived: Notify,
}

#[derive(Default)]
struct ShardProxyState {
    /// This is set only while `buffered` is empty and the task has sent all that it took from
    /// there. So a direct send never overtakes a buffered message.
    ingress: Option<Ingress>,
    buffered: VecDeque<BufferedMessage>,
    /// The times of `buffered`, and of the messages that the task has taken but not sent.
    times: BufferTimes,
    recent_tells: RecentTells,
    is_closed: bool,
}

impl ShardProxyState {
    fn update_times(&mut self) {
        self.times = BufferTimes::default();
        for message in &self.buffered {
            self.times = message.add_to(self.times);
        }
    }

    #[inline]
    fn record_accepted(&mut self, serialized: &SerializedMessage, send_metadata: &SendMetadata) {
        if send_metadata.ask == 0 {
            let cost = credit_cost(serialized.body.len(), serialized.reply_channels.len());
            self.recent_tells.record(&serialized.body, cost);
        }
    }
}

/// A message that waits for its shard.
pub(super) struct BufferedMessage {
    pub(super) serialized: SerializedMessage,
    pub(super) send_metadata: SendMetadata,
    pub(super) since: Instant,
    pub(super) permit: BufferPermit,
}

impl BufferedMessage {
    /// Returns when the message expires, if it is an ask.
    ///
    /// An ask expires just before its own timeout. The timeout would tell the caller that the
    /// message was perhaps delivered, although it certainly was not.
    pub(super) fn ask_expiry(&self) -> Option<Instant> {
        let deadline = ask_deadline(&self.serialized, &self.send_metadata)?;
        let margin = deadline.duration_since(self.since) / 10;
        Some(
            deadline
                .checked_sub(margin.clamp(MIN_EXPIRY_MARGIN, MAX_EXPIRY_MARGIN))
                .unwrap_or(deadline),
        )
    }

    /// Returns `times`, changed to cover this message too.
    fn add_to(&self, times: BufferTimes) -> BufferTimes {
        BufferTimes {
            oldest: times.oldest.or(Some(self.since)),
            first_ask_expiry: times.first_ask_expiry.into_iter().chain(self.ask_expiry()).min(),
        }
    }
}

/// Returns the deadline of the ask that `serialized` was made for, or `None` if it is a tell.
pub(super) fn ask_deadline(
    serialized: &SerializedMessage,
    send_metadata: &SendMetadata,
) -> Option<Instant> {
    let mut channels = serialized.reply_channels.iter();
    channels.find(|channel| channel.token() == send_metadata.ask).map(|ask| ask.deadline())
}

/// Messages that the task has taken from the buffer. Dropping this puts the unsent ones back.
pub(super) struct TakenMessages<'a> {
    proxy: &'a ShardProxy,
    messages: VecDeque<BufferedMessage>,
}

impl TakenMessages<'_> {
    pub(super) fn front(&self) -> Option<&BufferedMessage> {
        self.messages.front()
    }

    pub(super) fn pop_front(&mut self) -> Option<BufferedMessage> {
        self.messages.pop_front()
    }
}

impl Drop for TakenMessages<'_> {
    fn drop(&mut self) {
        if !self.messages.is_empty() {
            let mut state = self.proxy.state.lock();
            self.messages.append(&mut state.buffered);
            state.buffered = std::mem::take(&mut self.messages);
        }
    }
}

/// One message's share of the buffer's capacity. Dropping the permit frees that share.
pub(super) struct BufferPermit {
    proxy: Arc<ShardProxy>,
    cost: u64,
}

impl Drop for BufferPermit {
    fn drop(&mut self) {
        let freed_before = self.proxy.freed.fetch_add(self.cost, SeqCst);
        // Senders can be waiting only if the buffer was full.
        if self.proxy.accepted.load(SeqCst) - freed_before >= self.proxy.capacity {
            self.proxy.room.notify_waiters();
        }
    }
}

/// Why a message was neither sent nor buffered.
struct SendFailure {
    error: DeliveryError,
    /// The ingress that refused the message, or `None` if the proxy itself refused it.
    ingress: Option<Arc<dyn RemoteTarget>>,
}

/// Returns whether `error` means that the ingress is of no more use, although a new one may work.
pub(super) fn is_ingress_gone(error: &DeliveryError) -> bool {
    matches!(error.kind, ErrorKind::Stopped | ErrorKind::Unreachable)
}

pub(super) fn node_left_error() -> DeliveryError {
    DeliveryError::before_delivery(ErrorKind::Unreachable).because("this node has left the cluster")
}

impl ShardProxy {
    pub(super) fn new(entity_type: &str, capacity: usize, max_message: usize) -> Self {
        Self {
            entity_type: entity_type.into(),
            state: Lock::default(),
            accepted: AtomicU64::new(0),
            freed: AtomicU64::new(0),
            capacity: capacity as u64,
            max_message,
            room: Notify::new(),
            arrived: Notify::new(),
        }
    }

    #[inline]
    pub(super) fn try_send(
        self: &Arc<Self>,
        serialized: &SerializedMessage,
        send_metadata: &SendMetadata,
    ) -> Result<(), DeliveryError> {
        self.send_or_buffer(serialized, send_metadata).map_err(|failure| match failure.error.kind {
            ErrorKind::Full => self.no_room_error(ErrorKind::Full),
            _ => failure.error,
        })
    }

    /// Returns the error for a message that found no room. It names the entity that is the likely
    /// cause.
    #[cold]
    pub(super) fn no_room_error(&self, kind: ErrorKind) -> DeliveryError {
        let detail = self.state.lock().recent_tells.describe(&self.entity_type);
        DeliveryError { detail, ..DeliveryError::before_delivery(kind) }
    }

    #[inline]
    fn send_or_buffer(
        self: &Arc<Self>,
        serialized: &SerializedMessage,
        send_metadata: &SendMetadata,
    ) -> Result<(), SendFailure> {
        let mut state = self.state.lock();
        debug_assert!(
            state.ingress.is_none() || state.buffered.is_empty(),
            "a direct send would overtake the buffer"
        );
        // The lock is held during a send to another node. So after `start_buffering` has returned,
        // no such send is in progress, and the ingress can be closed after the last message.
        if let Some(Ingress::Remote(ingress)) = &state.ingress {
            match ingress.try_send(serialized, send_metadata) {
                Ok(()) => {
                    state.record_accepted(serialized, send_metadata);
                    return Ok(());
                }
                Err(error) if is_ingress_gone(&error) => state.ingress = None,
                Err(error) => return Err(SendFailure { error, ingress: Some(ingress.clone()) }),
            }
        }
        let refuse = |error| Err(SendFailure { error, ingress: None });
        if state.is_closed {
            return refuse(node_left_error());
        }
        if serialized.body.len() > self.max_message {
            return refuse(too_large(serialized.body.len(), self.max_message));
        }
        let is_ask = !serialized.reply_channels.is_empty();
        let capacity = if is_ask { 2 * self.capacity } else { self.capacity };
        if self.used() >= capacity {
            return refuse(DeliveryError::before_delivery(ErrorKind::Full));
        }
        let cost = (credit_cost(serialized.body.len(), serialized.reply_channels.len())
            + size_of::<BufferedMessage>()) as u64;
        self.accepted.fetch_add(cost, SeqCst);
        state.record_accepted(serialized, send_metadata);
        let permit = BufferPermit { proxy: self.clone(), cost };
        // A stop is left to the task. It may come from the network thread, and its reply must not
        // count as a reply of the handler that sent it.
        if let Some(Ingress::Local(ingress)) = &state.ingress
            && ingress.is_open()
            && !entity_header::is_stop(&serialized.body)
        {
            let ingress = ingress.clone();
            // Delivery runs user code, which may send to this shard.
            drop(state);
            ingress.deliver(serialized, send_metadata, permit);
            return Ok(());
        }
        state.ingress = None;
        let message = BufferedMessage {
            serialized: serialized.clone(),
            send_metadata: send_metadata.clone(),
            since: Instant::now(),
            permit,
        };
        let times = message.add_to(state.times);
        let must_wake = state.buffered.is_empty() || times != state.times;
        state.times = times;
        state.buffered.push_back(message);
        drop(state);
        if must_wake {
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
            // This waits while the buffer is full. Any other outcome ends the wait.
            let attempt = || match self.send_or_buffer(serialized, send_metadata) {
                Err(SendFailure { error, ingress: None }) if error.kind == ErrorKind::Full => None,
                result => Some(result),
            };
            let full_ingress = match wait_for(&self.room, attempt).await {
                Err(SendFailure { error, ingress: Some(ingress) })
                    if error.kind == ErrorKind::Full =>
                {
                    ingress
                }
                result => return result.map_err(|failure| failure.error),
            };
            match full_ingress.send_when_room(serialized, send_metadata).await {
                Err(error) if is_ingress_gone(&error) => {}
                Err(error) => return Err(error),
                Ok(()) => {
                    self.state.lock().record_accepted(serialized, send_metadata);
                    return Ok(());
                }
            }
        }
    }

    /// Waits for buffered messages, and takes them all. Senders use `ingress` directly from the
    /// moment at which the buffer is found empty.
    pub(super) async fn take_buffered(&self, ingress: &Ingress) -> TakenMessages<'_> {
        let take = || {
            let mut state = self.state.lock();
            if !state.buffered.is_empty() {
                return Some(std::mem::take(&mut state.buffered));
            }
            state.times = BufferTimes::default();
            state.ingress = Some(ingress.clone());
            self.room.notify_waiters();
            None
        };
        TakenMessages { proxy: self, messages: wait_for(&self.arrived, take).await }
    }

    /// Waits until the buffer's times differ from `known`.
    pub(super) async fn wait_for_other_times(&self, known: BufferTimes) -> BufferTimes {
        wait_for(&self.arrived, || Some(self.state.lock().times).filter(|times| *times != known))
            .await
    }

    /// Makes senders buffer again.
    pub(super) fn start_buffering(&self) {
        let mut state = self.state.lock();
        state.ingress = None;
        state.update_times();
    }

    /// Takes the buffered messages for which `should_take` returns true, and makes the buffer's
    /// times exact.
    pub(super) fn take_if(
        &self,
        should_take: impl Fn(&BufferedMessage) -> bool,
    ) -> VecDeque<BufferedMessage> {
        let mut state = self.state.lock();
        let mut taken = VecDeque::new();
        if state.buffered.iter().any(&should_take) {
            (taken, state.buffered) =
                std::mem::take(&mut state.buffered).into_iter().partition(should_take);
        }
        state.update_times();
        taken
    }

    pub(super) fn buffered_count(&self) -> usize {
        self.state.lock().buffered.len()
    }

    /// Returns whether every buffered message is gone, both from the buffer and from the mailboxes
    /// of this node's entities.
    pub(super) fn is_empty(&self) -> bool {
        self.used() == 0
    }

    /// Returns the cost of the messages whose permits still exist.
    fn used(&self) -> u64 {
        // Reading `freed` first ensures that it is not above the value read from `accepted`.
        let freed = self.freed.load(SeqCst);
        self.accepted.load(SeqCst) - freed
    }

    /// Returns a function that tells whether the proxy has freed as much as it had accepted at the
    /// time of this call.
    pub(super) fn catch_up_check(self: &Arc<Self>) -> impl Fn() -> bool + use<> {
        let proxy = self.clone();
        let accepted = self.accepted.load(SeqCst);
        move || proxy.freed.load(SeqCst) >= accepted
    }

    /// Refuses all further messages.
    pub(super) fn close(&self) {
        let mut state = self.state.lock();
        // This may be the last reference to a shard of this node, whose drop runs user code.
        let _ingress = state.ingress.take();
        state.is_closed = true;
        drop(state);
        self.room.notify_waiters();
    }

    pub(super) fn is_closed(&self) -> bool {
        self.state.lock().is_closed
    }
}
