//! Entities on real nodes with real disks, with default settings.

use std::fs;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use integration_tests::{Api, until};
use nix::sys::signal::Signal;
use serde_json::json;
use tempfile::{TempDir, tempdir};

use crate::process::{Process, StopLoadOnDrop, airside, free_address, run_to_end};

/// Three voters, which host counters.
struct Voters {
    nodes: Vec<Process>,
    addresses: Vec<String>,
    folder: TempDir,
}

impl Voters {
    fn start() -> Self {
        let addresses: Vec<_> = (0..3).map(|_| free_address()).collect();
        let mut voters = Self { nodes: Vec::new(), addresses, folder: tempdir().unwrap() };
        voters.nodes = (0..3).map(|index| voters.node(index)).collect();
        voters.wait_for_shards();
        voters
    }

    fn data_dir(&self, index: usize) -> String {
        self.folder.path().join(index.to_string()).display().to_string()
    }

    fn node(&self, index: usize) -> Process {
        let bind = &self.addresses[index];
        let voters = self.addresses.join(",");
        Process::start(&["--bind", bind, "--voter", &voters, "--data-dir", &self.data_dir(index)])
    }

    fn wait_for_shards(&self) {
        until("every node has shards", || {
            self.nodes.iter().all(|node| node.api.shard_owners() == 3)
        });
    }

    /// Returns the index of the leader. This may have to wait: after a failed call to the leader, a
    /// node reports no leader until its next call is answered.
    fn leader(&self) -> usize {
        let mut index = None;
        until("a leader is named", || {
            let leader = &self.nodes[0].api.json("/shards")["leader"];
            index = self.addresses.iter().position(|address| leader == address);
            index.is_some()
        });
        index.unwrap()
    }

    fn fences(&self) -> Vec<u64> {
        (0..20).map(|id| increment(&self.nodes[0].api, id).unwrap().fence).collect()
    }
}

/// Where a counter entity runs, and with which fencing number.
#[derive(Debug)]
struct Counter {
    node: String,
    fence: u64,
}

/// Adds 1 to the counter `id`. An error has the HTTP status and the body.
fn increment(api: &Api, id: usize) -> Result<Counter, String> {
    match api.post(&format!("/entities/counter/{id}"), &json!({"add": 1})) {
        (200, answer) => Ok(Counter {
            node: answer["node"].as_str().unwrap().to_owned(),
            fence: answer["fence"].as_u64().unwrap(),
        }),
        (status, problem) => Err(format!("{status} {problem}")),
    }
}

#[test]
fn an_entity_answers_within_ten_seconds_after_its_leader_or_follower_host_is_killed_or_paused() {
    let mut voters = Voters::start();
    for (signal, from_leader) in
        [(Signal::SIGKILL, 0), (Signal::SIGSTOP, 0), (Signal::SIGKILL, 1), (Signal::SIGSTOP, 1)]
    {
        let victim = (voters.leader() + from_leader) % 3;
        let api = voters.nodes[(victim + 1) % 3].api.clone();
        let address = &voters.addresses[victim];
        let id = (0..).find(|id| increment(&api, *id).unwrap().node == *address).unwrap();
        let fence = increment(&api, id).unwrap().fence;
        let signalled_at = Instant::now();
        voters.nodes[victim].signal(signal);
        let has_moved = || {
            increment(&api, id)
                .is_ok_and(|counter| counter.node != *address && counter.fence > fence)
        };
        until("the entity answers again", has_moved);
        eprintln!("{signal} of the leader + {from_leader}: after {:.2?}", signalled_at.elapsed());
        assert!(signalled_at.elapsed() < Duration::from_secs(10), "{:?}", signalled_at.elapsed());
        match signal {
            Signal::SIGSTOP => voters.nodes[victim].signal(Signal::SIGCONT),
            _ => {
                voters.nodes[victim].stop_with(signal);
                voters.nodes[victim] = voters.node(victim);
            }
        }
        let reaches_old_host =
            |node: &Process| increment(&node.api, id).is_ok_and(|counter| counter.node == *address);
        until("the entity moves back", || voters.nodes.iter().all(reaches_old_host));
        voters.wait_for_shards();
    }
}

#[test]
fn fences_rise_across_a_restart_of_all_nodes_and_across_a_recovery() {
    let mut voters = Voters::start();
    let mut highest = voters.fences().into_iter().max().unwrap();
    for loses_disks in [false, true] {
        voters.nodes.clear();
        if loses_disks {
            for index in 1..3 {
                fs::remove_dir_all(voters.data_dir(index)).unwrap();
            }
            let (code, _, error) =
                run_to_end(&mut airside(&["recover", "--data-dir", &voters.data_dir(0)]));
            assert_eq!(code, 0, "{error}");
        }
        voters.nodes = (0..3).map(|index| voters.node(index)).collect();
        until("a counter answers", || increment(&voters.nodes[0].api, 0).is_ok());
        let fences = voters.fences();
        assert!(fences.iter().all(|fence| *fence > highest), "{fences:?} after {highest}");
        highest = fences.into_iter().max().unwrap();
    }
    let voters_changed = || voters.nodes[0].log().contains("the voters have changed");
    until("the others are voters again", voters_changed);
    voters.nodes[0].stop_with(Signal::SIGKILL);
    until("the counters answer without the first node", || {
        (0..20).all(|id| increment(&voters.nodes[1].api, id).is_ok())
    });
}

