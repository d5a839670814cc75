//! Runs the tutorial's service as the tutorial does: on three nodes, of which one is killed.

use std::io::{BufRead, BufReader};
use std::net::UdpSocket;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

const TICKETS: &str = env!("CARGO_BIN_EXE_tickets");

struct TicketsNode {
    process: Child,
    http: String,
}

impl TicketsNode {
    fn start(folder: &Path, voters: &[String], index: usize) -> Self {
        let mut command = Command::new(TICKETS);
        command.args(["run", "--exit-with-stdin", "--http=127.0.0.1:0", "--bind", &voters[index]]);
        command.args(["--voter", &voters.join(","), "--data-dir", &format!("node{index}")]);
        command.args(["--store", "sqlite:tickets.sqlite"]).current_dir(folder);
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut line = String::new();
        BufReader::new(process.stdout.take().unwrap()).read_line(&mut line).unwrap();
        Self { process, http: line.trim().split_once(", ").unwrap().1.to_owned() }
    }

    /// Repeats the request with its key until it is answered, as the tutorial says that a client may.
    fn ask(&self, key: &str, request: Value) -> Value {
        let mut command = Command::new(TICKETS);
        command.args(["ask", "show", "--entity=hamlet", "--key", key, "--http", &self.http]);
        command.arg(request.to_string());
        let deadline = Instant::now() + Duration::from_secs(120);
        loop {
            let output = command.output().unwrap();
            if output.status.success() {
                return serde_json::from_slice(&output.stdout).unwrap();
            }
            assert!(Instant::now() < deadline, "{output:?}");
        }
    }
}

impl Drop for TicketsNode {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

#[test]
fn held_seats_survive_the_kill_of_a_node_and_a_repeat_holds_no_more() {
    let folder = tempfile::tempdir().unwrap();
    // These ports are below the ephemeral range, so no other socket takes them in the meantime.
    let addresses =
        (0..1000).map(|n| format!("127.0.0.1:{}", 30_000 + (std::process::id() + n) % 2000));
    let voters: Vec<_> = addresses.filter(|it| UdpSocket::bind(it).is_ok()).take(3).collect();
    let [first, second, _third] = [0, 1, 2].map(|n| TicketsNode::start(folder.path(), &voters, n));

    let hold = |customer, count| json!({ "hold": { "customer": customer, "count": count } });
    assert_eq!(first.ask("1", hold("ann", 2)), json!({ "Ok": 98 }));
    drop(first);
    assert_eq!(second.ask("1", hold("ann", 2)), json!({ "Ok": 98 }));
    assert_eq!(second.ask("2", json!({ "pay": { "customer": "ann" } })), json!({ "Ok": 2 }));
    assert_eq!(second.ask("4", json!({ "sold": {} })), json!(2));
    assert_eq!(
        second.ask("3", hold("bob", 99)),
        json!({ "Err": { "TooFewSeats": { "free": 98 } } })
    );
}

#[test]
fn the_tutorial_shows_this_program() {
    let (_, program) = include_str!("../src/bin/tickets.rs").split_once("use std").unwrap();
    assert!(include_str!("../../docs/tutorial.md").contains(program));
}
