//! Errors and warnings about keys that nothing reads.
//!
//! An unknown key under `airside` is an error. Under `akka` or `pekko` it is a warning, because the
//! file may have been written for them.

use super::block::table_at;
use super::table::{ConfigTable, ROOT, ROOT_NAMES};
use super::{ConfigBlock, ConfigError};

/// Akka's keys for which Airside has another key.
const REPLACED_KEYS: [(&str, &str); 4] = [
    ("seed-nodes", "airside.cluster.seeds, as HOST:PORT"),
    ("artery", "airside.remote.bind and airside.remote.advertise"),
    ("netty", "airside.remote.bind and airside.remote.advertise"),
    ("classic", "airside.remote.bind and airside.remote.advertise"),
];

impl ConfigBlock {
    /// Returns an error for the keys under `airside` that are neither in the defaults nor in `extra`.
    pub fn check_keys(&self, extra: &[&str]) -> Result<(), ConfigError> {
        self.check_keys_and_warn(extra, &mut Vec::new())
    }

    /// Does the same as `check_keys`, and adds a warning for each unknown key under `akka` or `pekko`.
    pub(crate) fn check_keys_and_warn(
        &self,
        extra: &[&str],
        warnings: &mut Vec<String>,
    ) -> Result<(), ConfigError> {
        let defaults = self.fallbacks.last().into_iter().flat_map(ConfigTable::keys);
        let mut known: Vec<_> = defaults.map(String::as_str).chain(extra.iter().copied()).collect();
        // Sorting makes the hint the same in every run when two keys are equally near.
        known.sort_unstable();
        let mut mistakes = Vec::new();
        for key in self.keys().into_iter().filter(|key| known.binary_search(key).is_err()) {
            let hint = hint(key, &known);
            if self.is_from_akka(key) {
                let problem = format!("ignored, because Airside has no such setting{hint}");
                warnings.push(self.error(key, problem).to_string());
            } else {
                mistakes.extend(self.error(key, format_args!("unknown key{hint}")).mistakes);
            }
        }
        if mistakes.is_empty() { Ok(()) } else { Err(ConfigError { mistakes }) }
    }

    /// Returns a warning for each unknown key under `akka` or `pekko`, in this block and in the
    /// blocks that its defaults have.
    pub fn akka_key_warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        // The part of the system that reads this block reports its errors.
        let _ = self.check_keys_and_warn(&[], &mut warnings);
        let defaults = self.fallbacks.last();
        for key in self.keys() {
            let is_known_block = defaults.is_some_and(|table| !table_at(table, key).is_empty());
            if is_known_block && let Ok(block) = self.block(key) {
                warnings.extend(block.akka_key_warnings());
            }
        }
        warnings
    }

    /// Adds a warning for each of `keys` that the user wrote, to say `why` it has no effect.
    pub(crate) fn warn_ignored(&self, keys: &[&str], why: &str, warnings: &mut Vec<String>) {
        for key in keys.iter().filter(|key| self.has(key)) {
            warnings.push(self.error(key, format_args!("ignored, because {why}")).to_string());
        }
    }

    /// Returns warnings about top-level blocks that are not read, but look as if they were meant
    /// for Airside.
    pub(crate) fn unread_root_warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        for key in self.keys().into_iter().filter(|key| *key != ROOT) {
            let inner = table_at(&self.own, key);
            let problem = if ROOT_NAMES.iter().any(|root| inner.contains_key(*root)) {
                "this block is read only when it is chosen as the section"
            } else if ["fork-join-executor", "thread-pool-executor"].contains(&key) {
                "not read; it belongs inside a dispatcher's block"
            } else if strsim::damerau_levenshtein(&key.to_lowercase(), ROOT) <= 2 {
                "not read; the root is called \"airside\""
            } else {
                continue;
            };
            warnings.push(self.error(key, problem).to_string());
        }
        warnings
    }
}

/// Returns the end of a message about the unknown `key`, which is empty unless a key is close to it.
fn hint(key: &str, known: &[&str]) -> String {
    if let Some((_, ours)) = REPLACED_KEYS.iter().find(|(theirs, _)| *theirs == key) {
        return format!("; use {ours}");
    }
    let key = key.to_lowercase().replace('_', "-");
    let distance = |known: &str| strsim::damerau_levenshtein(known, &key);
    let is_close = |known: &str| {
        distance(known) <= known.len().div_ceil(5) || known.split('-').any(|word| word == key)
    };
    let close = known.iter().filter(|known| is_close(known));
    match close.min_by_key(|known| distance(known)) {
        Some(nearest) => format!("; the nearest known key is {nearest:?}"),
        None => String::new(),
    }
}
