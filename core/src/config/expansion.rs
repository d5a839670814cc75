//! How much a config's substitutions add to it, worked out before they are resolved.
//!
//! The resolver has no limit of its own, and each line of `b = ${a}${a}` doubles what it builds.
//! The estimate errs on the high side: it counts overridden values, and all of `${a}` for `${b.x}`
//! where `b = ${a}`.

use super::ConfigError;

const MAX_ADDED_MIB: usize = 4;
/// What a key or a value counts for besides its text, since empty ones take memory too.
const OVERHEAD: usize = 16;

/// The pieces of a config, in the order in which they are written.
#[derive(Default)]
pub(super) struct ExpansionEstimate {
    pieces: Vec<ConfigFragment>,
    /// The index of the first piece of the setting that is being read.
    setting: usize,
}

struct ConfigFragment {
    key: Vec<String>,
    content: FragmentContent,
    /// The setting that took this piece into itself, as `a = ${a} more` does.
    absorbed_by: Option<usize>,
}

enum FragmentContent {
    Text(usize),
    Substitution(Substitution),
}

struct Substitution {
    /// The keys that it may mean: one in an included file is looked for there, and at the root.
    targets: [Vec<String>; 2],
    setting: usize,
    origin: String,
}

impl ExpansionEstimate {
    pub(super) fn begin_setting(&mut self, key: &[String]) {
        self.setting = self.pieces.len();
        let content = FragmentContent::Text(key.iter().map(String::len).sum::<usize>() + OVERHEAD);
        self.pieces.push(ConfigFragment { key: key.to_vec(), content, absorbed_by: None });
    }

    pub(super) fn text(&mut self, key: &[String], length: usize) {
        match self.pieces.last_mut() {
            Some(ConfigFragment { key: last, content: FragmentContent::Text(size), .. })
                if last == key =>
            {
                *size += length + OVERHEAD;
            }
            _ => {
                let content = FragmentContent::Text(length + OVERHEAD);
                self.pieces.push(ConfigFragment { key: key.to_vec(), content, absorbed_by: None });
            }
        }
    }

    pub(super) fn substitution(
        &mut self,
        key: &[String],
        targets: [Vec<String>; 2],
        origin: String,
    ) {
        let setting = self.setting;
        if targets.iter().any(|target| target == key) {
            for piece in self.pieces[..setting].iter_mut().filter(|it| it.key.starts_with(key)) {
                piece.absorbed_by.get_or_insert(setting);
            }
        }
        let content = FragmentContent::Substitution(Substitution { targets, setting, origin });
        self.pieces.push(ConfigFragment { key: key.to_vec(), content, absorbed_by: None });
    }

    pub(super) fn check(&self) -> Result<(), ConfigError> {
        let (mut sizes, mut added) = (vec![None; self.pieces.len()], 0_usize);
        for (index, piece) in self.pieces.iter().enumerate() {
            let FragmentContent::Substitution(Substitution { origin, .. }) = &piece.content else {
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

    fn size(&self, index: usize, sizes: &mut [Option<usize>]) -> usize {
        let ConfigFragment { key, content, .. } = &self.pieces[index];
        let Substitution { targets, setting, .. } = match (content, sizes[index]) {
            (&FragmentContent::Text(size), _) | (_, Some(size)) => return size,
            (FragmentContent::Substitution(substitution), None) => substitution,
        };
        // A cycle adds nothing: the resolver refuses it, or leaves it out if it is optional.
        sizes[index] = Some(0);
        let mut size = 0;
        for target in targets {
            // A setting that names itself means its earlier value.
            let end = if key.starts_with(target) { *setting } else { self.pieces.len() };
            let variable = std::env::var_os(target.join(".")).map_or(0, |value| value.len());
            size = self.size_at(target, end, sizes).max(variable).max(size);
        }
        *sizes[index].insert(size.max(OVERHEAD))
    }

    /// The size of the value at `target`, as the pieces before `end` make it.
    fn size_at(&self, target: &[String], end: usize, sizes: &mut [Option<usize>]) -> usize {
        let counts = |index: &usize| {
            let ConfigFragment { key, absorbed_by, .. } = &self.pieces[*index];
            key.iter().zip(target).all(|(one, other)| one == other)
                && absorbed_by.is_none_or(|setting| setting >= end)
        };
        (0..end).filter(counts).fold(0, |sum, index| sum.saturating_add(self.size(index, sizes)))
    }
}
