//! Dispatches each frame from a peer to the code that acts on it.

use std::sync::Arc;
use std::time::Duration;

use airside_core::internal::actors::StopMode;
use airside_core::internal::delivery::DeliveryError;
use airside_core::internal::wire::{RefResolver, SerializedMessage};
use airside_core::{Codec, ErrorKind, StopReason};

use super::asks::{AskOrigin, InboundAsks};
use super::batch::{InboundExtras, InboundMessage};
use super::batch_builder::BatchBuilder;
use super::export::ExportItem;
use super::exports::Exports;
use super::reassembly::Reassembler;
use super::receive_state::ReceiveState;
use crate::channel::{Channel, Chunk};
use crate::frame::{
    self, BodyInfo, Frame, FrameDecoder, FrameHeader, MessageHeader, ProtocolViolation, Substream,
};
use crate::link::{LINK_CAP, SYSTEM_CAP, credit_cost, reply_budget, too_large};
use crate::traffic_class::TrafficClass;

/// A frame that the handler passes on to its caller.
pub(crate) enum PeerEvent {
    Membership(Vec<u8>),
    Chunk(Channel, Chunk),
    Goodbye,
}

/// Handles the frames that arrive on one connection, on the network thread.
pub(crate) struct FrameHandler {
    receive_state: Arc<ReceiveState>,
    inbound_asks: Arc<InboundAsks>,
    exports: Arc<Exports>,
    resolver: Arc<dyn RefResolver>,
    max_message: usize,
    reassembler: Reassembler,
    batch: Option<BatchBuilder>,
    last_was_rpc: bool,
    /// The class of the stream whose frames are being handled.
    stream_class: TrafficClass,
}

impl FrameHandler {
    pub(crate) fn new(
        receive_state: Arc<ReceiveState>,
        exports: Arc<Exports>,
        resolver: Arc<dyn RefResolver>,
        max_message: usize,
    ) -> Self {
        let inbound_asks = Arc::new(InboundAsks::new(receive_state.clone()));
        Self {
            receive_state,
            inbound_asks,
            exports,
            resolver,
            max_message,
            reassembler: Reassembler::default(),
            batch: None,
            last_was_rpc: false,
            stream_class: TrafficClass::User,
        }
    }

    /// Handles all complete frames in `decoder`, and calls `on_event` for each [`PeerEvent`].
    pub(crate) fn handle_frames<E: From<ProtocolViolation>>(
        &mut self,
        decoder: &mut FrameDecoder,
        stream_class: TrafficClass,
        mut on_event: impl FnMut(PeerEvent) -> Result<(), E>,
    ) -> Result<(), E> {
        self.stream_class = stream_class;
        while let Some(frame) = decoder.next()? {
            if let Some(event) = self.handle_frame(frame)? {
                on_event(event)?;
            }
            if let Some(batch) = &mut self.batch {
                batch.push_repeated_tells(decoder, self.max_message);
            }
        }
        self.flush()?;
        if self.receive_state.link.is_backlogged() {
            return Err(ProtocolViolation::NotReading.into());
        }
        Ok(())
    }

    /// Returns whether the latest message was an ask or a reply, rather than a tell.
    pub(crate) fn last_was_rpc(&self) -> bool {
        self.last_was_rpc
    }

