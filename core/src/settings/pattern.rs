//! Actor paths with wildcards.

use std::cmp::Reverse;

/// A deployment path. Patterns are ordered from the most specific to the least, by their first
/// segment that differs.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct PathPattern(Vec<PathSegment>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum PathSegment {
    Exact(String),
    /// `name*`, or `*` with an empty prefix. Longer prefixes come first.
    Prefix(Reverse<usize>, String),
    /// `**`
    Rest,
}

impl PathPattern {
    pub(super) fn parse(path: &str) -> Result<Self, &'static str> {
        let below = path.strip_prefix('/').ok_or("a deployment path starts with \"/\"")?;
        if !path.is_ascii() {
            return Err("a deployment path is ASCII");
        }
        let last = below.split('/').count() - 1;
        let segment = |(index, text): (usize, &str)| match text.split_once('*') {
            None if text.is_empty() => Err("a deployment path has no empty segment"),
            None => Ok(PathSegment::Exact(text.to_owned())),
            Some((prefix, "")) => Ok(PathSegment::Prefix(Reverse(prefix.len()), prefix.to_owned())),
            Some(("", "*")) if index == last => Ok(PathSegment::Rest),
            Some(_) => Err("the wildcards are \"*\", \"prefix*\", and \"**\" as the last segment"),
        };
        below.split('/').enumerate().map(segment).collect::<Result<_, _>>().map(Self)
    }

    pub(super) fn matches(&self, path: &str) -> bool {
        let mut names = path.split('/').skip(1);
        for segment in &self.0 {
            match (segment, names.next()) {
                (PathSegment::Rest, Some(_)) => return true,
                (PathSegment::Exact(exact), Some(name)) if exact == name => {}
                (PathSegment::Prefix(_, prefix), Some(name)) if name.starts_with(prefix) => {}
                _ => return false,
            }
        }
        names.next().is_none()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_most_specific_match_applies() {
        let entries =
            ["/some/*", "/*/some", "/double/**", "/double/more/**", "/a/x", "/*/y", "/some/w*"];
        let table = [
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
        for (path, expected) in table {
            let parsed = entries.map(|entry| (PathPattern::parse(entry).unwrap(), entry));
            let best = parsed.into_iter().filter(|(pattern, _)| pattern.matches(path)).min();
            assert_eq!(best.map(|(_, entry)| entry), expected, "{path}");
        }
    }

    #[test]
    fn malformed_paths_are_refused() {
        for path in ["jobs", "/", "/a//b", "/name**", "/**/a", "/a*b", "/größe"] {
            assert!(PathPattern::parse(path).is_err(), "{path}");
        }
    }
}
