//! Stored messages.

use std::sync::atomic::Ordering::Relaxed;

use airside::testkit::{Simulation, StoreConditions};
use airside::{Durable, DurableContext, Failure, Node, State};
use tokio::time::sleep;

use super::cluster::*;
use super::scripted::Step::*;
use super::scripted::{Script, Scripted};
use crate::harness::*;
use crate::logs::{assert_logged, take_log};

#[test]
fn thousands_of_messages_to_one_entity_keep_their_order_while_both_nodes_crash() {
    Simulation::run(0..4, async |sim| {
        let cluster = DurableCluster::start(&sim, 2).await;
        let (from, to) = (cluster.id_on(1).await, cluster.id_on(2).await);
        sim.set_store_conditions(StoreConditions::default().with_latency(millis(1), millis(80)));
        for (round, victim) in [(0, 2), (1, 1), (2, 2)] {
            let steps = (round * 1200..(round + 1) * 1200)
                .map(|number| send(&to, [Sleep(1), Push(number)]));
            cluster.numbers(&from).await;
            cluster.ask(&from, Vec::from_iter(steps)).await.unwrap();
            sleep(millis(400)).await;
            assert!(sim.stored_messages() > 0);
            sim.kill(&addr(victim));
            cluster.start_host(victim).await;
        }
        cluster.wait_until_delivered().await;
        assert_eq!(cluster.numbers(&to).await, Vec::from_iter(0..3600));
    });
}

#[test]
fn a_nudge_delivers_at_once_and_polling_delivers_when_every_nudge_is_lost() {
    Simulation::run(0..3, async |sim| {
        let config = one_voter()
            .with("airside.durable.poll-interval", "10s")
            .with("airside.cluster.remove-after", "1h");
        let cluster = DurableCluster::start_with(&sim, config, 2).await;
        let (from, to) = (cluster.id_on(1).await, cluster.id_on(2).await);
        for (number, receiver) in [(1, &from), (2, &to), (3, &to)] {
            cluster.ask(&from, [send(receiver, [Push(number)])]).await.unwrap();
            sleep(millis(100)).await;
            assert_eq!(sim.stored_messages(), 0);
        }
        sim.partition(&[addr(1)], &[addr(2)]);
        cluster.ask(&from, [send(&to, [Push(4)])]).await.unwrap();
        sleep(secs(1)).await;
        assert_eq!(sim.stored_messages(), 1);
        cluster.wait_until_delivered().await;
        assert_eq!(cluster.numbers(&to).await, [2, 3, 4]);
        assert_eq!(cluster.outside.nodes_of(&to), [addr(2)]);
    });
}

#[test]
fn a_failing_message_holds_up_only_its_entitys_stored_messages_and_keeps_its_key() {
    Simulation::run([0], async |sim| {
        let cluster = DurableCluster::start(&sim, 1).await;
        cluster.outside.is_down.store(true, Relaxed);
        let mut steps =
            vec![send("b", [RecordKey, Push(1), CallOutside]), send("b", [Push(2), RecordKey])];
        steps.extend((0..1000).map(|number| send(&number.to_string(), [Push(3)])));
        cluster.ask("a", steps).await.unwrap();
        sleep(secs(10)).await;
        assert_eq!((sim.stored_messages(), cluster.outside.keys().len()), (2, 7));
        assert_eq!(cluster.ask("b", [Push(0)]).await.unwrap(), [0]);

        cluster.outside.is_down.store(false, Relaxed);
        cluster.wait_until_delivered().await;
        assert_eq!(cluster.numbers("b").await, [0, 1, 2]);
        let mut keys = cluster.outside.keys();
        keys.dedup();
        assert_eq!(keys.len(), 2, "{keys:?}");
    });
}

#[test]
fn a_message_or_reminder_that_keeps_failing_becomes_a_dead_letter_and_the_next_one_is_delivered() {
    Simulation::run([0], async |sim| {
        let config = one_voter().with("airside.durable.max-attempts", 3);
        let cluster = DurableCluster::start_with(&sim, config, 1).await;
        take_log();
        let every = RemindEvery("r".into(), 10_000, vec![RecordKey, Panic]);
        cluster
            .ask("a", [send("b", [RecordKey, Fail]), send("b", [Push(1)]), every])
            .await
            .unwrap();
        sleep(secs(25)).await;
        assert_eq!((sim.stored_messages(), sim.stored_dead_letters()), (0, 3));
        assert_eq!((cluster.numbers("b").await, cluster.outside.keys().len()), (vec![1], 9));
        assert_logged(&["is moved to the store's dead letters"]);
    });
}

/// Sends each number on to the singleton, which sends its double to a scripted entity.
struct Relay;

impl Durable for Relay {
    const NAME: &'static str = "relay";
    type Message = u32;
    type State = ();
    type Event = ();

    async fn handle(
        &mut self,
        number: u32,
        _: &mut State<()>,
        ctx: &mut DurableContext<Self>,
    ) -> Result<(), Failure> {
        ctx.send_to_singleton::<Doubler>(number)
    }
}

struct Doubler;

impl Durable for Doubler {
    const NAME: &'static str = "doubler";
    const SINGLETON: bool = true;
    type Message = u32;
    type State = ();
    type Event = ();

    async fn handle(
        &mut self,
        number: u32,
        _: &mut State<()>,
        ctx: &mut DurableContext<Self>,
    ) -> Result<(), Failure> {
        ctx.send::<Scripted>("a", Script(vec![Push(2 * number)], None))
    }
}

#[test]
fn a_message_for_a_type_that_nobody_hosts_waits_and_is_reported() {
    Simulation::run([0], async |sim| {
        let cluster = DurableCluster::without_hosts(&sim, one_voter()).await;
        let node = sim.start(&addr(2), Node::builder(one_voter())).await.unwrap();
        node.durable_singleton(|| Doubler).unwrap();
        node.durable(|| Relay).unwrap().get("r").tell(21).unwrap();
        take_log();
        sleep(secs(130)).await;
        assert_logged(&["no node hosts that type"]);
        cluster.start_host(1).await;
        cluster.wait_until_delivered().await;
        assert_eq!((cluster.numbers("a").await, sim.stored_dead_letters()), (vec![42], 0));
    });
}

#[test]
fn entities_that_hang_with_large_messages_queued_do_not_stop_delivery_to_the_others() {
    Simulation::run([0], async |sim| {
        let cluster = DurableCluster::start(&sim, 1).await;
        for id in (0..40).map(|number| number.to_string()) {
            let large = send(&id, [Data(vec![0; 1_000_000].into()), Push(1)]);
            cluster.ask("a", [send(&id, [Sleep(60_000)]), large]).await.unwrap();
        }
        sleep(secs(5)).await;
        cluster.ask("a", [send("b", [RecordKey])]).await.unwrap();
        within(secs(5), "the message is delivered", || cluster.outside.keys().len() == 1).await;
        sleep(secs(60)).await;
        cluster.wait_until_delivered().await;
        assert_eq!(cluster.numbers("39").await, [1]);
    });
}