    fn handle_frame(&mut self, frame: Frame<'_>) -> Result<Option<PeerEvent>, ProtocolViolation> {
        let Frame { header, body } = frame;
        // No other frame may overtake the messages that arrived before it.
        if !matches!(header, FrameHeader::Message { .. }) {
            self.flush()?;
        }
        let link = &self.receive_state.link;
        match header {
            FrameHeader::Message { target, body_info, headers } => {
                self.handle_message(target, body_info, MessageHeader::trace_in(headers), body)?;
            }
            FrameHeader::Reply { ask, body_info } => self.handle_reply(ask, body_info, body),
            FrameHeader::Part { substream } => {
                self.reassembler.add_part(substream, body, self.max_message);
            }
            FrameHeader::Failed { ask, reason, maybe_delivered, detail } => {
                let error = frame::error_of(reason, maybe_delivered, detail);
                if let Some(channel) = link.take_reply_channel(ask) {
                    channel.record(error);
                }
            }
            FrameHeader::Cancel { ask } => self.inbound_asks.cancel(ask),
            FrameHeader::Credit { target, bytes } => link.handle_credit(target, bytes),
            FrameHeader::HeldCredit { targets } => link.handle_held_credit(&targets),
            FrameHeader::Watch { target } => self.set_watched(target, true),
            FrameHeader::Unwatch { target } => self.set_watched(target, false),
            FrameHeader::Stop { target, kill } => {
                self.handle_stop(target, if kill { StopMode::Kill } else { StopMode::Stop });
            }
            FrameHeader::GracefulStop { target, millis } => {
                self.handle_stop(target, StopMode::Graceful(Duration::from_millis(millis)));
            }
            FrameHeader::Terminated { target, reason, cause } => {
                link.handle_terminated(target, frame::stop_reason_of(reason, cause));
            }
            FrameHeader::SubscribeLoad { target } => {
                if let Some(local_target) = self.exports.local_target(target) {
                    self.receive_state.subscribe_load(target, local_target);
                }
            }
            FrameHeader::UnsubscribeLoad { target } => self.receive_state.unsubscribe_load(target),
            FrameHeader::Load { target, report } => link.handle_load_report(target, report),
            FrameHeader::Membership => return Ok(Some(PeerEvent::Membership(body.to_vec()))),
            FrameHeader::Chunk { channel } => return Ok(self.handle_chunk(channel, body)),
            FrameHeader::Goodbye => return Ok(Some(PeerEvent::Goodbye)),
            FrameHeader::Hello { .. } | FrameHeader::Welcome { .. } => {
                return Err(ProtocolViolation::Unexpected);
            }
        }
        Ok(None)
    }

    /// Queues the current batch in its export, and checks that the peer stays within its credit.
    fn flush(&mut self) -> Result<(), ProtocolViolation> {
        if let Some(batch) = self.batch.take() {
            batch.finish(&self.receive_state, &self.resolver);
        }
        // A correct sender can exceed each of these four limits by one message.
        let budgets = reply_budget(TrafficClass::User) + reply_budget(TrafficClass::System);
        let allowed = LINK_CAP + SYSTEM_CAP + budgets + 4 * self.max_message + (1 << 20);
        if self.receive_state.held_credit() + self.reassembler.held_bytes() > allowed {
            Err(ProtocolViolation::CreditExceeded)
        } else {
            Ok(())
        }
    }

    /// Returns the codec of a body of `len` bytes, or an error if the body is too large or its
    /// codec is unknown.
    fn check_body(&self, body_info: &BodyInfo, len: usize) -> Result<Codec, DeliveryError> {
        if len > self.max_message {
            return Err(too_large(len, self.max_message));
        }
        frame::codec_of(body_info.codec)
    }

