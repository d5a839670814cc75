//! Parsing HOCON into the value tree of the `config` crate.

use config::{Map, Value, ValueKind};
use hocon::{HoconError, HoconValue, ParseOptions};

use super::ConfigError;
use super::syntax_check::{Origins, SourceFile, SyntaxCheck};

/// The stack size of the parser thread. The parser recurses once for each link in a chain of
/// substitutions.
const PARSER_STACK: usize = 64 << 20;

/// Parses and resolves `file`. Scalars stay text, so that `007` is not read as `7`.
pub(super) fn parse(file: SourceFile<'_>) -> Result<Map<String, Value>, ConfigError> {
    // Only substitutions need the large stack. `+=` is one, and an included file may have some.
    let may_substitute = ["$", "+=", "include"].iter().any(|marker| file.text.contains(marker));
    if !may_substitute {
        return parse_on_this_thread(file);
    }
    std::thread::scope(|scope| {
        let parser = std::thread::Builder::new().stack_size(PARSER_STACK);
        let parser = parser.spawn_scoped(scope, || parse_on_this_thread(file));
        let parser = parser.map_err(|error| ConfigError::new(file.name, error))?;
        parser.join().unwrap_or_else(|_| Err(ConfigError::new(file.name, "cannot be parsed")))
    })
}

fn parse_on_this_thread(file: SourceFile<'_>) -> Result<Map<String, Value>, ConfigError> {
    let mut check = SyntaxCheck::default();
    check.check(file, &[])?;
    check.expansion.check()?;
    let options = ParseOptions::defaults().with_base_dir(file.folder.to_owned());
    let parsed = hocon::parse_string_with_options(file.text, options)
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
    Ok(table)
}

/// Adds the file and line to an error of the parser.
fn to_config_error(error: HoconError, file: SourceFile<'_>, check: &SyntaxCheck) -> ConfigError {
    match error {
        HoconError::Parse(error) => file.error(error.line, error.message),
        HoconError::Resolve(error) => match check.substitution_at(error.line, error.col) {
            Some(origin) => ConfigError::new(origin, error.message),
            None => file.error(error.line, error.message),
        },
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
        HoconValue::Scalar(scalar) if !value.is_null() => ValueKind::String(scalar.raw.clone()),
        _ => ValueKind::Nil,
    };
    Value::new(Some(origin), kind)
}

/// Parses `text` with one of the HOCON getters, such as the getter for durations or for sizes.
pub(super) fn with_units<T>(
    text: &str,
    getter: fn(&hocon::Config, &str) -> Result<T, hocon::ConfigError>,
) -> Option<T> {
    let value = HoconValue::Scalar(hocon::ScalarValue::string(text.to_owned()));
    // The getters work only on a config, so this builds a config with a single key.
    let config = hocon::Config::new([("value".to_owned(), value)].into_iter().collect());
    getter(&config, "value").ok()
}
