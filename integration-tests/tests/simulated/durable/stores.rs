//! One cluster has one store, and one store has one cluster.

use airside::testkit::Simulation;
use airside::{Config, Node};
use futures_util::future::join_all;
use tokio::time::sleep;

use super::cluster::*;
use super::scripted::Script;
use super::scripted::Step::*;
use crate::harness::*;
use crate::logs::{assert_logged, take_log};

const IDS: [&str; 8] = ["a", "b", "c", "d", "e", "f", "g", "h"];

#[test]
fn a_node_with_another_store_hosts_nothing_durable_even_when_it_is_the_last_one_and_says_why() {
    Simulation::run(0..3, async |sim| {
        let mut cluster = DurableCluster::start(&sim, 1).await;
        for id in IDS {
            cluster.ask(id, [Push(1)]).await.unwrap();
        }
        take_log();
        cluster.config = one_voter().with("airside.durable.store", "sqlite:other.db");
        cluster.start_host(2).await;
        sleep(secs(5)).await;
        assert_logged(&["this node hosts no durable entities, because the cluster uses the store"]);
        assert_eq!(join_all(IDS.map(|id| cluster.node_of(id))).await, vec![addr(1); 8]);

        sim.kill(&addr(1));
        sleep(secs(20)).await;
        let error = cluster.ask("a", []).await.unwrap_err();
        assert!(error.to_string().contains("no node hosts"), "{error}");
        cluster.config = one_voter();
        cluster.start_host(1).await;
        assert_eq!(cluster.numbers("a").await, [1]);
    });
}

#[test]
fn of_two_nodes_that_start_together_with_different_stores_only_one_hosts() {
    Simulation::run(0..5, async |sim| {
        let mut cluster = DurableCluster::without_hosts(&sim, one_voter()).await;
        cluster.start_host(1).await;
        cluster.config = one_voter().with("airside.durable.store", "sqlite:other.db");
        cluster.start_host(2).await;
        sleep(secs(5)).await;
        let mut nodes = join_all(IDS.map(|id| cluster.node_of(id))).await;
        nodes.dedup();
        assert_eq!(nodes.len(), 1, "{nodes:?}");
    });
}

#[test]
fn a_second_cluster_cannot_use_the_store_and_its_asks_say_what_to_do() {
    Simulation::run([0], async |sim| {
        let cluster = DurableCluster::start(&sim, 1).await;
        cluster.ask("a", [Push(1)]).await.unwrap();
        let other =
            sim.start(&addr(5), Node::builder(Config::default()).standalone("data")).await.unwrap();
        let entity = other.durable(cluster.props.clone()).unwrap().get("a");
        let error = entity.ask(|reply| Script(vec![Push(2)], Some(reply)), LONG).await.unwrap_err();
        assert!(error.to_string().contains("airside store adopt"), "{error}");
        assert_eq!(cluster.ask("a", [Push(3)]).await.unwrap(), [1, 3]);
    });
}
