//! Service keys, their listings, and the groups that route to them.

use std::collections::BTreeSet;
use std::time::Duration;

use airside::testkit::Simulation;
use airside::{ActorRef, Change, Group, Node, Router, ServiceKey, Strategy, TopicErrorKind};
use tokio::time::sleep;

use crate::harness::*;
use crate::logs::{assert_logged, take_log};
use crate::scripted_actor::{Command, ScriptedActor, hash_key, identify, record, recorded};

const WORKERS: ServiceKey<Command> = ServiceKey::new("workers");

fn register(node: &Node, name: &str) -> ActorRef<Command> {
    let actor = node.system().spawn(name, ScriptedActor::props()).unwrap();
    node.register(&WORKERS, &actor).unwrap();
    actor
}

#[test]
fn an_actor_is_listed_until_it_stops_is_deregistered_or_its_node_restarts() {
    Simulation::run(0..2, async |sim| {
        let nodes = cluster(&sim, 2).await;
        let [stops, deregisters, _crashes] = ["a", "b", "c"].map(|name| register(&nodes[1], name));
        nodes[1].register(&WORKERS, &stops).unwrap();
        sleep(secs(1)).await;
        let mut own_changes = nodes[1].listing(&WORKERS).changes();
        own_changes.next().await.unwrap();
        let mut changes = nodes[0].listing(&WORKERS).changes();
        let Some(Change::Snapshot(listed)) = changes.next().await else { panic!() };
        assert_eq!(listed.iter().map(ActorRef::path).collect::<Vec<_>>(), ["/a", "/b", "/c"]);
        identify(&listed[0]).await.unwrap();
        let error = nodes[0].register(&WORKERS, &listed[0]).unwrap_err();
        assert_eq!(error.kind(), TopicErrorKind::NotLocal);

        stops.stop().await;
        assert_eq!(own_changes.next().await, Some(Change::Removed(stops)));
        nodes[1].deregister(&WORKERS, &deregisters);
        sleep(secs(1)).await;
        sim.kill(&addr(1));
        start(&sim, 1).await;
        for actor in listed {
            assert_eq!(changes.next().await, Some(Change::Removed(actor)));
        }
    });
}

#[test]
fn a_key_of_another_type_is_an_error_on_one_node_and_is_left_out_on_another() {
    Simulation::run([0], async |sim| {
        let nodes = cluster(&sim, 2).await;
        register(&nodes[0], "worker");
        let numbers = ServiceKey::<u8>::new("workers");
        let probes = nodes.iter().map(|node| airside::testkit::Probe::new(node.system()));
        let probes: Vec<_> = probes.collect();
        let error = nodes[0].register(&numbers, &probes[0].actor_ref()).unwrap_err();
        assert_eq!(error.kind(), TopicErrorKind::WrongType, "{error}");
        nodes[1].register(&numbers, &probes[1].actor_ref()).unwrap();
        sleep(secs(1)).await;
        take_log();
        assert_eq!(nodes[0].listing(&WORKERS).list().await.unwrap().len(), 1);
        assert_logged(&[r#"the service key "workers" is in use with the type "u8""#]);
    });
}

#[test]
fn a_group_routes_to_a_key_with_every_strategy_and_follows_its_actors() {
    Simulation::run([0], async |sim| {
        let nodes = cluster(&sim, 3).await;
        let workers: Vec<_> = nodes.iter().map(|node| register(node, "worker")).collect();
        let group = |strategy: Strategy| {
            let group = Group::for_key(strategy.clone(), &WORKERS).cloneable();
            nodes[0].spawn_group(&strategy.to_string(), group.with_hash_key(hash_key)).unwrap()
        };
        let answerers = async |group: &ActorRef<Command>| {
            let mut answerers = BTreeSet::new();
            for key in 0..60 {
                let request = |reply| Command::Identify(Duration::from_nanos(key), reply);
                answerers.insert(group.ask(request, LONG).await.unwrap());
            }
            answerers.len()
        };
        let broadcast = group(Strategy::Broadcast);
        broadcast.routees_ready(3, secs(1)).await.unwrap();
        broadcast.tell(record(7)).unwrap();
        sleep(secs(1)).await;
        for worker in &workers {
            assert_eq!(recorded(worker).await, [7]);
        }
        // A group has the routees that its node knows as soon as it is spawned.
        assert!(answerers(&group(Strategy::ScatterGather(LONG))).await >= 1);
        assert!(answerers(&group(Strategy::SmallestMailbox)).await >= 1);
        let spreading = [Strategy::RoundRobin, Strategy::Random, Strategy::ConsistentHashing];
        let spreading = spreading.map(group);
        let assert_all_use = async |count| {
            for group in &spreading {
                assert_eq!(answerers(group).await, count, "{}", group.path());
            }
        };
        assert_all_use(3).await;
        register(&nodes[1], "another");
        sleep(millis(100)).await;
        assert_all_use(4).await;
        sim.kill(&addr(1));
        sleep(secs(4)).await;
        assert_all_use(2).await;
        let (left, ()) = tokio::join!(biased; nodes[2].leave(), async {
            for _ in 0..200 {
                identify(&spreading[0]).await.unwrap();
                sleep(millis(5)).await;
            }
        });
        left.unwrap();
        assert_all_use(1).await;
    });
}

#[test]
fn a_group_of_a_key_can_be_configured_and_keeps_to_its_roles() {
    Simulation::run([0], async |sim| {
        let entry = "airside.actor.deployment./jobs { router = round-robin-group, \
            routees.key = workers, cluster { enabled = on, use-roles = [gpu] } }";
        let front = sim.start(&addr(0), builder(config().set(entry).unwrap())).await.unwrap();
        let gpu = config().with_list("airside.cluster.roles", ["gpu"]);
        let gpu = sim.start(&addr(1), builder(gpu)).await.unwrap();
        register(&front, "worker");
        let expected = register(&gpu, "worker").to_string();
        let jobs = front.spawn_group::<Command>("jobs", Group::new(Router::from_config())).unwrap();
        jobs.routees_ready(1, secs(5)).await.unwrap();
        for _ in 0..4 {
            assert_eq!(identify(&jobs).await.unwrap(), expected);
        }
    });
}

#[test]
fn a_group_of_paths_gets_a_new_routee_without_polling() {
    Simulation::run([0], async |sim| {
        let nodes = cluster(&sim, 2).await;
        let group = Group::<Command>::new(Router::group(Strategy::RoundRobin, ["/late"]));
        let group = nodes[0].spawn_group("group", group).unwrap();
        for round in 0..5 {
            sleep(millis(1100 + 130 * round)).await;
            let actor = nodes[1].system().spawn("late", ScriptedActor::props()).unwrap();
            nodes[1].expose(&actor);
            group.routees_ready(1, millis(20)).await.unwrap();
            actor.stop().await;
        }
    });
}
