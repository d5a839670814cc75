//! The manual's reference of config keys keeps up with the defaults.

const PAGE: &str = include_str!("../../docs/configuration.md");
const DEFAULTS: [&str; 4] = [
    include_str!("../../core/src/reference.conf"),
    include_str!("../../remote/src/reference.conf"),
    include_str!("../../cluster/src/reference.conf"),
    include_str!("../../node/src/http/reference.conf"),
];

/// The full keys and the values of a file that has one setting or brace to a line.
fn settings(text: &str) -> Vec<(String, &str)> {
    let (mut blocks, mut settings) = (Vec::new(), Vec::new());
    for line in text.lines().map(str::trim).filter(|it| !it.is_empty() && !it.starts_with('#')) {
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

/// The rows below each heading that is the path of a block, with their keys in full.
fn documented() -> Vec<(String, &'static str)> {
    let (mut block, mut rows) = (None, Vec::new());
    for line in PAGE.lines() {
        if line.starts_with("##") {
            block = line.split('`').nth(1).filter(|it| it.starts_with("airside"));
        } else if let (Some(block), ["| ", key, " | ", default, ..]) =
            (block, &Vec::from_iter(line.split('`'))[..])
        {
            rows.push((format!("{block}.{key}"), *default));
        }
    }
    rows
}

#[test]
fn manual_lists_exactly_the_default_keys_and_values() {
    let (actual, documented) = (DEFAULTS.map(settings).concat(), documented());
    let missing = Vec::from_iter(actual.iter().filter(|it| !documented.contains(it)));
    let stale = Vec::from_iter(documented.iter().filter(|it| !actual.contains(it)));
    assert!(actual.len() > 70, "{actual:?}");
    assert!(
        missing.is_empty() && stale.is_empty(),
        "docs/configuration.md lacks {missing:#?} and should not have {stale:#?}"
    );
}
