//! Commits, and the replies that wait for them.

use airside::testkit::{Simulation, StoreConditions};
use airside::{Durable, DurableContext, ErrorKind, Failure, Node, RemoteMessage, ReplyTo, State};
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use super::cluster::*;
use super::scripted::Step::*;
use super::scripted::{Script, Scripted};
use crate::harness::*;
use crate::logs::{assert_logged, take_log};

#[test]
fn a_state_survives_passivation_a_kill_of_its_entity_a_leave_and_a_crash() {
    Simulation::run(0..3, async |sim| {
        let mut cluster = DurableCluster::without_hosts(&sim, one_voter()).await;
        cluster.props = cluster.props.with_idle_timeout(secs(5));
        let first = cluster.start_host(1).await;
        cluster.ask("a", [Push(1)]).await.unwrap();
        sleep(secs(10)).await;
        cluster.ask("a", [Push(2)]).await.unwrap();

        // The next instance must wait for the commits of the one that was killed or has moved.
        sim.set_store_conditions(latency(millis(300)));
        cluster.tell("a", [Push(3)]);
        cluster.tell("a", [Push(4)]);
        sleep(millis(20)).await;
        cluster.entities.get("a").kill().await;
        assert_eq!(cluster.numbers("a").await, [1, 2, 3, 4]);
        cluster.start_host(2).await;
        cluster.tell("a", [Push(5)]);
        let (asked, left) = tokio::join!(biased; cluster.ask("a", [Push(6)]), first.leave());
        assert_eq!((asked.unwrap(), left), (vec![1, 2, 3, 4, 5, 6], Ok(())));

        cluster.ask("a", [Push(7)]).await.unwrap();
        sim.kill(&addr(2));
        cluster.start_host(3).await;
        assert_eq!(cluster.numbers("a").await, [1, 2, 3, 4, 5, 6, 7]);
        assert_eq!(cluster.outside.nodes_of("a"), addresses([1, 1, 1, 2, 3]));
    });
}

#[test]
fn a_slow_store_fails_no_ask_while_nodes_join_and_leave() {
    Simulation::run(0..3, async |sim| {
        let cluster = DurableCluster::without_hosts(&sim, one_voter()).await;
        let first = cluster.start_host(1).await;
        sim.set_store_conditions(StoreConditions::default().with_latency(millis(50), millis(400)));
        let asking = join_all((0..20).map(async |id: u32| {
            for number in 0..40 {
                let numbers = cluster.ask(&id.to_string(), [Push(number)]).await.unwrap();
                assert_eq!(numbers, Vec::from_iter(0..=number));
            }
        }));
        let deploying = async {
            sleep(secs(4)).await;
            cluster.start_host(2).await;
            sleep(secs(4)).await;
            first.leave().await.unwrap();
        };
        tokio::join!(biased; asking, deploying);
    });
}

#[test]
fn an_entity_goes_on_while_its_changes_are_committed_in_groups_and_a_read_writes_nothing() {
    Simulation::run([0], async |sim| {
        let cluster = DurableCluster::start(&sim, 1).await;
        let ids = ["a", "b", "c"];
        join_all(ids.map(|id| cluster.numbers(id))).await;
        assert_eq!(sim.store_commits(), 0);
        sim.set_store_conditions(latency(millis(500)));
        cluster.tell("b", [Push(0)]);
        sleep(millis(10)).await;
        let asks = (0..300).map(|number| cluster.ask(ids[number % 3], [Push(number as u32)]));
        assert!(join_all(asks).await.iter().all(Result::is_ok));
        assert_eq!(
            sim.store_commits(),
            2,
            "the first change, and then all that gathered meanwhile"
        );

        sim.set_store_conditions(outage());
        assert_eq!(cluster.ask("a", []).await.unwrap(), Vec::from_iter((0..300).step_by(3)));
    });
}

