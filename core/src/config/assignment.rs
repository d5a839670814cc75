//! Reading `KEY=VALUE` as people type it on a command line.
//!
//! HOCON needs quotes around an address, a URL or a password, but a shell removes the quotes that a
//! user types. Without them, HOCON would read a comma as the start of another setting, and `//` or
//! `#` as the start of a comment.

use super::lists::split_list;
use super::outside_values;

/// Returns `assignment` as HOCON, with the quotes that its value needs. Anything other than a single
/// setting with a plain value is returned unchanged.
pub(super) fn to_hocon(assignment: &str) -> String {
    with_quotes(assignment.trim()).unwrap_or_else(|| assignment.to_owned())
}

fn with_quotes(assignment: &str) -> Option<String> {
    let (key, value) = assignment.split_once('=')?;
    let value = value.trim().trim_end_matches(',');
    if key.contains(['{', '\n', ':', ',', '#']) || !is_plain(value) {
        return None;
    }
    let is_list = value.starts_with('[') && value.ends_with(']');
    let items = split_list(value).into_iter().map(quoted);
    if key.ends_with('+') && !value.contains('{') {
        Some(items.map(|item| format!("{key}= {item}")).collect::<Vec<_>>().join(", "))
    } else if !is_list {
        Some(format!("{key}= {}", quoted(value)))
    } else if value.contains([':', '\'']) && !value.contains('{') {
        Some(format!("{key}= [{}]", items.collect::<Vec<_>>().join(", ")))
    } else {
        None
    }
}

/// Returns whether `value` has no quotes, substitution, block, comment or further setting.
fn is_plain(value: &str) -> bool {
    let has_syntax = ["\"", "${", "\n", " #", " //", " {"].iter().any(|it| value.contains(it));
    if value.is_empty() || value.starts_with('{') || has_syntax {
        return false;
    }
    let mut parts = value.split(',');
    let is_address = parts.next().is_some_and(|first| first.contains(':'));
    !parts.any(|part| {
        let after_key = part.trim_start().trim_start_matches(is_simple).trim_start();
        after_key.starts_with(['=', '{'])
            || after_key.starts_with("+=")
            || after_key.starts_with(if is_address { ": " } else { ":" })
    })
}

/// A number, a boolean and `null` get no quotes, so that they keep their meaning.
fn quoted(text: &str) -> String {
    if text.chars().all(is_simple) && !text.contains("//") {
        text.to_owned()
    } else {
        outside_values::quoted(text)
    }
}

fn is_simple(character: char) -> bool {
    character.is_alphanumeric() || "-_./".contains(character)
}
