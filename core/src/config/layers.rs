//! The layers of a config, and how they combine.

use std::fmt;
use std::path::Path;

use config::{Format, Map, Source, Value, ValueKind};

use super::syntax_check::{self, MAX_DEPTH, SourceFile};
use super::{ConfigError, hocon_source};

pub(super) type ConfigTable = Map<String, Value>;

pub(super) const ROOT: &str = "airside";
/// The accepted names of the root block. If several set the same key, the later name wins.
pub(super) const ROOT_NAMES: [&str; 3] = ["pekko", "akka", ROOT];
const ENV_PREFIX: &str = "AIRSIDE__";
/// Short names of environment variables, each with the full name that it stands for.
const SHORT_NAMES: [(&str, &str); 4] = [
    ("AIRSIDE_SECRET", "AIRSIDE__REMOTE__SECRET"),
    ("AIRSIDE_SECRET_FILE", "AIRSIDE__REMOTE__SECRET_FILE"),
    ("AIRSIDE_HTTP_TOKEN", "AIRSIDE__HTTP__TOKEN"),
    ("AIRSIDE_STORE", "AIRSIDE__DURABLE__STORE"),
];

/// Settings in four layers: the defaults, a file, the environment and overrides. A later layer wins
/// over an earlier one.
///
/// The root block is `airside`; `akka` and `pekko` are accepted as other names for it. Keys are
/// checked when a system starts. `Config::default()` has only the defaults.
///
/// ```
/// # use airside_core::Config;
/// let config = Config::parse("db-pool { executor = thread-pool-executor }")?
///     .set("db-pool.throughput = 1")?;
/// assert_eq!(config.get::<u32>("db-pool.throughput")?, Some(1));
/// # Ok::<(), airside_core::ConfigError>(())
/// ```
#[derive(Clone, Default)]
pub struct Config {
    /// The path of the file, if the config was loaded from one.
    name: Option<String>,
    file: ConfigTable,
    environment: ConfigTable,
    overrides: ConfigTable,
}

/// Removes the excerpt of the file from a TOML error, because the line may have a password.
fn without_excerpt(error: &str) -> String {
    let is_excerpt = |line: &&str| {
        line.trim_start_matches(|it: char| it == ' ' || it.is_ascii_digit()).starts_with('|')
    };
    error.lines().filter(|line| !is_excerpt(line)).collect::<Vec<_>>().join(": ")
}

impl Config {
    /// Reads a file and the environment. A file whose name ends in `.toml` is read as TOML, and any
    /// other file as HOCON.
    ///
    /// # Errors
    /// Fails if the file, or a file that it includes, is missing, malformed, not UTF-8 or larger
    /// than 1 MiB. Also fails if substitutions would add more than 4 MiB.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        let path = path.as_ref();
        let name = path.display().to_string();
        let text = syntax_check::read(path)?;
        let file = if path.extension().is_some_and(|ext| ext.eq_ignore_ascii_case("toml")) {
            let parsed = config::FileFormat::Toml.parse(Some(&name), &text);
            parsed.map_err(|error| ConfigError::new(&name, without_excerpt(&error.to_string())))?
        } else {
            let folder = path.parent().unwrap_or(Path::new(""));
            hocon_source::parse(SourceFile { name: &name, text: &text, folder })?
        };
        Ok(Self { name: Some(name), file, ..Self::from_env() })
    }

    /// Reads HOCON from a string. The environment is used only for `${...}`.
    ///
    /// # Errors
    /// Fails if the text is malformed.
    pub fn parse(text: &str) -> Result<Self, ConfigError> {
        Ok(Self { file: parse_text("config text", text)?, ..Self::default() })
    }

    /// Reads only the environment: `AIRSIDE__CLUSTER__REMOVE_AFTER` sets
    /// `airside.cluster.remove-after`. `AIRSIDE_SECRET`, `AIRSIDE_SECRET_FILE`,
    /// `AIRSIDE_HTTP_TOKEN` and `AIRSIDE_STORE` are read too.
    pub fn from_env() -> Self {
        let mut layers = Vec::new();
        for (name, value) in std::env::vars_os() {
            let name = name.to_string_lossy().into_owned();
            let short = SHORT_NAMES.iter().find(|(short, _)| *short == name && !value.is_empty());
            let long = short.map_or(name.as_str(), |(_, long)| long);
            if long.starts_with(ENV_PREFIX) {
                let key = long.to_lowercase();
                let key = key.splitn(MAX_DEPTH, "__").map(|part| part.replace('_', "-"));
                let value = Value::new(Some(&name), value.to_string_lossy().into_owned());
                layers.push(nest(key.collect(), value));
            }
        }
        Self { environment: merge(layers), ..Self::default() }
    }

    /// Makes the block at `path` the root. The environment and the overrides still apply.
    ///
    /// # Errors
    /// Fails if there is no block at `path`.
    pub fn section(self, path: &str) -> Result<Self, ConfigError> {
        let file_section = find_table(&self.file, path);
        let override_section = find_table(&self.overrides, path);
        if file_section.is_none() && override_section.is_none() {
            let mut known: Vec<_> = self.file.keys().collect();
            known.sort();
            let problem = format!("there is no section {path:?}; the top level has {known:?}");
            return Err(ConfigError::new(self.name.as_deref().unwrap_or("config"), problem));
        }
        // An override may name a key with or without the path of the section. Both forms apply.
        let mut within = override_section.unwrap_or_default();
        unify_root(&mut within);
        let mut outside = self.overrides;
        outside.remove(path.split('.').next().unwrap_or(path));
        let overrides = merge([within, outside]);
        Ok(Self { file: file_section.unwrap_or_default(), overrides, ..self })
    }

    /// Overrides keys with HOCON, such as `airside.cluster.roles = [worker]`.
    ///
    /// # Errors
    /// Fails if the text is malformed.
    pub fn set(self, assignment: &str) -> Result<Self, ConfigError> {
        let mut layer = parse_text("override", assignment)?;
        unify_root(&mut layer);
        Ok(Self { overrides: merge([self.overrides, layer]), ..self })
    }

    /// Overrides the key at the dotted `path` with `value`, which needs no quoting.
    #[must_use]
    pub fn with(self, path: &str, value: impl fmt::Display) -> Self {
        self.with_value(path, value.to_string().into())
    }

    /// Overrides the key at the dotted `path` with a list.
    #[must_use]
    pub fn with_list(self, path: &str, items: impl IntoIterator<Item: fmt::Display>) -> Self {
        let items = items.into_iter().map(|item| item.to_string().into());
        self.with_value(path, ValueKind::Array(items.collect()))
    }

    fn with_value(self, path: &str, value: ValueKind) -> Self {
        let key = path.splitn(MAX_DEPTH, '.').map(str::to_owned).collect();
        let mut layer = nest(key, Value::new(Some(&"override".to_owned()), value));
        unify_root(&mut layer);
        Self { overrides: merge([self.overrides, layer]), ..self }
    }

    /// Merges `tables` into a config. A later table wins over an earlier one.
    pub(super) fn from_tables(tables: impl IntoIterator<Item = ConfigTable>) -> Self {
        Self { file: merge(tables), ..Self::default() }
    }

    /// Returns all layers merged into one table.
    pub(super) fn merged(&self) -> ConfigTable {
        let mut file = self.file.clone();
        unify_root(&mut file);
        merge([file, self.environment.clone(), self.overrides.clone()])
    }
}

