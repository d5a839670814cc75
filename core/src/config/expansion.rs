//! Estimating how much a config's substitutions add to its size, before they are resolved.
//!
//! The resolver has no limit of its own, and each line such as `b = ${a}${a}` doubles the size of
//! the result. The estimate may be too high: it counts values that are later overridden, and if
//! `b = ${a}`, it counts all of `a` for `${b.x}`.

use super::ConfigError;

const MAX_ADDED_MIB: usize = 4;
/// The bytes that are counted for a key or value besides its text. Empty ones take memory too.
const OVERHEAD: usize = 16;

/// Collects the fragments of a config in the order in which they are written, and estimates the
/// size of its substitutions.
#[derive(Default)]
pub(super) struct ExpansionEstimate {
    fragments: Vec<ConfigFragment>,
    /// The setting that is being read. A setting is identified by the index of its first fragment.
    current_setting: usize,
}

/// A part of the value at `key`: some literal text, or one substitution.
struct ConfigFragment {
    key: Vec<String>,
    content: FragmentContent,
    /// The later setting whose value includes this fragment, as `a = ${a} more` includes the
    /// earlier value of `a`. After that setting, the fragment must not be counted a second time.
    absorbed_by: Option<usize>,
}

enum FragmentContent {
    Text { size: usize },
    Substitution(Substitution),
}

/// One `${...}` in a config.
struct Substitution {
    /// The keys that the substitution may refer to. In an included file, it is looked up both
    /// below the key of the include and at the root.
    targets: [Vec<String>; 2],
    /// The setting that contains the substitution.
    setting: usize,
    origin: String,
}

impl ExpansionEstimate {
    pub(super) fn begin_setting(&mut self, key: &[String]) {
        self.current_setting = self.fragments.len();
        let size = key.iter().map(String::len).sum::<usize>() + OVERHEAD;
        self.push(key, FragmentContent::Text { size });
    }

    /// Records `length` bytes of literal text in the value at `key`.
    pub(super) fn add_text(&mut self, key: &[String], length: usize) {
        if let Some(last) = self.fragments.last_mut()
            && last.key == key
            && let FragmentContent::Text { size } = &mut last.content
        {
            *size += length + OVERHEAD;
        } else {
            self.push(key, FragmentContent::Text { size: length + OVERHEAD });
        }
    }

    /// Records a substitution in the value at `key`.
    pub(super) fn add_substitution(
        &mut self,
        key: &[String],
        targets: [Vec<String>; 2],
        origin: String,
    ) {
        let setting = self.current_setting;
        if targets.iter().any(|target| target == key) {
            for earlier in &mut self.fragments[..setting] {
                if earlier.key.starts_with(key) {
                    earlier.absorbed_by.get_or_insert(setting);
                }
            }
        }
        self.push(key, FragmentContent::Substitution(Substitution { targets, setting, origin }));
    }

    fn push(&mut self, key: &[String], content: FragmentContent) {
        self.fragments.push(ConfigFragment { key: key.to_vec(), content, absorbed_by: None });
    }

    /// Returns an error if the substitutions together may add more than the limit.
    pub(super) fn check(&self) -> Result<(), ConfigError> {
        let mut sizes = vec![None; self.fragments.len()];
        let mut added = 0_usize;
        for (index, fragment) in self.fragments.iter().enumerate() {
            let FragmentContent::Substitution(Substitution { origin, .. }) = &fragment.content
            else {
                continue;
            };
            added = added.saturating_add(self.size(index, &mut sizes));
            if added > MAX_ADDED_MIB << 20 {
                let problem =
                    format!("substitutions may add at most {MAX_ADDED_MIB} MiB to a config");
                return Err(ConfigError::new(origin, problem));
            }
        }
        Ok(())
    }

    /// Returns the expanded size of the fragment at `index`. `sizes` caches the results.
    fn size(&self, index: usize, sizes: &mut [Option<usize>]) -> usize {
        let ConfigFragment { key, content, .. } = &self.fragments[index];
        let Substitution { targets, setting, .. } = match content {
            FragmentContent::Text { size } => return *size,
            FragmentContent::Substitution(substitution) => substitution,
        };
        if let Some(size) = sizes[index] {
            return size;
        }
        // This entry ends the recursion if there is a cycle. A cycle adds nothing: the resolver
        // rejects it, or leaves it out if the substitution is optional.
        sizes[index] = Some(0);
        let mut size = 0;
        for target in targets {
            // A setting that refers to its own key gets the earlier value of that key.
            let end = if key.starts_with(target) { *setting } else { self.fragments.len() };
            // A substitution can also refer to an environment variable.
            let env_size = std::env::var_os(target.join(".")).map_or(0, |value| value.len());
            size = self.size_at(target, end, sizes).max(env_size).max(size);
        }
        *sizes[index].insert(size.max(OVERHEAD))
    }

    /// Returns the size of the value at `target`, counting only the fragments before `end`.
    fn size_at(&self, target: &[String], end: usize, sizes: &mut [Option<usize>]) -> usize {
        let mut total = 0_usize;
        for (index, fragment) in self.fragments[..end].iter().enumerate() {
            let overlaps = fragment.key.starts_with(target) || target.starts_with(&fragment.key);
            let is_absorbed = fragment.absorbed_by.is_some_and(|setting| setting < end);
            if overlaps && !is_absorbed {
                total = total.saturating_add(self.size(index, sizes));
            }
        }
        total
    }
}
