//! For tests that need an environment, or a heap, of their own.

use std::process::Command;

const CHILD_MARKER: &str = "AIRSIDE_TEST_CHILD";

/// Runs the current test again in a process with `variables` set, checks that it passes there, and
/// returns false. In that process it returns true.
pub fn is_child_or_rerun(variables: &[(&str, &str)]) -> bool {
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
    let (out, err) = (String::from_utf8_lossy(&output.stdout), output.stderr.escape_ascii());
    assert!(output.status.success() && out.contains(" 1 passed"), "{out}{err}");
    false
}
