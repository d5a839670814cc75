//! Typed access to one block of a config, with errors that name the file, line and key.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

use config::{Value, ValueKind};

use super::hocon_source::{DEFAULTS, parse_defaults, with_units};
use super::lists::{items_of, split_list};
use super::table::{ConfigTable, ROOT, ROOT_NAMES};
use super::{Config, ConfigError};

/// The longest duration that a setting may have.
pub(crate) const MAX_DURATION: Duration = Duration::from_secs(365 * 24 * 3600);

/// The keys that the user wrote at one path, with fallback blocks that supply the missing keys.
///
/// The last fallback comes from a `reference.conf`, so it also lists the keys that exist.
///
/// A method that reads a value returns an error if the key is missing or its value is not allowed.
#[derive(Clone, Default)]
pub struct ConfigBlock {
    path: String,
    /// The segments of `path`, which may themselves have dots.
    segments: Vec<String>,
    /// The keys that the user wrote in this block.
    pub(super) own: ConfigTable,
    /// Those of them that are written under `airside`, and not only under `akka` or `pekko`.
    native: ConfigTable,
    /// The tables that supply missing keys. An earlier table wins over a later one.
    pub(super) fallbacks: Vec<ConfigTable>,
}

/// Returns a copy of the table at `key`, or an empty table if there is none.
pub(super) fn table_at(table: &ConfigTable, key: &str) -> ConfigTable {
    match table.get(key).map(|value| &value.kind) {
        Some(ValueKind::Table(table)) => table.clone(),
        _ => ConfigTable::new(),
    }
}

fn is_set(value: &&Value) -> bool {
    !matches!(value.kind, ValueKind::Nil)
}

/// Returns the origin of `value`. For a table, this is the origin that sorts first among the values
/// inside it, or the table's own origin if they have none.
fn origin_of(value: &Value) -> Option<&str> {
    match &value.kind {
        ValueKind::Table(table) => table.values().filter_map(origin_of).min().or(value.origin()),
        _ => value.origin(),
    }
}

impl ConfigBlock {
    /// Returns the `airside` block of `config`, with defaults from the HOCON text `reference`.
    pub fn root(config: &Config, reference: &str) -> Result<Self, ConfigError> {
        let top = Self { fallbacks: vec![parse_defaults(reference)?], ..config.top() };
        top.block(ROOT)
    }

    /// Returns the dotted path of this block.
    pub fn path(&self) -> &str {
        &self.path
    }

    fn path_of(&self, key: &str) -> String {
        if self.path.is_empty() { key.to_owned() } else { format!("{}.{key}", self.path) }
    }

    /// Returns the block at `key`, which is empty if the key is absent.
    pub fn block(&self, key: &str) -> Result<Self, ConfigError> {
        if self.has(key) && !self.has_block(key) {
            return Err(self.error(key, "must be a block in { }"));
        }
        let fallbacks = self.fallbacks.iter().map(|table| table_at(table, key)).collect();
        Ok(Self {
            path: self.path_of(key),
            segments: self.segments_of(key),
            own: table_at(&self.own, key),
            native: table_at(&self.native, key),
            fallbacks,
        })
    }

    fn segments_of(&self, key: &str) -> Vec<String> {
        [&self.segments[..], &[key.to_owned()]].concat()
    }

    /// Returns whether the user wrote `key` only under `akka` or `pekko`.
    pub(super) fn is_from_akka(&self, key: &str) -> bool {
        self.segments.first().is_some_and(|root| root == ROOT) && !self.native.contains_key(key)
    }

    /// Returns this block, with its missing keys taken from `fallback`.
    pub(crate) fn with_fallback(&self, fallback: &Self) -> Self {
        let own_defaults = self.fallbacks.iter().filter(|table| !table.is_empty());
        let fallbacks = own_defaults.chain([&fallback.own]).chain(&fallback.fallbacks);
        Self { fallbacks: fallbacks.cloned().collect(), ..self.clone() }
    }

