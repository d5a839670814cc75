//! The word-count example, run as a user would.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

const WORD_COUNT: &str = env!("CARGO_BIN_EXE_word-count");

fn rust_sources(folder: &Path) -> Vec<PathBuf> {
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let visit = |path: PathBuf| match path.is_dir() {
        true if path.ends_with("target") || path.ends_with(".git") => Vec::new(),
        true => rust_sources(&path),
        false => Vec::from_iter(path.extension().is_some_and(|it| it == "rs").then_some(path)),
    };
    paths.flat_map(visit).collect()
}

#[test]
fn counts_from_three_nodes_match_single_threaded_count() {
    let sources = rust_sources(Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap());
    let mut expected = BTreeMap::<String, u64>::new();
    for source in &sources {
        for word in std::fs::read_to_string(source).unwrap().split_whitespace() {
            *expected.entry(word.to_owned()).or_default() += 1;
        }
    }

    let output = Command::new(WORD_COUNT).args(&sources).output().unwrap();
    let (counts, node_totals) =
        (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap());
    assert!(output.status.success(), "{node_totals}");
    let lines = counts.lines().map(|line| line.split_once(' ').unwrap());
    let counted: BTreeMap<_, _> =
        lines.map(|(count, word)| (word.to_owned(), count.parse().unwrap())).collect();
    assert!(expected.len() > 1000 && counted == expected);
    assert_eq!(node_totals.lines().count(), 3, "{node_totals}");
}

#[test]
fn error_for_unreadable_file_names_the_file() {
    let output = Command::new(WORD_COUNT).arg("no-such-file.txt").output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("cannot read no-such-file.txt"));
}
