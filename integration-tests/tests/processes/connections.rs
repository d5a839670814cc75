//! The HTTP server's limits on connections, and its timeouts.

use integration_tests::{Api, RawClient, until};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::json;

use crate::process::Process;

const JOBS: &str = "--set=airside.actor.deployment./jobs { router = round-robin }";
/// With these flags, no connection ends because of a timeout while a test runs.
const PATIENT: [&str; 3] =
    [JOBS, "--set=airside.http.client-timeout=1h", "--set=airside.http.ask-timeout=1h"];
const STUCK_REQUEST: &str = r#"{"sleep_ms": 600000}"#;

/// Lets this process, and the nodes that it starts, open as many files as the system allows.
fn raise_descriptor_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    let current = Some(maximum.unwrap_or(u64::MAX).min(16_384));
    setrlimit(Resource::Nofile, Rlimit { current, maximum }).unwrap();
}

/// Probes on new connections, as a kubelet does.
#[track_caller]
fn assert_probes_answer(node: &Process) {
    for path in ["/health/live", "/health/ready"] {
        assert_eq!(Api::new(&node.api.address).get(path).0, 200, "{path}");
    }
}

#[test]
fn the_probes_answer_while_more_clients_stall_than_there_are_descriptors() {
    raise_descriptor_limit();
    let stuck_ask = format!("POST /ask/jobs HTTP/1.1\r\nContent-Length: 20\r\n\r\n{STUCK_REQUEST}");
    for sent in [
        "",
        "GET /health/live HTTP/1.1\r\n",
        "GET /health/live HTTP/1.1\r\n\r\n",
        "POST /ask/jobs HTTP/1.1\r\nContent-Length: 2\r\n\r\n{",
        &stuck_ask,
    ] {
        let node = Process::start_with_descriptors(1024, &PATIENT);
        let _clients: Vec<_> =
            (0..1030).map(|_| RawClient::connect(&node.api.address).send(sent)).collect();
        assert_probes_answer(&node);
        let log = node.log();
        assert_eq!(log.matches("limit of 896 connections").count(), 1, "{sent:?}: {log}");
        assert!(!log.contains("cannot accept"), "{sent:?}: {log}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn the_probes_answer_when_the_descriptors_run_out_below_the_limit_on_connections() {
    let node = Process::start(&PATIENT);
    assert_probes_answer(&node);
    let pid = rustix::process::Pid::from_raw(node.id());
    let limit = Rlimit { current: Some(100), maximum: Some(100) };
    rustix::process::prlimit(pid, Resource::Nofile, limit).unwrap();
    let _clients: Vec<_> = (0..200).map(|_| RawClient::connect(&node.api.address)).collect();
    assert_probes_answer(&node);
    assert!(node.log().contains("cannot accept"));
}

#[test]
fn five_thousand_concurrent_requests_are_all_served() {
    raise_descriptor_limit();
    let node = Process::start(&PATIENT);
    let clients: Vec<_> = (0..5000).map(|_| RawClient::connect(&node.api.address)).collect();
    let clients: Vec<_> =
        clients.into_iter().map(|client| client.post("/ask/jobs", "{}")).collect();
    for mut client in clients {
        assert_eq!(client.read_status(), 200);
    }
}

#[test]
fn a_client_that_stalls_is_disconnected_but_a_slow_actor_is_waited_for() {
    let node = Process::start(&[
        JOBS,
        "--set=airside.http.client-timeout=2s",
        "--set=airside.http.idle-timeout=2s",
        "--set=airside.http.max-body-size=32MiB",
    ]);
    let connect = || RawClient::connect(&node.api.address);
    let mut silent = connect();
    let mut half_head = connect().send("GET /health/live HTTP/1.1\r\n");
    let mut half_body = connect().send("POST /ask/jobs HTTP/1.1\r\nContent-Length: 2\r\n\r\n{");
    let mut idle = connect().send("GET /health/live HTTP/1.1\r\n\r\n");
    let mut patient = connect().post("/ask/jobs", r#"{"sleep_ms": 3000}"#);
    assert_eq!(silent.read_until_closed(), 0);
    assert_eq!(half_head.read_until_closed(), 0);
    for (client, status) in [(&mut half_body, 408), (&mut idle, 200), (&mut patient, 200)] {
        assert_eq!(client.read_status(), status);
        client.read_until_closed();
    }

    // The response is larger than the buffers of both sockets.
    let size = 16 << 20;
    let mut not_reading =
        connect().post("/ask/jobs", &json!({"text": "x".repeat(size)}).to_string());
    assert_eq!(not_reading.read_status(), 200);
    until("only the scrape is connected", || {
        node.api.metric("airside_http_connections") == Some(1.0)
    });
    assert!(not_reading.read_until_closed() < size);
}
