//! The layers of a config, and how they combine.

use std::fmt;
use std::path::Path;

use config::{Format, Value, ValueKind};

use super::hocon_source::{self, ParsedFile};
use super::lists::items_of;
use super::syntax_check::{self, MAX_DEPTH, SourceFile};
use super::table::{
    ConfigTable, ROOT, ROOT_NAMES, find, find_table, leaf_keys, merge, nest, remove, unify_root,
};
use super::{ConfigError, assignment};

/// The search for more mistakes ends after this many, because each one costs another reading.
const MAX_MISTAKES: usize = 20;
pub(super) const ENV_PREFIX: &str = "AIRSIDE__";
/// Short names of environment variables, each with the full name that it stands for.
pub(super) const SHORT_NAMES: [(&str, &str); 4] = [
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
    /// The path of the block that has been made the root.
    section: Option<String>,
    pub(super) file: ConfigTable,
    pub(super) environment: ConfigTable,
    pub(super) overrides: ConfigTable,
    /// The keys that overrides have set under `airside`, and not under `akka` or `pekko`.
    native_overrides: ConfigTable,
    /// The names of the environment variables that neither a layer nor a substitution has read.
    pub(super) unread_variables: Vec<String>,
    /// Warnings about includes and substitutions that were skipped.
    pub(crate) warnings: Vec<String>,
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
    /// Fails if the file or a required include is missing, if a file is malformed, not UTF-8 or
    /// larger than 1 MiB, or if substitutions would add more than 4 MiB.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        let path = path.as_ref();
        let name = path.display().to_string();
        let text = syntax_check::read(path)?;
        let mut config = Self::from_env();
        if path.extension().is_some_and(|ext| ext.eq_ignore_ascii_case("toml")) {
            let parsed = config::FileFormat::Toml.parse(Some(&name), &text);
            config.file = parsed
                .map_err(|error| ConfigError::new(&name, without_excerpt(&error.to_string())))?;
        } else {
            let folder = path.parent().unwrap_or(Path::new(""));
            let file = SourceFile { name: &name, text: &text, folder };
            config.file = config.read_hocon(file, &ConfigTable::new())?;
        }
        Ok(Self { name: Some(name), ..config })
    }

    /// Parses `file` as a layer on top of `earlier`, and keeps its warnings.
    fn read_hocon(
        &mut self,
        file: SourceFile<'_>,
        earlier: &ConfigTable,
    ) -> Result<ConfigTable, ConfigError> {
        let ParsedFile { table, substituted, warnings } = hocon_source::parse(file, earlier)?;
        self.unread_variables.retain(|name| !substituted.contains(name));
        self.warnings.extend(warnings);
        Ok(table)
    }

    /// Reads HOCON from a string. The environment is used only for `${...}`.
    ///
    /// # Errors
    /// Fails if the text is malformed.
    pub fn parse(text: &str) -> Result<Self, ConfigError> {
        let mut config = Self::default();
        let file = SourceFile::of_text("config text", text);
        config.file = config.read_hocon(file, &ConfigTable::new())?;
        Ok(config)
    }

    /// Reads only the environment: `AIRSIDE__CLUSTER__REMOVE_AFTER` sets
    /// `airside.cluster.remove-after`. `AIRSIDE_SECRET`, `AIRSIDE_SECRET_FILE`,
    /// `AIRSIDE_HTTP_TOKEN` and `AIRSIDE_STORE` are read too.
    pub fn from_env() -> Self {
        let mut layers = Vec::new();
        let mut unread_variables = Vec::new();
        for (name, value) in std::env::vars_os() {
            let name = name.to_string_lossy().into_owned();
            let short = SHORT_NAMES.iter().find(|(short, _)| *short == name && !value.is_empty());
            let long = short.map_or(name.as_str(), |(_, long)| long);
            if long.starts_with(ENV_PREFIX) {
                let key = long.to_lowercase();
                let key = key.splitn(MAX_DEPTH, "__").map(|part| part.replace('_', "-"));
                let value = Value::new(Some(&name), value.to_string_lossy().into_owned());
                layers.push(nest(key.collect(), value));
            } else if !value.is_empty() {
                unread_variables.push(name);
            }
        }
        Self { environment: merge(layers), unread_variables, ..Self::default() }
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
        let native_overrides = merge([only_root(&within), self.native_overrides]);
        unify_root(&mut within);
        let mut outside = self.overrides;
        outside.remove(path.split('.').next().unwrap_or(path));
        let overrides = merge([within, outside]);
        let file = file_section.unwrap_or_default();
        Ok(Self { file, section: Some(path.to_owned()), overrides, native_overrides, ..self })
    }

    /// Overrides keys with HOCON, such as `airside.cluster.roles = [worker]`. `+=` and substitutions
    /// see the config as it is so far.
    ///
    /// The value of a single `KEY=VALUE` needs no quotes, even if it is a URL, an address, or a list
    /// with commas.
    ///
    /// # Errors
    /// Fails if the text is malformed.
    pub fn set(mut self, assignment: &str) -> Result<Self, ConfigError> {
        let text = assignment::to_hocon(assignment);
        let mut earlier = self.merged();
        if let Some(section) = &self.section {
            earlier = merge([nest(segments(section), earlier.clone().into()), earlier]);
        }
        let layer = self.read_hocon(SourceFile::of_text("override", &text), &earlier)?;
        Ok(self.with_layer(layer))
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
        self.with_layer(nest(segments(path), Value::new(Some(&"override".to_owned()), value)))
    }

    fn with_layer(self, mut layer: ConfigTable) -> Self {
        // An override may name a key with or without the path of the section.
        if let Some(section) = &self.section
            && let Some(within) = find_table(&layer, section)
        {
            for root in ROOT_NAMES {
                remove(&mut layer, &segments(&format!("{section}.{root}")));
            }
            layer = merge([within, layer]);
        }
        let native_overrides = merge([self.native_overrides, only_root(&layer)]);
        unify_root(&mut layer);
        Self { overrides: merge([self.overrides, layer]), native_overrides, ..self }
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

    /// Refuses an item such as `voters.1` in a layer above one that has the list. HOCON would replace
    /// the whole list with that item.
    pub(crate) fn check_list_items(&self) -> Result<(), ConfigError> {
        let mut earlier = self.file.clone();
        unify_root(&mut earlier);
        for layer in [&self.environment, &self.overrides] {
            for key in leaf_keys(layer).into_iter().filter(|key| key[0] == ROOT) {
                let Some((index, list)) = key.split_last() else { continue };
                let items =
                    find(&earlier, list).filter(|it| !matches!(it.kind, ValueKind::Table(_)));
                if index.parse::<u64>().is_ok()
                    && items.and_then(items_of).is_some_and(|it| !it.is_empty())
                {
                    let origin = find(layer, &key).and_then(Value::origin).unwrap_or("override");
                    let problem =
                        "one item would replace the earlier list; set the whole list, or use +=";
                    let name = key.join(".");
                    return Err(ConfigError::new(
                        origin,
                        format_args!("{}: {problem}", name.escape_debug()),
                    ));
                }
            }
            earlier = merge([earlier, layer.clone()]);
        }
        Ok(())
    }

    /// Returns the keys that are written under `airside` itself, in any layer.
    pub(super) fn native(&self) -> ConfigTable {
        merge([only_root(&self.file), self.environment.clone(), self.native_overrides.clone()])
    }
}

