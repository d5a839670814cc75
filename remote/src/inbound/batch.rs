//! Messages that arrived together for one actor, on their way to its mailbox.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;

use airside_core::internal::delivery::{DeadLetters, DeliveryError, Metadata, PendingInbound};
use airside_core::internal::wire::{LocalTarget, RefResolver, ReplyChannel, SerializedMessage};
use airside_core::{Codec, ErrorKind};

use super::expiry::Request;
use super::receive_state::CreditGuard;

/// A local actor or router that takes messages from other nodes.
pub(super) struct ExportTarget {
    pub(super) local_target: Arc<dyn LocalTarget>,
    pub(super) pending_inbound: Arc<PendingInbound>,
    pub(super) dead_letters: Arc<DeadLetters>,
}

impl ExportTarget {
    /// Makes a dead letter of a request that was dropped before it was decoded.
    pub(super) fn discard_expired(&self, message: InboundMessage) {
        self.pending_inbound.decoded();
        let error = DeliveryError::before_delivery(ErrorKind::Timeout);
        self.record_dead_letter(&error.because("the actor has too many expired requests"));
        drop(message);
    }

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

impl InboundMessage {
    #[inline]
    fn request(&self) -> Option<&Request> {
        self.extras.as_ref()?.request.as_deref()
    }

    fn is_dropped(&self) -> bool {
        self.request().is_some_and(Request::is_dropped)
    }
}

/// The asks and the trace context of a message. A plain tell has neither.
#[derive(Default)]
pub(super) struct InboundExtras {
    pub(super) reply_channels: Vec<Arc<dyn ReplyChannel>>,
    /// The token of the ask whose request no handler has seen yet, or 0 if there is no such ask.
    pub(super) ask: usize,
    /// The trace context, which is empty unless the message is traced.
    pub(super) trace: Vec<u8>,
    /// Holds the credit of a message that has asks.
    pub(super) request: Option<Arc<Request>>,
}

impl InboundExtras {
    /// Fails the message's asks with `error`.
    pub(super) fn fail(self, error: &DeliveryError) {
        // Only the reply channels matter to `fail`, so the other fields are placeholders.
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
    /// Holds the credit of the messages without asks, if there are any. Each of them gets a clone,
    /// so the credit is refunded when the batch and all those clones have been dropped.
    tell_metadata: Option<Arc<Metadata>>,
}

impl InboundBatch {
    pub(super) fn new(
        target: Arc<ExportTarget>,
        bodies: Vec<u8>,
        messages: Vec<InboundMessage>,
        tell_credit: Option<CreditGuard>,
    ) -> Self {
        debug_assert_eq!(messages.iter().map(|message| message.len).sum::<usize>(), bodies.len());
        let number = target.pending_inbound.arrived(messages.len());
        let tell_metadata = tell_credit.map(Metadata::from_node);
        Self { target, bodies, messages: messages.into(), number, tell_metadata }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.messages.is_empty()
    }

    /// Moves the requests that were dropped to `removed`, and frees their bodies. The caller must
    /// pass each of them to `ExportTarget::discard_expired`.
    pub(super) fn remove_dropped(&mut self, removed: &mut Vec<InboundMessage>) {
        if !self.messages.iter().any(InboundMessage::is_dropped) {
            return;
        }
        let all_bodies = mem::take(&mut self.bodies);
        let mut rest = &all_bodies[..];
        for message in mem::take(&mut self.messages) {
            let body;
            (body, rest) = rest.split_at(message.len);
            if message.is_dropped() {
                removed.push(message);
            } else {
                self.bodies.extend_from_slice(body);
                self.messages.push_back(message);
            }
        }
    }

    /// Decodes the messages and sends them, in order. This runs user code.
    pub(super) async fn deliver(mut self, resolver: &Arc<dyn RefResolver>) {
        let target = &*self.target;
        let mut bodies = &self.bodies[..];
        while let Some(next) = self.messages.front() {
            // The message stays in the batch while it waits, so that `drop` can account for it.
            let is_admitted = match next.request() {
                Some(request) => request.admit().await,
                None => true,
            };
            let Some(message) = self.messages.pop_front() else { return };
            let (body, rest) = bodies.split_at(message.len);
            bodies = rest;
            if !is_admitted {
                target.discard_expired(message);
                continue;
            }
            target.pending_inbound.decoded();
            let InboundMessage { codec, schema_hash, extras, .. } = message;
            let tell_metadata = || self.tell_metadata.clone().expect("the batch holds a tell");
            let (reply_channels, ask, metadata) = match extras {
                Some(extras) => {
                    let metadata = extras.request.map_or_else(tell_metadata, Metadata::from_node);
                    (extras.reply_channels, extras.ask, metadata.with_trace(&extras.trace))
                }
                None => (Vec::new(), 0, tell_metadata()),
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
