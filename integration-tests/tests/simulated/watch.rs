//! Watching remote actors: `Terminated` arrives when the actor stops or its node is lost.

use airside::testkit::{Conditions, Simulation};
use airside::{ActorRef, ErrorKind, Node, StopReason};
use tokio::time::{sleep, timeout};

use crate::harness::*;
use crate::scripted_actor::{
    Command, NODE_LOST, STOPPED, ScriptedActor, bytes, identify, record, recorded,
};

fn spawn_watcher(node: &Node, name: &str, targets: &[ActorRef<Command>]) -> ActorRef<Command> {
    let watcher = node.system().spawn(name, ScriptedActor::props()).unwrap();
    watcher.tell(Command::Watch(targets.to_vec())).unwrap();
    watcher
}

#[test]
fn a_restarted_node_gets_no_message_for_its_previous_incarnation() {
    Simulation::run(0..10, async |sim| {
        let (nodes, old) = two_nodes(&sim).await;
        let watcher = spawn_watcher(&nodes[0], "watcher", std::slice::from_ref(&old));
        sleep(millis(sim.seed() * 130)).await;
        sim.kill(&addr(1));
        let successor = start(&sim, 1).await;
        old.tell(record(1)).unwrap();
        let new = timeout(secs(5), spawn_scripted(&nodes[0], &successor, "puppet")).await.unwrap();
        assert_eq!(old.tell(record(2)).unwrap_err().kind(), ErrorKind::Unreachable);
        let mut changes = MemberChanges::subscribe(&[nodes[0].clone(), successor]);
        sleep(secs(30)).await;
        assert_eq!(recorded(&new).await, Vec::<u64>::new());
        assert_eq!(recorded(&watcher).await, vec![NODE_LOST]);
        assert_ne!(old, new);
        assert!(changes.take().iter().all(|(_, status)| *status == airside::Status::Up));
    });
}

#[test]
fn a_watch_before_during_or_long_after_a_removal_fires_once() {
    Simulation::run(0..3, async |sim| {
        let (nodes, target) = two_nodes(&sim).await;
        let watch = |name| spawn_watcher(&nodes[0], name, std::slice::from_ref(&target));
        let mut watchers = vec![watch("before")];
        sleep(secs(1)).await;
        sim.kill(&addr(1));
        for (name, wait) in [("silent", 1), ("unreachable", 5), ("removed", 5), ("forgotten", 1000)]
        {
            sleep(secs(wait)).await;
            watchers.push(watch(name));
        }
        sleep(secs(30)).await;
        for watcher in &watchers {
            assert_eq!(recorded(watcher).await, [NODE_LOST], "{watcher}");
        }
    });
}

#[test]
fn a_watch_fires_for_a_dead_node_that_the_watcher_never_saw_as_a_member() {
    Simulation::run([0], async |sim| {
        let (nodes, dead) = two_nodes(&sim).await;
        sim.kill(&addr(1));
        sleep(secs(1000)).await;
        let watcher = spawn_scripted(&nodes[0], &start(&sim, 2).await, "watcher").await;
        watcher.tell(Command::Watch(vec![dead])).unwrap();
        sleep(secs(11)).await;
        assert_eq!(recorded(&watcher).await, [NODE_LOST]);
    });
}

#[test]
fn refs_work_again_when_the_same_incarnation_of_a_lost_node_returns() {
    Simulation::run(0..3, async |sim| {
        let (nodes, target) = two_nodes(&sim).await;
        let (lost, ()) = tokio::join!(biased; target.terminated(), partition_for(&sim, secs(30)));
        assert_eq!(*lost.reason(), StopReason::NodeLost);
        within(secs(10), "the cluster heals", || are_one_cluster(&nodes)).await;
        identify(&target).await.unwrap();
        assert_eq!(*target.kill().await.reason(), StopReason::Killed);
    });
}

