//! Collects consecutive messages for one target into a batch, on the network thread.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use airside_core::Codec;
use airside_core::internal::wire::RefResolver;

use super::batch::{InboundBatch, InboundMessage};
use super::export::{Export, ExportItem};
use super::receive_state::{LoadSubscription, ReceiveState};
use crate::frame::FrameDecoder;
use crate::link::credit_cost;

/// After this many frames with the same header, the builder reserves memory for more of them.
const RESERVE_AFTER_REPEATS: usize = 32;
/// The builder reserves at most this many bytes at once.
const MAX_RESERVED: usize = 96 << 10;

/// Consecutive messages for one target that are not yet queued in its export.
pub(super) struct BatchBuilder {
    pub(super) target: u64,
    /// `None` if the target is not exported, for example because the actor has stopped.
    pub(super) export: Option<Arc<Export>>,
    pub(super) load_subscription: Option<Arc<LoadSubscription>>,
    bodies: Vec<u8>,
    messages: Vec<InboundMessage>,
    /// The number of messages received, including the messages that were refused.
    count: u64,
    /// The credit that those messages cost.
    cost: usize,
    /// The codec and schema hash of the frame that was just handled, if it was a plain tell.
    last_plain_tell: Option<(Codec, u32)>,
}

impl BatchBuilder {
    #[inline]
    pub(super) fn new(
        target: u64,
        export: Option<Arc<Export>>,
        load_subscription: Option<Arc<LoadSubscription>>,
    ) -> Self {
        Self {
            target,
            export,
            load_subscription,
            bodies: Vec::new(),
            messages: Vec::new(),
            count: 0,
            cost: 0,
            last_plain_tell: None,
        }
    }

    /// Counts a message and its credit. A refused message is counted too, because the sender has
    /// counted it and needs its credit back.
    #[inline]
    pub(super) fn count_message(&mut self, body_len: usize, asks: usize) {
        self.count += 1;
        self.cost += credit_cost(body_len, asks);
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
            self.count_message(len, 0);
            self.messages.push(InboundMessage { codec, schema_hash, len, extras: None });
            self.bodies.extend_from_slice(body);
        }
    }

    /// Queues the batch in its export. If every message was refused, it only refunds their credit.
    #[inline]
    pub(super) fn finish(self, receive_state: &Arc<ReceiveState>, resolver: &Arc<dyn RefResolver>) {
        let Self { target, export, load_subscription, mut bodies, messages, count, cost, .. } =
            self;
        let credit = receive_state.hold_credit(target, cost);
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
            subscription.received.fetch_add(count, Ordering::Release);
        }
        if let Some((batch, export)) = delivery {
            export.push(ExportItem::Messages(batch), resolver);
        }
    }
}
