//! Typed access to one block of a config, with errors that say where and what.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

use config::{Value, ValueKind};
use serde::de::DeserializeOwned;

use super::hocon_source::with_units;
use super::layers::{ConfigTable, ROOT, ROOT_NAMES, parse_text};
use super::{Config, ConfigError};

/// Stands for the file in the place of a default.
const DEFAULTS: &str = "(default)";
/// The longest duration that a setting may have.
const MAX_DURATION: Duration = Duration::from_secs(365 * 24 * 3600);

/// What the user wrote at one path, in front of the blocks that supply its missing keys.
///
/// The last fallback comes from a `reference.conf`, which thereby lists the keys that exist.
#[derive(Clone, Default)]
pub struct ConfigBlock {
    path: String,
    own: ConfigTable,
    fallbacks: Vec<ConfigTable>,
}

fn table_at(table: &ConfigTable, key: &str) -> ConfigTable {
    match table.get(key).map(|value| &value.kind) {
        Some(ValueKind::Table(table)) => table.clone(),
        _ => ConfigTable::new(),
    }
}

fn is_set(value: &&Value) -> bool {
    !matches!(value.kind, ValueKind::Nil)
}

/// The first place among the values in `value`, or else its own.
fn origin_of(value: &Value) -> Option<&str> {
    match &value.kind {
        ValueKind::Table(table) => table.values().filter_map(origin_of).min().or(value.origin()),
        _ => value.origin(),
    }
}

impl ConfigBlock {
    pub(super) fn top(own: ConfigTable) -> Self {
        Self { own, ..Self::default() }
    }

    /// The `airside` block of `config`, over the defaults in the HOCON text `reference`.
    pub fn root(config: &Config, reference: &str) -> Result<Self, ConfigError> {
        let top = Self { fallbacks: vec![parse_text(DEFAULTS, reference)?], ..config.top() };
        top.block(ROOT)
    }

    /// The dotted path of this block.
    pub fn path(&self) -> &str {
        &self.path
    }

    fn path_of(&self, key: &str) -> String {
        if self.path.is_empty() { key.to_owned() } else { format!("{}.{key}", self.path) }
    }

    /// The block at `key`, which is empty if the key is absent.
    pub fn block(&self, key: &str) -> Result<Self, ConfigError> {
        if self.has(key) && !self.has_block(key) {
            return Err(self.error(key, "must be a block in { }"));
        }
        let fallbacks = self.fallbacks.iter().map(|table| table_at(table, key)).collect();
        Ok(Self { path: self.path_of(key), own: table_at(&self.own, key), fallbacks })
    }

    /// This block, with its missing keys taken from `fallback`.
    pub(crate) fn over(&self, fallback: &Self) -> Self {
        let own_defaults = self.fallbacks.iter().filter(|table| !table.is_empty());
        let fallbacks = own_defaults.chain([&fallback.own]).chain(&fallback.fallbacks);
        Self { fallbacks: fallbacks.cloned().collect(), ..self.clone() }
    }

