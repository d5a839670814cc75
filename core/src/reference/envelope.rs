//! A message on its way, and what comes of handing it over.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::current_actor;
use crate::error::{DeliveryError, ErrorKind};
use crate::observe::{Trace, TraceContext};
use crate::sync::Lock;

/// A message with what travels beside it.
#[derive(Clone)]
pub struct Envelope<M> {
    /// The message.
    pub message: M,
    /// The token of the ask that this envelope was made for, or 0. Only that ask can be told
    /// "not delivered": any other reply in the message has been through a handler.
    pub ask: usize,
    /// Set on messages that are traced, or that came from another node.
    pub metadata: Option<Arc<Metadata>>,
}

/// What a message holds until its actor takes it.
pub struct Metadata {
    /// Dropping this returns the credit of a sender on another node.
    credit: Option<Box<dyn Any + Send + Sync>>,
    pub(crate) trace: Option<Trace>,
}

impl Metadata {
    /// That of messages from another node.
    pub fn from_node(credit: impl Any + Send + Sync) -> Arc<Self> {
        Arc::new(Self { credit: Some(Box::new(credit)), trace: None })
    }

    /// This one, for a message that came with the trace context `bytes`.
    pub fn with_trace(self: Arc<Self>, bytes: &[u8]) -> Arc<Self> {
        let Some(context) = TraceContext::from_bytes(bytes).filter(|_| Trace::is_on()) else {
            return self;
        };
        let trace = Some(Trace::entering(context, tracing::Span::none()));
        Arc::new(Self { credit: Some(Box::new(self)), trace })
    }

    #[cold]
    fn traced() -> Arc<Self> {
        Arc::new(Self { credit: None, trace: Some(Trace::here()) })
    }
}

impl<M> Envelope<M> {
    /// An envelope for a plain tell.
    #[inline]
    pub fn new(message: M) -> Self {
        Self { message, ask: 0, metadata: Trace::is_on().then(Metadata::traced) }
    }

    pub(crate) fn is_from_another_node(&self) -> bool {
        self.metadata.as_ref().is_some_and(|metadata| metadata.credit.is_some())
    }

    /// Its trace context, as it goes to another node.
    #[inline]
    pub(crate) fn trace_bytes(&self) -> Option<Vec<u8>> {
        Some(self.metadata.as_ref()?.trace.as_ref()?.context.to_bytes())
    }

    pub(crate) fn map<N>(self, convert: impl FnOnce(M) -> N) -> Envelope<N> {
        Envelope { message: convert(self.message), ask: self.ask, metadata: self.metadata }
    }

    /// Drops the message, and ends the asks in it with `fault`.
    pub fn discard(self, error: &DeliveryError) {
        current_actor::discard(self.message, self.ask, error);
    }
}

impl<M: Send + 'static> Envelope<M> {
    /// Refuses this envelope for `fault`.
    #[cold]
    pub fn reject(self, error: DeliveryError) -> Box<Rejected<M>> {
        Box::new(Rejected { error, contents: RejectedMessage::Intact(self) })
    }
}

/// An envelope that was not accepted.
pub struct Rejected<M> {
    /// Why not.
    pub error: DeliveryError,
    contents: RejectedMessage<M>,
}

enum RejectedMessage<M> {
    Intact(Envelope<M>),
    /// A mapped ref has turned the message into another type. It is kept so that its replies
    /// end with the right reason.
    Converted(Envelope<Box<dyn Send>>),
}

impl<M: Send + 'static> Rejected<M> {
    pub(crate) fn converted<N>(self) -> Box<Rejected<N>> {
        let envelope = match self.contents {
            RejectedMessage::Intact(envelope) => envelope.map(|message| Box::new(message) as _),
            RejectedMessage::Converted(envelope) => envelope,
        };
        Box::new(Rejected { error: self.error, contents: RejectedMessage::Converted(envelope) })
    }

    /// The envelope, if the target is gone and another could take it.
    pub fn reroute(self: Box<Self>) -> Result<Envelope<M>, Box<Self>> {
        let gone = matches!(self.error.kind, ErrorKind::Stopped | ErrorKind::Unreachable);
        self.recover_if(gone)
    }

    /// The envelope, if there was only no room for it.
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

    /// Drops the message, ends the asks in it, and returns the reason.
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

/// The start of a send that may wait for room. Only the waiting allocates.
pub enum SendProgress<'a, M> {
    /// It did not have to wait.
    Done(SendResult<M>),
    /// It waits for room.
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

/// A message was refused. It was not delivered, and is no dead letter.
pub struct SendError<M>(Box<SendErrorInner<M>>);

struct SendErrorInner<M> {
    target: String,
    error: DeliveryError,
    /// Under a lock only to be `Sync` whatever `M` is.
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

    /// The reason.
    pub fn kind(&self) -> ErrorKind {
        self.0.error.kind
    }

    /// Always false: a refused message reached no handler.
    pub fn maybe_delivered(&self) -> bool {
        false
    }

    /// The message, unless a [mapped](crate::ActorRef::map) ref had converted it.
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
        f.debug_struct("SendError").field("target", target).field("fault", error).finish()
    }
}

impl<M> std::error::Error for SendError<M> {}