/// Shows no values, since some are secrets.
impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Config").field("file", &self.name).finish_non_exhaustive()
    }
}

fn segments(path: &str) -> Vec<String> {
    path.splitn(MAX_DEPTH, '.').map(str::to_owned).collect()
}

fn only_root(table: &ConfigTable) -> ConfigTable {
    table.get(ROOT).map(|root| (ROOT.to_owned(), root.clone())).into_iter().collect()
}

/// Calls `read`, which stops at the first mistake that it finds in a config. If it fails, this calls
/// it again without the wrong keys, so that the error lists the other mistakes too.
pub fn with_all_errors<T>(
    config: &Config,
    mut read: impl FnMut(&Config) -> Result<T, ConfigError>,
) -> Result<T, ConfigError> {
    let mut all = match read(config) {
        Ok(value) => return Ok(value),
        Err(error) => error,
    };
    let mut config = config.clone();
    let mut latest = all.mistakes.clone();
    while !latest.is_empty() && all.mistakes.len() < MAX_MISTAKES {
        for key in latest.into_iter().filter_map(|mistake| mistake.key) {
            config.overrides = merge([config.overrides, nest(key, ValueKind::Nil.into())]);
        }
        latest = read(&config).err().map_or_else(Vec::new, |error| error.mistakes);
        // A mistake that is in no written key may have been caused by leaving the others out.
        latest.retain(|mistake| mistake.key.is_some() && !all.mistakes.contains(mistake));
        all.mistakes.extend(latest.iter().cloned());
    }
    all.mistakes.truncate(MAX_MISTAKES);
    Err(all)
}
