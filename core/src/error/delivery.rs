//! Why a message or its reply did not arrive.

use std::fmt;
use std::sync::Arc;

/// Why a send or an ask failed, or why a message became a dead letter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The mailbox is full, or the link has no credit left for this target.
    Full,
    /// The target has stopped, or is stopping.
    Stopped,
    /// The router has no routees.
    NoRoutees,
    /// The routing rule picked no routee, or the router cannot do what was asked.
    Unroutable,
    /// The target's node cannot be reached.
    Unreachable,
    /// The encoded message or reply is over a node's size limit.
    TooLarge,
    /// The message or reply could not be encoded.
    Encode,
    /// The message or reply could not be decoded as the receiver's type.
    Decode,
    /// The handler returned an error or panicked.
    Failed,
    /// The handler dropped its [`ReplyTo`](crate::ReplyTo) without answering.
    ReplyDropped,
    /// The deadline passed.
    Timeout,
    /// A handler asked its own actor, which could never answer.
    SelfAsk,
    /// Nothing is at that path, or it takes another message type.
    NotFound,
    /// A newer node gave a reason that this release does not know.
    Unknown,
    /// A durable entity has already applied a request with this key, and has no reply to repeat.
    AlreadyApplied,
    /// A durable entity has already applied a different request with this key.
    KeyReused,
    /// A durable entity could not be loaded, or its commit was not confirmed.
    Storage,
}

impl fmt::Display for ErrorKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Full => "the target has no room",
            Self::Stopped => "the target stopped",
            Self::NoRoutees => "the router has no routees",
            Self::Unroutable => "the router cannot route this",
            Self::Unreachable => "the target's node is unreachable",
            Self::TooLarge => "too large",
            Self::Encode => "could not encode",
            Self::Decode => "could not decode",
            Self::Failed => "the handler failed",
            Self::ReplyDropped => "the handler dropped the reply",
            Self::Timeout => "timed out",
            Self::SelfAsk => "an actor cannot ask itself",
            Self::NotFound => "not found",
            Self::Unknown => "the peer gave an unknown reason",
            Self::AlreadyApplied => "the request was already applied",
            Self::KeyReused => "the key was already used for a different request",
            Self::Storage => "storage failed",
        })
    }
}

/// Why a message or its reply did not arrive, and whether a handler may have seen the request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeliveryError {
    /// The reason.
    pub kind: ErrorKind,
    /// False only if it is certain that no handler saw the request.
    pub maybe_delivered: bool,
    /// Further details, such as a panic message, sizes or a decoder's error.
    pub detail: Option<Arc<str>>,
}

impl DeliveryError {
    /// Creates an error that occurred before any handler saw the request.
    pub fn before_delivery(kind: ErrorKind) -> Self {
        Self { kind, maybe_delivered: false, detail: None }
    }

    /// Creates an error that occurred when a handler may have seen the request.
    pub fn after_delivery(kind: ErrorKind) -> Self {
        Self { kind, maybe_delivered: true, detail: None }
    }

    /// Sets the details.
    pub fn because(self, detail: impl fmt::Display) -> Self {
        Self { detail: Some(detail.to_string().into()), ..self }
    }

    /// Marks the request as maybe delivered if `delivered` is true.
    pub fn or_delivered(self, delivered: bool) -> Self {
        Self { maybe_delivered: self.maybe_delivered || delivered, ..self }
    }

    /// Combines the errors of two copies of one request.
    ///
    /// The later error wins, unless it is `ReplyDropped`. That kind says the least, because a
    /// handler that forwards a clone of its `ReplyTo` drops the original.
    pub fn merge(self, earlier: Option<Self>) -> Self {
        match earlier {
            Some(earlier) if self.kind == ErrorKind::ReplyDropped => earlier.or_delivered(true),
            Some(earlier) => self.or_delivered(earlier.maybe_delivered),
            None => self,
        }
    }
}

impl fmt::Display for DeliveryError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.detail {
            Some(detail) => write!(f, "{}: {detail}", self.kind),
            None => self.kind.fmt(f),
        }
    }
}

/// Why a request got no answer.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}", .0.text)]
pub struct AskError(Box<AskErrorInner>);

/// The contents of an [`AskError`], which are boxed to keep a `Result` small.
#[derive(Clone, Debug)]
struct AskErrorInner {
    text: String,
    error: DeliveryError,
}

impl AskError {
    /// Returns why the request got no answer.
    pub fn kind(&self) -> ErrorKind {
        self.0.error.kind
    }

    /// Returns false if it is certain that no handler saw the request, so that a retry cannot
    /// repeat work.
    pub fn maybe_delivered(&self) -> bool {
        self.0.error.maybe_delivered
    }

    /// Returns the same error with the text "cannot `attempt`: reason".
    pub(crate) fn in_attempt_to(self, attempt: impl fmt::Display) -> Self {
        let error = self.0.error;
        let text = match (error.kind, &error.detail) {
            (ErrorKind::Unroutable, Some(why)) => format!("cannot {attempt}: {why}"),
            _ => format!("cannot {attempt}: {error}"),
        };
        Self(Box::new(AskErrorInner { text, error }))
    }
}

impl DeliveryError {
    /// Turns this into the error of a failed `attempt`, such as "resize /pool".
    pub fn attempting(self, attempt: impl fmt::Display) -> AskError {
        self.asking("").in_attempt_to(attempt)
    }

    /// Turns this into the error of a failed request to `target`.
    pub fn asking(self, target: impl fmt::Display) -> AskError {
        let text = format!("no answer from {target}: {self}");
        AskError(Box::new(AskErrorInner { text, error: self }))
    }
}
