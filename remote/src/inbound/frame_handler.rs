//! What to do with each frame from a peer.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use airside_core::internal::actors::StopMode;
use airside_core::internal::delivery::DeliveryError;
use airside_core::internal::wire::{RefResolver, SerializedMessage};
use airside_core::{Codec, ErrorKind, StopReason};
use rustc_hash::FxHashMap;

use super::asks::InboundAsks;
use super::batch::{InboundBatch, InboundExtras, InboundMessage};
use super::export::{Export, ExportItem};
use super::exports::Exports;
use super::receive_state::{LoadSubscription, ReceiveState};
use crate::frame::{
    self, BodyInfo, Frame, FrameDecoder, FrameHeader, MessageHeader, ProtocolViolation, Substream,
};
use crate::link::{LINK_CAP, REPLY_BUDGET, credit_cost, too_large};

const FLOOD: usize = 32;
const MAX_RESERVED: usize = 96 << 10;

/// A frame that is for the layers above.
pub(crate) enum PeerEvent {
    Membership(Vec<u8>),
    Goodbye,
}

pub(crate) struct FrameHandler {
    receive_state: Arc<ReceiveState>,
    inbound_asks: Arc<InboundAsks>,
    exports: Arc<Exports>,
    resolver: Arc<dyn RefResolver>,
    max_message: usize,
    partial: FxHashMap<Substream, PartialBody>,
    /// What `partial` holds, its entries included.
    partial_bytes: usize,
    batch: Option<BatchBuilder>,
    last_was_rpc: bool,
}

/// The parts of a body. Past the size limit they are only counted.
#[derive(Default)]
struct PartialBody {
    bytes: Vec<u8>,
    len: usize,
}

/// Messages in a row for one target.
struct BatchBuilder {
    id: u64,
    export: Option<Arc<Export>>,
    load_subscription: Option<Arc<LoadSubscription>>,
    bodies: Vec<u8>,
    messages: Vec<InboundMessage>,
    /// These two include the messages that were refused.
    count: u64,
    cost: usize,
    /// The codec and shape of the frame just handled, if that was a plain tell.
    plain: Option<(Codec, u32)>,
}

impl FrameHandler {
    pub(crate) fn new(
        receive_state: Arc<ReceiveState>,
        exports: Arc<Exports>,
        resolver: Arc<dyn RefResolver>,
        max_message: usize,
    ) -> Self {
        let inbound_asks = Arc::new(InboundAsks::new(receive_state.clone()));
        let (partial, partial_bytes, batch, last_was_rpc) = Default::default();
        Self {
            receive_state,
            inbound_asks,
            exports,
            resolver,
            max_message,
            partial,
            partial_bytes,
            batch,
            last_was_rpc,
        }
    }

    /// Acts on the frames that `decoder` has, and gives those for the layers above to `upward`.
    pub(crate) fn read<E: From<ProtocolViolation>>(
        &mut self,
        decoder: &mut FrameDecoder,
        mut upward: impl FnMut(PeerEvent) -> Result<(), E>,
    ) -> Result<(), E> {
        while let Some(frame) = decoder.next()? {
            self.handle(frame)?.map(&mut upward).transpose()?;
            // In a flood of tells each head is the same as the last, and need not be decoded.
            if let Some(run) = &mut self.batch
                && let Some((codec, schema_hash)) = run.plain.take()
            {
                let (left, mut alike) = (decoder.left(), 0);
                while let Some(body) = decoder.next_with_same_header(self.max_message) {
                    // After so many, the rest probably are alike too. Growing would copy them.
                    alike += 1;
                    if alike == FLOOD {
                        run.bodies.reserve(left.min(MAX_RESERVED));
                    }
                    (run.count, run.cost) = (run.count + 1, run.cost + credit_cost(body.len(), 0));
                    run.messages.push(InboundMessage {
                        codec,
                        schema_hash,
                        len: body.len(),
                        extras: None,
                    });
                    run.bodies.extend_from_slice(body);
                }
            }
        }
        Ok(self.flush()?)
    }