    /// Adds a message to the current batch, or makes it a dead letter. `tail` is the whole body, or
    /// the last piece of a body that arrived in parts.
    fn handle_message(
        &mut self,
        target: u64,
        body_info: BodyInfo,
        trace: Vec<u8>,
        tail: &[u8],
    ) -> Result<(), ProtocolViolation> {
        self.last_was_rpc = !body_info.asks.is_empty();
        let mut reassembled = self.reassembler.take(Substream::Target(target));
        if let Some(body) = &mut reassembled {
            body.append(tail, self.max_message);
        }
        // A reassembled message gets a batch of its own, so that its body is not copied again.
        if reassembled.is_some() || self.batch.as_ref().is_some_and(|batch| batch.target != target)
        {
            self.flush()?;
        }
        let len = reassembled.as_ref().map_or(tail.len(), |body| body.len);
        let codec = self.check_body(&body_info, len);
        let batch = self.batch.get_or_insert_with(|| {
            BatchBuilder::new(target, self.exports.get(target), &self.receive_state)
        });
        let codec = if batch.is_over_limit { Err(over_limit()) } else { codec };
        let mut extras = InboundExtras { trace, ..InboundExtras::default() };
        if body_info.asks.is_empty() {
            batch.count_tell(len);
        } else {
            extras.request = batch.count_request(&self.receive_state, len, body_info.asks.len());
            let origin = batch.ask_origin(self.stream_class, extras.request.as_ref());
            (extras.reply_channels, extras.ask) =
                self.inbound_asks.register(&body_info.asks, &origin);
        }
        let error = match (&batch.export, codec) {
            (Some(_), Ok(codec)) => {
                let is_plain = extras.reply_channels.is_empty() && extras.trace.is_empty();
                let extras = (!is_plain).then(|| Box::new(extras));
                let schema_hash = body_info.schema_hash;
                let message = InboundMessage { codec, schema_hash, len, extras };
                let Some(body) = reassembled else {
                    batch.push(message, tail);
                    return Ok(());
                };
                batch.push_reassembled(message, body.bytes);
                return self.flush();
            }
            (Some(export), Err(error)) => {
                export.target.record_dead_letter(&error);
                error
            }
            (None, _) => {
                let error = DeliveryError::before_delivery(ErrorKind::Stopped);
                self.exports.dead_letters.record(&"(stopped)".into(), "(remote)", &error);
                error
            }
        };
        extras.fail(&error);
        Ok(())
    }

    /// Completes one of this node's asks. `tail` is the whole body, or its last piece.
    fn handle_reply(&mut self, ask: u64, body_info: BodyInfo, tail: &[u8]) {
        self.last_was_rpc = true;
        let mut body = self.reassembler.take(Substream::LargeReply(ask)).unwrap_or_default();
        body.append(tail, self.max_message);
        // A reply can contain asks of its own. Register them even if nobody waits for the reply,
        // because dropping their channels tells the peer that they have failed.
        let origin = AskOrigin { class: self.stream_class, load_subscription: None, request: None };
        let (reply_channels, _) = self.inbound_asks.register(&body_info.asks, &origin);
        let Some(channel) = self.receive_state.link.take_reply_channel(ask) else { return };
        match self.check_body(&body_info, body.len) {
            Ok(codec) => {
                channel.answer(SerializedMessage {
                    codec,
                    schema_hash: body_info.schema_hash,
                    body: body.bytes,
                    reply_channels,
                });
            }
            Err(error) => channel.record(error.or_delivered(true)),
        }
    }

    /// The chunk of an unknown channel is dropped, which returns its credit.
    fn handle_chunk(&mut self, channel: u8, body: &[u8]) -> Option<PeerEvent> {
        self.last_was_rpc = false;
        let cost = credit_cost(body.len(), 0);
        let credit = self.receive_state.hold_credit(Channel::target(channel), cost);
        let channel = Channel::from_code(channel)?;
        Some(PeerEvent::Chunk(channel, Chunk { bytes: body.to_vec(), _credit: credit }))
    }

    fn set_watched(&self, target: u64, is_watched: bool) {
        let receive_state = &self.receive_state;
        match self.exports.get(target) {
            Some(export) => export.set_watched(receive_state, is_watched),
            None if is_watched => {
                let header = frame::terminated_header(target, &StopReason::Stopped);
                receive_state.link.send_barrier(receive_state.epoch, TrafficClass::User, &header);
            }
            None => {}
        }
    }

    fn handle_stop(&self, target: u64, mode: StopMode) {
        let Some(export) = self.exports.get(target) else { return };
        // A peer that stops an actor also watches it. Its `Watch` frame is on the control stream,
        // so this `Stop` frame may have overtaken it.
        export.set_watched(&self.receive_state, true);
        if mode.kills() {
            export.target.local_target.lifecycle().stop(mode);
        } else {
            export.push(ExportItem::Stop(mode), &self.resolver);
        }
    }
}

#[cold]
fn over_limit() -> DeliveryError {
    DeliveryError::before_delivery(ErrorKind::Full)
        .because("the actor has not taken the messages from earlier connections")
}

impl Drop for FrameHandler {
    fn drop(&mut self) {
        let _ = self.flush();
        self.inbound_asks.cancel_all();
        self.receive_state.clear_load_subscriptions();
    }
}