    /// The block that holds the last segment of the dotted `path`, and that segment.
    pub(crate) fn parent_of<'a>(&self, path: &'a str) -> Option<(Self, &'a str)> {
        let is_root = |key| self.path.is_empty() && ROOT_NAMES.contains(&key);
        match path.split_once('.') {
            Some((key, rest)) => {
                self.block(if is_root(key) { ROOT } else { key }).ok()?.parent_of(rest)
            }
            None => Some((self.clone(), path)),
        }
    }

    /// What this block says, or takes from those that it falls back on.
    pub(crate) fn to_config(&self) -> Config {
        Config::from_tables(self.fallbacks.iter().rev().chain([&self.own]).cloned())
    }

    /// The keys that the user wrote here, sorted.
    pub(crate) fn keys(&self) -> Vec<&str> {
        let mut keys: Vec<_> = self.own.keys().map(String::as_str).collect();
        keys.sort_unstable();
        keys
    }

    /// Whether the user wrote `key` in this very block.
    pub fn has(&self, key: &str) -> bool {
        self.own.get(key).filter(is_set).is_some()
    }

    /// Whether the user wrote `key` here or in a block that this one falls back on.
    pub(crate) fn is_written(&self, key: &str) -> bool {
        self.value(key).and_then(origin_of).is_some_and(|place| !place.starts_with(DEFAULTS))
    }

    pub(crate) fn has_block(&self, key: &str) -> bool {
        self.own.get(key).is_some_and(|value| matches!(value.kind, ValueKind::Table(_)))
    }

    pub(super) fn value(&self, key: &str) -> Option<&Value> {
        [&self.own].into_iter().chain(&self.fallbacks).find_map(|it| it.get(key).filter(is_set))
    }

    /// An error about `key` that names its file and line.
    pub fn error(&self, key: &str, problem: impl fmt::Display) -> ConfigError {
        // A default is wrong only because of something that the user wrote beside it.
        let written = self.value(key).filter(|_| self.is_written(key)).and_then(origin_of);
        let place = written.or_else(|| self.own.values().filter_map(origin_of).min());
        let place = place.unwrap_or("config");
        ConfigError::new(place, format_args!("{}: {problem}", self.path_of(key).escape_debug()))
    }

    /// The text at `key`.
    pub fn text(&self, key: &str) -> Result<String, ConfigError> {
        let value = self.value(key).ok_or_else(|| self.error(key, "is missing"))?;
        value.clone().into_string().map_err(|_| self.error(key, "must be a single value"))
    }

    /// The text at `key`, unless it is empty.
    pub fn optional_text(&self, key: &str) -> Result<Option<String>, ConfigError> {
        Ok(Some(self.text(key)?).filter(|text| !text.is_empty()))
    }

    /// The value at `key` as `read` understands it; otherwise an error that says what is `allowed`.
    pub fn read<T>(
        &self,
        key: &str,
        allowed: impl fmt::Display,
        read: impl FnOnce(&str) -> Option<T>,
    ) -> Result<T, ConfigError> {
        let text = self.text(key)?;
        read(text.trim()).ok_or_else(|| self.error(key, format!("must be {allowed}, not {text:?}")))
    }

    /// The number at `key`, within `range`.
    pub fn number<T>(&self, key: &str, range: RangeInclusive<T>) -> Result<T, ConfigError>
    where
        T: FromStr + PartialOrd + fmt::Display,
    {
        let sort = if "0.5".parse::<T>().is_ok() { "a number" } else { "a whole number" };
        let allowed = format!("{sort} from {} to {}", range.start(), range.end());
        self.read(key, allowed, |text| text.parse().ok().filter(|number| range.contains(number)))
    }

    /// The switch at `key`.
    pub fn switch(&self, key: &str) -> Result<bool, ConfigError> {
        self.read(key, "on or off", |text| with_units(text, hocon::Config::get_bool))
    }

    /// The duration at `key`. A bare number is milliseconds.
    pub fn duration(&self, key: &str) -> Result<Duration, ConfigError> {
        self.read(key, "a duration such as 500ms or 5s, up to 365d", |text| {
            with_units(text, hocon::Config::get_duration).filter(|it| *it <= MAX_DURATION)
        })
    }

    pub(crate) fn is_negative_duration(&self, key: &str) -> bool {
        let text = self.text(key).unwrap_or_default();
        let size = text.trim().strip_prefix('-');
        size.and_then(|size| with_units(size, hocon::Config::get_duration)).is_some()
    }

    /// The duration at `key`, which must be at least a millisecond.
    pub fn period(&self, key: &str) -> Result<Duration, ConfigError> {
        let period = Some(self.duration(key)?).filter(|period| period.as_millis() > 0);
        period.ok_or_else(|| self.error(key, "must be at least 1ms"))
    }

    /// The size in bytes at `key`, within `range`.
    pub fn bytes(&self, key: &str, range: RangeInclusive<usize>) -> Result<usize, ConfigError> {
        let allowed = format!("a size such as 4MiB, of {} to {} bytes", range.start(), range.end());
        self.read(key, allowed, |text| {
            let size = with_units(text, hocon::Config::get_bytes)?;
            size.try_into().ok().filter(|size| range.contains(size))
        })
    }

    /// The value at `key`, which is one of the names in `choices`.
    pub fn choice<T: Clone>(&self, key: &str, choices: &[(&str, T)]) -> Result<T, ConfigError> {
        let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
        self.read(key, format_args!("one of {names:?}"), |text| {
            choices.iter().find(|(name, _)| *name == text).map(|(_, value)| value.clone())
        })
    }

    /// The list at `key`. A single value, as the environment gives, is split at commas.
    pub fn list(&self, key: &str) -> Result<Vec<String>, ConfigError> {
        if let Some(ValueKind::Array(items)) = self.value(key).map(|value| &value.kind) {
            let texts: Result<_, _> = items.iter().map(|item| item.clone().into_string()).collect();
            return texts.map_err(|_| self.error(key, "must be a list of single values"));
        }
        let text = self.text(key).map_err(|_| self.error(key, "must be a list in [ ]"))?;
        Ok(text.split(',').map(str::trim).filter(|it| !it.is_empty()).map(str::to_owned).collect())
    }

    /// Refuses every key here that is neither in the defaults nor in `also`.
    pub fn check_keys(&self, also: &[&str]) -> Result<(), ConfigError> {
        let defaults = self.fallbacks.last().into_iter().flat_map(ConfigTable::keys);
        let mut known: Vec<_> = defaults.map(String::as_str).chain(also.iter().copied()).collect();
        known.sort_unstable();
        let Some(key) = self.keys().into_iter().find(|key| !known.contains(key)) else {
            return Ok(());
        };
        let nearest = known.iter().min_by_key(|known| strsim::damerau_levenshtein(known, key));
        let hint = nearest.map(|it| format!("; the nearest known key is {it:?}"));
        Err(self.error(key, format_args!("unknown key{}", hint.unwrap_or_default())))
    }

    /// Adds a warning to `warnings` if the user wrote any of `keys`, which have no effect here.
    pub(crate) fn warn_ignored(&self, keys: &[&str], why: &str, warnings: &mut Vec<String>) {
        for key in keys.iter().filter(|key| self.has(key)) {
            warnings.push(self.error(key, format_args!("ignored, because {why}")).to_string());
        }
    }

    /// Warnings about top-level blocks that look as if they were meant for Airside.
    pub(crate) fn unread_roots(&self) -> Vec<String> {
        let warning = |key: &str| {
            let inner = table_at(&self.own, key);
            let problem = if ROOT_NAMES.iter().any(|root| inner.contains_key(*root)) {
                "this block is read only when it is chosen as the section"
            } else if ["fork-join-executor", "thread-pool-executor"].contains(&key) {
                "not read; it belongs inside a dispatcher's block"
            } else if strsim::damerau_levenshtein(&key.to_lowercase(), ROOT) <= 2 {
                "not read; the root is called \"airside\""
            } else {
                return None;
            };
            Some(self.error(key, problem).to_string())
        };
        self.keys().into_iter().filter(|key| *key != ROOT).filter_map(warning).collect()
    }
}

impl Config {
    /// The value at the dotted `path`, for a program's own settings. Airside's defaults are not
    /// included.
    ///
    /// # Errors
    /// If the value is not a `T`.
    pub fn get<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>, ConfigError> {
        let Some((block, key)) = self.top().parent_of(path) else { return Ok(None) };
        let read =
            |value: &Value| value.clone().try_deserialize().map_err(|it| block.error(key, it));
        block.value(key).map(read).transpose()
    }

    /// All layers as one block.
    pub(crate) fn top(&self) -> ConfigBlock {
        ConfigBlock::top(self.merged())
    }
}
