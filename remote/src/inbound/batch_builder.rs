//! Collects consecutive messages for one target into a batch, on the network thread.

use std::sync::Arc;

use airside_core::Codec;
use airside_core::internal::wire::RefResolver;

use super::asks::AskOrigin;
use super::batch::{InboundBatch, InboundMessage};
use super::expiry::Request;
use super::export::{Export, ExportItem};
use super::receive_state::{LoadSubscription, ReceiveState};
use crate::frame::FrameDecoder;
use crate::link::{LINK_CAP, credit_cost};
use crate::traffic_class::TrafficClass;

/// After this many frames with the same header, the builder reserves memory for more of them.
const RESERVE_AFTER_REPEATS: usize = 32;
/// The builder reserves at most this many bytes at once.
const MAX_RESERVED: usize = 96 << 10;

/// Consecutive messages for one target that are not yet queued in its export.
pub(super) struct BatchBuilder {
    pub(super) target: u64,
    /// `None` if the target is not exported, for example because the actor has stopped.
    pub(super) export: Option<Arc<Export>>,
    load_subscription: Option<Arc<LoadSubscription>>,
    bodies: Vec<u8>,
    messages: Vec<InboundMessage>,
    /// The number of messages received, including the messages that were refused.
    count: u64,
    /// The credit that the messages without asks cost. Each other message holds its own credit.
    tell_cost: usize,
    /// Whether the peer has sent the target so much that further messages are refused.
    pub(super) is_over_limit: bool,
    /// The codec and schema hash of the frame that was just handled, if it was a plain tell.
    last_plain_tell: Option<(Codec, u32)>,
}

impl BatchBuilder {
    #[inline]
    pub(super) fn new(
        target: u64,
        export: Option<Arc<Export>>,
        receive_state: &ReceiveState,
    ) -> Self {
        Self {
            target,
            export,
            load_subscription: receive_state.load_subscription(target),
            bodies: Vec::new(),
            messages: Vec::new(),
            count: 0,
            tell_cost: 0,
            // One connection's credit never allows this much. Only a peer that takes fresh credit
            // for each new connection can reach it.
            is_over_limit: receive_state.link.held_credit(target) >= LINK_CAP,
            last_plain_tell: None,
        }
    }

    /// Counts a message without asks, and its credit. A refused message is counted too, because the
    /// sender has counted it and needs its credit back.
    #[inline]
    pub(super) fn count_tell(&mut self, body_len: usize) {
        self.count += 1;
        self.tell_cost += credit_cost(body_len, 0);
    }

    /// Counts a message with asks, and returns what holds its credit. If the target is not
    /// exported, the credit is refunded at once.
    pub(super) fn count_request(
        &mut self,
        receive_state: &Arc<ReceiveState>,
        body_len: usize,
        asks: usize,
    ) -> Option<Arc<Request>> {
        self.count += 1;
        let credit = receive_state.hold_credit(self.target, credit_cost(body_len, asks));
        Some(Request::new(self.export.as_ref()?, credit, asks))
    }

    /// Describes `request`, which arrived in a stream of `stream_class`, for its asks.
    pub(super) fn ask_origin(
        &self,
        stream_class: TrafficClass,
        request: Option<&Arc<Request>>,
    ) -> AskOrigin {
        let export = self.export.as_ref();
        // Many entities share a shard ingress, so it limits their expired requests by itself.
        let is_actor = export.is_some_and(|it| it.target.local_target.actor_handle().is_some());
        AskOrigin {
            class: export.map_or(stream_class, |export| export.class),
            load_subscription: self.load_subscription.clone(),
            request: request.filter(|_| is_actor).map(Arc::downgrade),
        }
    }

    /// Adds a message that arrived in one frame.
    #[inline]
    pub(super) fn push(&mut self, message: InboundMessage, body: &[u8]) {
        let is_plain = message.extras.is_none();
        self.last_plain_tell = is_plain.then_some((message.codec, message.schema_hash));
        self.messages.push(message);
        self.bodies.extend_from_slice(body);
    }

    /// Adds a message that arrived in parts, without copying its body. The batch must be empty.
    pub(super) fn push_reassembled(&mut self, message: InboundMessage, body: Vec<u8>) {
        debug_assert!(self.messages.is_empty());
        self.messages.push(message);
        self.bodies = body;
    }

    /// If the frame that was just handled was a plain tell, adds all directly following frames that
    /// have the same header. In a flood of tells, this avoids decoding nearly every header.
    #[inline]
    pub(super) fn push_repeated_tells(&mut self, decoder: &mut FrameDecoder, max_message: usize) {
        let Some((codec, schema_hash)) = self.last_plain_tell.take() else { return };
        let remaining = decoder.remaining();
        let mut repeats = 0;
        while let Some(body) = decoder.next_with_same_header(max_message) {
            repeats += 1;
            if repeats == RESERVE_AFTER_REPEATS {
                // The remaining frames probably have this header too. Reserve memory for them,
                // because growing the buffer step by step would copy the bodies each time.
                self.bodies.reserve(remaining.min(MAX_RESERVED));
            }
            let len = body.len();
            self.count_tell(len);
            self.messages.push(InboundMessage { codec, schema_hash, len, extras: None });
            self.bodies.extend_from_slice(body);
        }
    }

    /// Queues the batch in its export. If every message was refused, it only refunds their credit.
    #[inline]
    pub(super) fn finish(self, receive_state: &Arc<ReceiveState>, resolver: &Arc<dyn RefResolver>) {
        let Self {
            target, export, load_subscription, mut bodies, messages, count, tell_cost, ..
        } = self;
        let credit = (tell_cost > 0).then(|| receive_state.hold_credit(target, tell_cost));
        bodies.shrink_to(2 * bodies.len());
        let delivery = match export {
            Some(export) if !messages.is_empty() => {
                Some((InboundBatch::new(export.target.clone(), bodies, messages, credit), export))
            }
            _ => {
                drop(credit);
                None
            }
        };
        // Creating the batch has added its messages to the actor's load. They count as received
        // only after that, so that a load report cannot miss them.
        if let Some(subscription) = load_subscription {
            receive_state.count_received(&subscription, count);
        }
        if let Some((batch, export)) = delivery {
            export.push(ExportItem::Messages(batch), resolver);
        }
    }
}
