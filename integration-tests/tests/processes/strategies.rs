//! Three nodes form a cluster, and each strategy works across it.

use std::time::{Duration, Instant};

use integration_tests::{until, within};
use serde_json::json;

use crate::process::{Process, cluster, free_address, pool_flag};

fn three_nodes(strategy: &str) -> Vec<Process> {
    let (nodes, _) = cluster(3, &[&pool_flag("jobs", strategy, 6)]);
    until("there are six routees", || nodes[0].api.routees("jobs").len() == 6);
    nodes
}

#[test]
fn nodes_find_each_other_whether_their_seed_starts_first_second_or_last() {
    for seed in 0..3 {
        let addresses = [free_address(), free_address(), free_address()];
        let nodes = addresses
            .each_ref()
            .map(|address| Process::member(address, &addresses[seed..=seed], &[]));
        let have_joined = || nodes.iter().all(|node| node.api.has_members_up(3));
        within(Duration::from_secs(10), Instant::now(), "all nodes see each other", have_joined);
    }
}

#[test]
fn round_robin_gives_each_of_two_routees_on_three_nodes_exactly_its_share() {
    let nodes = three_nodes("round-robin");
    let counts = nodes[0].api.count_answers("jobs", 600);
    assert_eq!(counts.values().copied().collect::<Vec<_>>(), [100; 6]);
    for node in &nodes {
        assert_eq!(counts.keys().filter(|(address, _)| *address == node.address).count(), 2);
    }
}

#[test]
fn random_reaches_every_routee() {
    assert_eq!(three_nodes("random")[0].api.count_answers("jobs", 300).len(), 6);
}

#[test]
fn broadcast_and_scatter_gather_give_every_routee_each_request_once() {
    for strategy in ["broadcast", "scatter-gather"] {
        let nodes = three_nodes(strategy);
        nodes[0].api.count_answers("jobs", 10);
        let handled = || {
            nodes[0]
                .api
                .routees("jobs")
                .iter()
                .map(|routee| (routee.depth, routee.handled))
                .collect::<Vec<_>>()
        };
        until("each routee has handled ten", || handled() == [(0, 10); 6]);
    }
}

#[test]
fn smallest_mailbox_picks_the_one_free_routee_on_any_node() {
    for free_node in 0..3 {
        let nodes = three_nodes("smallest-mailbox");
        let api = &nodes[0].api;
        let idle = || {
            api.routees("jobs").into_iter().filter(|routee| routee.depth == 0).collect::<Vec<_>>()
        };
        let free =
            idle().into_iter().find(|routee| routee.node == nodes[free_node].address).unwrap();
        // The router rotates among equally idle routees. After it has picked `free`, its next five
        // picks are the other five routees.
        until("the router picks the chosen routee", || {
            idle().len() == 6 && api.ask("jobs", 0).1 == free.path
        });
        until("all routees are idle", || idle().len() == 6);
        for busy in 1..=5 {
            let client = api.clone();
            std::thread::spawn(move || client.post("/ask/jobs", &json!({"sleep_ms": 600_000})));
            until("one more routee is busy", || idle().len() == 6 - busy);
        }
        assert_eq!(Vec::from_iter(api.count_answers("jobs", 50)), [((free.node, free.path), 50)]);
    }
}
