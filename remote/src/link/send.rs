//! Putting messages, replies and notices into a link, and taking the answers to them.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use airside_core::internal::delivery::DeliveryError;
use airside_core::internal::wire::{ReplyChannel, SendMetadata, SerializedMessage};
use airside_core::{ErrorKind, StopReason};
use tokio::time::Instant;

use super::credit::credit_cost;
use super::send_queue::{Destination, OutgoingFrame, SEGMENT};
use super::state::{ConnectionEpoch, Link, LinkState};
use crate::frame::{
    AskHeader, BodyInfo, FrameHeader, LoadReport, MAX_ASKS, MessageHeader, Substream, codec_code,
};

/// A reply cannot wait for room, so its ask fails while this many bytes of replies are queued.
pub(crate) const REPLY_BUDGET: usize = 64 << 20;

/// The fault of a message of `size` bytes.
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
    /// Whether the sender is first in the line of those that wait for credit.
    pub(super) has_turn: bool,
}

impl Link {
    /// Queues a message, unless `is_closed`, which is read under the lock.
    #[inline]
    pub(super) fn try_send(
        self: &Arc<Self>,
        offer: OutboundMessage<'_>,
        is_closed: impl Fn() -> bool,
    ) -> Result<(), DeliveryError> {
        let OutboundMessage { target, serialized, send_metadata, has_turn, .. } = offer;
        self.check_limits(serialized)?;
        let cost = credit_cost(serialized.body.len(), serialized.reply_channels.len());
        let admit = |state: &LinkState| match (state.refuses(), is_closed()) {
            (true, _) => Err(ErrorKind::Unreachable),
            (_, true) => Err(ErrorKind::Stopped),
            _ => state.credit.admits(target, cost, has_turn).then_some(()).ok_or(ErrorKind::Full),
        };
        let is_plain = serialized.reply_channels.is_empty() && send_metadata.trace.is_none();
        // A large body is looked at here too, so that it is not copied only to be refused.
        if is_plain || cost > SEGMENT {
            let (mut state, contents) =
                (self.state.lock(), (codec_code(serialized.codec), serialized.schema_hash));
            admit(&state).map_err(DeliveryError::before_delivery)?;
            // The writer was woken for the message that this one is like.
            if is_plain && state.send_queue.push_same_header(target, contents, &serialized.body) {
                state.count(target, cost);
                return Ok(());
            }
        }
        self.queue(offer, cost, admit).map_err(DeliveryError::before_delivery)
    }

    #[inline(never)]
    fn queue(
        self: &Arc<Self>,
        OutboundMessage { target, destination, serialized, send_metadata, .. }: OutboundMessage<'_>,
        cost: usize,
        admit: impl Fn(&LinkState) -> Result<(), ErrorKind>,
    ) -> Result<(), ErrorKind> {
        let body_info = self.describe(serialized, send_metadata.ask);
        let asks = body_info.asks.clone();
        let headers = send_metadata
            .trace
            .clone()
            .map(|value| MessageHeader { key: MessageHeader::TRACE, value });
        let header = FrameHeader::Message { target, body_info, headers: Vec::from_iter(headers) };
        let frame = OutgoingFrame::new(Substream::Target(target), header, &serialized.body);
        self.change(|state| {
            admit(state)?;
            state.send_queue.push(frame, Some(destination));
            state.asks.add(Some(target), &asks, &serialized.reply_channels);
            state.count(target, cost);
            Ok(())
        })?;
        self.cancel_on_close(&asks, &serialized.reply_channels);
        Ok(())
    }

