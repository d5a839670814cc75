//! The limits on what a handler may store. docs/durable.md states them.

use std::time::Duration;

use airside_cluster::MAX_ID;

/// The largest encoded state or view.
pub(crate) const MAX_STATE: usize = 4 << 20;
/// The largest encoded message, reminder or event. A larger reply is not kept for a repeated ask.
pub(crate) const MAX_VALUE: usize = 1 << 20;
pub(crate) const MAX_REMINDER_NAME: usize = 255;
/// The longest delay or period of a reminder.
pub(crate) const MAX_DELAY: Duration = Duration::from_secs(100 * 365 * 24 * 3600);
/// The most messages, reminders and events of one handler, and their size together.
pub(crate) const MAX_HANDLER_ROWS: usize = 10_000;
pub(crate) const MAX_HANDLER_BYTES: usize = 16 << 20;
const MAX_TYPE_NAME: usize = 128;

pub(crate) fn check_id(id: &str) -> Result<(), String> {
    if id.len() > MAX_ID {
        return Err(format!("an id has at most {MAX_ID} bytes, and this one has {}", id.len()));
    }
    Ok(())
}

/// A name is part of a message's key, and a text column in PostgreSQL.
pub(crate) fn check_type_name(name: &str) -> Result<(), String> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    if (1..=MAX_TYPE_NAME).contains(&name.len()) && name.bytes().all(is_allowed) {
        return Ok(());
    }
    Err(format!(
        "the NAME of a durable type or projection has 1 to {MAX_TYPE_NAME} letters, digits, dots, \
         dashes and underscores, which {name:?} does not"
    ))
}
