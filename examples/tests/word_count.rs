//! Runs the word-count example, and checks its output.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

const WORD_COUNT: &str = env!("CARGO_BIN_EXE_word-count");

fn rust_sources(folder: &Path) -> Vec<PathBuf> {
    let mut sources = Vec::new();
    for entry in folder.read_dir().unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            if !path.ends_with("target") && !path.ends_with(".git") {
                sources.extend(rust_sources(&path));
            }
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            sources.push(path);
        }
    }
    sources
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
    let counts = String::from_utf8(output.stdout).unwrap();
    let node_totals = String::from_utf8(output.stderr).unwrap();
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