    /// Whether the latest message was an ask or a reply, rather than a tell.
    pub(crate) fn last_was_rpc(&self) -> bool {
        self.last_was_rpc
    }

    fn handle(&mut self, frame: Frame<'_>) -> Result<Option<PeerEvent>, ProtocolViolation> {
        let Frame { header, body } = frame;
        if !matches!(header, FrameHeader::Message { .. }) {
            self.flush()?;
        }
        let link = &self.receive_state.link;
        match header {
            FrameHeader::Message { target, body_info, headers } => {
                self.message(target, body_info, MessageHeader::trace_in(headers), body)?;
            }
            FrameHeader::Reply { ask, body_info } => self.reply(ask, body_info, body),
            FrameHeader::Part { substream } => self.part(substream, body),
            FrameHeader::Failed { ask, reason, maybe_delivered, detail } => {
                let error = frame::error_of(reason, maybe_delivered, detail);
                link.take_reply_channel(ask).inspect(|channel| channel.record(error));
            }
            FrameHeader::Cancel { ask } => self.inbound_asks.cancel(ask),
            FrameHeader::Credit { target, bytes } => link.handle_credit(target, bytes),
            FrameHeader::Watch { target } => self.set_watched(target, true),
            FrameHeader::Unwatch { target } => self.set_watched(target, false),
            FrameHeader::Stop { target, kill } => self.end(target, kill),
            FrameHeader::Terminated { target, reason, cause } => {
                link.handle_terminated(target, frame::stop_reason_of(reason, cause));
            }
            FrameHeader::SubscribeLoad { target } => {
                self.exports
                    .local_target(target)
                    .inspect(|actor| self.receive_state.subscribe_load(target, actor.clone()));
            }
            FrameHeader::UnsubscribeLoad { target } => self.receive_state.unsubscribe_load(target),
            FrameHeader::Load { target, report } => link.handle_load_report(target, report),
            FrameHeader::Membership => return Ok(Some(PeerEvent::Membership(body.to_vec()))),
            FrameHeader::Goodbye => return Ok(Some(PeerEvent::Goodbye)),
            FrameHeader::Hello { .. } | FrameHeader::Welcome { .. } => {
                return Err(ProtocolViolation::Unexpected);
            }
        }
        Ok(None)
    }

    /// Hands over the messages that were held back.
    fn flush(&mut self) -> Result<(), ProtocolViolation> {
        if let Some(BatchBuilder {
            id,
            export,
            load_subscription,
            mut bodies,
            messages,
            count,
            cost,
            ..
        }) = self.batch.take()
        {
            let credit = self.receive_state.hold(id, cost);
            bodies.shrink_to(2 * bodies.len());
            let batch = export.filter(|_| !messages.is_empty()).map(|export| {
                (InboundBatch::new(export.target.clone(), bodies, messages, credit), export)
            });
            load_subscription.map(|followed| followed.received.fetch_add(count, Ordering::Release));
            if let Some((batch, export)) = batch {
                export.push(ExportItem::Messages(batch), &self.resolver);
            }
        }
        // The cap and the budget can each be overshot by one message.
        let allowed = LINK_CAP + REPLY_BUDGET + 2 * self.max_message + (1 << 20);
        if self.receive_state.held() + self.partial_bytes > allowed {
            Err(ProtocolViolation::CreditExceeded)
        } else {
            Ok(())
        }
    }

    fn part(&mut self, substream: Substream, body: &[u8]) {
        let mut partial = self.take_partial(substream).unwrap_or_default();
        partial.add(body, self.max_message);
        self.partial_bytes += credit_cost(partial.bytes.len(), 0);
        self.partial.insert(substream, partial);
    }

    fn take_partial(&mut self, substream: Substream) -> Option<PartialBody> {
        self.partial
            .remove(&substream)
            .inspect(|it| self.partial_bytes -= credit_cost(it.bytes.len(), 0))
    }