#[test]
fn every_kind_of_reply_waits_for_the_commit() {
    Simulation::run([0], async |sim| {
        let cluster = DurableCluster::start(&sim, 1).await;
        cluster.numbers("a").await;
        sim.set_store_conditions(latency(secs(1)));
        let time_of = async |steps: Vec<_>| {
            let start = Instant::now();
            cluster.ask("a", steps).await.unwrap();
            start.elapsed().as_secs()
        };
        assert_eq!(time_of(vec![Push(1)]).await, 1);
        assert_eq!(time_of(vec![PassReplyOn, Sleep(10), Push(2)]).await, 1);
        let answer = async { cluster.tell("a", [Push(3), AnswerKeptReply]) };
        assert_eq!(tokio::join!(biased; time_of(vec![KeepReply]), answer).0, 1);
        cluster.tell("a", [Push(4)]);
        assert_eq!(time_of(vec![]).await, 1, "a read has seen the uncommitted state");
        assert_eq!(time_of(vec![]).await, 0);

        cluster.tell("a", [Push(5)]);
        cluster.tell("a", [WaitUntilCommitted, RecordKey]);
        sleep(millis(900)).await;
        assert_eq!(cluster.outside.keys().len(), 0);
        sleep(millis(200)).await;
        assert_eq!(cluster.outside.keys(), [""]);
    });
}

#[test]
fn a_commit_whose_answer_is_lost_is_applied_once_and_the_entity_goes_on() {
    Simulation::run(0..5, async |sim| {
        let cluster = DurableCluster::start(&sim, 1).await;
        sim.set_store_conditions(
            StoreConditions::default().with_lost_answers(0.5).with_late_calls(0.3, secs(2)),
        );
        for number in 0..30 {
            cluster.ask("a", [Push(number), send("b", [Push(number)])]).await.unwrap();
        }
        cluster.wait_until_delivered().await;
        for id in ["a", "b"] {
            assert_eq!(cluster.numbers(id).await, Vec::from_iter(0..30));
            assert_eq!(cluster.outside.nodes_of(id).len(), 1, "it was never loaded again");
        }
    });
}

#[test]
fn nothing_escapes_from_a_commit_that_fails_or_from_the_handlers_that_built_on_it() {
    Simulation::run(0..3, async |sim| {
        let cluster = DurableCluster::start(&sim, 2).await;
        let events = super::projections::start(&cluster, 1).await;
        cluster.ask("a", [Push(1)]).await.unwrap();
        sim.set_store_conditions(outage());
        let scripts = [
            vec![KeepReply],
            vec![Push(2), send("b", [Push(2)]), remind("r", secs(1), [Push(9)]), Emit(2)],
            vec![Push(3), send("b", [Push(3)]), Emit(3), AnswerKeptReply],
            vec![PassReplyOn],
            vec![],
            vec![WaitUntilCommitted, RecordKey],
        ];
        for error in join_all(scripts.map(|steps| cluster.ask("a", steps))).await {
            let error = error.unwrap_err();
            assert!(
                error.maybe_delivered() && error.to_string().contains("the store is unreachable"),
                "{error}"
            );
        }
        sim.set_store_conditions(StoreConditions::default());
        sleep(secs(5)).await;
        assert_eq!((cluster.numbers("a").await, cluster.numbers("b").await), (vec![1], vec![]));
        assert_eq!((events.view(LONG).await.unwrap().len(), cluster.outside.keys().len()), (0, 0));
    });
}

