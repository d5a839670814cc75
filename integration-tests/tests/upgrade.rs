//! A rolling upgrade from release 1 to this build, with real processes. It runs only on demand:
//! see `docs/contributing.md`.

#![cfg(unix)]

#[expect(dead_code, reason = "the tests in `processes` use the rest")]
#[path = "processes/process.rs"]
mod process;

use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use integration_tests::{Api, until};
use nix::sys::signal::Signal;
use serde_json::json;
use tempfile::{TempDir, tempdir};

use crate::process::{Process, StopLoadOnDrop, airside, free_address, pool_flag, run_to_end};

const VOTERS: usize = 3;
/// The voters, and two nodes that clients send their requests to.
const NODES: usize = VOTERS + 2;
const ENTITIES: u64 = 500;
/// The default of `airside.cluster.lease`.
const LEASE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Release {
    First,
    Current,
}

impl Release {
    fn command(self) -> Command {
        if self == Self::Current {
            return airside(&[]);
        }
        let path = std::env::var_os("AIRSIDE_RELEASE_1");
        let mut command = Command::new(path.expect("AIRSIDE_RELEASE_1 names a release 1 binary"));
        command.env_clear();
        command
    }

    /// Asks a node for its release. Release 1 does not report whether members answer.
    fn of(node: &Process) -> Self {
        let members = node.api.json("/members");
        if members["members"][0]["answering"].is_null() { Self::First } else { Self::Current }
    }
}

/// Three voters, and one node of each release that is not a voter. All of them host entities and
/// routees.
struct MixedCluster {
    voters: Vec<Process>,
    fronts: Vec<Process>,
    addresses: Vec<String>,
    stores: TempDir,
}

impl MixedCluster {
    /// Starts a cluster in which every voter runs release 1.
    fn start() -> Self {
        let addresses: Vec<_> = (0..VOTERS).map(|_| free_address()).collect();
        let flags = ["--voter", &addresses.join(","), &pool_flag("jobs", "round-robin", 2 * NODES)];
        let fronts = [Release::First, Release::Current]
            .map(|release| Process::start_command(release.command(), &flags));
        let stores = tempdir().unwrap();
        let mut cluster = Self { voters: Vec::new(), fronts: fronts.into(), addresses, stores };
        cluster.voters =
            (0..VOTERS).map(|index| cluster.start_voter(index, Release::First)).collect();
        cluster.wait_until_settled();
        cluster
    }

    fn start_voter(&self, index: usize, release: Release) -> Process {
        let store = self.stores.path().join(index.to_string()).display().to_string();
        let voters = self.addresses.join(",");
        let flags = ["--bind", &self.addresses[index], "--voter", &voters, "--data-dir", &store];
        let voter = Process::start_command(release.command(), &flags);
        assert_eq!(Release::of(&voter), release);
        voter
    }

    fn nodes(&self) -> impl Iterator<Item = &Process> {
        self.voters.iter().chain(&self.fronts)
    }

    fn wait_until_settled(&self) {
        until("every node is up, and has shards and routees", || {
            self.nodes()
                .all(|node| node.api.has_members_up(NODES) && node.api.shard_owners() == NODES)
                && self.fronts.iter().all(|front| front.api.routees("jobs").len() == 2 * NODES)
        });
    }

    /// Waits until all nodes name the same leader, and returns its index.
    fn leader(&self) -> usize {
        let mut leader = None;
        until("all nodes name one leader", || {
            let named: Vec<_> =
                self.nodes().map(|node| node.api.json("/shards")["leader"].clone()).collect();
            leader =
                self.addresses.iter().position(|address| named.iter().all(|name| name == address));
            leader.is_some()
        });
        leader.unwrap()
    }

    /// Stops a voter gracefully, and starts `release` on the same store.
    fn restart(&mut self, index: usize, release: Release) {
        self.stop(index);
        self.start_again(index, release);
    }

    fn stop(&mut self, index: usize) {
        assert_eq!(self.voters[index].stop_with(Signal::SIGTERM), Some(0));
        assert_kept_its_lease(&self.voters[index]);
        // The other two elect a leader before this voter is back, so it cannot be the next leader.
        until("another voter leads", || {
            let leader = &self.fronts[0].api.json("/shards")["leader"];
            leader.is_string() && *leader != self.addresses[index]
        });
    }

    fn start_again(&mut self, index: usize, release: Release) {
        self.voters[index] = self.start_voter(index, release);
        self.wait_until_settled();
    }
}

#[track_caller]
fn assert_kept_its_lease(node: &Process) {
    assert!(!node.log().contains("not renewed"), "{} lost its lease", node.address);
}

/// Clients that ask entities and a pool, and panic if an ask fails.
#[derive(Default)]
struct Load {
    is_done: AtomicBool,
    rounds: AtomicU64,
}

impl Load {
    fn run_client(&self, api: &Api) {
        let _stop_the_others = StopLoadOnDrop(&self.is_done);
        while !self.is_done.load(Relaxed) {
            let id = self.rounds.fetch_add(1, Relaxed) % ENTITIES;
            let (status, answer) = api.post(&format!("/entities/counter/{id}"), &json!({"add": 1}));
            assert_eq!(status, 200, "{answer}");
            api.ask("jobs", 2);
        }
    }

