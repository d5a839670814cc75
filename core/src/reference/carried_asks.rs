//! The asks that a message carries, as far as they can be known without looking inside it.
//!
//! A message that was serialized has a list of all its asks. For any other message, only the ask
//! that its envelope was made for is known.

use std::sync::{Arc, Weak};

use super::ask_table;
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
}

/// The asks of a message that was serialized. The usual single ask needs no allocation.
#[derive(Clone)]
pub(crate) struct SerializedAsks {
    pub(crate) first: Weak<dyn ReplyChannel>,
    pub(crate) others: Vec<Weak<dyn ReplyChannel>>,
    /// The size of the encoded message.
    pub(crate) _body_bytes: usize,
}

impl SerializedAsks {
    /// Returns `None` if there are no `channels`.
    #[inline]
    pub(crate) fn new(channels: &[Arc<dyn ReplyChannel>], body_bytes: usize) -> Option<Self> {
        let (first, others) = channels.split_first()?;
        let others = others.iter().map(Arc::downgrade).collect();
        Some(Self { first: Arc::downgrade(first), others, _body_bytes: body_bytes })
    }
}