#[test]
fn a_handler_that_fails_panics_or_times_out_leaves_the_state_of_the_handlers_before_it() {
    Simulation::run([0], async |sim| {
        let mut cluster = DurableCluster::without_hosts(&sim, one_voter()).await;
        cluster.props = cluster.props.with_handler_timeout(secs(2));
        cluster.start_host(1).await;
        sim.set_store_conditions(latency(millis(200)));
        for (number, (ending, cause)) in (0..).zip([
            (Fail, "told to fail"),
            (Panic, "told to panic"),
            (Sleep(5000), "run for 2s"),
        ]) {
            cluster.tell("a", [Push(number)]);
            let steps = [
                Push(99),
                send("b", [Push(99)]),
                remind("r", secs(1), [Push(99)]),
                PassReplyOn,
                Sleep(1),
                ending,
            ];
            let error = cluster.ask("a", steps).await.unwrap_err();
            assert!(
                error.kind() == ErrorKind::Failed && error.to_string().contains(cause),
                "{error}"
            );
        }
        sleep(secs(5)).await;
        assert_eq!(
            (cluster.numbers("a").await, cluster.numbers("b").await),
            (vec![0, 1, 2], vec![])
        );
        assert_eq!(cluster.outside.nodes_of("a").len(), 4, "each failure makes the instance anew");
    });
}

#[test]
fn while_the_store_is_down_for_30_seconds_asks_end_in_time_and_afterwards_all_resumes() {
    Simulation::run(0..3, async |sim| {
        let cluster = DurableCluster::start(&sim, 2).await;
        cluster
            .ask("a", [Push(1), remind("r", secs(10), [Push(2), send("b", [Push(3)])])])
            .await
            .unwrap();
        take_log();
        sim.set_store_conditions(outage());
        let start = Instant::now();
        let unloaded = cluster.ask("c", [Push(9)]).await.unwrap_err();
        assert_eq!((unloaded.kind(), unloaded.maybe_delivered()), (ErrorKind::Storage, false));
        assert!(unloaded.to_string().contains("the store is unreachable"), "{unloaded}");
        let entity = cluster.entities.get("d");
        let short = entity.ask(|reply| Script(vec![], Some(reply)), secs(1));
        assert_eq!(short.await.unwrap_err().kind(), ErrorKind::Timeout);
        let ending = async {
            tokio::time::sleep_until(start + secs(30)).await;
            sim.set_store_conditions(StoreConditions::default());
        };
        assert_eq!(tokio::join!(biased; cluster.ask("e", [Push(4)]), ending).0.unwrap(), [4]);
        sleep(secs(6)).await;
        assert_eq!(
            join_all(["a", "b", "c"].map(|id| cluster.numbers(id))).await,
            [vec![1, 2], vec![3], vec![]]
        );
        assert_logged(&["durable entities have to wait, because the store is unreachable"]);
    });
}

#[test]
fn a_node_holds_only_so_many_uncommitted_bytes_and_then_its_mailboxes_wait() {
    Simulation::run([0], async |sim| {
        let cluster = DurableCluster::start(&sim, 1).await;
        cluster.numbers("a").await;
        sim.set_store_conditions(outage());
        for _ in 0..100 {
            cluster.tell("a", [Pad(2 << 20), RecordKey]);
        }
        sleep(secs(10)).await;
        assert_eq!(cluster.outside.keys().len(), 32, "64 MiB, and the handler that waits for room");
        sim.set_store_conditions(StoreConditions::default());
        assert_eq!(cluster.ask("a", [Push(1)]).await.unwrap(), [1]);
        assert_eq!(cluster.outside.keys().len(), 100);
    });
}

#[test]
fn the_late_commit_of_a_frozen_node_is_refused_or_seen() {
    let mut outcomes = std::collections::BTreeSet::new();
    Simulation::run(0..12, async |sim| {
        let cluster = DurableCluster::start(&sim, 2).await;
        let id = cluster.id_on(1).await;
        sim.set_store_conditions(StoreConditions::default().with_late_calls(1.0, secs(14)));
        cluster.tell(&id, [Push(1), send(&id, [Push(2)])]);
        sleep(millis(20)).await;
        sim.pause(&addr(1));
        sim.set_store_conditions(StoreConditions::default());
        sleep(secs(10)).await;
        let numbers = cluster.ask(&id, [Push(3)]).await.unwrap();
        assert_eq!(cluster.node_of(&id).await, addr(2));
        sim.resume(&addr(1));
        sleep(secs(20)).await;
        assert_eq!(cluster.numbers(&id).await, numbers);
        outcomes.insert(numbers);
    });
    assert_eq!(Vec::from_iter(outcomes), [vec![1, 2, 3], vec![3]]);
}

