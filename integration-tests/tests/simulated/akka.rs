//! What an Akka user expects of cluster routers, and where Airside differs on purpose.

use std::collections::BTreeSet;

use airside::testkit::Simulation;
use airside::{ActorRef, Config, ErrorKind, Group, Node, Router, Status, StopReason, Strategy};
use tokio::time::{sleep, timeout};

use crate::harness::*;
use crate::scripted_actor::{Command, ScriptedActor, identify};

/// Returns a config that deploys `/router` as a cluster router, with `keys` added to its entry.
fn deployment_config(keys: &str) -> Config {
    let entry = format!("router = round-robin, cluster.enabled = on, {keys}");
    config().set(&format!("akka.actor.deployment./router {{ {entry} }}")).unwrap()
}

async fn start_cluster(sim: &Simulation, count: usize, config: &Config) -> Vec<Node> {
    let mut nodes = Vec::new();
    for index in 0..count {
        nodes.push(sim.start(&addr(index), builder(config.clone())).await.unwrap());
    }
    within(secs(10), "the cluster forms", || are_one_cluster(&nodes)).await;
    nodes
}

fn spawn_pool(node: &Node) -> ActorRef<Command> {
    node.spawn_kind("router", "puppet", Router::from_config()).unwrap()
}

/// Counts the routees of `router` on each of the first four nodes.
fn routee_counts(router: &ActorRef<Command>) -> [usize; 4] {
    let routees = router.routees();
    [0, 1, 2, 3]
        .map(|index| routees.iter().filter(|routee| routee.node() == Some(&addr(index))).count())
}

#[test]
fn smallest_mailbox_skips_a_busy_local_routee_and_rotates_among_remote_ones() {
    Simulation::run([0], async |sim| {
        let nodes = cluster(&sim, 3).await;
        let pool = nodes[0].spawn_kind("pool", "puppet", Router::smallest_mailbox(3)).unwrap();
        within(secs(2), "each node has one routee", || routee_counts(&pool) == [1, 1, 1, 0]).await;
        let local =
            pool.routees().into_iter().find(|routee| routee.node() == Some(&addr(0))).unwrap();
        local.tell(Command::Hang).unwrap();
        let mut answers = Vec::new();
        for _ in 0..20 {
            answers.push(identify(&pool).await.unwrap());
            within(secs(1), "only the local routee is busy", || pool.depth() == 1).await;
        }
        let from = |index| answers.iter().filter(|answer| answer.starts_with(&addr(index))).count();
        assert_eq!([0, 1, 2].map(from), [0, 10, 10]);
    });
}

#[test]
fn a_pool_grows_with_the_cluster_and_limits_apply_to_each_pool_separately() {
    Simulation::run([0], async |sim| {
        let limits = "cluster { max-nr-of-instances-per-node = 2, max-total-nr-of-instances = 10 }";
        let nodes = start_cluster(&sim, 2, &deployment_config(limits)).await;
        let pools: Vec<_> = nodes.iter().map(spawn_pool).collect();
        let all_have = |expected| pools.iter().all(|pool| routee_counts(pool) == expected);
        within(secs(2), "each pool has four routees", || all_have([2, 2, 0, 0])).await;
        let _later = (start(&sim, 2).await, start(&sim, 3).await);
        within(secs(5), "each pool has eight routees", || all_have([2; 4])).await;
        let routees = pools.iter().flat_map(ActorRef::routees).map(|routee| routee.to_string());
        assert_eq!(BTreeSet::from_iter(routees).len(), 16);
    });
}

