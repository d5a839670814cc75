//! The asks that a message carries, as far as they can be known without looking inside it.
//!
//! A message that was serialized has a list of all its asks. For any other message, only the ask
//! that its envelope was made for is known.

use std::sync::{Arc, Weak};

use tokio::time::Instant;

use super::{Envelope, Metadata, ask_table};
use crate::wire::ReplyChannel;

/// Names an ask without keeping it open.
#[derive(Clone)]
pub enum WeakAsk {
    /// The token of an ask whose `ReplyTo` was not serialized.
    Local(usize),
    Serialized(Weak<dyn ReplyChannel>),
}

impl WeakAsk {
    /// Returns whether the ask's caller still waits for an answer.
    pub(crate) fn is_open(&self) -> bool {
        match self {
            Self::Local(token) => ask_table::is_waiting(*token),
            Self::Serialized(channel) => channel.upgrade().is_some_and(|open| !open.is_closed()),
        }
    }

    #[inline]
    pub(super) fn has_channel(&self, channel: &Arc<dyn ReplyChannel>) -> bool {
        matches!(self, Self::Serialized(own) if std::ptr::addr_eq(own.as_ptr(), Arc::as_ptr(channel)))
    }
}

/// The asks of a message that was serialized. The usual single ask needs no allocation.
#[derive(Clone)]
pub(crate) struct SerializedAsks {
    pub(crate) first: Weak<dyn ReplyChannel>,
    pub(crate) others: Vec<Weak<dyn ReplyChannel>>,
    /// The size of the encoded message.
    pub(crate) body_bytes: usize,
}

impl SerializedAsks {
    /// Returns `None` if there are no `channels`.
    #[inline]
    pub(crate) fn new(channels: &[Arc<dyn ReplyChannel>], body_bytes: usize) -> Option<Self> {
        let (first, others) = channels.split_first()?;
        let others = others.iter().map(Arc::downgrade).collect();
        Some(Self { first: Arc::downgrade(first), others, body_bytes })
    }
}

impl<M> Envelope<M> {
    /// Returns the asks in the message, if it was serialized and has any.
    #[inline]
    pub(crate) fn serialized_asks(&self) -> Option<&SerializedAsks> {
        self.metadata.as_ref()?.asks.as_ref()
    }

    /// Returns the deadline of the ask that this envelope was made for. For a local ask it is known
    /// only while the caller waits, or after [`keep_ask_deadline`](Self::keep_ask_deadline).
    pub(crate) fn ask_deadline(&self) -> Option<Instant> {
        if self.ask == 0 {
            return None;
        }
        if let Some(asks) = self.serialized_asks() {
            let mut channels =
                [&asks.first].into_iter().chain(&asks.others).filter_map(Weak::upgrade);
            return Some(channels.find(|channel| channel.token() == self.ask)?.deadline());
        }
        let kept = self.metadata.as_ref().and_then(|metadata| metadata.ask_deadline);
        kept.or_else(|| ask_table::deadline(self.ask))
    }

    /// Copies the deadline of a local ask into the envelope, where it outlasts the caller's wait.
    pub(crate) fn keep_ask_deadline(&mut self) {
        if self.serialized_asks().is_none()
            && let Some(deadline) = ask_table::deadline(self.ask)
        {
            self.metadata = Some(Metadata::with_ask_deadline(self.metadata.take(), deadline));
        }
    }
}
