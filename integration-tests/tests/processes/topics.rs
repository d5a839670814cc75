//! Topics and presence over HTTP and on the command line.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::{Duration, Instant};

use integration_tests::{RawClient, until, within};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::process::{Process, airside, cluster, free_address, run_to_end};

fn message(data: &str) -> Option<(String, String)> {
    Some(("message".to_owned(), data.to_owned()))
}

#[test]
fn json_arrives_as_it_was_sent_and_a_killed_nodes_users_are_offline_within_ten_seconds() {
    let (mut nodes, addresses) = cluster(3, &[]);
    let mut ann = nodes[0].api.subscribe("/topics/room/1?as=ann");
    let _bob = nodes[2].api.subscribe("/topics/room%2F1?as=b%C3%B6b+%22");
    let cy = nodes[1].api.subscribe("/topics/room/1?as=cy");
    let present = |node: &Process| node.api.json("/topics/room/1/presence")["present"].clone();
    let one = |name: &str, index: usize| json!({"name": name, "node": addresses[index]});
    until("all three are present", || {
        present(&nodes[1]).as_array().is_some_and(|it| it.len() == 3)
    });
    assert!(present(&nodes[0]).as_array().unwrap().contains(&one("böb \"", 2)));
    drop(cy);

    let exact = r#"{"z": 12345678901234567890123, "a": [1.10, "\n\ndata: x"]}"#;
    for body in [exact, "{\r\n\n\"event\": 1\n}", "null"] {
        assert_eq!(nodes[1].api.post_with("/topics/room/1", &[], body).0, 202);
    }
    let mut messages = ann.by_ref().filter(|(event, _)| event == "message");
    for expected in [exact, r#"{   "event": 1 }"#, "null"] {
        assert_eq!(messages.next(), message(expected));
    }
    assert_eq!(nodes[1].api.metric("airside_topic_published_total"), Some(3.0));
    assert_eq!(nodes[0].api.metric("airside_topic_subscriptions"), Some(1.0));
    assert_eq!(nodes[0].api.metric("airside_topic_received_total"), Some(3.0));
    let mut own = nodes[0].api.subscribe("/topics/local");
    assert_eq!(nodes[0].api.post("/topics/local", &json!(1)).0, 202);
    assert_eq!(own.next(), message("1"));
    assert_eq!(nodes[1].api.metric("airside_topic_received_total"), Some(0.0));
    assert!(!nodes[0].api.get("/metrics").1.contains("room/1"));

    let killed_at = Instant::now();
    nodes[2].stop_with(Signal::SIGKILL);
    within(Duration::from_secs(10), killed_at, "only ann is present", || {
        nodes[..2].iter().all(|node| present(node) == json!([one("ann", 0)]))
    });
    let (event, data) = ann.next().unwrap();
    assert_eq!(event, "gap");
    assert_eq!(serde_json::from_str::<Value>(&data).unwrap()["cause"], "unreachable");
    assert_eq!(nodes[0].stop_with(Signal::SIGTERM), Some(0));
    assert!(ann.all(|(event, _)| event == "gap"));
}

#[test]
fn a_client_that_does_not_read_gets_a_gap_and_holds_up_nobody() {
    let node = Process::start(&["--set=airside.cluster.topics.buffer=10"]);
    let (mut slow, mut quick) = (node.api.subscribe("/topics/a"), node.api.subscribe("/topics/a"));
    let large = json!("x".repeat(500_000)).to_string();
    for body in [&*large; 60].into_iter().chain(["0"]) {
        assert_eq!(node.api.post_with("/topics/a", &[], body).0, 202);
        assert!(quick.next() == message(body));
    }
    let missed: Vec<_> = slow.by_ref().take_while(|(_, data)| data != "0").collect();
    assert!(missed.iter().any(|(event, data)| event == "gap" && data.contains("lagged")));
}

#[test]
fn bad_requests_are_named_and_the_routes_need_what_a_post_needs() {
    let node = Process::start(&["--seed", &free_address()]);
    let (status, text) = node.api.get("/topics/room/presence");
    assert!(status == 503 && text.contains("not yet heard"), "{status} {text}");
    let too_long = format!("/topics/{}", "x".repeat(1025));
    for (path, body, expected) in [
        ("/topics/room", "{", 400),
        ("/topics/room", "", 400),
        (&too_long, "1", 400),
        ("/topics/%FF", "1", 400),
        ("/topics/room/presence", "1", 405),
    ] {
        let (status, text) = node.api.post_with(path, &[], body);
        assert!(status == expected && text.starts_with("{\"error\":"), "{path}: {status} {text}");
    }
    for path in [&too_long, "/topics/room?as=", "/topics/room?as=a&as=b"] {
        assert_eq!(node.api.get(path).0, 400, "{path}");
    }

    let status = |node: &Process, path: &str, header: &str| {
        let request = format!("GET {path} HTTP/1.1\r\n{header}\r\n\r\n");
        RawClient::connect(&node.api.address).send(&request).read_status()
    };
    let guarded = Process::start_with(&[], &[("AIRSIDE_HTTP_TOKEN", "sesame")]);
    let open = Process::start(&["--http=0.0.0.0:0"]);
    for path in ["/topics/room", "/topics/room/presence"] {
        for header in ["Origin: http://a.test", "Host: a.test", "Sec-Fetch-Site: cross-site"] {
            assert_eq!(status(&node, path, header), 403, "{header}");
        }
        assert_eq!(status(&open, path, "Host: localhost"), 401);
        assert_eq!(status(&guarded, path, "Host: localhost"), 401);
        assert_eq!(status(&guarded, path, "Authorization: Bearer sesame"), 200);
    }
    assert_eq!(guarded.api.post("/topics/room", &json!(1)).0, 401);
}

#[test]
fn subscribe_prints_what_publish_sends_and_fails_when_the_node_stops() {
    let token = [("AIRSIDE_HTTP_TOKEN", "sesame")];
    let mut node = Process::start_with(&[], &token);
    let command = |arguments: &[&str]| {
        let mut command = airside(arguments);
        command.args(["--http", &node.api.address]).envs(token);
        command
    };
    let mut subscribe = command(&["subscribe", "a/presence", "--as", "ann & bob"]);
    let mut subscriber = subscribe.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut notices = BufReader::new(subscriber.stderr.take().unwrap()).lines();
    assert!(notices.next().unwrap().unwrap().starts_with("subscribed"));
    for body in [r#"{"text": "hi"}"#, "-1"] {
        let published = run_to_end(&mut command(&["publish", "a/presence", body]));
        assert_eq!(published, (0, String::new(), String::new()));
    }
    assert_eq!(run_to_end(&mut command(&["publish", "a", "hi"])).0, 2);
    let mut output = BufReader::new(subscriber.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(output.by_ref().take(2).collect::<Vec<_>>(), [r#"{"text": "hi"}"#, "-1"]);
    node.stop_with(Signal::SIGTERM);
    assert_eq!(subscriber.wait().unwrap().code(), Some(1));
    assert!(notices.next().unwrap().unwrap().contains("the subscription has ended"));
}
