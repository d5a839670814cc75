//! Running cargo from within a test.

use std::process::Command;

/// Returns a cargo command that can reuse what has been built for the running test.
pub fn nested_cargo() -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    // Build scripts watch these variables, so inheriting them would rebuild ring and its users.
    for (name, _) in std::env::vars_os() {
        let is_ours = |prefix: &str| name.as_encoded_bytes().starts_with(prefix.as_bytes());
        if is_ours("CARGO_PKG_") || is_ours("CARGO_MANIFEST_") {
            cargo.env_remove(name);
        }
    }
    cargo
}
