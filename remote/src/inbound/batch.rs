//! Messages that arrived together for one actor, on their way to its mailbox.

use std::collections::VecDeque;
use std::sync::Arc;

use airside_core::internal::delivery::{DeadLetters, DeliveryError, Metadata, PendingInbound};
use airside_core::internal::wire::{LocalTarget, RefResolver, ReplyChannel, SerializedMessage};
use airside_core::{Codec, ErrorKind};

use super::receive_state::CreditGuard;

/// A local actor or router that takes messages from other nodes.
pub(super) struct ExportTarget {
    pub(super) local_target: Arc<dyn LocalTarget>,
    pub(super) pending_inbound: Arc<PendingInbound>,
    pub(super) dead_letters: Arc<DeadLetters>,
}

impl ExportTarget {
    pub(super) fn record_dead_letter(&self, error: &DeliveryError) {
        let path = self.local_target.lifecycle().path();
        self.dead_letters.record(path, self.local_target.message_name(), error);
    }
}

/// A message in a batch, without its body. The body is `len` bytes of the batch's buffer.
pub(super) struct InboundMessage {
    pub(super) codec: Codec,
    pub(super) schema_hash: u32,
    pub(super) len: usize,
    /// `None` for a plain tell.
    pub(super) extras: Option<Box<InboundExtras>>,
}

/// The asks and the trace context of a message. A plain tell has neither.
#[derive(Default)]
pub(super) struct InboundExtras {
    pub(super) reply_channels: Vec<Arc<dyn ReplyChannel>>,
    /// The token of the ask whose request no handler has seen yet, or 0 if there is no such ask.
    pub(super) ask: usize,
    /// The trace context, which is empty unless the message is traced.
    pub(super) trace: Vec<u8>,
}

impl InboundExtras {
    /// Fails the message's asks with `error`.
    pub(super) fn fail(self, error: &DeliveryError) {
        SerializedMessage {
            codec: Codec::Bincode,
            schema_hash: 0,
            body: (),
            reply_channels: self.reply_channels,
        }
        .fail(self.ask, error);
    }
}

/// Undecoded messages for one target. If the batch is dropped, its remaining messages become dead
/// letters.
pub(super) struct InboundBatch {
    target: Arc<ExportTarget>,
    /// The bodies of the messages, in order. They are copied out of the stream's buffer, because a
    /// slow actor would otherwise keep that whole buffer alive.
    bodies: Vec<u8>,
    messages: VecDeque<InboundMessage>,
    /// The number that `PendingInbound` has given to this batch.
    number: u64,
    /// Holds the sender's credit. Each delivered message gets a clone, so the credit is refunded
    /// when the batch and all those clones have been dropped.
    metadata: Arc<Metadata>,
}

impl InboundBatch {
    pub(super) fn new(
        target: Arc<ExportTarget>,
        bodies: Vec<u8>,
        messages: Vec<InboundMessage>,
        credit: CreditGuard,
    ) -> Self {
        debug_assert_eq!(messages.iter().map(|message| message.len).sum::<usize>(), bodies.len());
        let number = target.pending_inbound.arrived(messages.len());
        let metadata = Metadata::from_node(credit);
        Self { target, bodies, messages: messages.into(), number, metadata }
    }

    /// Decodes the messages and sends them, in order. This runs user code.
    pub(super) async fn deliver(mut self, resolver: &Arc<dyn RefResolver>) {
        let target = &*self.target;
        let mut bodies = &self.bodies[..];
        while let Some(InboundMessage { codec, schema_hash, len, extras }) =
            self.messages.pop_front()
        {
            let (body, rest) = bodies.split_at(len);
            bodies = rest;
            target.pending_inbound.decoded();
            let (reply_channels, ask, metadata) = match extras {
                Some(extras) => (
                    extras.reply_channels,
                    extras.ask,
                    self.metadata.clone().with_trace(&extras.trace),
                ),
                None => (Vec::new(), 0, self.metadata.clone()),
            };
            let serialized = SerializedMessage { codec, schema_hash, body, reply_channels };
            let sent = match target.local_target.deliver(serialized, ask, metadata, resolver) {
                Ok(Some(wait_for_room)) => wait_for_room.await,
                Ok(None) => Ok(()),
                Err(error) => Err(error),
            };
            if let Err(error) = sent {
                target.record_dead_letter(&error);
            }
        }
    }
}

impl Drop for InboundBatch {
    fn drop(&mut self) {
        let error = DeliveryError::before_delivery(ErrorKind::Stopped);
        for message in self.messages.drain(..) {
            self.target.pending_inbound.decoded();
            self.target.record_dead_letter(&error);
            if let Some(extras) = message.extras {
                extras.fail(&error);
            }
        }
        self.target.pending_inbound.delivered(self.number);
    }
}
