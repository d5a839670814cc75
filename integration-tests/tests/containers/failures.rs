//! A cluster of containers, at work and in trouble.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use integration_tests::until;
use serde_json::json;

use crate::containers::{Containers, NODES};

/// The last node is removed, and the others share the work.
fn assert_last_node_is_removed(containers: &Containers) {
    until("it is removed", || containers.front.has_members_up(NODES - 1));
    let counts = containers.front.count_answers("jobs", 40);
    assert!(
        counts
            .iter()
            .all(|((node, _), count)| *node != containers.address(NODES - 1) && *count == 10),
        "{counts:?}"
    );
}

async fn assert_all_nodes_share_work(containers: &Containers) {
    containers.wait_until_complete().await;
    assert_eq!(Vec::from_iter(containers.front.count_answers("jobs", 60).into_values()), [10; 6]);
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
        until("each has handled ten", || {
            api.routees(router).iter().all(|it| (it.depth, it.handled) == (0, 10))
        });
    }
    for busy in 1..=5 {
        let client = api.clone();
        std::thread::spawn(move || client.post("/ask/least-busy", &json!({"sleep_ms": 600_000})));
        until("one more is busy", || {
            api.routees("least-busy").iter().filter(|it| it.depth > 0).count() == busy
        });
    }
    assert_eq!(api.count_answers("least-busy", 30).len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Docker, and the image from docker/build-image"]
async fn a_killed_container_is_dropped_and_comes_back() {
    let containers = Containers::start().await;
    containers.docker.kill_container(containers.nodes[2].id(), None).await.unwrap();
    assert_last_node_is_removed(&containers);
    containers.nodes[2].start().await.unwrap();
    assert_all_nodes_share_work(&containers).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Docker, and the image from docker/build-image"]
async fn a_paused_container_is_dropped_and_comes_back() {
    let containers = Containers::start().await;
    containers.nodes[2].pause().await.unwrap();
    assert_last_node_is_removed(&containers);
    containers.nodes[2].unpause().await.unwrap();
    assert_all_nodes_share_work(&containers).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Docker, and the image from docker/build-image"]
async fn a_disconnected_container_is_dropped_and_comes_back() {
    let containers = Containers::start().await;
    containers.disconnect(2).await;
    assert_last_node_is_removed(&containers);
    containers.reconnect(2).await;
    assert_all_nodes_share_work(&containers).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Docker, and the image from docker/build-image"]
async fn a_rolling_restart_of_containers_fails_no_ask() {
    let (containers, is_done) = (Containers::start().await, Arc::new(AtomicBool::new(false)));
    let clients = [0, 5, 20, 50].map(|sleep_ms| {
        let (api, is_done) = (containers.front.clone(), is_done.clone());
        std::thread::spawn(move || {
            (0..)
                .take_while(|_| !is_done.load(Relaxed))
                .inspect(|_| drop(api.ask("jobs", sleep_ms)))
                .count()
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
