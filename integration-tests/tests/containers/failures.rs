//! Routing in a cluster of containers, with and without failures.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use integration_tests::until;
use serde_json::json;

use crate::containers::{Containers, NODES};

/// Checks that the last node is removed, and that the other nodes share the work evenly.
fn assert_last_node_is_removed(containers: &Containers) {
    until("the last node is removed", || containers.front.has_members_up(NODES - 1));
    let counts = containers.front.count_answers("jobs", 40);
    for ((node, _), count) in &counts {
        assert_ne!(*node, containers.address(NODES - 1), "{counts:?}");
        assert_eq!(*count, 10, "{counts:?}");
    }
}

async fn assert_all_nodes_share_work(containers: &Containers) {
    containers.wait_until_complete().await;
    assert_eq!(
        containers.front.count_answers("jobs", 60).into_values().collect::<Vec<_>>(),
        [10; 6]
    );
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Docker, and the image from docker/build-image"]
async fn all_five_strategies_work_across_containers() {
    let containers = Containers::start().await;
    let api = &containers.front;
    assert_all_nodes_share_work(&containers).await;
    assert_eq!(api.count_answers("random", 300).len(), 6);
    for router in ["everyone", "fastest"] {
        api.count_answers(router, 10);
        until("each routee has handled ten", || {
            api.routees(router).iter().all(|routee| (routee.depth, routee.handled) == (0, 10))
        });
    }
    for busy in 1..=5 {
        let client = api.clone();
        std::thread::spawn(move || client.post("/ask/least-busy", &json!({"sleep_ms": 600_000})));
        until("one more routee is busy", || {
            api.routees("least-busy").iter().filter(|routee| routee.depth > 0).count() == busy
        });
    }
    assert_eq!(api.count_answers("least-busy", 30).len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Docker, and the image from docker/build-image"]
async fn a_killed_container_is_removed_and_rejoins() {
    let containers = Containers::start().await;
    containers.docker.kill_container(containers.nodes[2].id(), None).await.unwrap();
    assert_last_node_is_removed(&containers);
    containers.nodes[2].start().await.unwrap();
    assert_all_nodes_share_work(&containers).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Docker, and the image from docker/build-image"]
async fn a_paused_container_is_removed_and_rejoins() {
    let containers = Containers::start().await;
    containers.nodes[2].pause().await.unwrap();
    assert_last_node_is_removed(&containers);
    containers.nodes[2].unpause().await.unwrap();
    assert_all_nodes_share_work(&containers).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Docker, and the image from docker/build-image"]
async fn a_disconnected_container_is_removed_and_rejoins() {
    let containers = Containers::start().await;
    containers.disconnect(2).await;
    assert_last_node_is_removed(&containers);
    containers.reconnect(2).await;
    assert_all_nodes_share_work(&containers).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Docker, and the image from docker/build-image"]
async fn a_rolling_restart_of_containers_fails_no_ask() {
    let containers = Containers::start().await;
    let is_done = Arc::new(AtomicBool::new(false));
    let clients = [0, 5, 20, 50].map(|sleep_ms| {
        let api = containers.front.clone();
        let is_done = is_done.clone();
        std::thread::spawn(move || {
            let mut answered = 0;
            while !is_done.load(Relaxed) {
                api.ask("jobs", sleep_ms);
                answered += 1;
            }
            answered
        })
    });
    for node in &containers.nodes[1..] {
        node.stop_with_timeout(Some(25)).await.unwrap();
        assert_eq!(node.exit_code().await.unwrap(), Some(0));
        node.start().await.unwrap();
        containers.wait_until_complete().await;
    }
    is_done.store(true, Relaxed);
    assert!(clients.into_iter().all(|client| client.join().unwrap() > 0));
}
