//! Metrics, traces, logs and the dashboard.

use std::process::Command;

use integration_tests::until;
use nix::sys::signal::Signal;
use serde_json::Value;

use crate::process::{Process, airside, cluster, pool_flag, run_to_end};

const MARKUP: &str = "<script>alert(\"x\\\")</script>\n<img src=x>";

#[test]
fn metrics_count_by_kind_and_peer_and_forget_a_peer_that_has_left() {
    let (mut nodes, seeds) = cluster(2, &[&pool_flag("jobs", "round-robin", 4)]);
    until("there are four routees", || nodes[0].api.routees("jobs").len() == 4);
    nodes[0].api.count_answers("jobs", 40);
    let labels = "{dispatcher=\"airside.actor.default-dispatcher\",kind=\"echo\"}";
    for (series, expected) in [
        ("messages_total", 20.0),
        ("actors", 2.0),
        ("handler_seconds_count", 2.0),
        ("restarts_total", 0.0),
    ] {
        let value = nodes[1].api.metric(&format!("airside_{series}{labels}"));
        assert_eq!(value, Some(expected), "{series}");
    }
    until("the mailboxes are empty", || nodes[1].api.metric("airside_mailbox_depth") == Some(0.0));
    assert_eq!(nodes[0].api.metric("airside_members{status=\"up\"}"), Some(2.0));
    assert_eq!(nodes[0].api.metric("airside_dead_letters_total"), Some(0.0));
    for series in ["sent_bytes_total", "received_bytes_total", "rtt_seconds"] {
        let series = format!("airside_link_{series}{{peer=\"{}\"}}", seeds[1]);
        assert!(nodes[0].api.metric(&series) > Some(0.0));
    }
    nodes[1].stop_with(Signal::SIGTERM);
    until("the peer's series are removed", || !nodes[0].api.get("/metrics").1.contains(&seeds[1]));
}

#[test]
fn a_member_that_does_not_answer_is_shown_in_json_metrics_and_the_command_line() {
    let (nodes, seeds) = cluster(2, &["--set=airside.cluster.remove-after=1h"]);
    let api = &nodes[0].api;
    for (signal, is_answering, cell) in
        [(Signal::SIGSTOP, false, "no"), (Signal::SIGCONT, true, "yes")]
    {
        nodes[1].signal(signal);
        until("the report shows the change", || {
            let report = api.json("/members");
            let mut members = report["members"].as_array().unwrap().iter();
            members
                .any(|member| member["address"] == seeds[1] && member["answering"] == is_answering)
        });
        let series = format!("airside_member_answering{{peer=\"{}\"}}", seeds[1]);
        assert_eq!(api.metric(&series), Some(f64::from(is_answering)));
        let table = run_to_end(&mut airside(&["members", "--http", &api.address])).1;
        assert!(
            table.lines().any(|row| row.starts_with(&seeds[1]) && row.ends_with(cell)),
            "{table}"
        );
    }
}

fn json_log(node: &Process) -> Vec<Value> {
    let log = node.log();
    let whole_lines = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    whole_lines.map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn a_trace_goes_from_an_http_header_through_a_router_to_another_node() {
    let trace_id = "ab".repeat(16);
    let parent_id = "cd".repeat(8);
    let start = |flags: &[&str]| {
        Process::start_with(
            &[flags, &["--log-format=json"]].concat(),
            &[("RUST_LOG", "airside::trace=debug")],
        )
    };
    let front = start(&[
        &pool_flag("jobs", "random", 1),
        "--set=airside.actor.deployment./jobs.cluster.allow-local-routees=off",
    ]);
    let worker = start(&["--seed", &front.address]);
    until("there is a routee", || front.api.routees("jobs").len() == 1);
    let header = format!("00-{trace_id}-{parent_id}-01");
    assert_eq!(front.api.post_with("/ask/jobs", &[("traceparent", &header)], "{}").0, 200);

    let spans: Vec<_> =
        json_log(&worker).into_iter().filter(|line| line["span"]["trace_id"] == trace_id).collect();
    assert_eq!(spans.len(), 1, "{}", worker.log());
    assert_eq!(spans[0]["span"]["parent_id"], parent_id);
    let actor = spans[0]["span"]["actor"].as_str().unwrap();
    assert!(actor.starts_with('/'), "{actor}");
    assert!(actor.contains("jobs"), "{actor}");
}

/// Returns the HTML of the dashboard after its script has run in a browser.
fn render_dashboard(node: &Process) -> String {
    let profile = tempfile::tempdir().unwrap();
    let mut browser = Command::new(std::env::var("CHROMIUM").unwrap_or("chromium".into()));
    browser.args(["--headless", "--no-sandbox", "--dump-dom", "--virtual-time-budget=2500"]);
    browser.args([
        "--disable-background-networking",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ]);
    browser.arg(format!("--user-data-dir={}", profile.path().display()));
    browser.arg(format!("http://{}/", node.api.address));
    String::from_utf8(browser.output().unwrap().stdout).unwrap()
}

#[test]
#[ignore = "needs Chromium"]
fn the_dashboard_shows_names_as_text_and_drops_a_killed_node() {
    let (mut nodes, seeds) = cluster(3, &[&pool_flag("jobs", "round-robin", 6), "--role", MARKUP]);
    until("there are six routees", || nodes[0].api.routees("jobs").len() == 6);
    let counts = |page: &str| {
        ["class=\"member\"", "class=\"routee\""].map(|text| page.matches(text).count())
    };
    let page = render_dashboard(&nodes[0]);
    assert_eq!(counts(&page), [3, 6], "{page}");
    assert!(page.contains("default-dispatcher"), "{page}");
    assert!(page.contains(&seeds[2]), "{page}");
    assert!(page.contains("&lt;script&gt;alert"));
    assert!(!page.contains("<img"));
    assert_eq!(page.matches("<script").count(), 1);

    nodes[2].stop_with(Signal::SIGKILL);
    until("the killed node is removed", || nodes[0].api.has_members_up(2));
    let page = render_dashboard(&nodes[0]);
    assert_eq!(counts(&page), [2, 4], "{page}");
    assert!(!page.contains(&seeds[2]), "{page}");
}

#[test]
#[ignore = "needs Chromium"]
fn the_dashboard_opens_with_a_stuck_actor_and_shows_charts_and_an_entity_id_as_text() {
    let folder = tempfile::tempdir().unwrap();
    let node = Process::start(&[
        "--standalone",
        folder.path().to_str().unwrap(),
        "--set=airside.actor.stuck-warning-after=1s",
        "--set=airside.actor.deployment./jobs.router=random",
    ]);
    let ask = ["ask", "counter", "--entity", MARKUP, "{}", "--http", &node.api.address];
    until("the entity answers", || run_to_end(&mut airside(&ask)).0 == 0);
    assert!(render_dashboard(&node).contains("No member reports a problem."));

    let api = node.api.clone();
    std::thread::spawn(move || api.post("/ask/jobs", &serde_json::json!({"sleep_ms": 600_000})));
    until("the actor is stuck", || node.api.get("/dashboard/problems").1.contains("stuck"));
    until("there is a history", || node.api.json("/dashboard/activity")["history"][0].is_object());
    let page = render_dashboard(&node);
    assert!(page.contains("is stuck: its handler has run for"), "{page}");
    assert!(page.contains("<path d=\"M"), "{page}");
    assert!(page.contains("/counter/&lt;script&gt;alert"), "{page}");
    assert!(!page.contains("<img"));
}
