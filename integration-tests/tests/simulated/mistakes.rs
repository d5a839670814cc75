//! A mistake in how nodes or routers are set up is named.

use airside::testkit::Simulation;
use airside::{ActorRef, Config, Group, Node, Router, Spread, Status, Strategy};
use tokio::time::sleep;

use crate::harness::*;
use crate::logs::take_warnings;
use crate::scripted_actor::{Command, ScriptedActor, identify};

#[track_caller]
fn assert_warned(warnings: &[String], words: &[&str]) {
    let has_words = |line: &String| words.iter().all(|word| line.contains(word));
    assert!(warnings.iter().any(has_words), "{words:?} in {warnings:#?}");
}

fn advertising(index: usize) -> Config {
    config().with("airside.remote.advertise", addr(index))
}

#[test]
fn a_node_keeps_its_address_against_a_second_node_until_it_stops_answering() {
    // Either of the two nodes may be the one that really listens at the address.
    for (first, second) in [(1, 2), (2, 1)] {
        take_warnings();
        Simulation::run(0..2, async |sim| {
            let seeds = config().with_list("airside.cluster.seeds", addresses(0..2));
            let seed = sim.start(&addr(0), builder(seeds)).await.unwrap();
            let earlier = sim.start(&addr(first), builder(advertising(1))).await.unwrap();
            let nodes = [seed, earlier];
            within(secs(10), "the cluster forms", || are_one_cluster(&nodes)).await;
            let actor = spawn_scripted(&nodes[0], &nodes[1], "puppet").await;

            let mut changes = MemberChanges::subscribe(&nodes);
            let later = sim.start(&addr(second), builder(advertising(1))).await.unwrap();
            sleep(secs(30)).await;
            assert_eq!(changes.take(), []);
            identify(&actor).await.unwrap();
            assert_eq!(later.members().len(), 1);

            sim.kill(&addr(first));
            let is_up =
                || later.members().iter().filter(|it| it.status() == Status::Up).count() == 2;
            within(secs(10), "the second node takes the place", is_up).await;
        });
        let warnings = take_warnings();
        assert_warned(&warnings, &["it advertises 10.0.0.2:2551", "running node", &addr(first)]);
        assert_warned(&warnings, &["listens on 10.0.0.3:2551", "does not reach itself"]);
    }
}

#[test]
fn an_advertised_address_is_named_only_if_the_node_does_not_answer_there() {
    for (advertised, warning_count) in [("10.0.0.1:9999", 1), ("me.example:2551", 0)] {
        take_warnings();
        Simulation::run([0], async |sim| {
            sim.set_dns("me.example", ["10.0.0.1".parse().unwrap()]);
            let config = Config::default().with("airside.remote.advertise", advertised);
            let _node = sim.start(&addr(0), builder(config)).await.unwrap();
            sleep(secs(60)).await;
        });
        let warnings = take_warnings();
        assert_eq!(warnings.len(), warning_count, "{warnings:#?}");
        assert!(
            warnings.iter().all(|line| line.contains(advertised) && line.contains("no answer"))
        );
    }
}

#[test]
fn a_router_without_routees_says_what_is_missing() {
    Simulation::run([0], async |sim| {
        let node = &cluster(&sim, 2).await[0];
        let spread = |spread| Router::round_robin(9).with_spread(spread);
        let pool = |name, router| node.spawn_kind::<Command>(name, "puppet", router).unwrap();
        let group = Group::new(Router::group(Strategy::Random, ["/absent"]));
        let routers: [(ActorRef<Command>, _); 2] = [
            (
                pool("gpu", spread(Spread::default().with_role("gpu"))),
                r#"roles ["gpu"] runs the kind "puppet""#,
            ),
            (node.spawn_group("group", group).unwrap(), r#"exposed an actor at "/absent""#),
        ];
        for (router, cause) in routers {
            let errors = [
                router.routees_ready(1, secs(3)).await.unwrap_err(),
                identify(&router).await.unwrap_err(),
            ];
            assert!(errors.iter().all(|error| error.to_string().contains(cause)), "{errors:?}");
        }
        let small = pool("small", spread(Spread::default().with_max_per_node(2)));
        let error = small.routees_ready(9, secs(3)).await.unwrap_err().to_string();
        assert!(error.contains("4 of 9") && error.contains("room for 4"), "{error}");
    });
}

#[test]
fn a_kind_with_an_unknown_dispatcher_or_mailbox_fails_the_start() {
    Simulation::run([0], async |sim| {
        let props = ScriptedActor::props;
        for props in [props().with_dispatcher("db-pol"), props().with_mailbox("db-pol")] {
            let builder = Node::builder(config()).kind("worker", props);
            let error = sim.start(&addr(0), builder).await.unwrap_err();
            let text = error.to_string();
            assert!(
                error.is_config() && text.contains("worker") && text.contains("db-pol"),
                "{text}"
            );
        }
    });
}

#[test]
fn akkas_cluster_settings_are_warnings_and_all_of_a_nodes_mistakes_come_at_once() {
    take_warnings();
    Simulation::run([0], async |sim| {
        let akka =
            r#"akka { remote.artery.canonical.port = 1, cluster.seed-nodes = [], http.server {} }"#;
        let config = Config::parse(akka).unwrap().with("voters", addr(0));
        sim.start(&addr(0), builder(config)).await.unwrap();

        let wrong = "airside { actr {}, remote.bnd = 1, cluster.lease = 0, http.ask-timeout = x }";
        let error = sim.start(&addr(1), builder(Config::parse(wrong).unwrap())).await.unwrap_err();
        assert_eq!(error.to_string().lines().count(), 4, "{error}");
    });
    let warnings = take_warnings();
    assert_warned(&warnings, &["artery", "use airside.remote.bind"]);
    assert_warned(&warnings, &["seed-nodes", "use airside.cluster.seeds"]);
    assert_warned(&warnings, &["http.server", "no such setting"]);
    assert_warned(&warnings, &["voters: not read", "airside.cluster.voters?"]);
}
