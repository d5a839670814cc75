//! Compares every public item, with its signature and its auto traits, with `public-api.txt`.

#![cfg(unix)]

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use integration_tests::nested_cargo;

const SNAPSHOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/public-api.txt");
/// A wrapper that unlocks rustdoc's unstable JSON output. Setting `RUSTC_BOOTSTRAP` for cargo as
/// well would rebuild every dependency.
const RUSTDOC: &str = r#"#!/bin/sh
RUSTC_BOOTSTRAP=1 exec rustdoc -Z unstable-options --output-format json "$@"
"#;

fn items_of(folder: &Path, name: &str) -> Vec<String> {
    let builder = public_api::Builder::from_rustdoc_json(folder.join(format!("{name}.json")));
    let api = builder.omit_blanket_impls(true).build().unwrap();
    // We do not promise that a type lacks a trait, and users cannot name `Freeze`.
    let is_promise = |item: &String| !item.contains(" !core::") && !item.contains("::Freeze for");
    api.items().map(|item| without_modules(&item.to_string())).filter(is_promise).collect()
}

/// Removes module names from the paths in `item`, except for `testkit` and `internal`. Rustdoc
/// shows the types of other crates with the private modules that define them.
fn without_modules(item: &str) -> String {
    let shorten = |word: &str| {
        let parts: Vec<_> = word.split("::").collect();
        let mut kept = Vec::new();
        for (index, part) in parts.iter().enumerate() {
            let precedes_type =
                parts[index + 1..].iter().any(|later| later.starts_with(char::is_uppercase));
            let is_module = index > 0 && precedes_type && part.starts_with(char::is_lowercase);
            if !is_module || ["testkit", "internal"].contains(part) {
                kept.push(*part);
            }
        }
        kept.join("::")
    };
    item.split_inclusive(ends_path).map(shorten).collect()
}

fn ends_path(character: char) -> bool {
    !character.is_alphanumeric() && !"_:".contains(character)
}

/// Returns the public items of `airside` and `airside-core`, and the items of the types that
/// `airside` re-exports from the other crates.
fn public_items() -> BTreeSet<String> {
    let scratch = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let rustdoc = scratch.join("rustdoc-json");
    fs::write(&rustdoc, RUSTDOC).unwrap();
    fs::set_permissions(&rustdoc, fs::Permissions::from_mode(0o755)).unwrap();
    let mut cargo = nested_cargo();
    cargo.args(["doc", "--workspace", "--lib", "--no-deps", "--locked"]).env("RUSTDOC", rustdoc);
    // Flags that differ from those of an ordinary `cargo doc` make cargo run rustdoc again.
    assert!(cargo.env("RUSTDOCFLAGS", "--cfg public_api").status().unwrap().success());

    let folder = scratch.with_file_name("doc");
    let own = items_of(&folder, "airside");
    let core = items_of(&folder, "airside_core");
    let names: Vec<_> = own
        .iter()
        .filter_map(|item| item.strip_prefix("pub use airside::"))
        .map(|name| name.trim_start_matches("testkit::"))
        .collect();
    let mut reexported = Vec::new();
    for source in ["airside_cluster", "airside_durable"] {
        let is_reexported = |item: &String| {
            let subject = item.rsplit(" for ").next().unwrap_or(item);
            let mut paths = subject.split(ends_path);
            let path = paths.find_map(|path| path.strip_prefix(source)?.strip_prefix("::"));
            path.and_then(|path| path.split("::").next()).is_some_and(|name| names.contains(&name))
        };
        reexported.extend(items_of(&folder, source).into_iter().filter(is_reexported));
    }
    let core = core.into_iter().filter(|item| !item.contains("airside_core::internal"));
    core.chain(reexported).chain(own.clone()).collect()
}

#[test]
#[ignore = "runs rustdoc"]
fn the_public_api_matches_the_snapshot() {
    let items = public_items();
    let snapshot = fs::read_to_string(SNAPSHOT).unwrap();
    let promised: BTreeSet<_> = snapshot.lines().map(str::to_owned).collect();
    let lost: Vec<_> = promised.difference(&items).collect();
    assert!(lost.is_empty(), "programs that use these would break: {lost:#?}");
    if std::env::var_os("AIRSIDE_UPDATE_API").is_some() {
        let text: String = items.iter().map(|item| format!("{item}\n")).collect();
        fs::write(SNAPSHOT, text).unwrap();
        return;
    }
    let new: Vec<_> = items.difference(&promised).collect();
    assert!(new.is_empty(), "to promise these for good, set AIRSIDE_UPDATE_API=1: {new:#?}");
}