    /// Returns the block that holds the last segment of the dotted `path`, and that segment.
    pub(crate) fn parent_of<'a>(&self, path: &'a str) -> Option<(Self, &'a str)> {
        let Some((key, rest)) = path.split_once('.') else {
            return Some((self.clone(), path));
        };
        let is_root = self.path.is_empty() && ROOT_NAMES.contains(&key);
        let child = self.block(if is_root { ROOT } else { key }).ok()?;
        child.parent_of(rest)
    }

    /// Returns this block, merged with its fallbacks, as a config of its own.
    pub(crate) fn to_config(&self) -> Config {
        Config::from_tables(self.fallbacks.iter().rev().chain([&self.own]).cloned())
    }

    /// Returns the keys that the user wrote in this block, sorted.
    pub(crate) fn keys(&self) -> Vec<&str> {
        let mut keys: Vec<_> = self.own.keys().map(String::as_str).collect();
        keys.retain(|key| self.has(key));
        keys.sort_unstable();
        keys
    }

    /// Returns whether the user wrote `key` in this block. Fallbacks do not count.
    pub fn has(&self, key: &str) -> bool {
        self.own.get(key).filter(is_set).is_some()
    }

    /// Returns whether the user wrote `key` in this block or in one of its fallbacks.
    pub(crate) fn is_written(&self, key: &str) -> bool {
        self.value(key).and_then(origin_of).is_some_and(|origin| !origin.starts_with(DEFAULTS))
    }

    pub(crate) fn has_block(&self, key: &str) -> bool {
        self.own.get(key).is_some_and(|value| matches!(value.kind, ValueKind::Table(_)))
    }

    pub(super) fn value(&self, key: &str) -> Option<&Value> {
        let mut tables = [&self.own].into_iter().chain(&self.fallbacks);
        tables.find_map(|table| table.get(key).filter(is_set))
    }

    /// Creates an error about `key` that names its file and line.
    pub fn error(&self, key: &str, problem: impl fmt::Display) -> ConfigError {
        // A default value can be wrong only because of another key that the user wrote in the same
        // block. So for a default, the error points to the user's block.
        let written = self.value(key).filter(|_| self.is_written(key)).and_then(origin_of);
        let origin = written.or_else(|| self.own.values().filter_map(origin_of).min());
        let origin = origin.unwrap_or("config");
        let path = self.path_of(key);
        let mut error =
            ConfigError::new(origin, format_args!("{}: {problem}", path.escape_debug()));
        error.mistakes[0].key = self.has(key).then(|| self.segments_of(key));
        error
    }

    /// Returns the text at `key`.
    pub fn text(&self, key: &str) -> Result<String, ConfigError> {
        let value = self.value(key).ok_or_else(|| self.error(key, "is missing"))?;
        value.clone().into_string().map_err(|_| self.error(key, "must be a single value"))
    }

    /// Returns the text at `key`, or `None` if the text is empty.
    pub fn optional_text(&self, key: &str) -> Result<Option<String>, ConfigError> {
        let text = self.text(key)?;
        Ok(if text.is_empty() { None } else { Some(text) })
    }

    /// Parses the text at `key` with `parse`. If that returns `None`, the error says that the value
    /// must be `allowed`.
    pub fn read<T>(
        &self,
        key: &str,
        allowed: impl fmt::Display,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<T, ConfigError> {
        let text = self.text(key)?;
        parse(text.trim())
            .ok_or_else(|| self.error(key, format!("must be {allowed}, not {text:?}")))
    }

    /// Returns the number at `key`, which must be within `range`.
    pub fn number<T>(&self, key: &str, range: RangeInclusive<T>) -> Result<T, ConfigError>
    where
        T: FromStr + PartialOrd + fmt::Display,
    {
        let noun = if "0.5".parse::<T>().is_ok() { "a number" } else { "a whole number" };
        let allowed = format!("{noun} from {} to {}", range.start(), range.end());
        self.read(key, allowed, |text| text.parse().ok().filter(|number| range.contains(number)))
    }

    /// Returns the boolean at `key`, such as `on` or `off`.
    pub fn switch(&self, key: &str) -> Result<bool, ConfigError> {
        self.read(key, "on or off", |text| with_units(text, hocon::Config::get_bool))
    }

    /// Returns the duration at `key`. A bare number is milliseconds.
    pub fn duration(&self, key: &str) -> Result<Duration, ConfigError> {
        self.read(key, "a duration such as 500ms or 5s, up to 365d", |text| {
            with_units(text, hocon::Config::get_duration).filter(|time| *time <= MAX_DURATION)
        })
    }

    pub(crate) fn is_negative_duration(&self, key: &str) -> bool {
        let text = self.text(key).unwrap_or_default();
        let Some(magnitude) = text.trim().strip_prefix('-') else { return false };
        with_units(magnitude, hocon::Config::get_duration).is_some()
    }

    /// Returns the duration at `key`, which must be at least a millisecond.
    pub fn period(&self, key: &str) -> Result<Duration, ConfigError> {
        let period = self.duration(key)?;
        if period.as_millis() == 0 {
            return Err(self.error(key, "must be at least 1ms"));
        }
        Ok(period)
    }

    /// Returns the size in bytes at `key`, which must be within `range`.
    pub fn bytes(&self, key: &str, range: RangeInclusive<usize>) -> Result<usize, ConfigError> {
        let allowed = format!("a size such as 4MiB, of {} to {} bytes", range.start(), range.end());
        self.read(key, allowed, |text| {
            let size = with_units(text, hocon::Config::get_bytes)?;
            size.try_into().ok().filter(|size| range.contains(size))
        })
    }

    /// Looks up the text at `key` among the names in `choices`, and returns the matching value.
    pub fn choice<T: Clone>(&self, key: &str, choices: &[(&str, T)]) -> Result<T, ConfigError> {
        let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
        self.read(key, format_args!("one of {names:?}"), |text| {
            choices.iter().find(|(name, _)| *name == text).map(|(_, value)| value.clone())
        })
    }

    /// Returns the list at `key`. A single value, such as an environment variable, is
    /// [split](split_list).
    pub fn list(&self, key: &str) -> Result<Vec<String>, ConfigError> {
        let items = self.value(key).and_then(items_of);
        let items = items.ok_or_else(|| self.error(key, "must be a list in [ ]"))?;
        let texts: Result<_, _> = items.into_iter().map(Value::into_string).collect();
        texts.map_err(|_| self.error(key, "must be a list of single values"))
    }

    /// Returns the list of names at `key`. Its items are split too, since one may come from a variable.
    pub fn names(&self, key: &str) -> Result<Vec<String>, ConfigError> {
        Ok(self.list(key)?.iter().flat_map(|item| split_list(item)).map(str::to_owned).collect())
    }
}

impl Config {
    /// Returns the top level of the config, with all layers merged.
    pub(crate) fn top(&self) -> ConfigBlock {
        ConfigBlock { own: self.merged(), native: self.native(), ..ConfigBlock::default() }
    }
}