#[test]
fn terminated_arrives_after_every_message_that_the_actor_sent() {
    Simulation::run(0..test_size(3, 30), async |sim| {
        let (nodes, target) = two_nodes(&sim).await;
        sim.set_conditions(Conditions::default().with_loss(0.02).with_jitter(millis(2)));
        let watcher = spawn_watcher(&nodes[0], "watcher", std::slice::from_ref(&target));
        for number in 0..200 {
            let command = Command::Record(number, bytes(if number == 198 { 4 << 20 } else { 10 }));
            target.send(Command::Forward(watcher.clone(), Box::new(command))).await.unwrap();
        }
        let last_ask = target.ask(|reply| Command::ReplyWithBytes(bytes(0), 1 << 20, reply), LONG);
        let (answer, _) = tokio::join!(biased; last_ask, target.send(Command::Stop));
        assert_eq!(answer.unwrap().len(), 1 << 20);
        sleep(secs(60)).await;
        assert_eq!(recorded(&watcher).await, (0..200).chain([STOPPED]).collect::<Vec<_>>());
    });
}

#[test]
fn many_terminated_messages_survive_a_partition_and_change_no_membership() {
    Simulation::run([0], async |sim| {
        let (nodes, parent) = two_nodes(&sim).await;
        let count = test_size(10_000, 100_000);
        let mut changes = MemberChanges::subscribe(&nodes);
        let children = parent.ask(|reply| Command::Spawn(count, reply), LONG).await.unwrap();
        let watcher = spawn_watcher(&nodes[0], "watcher", &children);
        sleep(secs(1)).await;
        sim.set_conditions(Conditions::default().with_bandwidth(1_000_000));
        parent.stop();
        sleep(millis(50)).await;
        assert!((1..count).contains(&recorded(&watcher).await.len()));
        partition_for(&sim, secs(1)).await;
        sleep(secs(10)).await;
        assert_eq!(recorded(&watcher).await, vec![STOPPED; count]);
        assert_eq!(changes.take(), []);
    });
}

#[test]
fn the_actors_of_a_node_that_leaves_terminate_with_reason_stopped() {
    Simulation::run([0], async |sim| {
        let (nodes, target) = two_nodes(&sim).await;
        let mut changes = MemberChanges::subscribe(&nodes[..1]);
        let (ended, left) = tokio::join!(biased; target.terminated(), nodes[1].leave());
        assert_eq!(ended.reason(), &StopReason::Stopped);
        assert_eq!(left, Ok(()));
        assert_eq!(
            changes.take(),
            [(addr(1), airside::Status::Leaving), (addr(1), airside::Status::Removed)]
        );
    });
}

#[test]
fn a_node_that_has_left_does_not_rejoin_while_it_waits_for_a_dead_peer() {
    Simulation::run(0..3, async |sim| {
        let nodes = cluster(&sim, 3).await;
        let mut changes = MemberChanges::subscribe(&nodes[..1]);
        sim.kill(&addr(2));
        nodes[1].leave().await.unwrap();
        sleep(secs(30)).await;
        let leaver_changes = changes.take().into_iter().filter(|(member, _)| *member == addr(1));
        let statuses: Vec<_> = leaver_changes.map(|(_, status)| status.to_string()).collect();
        assert_eq!(statuses, ["leaving", "removed"]);
    });
}

#[test]
fn a_mapped_ref_to_an_actor_on_a_third_node_reports_the_loss_of_that_node() {
    Simulation::run([0], async |sim| {
        let nodes = cluster(&sim, 3).await;
        let mapped =
            spawn_scripted(&nodes[1], &nodes[2], "target").await.map(|command: Command| command);
        let watcher = spawn_scripted(&nodes[1], &nodes[0], "watcher").await;
        watcher.tell(Command::Watch(vec![mapped])).unwrap();
        sim.kill(&addr(2));
        sleep(secs(15)).await;
        assert_eq!(recorded(&watcher).await, [NODE_LOST]);
    });
}
