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

/// A message but for its body, of which it has the length.
pub(super) struct InboundMessage {
    pub(super) codec: Codec,
    pub(super) schema_hash: u32,
    pub(super) len: usize,
    /// `None` for a plain tell.
    pub(super) extras: Option<Box<InboundExtras>>,
}

#[derive(Default)]
pub(super) struct InboundExtras {
    pub(super) reply_channels: Vec<Arc<dyn ReplyChannel>>,
    pub(super) ask: usize,
    /// Empty unless it is traced.
    pub(super) trace: Vec<u8>,
}

impl InboundExtras {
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

/// Those that are left when it is dropped are dead letters.
pub(super) struct InboundBatch {
    target: Arc<ExportTarget>,
    /// Copied out of the stream's buffer, which a slow actor would otherwise pin.
    bodies: Vec<u8>,
    messages: VecDeque<InboundMessage>,
    number: u64,
    metadata: Arc<Metadata>,
}

impl InboundBatch {
    pub(super) fn new(
        target: Arc<ExportTarget>,
        bodies: Vec<u8>,
        messages: Vec<InboundMessage>,
        credit: CreditGuard,
    ) -> Self {
        let (number, metadata) =
            (target.pending_inbound.arrived(messages.len()), Metadata::from_node(credit));
        Self { target, bodies, messages: messages.into(), number, metadata }
    }

    /// Decodes the messages and sends them, in order. This runs user code.
    pub(super) async fn deliver(mut self, resolver: &Arc<dyn RefResolver>) {
        let (target, mut bodies) = (&*self.target, &self.bodies[..]);
        while let Some(InboundMessage { codec, schema_hash, len, extras }) =
            self.messages.pop_front()
        {
            let body;
            (body, bodies) = bodies.split_at(len);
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
                Ok(Some(waiting)) => waiting.await,
                done => done.map(drop),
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
            message.extras.into_iter().for_each(|extras| extras.fail(&error));
        }
        self.target.pending_inbound.delivered(self.number);
    }
}
