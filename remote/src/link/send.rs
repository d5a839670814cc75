//! Queues messages, replies and other frames in a link.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use airside_core::ErrorKind;
use airside_core::internal::delivery::DeliveryError;
use airside_core::internal::util::wait_for;
use airside_core::internal::wire::{ReplyChannel, SendMetadata, SerializedMessage};
use tokio::time::Instant;

use super::credit::credit_cost;
use super::send_queue::{Destination, OutgoingFrame, SEGMENT_SIZE};
use super::state::{ConnectionEpoch, Link, LinkState};
use crate::channel::{Channel, ChannelClosed};
use crate::frame::{
    AskHeader, BodyInfo, Capabilities, FrameHeader, MAX_ASKS, MessageHeader, PlainTellInfo,
    Substream, codec_code,
};
use crate::traffic_class::TrafficClass;

/// The most bytes of frames without credit that may be queued for a peer. That is room for the
/// `Terminated` frames of a million actors.
const MAX_BACKLOG: usize = 32 << 20;

/// A reply cannot wait for room, so its ask fails while this many bytes of replies are queued.
pub(crate) fn reply_budget(class: TrafficClass) -> usize {
    match class {
        TrafficClass::System => 8 << 20,
        TrafficClass::User => 64 << 20,
    }
}

/// Returns the error for a message of `size` bytes that is over the size `limit`.
pub fn too_large(size: usize, limit: usize) -> DeliveryError {
    DeliveryError::before_delivery(ErrorKind::TooLarge)
        .because(format_args!("{size} bytes, and max-message-size is {limit}"))
}

/// A message for one of the peer's actors.
pub(super) struct OutboundMessage<'a> {
    pub(super) target: u64,
    pub(super) destination: &'a Destination,
    pub(super) serialized: &'a SerializedMessage,
    pub(super) send_metadata: &'a SendMetadata,
    /// Whether the sender is at the front of the queue of senders that wait for credit.
    pub(super) has_turn: bool,
}

impl Link {
    /// Queues a message without waiting, or returns why it is refused.
    ///
    /// `is_closed` says whether the target was told to stop. It is called under the link's lock, so
    /// that no message is queued after the `Stop` frame.
    #[inline]
    pub(super) fn try_send(
        self: &Arc<Self>,
        message: OutboundMessage<'_>,
        is_closed: impl Fn() -> bool,
    ) -> Result<(), DeliveryError> {
        let OutboundMessage { target, serialized, send_metadata, has_turn, .. } = message;
        let class = message.destination.class;
        self.check_limits(serialized)?;
        let cost = credit_cost(serialized.body.len(), serialized.reply_channels.len());
        let admit = |state: &mut LinkState| {
            if state.refuses_messages() {
                Err(ErrorKind::Unreachable)
            } else if is_closed() {
                Err(ErrorKind::Stopped)
            } else if state.outbound(class).credit.admits(target, cost, has_turn) {
                Ok(())
            } else {
                Err(ErrorKind::Full)
            }
        };
        let is_plain = serialized.reply_channels.is_empty() && send_metadata.trace.is_none();
        // A plain tell may take the fast path. A large message is also checked here, so that its
        // body is not copied into parts only to be refused.
        if is_plain || cost > SEGMENT_SIZE {
            let mut state = self.state.lock();
            let info = PlainTellInfo {
                codec: codec_code(serialized.codec),
                schema_hash: serialized.schema_hash,
            };
            admit(&mut state).map_err(DeliveryError::before_delivery)?;
            // The fast path need not wake the writer, which was woken for the previous message.
            let send_queue = &mut state.outbound(class).send_queue;
            if is_plain && send_queue.push_same_header(target, info, &serialized.body) {
                state.record_sent(class, target, cost);
                return Ok(());
            }
        }
        self.queue(message, cost, admit).map_err(DeliveryError::before_delivery)
    }

