//! Actor paths with wildcards.

use std::cmp::Reverse;

/// The path of a deployment entry, which may have wildcards. A more specific pattern sorts before a
/// less specific one. The first segment that differs decides.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct PathPattern(Vec<PathSegment>);

/// One segment of a pattern. The derived order puts more specific segments first, so the order of
/// the variants and of their fields matters.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum PathSegment {
    Exact(String),
    /// `prefix*`, or `*` for an empty prefix. `length` makes longer prefixes sort first.
    Prefix {
        length: Reverse<usize>,
        prefix: String,
    },
    /// `**`, which matches one or more segments.
    Rest,
}

impl PathSegment {
    fn parse(text: &str, is_last: bool) -> Result<Self, &'static str> {
        match text.split_once('*') {
            None if text.is_empty() => Err("a deployment path has no empty segment"),
            None => Ok(Self::Exact(text.to_owned())),
            Some((prefix, "")) => {
                Ok(Self::Prefix { length: Reverse(prefix.len()), prefix: prefix.to_owned() })
            }
            Some(("", "*")) if is_last => Ok(Self::Rest),
            Some(_) => Err("the wildcards are \"*\", \"prefix*\", and \"**\" as the last segment"),
        }
    }
}

impl PathPattern {
    pub(super) fn parse(path: &str) -> Result<Self, &'static str> {
        let relative = path.strip_prefix('/').ok_or("a deployment path starts with \"/\"")?;
        if !path.is_ascii() {
            return Err("a deployment path is ASCII");
        }
        let last = relative.split('/').count() - 1;
        let mut segments = Vec::new();
        for (index, text) in relative.split('/').enumerate() {
            segments.push(PathSegment::parse(text, index == last)?);
        }
        Ok(Self(segments))
    }

    pub(super) fn matches(&self, path: &str) -> bool {
        let mut names = path.split('/').skip(1);
        for segment in &self.0 {
            match (segment, names.next()) {
                (PathSegment::Rest, Some(_)) => return true,
                (PathSegment::Exact(exact), Some(name)) if exact == name => {}
                (PathSegment::Prefix { prefix, .. }, Some(name)) if name.starts_with(prefix) => {}
                _ => return false,
            }
        }
        names.next().is_none()
    }
}

/// Returns the path `/TYPE/ID` of an entity in a form in which its id is one segment, or `None` if
/// it already is. Patterns are ASCII, so only a wildcard matches the character that replaces `/`.
pub(crate) fn entity_alias(path: &str) -> Option<String> {
    let (entity_type, id) = path.strip_prefix('/')?.split_once('/')?;
    id.contains('/').then(|| format!("/{entity_type}/{}", id.replace('/', "\u{2215}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_most_specific_match_applies() {
        let entries =
            ["/some/*", "/*/some", "/double/**", "/double/more/**", "/a/x", "/*/y", "/some/w*"];
        let cases = [
            ("/some/thing", Some("/some/*")),
            ("/some/some", Some("/some/*")),
            ("/some/worker", Some("/some/w*")),
            ("/any/some", Some("/*/some")),
            ("/some/a/b", None),
            ("/double", None),
            ("/double/a/b", Some("/double/**")),
            ("/double/more", Some("/double/**")),
            ("/double/more/a", Some("/double/more/**")),
            ("/a/x", Some("/a/x")),
            ("/a/y", Some("/*/y")),
        ];
        for (path, expected) in cases {
            let parsed = entries.map(|entry| (PathPattern::parse(entry).unwrap(), entry));
            let best = parsed.into_iter().filter(|(pattern, _)| pattern.matches(path)).min();
            assert_eq!(best.map(|(_, entry)| entry), expected, "{path}");
        }
    }

    #[test]
    fn malformed_paths_are_rejected() {
        for path in ["jobs", "/", "/a//b", "/name**", "/**/a", "/a*b", "/größe"] {
            assert!(PathPattern::parse(path).is_err(), "{path}");
        }
    }
}
