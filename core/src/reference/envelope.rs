//! The envelope that carries a message, and the results of sending it.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio::time::Instant;

use super::{SerializedAsks, current_actor};
use crate::error::{DeliveryError, ErrorKind};
use crate::observe::{Trace, TraceParent};
use crate::sync::{Lock, SpinLock};

/// A message, together with the ask and the metadata that belong to it.
#[derive(Clone)]
pub struct Envelope<M> {
    /// The message.
    pub message: M,
    /// The token of the ask that this envelope was made for, or 0. Only that ask can be told "not
    /// delivered", because any other `ReplyTo` in the message has already been through a handler.
    pub ask: usize,
    /// The metadata of a message that is traced, or that came from another node.
    pub metadata: Option<Arc<Metadata>>,
}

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
    fn traced() -> Arc<Self> {
        Arc::new(Self { trace: Some(Trace::for_new_message()), ..Self::EMPTY })
    }
}

impl<M> Envelope<M> {
    /// Creates an envelope for a plain tell.
    #[inline]
    pub fn new(message: M) -> Self {
        Self { message, ask: 0, metadata: Trace::is_on().then(Metadata::traced) }
    }

    pub(crate) fn is_from_another_node(&self) -> bool {
        self.metadata.as_ref().is_some_and(|metadata| metadata.credit.is_some())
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

impl<M: Send + 'static> Envelope<M> {
    /// Rejects this envelope because of `error`.
    #[cold]
    pub fn reject(self, error: DeliveryError) -> Box<Rejected<M>> {
        Box::new(Rejected { error, contents: RejectedMessage::Intact(self) })
    }
}

/// An envelope that was not accepted.
pub struct Rejected<M> {
    /// Why the envelope was not accepted.
    pub error: DeliveryError,
    contents: RejectedMessage<M>,
}

/// The message inside a rejection.
enum RejectedMessage<M> {
    /// The message is as the sender gave it.
    Intact(Envelope<M>),
    /// A mapped ref has turned the message into another type. The message is kept so that the asks
    /// in it fail with the right error.
    Converted(Envelope<Box<dyn Send>>),
}

impl<M: Send + 'static> Rejected<M> {
    /// Turns this into the rejection of a mapped ref, whose sender gave a message of type `N`.
    pub(crate) fn converted<N>(self) -> Box<Rejected<N>> {
        let envelope = match self.contents {
            RejectedMessage::Intact(envelope) => envelope.map(|message| Box::new(message) as _),
            RejectedMessage::Converted(envelope) => envelope,
        };
        Box::new(Rejected { error: self.error, contents: RejectedMessage::Converted(envelope) })
    }

    /// Returns the envelope if the target is stopped or unreachable, so that another can be tried.
    pub fn reroute(self: Box<Self>) -> Result<Envelope<M>, Box<Self>> {
        let is_gone = matches!(self.error.kind, ErrorKind::Stopped | ErrorKind::Unreachable);
        self.recover_if(is_gone)
    }

    /// Returns the envelope if it was rejected only because the target was full.
    pub fn retry(self: Box<Self>) -> Result<Envelope<M>, Box<Self>> {
        let is_full = self.error.kind == ErrorKind::Full;
        self.recover_if(is_full)
    }

    fn recover_if(self: Box<Self>, condition: bool) -> Result<Envelope<M>, Box<Self>> {
        match self.contents {
            RejectedMessage::Intact(envelope) if condition => Ok(envelope),
            _ => Err(self),
        }
    }

    /// Drops the message, fails the asks in it, and returns the reason.
    pub fn discard(self) -> DeliveryError {
        match self.contents {
            RejectedMessage::Intact(envelope) => envelope.discard(&self.error),
            RejectedMessage::Converted(envelope) => envelope.discard(&self.error),
        }
        self.error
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

/// The error for a message that was rejected. The message was not delivered, and it is not counted
/// as a dead letter.
pub struct SendError<M>(Box<SendErrorInner<M>>);

/// The contents of a [`SendError`], which are boxed to keep a `Result` small.
struct SendErrorInner<M> {
    target: String,
    error: DeliveryError,
    /// The lock is never taken. It only makes the error `Sync` when `M` is not.
    contents: Lock<RejectedMessage<M>>,
}

impl<M> SendError<M> {
    #[cold]
    pub(crate) fn new(target: &dyn fmt::Display, rejected: Rejected<M>) -> Self {
        let Rejected { error, contents } = rejected;
        Self(Box::new(SendErrorInner {
            target: target.to_string(),
            error,
            contents: Lock::new(contents),
        }))
    }

    /// Returns why the message was rejected.
    pub fn kind(&self) -> ErrorKind {
        self.0.error.kind
    }

    /// Always returns false, because a rejected message reached no handler.
    pub fn maybe_delivered(&self) -> bool {
        false
    }

    /// Returns the message, unless a [mapped](crate::ActorRef::map) ref has converted it.
    pub fn into_message(self) -> Option<M> {
        match self.0.contents.into_inner() {
            RejectedMessage::Intact(envelope) => Some(envelope.message),
            RejectedMessage::Converted(_) => None,
        }
    }
}

impl<M> fmt::Display for SendError<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot send to {}: {}", self.0.target, self.0.error)
    }
}

impl<M> fmt::Debug for SendError<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let SendErrorInner { target, error, .. } = &*self.0;
        f.debug_struct("SendError").field("target", target).field("error", error).finish()
    }
}

impl<M> std::error::Error for SendError<M> {}