    fn codec_for(&self, contents: &BodyInfo, len: usize) -> Result<Codec, DeliveryError> {
        if len > self.max_message {
            return Err(too_large(len, self.max_message));
        }
        frame::codec_of(contents.codec)
    }

    fn message(
        &mut self,
        id: u64,
        contents: BodyInfo,
        trace: Vec<u8>,
        tail: &[u8],
    ) -> Result<(), ProtocolViolation> {
        self.last_was_rpc = !contents.asks.is_empty();
        let mut large = self.take_partial(Substream::Target(id));
        large.iter_mut().for_each(|large| large.add(tail, self.max_message));
        if large.is_some() || self.batch.as_ref().is_some_and(|run| run.id != id) {
            self.flush()?;
        }
        let len = large.as_ref().map_or(tail.len(), |large| large.len);
        let codec = self.codec_for(&contents, len);
        let run = self.batch.get_or_insert_with(|| {
            let (export, load_subscription) =
                (self.exports.get(id), self.receive_state.load_subscriptions(id));
            BatchBuilder {
                id,
                export,
                load_subscription,
                bodies: Vec::new(),
                messages: Vec::new(),
                count: 0,
                cost: 0,
                plain: None,
            }
        });
        (run.count, run.cost) = (run.count + 1, run.cost + credit_cost(len, contents.asks.len()));
        let (reply_channels, ask) =
            self.inbound_asks.admit(&contents.asks, run.load_subscription.as_ref());
        let extras = InboundExtras { reply_channels, ask, trace };
        let error = match (&run.export, codec) {
            (Some(_), Ok(codec)) => {
                let is_plain = extras.reply_channels.is_empty() && extras.trace.is_empty();
                let extras = (!is_plain).then(|| Box::new(extras));
                run.messages.push(InboundMessage {
                    codec,
                    schema_hash: contents.schema_hash,
                    len,
                    extras,
                });
                let Some(large) = large else {
                    run.bodies.extend_from_slice(tail);
                    run.plain = is_plain.then_some((codec, contents.schema_hash));
                    return Ok(());
                };
                run.bodies = large.bytes;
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

    fn reply(&mut self, ask: u64, contents: BodyInfo, tail: &[u8]) {
        self.last_was_rpc = true;
        let mut whole = self.take_partial(Substream::LargeReply(ask)).unwrap_or_default();
        whole.add(tail, self.max_message);
        let (reply_channels, _) = self.inbound_asks.admit(&contents.asks, None);
        let Some(channel) = self.receive_state.link.take_reply_channel(ask) else { return };
        match self.codec_for(&contents, whole.len) {
            Ok(codec) => {
                channel.answer(SerializedMessage {
                    codec,
                    schema_hash: contents.schema_hash,
                    body: whole.bytes,
                    reply_channels,
                });
            }
            Err(error) => channel.record(error.or_delivered(true)),
        }
    }

    fn set_watched(&self, target: u64, is_watched: bool) {
        let session = &self.receive_state;
        match self.exports.get(target) {
            Some(export) => export.set_watched(session, is_watched),
            None if is_watched => {
                session
                    .link
                    .send_barrier(session.epoch, &frame::terminated(target, &StopReason::Stopped));
            }
            None => {}
        }
    }

    /// Whoever ends an actor also watches it, and this frame may have overtaken that one.
    fn end(&self, target: u64, kill: bool) {
        let Some(export) = self.exports.get(target) else { return };
        export.set_watched(&self.receive_state, true);
        match kill {
            true => export.target.local_target.lifecycle().stop(StopMode::Kill),
            false => export.push(ExportItem::Stop, &self.resolver),
        }
    }
}

impl PartialBody {
    fn add(&mut self, part: &[u8], limit: usize) {
        self.len = self.len.saturating_add(part.len());
        match self.len <= limit {
            true => self.bytes.extend_from_slice(part),
            false => drop(mem::take(&mut self.bytes)),
        }
    }
}

impl Drop for FrameHandler {
    fn drop(&mut self) {
        let _ = self.flush();
        self.inbound_asks.cancel_all();
        self.receive_state.end();
    }
}
