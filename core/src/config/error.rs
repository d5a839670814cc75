//! The error for an invalid config.

use std::fmt;

/// A config could not be read, or holds something that is not allowed.
///
/// The message names the file, the line or key, and what would be allowed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{origin}: {problem}")]
pub struct ConfigError {
    origin: String,
    problem: String,
}

impl ConfigError {
    pub(crate) fn new(origin: impl fmt::Display, problem: impl fmt::Display) -> Self {
        Self { origin: origin.to_string(), problem: problem.to_string() }
    }
}
