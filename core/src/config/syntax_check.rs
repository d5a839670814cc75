//! Rejecting bad input that the HOCON parser would accept or crash on.
//!
//! The parser drops the rest of a file after a stray `}`, can read a setting as part of the value
//! before it, and overflows the stack on very deep input. This check rejects such input. It also
//! records the origin of each key, the keys that each substitution refers to, and the includes that
//! the parser skips.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use hocon::parser::{AstField, AstNode, Pos, parse_tokens};
use hocon::{ParseError, Token, TokenKind};

use super::ConfigError;
use super::expansion::ExpansionEstimate;

const MAX_FILE_BYTES: u64 = 1 << 20;
pub(super) const MAX_DEPTH: usize = 64;
const MAX_SUBSTITUTIONS: usize = 1_000;
const MAX_INCLUDES: usize = 256;

/// For each key, the `file:line` that last set it.
pub(super) type Origins = HashMap<Vec<String>, String>;

/// The state of the check of one file and the files that it includes.
#[derive(Default)]
pub(super) struct SyntaxCheck {
    pub(super) origins: Origins,
    pub(super) expansion: ExpansionEstimate,
    pub(super) key_uses: Vec<KeyUse>,
    /// The keys whose values have a substitution, and so may have keys that are written elsewhere.
    pub(super) copies: BTreeSet<Vec<String>>,
    pub(super) warnings: Vec<String>,
    substitutions: Vec<SubstitutionPosition>,
    include_count: usize,
    /// The included files that are being checked, outermost first. A repeated file is a cycle.
    include_stack: Vec<PathBuf>,
    /// The key at which the current file is included.
    included_at: Vec<String>,
}

/// A key that a substitution or a `+=` reads.
pub(super) struct KeyUse {
    pub(super) key: Vec<String>,
    pub(super) origin: String,
    pub(super) is_optional: bool,
    pub(super) shape: Shape,
}

/// What a substituted value is joined with.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Shape {
    Any,
    List,
    Text,
}

/// Where a substitution is written.
struct SubstitutionPosition {
    file: String,
    line: usize,
    column: usize,
}

/// The name and text of one file, and the folder in which its includes are looked up.
#[derive(Clone, Copy)]
pub(super) struct SourceFile<'a> {
    pub(super) name: &'a str,
    pub(super) text: &'a str,
    pub(super) folder: &'a Path,
}

impl<'a> SourceFile<'a> {
    pub(super) fn of_text(name: &'a str, text: &'a str) -> Self {
        Self { name, text, folder: Path::new("") }
    }

    pub(super) fn error(&self, line: usize, problem: impl std::fmt::Display) -> ConfigError {
        ConfigError::new(format_args!("{}:{line}", self.name), problem)
    }
}

/// Reads the text of a config file.
///
/// # Errors
/// Fails if the file cannot be read, is not UTF-8, or is larger than 1 MiB.
pub fn read(path: &Path) -> Result<String, ConfigError> {
    use std::io::Read;
    let mut text = String::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_string(&mut text))
        .map_err(|error| ConfigError::new(path.display(), format!("cannot read it: {error}")))?;
    if text.len() as u64 > MAX_FILE_BYTES {
        return Err(ConfigError::new(path.display(), "a config file may have at most 1 MiB"));
    }
    Ok(text)
}

impl SyntaxCheck {
    /// Checks `file`, whose settings belong below `key`.
    pub(super) fn check(
        &mut self,
        file: SourceFile<'_>,
        key: &[String],
    ) -> Result<(), ConfigError> {
        let syntax_error = |error: ParseError| file.error(error.line, error.message);
        // The parser does not end a comment at a lone CR, so the comment would hide the rest.
        if let Some(index) = file.text.lines().position(|line| line.trim_end().contains('\r')) {
            return Err(file.error(index + 1, "a line must end in LF or CRLF, not in CR alone"));
        }
        let tokens = hocon::tokenize(file.text).map_err(syntax_error)?;
        check_brackets(file, &tokens)?;
        check_separators(file, &tokens)?;
        self.walk(file, &parse_tokens(&tokens).map_err(syntax_error)?, key)
    }

    /// Returns the origin of the substitution at this position. The parser's errors do not name the
    /// file, so if several files have a substitution there, the result lists them all.
    pub(super) fn substitution_at(&self, line: usize, column: usize) -> Option<String> {
        let mut origins = BTreeSet::new();
        for position in &self.substitutions {
            if position.line == line && position.column == column {
                origins.insert(format!("{}:{line}", position.file));
            }
        }
        origins.into_iter().reduce(|all, origin| format!("{all} or {origin}"))
    }