#[test]
fn a_rolling_restart_of_the_voters_under_load_fails_no_ask() {
    let mut voters = Voters::start();
    let front = Process::start(&["--voter", &voters.addresses.join(",")]);
    let api = &front.api;
    let is_done = AtomicBool::new(false);
    let answered = AtomicUsize::new(0);
    std::thread::scope(|scope| {
        let _stop_load = StopLoadOnDrop(&is_done);
        for _ in 0..4 {
            scope.spawn(|| {
                while !is_done.load(Relaxed) {
                    increment(api, answered.fetch_add(1, Relaxed) % 500).unwrap();
                }
            });
        }
        for index in 0..3 {
            let before = answered.load(Relaxed);
            until("the clients are sending", || answered.load(Relaxed) > before + 200);
            assert_eq!(voters.nodes[index].stop_with(Signal::SIGTERM), Some(0));
            voters.nodes[index] = voters.node(index);
            until("the node has shards again", || voters.nodes[index].api.shard_owners() == 4);
        }
    });
    assert!(!front.log().contains("dead letter"), "{}", front.log());
}

#[test]
fn a_node_can_be_its_own_voter_and_shows_its_shards() {
    let address = free_address();
    let folder = tempdir().unwrap();
    let flags =
        ["--bind", &address, "--voter", &address, "--data-dir", folder.path().to_str().unwrap()];
    let node = Process::start(&flags);
    let client =
        |arguments: &[&str]| run_to_end(airside(arguments).args(["--http", &node.api.address])).1;
    for value in [2, 4] {
        let answer = client(&["ask", "counter", "--entity", "a/b <c>", r#"{"add": 2}"#, "--json"]);
        assert!(answer.contains(&format!(r#""value":{value}"#)), "{answer}");
    }
    assert!(client(&["shards"]).contains(&format!("counter  {address}  256 of 256")));
    let metrics = node.api.get("/metrics").1;
    assert!(metrics.contains("airside_shards{type=\"counter\"} 256"));
    assert!(metrics.contains("airside_quorum_is_leader 1"));
    let status = |path: &str, body| node.api.post(path, &body).0;
    assert_eq!(status("/entities/counter/a", json!({"add": "one"})), 400);
    assert_eq!(status("/entities/other/a", json!({})), 404);
    assert_eq!(status(&format!("/entities/counter/{}", "x".repeat(1025)), json!({})), 413);

    let (code, _, error) = run_to_end(&mut airside(&["recover", flags[4], flags[5]]));
    assert_eq!(code, 1, "{error}");
    assert!(error.contains("in use"), "{error}");
}

#[test]
fn the_health_of_each_voter_is_shown_in_json_metrics_and_the_command_line() {
    let mut voters = Voters::start();
    let leader = voters.leader();
    let victim = (leader + 1) % 3;
    voters.nodes[victim].stop_with(Signal::SIGKILL);
    let api = &voters.nodes[leader].api;
    for (index, health) in [(victim, "not answering"), (leader, "healthy")] {
        let voter = &voters.addresses[index];
        until("the report has it", || api.json("/shards")["voter_health"][voter] == health);
        let series = format!("airside_voter_health{{voter=\"{voter}\",health=\"{health}\"}}");
        until("the metrics have it", || api.metric(&series) == Some(1.0));
        until("the table has it", || {
            let table = run_to_end(&mut airside(&["shards", "--http", &api.address])).1;
            table.lines().any(|row| row.starts_with(voter) && row.ends_with(health))
        });
    }
    assert_eq!(api.json("/shards")["voters"].as_array().unwrap().len(), 3);
}

#[test]
fn quorum_configuration_mistakes_have_clear_errors() {
    let address = free_address();
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("quorum.redb"), "not a store").unwrap();
    let own = ["run", "--http=127.0.0.1:0", "--bind", &address, "--voter", &address];
    for (flags, expected, why) in [
        (&[][..], 2, "--data-dir"),
        (&["--voter", "127.0.0.1:1"], 2, "1, 3 or 5"),
        (&["--set", "airside.cluster.lease=10ms"], 2, "1s to 1h"),
        (&["--data-dir", folder.path().to_str().unwrap()], 1, "is damaged"),
    ] {
        let (code, _, error) = run_to_end(airside(&own).args(flags));
        assert_eq!(code, expected, "{flags:?}: {code} {error}");
        assert!(error.contains(why), "{flags:?}: {code} {error}");
    }
    let refusal = increment(&Process::start(&[]).api, 0).unwrap_err();
    assert!(refusal.starts_with("404"), "{refusal}");
    assert!(refusal.contains("--voter"), "{refusal}");
}

#[test]
fn a_voter_reports_that_it_has_joined_only_when_the_next_one_may_be_stopped() {
    let mut voters = Voters::start();
    for index in 0..3 {
        assert_eq!(voters.nodes[index].stop_with(Signal::SIGTERM), Some(0));
        // The second voter comes back with an empty disk. Without its vote, the quorum would have no
        // majority once the third has stopped.
        if index == 1 {
            fs::remove_dir_all(voters.data_dir(index)).unwrap();
        }
        voters.nodes[index] = voters.node(index);
        until("the voter has joined", || voters.nodes[index].api.get("/health/quorum").0 == 200);
    }
    voters.nodes[0].stop_with(Signal::SIGKILL);
    let last = &voters.nodes[2].api.clone();
    until("entities answer with two voters", || (0..20).all(|id| increment(last, id).is_ok()));
    until("the lost voter is named", || {
        last.get("/dashboard/problems").1.contains(&format!("voter {}", voters.addresses[0]))
    });

    voters.nodes[1].stop_with(Signal::SIGKILL);
    until("the last voter has no quorum", || last.get("/health/quorum").0 == 503);
    until("that is named", || last.get("/dashboard/problems").1.contains("No leader"));
    assert_eq!(last.get("/health/ready").0, 200);
}
