//! What actors that take no messages cost their node and their link.

use airside::testkit::Simulation;
use airside::{ActorRef, ErrorKind, Node};
use futures_util::future::join_all;
use tokio::time::{sleep, timeout};

use crate::harness::*;
use crate::logs::{take_log, take_warnings};
use crate::scripted_actor::{Command, ScriptedActor, bytes, identify, record, recorded};

const MIB: usize = 1 << 20;

/// Spawns an actor on the second node, and returns the first node's ref to it.
async fn spawn_with_capacity(nodes: &[Node], name: &str, capacity: usize) -> ActorRef<Command> {
    let props = ScriptedActor::props().with_capacity(capacity);
    nodes[1].expose(&nodes[1].system().spawn(name, props).unwrap());
    nodes[0].lookup(&addr(1), &format!("/{name}"), LONG).await.unwrap()
}

/// Makes `count` concurrent asks of `size` bytes, which must all time out.
async fn ask_in_vain(actor: &ActorRef<Command>, count: usize, size: usize) {
    let ask = |_| actor.ask(|reply| Command::ReplyWithBytes(bytes(size), 0, reply), millis(300));
    for outcome in join_all((0..count).map(ask)).await {
        assert_eq!(outcome.unwrap_err().kind(), ErrorKind::Timeout);
    }
}

#[test]
fn expired_asks_to_many_stuck_actors_leave_credit_for_other_actors() {
    Simulation::run([0], async |sim| {
        let (nodes, healthy) = two_nodes(&sim).await;
        let mut stuck = Vec::new();
        for index in 0..40 {
            let capacity = if index % 2 == 0 { 1 } else { 10_000 };
            stuck.push(spawn_with_capacity(&nodes, &format!("stuck{index}"), capacity).await);
            stuck[index].tell(Command::Hang).unwrap();
        }
        for _ in 0..6 {
            join_all(stuck.iter().map(|actor| ask_in_vain(actor, 5, 50_000))).await;
        }
        sleep(secs(1)).await;
        let large = |reply| Command::ReplyWithBytes(bytes(MIB), 0, reply);
        healthy.ask(large, secs(1)).await.unwrap();
    });
}

#[test]
fn a_stuck_actor_that_is_asked_without_end_uses_bounded_memory() {
    for (capacity, size, count) in [(1, 100_000, 20), (100_000, 100_000, 20), (1, 2000, 1000)] {
        let run = || {
            Simulation::run([0], async |sim| {
                let nodes = cluster(&sim, 2).await;
                let stuck = spawn_with_capacity(&nodes, "stuck", capacity).await;
                stuck.tell(Command::Hang).unwrap();
                for _ in 0..20 {
                    ask_in_vain(&stuck, count, size).await;
                }
                sleep(secs(1)).await;
                // The actor's credit is free, so even a tell is accepted.
                stuck.tell(record(0)).unwrap();
                assert!(nodes[1].system().dead_letter_count() as usize > 10 * count);
            });
        };
        let peak = allocation_counter::measure(run).bytes_max as usize;
        assert!(peak < 24 * MIB, "{peak}");
    }
}

#[test]
fn an_actor_that_recovers_gets_its_tells_and_its_waiting_asks_in_order() {
    Simulation::run(0..2, async |sim| {
        let nodes = cluster(&sim, 2).await;
        let actor = spawn_with_capacity(&nodes, "slow", [1, 10_000][sim.seed() as usize]).await;
        let stall = actor.ask(|reply| Command::Identify(secs(10), reply), LONG);
        let load = async {
            for number in 0..10 {
                ask_in_vain(&actor, 10, 100_000).await;
                actor.tell(record(number)).unwrap();
            }
            // Far more asks than the credit allows wait for the actor, and none is refused.
            let ask = |_| actor.ask(|to| Command::ReplyWithBytes(bytes(10_000), 0, to), LONG);
            assert!(join_all((0..1000).map(ask)).await.iter().all(Result::is_ok));
        };
        tokio::join!(biased; stall, load).0.unwrap();
        assert_eq!(recorded(&actor).await, Vec::from_iter(0..10));
    });
}

#[test]
fn a_new_connection_gives_no_fresh_credit_for_a_stuck_actor() {
    Simulation::run([0], async |sim| {
        // The third node keeps the other two in the cluster while their own link is cut.
        let nodes = cluster(&sim, 3).await;
        let stuck = spawn_scripted(&nodes[0], &nodes[1], "stuck").await;
        let healthy = spawn_scripted(&nodes[0], &nodes[1], "healthy").await;
        let fill = |actor: &ActorRef<Command>| {
            (0..).take_while(|_| actor.tell(Command::Record(0, bytes(100_000))).is_ok()).count()
        };
        stuck.tell(Command::Hang).unwrap();
        assert!(fill(&stuck) > 40);
        sleep(secs(1)).await;
        for _ in 0..3 {
            take_log();
            sim.partition(&[addr(0)], &[addr(1)]);
            // These messages are lost with the connection, so their credit must come back.
            assert!(fill(&healthy) > 10);
            sleep(secs(28)).await;
            assert!(take_log().iter().any(|line| line.contains("the link is disconnected")));
            assert_eq!(fill(&stuck), 0);
            sim.heal();
            sleep(secs(5)).await;
            timeout(secs(1), identify(&healthy)).await.unwrap().unwrap();
            assert_eq!(fill(&stuck), 0);
        }
        // The credit of the first connection comes back on the present one.
        nodes[1].system().lookup::<Command>("/stuck").unwrap().kill().await;
        sleep(secs(1)).await;
        assert!(fill(&healthy) > 40);
    });
}

#[test]
fn a_ref_that_is_mapped_for_each_message_causes_a_warning_that_names_its_actor() {
    Simulation::run([0], async |sim| {
        let (nodes, remote) = two_nodes(&sim).await;
        let local = nodes[0].system().spawn("listener", ScriptedActor::props()).unwrap();
        let send = async |to: ActorRef<Command>| {
            remote.send(Command::Forward(to, Box::new(record(0)))).await.unwrap();
        };
        take_log();
        let mapped_once = local.map(|command| command);
        for _ in 0..12_000 {
            send(mapped_once.clone()).await;
        }
        assert_eq!(take_warnings(), [""; 0]);
        for _ in 0..12_000 {
            send(local.map(|command| command)).await;
        }
        let warnings = take_warnings();
        assert_eq!(warnings.len(), 1, "{warnings:?}");
        assert!(warnings[0].contains("/listener") && warnings[0].contains("`map`"), "{warnings:?}");
    });
}