    /// Checks and records `node`, which is the value at `key` or a part of that value.
    fn walk(
        &mut self,
        file: SourceFile<'_>,
        node: &AstNode,
        key: &[String],
    ) -> Result<(), ConfigError> {
        match node {
            AstNode::Object { fields, .. } => {
                for field in fields {
                    self.walk_field(file, field, key)?;
                }
            }
            AstNode::Array { items: nodes, .. } | AstNode::Concat { nodes, .. } => {
                self.expansion.add_text(key, 0);
                let shape = if matches!(node, AstNode::Concat { .. }) {
                    shape_of(nodes)
                } else {
                    Shape::Any
                };
                for part in nodes {
                    self.walk(file, part, key)?;
                    if let (AstNode::Substitution { .. }, Some(key_use)) =
                        (part, self.key_uses.last_mut())
                    {
                        key_use.shape = shape;
                    }
                }
            }
            AstNode::Substitution { segments, optional, pos, .. } => {
                let target: Vec<_> = segments.iter().map(|segment| segment.text.clone()).collect();
                let origin = format!("{}:{}", file.name, pos.line);
                self.key_uses.push(KeyUse {
                    key: target.clone(),
                    origin: origin.clone(),
                    is_optional: *optional,
                    shape: Shape::Any,
                });
                self.copies.insert(key.to_vec());
                let targets = [[&self.included_at[..], &target].concat(), target];
                self.expansion.add_substitution(key, targets, origin);
                self.count_substitution(file, pos)?;
            }
            AstNode::Include { path, is_file, required, pos } => {
                let path = if *is_file { PathBuf::from(path) } else { file.folder.join(path) };
                let found = included_files(&path);
                if found.is_empty() {
                    let problem = format!("the included file {path:?} does not exist");
                    if *required {
                        return Err(file.error(pos.line, problem));
                    }
                    let warning = file.error(pos.line, format!("{problem}, so it is skipped"));
                    self.warnings.push(warning.to_string());
                }
                for path in &found {
                    self.check_include(file, pos.line, path, key)?;
                }
            }
            AstNode::Scalar { value, .. } => self.expansion.add_text(key, value.raw.len()),
        }
        Ok(())
    }

    /// Checks and records `field`, which is written in the block at `parent`.
    fn walk_field(
        &mut self,
        file: SourceFile<'_>,
        field: &AstField,
        parent: &[String],
    ) -> Result<(), ConfigError> {
        let key = [parent, &field.key].concat();
        if key.len() > MAX_DEPTH {
            let problem = format!("keys may nest at most {MAX_DEPTH} deep");
            return Err(file.error(field.pos.line, problem));
        }
        // A dotted key such as `a.b.c` also sets the blocks `a` and `a.b`.
        let origin = format!("{}:{}", file.name, field.pos.line);
        for length in parent.len() + 1..=key.len() {
            self.origins.insert(key[..length].to_vec(), origin.clone());
        }
        // `a += x` is short for `a = ${?a} [x]`.
        if field.append {
            self.count_substitution(file, &field.pos)?;
            self.key_uses.push(KeyUse {
                key: key.clone(),
                origin,
                is_optional: true,
                shape: Shape::List,
            });
        }
        if !field.key.is_empty() {
            self.expansion.begin_setting(&key);
        }
        self.walk(file, &field.value, &key)
    }

    fn count_substitution(&mut self, file: SourceFile<'_>, at: &Pos) -> Result<(), ConfigError> {
        self.substitutions.push(SubstitutionPosition {
            file: file.name.to_owned(),
            line: at.line,
            column: at.col,
        });
        if self.substitutions.len() > MAX_SUBSTITUTIONS {
            let problem = format!("a config may have {MAX_SUBSTITUTIONS} substitutions");
            return Err(file.error(at.line, problem));
        }
        Ok(())
    }

