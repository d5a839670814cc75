//! The values that a substitution can use although the file does not define them. On the JVM they
//! come from system properties and from Akka's `reference.conf`.

use std::env;
use std::path::MAIN_SEPARATOR_STR;

use config::{Value, ValueKind};

use super::table::ConfigTable;

/// The keys of an actor system, with their defaults.
pub(crate) const REFERENCE: &str = include_str!("../reference.conf");

/// Returns what the JVM's system property `name` would be.
pub(super) fn system_property(name: &str) -> Option<String> {
    let path = match name {
        "user.home" => env::home_dir()?,
        "user.dir" => env::current_dir().ok()?,
        "java.io.tmpdir" => env::temp_dir(),
        "user.name" => return env::var("USER").or_else(|_| env::var("USERNAME")).ok(),
        "file.separator" => return Some(MAIN_SEPARATOR_STR.to_owned()),
        _ => return None,
    };
    Some(path.display().to_string())
}

/// Returns what a substitution of the default at `key` stands for.
///
/// Every dispatcher and mailbox inherits from the default one anyway. So only its type is copied,
/// and the other defaults do not count as settings that the user wrote.
pub(super) fn copy_of_default(key: &[String], default: &Value) -> Value {
    let type_key = match key.last().map(String::as_str) {
        Some("default-dispatcher") => "type",
        Some("default-mailbox") => "mailbox-type",
        _ => return default.clone(),
    };
    let ValueKind::Table(block) = &default.kind else { return default.clone() };
    let only_type = block.iter().filter(|(name, _)| *name == type_key);
    only_type.map(|(name, value)| (name.clone(), value.clone())).collect::<ConfigTable>().into()
}
