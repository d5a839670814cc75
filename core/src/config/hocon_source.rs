//! HOCON, as a tree of the `config` crate.

use config::{Map, Value, ValueKind};
use hocon::{HoconError, HoconValue, ParseOptions};

use super::ConfigError;
use super::syntax_check::{Origins, SourceFile, SyntaxCheck};

/// The parser recurses once for each link in a chain of substitutions.
const PARSER_STACK: usize = 64 << 20;

/// Parses and resolves `file`. Scalars stay text, so that `007` is not read as `7`.
pub(super) fn parse(file: SourceFile<'_>) -> Result<Map<String, Value>, ConfigError> {
    if !["$", "+=", "include"].iter().any(|sign| file.text.contains(sign)) {
        return parse_here(file);
    }
    std::thread::scope(|scope| {
        let parser = std::thread::Builder::new().stack_size(PARSER_STACK);
        let parser = parser.spawn_scoped(scope, || parse_here(file));
        let parser = parser.map_err(|error| ConfigError::new(file.name, error))?;
        parser.join().unwrap_or_else(|_| Err(ConfigError::new(file.name, "cannot be parsed")))
    })
}

fn parse_here(file: SourceFile<'_>) -> Result<Map<String, Value>, ConfigError> {
    let mut check = SyntaxCheck::default();
    check.check(file, &[])?;
    check.expansion.check()?;
    let options = ParseOptions::defaults().with_base_dir(file.folder.to_owned());
    let parsed = hocon::parse_string_with_options(file.text, options).map_err(|error| {
        let at = |line, problem| ConfigError::new(format!("{}:{line}", file.name), problem);
        match error {
            HoconError::Parse(error) => at(error.line, error.message),
            HoconError::Resolve(error) => match check.substitution_at(error.line, error.col) {
                Some(place) => ConfigError::new(place, error.message),
                None => at(error.line, error.message),
            },
            other => ConfigError::new(file.name, other),
        }
    })?;
    let place = file.name.to_owned();
    let entry = |key: &str| {
        let quoted = format!("\"{}\"", key.replace('\\', "\\\\").replace('"', "\\\""));
        let unreadable = || ConfigError::new(file.name, format!("cannot read the key {key:?}"));
        let value = parsed.get(&quoted).ok_or_else(unreadable)?;
        Ok((key.to_owned(), convert(value, &[key.to_owned()], &check.origins, &place)))
    };
    parsed.keys().into_iter().map(entry).collect()
}

fn convert(value: &HoconValue, key: &[String], places: &Origins, outer: &String) -> Value {
    let place = places.get(key).unwrap_or(outer);
    let kind = match value {
        HoconValue::Object(fields) => ValueKind::Table(
            (fields.iter())
                .map(|(name, field)| {
                    let key = [key, std::slice::from_ref(name)].concat();
                    (name.clone(), convert(field, &key, places, place))
                })
                .collect(),
        ),
        HoconValue::Array(items) => {
            ValueKind::Array(items.iter().map(|item| convert(item, key, places, place)).collect())
        }
        HoconValue::Scalar(scalar) if !value.is_null() => ValueKind::String(scalar.raw.clone()),
        _ => ValueKind::Nil,
    };
    Value::new(Some(place), kind)
}

/// Reads `text` with one of HOCON's rules for units.
pub(super) fn with_units<T>(
    text: &str,
    read: fn(&hocon::Config, &str) -> Result<T, hocon::ConfigError>,
) -> Option<T> {
    let value = HoconValue::Scalar(hocon::ScalarValue::string(text.to_owned()));
    read(&hocon::Config::new([("value".to_owned(), value)].into_iter().collect()), "value").ok()
}
