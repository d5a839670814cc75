//! Checks that the config reference in the manual matches the `reference.conf` files.

const PAGE: &str = include_str!("../../docs/configuration.md");
const DEFAULTS: [&str; 5] = [
    include_str!("../../core/src/reference.conf"),
    include_str!("../../remote/src/reference.conf"),
    include_str!("../../cluster/src/reference.conf"),
    include_str!("../../durable/src/reference.conf"),
    include_str!("../../node/src/http/reference.conf"),
];

/// Returns the full key and the value of each setting. Each line of `text` must hold at most one
/// setting or one brace.
fn settings(text: &str) -> Vec<(String, &str)> {
    let mut blocks = Vec::new();
    let mut settings = Vec::new();
    for line in
        text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'))
    {
        if let Some(block) = line.strip_suffix(" {") {
            blocks.push(block);
        } else if line == "}" {
            blocks.pop();
        } else {
            let (key, value) = line.split_once(" = ").or(line.split_once(' ')).expect(line);
            settings.push((format!("{}.{key}", blocks.join(".")), value));
        }
    }
    settings
}

/// Returns the full key and the default of each table row in the manual. Only tables under a
/// heading that names a config block are read.
fn documented() -> Vec<(String, &'static str)> {
    let mut block = None;
    let mut rows = Vec::new();
    for line in PAGE.lines() {
        if line.starts_with("##") {
            block = line.split('`').nth(1).filter(|name| name.starts_with("airside"));
        } else if let Some(block) = block {
            let parts: Vec<_> = line.split('`').collect();
            if let ["| ", key, " | ", default, ..] = parts[..] {
                rows.push((format!("{block}.{key}"), default));
            }
        }
    }
    rows
}

#[test]
fn manual_lists_exactly_the_default_keys_and_values() {
    let actual = DEFAULTS.map(settings).concat();
    let documented = documented();
    let missing: Vec<_> = actual.iter().filter(|row| !documented.contains(row)).collect();
    let stale: Vec<_> = documented.iter().filter(|row| !actual.contains(row)).collect();
    assert!(actual.len() > 70, "{actual:?}");
    assert!(
        missing.is_empty() && stale.is_empty(),
        "docs/configuration.md lacks {missing:#?} and should not have {stale:#?}"
    );
}
