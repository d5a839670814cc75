//! What an envelope carries besides its message and its ask.

use std::any::Any;
use std::sync::Arc;

use tokio::time::Instant;

use super::SerializedAsks;
use crate::observe::{Trace, TraceParent};
use crate::sync::SpinLock;

/// The flow-control credit and the trace that a message holds until its actor takes it.
pub struct Metadata {
    /// `Some` if the message came from another node, even after its credit was released.
    credit: Option<SpinLock<Option<Credit>>>,
    pub(crate) trace: Option<Trace>,
    /// The asks in the message, if it was serialized.
    pub(crate) asks: Option<SerializedAsks>,
    /// The deadline of a local ask, if its mailbox drops expired asks.
    pub(super) ask_deadline: Option<Instant>,
    /// A value of the sender's, which is dropped when the actor takes the message.
    guard: Option<Box<dyn RequestGuard>>,
}

/// A value that a request holds until its actor takes it, or until it is dropped or serialized.
pub trait RequestGuard: Send + Sync + 'static {
    /// Is called before the drop, if the request goes on in serialized form.
    fn on_serialized(&self);
}

/// Passes the call on to the guard that the metadata holds, if there is one.
impl RequestGuard for Arc<Metadata> {
    fn on_serialized(&self) {
        if let Some(guard) = &self.guard {
            guard.on_serialized();
        }
    }
}

/// A value whose drop returns the credit of a sender on another node.
type Credit = Box<dyn Any + Send + Sync>;

impl Metadata {
    const EMPTY: Self =
        Self { credit: None, trace: None, asks: None, ask_deadline: None, guard: None };

    /// Creates the metadata for messages from another node, which holds their `credit`.
    pub fn from_node(credit: impl Any + Send + Sync) -> Arc<Self> {
        Arc::new(Self { credit: Some(SpinLock::new(Some(Box::new(credit)))), ..Self::EMPTY })
    }

    #[inline]
    pub(super) fn is_from_another_node(&self) -> bool {
        self.credit.is_some()
    }

    /// Returns the credit to the sender now, although the actor has not taken the message.
    ///
    /// A message that carries an ask has metadata of its own. Tells that arrived together share
    /// theirs, so this call returns the credit of all of them.
    pub fn release_credit(&self) {
        // Returning credit takes other locks, so it is dropped after this lock is released.
        let credit = self.credit.as_ref().and_then(|credit| credit.lock().take());
        drop(credit);
    }

    /// Does the same as `release_credit`, and holds `guard` in place of the credit.
    pub fn replace_credit(&self, guard: impl Any + Send + Sync) {
        let credit = self.credit.as_ref().and_then(|credit| credit.lock().replace(Box::new(guard)));
        drop(credit);
    }

    /// Returns this metadata with the trace context `bytes` added. Returns it unchanged if the
    /// context is malformed or tracing is off.
    pub fn with_trace(self: Arc<Self>, bytes: &[u8]) -> Arc<Self> {
        let Some(parent) = TraceParent::from_bytes(bytes).filter(|_| Trace::is_on()) else {
            return self;
        };
        let trace = Some(Trace::entering(parent, tracing::Span::none()));
        // Other messages may share this metadata. So the new metadata holds it in place of a credit.
        Arc::new(Self { credit: Some(SpinLock::new(Some(Box::new(self)))), trace, ..Self::EMPTY })
    }

    /// Returns this metadata, which is that of a message from another node, with `asks` added.
    pub(crate) fn with_asks(mut self: Arc<Self>, asks: SerializedAsks) -> Arc<Self> {
        if let Some(unshared) = Arc::get_mut(&mut self) {
            unshared.asks = Some(asks);
            return self;
        }
        let trace = self.trace.clone();
        Arc::new(Self {
            credit: Some(SpinLock::new(Some(Box::new(self)))),
            trace,
            asks: Some(asks),
            ..Self::EMPTY
        })
    }

    /// Returns the metadata of a local ask, which holds whatever `earlier` holds.
    pub(super) fn with_ask_deadline(earlier: Option<Arc<Self>>, deadline: Instant) -> Arc<Self> {
        Arc::new(Self {
            trace: earlier.as_ref().and_then(|earlier| earlier.trace.clone()),
            ask_deadline: Some(deadline),
            guard: earlier.map(|earlier| Box::new(earlier) as _),
            ..Self::EMPTY
        })
    }

    /// Creates the metadata for a new message that holds `guard`.
    pub(crate) fn holding(guard: impl RequestGuard) -> Arc<Self> {
        let trace = Trace::is_on().then(Trace::for_new_message);
        Arc::new(Self { trace, guard: Some(Box::new(guard)), ..Self::EMPTY })
    }

    #[cold]
    pub(super) fn traced() -> Arc<Self> {
        Arc::new(Self { trace: Some(Trace::for_new_message()), ..Self::EMPTY })
    }
}