    /// Waits until every entity has been asked again, and for longer than a lease. So the current
    /// leader has renewed the lease of every node.
    fn run_for_a_lease(&self) {
        let started_at = Instant::now();
        let before = self.rounds.load(Relaxed);
        until("every entity is asked", || {
            assert!(!self.is_done.load(Relaxed), "an ask has failed");
            self.rounds.load(Relaxed) > before + ENTITIES && started_at.elapsed() > LEASE
        });
    }
}

#[test]
#[ignore = "needs a binary of release 1"]
fn release_1_and_this_build_share_a_quorum_and_upgrade_without_a_failed_ask() {
    let mut cluster = MixedCluster::start();
    let old_api = cluster.fronts[0].api.clone();
    for report in ["members", "shards"] {
        let (code, table, error) = run_to_end(&mut airside(&[report, "--http", &old_api.address]));
        assert!(code == 0 && table.contains(&cluster.addresses[0]), "{table}{error}");
    }

    let apis = [old_api, cluster.fronts[1].api.clone()];
    let load = Load::default();
    std::thread::scope(|scope| {
        let _stop_load = StopLoadOnDrop(&load.is_done);
        for api in apis.iter().chain(&apis) {
            scope.spawn(|| load.run_client(api));
        }
        // The followers go first, so that release 1 leads one new voter, and then two.
        let old_leader = cluster.leader();
        for offset in 1..VOTERS {
            cluster.restart((old_leader + offset) % VOTERS, Release::Current);
            load.run_for_a_lease();
            assert_eq!(Release::of(&cluster.voters[cluster.leader()]), Release::First);
        }
        // A restart without an upgrade makes the last voter of release 1 follow a new leader.
        cluster.restart(old_leader, Release::First);
        load.run_for_a_lease();
        let new_leader = cluster.leader();
        assert_eq!(Release::of(&cluster.voters[new_leader]), Release::Current);
        // While the other follower is down, the new leader's majority needs that old voter.
        let other_follower = (0..VOTERS).find(|index| ![old_leader, new_leader].contains(index));
        let other_follower = other_follower.unwrap();
        cluster.stop(other_follower);
        load.run_for_a_lease();
        cluster.start_again(other_follower, Release::Current);

        cluster.restart(old_leader, Release::Current);
        load.run_for_a_lease();
    });
    for node in cluster.nodes() {
        assert_kept_its_lease(node);
    }
    eprintln!("{} entity asks and as many pool asks succeeded", load.rounds.load(Relaxed));
}

#[test]
#[ignore = "needs AIRSIDE_RELEASE_1"]
fn durable_entities_run_on_new_nodes_whose_voter_is_of_release_1() {
    let (folder, address) = (tempdir().unwrap(), free_address());
    let data_dir = folder.path().join("voter").display().to_string();
    let voter_flags = ["--bind", &address, "--voter", &address, "--data-dir", &data_dir];
    let voter = Process::start_command(Release::First.command(), &voter_flags);
    let host = |file: &str| {
        let store = format!("sqlite:{}", folder.path().join(file).display());
        Process::start(&["--voter", &address, "--store", &store])
    };
    let deposit = |node: &Process| {
        node.api.post("/entities/account/ann", &json!({"op": "deposit", "amount": 5})).1["balance"]
            .as_u64()
    };
    let mut first = host("a.sqlite");
    assert_eq!(deposit(&first), Some(5));
    let (second, other) = (host("a.sqlite"), host("b.sqlite"));
    until("the node with another store says so", || {
        other.log().contains("hosts no durable entities")
    });
    until("two nodes own accounts", || second.api.shard_owners() == 2);
    assert_eq!(first.stop_with(Signal::SIGTERM), Some(0));
    assert_eq!([deposit(&second), deposit(&other)], [Some(10), Some(15)]);
    assert!(!voter.log().contains("ERROR") && !voter.log().contains("panicked"), "{}", voter.log());
}

#[test]
#[ignore = "needs AIRSIDE_RELEASE_1"]
fn a_node_of_release_1_disturbs_neither_topics_nor_presence_nor_groups() {
    let group = "--set=airside.actor.deployment./all { kind = echo, router = round-robin-group, \
        routees.paths = [/jobs], cluster.enabled = on }";
    let jobs = "--set=airside.actor.deployment./jobs { kind = echo, router = round-robin }";
    let mut old = Process::start_command(Release::First.command(), &[group, jobs]);
    let new = [(); 2].map(|()| Process::start(&["--seed", &old.address, group, jobs]));
    until("each group has a routee on each node", || {
        new.iter().chain([&old]).all(|node| node.api.routees("all").len() == 3)
    });
    let mut events = new[0].api.subscribe("/topics/room?as=ann");
    let mut assert_works = |number: u8| {
        assert_eq!(new[1].api.post("/topics/room", &json!(number)).0, 202);
        assert_eq!(events.next(), Some(("message".to_owned(), number.to_string())));
        assert_eq!(new[1].api.json("/topics/room/presence")["present"][0]["name"], "ann");
    };
    assert_works(1);
    let is_expected = |line: &str| line.contains(" INFO ") || line.contains("no cluster secret");
    assert!(old.log().lines().all(is_expected), "{}", old.log());
    old.stop_with(Signal::SIGKILL);
    until("the old node is removed", || new.iter().all(|node| node.api.has_members_up(2)));
    assert_works(2);
}
