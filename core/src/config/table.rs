//! The tree of a config's values: finding, nesting and merging.

use config::{Map, Source, Value, ValueKind};

pub(super) type ConfigTable = Map<String, Value>;

pub(super) const ROOT: &str = "airside";
/// The accepted names of the root block. If several set the same key, the later name wins.
pub(super) const ROOT_NAMES: [&str; 3] = ["pekko", "akka", ROOT];

/// Returns the value at `key`.
pub(super) fn find<'a>(table: &'a ConfigTable, key: &[String]) -> Option<&'a Value> {
    let (first, rest) = key.split_first()?;
    match (table.get(first)?, rest) {
        (value, []) => Some(value),
        (Value { kind: ValueKind::Table(below), .. }, _) => find(below, rest),
        _ => None,
    }
}

/// Returns the value at `key` in a `table` whose root is `airside`. The key may use any root name.
pub(super) fn find_under_any_root<'a>(table: &'a ConfigTable, key: &[String]) -> Option<&'a Value> {
    match key.split_first() {
        Some((root, rest)) if ROOT_NAMES.contains(&root.as_str()) => {
            find(table, &[&[ROOT.to_owned()], rest].concat())
        }
        _ => find(table, key),
    }
}

/// Removes the value at `key`, if there is one.
pub(super) fn remove(table: &mut ConfigTable, key: &[String]) {
    let Some((first, rest)) = key.split_first() else { return };
    if rest.is_empty() {
        table.remove(first);
    } else if let Some(Value { kind: ValueKind::Table(below), .. }) = table.get_mut(first) {
        remove(below, rest);
    }
}

/// Returns the key of each value that is not a block, sorted.
pub(super) fn leaf_keys(table: &ConfigTable) -> Vec<Vec<String>> {
    let mut keys = Vec::new();
    for (name, value) in table {
        let below = match &value.kind {
            ValueKind::Table(below) => leaf_keys(below),
            _ => vec![Vec::new()],
        };
        keys.extend(below.into_iter().map(|rest| [vec![name.clone()], rest].concat()));
    }
    keys.sort();
    keys
}

/// Returns a copy of the table at the dotted `path`.
pub(super) fn find_table(top: &ConfigTable, path: &str) -> Option<ConfigTable> {
    let mut table = top.clone();
    for key in path.split('.') {
        table = table.remove(key)?.into_table().ok()?;
    }
    Some(table)
}

/// Wraps `value` in one table for each segment of `key`, so `[a, b]` gives `{ a { b = value } }`.
pub(super) fn nest(key: Vec<String>, mut value: Value) -> ConfigTable {
    let origin = value.origin().map(str::to_owned);
    for segment in key.into_iter().rev() {
        value = Value::new(origin.as_ref(), ConfigTable::from([(segment, value)]));
    }
    value.into_table().unwrap_or_default()
}

/// Merges the top-level blocks `akka` and `pekko` into `airside`.
pub(super) fn unify_root(table: &mut ConfigTable) {
    let mut roots = Vec::new();
    for name in ROOT_NAMES {
        if let Some(root) = table.remove(name) {
            roots.push(ConfigTable::from([(ROOT.to_owned(), root)]));
        }
    }
    table.extend(merge(roots));
}

/// Merges `layers`. A later layer wins over an earlier one.
pub(super) fn merge(layers: impl IntoIterator<Item = ConfigTable>) -> ConfigTable {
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
