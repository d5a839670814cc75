//! Supplying the values that a file's substitutions need, and that the file does not define.
//!
//! They come from earlier layers, or stand in for what the JVM has: system properties and Akka's
//! `reference.conf`. They are written in front of the file's own settings, as HOCON text.

use std::collections::BTreeMap;
use std::env;
use std::path::MAIN_SEPARATOR_STR;

use config::{Value, ValueKind};

use super::ConfigError;
use super::lists::items_of;
use super::syntax_check::{KeyUse, Shape, SyntaxCheck};
use super::table::{ConfigTable, ROOT_NAMES, find_under_any_root};

/// The roots whose defaults only the JVM's libraries have.
const JVM_ROOTS: [&str; 3] = ["akka", "pekko", "play"];

/// The values by their keys.
pub(super) type OutsideValues = BTreeMap<Vec<String>, Value>;

/// Returns the values for the substitutions that `check` has found.
pub(super) fn outside_values(
    check: &mut SyntaxCheck,
    earlier: &ConfigTable,
    defaults: &ConfigTable,
) -> Result<OutsideValues, ConfigError> {
    let mut values = OutsideValues::new();
    for key_use @ KeyUse { key, origin, is_optional, shape } in &check.key_uses {
        check_root_name(key_use, check)?;
        if (1..key.len()).any(|length| check.copies.contains(&key[..length])) {
            continue;
        }
        let is_written = check.origins.contains_key(key);
        let is_from_jvm = key.len() > 1 && JVM_ROOTS.contains(&key[0].as_str());
        let value = if let Some(value) = find_under_any_root(earlier, key) {
            // A list in a variable or a flag is one text.
            let items = items_of(value).filter(|_| *shape == Shape::List);
            items.map_or_else(|| value.clone(), Value::from)
        } else if let Some(default) = find_under_any_root(defaults, key) {
            copy_of_default(key, default)
        } else if let Some(property) = system_property(&key.join(".")) {
            property.into()
        } else if is_from_jvm && *shape == Shape::List {
            ValueKind::Array(Vec::new()).into()
        } else if is_from_jvm && !is_written && !is_optional {
            let name = key.join(".");
            let problem = "has no counterpart in Airside, so it is read as empty";
            check.warnings.push(format!("{origin}: ${{{}}} {problem}", name.escape_debug()));
            if *shape == Shape::Text { "".into() } else { ConfigTable::new().into() }
        } else {
            continue;
        };
        values.entry(key.clone()).or_insert(value);
    }
    Ok(values)
}

/// Refuses to read a key that the file has set under another name of the root. HOCON would not see
/// that setting.
fn check_root_name(key_use: &KeyUse, check: &SyntaxCheck) -> Result<(), ConfigError> {
    let Some((root, rest)) = key_use.key.split_first() else { return Ok(()) };
    if rest.is_empty() || !ROOT_NAMES.contains(&root.as_str()) {
        return Ok(());
    }
    for other in ROOT_NAMES.into_iter().filter(|other| other != root) {
        let same_key = [&[other.to_owned()], rest].concat();
        // A file for both Akka and Pekko may copy the settings of one to the other.
        let is_copy = key_use.shape != Shape::List && check.origins.contains_key(&key_use.key);
        if let Some(origin) = check.origins.get(&same_key).filter(|_| !is_copy) {
            let key = rest.join(".");
            let problem =
                format!("{key:?} is set under {other:?} at {origin}; use that root here too");
            return Err(ConfigError::new(&key_use.origin, problem));
        }
    }
    Ok(())
}

/// Returns what the JVM's system property `name` would be.
fn system_property(name: &str) -> Option<String> {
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
/// A copied default would count as a setting that the user wrote. Blocks inherit the defaults anyway,
/// so only what makes a block a dispatcher or a mailbox is copied.
fn copy_of_default(key: &[String], default: &Value) -> Value {
    let ValueKind::Table(block) = &default.kind else { return default.clone() };
    let mut copy = block.clone();
    match key.last().map(String::as_str) {
        Some("default-blocking-io-dispatcher") => {}
        Some("default-dispatcher") => copy.retain(|name, _| name == "type"),
        Some("default-mailbox") => copy.retain(|name, _| name == "mailbox-type"),
        _ => copy.clear(),
    }
    copy.into()
}

/// Returns `text` with `values` as its first settings. The lines keep their numbers.
pub(super) fn with_values(text: &str, values: &OutsideValues) -> String {
    let mut settings = String::new();
    for (key, value) in values {
        let path: Vec<_> = key.iter().map(|segment| quoted(segment)).collect();
        settings += &format!("{} = {}, ", path.join("."), to_hocon(value));
    }
    let text = text.trim_start_matches('\u{feff}');
    let is_blank = |line: &&str| {
        let line = line.trim();
        line.is_empty() || line.starts_with('#') || line.starts_with("//")
    };
    let start: usize = text.split_inclusive('\n').take_while(is_blank).map(str::len).sum();
    let (comments, rest) = text.split_at(start);
    match rest.trim_start().strip_prefix('{') {
        Some(inside_braces) => format!("{comments}{{{settings}{inside_braces}"),
        None => format!("{settings}{text}"),
    }
}

fn to_hocon(value: &Value) -> String {
    match &value.kind {
        ValueKind::Table(table) => {
            let fields =
                table.iter().map(|(key, it)| format!("{} = {}", quoted(key), to_hocon(it)));
            format!("{{{}}}", fields.collect::<Vec<_>>().join(", "))
        }
        ValueKind::Array(items) => {
            format!("[{}]", items.iter().map(to_hocon).collect::<Vec<_>>().join(", "))
        }
        ValueKind::Nil => "null".to_owned(),
        ValueKind::String(text) => quoted(text),
        _ => value.to_string(),
    }
}

pub(super) fn quoted(text: &str) -> String {
    let mut quoted = String::from('"');
    for character in text.chars() {
        if character.is_control() || character == '"' || character == '\\' {
            quoted += &format!("\\u{:04x}", u32::from(character));
        } else {
            quoted.push(character);
        }
    }
    quoted + "\""
}
