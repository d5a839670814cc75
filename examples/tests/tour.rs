//! Runs the dispatchers, mailboxes and routers examples, and checks their output.

use std::process::Command;

fn output_lines(program: &str) -> Vec<String> {
    let output = Command::new(program).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().lines().map(str::to_owned).collect()
}

#[test]
fn dispatchers_example_runs_actors_on_expected_threads() {
    let expected = [
        "compute: 2 actors on 1 thread(s), the first called compute",
        "database: 2 actors on 1 thread(s), the first called database",
        "device: 2 actors on 2 thread(s), the first called device",
        "inline: 2 actors on 1 thread(s), the first called main",
        "default: answers while the database dispatcher is blocked",
        "team: one member answers while the other is blocked",
    ];
    let lines = output_lines(env!("CARGO_BIN_EXE_dispatchers"));
    assert_eq!(lines.len(), expected.len(), "{lines:#?}");
    assert!(lines.iter().zip(expected).all(|(line, start)| line.starts_with(start)), "{lines:#?}");
}

#[test]
fn mailboxes_example_prints_expected_order_and_rejections() {
    let expected = [
        "sent: [3, 1, 5, 2, 4]",
        "unbounded: handled [3, 1, 5, 2, 4], refused []",
        "three: handled [3, 1, 5], refused [2, 4]",
        "unbounded-priority: handled [1, 2, 3, 4, 5], refused []",
        "urgent-three: handled [1, 3, 5], refused [2, 4]",
        "newest-first: handled [4, 2, 5, 1, 3], refused []",
    ];
    assert_eq!(output_lines(env!("CARGO_BIN_EXE_mailboxes")), expected);
}

#[test]
fn routers_example_prints_expected_job_counts() {
    let lines = output_lines(env!("CARGO_BIN_EXE_routers"));
    let line_for = |path| lines.iter().find_map(|line| line.strip_prefix(path)).unwrap();
    let counts = |path| {
        let numbers = line_for(path).trim_matches([':', ' ', '[', ']']).split(", ");
        let mut counts: Vec<u32> = numbers.map(|number| number.parse().unwrap()).collect();
        counts.sort_unstable();
        counts
    };
    assert_eq!(counts("/round-robin"), [4; 3]);
    assert_eq!(counts("/random").iter().sum::<u32>(), 12);
    assert_eq!(counts("/smallest-mailbox").iter().sum::<u32>(), 12);
    assert_eq!(counts("/broadcast"), [12; 3]);
    assert_eq!(counts("/consistent-hashing"), [0, 0, 12]);
    assert_eq!(counts("/configured"), [3; 4]);
    assert_eq!(line_for("/scatter-gather"), ": the first answer came from /scatter-gather/2");
}