    /// Queues the reply to the peer's `ask`, or says why it cannot be sent.
    pub(crate) fn reply(
        self: &Arc<Self>,
        epoch: ConnectionEpoch,
        ask: u64,
        reply: &SerializedMessage,
    ) -> Result<(), DeliveryError> {
        self.check_limits(reply)?;
        let body_info = self.describe(reply, 0);
        let asks = body_info.asks.clone();
        let frame = OutgoingFrame::reply(ask, FrameHeader::Reply { ask, body_info }, &reply.body);
        let queue = |state: &mut LinkState| {
            if state.send_queue.reply_bytes() >= REPLY_BUDGET {
                let error = DeliveryError::before_delivery(ErrorKind::Full);
                return Err(error.because("too many replies wait for the link"));
            }
            state.send_queue.push(frame, None);
            state.asks.add(None, &asks, &reply.reply_channels);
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
        } else if serialized.reply_channels.len() > MAX_ASKS {
            let error = DeliveryError::before_delivery(ErrorKind::TooLarge);
            return Err(error.because(format_args!("a message holds at most {MAX_ASKS} replies")));
        }
        Ok(())
    }

    /// Numbers the asks in `serialized`.
    fn describe(&self, serialized: &SerializedMessage, token: usize) -> BodyInfo {
        let number = |channel: &Arc<dyn ReplyChannel>| AskHeader {
            id: self.next_ask.fetch_add(1, Relaxed),
            millis_left: channel.deadline().duration_since(Instant::now()).as_millis() as u64 + 1,
            undelivered: channel.token() == token,
        };
        let asks = serialized.reply_channels.iter().map(number).collect();
        BodyInfo { codec: codec_code(serialized.codec), schema_hash: serialized.schema_hash, asks }
    }

    fn cancel_on_close(
        self: &Arc<Self>,
        asks: &[AskHeader],
        reply_channels: &[Arc<dyn ReplyChannel>],
    ) {
        for (&AskHeader { id, .. }, channel) in asks.iter().zip(reply_channels) {
            let link = Arc::downgrade(self);
            let cancel = move |state: &mut LinkState| {
                state
                    .asks
                    .take(id)
                    .inspect(|_| state.send_queue.push_barrier(&FrameHeader::Cancel { ask: id }))
            };
            channel
                .on_close(Box::new(move || drop(link.upgrade().map(|link| link.change(cancel)))));
        }
    }

    /// Queues a frame for the control stream, if there is a connection.
    pub(crate) fn send_control(&self, header: &FrameHeader, body: &[u8]) {
        self.change(|state| state.send_control(header, body));
    }

    /// Queues a frame for the control stream of one connection.
    pub(crate) fn send_control_if_epoch(&self, epoch: ConnectionEpoch, header: &FrameHeader) {
        self.if_epoch(epoch, |state| state.send_control(header, &[]));
    }

    /// Queues a frame ahead of later replies.
    pub(crate) fn send_with_replies(&self, epoch: ConnectionEpoch, header: FrameHeader) {
        self.if_epoch(epoch, |state| {
            state.send_queue.push(OutgoingFrame::new(Substream::Replies, header, &[]), None)
        });
    }

    /// Queues a frame behind everything that is queued.
    pub(crate) fn send_barrier(&self, epoch: ConnectionEpoch, header: &FrameHeader) {
        self.if_epoch(epoch, |state| state.send_queue.push_barrier(header));
    }

    pub(crate) fn send_goodbye(&self) {
        self.change(|state| state.send_queue.push_barrier(&FrameHeader::Goodbye));
    }

    /// Whoever waits for the reply to `ask`.
    pub(crate) fn take_reply_channel(&self, ask: u64) -> Option<Arc<dyn ReplyChannel>> {
        self.state.lock().asks.take(ask)
    }

    pub(crate) fn handle_credit(&self, target: u64, bytes: u64) {
        self.state.lock().credit.refund(target, bytes.try_into().unwrap_or(usize::MAX));
        self.room.notify_waiters();
    }

    pub(crate) fn handle_load_report(&self, target: u64, report: LoadReport) {
        if let Some(remote_load) = self.state.lock().subscriptions.loads.get_mut(&target) {
            remote_load.report = report;
        }
    }

    pub(crate) fn handle_terminated(&self, target: u64, reason: StopReason) {
        let watch = self.state.lock().subscriptions.watches.remove(&target);
        watch.inspect(|watch| watch.outcome.update(|outcome| *outcome = Some(reason)));
    }
}
