//! A mistake in the use of a macro gives one error, at the user's own line.

use std::collections::BTreeSet;

use integration_tests::nested_cargo;
use serde_json::Value;

/// Each line that is wrong ends with this marker and a part of its error.
const MARKER: &str = "// error: ";

#[test]
#[ignore = "runs the compiler"]
fn each_mistake_gives_its_error_at_its_own_line_and_nothing_else_does() {
    let arguments = "build --workspace --locked --message-format=json --example macro-mistakes";
    let mut cargo = nested_cargo();
    cargo.args(arguments.split(' ')).args(["--features", "integration-tests/macro-mistakes"]);
    let output = cargo.output().unwrap();
    let lines: Vec<_> = include_str!("mistakes.rs").lines().collect();
    let mut found = BTreeSet::new();
    for line in String::from_utf8(output.stdout).unwrap().lines() {
        let message = &serde_json::from_str::<Value>(line).unwrap()["message"];
        let mut spans = message["spans"].as_array().into_iter().flatten();
        let Some(span) = spans.find(|span| span["is_primary"] == true) else { continue };
        let number = span["line_start"].as_u64().unwrap() as usize;
        let text = message["rendered"].as_str().unwrap();
        let expected = lines[number - 1].split_once(MARKER).map(|(_, expected)| expected);
        assert!(expected.is_some_and(|expected| text.contains(expected)), "{text}");
        found.insert(number);
    }
    let marked = (1..=lines.len()).filter(|number| lines[number - 1].contains(MARKER));
    assert_eq!(found, marked.collect(), "{}", String::from_utf8_lossy(&output.stderr));
}
