//! What the HOCON parser lets pass, and should not.
//!
//! It drops the rest of a file after a stray `}`, takes a setting for a part of the value before
//! it, skips includes that it cannot find, and overflows the stack on very deep input. This pass
//! refuses those, and notes where each key is and what each substitution names.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use hocon::parser::{AstNode, Pos, parse_tokens};
use hocon::{ParseError, Token, TokenKind};

use super::ConfigError;
use super::expansion::ExpansionEstimate;

const MAX_FILE_BYTES: u64 = 1 << 20;
pub(super) const MAX_DEPTH: usize = 64;
const MAX_SUBSTITUTIONS: usize = 1_000;
const MAX_INCLUDES: usize = 256;

/// For each key, the `file:line` that last set it.
pub(super) type Origins = HashMap<Vec<String>, String>;

#[derive(Default)]
pub(super) struct SyntaxCheck {
    pub(super) origins: Origins,
    pub(super) expansion: ExpansionEstimate,
    /// The file, line and column of each.
    substitutions: Vec<(String, usize, usize)>,
    includes: usize,
    including: Vec<PathBuf>,
    /// The key at which the current file is included.
    included_at: Vec<String>,
}

/// The text of one file, and where its includes are looked for.
#[derive(Clone, Copy)]
pub(super) struct SourceFile<'a> {
    pub(super) name: &'a str,
    pub(super) text: &'a str,
    pub(super) folder: &'a Path,
}

impl SourceFile<'_> {
    fn error(&self, line: usize, problem: impl std::fmt::Display) -> ConfigError {
        ConfigError::new(format_args!("{}:{line}", self.name), problem)
    }
}

/// The text of a file of settings, which has at most 1 MiB.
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
    pub(super) fn check(
        &mut self,
        file: SourceFile<'_>,
        key: &[String],
    ) -> Result<(), ConfigError> {
        let syntax = |error: ParseError| file.error(error.line, error.message);
        // A comment would run on past it, to the end of the file.
        if let Some(index) = file.text.lines().position(|line| line.trim_end().contains('\r')) {
            return Err(file.error(index + 1, "a line must end in LF or CRLF, not in CR alone"));
        }
        let tokens = hocon::tokenize(file.text).map_err(syntax)?;
        check_brackets(file, &tokens)?;
        check_separators(file, &tokens)?;
        self.walk(file, &parse_tokens(&tokens).map_err(syntax)?, key)
    }

    /// Where the substitution at this position is. The parser does not say in which file.
    pub(super) fn substitution_at(&self, line: usize, column: usize) -> Option<String> {
        let found = self.substitutions.iter().filter(|it| (it.1, it.2) == (line, column));
        let places: BTreeSet<_> = found.map(|(file, ..)| format!("{file}:{line}")).collect();
        places.into_iter().reduce(|all, place| format!("{all} or {place}"))
    }

    fn walk(
        &mut self,
        file: SourceFile<'_>,
        node: &AstNode,
        key: &[String],
    ) -> Result<(), ConfigError> {
        match node {
            AstNode::Object { fields, .. } => fields.iter().try_for_each(|field| {
                let full = [key, &field.key].concat();
                if full.len() > MAX_DEPTH {
                    let problem = format!("keys may nest at most {MAX_DEPTH} deep");
                    return Err(file.error(field.pos.line, problem));
                }
                let place = format!("{}:{}", file.name, field.pos.line);
                for length in key.len() + 1..=full.len() {
                    self.origins.insert(full[..length].to_vec(), place.clone());
                }
                if field.append {
                    self.count_substitution(file, &field.pos)?;
                }
                if !field.key.is_empty() {
                    self.expansion.begin_setting(&full);
                }
                self.walk(file, &field.value, &full)
            }),
            AstNode::Array { items: nodes, .. } | AstNode::Concat { nodes, .. } => {
                self.expansion.text(key, 0);
                nodes.iter().try_for_each(|node| self.walk(file, node, key))
            }
            AstNode::Substitution { segments, pos, .. } => {
                let target: Vec<_> = segments.iter().map(|it| it.text.clone()).collect();
                let targets = [[&self.included_at[..], &target].concat(), target];
                self.expansion.substitution(key, targets, format!("{}:{}", file.name, pos.line));
                self.count_substitution(file, pos)
            }
            AstNode::Include { path, is_file, pos, .. } => {
                let base = if *is_file { Path::new("") } else { file.folder };
                let found = candidates(&base.join(path));
                if found.is_empty() {
                    let problem = format!("the included file {:?} does not exist", base.join(path));
                    return Err(file.error(pos.line, problem));
                }
                found.iter().try_for_each(|path| self.include(file, pos.line, path, key))
            }
            AstNode::Scalar { value, .. } => {
                self.expansion.text(key, value.raw.len());
                Ok(())
            }
        }
    }

    fn count_substitution(&mut self, file: SourceFile<'_>, at: &Pos) -> Result<(), ConfigError> {
        self.substitutions.push((file.name.to_owned(), at.line, at.col));
        if self.substitutions.len() > MAX_SUBSTITUTIONS {
            let problem = format!("a config may have {MAX_SUBSTITUTIONS} substitutions");
            return Err(file.error(at.line, problem));
        }
        Ok(())
    }

    fn include(
        &mut self,
        from: SourceFile<'_>,
        line: usize,
        path: &Path,
        key: &[String],
    ) -> Result<(), ConfigError> {
        let identity = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        if self.including.contains(&identity) {
            return Err(from.error(line, format!("{path:?} includes itself")));
        }
        self.includes += 1;
        if self.includes > MAX_INCLUDES {
            return Err(from.error(line, format!("a config may have {MAX_INCLUDES} includes")));
        }
        let text = read(path)?;
        if path.extension().is_some_and(|extension| extension == "properties") {
            for (name, value) in text.lines().filter_map(|line| line.split_once(['=', ':'])) {
                let below = name.trim().split('.').map(str::to_owned);
                self.expansion.text(&Vec::from_iter(key.iter().cloned().chain(below)), value.len());
            }
            return Ok(());
        }
        let (name, folder) = (path.display().to_string(), path.parent().unwrap_or(Path::new("")));
        self.including.push(identity);
        let outer = std::mem::replace(&mut self.included_at, key.to_vec());
        self.check(SourceFile { name: &name, text: &text, folder }, key)?;
        self.included_at = outer;
        self.including.pop();
        Ok(())
    }
}

