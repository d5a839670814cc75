//! What durable entities publish.

use airside::Gap;
use airside::testkit::{Simulation, StoreConditions};
use tokio::time::sleep;

use super::cluster::*;
use super::scripted::Step::*;
use crate::harness::*;
use crate::topics::feed::Feed;

#[test]
fn a_publication_leaves_in_order_after_its_commit_and_not_if_its_handler_fails() {
    Simulation::run(0..2, async |sim| {
        let cluster = DurableCluster::without_hosts(&sim, one_voter()).await;
        let host = cluster.start_host(1).await;
        cluster.numbers("a").await;
        let remote = Feed::<u64>::start(&sim, &cluster.client, "numbers").await;
        let local = Feed::<u64>::start(&sim, &host, "numbers").await;
        sim.set_store_conditions(latency(millis(300)));
        cluster.tell("a", [Publish(0)]);
        sleep(millis(250)).await;
        assert!(remote.items().is_empty() && local.items().is_empty());

        cluster.ask("a", [Publish(999), Fail]).await.unwrap_err();
        // Large and small batches alternate, because their replies leave in different ways.
        for number in 1..200 {
            cluster.tell("a", [Push(0), Publish(number)]);
            if number % 50 < 2 {
                sleep(millis(300)).await;
            }
        }
        cluster.numbers("a").await;
        cluster.tell("a", [Publish(200)]);
        sleep(millis(10)).await;
        host.leave().await.unwrap();
        sleep(secs(10)).await;
        for feed in [remote, local] {
            assert_eq!(feed.items(), Vec::from_iter((0..=200).map(Ok)));
        }
    });
}

#[test]
fn a_commit_that_is_in_doubt_gives_a_gap_in_place_of_the_publication() {
    Simulation::run(0..2, async |sim| {
        let cluster = DurableCluster::start(&sim, 1).await;
        cluster.numbers("a").await;
        let feed = Feed::<u64>::start(&sim, &cluster.client, "numbers").await;
        sim.set_store_conditions(StoreConditions::default().with_lost_answers(1.0));
        cluster.ask("a", [Push(1), Publish(1)]).await.unwrap_err();
        sim.set_store_conditions(StoreConditions::default());
        assert_eq!(cluster.numbers("a").await, [1]);
        cluster.ask("a", [Publish(2)]).await.unwrap();
        sleep(secs(1)).await;
        assert_eq!(feed.items(), [Err(Gap::CommitInDoubt), Ok(2)]);
    });
}
