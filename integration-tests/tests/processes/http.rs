//! The HTTP contract.

use std::io::{Read, Write};
use std::net::TcpStream;

use integration_tests::{TIMEOUT, until};
use nix::sys::signal::Signal;
use serde_json::json;

use crate::process::{Process, pool_flag};

const LOCAL: &str = "--set=airside.actor.deployment./jobs { router = round-robin }";

#[test]
fn an_ask_has_a_status_for_each_outcome() {
    let nowhere = pool_flag("nowhere", "random", 1);
    let no_role = "--set=airside.actor.deployment./nowhere.cluster.use-roles=[absent]";
    let node = Process::start(&[LOCAL, &nowhere, no_role, "--set=airside.http.ask-timeout=2s"]);
    let answer = json!({"text": "hi", "node": node.address, "routee": "/jobs/1", "handled": 1});
    assert_eq!(node.api.post("/ask/jobs", &json!({"text": "hi", "sleep_ms": 0})), (200, answer));
    for (path, body, expected) in [
        ("/ask/jobs", "{", 400),
        ("/ask/jobs", r#"{"sleep_ms": -1}"#, 400),
        ("/ask/nobody", "{}", 404),
        ("/ask/nowhere", "{}", 503),
        ("/ask/jobs", r#"{"sleep_ms": 600000}"#, 504),
    ] {
        let (status, text) = node.api.post_with(path, &[], body);
        assert_eq!(status, expected, "{path} {body}: {status} {text}");
        assert!(text.starts_with("{\"error\":"), "{path} {body}: {status} {text}");
    }
}

#[test]
fn a_node_is_ready_without_its_seeds_and_not_while_it_leaves() {
    let node = Process::start(&[LOCAL, "--seed", &crate::process::free_address()]);
    assert_eq!(node.api.get("/health/live").0, 200);
    assert_eq!(node.api.get("/health/ready").0, 200);
    let client = node.api.clone();
    std::thread::spawn(move || client.post("/ask/jobs", &json!({"sleep_ms": 600_000})));
    until("the routee is busy", || node.api.routees("jobs")[0].depth == 1);
    node.signal(Signal::SIGTERM);
    until("the node is not ready", || node.api.get("/health/ready").0 == 503);
    until("the node's status is leaving", || node.api.members()[&node.address] == "leaving");
    assert_eq!(node.api.get("/health/live").0, 200);
}

#[test]
fn an_oversized_body_is_refused_before_it_has_all_been_sent() {
    let node = Process::start(&[LOCAL, "--set=airside.http.max-body-size=1KiB"]);
    let endless_chunk = format!("Transfer-Encoding: chunked\r\n\r\nffffff\r\n{}", " ".repeat(2000));
    for rest in ["Content-Length: 99999999999\r\n\r\n", &endless_chunk] {
        let mut stream = TcpStream::connect(&node.api.address).unwrap();
        stream.set_read_timeout(Some(TIMEOUT)).unwrap();
        let request = format!("POST /ask/jobs HTTP/1.1\r\nHost: localhost\r\n{rest}");
        stream.write_all(request.as_bytes()).unwrap();
        let mut status = [0; 12];
        stream.read_exact(&mut status).unwrap();
        assert_eq!(&status, b"HTTP/1.1 413");
    }
}

#[test]
fn a_post_to_a_non_loopback_address_needs_the_token_unless_the_config_waives_it() {
    let open = [LOCAL, "--http=0.0.0.0:0", "--set=airside.http.allow-posts-without-token=on"];
    let status = |node: &Process, headers: &[_]| node.api.post_with("/ask/jobs", headers, "{}").0;
    let right = [("Authorization", "Bearer sesame")];
    let wrong = [("Authorization", "Bearer sesam")];

    let guarded = Process::start_with(&open[..2], &[("AIRSIDE_HTTP_TOKEN", "sesame")]);
    assert_eq!([&[][..], &wrong, &right].map(|headers| status(&guarded, headers)), [401, 401, 200]);
    assert_eq!(guarded.api.get("/members").0, 200);
    assert_eq!(status(&Process::start(&open[..2]), &right), 401);
    assert_eq!(status(&Process::start(&open), &[]), 200);
}

#[test]
fn a_page_on_another_origin_cannot_post() {
    let node = Process::start(&[LOCAL]);
    let status = |headers: &[_]| node.api.post_with("/ask/jobs", headers, "{}").0;
    assert_eq!(status(&[("Origin", "http://elsewhere.example")]), 403);
    assert_eq!(status(&[("Origin", "null")]), 403);
    assert_eq!(status(&[("Origin", "http://rebound.example"), ("Host", "rebound.example")]), 403);
    assert_eq!(status(&[("Origin", &format!("http://{}", node.api.address))]), 200);
}
