//! Entities on real nodes with real disks, with default settings.

use std::fs;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use integration_tests::{Api, until};
use nix::sys::signal::Signal;
use serde_json::json;
use tempfile::{TempDir, tempdir};

use crate::failures::StopLoadOnDrop;
use crate::process::{Process, airside, free_address, run_to_end};

/// Three voters, which host counters.
struct Voters {
    nodes: Vec<Process>,
    addresses: Vec<String>,
    folder: TempDir,
}

impl Voters {
    fn start() -> Self {
        let addresses = Vec::from_iter((0..3).map(|_| free_address()));
        let mut voters = Self { nodes: Vec::new(), addresses, folder: tempdir().unwrap() };
        voters.nodes = (0..3).map(|index| voters.node(index)).collect();
        voters.wait_for_shards();
        voters
    }

    fn data_dir(&self, index: usize) -> String {
        self.folder.path().join(index.to_string()).display().to_string()
    }

    fn node(&self, index: usize) -> Process {
        let (bind, voters) = (&self.addresses[index], self.addresses.join(","));
        Process::start(&["--bind", bind, "--voter", &voters, "--data-dir", &self.data_dir(index)])
    }

    fn wait_for_shards(&self) {
        until("every node has shards", || self.nodes.iter().all(|it| it.api.shard_owners() == 3));
    }

    /// A node names none after any call that has failed, until the next is answered.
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
        (0..20).map(|id| increment(&self.nodes[0].api, id).unwrap().1).collect()
    }
}

/// The node and the fence of a counter, or the error.
fn increment(api: &Api, id: usize) -> Result<(String, u64), String> {
    match api.post(&format!("/entities/counter/{id}"), &json!({"add": 1})) {
        (200, it) => Ok((it["node"].as_str().unwrap().to_owned(), it["fence"].as_u64().unwrap())),
        (status, problem) => Err(format!("{status} {problem}")),
    }
}

#[test]
fn an_entity_answers_within_ten_seconds_of_its_node_s_kill_or_freeze_the_leader_s_included() {
    let mut voters = Voters::start();
    for (signal, from_leader) in
        [(Signal::SIGKILL, 0), (Signal::SIGSTOP, 0), (Signal::SIGKILL, 1), (Signal::SIGSTOP, 1)]
    {
        let victim = (voters.leader() + from_leader) % 3;
        let (api, address) =
            (voters.nodes[(victim + 1) % 3].api.clone(), &voters.addresses[victim]);
        let id = (0..).find(|id| increment(&api, *id).unwrap().0 == *address).unwrap();
        let (fence, signalled_at) = (increment(&api, id).unwrap().1, Instant::now());
        voters.nodes[victim].signal(signal);
        let has_moved =
            || increment(&api, id).is_ok_and(|(node, new)| node != *address && new > fence);
        until("it answers again", has_moved);
        eprintln!("{signal} of the leader + {from_leader}: after {:.2?}", signalled_at.elapsed());
        assert!(signalled_at.elapsed() < Duration::from_secs(10), "{:?}", signalled_at.elapsed());
        match signal {
            Signal::SIGSTOP => voters.nodes[victim].signal(Signal::SIGCONT),
            _ => {
                voters.nodes[victim].stop_with(signal);
                voters.nodes[victim] = voters.node(victim);
            }
        }
        let has_it_back =
            |node: &Process| increment(&node.api, id).is_ok_and(|it| it.0 == *address);
        until("it moves back", || voters.nodes.iter().all(has_it_back));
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
            (1..3).for_each(|index| fs::remove_dir_all(voters.data_dir(index)).unwrap());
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
    let has_three = || voters.nodes[0].log().contains("the voters have changed");
    until("the others are voters again", has_three);
    voters.nodes[0].stop_with(Signal::SIGKILL);
    until("they go on without the first", || {
        (0..20).all(|id| increment(&voters.nodes[1].api, id).is_ok())
    });
}

#[test]
fn a_rolling_restart_of_the_voters_under_load_fails_no_ask() {
    let mut voters = Voters::start();
    let front = Process::start(&["--voter", &voters.addresses.join(",")]);
    let (api, is_done, answered) = (&front.api, AtomicBool::new(false), AtomicUsize::new(0));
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
            let so_far = answered.load(Relaxed);
            until("the load is on", || answered.load(Relaxed) > so_far + 200);
            assert_eq!(voters.nodes[index].stop_with(Signal::SIGTERM), Some(0));
            voters.nodes[index] = voters.node(index);
            until("it has shards again", || voters.nodes[index].api.shard_owners() == 4);
        }
    });
    assert!(!front.log().contains("dead letter"), "{}", front.log());
}

#[test]
fn a_node_can_be_its_own_voter_and_shows_its_shards() {
    let (address, folder) = (free_address(), tempdir().unwrap());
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
    assert!(
        metrics.contains("airside_shards{type=\"counter\"} 256")
            && metrics.contains("airside_quorum_is_leader 1")
    );
    let status = |path: &str, body| node.api.post(path, &body).0;
    assert_eq!(status("/entities/counter/a", json!({"add": "one"})), 400);
    assert_eq!(status("/entities/other/a", json!({})), 404);
    assert_eq!(status(&format!("/entities/counter/{}", "x".repeat(1025)), json!({})), 413);

    let (code, _, error) = run_to_end(&mut airside(&["recover", flags[4], flags[5]]));
    assert!(code == 1 && error.contains("in use"), "{error}");
}

#[test]
fn mistakes_about_the_quorum_are_named() {
    let (address, folder) = (free_address(), tempdir().unwrap());
    fs::write(folder.path().join("quorum.redb"), "not a store").unwrap();
    let own = ["run", "--http=127.0.0.1:0", "--bind", &address, "--voter", &address];
    for (flags, expected, why) in [
        (&[][..], 2, "--data-dir"),
        (&["--voter", "127.0.0.1:1"], 2, "1, 3 or 5"),
        (&["--set", "airside.cluster.lease=10ms"], 2, "1s to 1h"),
        (&["--data-dir", folder.path().to_str().unwrap()], 1, "is damaged"),
    ] {
        let (code, _, error) = run_to_end(airside(&own).args(flags));
        assert!(code == expected && error.contains(why), "{flags:?}: {code} {error}");
    }
    let refusal = increment(&Process::start(&[]).api, 0).unwrap_err();
    assert!(refusal.starts_with("404") && refusal.contains("--voter"), "{refusal}");
}
