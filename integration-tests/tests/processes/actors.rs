//! Finding a stuck actor from any node, and killing it.

use integration_tests::until;
use nix::sys::signal::Signal;
use serde_json::json;
use tempfile::tempdir;

use crate::process::{Process, airside, cluster, pool_flag, run_to_end};

#[test]
fn an_actor_that_hangs_is_the_first_row_on_every_node_is_logged_and_can_be_killed_from_another() {
    let (nodes, seeds) = cluster(3, &[&pool_flag("jobs", "round-robin", 6)]);
    until("there are six routees", || nodes[0].api.routees("jobs").len() == 6);
    let api = nodes[0].api.clone();
    let hanging = std::thread::spawn(move || api.post("/ask/jobs", &json!({"sleep_ms": 600_000})));
    let first_row =
        |node: &Process| node.api.json("/actors?sort=busy&limit=3")["actors"][0].clone();
    until("the handler is seen", || first_row(&nodes[0])["busy_ms"].as_u64() > Some(500));
    let row = first_row(&nodes[0]);
    let (path, address) = (row["path"].as_str().unwrap(), row["node"].as_str().unwrap());
    assert_eq!((&row["kind"], &row["depth"]), (&json!("echo"), &json!(1)));

    let host = nodes.iter().find(|node| node.address == address).unwrap();
    until("its node names it", || {
        host.log().lines().any(|line| line.contains("may be stuck") && line.contains(path))
    });
    for node in &nodes {
        let first = first_row(node);
        assert_eq!((&first["path"], &first["node"]), (&row["path"], &row["node"]));
        assert!(first["busy_ms"].as_u64() >= Some(10_000), "{first}");
    }
    let other = nodes.iter().find(|node| node.address != address).unwrap();
    let table = run_to_end(&mut airside(&["top", "--http", &other.api.address])).1;
    assert!(table.lines().nth(1).unwrap().contains(path), "{table}");

    let kill = |node: &str| other.api.post("/actors/kill", &json!({"node": node, "path": path}));
    assert_eq!(kill("127.0.0.1:1").0, 404);
    assert_eq!(kill(address), (200, json!({"node": address, "path": path, "terminated": true})));
    assert_eq!(hanging.join().unwrap().0, 504);
    assert!(first_row(other)["busy_ms"].as_u64() < Some(10_000));

    nodes[2].signal(Signal::SIGSTOP);
    assert_eq!(nodes[0].api.json("/actors")["unanswered"][0]["node"], seeds[2]);
}

#[test]
fn the_routes_need_the_token_and_the_commands_show_an_id_as_text() {
    let folder = tempdir().unwrap();
    let token = [("AIRSIDE_HTTP_TOKEN", "sesame")];
    let node = Process::start_with(&["--standalone", folder.path().to_str().unwrap()], &token);
    let command = |arguments: &[&str]| {
        run_to_end(airside(arguments).args(["--http", &node.api.address]).envs(token))
    };
    let id = "a/<b>\"c\"\n\x1b[2J";
    let path = format!("/counter/{id}");
    until("the entity answers", || {
        command(&["ask", "counter", "--entity", id, r#"{"add": 1}"#]).0 == 0
    });

    assert_eq!(node.api.get("/actors").0, 401);
    assert_eq!(node.api.post("/actors/kill", &json!({"path": path})).0, 401);
    assert_eq!(run_to_end(&mut airside(&["top", "--http", &node.api.address])).0, 1);
    let (_, _, error) = command(&["top", "--limit", "1001"]);
    assert!(error.contains("at most 1000"), "{error}");

    let shown = r#"/counter/a/<b>"c"\n\u{1b}[2J"#;
    for arguments in [&["top", "--sort", "depth"][..], &["kill", &path]] {
        let (code, output, error) = command(arguments);
        assert_eq!(code, 0, "{error}");
        assert!(output.contains(shown) && !output.contains('\x1b'), "{output}");
    }
    let (code, _, error) = command(&["kill", &path, "--node", &node.address]);
    assert!(code == 1 && error.contains("404") && !error.contains('\x1b'), "{error}");
    assert!(!node.log().contains('\x1b'));
}