    /// The slow path of `try_send`, which builds a new header.
    #[inline(never)]
    fn queue(
        self: &Arc<Self>,
        message: OutboundMessage<'_>,
        cost: usize,
        admit: impl Fn(&mut LinkState) -> Result<(), ErrorKind>,
    ) -> Result<(), ErrorKind> {
        let OutboundMessage { target, destination, serialized, send_metadata, .. } = message;
        let body_info = self.body_info_for(serialized, send_metadata.ask);
        let asks = body_info.asks.clone();
        let headers =
            send_metadata.trace.as_deref().map(MessageHeader::for_trace).unwrap_or_default();
        let header = FrameHeader::Message { target, body_info, headers };
        let frame = OutgoingFrame::new(Substream::Target(target), header, &serialized.body);
        self.change(|state| {
            admit(state)?;
            let class = destination.class;
            state.outbound(class).send_queue.push(frame, Some(destination));
            state.asks.add(class, Some(target), &asks, &serialized.reply_channels);
            state.record_sent(class, target, cost);
            Ok(())
        })?;
        self.cancel_on_close(&asks, &serialized.reply_channels);
        Ok(())
    }

    /// Waits for credit, and queues a `Chunk` frame on the connection of `epoch`.
    pub(crate) async fn send_chunk(
        &self,
        epoch: ConnectionEpoch,
        channel: u8,
        bytes: &[u8],
    ) -> Result<(), ChannelClosed> {
        let target = Channel::target(channel);
        let cost = credit_cost(bytes.len(), 0);
        let queue_if_admitted = |state: &mut LinkState| {
            let outbound = state.outbound(TrafficClass::User);
            if !outbound.credit.admits(target, cost, true) {
                return None;
            }
            let header = FrameHeader::Chunk { channel };
            let frame = OutgoingFrame::new(Substream::Target(target), header, bytes);
            outbound.send_queue.push(frame, None);
            outbound.credit.charge(target, cost);
            Some(Ok(()))
        };
        // The wait goes on while there is no credit, and fails once the connection has ended.
        let try_to_queue =
            || self.if_epoch(epoch, queue_if_admitted).unwrap_or(Some(Err(ChannelClosed)));
        wait_for(&self.room, try_to_queue).await
    }

    /// Queues the reply to the peer's `ask`, or returns why it cannot be sent.
    pub(crate) fn send_reply(
        self: &Arc<Self>,
        epoch: ConnectionEpoch,
        class: TrafficClass,
        ask: u64,
        reply: &SerializedMessage,
    ) -> Result<(), DeliveryError> {
        self.check_limits(reply)?;
        let body_info = self.body_info_for(reply, 0);
        let asks = body_info.asks.clone();
        let frame = OutgoingFrame::reply(ask, FrameHeader::Reply { ask, body_info }, &reply.body);
        let queue = |state: &mut LinkState| {
            let send_queue = &mut state.outbound(class).send_queue;
            if send_queue.reply_bytes() >= reply_budget(class) {
                let error = DeliveryError::before_delivery(ErrorKind::Full);
                return Err(error.because("too many replies wait for the link"));
            }
            send_queue.push(frame, None);
            state.asks.add(class, None, &asks, &reply.reply_channels);
            Ok(())
        };
        self.if_epoch(epoch, queue)
            .unwrap_or(Err(DeliveryError::before_delivery(ErrorKind::Unreachable)))?;
        self.cancel_on_close(&asks, &reply.reply_channels);
        Ok(())
    }

    #[inline]
    fn check_limits(&self, serialized: &SerializedMessage) -> Result<(), DeliveryError> {
        let limit = self.max_message.load(Relaxed);
        if serialized.body.len() > limit {
            return Err(too_large(serialized.body.len(), limit));
        }
        if serialized.reply_channels.len() > MAX_ASKS {
            let error = DeliveryError::before_delivery(ErrorKind::TooLarge);
            return Err(error.because(format_args!("a message holds at most {MAX_ASKS} replies")));
        }
        Ok(())
    }

