//! Warnings about variables and overrides that nothing reads, but that are nearly the name of a key.

use super::hocon_source::parse_defaults;
use super::layers::{ENV_PREFIX, SHORT_NAMES};
use super::table::{ROOT, ROOT_NAMES, find, leaf_keys};
use super::{Config, ConfigError};

/// Returns a warning for each unread variable or override that is nearly one of the keys in
/// `reference`, which is the text of a `reference.conf`.
pub fn near_miss_warnings(config: &Config, reference: &str) -> Result<Vec<String>, ConfigError> {
    let mut variables: Vec<_> = config.unread_variables.iter().collect();
    variables.retain(|name| without_root(&letters_of(name)).is_some());
    variables.sort();
    let mut overrides = leaf_keys(&config.overrides);
    overrides.retain(|key| key[0] != ROOT && find(&config.file, key).is_none());
    if variables.is_empty() && overrides.is_empty() {
        return Ok(Vec::new());
    }
    let known = leaf_keys(&parse_defaults(reference)?);
    let mut warnings = Vec::new();
    for name in variables {
        let meant = keys_near(name, &known).into_iter().map(variable_for).collect::<Vec<_>>();
        if !meant.is_empty() {
            let (name, meant) = (name.escape_debug(), meant.join(" or "));
            warnings.push(format!("{name}: this variable is not read; did you mean {meant}?"));
        }
    }
    for name in overrides.iter().map(|key| key.join(".")) {
        let mut meant: Vec<_> = keys_near(&name, &known).iter().map(|key| key.join(".")).collect();
        // The keys of deployment entries are not in `known`, because the user names the entries.
        if name.starts_with("actor.deployment.") && known.iter().any(|key| key[1] == "actor") {
            meant = vec![format!("{ROOT}.{name}")];
        }
        let (name, meant) = (name.escape_debug(), meant.join(" or "));
        if !meant.is_empty() {
            warnings.push(format!("override: {name}: not read; did you mean {meant}?"));
        }
    }
    Ok(warnings)
}

/// Returns the keys of `known` that are nearest to `name`, if any is close.
fn keys_near<'a>(name: &str, known: &'a [Vec<String>]) -> Vec<&'a [String]> {
    let letters = letters_of(name);
    let name = without_root(&letters).unwrap_or(&letters);
    let mut close = Vec::new();
    for key in known {
        let mut spellings = vec![letters_of(&key[1..].concat())];
        // People also leave out the block, as in `AIRSIDE_SEEDS`. Deeper keys are too ambiguous.
        if let [_, _, last] = &key[..] {
            spellings.push(letters_of(last));
        }
        for spelling in spellings {
            let distance = strsim::damerau_levenshtein(&spelling, name);
            if distance <= (spelling.len() / 5).min(2) {
                close.push((distance, &key[..]));
            }
        }
    }
    let least = close.iter().map(|(distance, _)| *distance).min();
    close.into_iter().filter(|(distance, _)| Some(*distance) == least).map(|(_, key)| key).collect()
}

/// Returns `name` in lower case, without its punctuation.
fn letters_of(name: &str) -> String {
    name.chars().filter(char::is_ascii_alphanumeric).map(|it| it.to_ascii_lowercase()).collect()
}

/// Returns the rest of `letters`, if they begin with the name of the root or nearly so.
fn without_root(letters: &str) -> Option<&str> {
    if let Some(rest) = ROOT_NAMES.iter().find_map(|root| letters.strip_prefix(root)) {
        return Some(rest);
    }
    let lengths = [ROOT.len(), ROOT.len() - 1, ROOT.len() + 1];
    let splits = lengths.into_iter().filter_map(|length| letters.split_at_checked(length));
    let mut near = splits.filter(|(start, _)| strsim::damerau_levenshtein(start, ROOT) <= 1);
    near.next().map(|(_, rest)| rest)
}

/// Returns the name of the variable that sets `key`.
fn variable_for(key: &[String]) -> String {
    let long = format!("{ENV_PREFIX}{}", key[1..].join("__").replace('-', "_").to_uppercase());
    let short = SHORT_NAMES.iter().find(|(_, name)| *name == long);
    short.map_or(long, |(short, _)| (*short).to_owned())
}
