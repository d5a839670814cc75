//! Why an actor or router could not be created.

use std::fmt;

/// The class of a [`SpawnError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SpawnErrorKind {
    /// The name is empty, too long, or contains `/`.
    InvalidName,
    /// A sibling with this name has not stopped yet.
    NameTaken,
    /// The parent or the system is stopping.
    Stopping,
    /// The config or the props name something that is missing, or that does not fit.
    Config,
}

/// Why an actor or router could not be created.
#[derive(Clone, Debug, thiserror::Error)]
#[error("cannot spawn {path:?}: {reason}")]
pub struct SpawnError {
    kind: SpawnErrorKind,
    path: String,
    reason: String,
}

impl SpawnError {
    pub(crate) fn new(kind: SpawnErrorKind, path: &str, reason: impl fmt::Display) -> Self {
        Self { kind, path: path.to_owned(), reason: reason.to_string() }
    }

    pub(crate) fn config(path: &str, reason: impl fmt::Display) -> Self {
        Self::new(SpawnErrorKind::Config, path, reason)
    }

    /// Returns the class of the error.
    pub fn kind(&self) -> SpawnErrorKind {
        self.kind
    }
}
