//! Parsing HOCON into the value tree of the `config` crate.

use std::collections::BTreeSet;

use config::{Map, Value, ValueKind};
use hocon::{HoconError, HoconValue, ParseOptions, ScalarType, ScalarValue};

use super::ConfigError;
use super::outside_values::{outside_values, with_values};
use super::syntax_check::{Origins, SourceFile, SyntaxCheck};
use super::table::{ConfigTable, remove};

/// The keys of an actor system, with their defaults.
pub(crate) const REFERENCE: &str = include_str!("../reference.conf");
/// The file name in the origin of a default value.
pub(super) const DEFAULTS: &str = "(default)";

/// The stack size of the parser thread. The parser recurses once for each link in a chain of
/// substitutions.
const PARSER_STACK: usize = 64 << 20;

pub(super) struct ParsedFile {
    pub(super) table: ConfigTable,
    /// The dotted names that the substitutions refer to.
    pub(super) substituted: BTreeSet<String>,
    pub(super) warnings: Vec<String>,
}

/// Parses the text of a `reference.conf`.
pub(super) fn parse_defaults(text: &str) -> Result<ConfigTable, ConfigError> {
    Ok(parse(SourceFile::of_text(DEFAULTS, text), &ConfigTable::new())?.table)
}

/// Parses and resolves `file`. Its substitutions can also use the values in `earlier`.
pub(super) fn parse(
    file: SourceFile<'_>,
    earlier: &ConfigTable,
) -> Result<ParsedFile, ConfigError> {
    // Only substitutions need the large stack. `+=` is one, and an included file may have some.
    let may_substitute = ["$", "+=", "include"].iter().any(|marker| file.text.contains(marker));
    if !may_substitute {
        return parse_on_this_thread(file, earlier);
    }
    std::thread::scope(|scope| {
        let parser = std::thread::Builder::new().stack_size(PARSER_STACK);
        let parser = parser.spawn_scoped(scope, || parse_on_this_thread(file, earlier));
        let parser = parser.map_err(|error| ConfigError::new(file.name, error))?;
        parser.join().unwrap_or_else(|_| Err(ConfigError::new(file.name, "cannot be parsed")))
    })
}

fn parse_on_this_thread(
    file: SourceFile<'_>,
    earlier: &ConfigTable,
) -> Result<ParsedFile, ConfigError> {
    let text = without_class_path(file.text);
    let file = SourceFile { text: &text, ..file };
    let mut check = SyntaxCheck::default();
    check.check(file, &[])?;
    check.expansion.check()?;
    let defaults =
        if check.key_uses.is_empty() { ConfigTable::new() } else { parse_defaults(REFERENCE)? };
    let supplied = outside_values(&mut check, earlier, &defaults)?;
    let options = ParseOptions::defaults().with_base_dir(file.folder.to_owned());
    let parsed = hocon::parse_string_with_options(&with_values(&text, &supplied), options)
        .map_err(|error| to_config_error(error, file, &check))?;
    let file_origin = file.name.to_owned();
    let mut table = Map::new();
    for key in parsed.keys() {
        // `get` takes a path, so a key that contains a dot must be quoted.
        let quoted = format!("\"{}\"", key.replace('\\', "\\\\").replace('"', "\\\""));
        let Some(value) = parsed.get(&quoted) else {
            return Err(ConfigError::new(file.name, format!("cannot read the key {key:?}")));
        };
        let value = convert(value, &[key.to_owned()], &check.origins, &file_origin);
        table.insert(key.to_owned(), value);
    }
    // The supplied values were only there to be substituted.
    for key in supplied.keys() {
        let mut prefixes = (1..=key.len()).map(|length| &key[..length]);
        if let Some(unwritten) = prefixes.find(|prefix| !check.origins.contains_key(*prefix)) {
            remove(&mut table, unwritten);
        }
    }
    let substituted = check.key_uses.iter().map(|key_use| key_use.key.join(".")).collect();
    Ok(ParsedFile { table, substituted, warnings: check.warnings })
}

/// Turns `include classpath("a")` into `include "a"`. The files on a class path lie beside each other.
fn without_class_path(text: &str) -> String {
    let plain = |line: &str| {
        if line.trim_start().starts_with("include") && line.contains("classpath(\"") {
            line.replacen("classpath(\"", "\"", 1).replacen("\")", "\"", 1)
        } else {
            line.to_owned()
        }
    };
    text.split_inclusive('\n').map(plain).collect()
}

/// Adds the file and line to an error of the parser.
fn to_config_error(error: HoconError, file: SourceFile<'_>, check: &SyntaxCheck) -> ConfigError {
    match error {
        HoconError::Parse(error) => file.error(error.line, error.message),
        HoconError::Resolve(error) => {
            // A skipped include may be the cause.
            let problem = [&[error.message], &check.warnings[..]].concat().join("\n");
            match check.substitution_at(error.line, error.col) {
                Some(origin) => ConfigError::new(origin, problem),
                None => file.error(error.line, problem),
            }
        }
        other => ConfigError::new(file.name, other),
    }
}

/// Converts the HOCON `value` at `key`. A key that is not in `origins` gets `parent_origin`.
fn convert(value: &HoconValue, key: &[String], origins: &Origins, parent_origin: &String) -> Value {
    let origin = origins.get(key).unwrap_or(parent_origin);
    let kind = match value {
        HoconValue::Object(fields) => {
            let mut table = Map::new();
            for (name, field) in fields {
                let field_key = [key, std::slice::from_ref(name)].concat();
                table.insert(name.clone(), convert(field, &field_key, origins, origin));
            }
            ValueKind::Table(table)
        }
        HoconValue::Array(items) => {
            ValueKind::Array(items.iter().map(|item| convert(item, key, origins, origin)).collect())
        }
        HoconValue::Scalar(scalar) if !value.is_null() => convert_scalar(scalar),
        _ => ValueKind::Nil,
    };
    Value::new(Some(origin), kind)
}

/// A number stays text unless it can be turned back into the same text, so that `007` is not `7`.
fn convert_scalar(scalar: &ScalarValue) -> ValueKind {
    let raw = &scalar.raw;
    let typed = match scalar.value_type {
        ScalarType::Number => {
            raw.parse().map(ValueKind::I64).ok().or(raw.parse().map(ValueKind::Float).ok())
        }
        ScalarType::Boolean => raw.parse().map(ValueKind::Boolean).ok(),
        _ => None,
    };
    typed.filter(|typed| typed.to_string() == *raw).unwrap_or_else(|| raw.as_str().into())
}

/// Parses `text` with one of the HOCON getters, such as the getter for durations or for sizes.
pub(super) fn with_units<T>(
    text: &str,
    getter: fn(&hocon::Config, &str) -> Result<T, hocon::ConfigError>,
) -> Option<T> {
    let value = HoconValue::Scalar(ScalarValue::string(text.to_owned()));
    // The getters work only on a config, so this builds a config with a single key.
    let config = hocon::Config::new([("value".to_owned(), value)].into_iter().collect());
    getter(&config, "value").ok()
}
