//! Nodes that are killed, restarted and stopped, with default settings.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use integration_tests::{until, within};
use nix::sys::signal::Signal;

use crate::process::{Process, StopLoadOnDrop, cluster, pool_flag};

fn routees_on(router: &Process, address: &str) -> usize {
    router.api.routees("jobs").iter().filter(|routee| routee.node == address).count()
}

#[test]
fn a_killed_node_is_routed_around_and_then_replaced() {
    let (mut nodes, seeds) = cluster(5, &[&pool_flag("jobs", "round-robin", 8)]);
    until("every node has routees", || {
        seeds.iter().all(|address| routees_on(&nodes[0], address) > 0)
    });
    let killed = Instant::now();
    nodes[4].stop_with(Signal::SIGKILL);
    within(Duration::from_secs(6), killed, "the router skips the killed node", || {
        routees_on(&nodes[0], &seeds[4]) == 0
    });
    assert!(nodes[0].api.count_answers("jobs", 100).keys().all(|(node, _)| *node != seeds[4]));
    until("the killed node is removed", || {
        nodes[..4].iter().all(|node| node.api.has_members_up(4))
    });
    until("its routees are replaced", || nodes[0].api.routees("jobs").len() == 8);
}

#[test]
fn a_node_that_is_killed_and_restarted_at_once_soon_gets_new_routees() {
    let (mut nodes, seeds) = cluster(3, &[&pool_flag("jobs", "round-robin", 6)]);
    until("there are six routees", || nodes[0].api.routees("jobs").len() == 6);
    let before = nodes[0].api.routees("jobs");
    nodes[2].stop_with(Signal::SIGKILL);
    let restarted = Instant::now();
    nodes[2] = Process::member(&seeds[2], &seeds, &[]);
    let new_routees =
        || nodes[0].api.routees("jobs").iter().filter(|routee| !before.contains(routee)).count();
    within(Duration::from_secs(5), restarted, "the node has new routees", || new_routees() == 2);
    assert_eq!(nodes[0].api.count_answers("jobs", 60).into_values().collect::<Vec<_>>(), [10; 6]);
}

#[test]
fn a_rolling_restart_under_load_fails_no_ask() {
    let entry = pool_flag("jobs", "round-robin", 6);
    let (mut nodes, seeds) = cluster(
        4,
        &[&entry, "--set=airside.actor.deployment./jobs.cluster.allow-local-routees=off"],
    );
    until("there are six routees", || nodes[0].api.routees("jobs").len() == 6);
    let api = nodes[0].api.clone();
    let is_done = AtomicBool::new(false);
    let answered = AtomicUsize::new(0);
    std::thread::scope(|scope| {
        let _stop_load = StopLoadOnDrop(&is_done);
        for sleep_ms in [0, 1, 2, 5, 10, 20, 30, 50] {
            let api = &api;
            let is_done = &is_done;
            let answered = &answered;
            scope.spawn(move || {
                while !is_done.load(Relaxed) {
                    api.ask("jobs", sleep_ms);
                    answered.fetch_add(1, Relaxed);
                }
            });
        }
        for worker in 1..4 {
            let before = answered.load(Relaxed);
            until("the clients are sending", || answered.load(Relaxed) > before + 50);
            assert_eq!(nodes[worker].stop_with(Signal::SIGTERM), Some(0));
            assert!(!nodes[worker].log().contains("aborted"));
            nodes[worker] = Process::member(&seeds[worker], &seeds, &[]);
            until("the node has routees again", || routees_on(&nodes[0], &seeds[worker]) == 2);
        }
    });
    assert!(!nodes[0].log().contains("dead letter"), "{}", nodes[0].log());
}

#[test]
fn with_a_leave_delay_a_node_keeps_serving_while_it_is_not_ready() {
    let node =
        Process::start(&[&pool_flag("jobs", "random", 1), "--set=airside.cluster.leave-delay=1h"]);
    until("there is a routee", || node.api.routees("jobs").len() == 1);
    node.signal(Signal::SIGTERM);
    until("the node is not ready", || node.api.get("/health/ready").0 == 503);
    assert!(node.api.has_members_up(1));
    assert!(node.api.count_answers("jobs", 20).into_values().eq([20]));
}
