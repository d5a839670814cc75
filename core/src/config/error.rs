//! The error for an invalid config.

use std::fmt;

/// A config could not be read, or holds something that is not allowed.
///
/// The message has a line for each mistake, which names the file, the line or key, and what would
/// be allowed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConfigError {
    pub(super) mistakes: Vec<Mistake>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Mistake {
    pub(super) message: String,
    /// The key that the user wrote, if the mistake is in one key.
    pub(super) key: Option<Vec<String>>,
}

impl ConfigError {
    pub(crate) fn new(origin: impl fmt::Display, problem: impl fmt::Display) -> Self {
        Self { mistakes: vec![Mistake { message: format!("{origin}: {problem}"), key: None }] }
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines: Vec<_> = self.mistakes.iter().map(|mistake| mistake.message.as_str()).collect();
        f.write_str(&lines.join("\n"))
    }
}

impl std::error::Error for ConfigError {}
