//! Asks with a key, and deletion.

use airside::testkit::Simulation;
use airside::{ErrorKind, Node, Props};
use futures_util::future::join_all;
use tokio::time::sleep;

use super::cluster::*;
use super::scripted::Script;
use super::scripted::Step::*;
use crate::harness::*;

#[test]
fn a_key_is_applied_once_for_each_entity_and_its_repeats_get_the_first_reply() {
    Simulation::run(0..3, async |sim| {
        let cluster = DurableCluster::start(&sim, 1).await;
        sim.set_store_conditions(latency(millis(100)));
        let at_once =
            join_all((0..5).map(|number| cluster.ask_once("a", "k", [Push(number)]))).await;
        assert!(at_once.iter().all(|reply| *reply.as_ref().unwrap() == [0]));
        assert_eq!(cluster.ask_once("a", "other", [Push(1)]).await.unwrap(), [0, 1]);
        assert_eq!(cluster.ask_once("b", "k", [Push(2)]).await.unwrap(), [2]);

        sim.kill(&addr(1));
        cluster.start_host(2).await;
        assert_eq!(cluster.numbers("a").await, [0, 1]);
        let commits = sim.store_commits();
        assert_eq!(cluster.ask_once("a", "k", [Push(3)]).await.unwrap(), [0]);
        assert_eq!((cluster.numbers("a").await, sim.store_commits()), (vec![0, 1], commits));
    });
}

#[test]
fn a_failed_handler_does_not_use_up_its_key_and_a_reply_that_was_passed_on_is_not_repeated() {
    Simulation::run([0], async |sim| {
        let cluster = DurableCluster::start(&sim, 1).await;
        assert_eq!(
            cluster.ask_once("a", "k", [Push(1), Fail]).await.unwrap_err().kind(),
            ErrorKind::Failed
        );
        cluster.ask_once("a", "k", [Push(2), PassReplyOn]).await.unwrap();
        let error = cluster.ask_once("a", "k", [Push(3)]).await.unwrap_err();
        assert_eq!((error.kind(), error.maybe_delivered()), (ErrorKind::AlreadyApplied, true));
        assert_eq!(cluster.numbers("a").await, [2]);
    });
}

#[test]
fn a_deletion_takes_the_state_and_the_reminders_and_leaves_the_keys_until_they_expire() {
    Simulation::run([0], async |sim| {
        let config = one_voter().with("airside.durable.key-retention", "1m");
        let cluster = DurableCluster::start_with(&sim, config, 1).await;
        let events = super::projections::start(&cluster, 2).await;
        let every = RemindEvery("often".into(), 3000, vec![Push(8)]);
        cluster
            .ask_once("a", "k", [Push(1), Emit(1), remind("r", secs(3), [Push(9)]), every])
            .await
            .unwrap();
        // The three handlers after the first are committed together.
        sim.set_store_conditions(latency(millis(100)));
        cluster.tell("a", [Push(2)]);
        cluster.tell("a", [remind("before", secs(1), [Push(9)])]);
        cluster.tell(
            "a",
            [Delete, Push(9), remind("with", secs(1), [Push(9)]), Emit(2), send("b", [Push(2)])],
        );
        cluster.tell("a", [remind("after", secs(1), [Push(3), Emit(3)])]);
        sleep(secs(10)).await;
        cluster.entities.get("a").stop().await;
        assert_eq!((cluster.numbers("a").await, cluster.numbers("b").await), (vec![3], vec![2]));
        assert_eq!(events.view(LONG).await.unwrap()["a"], [1, 2, 3]);

        sleep(secs(45)).await;
        assert_eq!(cluster.ask_once("a", "k", [Push(4)]).await.unwrap(), [1]);
        sleep(secs(20)).await;
        assert_eq!(cluster.ask_once("a", "k", [Push(4)]).await.unwrap(), [3, 4]);
    });
}

#[test]
fn a_plain_entity_of_the_same_name_refuses_a_key_and_never_shares_the_type() {
    Simulation::run([0], async |sim| {
        let cluster = DurableCluster::without_hosts(&sim, one_voter()).await;
        let plain = sim.start(&addr(1), Node::builder(one_voter())).await.unwrap();
        let answer = Props::from_fn((), |(), Script(_, reply)| reply.unwrap().send(vec![7]));
        plain.entities("scripted", answer).unwrap();
        sleep(secs(3)).await;
        cluster.start_host(2).await;
        sleep(secs(3)).await;
        for id in ["a", "b", "c", "d", "e", "f"] {
            assert_eq!(cluster.numbers(id).await, [7]);
        }
        let error = cluster.ask_once("a", "k", []).await.unwrap_err();
        assert!(!error.maybe_delivered() && error.to_string().contains("not durable"), "{error}");
    });
}