    /// Checks the file at `path`, which `line` of the file `from` includes at `key`.
    fn check_include(
        &mut self,
        from: SourceFile<'_>,
        line: usize,
        path: &Path,
        key: &[String],
    ) -> Result<(), ConfigError> {
        let canonical = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        if self.include_stack.contains(&canonical) {
            return Err(from.error(line, format!("{path:?} includes itself")));
        }
        self.include_count += 1;
        if self.include_count > MAX_INCLUDES {
            return Err(from.error(line, format!("a config may have {MAX_INCLUDES} includes")));
        }
        let text = read(path)?;
        if path.extension().is_some_and(|extension| extension == "properties") {
            for (name, value) in text.lines().filter_map(|line| line.split_once(['=', ':'])) {
                let mut full_key = key.to_vec();
                full_key.extend(name.trim().split('.').map(str::to_owned));
                self.expansion.add_text(&full_key, value.len());
            }
            return Ok(());
        }
        let name = path.display().to_string();
        let folder = path.parent().unwrap_or(Path::new(""));
        self.include_stack.push(canonical);
        let outer = std::mem::replace(&mut self.included_at, key.to_vec());
        self.check(SourceFile { name: &name, text: &text, folder }, key)?;
        self.included_at = outer;
        self.include_stack.pop();
        Ok(())
    }
}

/// Returns the shape of the value that `parts` are joined to.
fn shape_of(parts: &[AstNode]) -> Shape {
    let shape = parts.iter().find_map(|part| match part {
        AstNode::Array { .. } => Some(Shape::List),
        AstNode::Scalar { separator: false, .. } => Some(Shape::Text),
        _ => None,
    });
    shape.unwrap_or(Shape::Any)
}

/// Returns the existing files that HOCON reads for an include of `path`.
fn included_files(path: &Path) -> Vec<PathBuf> {
    let mut paths = match path.extension() {
        Some(_) => vec![path.to_owned()],
        None => ["properties", "json", "conf"].map(|ext| path.with_extension(ext)).into(),
    };
    paths.retain(|path| path.exists());
    paths
}

/// Rejects a bracket or brace that closes nothing, or that is never closed.
fn check_brackets(file: SourceFile<'_>, tokens: &[Token]) -> Result<(), ConfigError> {
    let mut open = Vec::new();
    for token in tokens {
        let (opening, closing) = match token.kind {
            TokenKind::LBrace | TokenKind::RBrace => ("{", "}"),
            TokenKind::LBracket | TokenKind::RBracket => ("[", "]"),
            _ => continue,
        };
        if matches!(token.kind, TokenKind::LBrace | TokenKind::LBracket) {
            open.push((opening, token.line));
        } else if !open.iter().any(|(bracket, _)| *bracket == opening) {
            return Err(file.error(token.line, format!("this {closing:?} closes nothing")));
        } else if open.pop_if(|(bracket, _)| *bracket == opening).is_none() {
            // The token closes an outer bracket, so the innermost bracket is never closed.
            break;
        }
    }
    match open.pop() {
        Some((opening, line)) => Err(file.error(line, format!("this {opening:?} is never closed"))),
        None => Ok(()),
    }
}

/// Rejects a setting that the parser would read as part of the value before it. The sign of this is
/// a separator (`=`, `:` or `+=`) inside a value. A value of one word, such as `host:2551`, may
/// contain separators.
fn check_separators(file: SourceFile<'_>, tokens: &[Token]) -> Result<(), ConfigError> {
    use TokenKind::*;
    let is_separator = |token: &Token| matches!(token.kind, Equals | Colon | PlusEquals);
    let ends_value = |token: &Token| {
        matches!(token.kind, Newline | Comma | LBrace | RBrace | LBracket | RBracket)
    };
    let mut rest = tokens;
    while let Some(separator) = rest.iter().position(is_separator) {
        let line = rest[separator].line;
        rest = &rest[separator + 1..];
        let newlines = rest.iter().take_while(|token| token.kind == Newline).count();
        rest = &rest[newlines..];
        let value_len = rest.iter().position(ends_value).unwrap_or(rest.len());
        let value = &rest[..value_len];
        rest = &rest[value_len..];
        let Some(last) = value.iter().rposition(is_separator) else { continue };
        // The parser would take the setting on a later line as the value of this key.
        if newlines > 0 {
            return Err(file.error(line, "this key has no value; an empty one is \"\""));
        }
        if value[1..=last].iter().any(|token| token.preceding_space) {
            return Err(file.error(line, "put a comma between two settings, or quote the value"));
        }
        // In `voters = a:1, b:2`, the parser would read `b:2` as another setting.
        if let [comma, _, colon, port, ..] = rest
            && [&value[last].kind, &comma.kind, &colon.kind] == [&Colon, &Comma, &Colon]
            && !port.preceding_space
            && port.value.parse::<u16>().is_ok()
        {
            return Err(file.error(line, "put a list in [ ], with each address in quotes"));
        }
    }
    Ok(())
}
