//! The error of topics, presence and discovery.

/// Why an operation on a topic, a presence or a service key has failed.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct TopicError {
    kind: TopicErrorKind,
    message: String,
}

/// The kind of a [`TopicError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TopicErrorKind {
    /// A name is empty, or longer than 1,024 bytes.
    InvalidName,
    /// The name is in use with another type.
    WrongType,
    /// A value cannot be encoded, or holds a `ReplyTo`.
    Encode,
    /// The details of a presence cannot be decoded.
    Decode,
    /// A message is larger than 4 MiB, or the details of a presence are larger than 16 KiB.
    TooLarge,
    /// The actor that was to be subscribed or registered is not an actor of this node.
    NotLocal,
    /// The node has as many subscriptions, or as many presences and registrations, as its config
    /// allows.
    LimitReached,
    /// The node has stopped.
    Stopped,
}

impl TopicError {
    /// Returns the kind of the error.
    pub fn kind(&self) -> TopicErrorKind {
        self.kind
    }

    pub(super) fn new(kind: TopicErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    pub(super) fn stopped() -> Self {
        Self::new(TopicErrorKind::Stopped, "the node has stopped")
    }

    /// `what` is a topic, a presence or a service key.
    pub(super) fn wrong_type(what: &str, name: &str, in_use: &str, offered: &str) -> Self {
        let message = if in_use == offered {
            format!("the {what} {name:?} is in use with another Rust type that is named {in_use:?}")
        } else {
            format!("the {what} {name:?} is in use with the type {in_use:?}, not {offered:?}")
        };
        Self::new(TopicErrorKind::WrongType, message)
    }

    /// `key` is the limit's key in the `airside.cluster.topics` block.
    pub(super) fn limit_reached(what: &str, limit: usize, key: &str) -> Self {
        let message = format!("the node already has {limit} {what} (airside.cluster.topics.{key})");
        Self::new(TopicErrorKind::LimitReached, message)
    }
}
