//! The envelope that carries a message, and the results of sending it.

use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::{Metadata, Rejected, current_actor};
use crate::error::DeliveryError;
use crate::observe::Trace;

/// A message, together with the ask and the metadata that belong to it.
#[derive(Clone)]
pub struct Envelope<M> {
    /// The message.
    pub message: M,
    /// The token of the ask that this envelope was made for, or 0. Only that ask can be told "not
    /// delivered", because any other `ReplyTo` in the message has already been through a handler.
    pub ask: usize,
    /// `None` for a local message that has no trace, no guard and no kept deadline.
    pub metadata: Option<Arc<Metadata>>,
}

impl<M> Envelope<M> {
    /// Creates an envelope for a plain tell.
    #[inline]
    pub fn new(message: M) -> Self {
        Self { message, ask: 0, metadata: Trace::is_on().then(Metadata::traced) }
    }

    pub(crate) fn is_from_another_node(&self) -> bool {
        self.metadata.as_ref().is_some_and(|metadata| metadata.is_from_another_node())
    }

    /// Returns the message's trace context, encoded for another node.
    #[inline]
    pub(crate) fn trace_bytes(&self) -> Option<Vec<u8>> {
        Some(self.metadata.as_ref()?.trace.as_ref()?.parent.to_bytes())
    }

    pub(crate) fn map<N>(self, convert: impl FnOnce(M) -> N) -> Envelope<N> {
        Envelope { message: convert(self.message), ask: self.ask, metadata: self.metadata }
    }

    /// Drops the message, and fails the asks in it with `error`.
    pub fn discard(self, error: &DeliveryError) {
        current_actor::discard(self.message, self.ask, error);
    }
}

/// Whether an envelope was accepted.
pub type SendResult<M> = Result<(), Box<Rejected<M>>>;

/// The start of a send that may wait for room. Only a send that waits allocates a future.
pub enum SendProgress<'a, M> {
    /// The send finished without waiting.
    Done(SendResult<M>),
    /// The send is waiting for room.
    Waiting(BoxFuture<'a, SendResult<M>>),
}

impl<M> SendProgress<'_, M> {
    /// Waits for the outcome.
    pub async fn finish(self) -> SendResult<M> {
        match self {
            Self::Done(sent) => sent,
            Self::Waiting(waiting) => waiting.await,
        }
    }
}
