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
        let nodes =
            addresses.each_ref().map(|it| Process::member(it, &addresses[seed..=seed], &[]));
        let all_meet = || nodes.iter().all(|node| node.api.has_members_up(3));
        within(Duration::from_secs(10), Instant::now(), "all see each other", all_meet);
    }
}

#[test]
fn round_robin_gives_each_of_two_routees_on_three_nodes_exactly_its_share() {
    let nodes = three_nodes("round-robin");
    let counts = nodes[0].api.count_answers("jobs", 600);
    assert_eq!(Vec::from_iter(counts.values().copied()), [100; 6]);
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
        let handled =
            || Vec::from_iter(nodes[0].api.routees("jobs").iter().map(|it| (it.depth, it.handled)));
        until("each has handled ten", || handled() == [(0, 10); 6]);
    }
}

#[test]
fn smallest_mailbox_picks_the_one_free_routee_on_whichever_node_it_is() {
    for free_node in 0..3 {
        let nodes = three_nodes("smallest-mailbox");
        let api = &nodes[0].api;
        let idle = || Vec::from_iter(api.routees("jobs").into_iter().filter(|it| it.depth == 0));
        let free = idle().into_iter().find(|it| it.node == nodes[free_node].address).unwrap();
        // Ties rotate, so the five picks after one of this routee are the five others.
        until("the rotation is there", || idle().len() == 6 && api.ask("jobs", 0).1 == free.path);
        until("all are idle", || idle().len() == 6);
        for busy in 1..=5 {
            let client = api.clone();
            std::thread::spawn(move || client.post("/ask/jobs", &json!({"sleep_ms": 600_000})));
            until("one more is busy", || idle().len() == 6 - busy);
        }
        assert_eq!(Vec::from_iter(api.count_answers("jobs", 50)), [((free.node, free.path), 50)]);
    }
}