/// The files that HOCON reads for an include of `path`.
fn candidates(path: &Path) -> Vec<PathBuf> {
    let mut paths = match path.extension() {
        Some(_) => vec![path.to_owned()],
        None => ["properties", "json", "conf"].map(|it| path.with_extension(it)).into(),
    };
    paths.retain(|path| path.exists());
    paths
}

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
        } else if !open.iter().rev().any(|(it, _)| *it == opening) {
            return Err(file.error(token.line, format!("this {closing:?} closes nothing")));
        } else if open.pop_if(|(it, _)| *it == opening).is_none() {
            break;
        }
    }
    let unclosed = |(opening, line)| file.error(line, format!("this {opening:?} is never closed"));
    open.pop().map(unclosed).map_or(Ok(()), Err)
}

/// Refuses a setting that would be read as a part of the value before it. A value of one word,
/// such as `host:2551`, may hold separators.
fn check_separators(file: SourceFile<'_>, tokens: &[Token]) -> Result<(), ConfigError> {
    use TokenKind::*;
    let is_separator = |token: &Token| matches!(token.kind, Equals | Colon | PlusEquals);
    let ends_value = |token: &Token| {
        matches!(token.kind, Newline | Comma | LBrace | RBrace | LBracket | RBracket)
    };
    let mut rest = tokens;
    while let Some(at) = rest.iter().position(is_separator) {
        let line = rest[at].line;
        let breaks = rest[at + 1..].iter().take_while(|token| token.kind == Newline).count();
        let value;
        rest = &rest[at + 1 + breaks..];
        (value, rest) = rest.split_at(rest.iter().position(ends_value).unwrap_or(rest.len()));
        let Some(last) = value.iter().rposition(is_separator) else { continue };
        if breaks > 0 {
            return Err(file.error(line, "this key has no value; an empty one is \"\""));
        }
        if value[1..=last].iter().any(|token| token.preceding_space) {
            return Err(file.error(line, "put a comma between two settings, or quote the value"));
        }
    }
    Ok(())
}