    /// Builds the `BodyInfo` of `serialized`, and gives each of its asks a new id.
    /// `undelivered_token` identifies the ask whose request no handler has seen yet.
    fn body_info_for(&self, serialized: &SerializedMessage, undelivered_token: usize) -> BodyInfo {
        let ask_header = |channel: &Arc<dyn ReplyChannel>| AskHeader {
            id: self.next_ask.fetch_add(1, Relaxed),
            millis_left: channel.deadline().duration_since(Instant::now()).as_millis() as u64 + 1,
            undelivered: channel.token() == undelivered_token,
        };
        let asks = serialized.reply_channels.iter().map(ask_header).collect();
        BodyInfo { codec: codec_code(serialized.codec), schema_hash: serialized.schema_hash, asks }
    }

    /// Arranges that each ask is cancelled on the peer when its caller stops waiting.
    fn cancel_on_close(
        self: &Arc<Self>,
        asks: &[AskHeader],
        reply_channels: &[Arc<dyn ReplyChannel>],
    ) {
        for (&AskHeader { id, .. }, channel) in asks.iter().zip(reply_channels) {
            let link = Arc::downgrade(self);
            channel.on_close(Box::new(move || {
                let removed = link.upgrade().and_then(|link| link.cancel_ask(id));
                drop(removed);
            }));
        }
    }

    /// Removes a pending ask, and queues a `Cancel` frame for it. Returns the reply channel,
    /// because the channel must not be dropped under the link's lock.
    fn cancel_ask(&self, ask: u64) -> Option<Arc<dyn ReplyChannel>> {
        self.change(|state| {
            let sent = state.asks.take(ask)?;
            state.outbound(sent.class).send_queue.push_barrier(&FrameHeader::Cancel { ask });
            Some(sent.channel)
        })
    }

    /// Queues a frame for the control stream, if there is a connection.
    pub(crate) fn send_control(&self, header: &FrameHeader, body: &[u8]) {
        self.change(|state| state.send_control(header, body));
    }

    /// Queues a frame in the substream of users' small replies, so that later replies cannot
    /// overtake it.
    pub(crate) fn send_with_replies(&self, epoch: ConnectionEpoch, header: FrameHeader) {
        let frame = OutgoingFrame::new(Substream::Replies, header, &[]);
        self.if_epoch(epoch, |state| {
            state.outbound(TrafficClass::User).send_queue.push(frame, None)
        });
    }

    /// Queues a frame that is sent only after all frames of `class` that are already queued.
    pub(crate) fn send_barrier(
        &self,
        epoch: ConnectionEpoch,
        class: TrafficClass,
        header: &FrameHeader,
    ) {
        self.if_epoch(epoch, |state| state.outbound(class).send_queue.push_barrier(header));
    }

    /// Queues a `Goodbye` as the last frame of the data stream, and of the system stream if there
    /// is one.
    pub(crate) fn send_goodbye(&self) {
        self.change(|state| {
            if state.peer_capabilities.has(Capabilities::SYSTEM_STREAM) {
                state.outbound(TrafficClass::System).send_queue.push_barrier(&FrameHeader::Goodbye);
            }
            state.outbound(TrafficClass::User).send_queue.push_barrier(&FrameHeader::Goodbye);
        });
    }

    /// Returns whether more than `MAX_BACKLOG` bytes are queued in frames that neither credit nor
    /// the reply budget limits. A peer can cause such frames, by watching, asking or subscribing.
    pub(crate) fn is_backlogged(&self) -> bool {
        let mut state = self.state.lock();
        let mut backlog = state.control.len();
        for class in TrafficClass::ALL {
            let send_queue = &state.outbound(class).send_queue;
            // Only load reports can take the reply substreams beyond the budget and one reply.
            let max_replies = reply_budget(class) + self.max_message.load(Relaxed);
            backlog += send_queue.reply_bytes().saturating_sub(max_replies);
            backlog += send_queue.barrier_bytes();
        }
        backlog > MAX_BACKLOG
    }
}
