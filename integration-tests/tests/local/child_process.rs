//! Runs a test in its own process, for tests that set environment variables or measure memory.

use std::process::Command;

/// This environment variable is set only in the child process.
const CHILD_MARKER: &str = "AIRSIDE_TEST_CHILD";

/// Returns true in the child process, where the caller should run the body of the test.
///
/// In the parent process, it runs the current test again in a child with `variables` set, asserts
/// that the test passes there, and returns false.
pub(crate) fn is_child_or_rerun(variables: &[(&str, &str)]) -> bool {
    if std::env::var_os(CHILD_MARKER).is_some() {
        return true;
    }
    let test = std::thread::current().name().expect("the harness names its threads").to_owned();
    let output = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", &test])
        .env(CHILD_MARKER, "1")
        .envs(variables.iter().copied())
        .output()
        .unwrap();
    let out = String::from_utf8_lossy(&output.stdout);
    let err = output.stderr.escape_ascii();
    assert!(output.status.success() && out.contains(" 1 passed"), "{out}{err}");
    false
}
