//! A message that was not accepted, and the error in which its sender gets it back.

use std::fmt;

use super::Envelope;
use crate::error::{DeliveryError, ErrorKind};
use crate::sync::Lock;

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