/// Shows no values, since some are secrets.
impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Config").field("file", &self.name).finish_non_exhaustive()
    }
}

pub(super) fn parse_text(name: &str, text: &str) -> Result<ConfigTable, ConfigError> {
    hocon_source::parse(SourceFile { name, text, folder: Path::new("") })
}

/// Returns a copy of the table at the dotted `path`.
fn find_table(top: &ConfigTable, path: &str) -> Option<ConfigTable> {
    let mut table = top.clone();
    for key in path.split('.') {
        table = table.remove(key)?.into_table().ok()?;
    }
    Some(table)
}

/// Wraps `value` in one table for each segment of `key`, so `[a, b]` gives `{ a { b = value } }`.
fn nest(key: Vec<String>, mut value: Value) -> ConfigTable {
    let origin = value.origin().map(str::to_owned);
    for segment in key.into_iter().rev() {
        value = Value::new(origin.as_ref(), ConfigTable::from([(segment, value)]));
    }
    value.into_table().unwrap_or_default()
}

/// Merges the top-level blocks `akka` and `pekko` into `airside`.
fn unify_root(table: &mut ConfigTable) {
    let mut roots = Vec::new();
    for name in ROOT_NAMES {
        if let Some(root) = table.remove(name) {
            roots.push(ConfigTable::from([(ROOT.to_owned(), root)]));
        }
    }
    table.extend(merge(roots));
}

/// Merges `layers`. A later layer wins over an earlier one.
fn merge(layers: impl IntoIterator<Item = ConfigTable>) -> ConfigTable {
    let layers: Vec<_> = layers.into_iter().collect();
    let mut merged = merge_values(&layers).unwrap_or_default();
    for layer in &layers {
        restore_origins(&mut merged, layer);
    }
    merged
}

/// Merges `layers` with the `config` crate. Returns `None` if there are no layers.
fn merge_values(layers: &[ConfigTable]) -> Option<ConfigTable> {
    let mut builder = config::Config::builder();
    for layer in layers {
        builder = builder.add_source(ConfigLayer(layer.clone()));
    }
    let mut top = builder.build().ok()?.collect().ok()?;
    top.remove(ConfigLayer::KEY)?.into_table().ok()
}

/// Copies the origins of the blocks in `layer` to `merged`. The `config` crate drops the origin of
/// a block when it merges, and an empty block has no value whose origin could be used instead.
fn restore_origins(merged: &mut ConfigTable, layer: &ConfigTable) {
    for (key, written) in layer {
        if let (Some(value), ValueKind::Table(below)) = (merged.get_mut(key), &written.kind)
            && let ValueKind::Table(table) = &mut value.kind
        {
            restore_origins(table, below);
            let origin = written.origin().map(str::to_owned);
            *value = Value::new(origin.as_ref(), std::mem::take(table));
        }
    }
}

/// A layer under one fixed key, because the `config` crate reads top-level keys as paths.
#[derive(Clone, Debug)]
struct ConfigLayer(ConfigTable);

impl ConfigLayer {
    const KEY: &str = "layer";
}

impl Source for ConfigLayer {
    fn clone_into_box(&self) -> Box<dyn Source + Send + Sync> {
        Box::new(self.clone())
    }

    fn collect(&self) -> Result<ConfigTable, config::ConfigError> {
        Ok(ConfigTable::from([(Self::KEY.to_owned(), self.0.clone().into())]))
    }
}
