//! One node with a folder of its own, and the account's routes.

use std::fs;

use integration_tests::until;
use nix::sys::signal::Signal;
use serde_json::json;
use tempfile::tempdir;

use super::{balance, deposit, post};
use crate::process::{Process, airside, run_to_end};

#[test]
fn a_standalone_node_keeps_its_money_reminders_and_keys_when_it_restarts_at_another_port() {
    let folder = tempdir().unwrap();
    let data = folder.path().join("my data");
    let start = || {
        Process::start(&["--standalone", data.to_str().unwrap(), "--set=airside.cluster.lease=1s"])
    };
    let transfer = json!({"op": "transfer", "to": "bob", "amount": 3});
    let mut node = start();
    assert_eq!(deposit(&node.api, "ann", 10), 10);
    let first = post(&node.api, "ann", Some("k"), &transfer);
    assert_eq!((first.0, &first.1["balance"]), (200, &json!(7)));
    post(&node.api, "ann", None, &json!({"op": "deposit", "amount": 100, "after_ms": 500}));

    for signal in [Signal::SIGKILL, Signal::SIGTERM] {
        node.stop_with(signal);
        node = start();
        until("the reminder has fired", || balance(&node.api, "ann") == 107);
        assert_eq!(post(&node.api, "ann", Some("k"), &transfer), first);
        until("the transfer has arrived", || balance(&node.api, "bob") == 3);
    }
    let log = node.log();
    assert!(log.lines().all(|line| line.contains("INFO") || line.contains("secret")), "{log}");
}

#[test]
fn the_routes_refuse_a_reused_key_and_a_bad_request_and_commits_show_in_the_metrics() {
    let folder = tempdir().unwrap();
    let node = Process::start(&["--standalone", folder.path().to_str().unwrap()]);
    let api = &node.api;
    assert_eq!(post(api, "a%00%2Fb", Some("k"), &json!({"op": "deposit", "amount": 5})).0, 200);
    assert_eq!(post(api, "a%00%2Fb", Some("k"), &json!({"op": "deposit", "amount": 6})).0, 422);
    for (request, status) in [
        (json!({"op": "deposit", "amount": -1}), 400),
        (json!({"op": "deposit", "amount": 1, "after": 5}), 400),
        (json!({"op": "steal"}), 400),
        (json!({"op": "deposit", "amount": u64::MAX}), 200),
        (json!({"op": "transfer", "to": "", "amount": 1}), 200),
        (json!({"op": "transfer", "to": "b".repeat(1025), "amount": 1}), 500),
        (json!({"op": "transfer", "to": "b", "amount": 6}), 200),
    ] {
        assert_eq!(post(api, "a%00%2Fb", None, &request).0, status, "{request}");
    }
    assert_eq!(balance(api, "a%00%2Fb"), 5);
    let ask = [
        "ask",
        "account",
        "--entity=c",
        "--key=k",
        r#"{"op": "deposit", "amount": 2}"#,
        "--http",
        &api.address,
    ];
    assert_eq!([run_to_end(&mut airside(&ask)).0, run_to_end(&mut airside(&ask)).0], [0, 0]);
    assert_eq!(balance(api, "c"), 2);

    // A plain entity ignores the header, as it did in release 1.
    for value in [r#""value":1"#, r#""value":2"#] {
        let (_, answer) =
            api.post_with("/entities/counter/a", &[("Idempotency-Key", "k")], r#"{"add": 1}"#);
        assert!(answer.contains(value), "{answer}");
    }
    for (series, value) in [
        ("airside_commit_seconds_count", 2.0),
        ("airside_commit_rows_sum", 4.0),
        ("airside_store_answering", 1.0),
        (r#"airside_oldest_stored_message_seconds{type="account"}"#, 0.0),
    ] {
        until(series, || api.metric(series) == Some(value));
    }
}

#[test]
fn a_store_that_cannot_be_used_stops_the_start_with_its_cause_and_without_its_password() {
    let folder = tempdir().unwrap();
    let (data, notes) = (folder.path().join("data"), folder.path().join("notes.txt"));
    fs::write(&notes, "These notes are long enough to be taken for the header of a database.")
        .unwrap();
    let standalone = format!("--standalone={}", data.display());
    let closed_port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    for (store, flag, code, cause) in [
        (format!("sqlite:{}", notes.display()), &*standalone, 1, "the store is foreign"),
        (
            format!("postgres://app:hunter2@{closed_port}/shop"),
            &standalone,
            1,
            "the store is unreachable",
        ),
        (
            "mysql://app:hunter2@db/shop".into(),
            &standalone,
            2,
            "must be sqlite:PATH, or postgres://",
        ),
        ("postgres://app:hunter2@db/shop".into(), "--role=a", 2, "entities need a quorum"),
    ] {
        let mut command = airside(&["run", "--bind=127.0.0.1:0", "--http=127.0.0.1:0", flag]);
        let (actual, _, errors) =
            run_to_end(command.env("AIRSIDE_STORE", &store).env("RUST_LOG", "trace"));
        assert!(
            actual == code && errors.contains(cause) && !errors.contains("hunter2"),
            "{actual} {errors}"
        );
    }
    let (code, _, errors) = run_to_end(&mut airside(&["run", &standalone, "--voter=127.0.0.1:1"]));
    assert!(code == 2 && errors.contains("cannot be used together with"), "{errors}");
}

#[test]
fn a_password_is_not_repeated_when_the_command_line_or_a_config_file_is_wrong() {
    const URL: &str = "postgres://app:hunter2@db/shop";
    let folder = tempdir().unwrap();
    let file = |name: &str| {
        let path = folder.path().join(name);
        fs::write(&path, format!("airside.durable.store = {URL}\n")).unwrap();
        path.display().to_string()
    };
    for (arguments, cause) in [
        (["check-config", &file("a.toml")], "line 1"),
        (["check-config", &file("a.conf")], "airside.durable.store"),
        (["run", URL], "postgres://…@db/shop"),
        (["store", URL], "postgres://…@db/shop"),
        (["run", &format!("--set=airside.durable.store={URL}")], "entities need a quorum"),
    ] {
        let (code, _, errors) = run_to_end(&mut airside(&arguments));
        assert!(code == 2 && errors.contains(cause) && !errors.contains("hunter2"), "{errors}");
    }
}
