//! The limits that are the same on every node.

use super::error::{TopicError, TopicErrorKind};

/// The longest name of a topic, of someone who is present or of a service key, in bytes.
pub(super) const MAX_NAME: usize = 1024;
/// The largest encoded message of a topic, in bytes.
pub(super) const MAX_MESSAGE: usize = 4 << 20;
/// The largest encoded details of a presence, in bytes.
pub(super) const MAX_DETAILS: usize = 16 << 10;

/// Checks the length of `name`. `what` says in the error what it is the name of.
pub(super) fn check_name(what: &str, name: &str) -> Result<(), TopicError> {
    if (1..=MAX_NAME).contains(&name.len()) {
        return Ok(());
    }
    let why = format!("the name of {what} must have 1 to {MAX_NAME} bytes, not {}", name.len());
    Err(TopicError::new(TopicErrorKind::InvalidName, why))
}
