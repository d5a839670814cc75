//! Every public item, with its signature and its auto traits, against the list that is promised.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

const SNAPSHOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/public-api.txt");
/// JSON is an unstable output. Unlocking it for cargo too would rebuild every dependency.
const RUSTDOC: &str = r#"#!/bin/sh
RUSTC_BOOTSTRAP=1 exec rustdoc -Z unstable-options --output-format json "$@"
"#;

fn items_of(folder: &Path, name: &str) -> Vec<String> {
    let builder = public_api::Builder::from_rustdoc_json(folder.join(format!("{name}.json")));
    let api = builder.omit_blanket_impls(true).build().unwrap();
    // A trait that a type lacks is no promise, and `Freeze` cannot be named.
    let is_promise = |item: &String| !item.contains(" !core::") && !item.contains("::Freeze for");
    api.items().map(|item| without_modules(&item.to_string())).filter(is_promise).collect()
}

/// Other crates' types are shown with the private modules that they happen to be in.
fn without_modules(item: &str) -> String {
    let shorten = |word: &str| {
        let parts = Vec::from_iter(word.split("::"));
        let is_kept = |(index, part): &(usize, &&str)| {
            let is_module = parts[index + 1..].iter().any(|it| it.starts_with(char::is_uppercase));
            *index == 0
                || !is_module
                || !part.starts_with(char::is_lowercase)
                || ["testkit", "internal"].contains(part)
        };
        Vec::from_iter(parts.iter().enumerate().filter(is_kept).map(|(_, part)| *part)).join("::")
    };
    item.split_inclusive(|it: char| !it.is_alphanumeric() && !"_:".contains(it))
        .map(shorten)
        .collect()
}

/// Of `airside`, of `airside-core`, and of the types that the first has from `airside-cluster`.
fn public_items() -> BTreeSet<String> {
    let scratch = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let rustdoc = scratch.join("rustdoc-json");
    fs::write(&rustdoc, RUSTDOC).unwrap();
    fs::set_permissions(&rustdoc, fs::Permissions::from_mode(0o755)).unwrap();
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["doc", "--workspace", "--lib", "--no-deps", "--locked"]).env("RUSTDOC", rustdoc);
    // Build scripts watch these, so inheriting them would rebuild ring and all that uses it.
    for (name, _) in std::env::vars_os() {
        let is_ours = |prefix: &str| name.as_encoded_bytes().starts_with(prefix.as_bytes());
        if is_ours("CARGO_PKG_") || is_ours("CARGO_MANIFEST_") {
            cargo.env_remove(name);
        }
    }
    // Other flags than those of the last run have cargo run rustdoc again.
    assert!(cargo.env("RUSTDOCFLAGS", "--cfg public_api").status().unwrap().success());

    let folder = scratch.with_file_name("doc");
    let (own, core) = (items_of(&folder, "airside"), items_of(&folder, "airside_core"));
    let taken = own.iter().filter_map(|item| item.strip_prefix("pub use airside::"));
    let taken = Vec::from_iter(taken.map(|name| format!("airside_cluster::{name}")));
    let is_taken = |item: &String| {
        let subject = item.rsplit(" for ").next().unwrap_or(item);
        let mut paths = subject.split(|it: char| !it.is_alphanumeric() && !"_:".contains(it));
        let path = paths.find(|path| path.starts_with("airside_cluster::")).unwrap_or_default();
        taken.iter().any(|name| path == name || path.starts_with(&format!("{name}::")))
    };
    let cluster = items_of(&folder, "airside_cluster").into_iter().filter(is_taken);
    let core = core.into_iter().filter(|item| !item.contains("airside_core::internal"));
    core.chain(cluster).chain(own.clone()).collect()
}

#[test]
#[ignore = "runs rustdoc"]
fn the_public_api_is_the_promised_one() {
    let (items, snapshot) = (public_items(), fs::read_to_string(SNAPSHOT).unwrap());
    let promised = BTreeSet::from_iter(snapshot.lines().map(str::to_owned));
    let lost = Vec::from_iter(promised.difference(&items));
    assert!(lost.is_empty(), "programs that use these would break: {lost:#?}");
    if std::env::var_os("AIRSIDE_UPDATE_API").is_some() {
        return fs::write(SNAPSHOT, String::from_iter(items.iter().map(|it| format!("{it}\n"))))
            .unwrap();
    }
    let new = Vec::from_iter(items.difference(&promised));
    assert!(new.is_empty(), "to promise these for good, set AIRSIDE_UPDATE_API=1: {new:#?}");
}