#[test]
fn the_store_refuses_a_deposed_owner_whose_lease_clock_has_stopped() {
    Simulation::run(0..3, async |sim| {
        let cluster = DurableCluster::without_hosts(&sim, one_voter()).await;
        let stale = cluster.start_host(1).await.remote_durable::<Scripted>().unwrap().get("a");
        let push =
            async |number| stale.ask(|reply| Script(vec![Push(number)], Some(reply)), LONG).await;
        push(1).await.unwrap();
        sim.stop_lease_clock(&addr(1));
        sim.partition(&[addr(1)], &addresses([0, 2]));
        cluster.start_host(2).await;
        sleep(secs(10)).await;
        assert_eq!(cluster.ask("a", [Push(2)]).await.unwrap(), [1, 2]);
        for cause in ["has been claimed again", "a higher fence"] {
            let error = push(3).await.unwrap_err();
            assert!(
                error.kind() == ErrorKind::Storage && error.to_string().contains(cause),
                "{error}"
            );
        }
        assert_eq!(cluster.ask("a", [Push(4)]).await.unwrap(), [1, 2, 4]);
    });
}

#[derive(Serialize, Deserialize)]
struct Tick(Option<ReplyTo<u32>>);

impl RemoteMessage for Tick {
    const NAME: &'static str = "tick";
}

/// A singleton that counts its ticks, and passes each on to an entity.
struct Clock;

impl Durable for Clock {
    const NAME: &'static str = "clock";
    const SINGLETON: bool = true;
    type Message = Tick;
    type State = u32;
    type Event = ();

    async fn started(
        &mut self,
        _: &mut State<u32>,
        ctx: &mut DurableContext<Self>,
    ) -> Result<(), Failure> {
        ctx.remind_every("tick", secs(10), Tick(None))
    }

    async fn handle(
        &mut self,
        Tick(reply): Tick,
        ticks: &mut State<u32>,
        ctx: &mut DurableContext<Self>,
    ) -> Result<(), Failure> {
        **ticks += 1;
        if let Some(reply) = reply {
            reply.send(**ticks);
        }
        ctx.send::<Scripted>("a", Script(vec![Push(**ticks)], None))
    }
}

#[test]
fn a_singleton_starts_without_a_message_keeps_its_state_and_applies_a_key_once() {
    Simulation::run(0..3, async |sim| {
        let cluster = DurableCluster::start(&sim, 1).await;
        let host = async |index| {
            let node = sim.start(&addr(index), Node::builder(one_voter())).await.unwrap();
            node.durable_singleton(|| Clock).unwrap();
        };
        host(2).await;
        sleep(secs(25)).await;
        assert_eq!(cluster.numbers("a").await, [1, 2]);
        let clock = cluster.client.remote_durable_singleton::<Clock>().unwrap();
        let tick = async || clock.ask_once("k", |reply| Tick(Some(reply)), LONG).await.unwrap();
        assert_eq!(tick().await, 3);
        sim.kill(&addr(2));
        host(3).await;
        sleep(secs(22)).await;
        assert_eq!(tick().await, 3);
        let numbers = cluster.numbers("a").await;
        assert!(
            numbers.len() > 3 && numbers == Vec::from_iter(1..=numbers.len() as u32),
            "{numbers:?}"
        );
    });
}

#[test]
fn a_handler_can_wait_for_the_stop_of_another_entity_on_its_node() {
    Simulation::run([0], async |sim| {
        let cluster = DurableCluster::start(&sim, 1).await;
        cluster.numbers("other").await;
        // From the second time on, the ingress is open and the entity has no instance.
        for _ in 0..3 {
            let began = tokio::time::Instant::now();
            cluster.ask("stopper", [Stop(cluster.entities.get("other"))]).await.unwrap();
            assert!(began.elapsed() < secs(1));
        }
    });
}