#[test]
fn akka_config_keys_decide_where_routees_are_and_the_total_is_never_exceeded() {
    let table = [
        ("cluster.allow-local-routees = off", [0, 1, 1, 1]),
        ("cluster.use-roles = [a]", [0, 1, 1, 0]),
        ("cluster.use-roles = [a, b]", [0, 0, 1, 0]),
        (
            "cluster { max-total-nr-of-instances = 2, max-nr-of-instances-per-node = 5 }",
            [1, 1, 0, 0],
        ),
        (
            "cluster { max-total-nr-of-instances = 1, max-nr-of-instances-per-node = 3 }",
            [1, 0, 0, 0],
        ),
        ("nr-of-instances = 3, cluster.max-total-nr-of-instances = 1", [1, 1, 1, 0]),
    ];
    for (keys, expected) in table {
        Simulation::run([0], async |sim| {
            let mut nodes = Vec::new();
            for (index, roles) in ["", "a", "a,b", "b"].into_iter().enumerate() {
                let config = deployment_config(keys).with("airside.cluster.roles", roles);
                nodes.push(sim.start(&addr(index), builder(config)).await.unwrap());
            }
            within(secs(10), "the cluster forms", || are_one_cluster(&nodes)).await;
            let pool = spawn_pool(&nodes[0]);
            within(secs(2), keys, || routee_counts(&pool) == expected).await;
            sleep(secs(3)).await;
            assert_eq!(routee_counts(&pool), expected, "{keys}");
        });
    }
}

#[test]
fn the_routee_of_a_lost_node_is_reported_and_replaced_on_the_spare_node() {
    Simulation::run(0..3, async |sim| {
        let nodes = start_cluster(&sim, 4, &deployment_config("nr-of-instances = 3")).await;
        let pool = spawn_pool(&nodes[0]);
        within(secs(2), "one node is spare", || routee_counts(&pool) == [1, 1, 1, 0]).await;
        let lost =
            pool.routees().into_iter().find(|routee| routee.node() == Some(&addr(1))).unwrap();
        sim.kill(&addr(1));
        let terminated = timeout(secs(30), lost.terminated()).await.unwrap();
        assert_eq!(*terminated.reason(), StopReason::NodeLost);
        within(secs(1), "the spare node is used", || routee_counts(&pool) == [1, 0, 1, 1]).await;
    });
}

#[test]
fn a_group_lists_the_paths_that_exist_on_the_members_that_answer() {
    Simulation::run(0..3, async |sim| {
        let config = deployment_config(r#"routees.paths = ["/user/a", "/user/b", "/user/absent"]"#);
        let nodes = start_cluster(&sim, 4, &config).await;
        for (node, name) in nodes.iter().flat_map(|node| [(node, "a"), (node, "b")]) {
            node.expose(&node.system().spawn(name, ScriptedActor::props()).unwrap());
        }
        let group = nodes[0].spawn_group("router", Group::new(Router::from_config())).unwrap();
        within(secs(2), "the group has eight routees", || routee_counts(&group) == [2; 4]).await;
        sim.partition(&addresses(0..3), &[addr(3)]);
        let is_unreachable = || nodes[0].members()[3].status() == Status::Unreachable;
        let has_shrunk = || is_unreachable() && routee_counts(&group) == [2, 2, 2, 0];
        within(secs(10), "the group has six routees", has_shrunk).await;
        sim.heal();
        within(secs(10), "all eight routees are back", || routee_counts(&group) == [2; 4]).await;
    });
}

#[test]
fn routers_outlive_the_last_member_that_had_their_routees() {
    Simulation::run([0], async |sim| {
        let nodes =
            start_cluster(&sim, 2, &deployment_config("cluster.allow-local-routees = off")).await;
        spawn_scripted(&nodes[0], &nodes[1], "worker").await;
        let group = Group::new(Router::group(Strategy::Random, ["/worker"]));
        let routers = [spawn_pool(&nodes[0]), nodes[0].spawn_group("group", group).unwrap()];
        let all_have = |expected| routers.iter().all(|router| routee_counts(router) == expected);
        within(secs(2), "the second node is used", || all_have([0, 1, 0, 0])).await;

        nodes[1].leave().await.unwrap();
        within(secs(1), "no routee is left", || all_have([0; 4])).await;
        for router in &routers {
            assert_eq!(identify(router).await.unwrap_err().kind(), ErrorKind::NoRoutees);
        }
        spawn_scripted(&nodes[0], &start(&sim, 2).await, "worker").await;
        within(secs(5), "the third node is used", || all_have([0, 0, 1, 0])).await;
    });
}
