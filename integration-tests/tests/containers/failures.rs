//! A cluster of containers, at work and in trouble.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use integration_tests::until;
use serde_json::json;

use crate::fleet::{Fleet, NODES};

/// The last node is removed, and the others share the work.
fn goes_on_without_the_last(fleet: &Fleet) {
    until("it is removed", || fleet.front.sees(NODES - 1));
    let tally = fleet.front.tally("jobs", 40);
    assert!(
        tally.iter().all(|((node, _), count)| *node != fleet.address(NODES - 1) && *count == 10),
        "{tally:?}"
    );
}

async fn all_share_the_work(fleet: &Fleet) {
    fleet.is_whole().await;
    assert_eq!(Vec::from_iter(fleet.front.tally("jobs", 60).into_values()), [10; 6]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Docker, and the image from docker/build-image"]
async fn all_five_strategies_work_across_containers() {
    let fleet = Fleet::start().await;
    let api = &fleet.front;
    all_share_the_work(&fleet).await;
    assert_eq!(api.tally("random", 300).len(), 6);
    for router in ["everyone", "fastest"] {
        api.tally(router, 10);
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
    assert_eq!(api.tally("least-busy", 30).len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Docker, and the image from docker/build-image"]
async fn a_killed_container_is_dropped_and_comes_back() {
    let fleet = Fleet::start().await;
    fleet.docker.kill_container(fleet.nodes[2].id(), None).await.unwrap();
    goes_on_without_the_last(&fleet);
    fleet.nodes[2].start().await.unwrap();
    all_share_the_work(&fleet).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Docker, and the image from docker/build-image"]
async fn a_paused_container_is_dropped_and_comes_back() {
    let fleet = Fleet::start().await;
    fleet.nodes[2].pause().await.unwrap();
    goes_on_without_the_last(&fleet);
    fleet.nodes[2].unpause().await.unwrap();
    all_share_the_work(&fleet).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Docker, and the image from docker/build-image"]
async fn a_disconnected_container_is_dropped_and_comes_back() {
    let fleet = Fleet::start().await;
    fleet.disconnect(2).await;
    goes_on_without_the_last(&fleet);
    fleet.reconnect(2).await;
    all_share_the_work(&fleet).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Docker, and the image from docker/build-image"]
async fn a_rolling_restart_of_containers_fails_no_ask() {
    let (fleet, is_done) = (Fleet::start().await, Arc::new(AtomicBool::new(false)));
    let clients = [0, 5, 20, 50].map(|sleep_ms| {
        let (api, is_done) = (fleet.front.clone(), is_done.clone());
        std::thread::spawn(move || {
            (0..)
                .take_while(|_| !is_done.load(Relaxed))
                .inspect(|_| drop(api.ask("jobs", sleep_ms)))
                .count()
        })
    });
    for node in &fleet.nodes[1..] {
        node.stop_with_timeout(Some(25)).await.unwrap();
        assert_eq!(node.exit_code().await.unwrap(), Some(0));
        node.start().await.unwrap();
        fleet.is_whole().await;
    }
    is_done.store(true, Relaxed);
    assert!(clients.into_iter().all(|client| client.join().unwrap() > 0));
}
