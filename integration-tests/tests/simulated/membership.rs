//! How nodes discover each other, detect failures and rejoin.

use std::net::IpAddr;

use airside::testkit::{Conditions, Simulation};
use airside::{Config, Node, Status};
use tokio::time::sleep;

use crate::harness::*;
use crate::logs::take_warnings;
use crate::scripted_actor::{Command, identify, recorded};

fn ips(indices: impl IntoIterator<Item = usize>) -> Vec<IpAddr> {
    indices
        .into_iter()
        .map(|index| addr(index).parse::<std::net::SocketAddr>().unwrap().ip())
        .collect()
}

async fn start_with_dns_seed(sim: &Simulation, indices: std::ops::Range<usize>) -> Vec<Node> {
    let mut nodes = Vec::new();
    let config = Config::default().with("airside.cluster.seeds", "seeds:2551");
    for index in indices {
        nodes.push(sim.start(&addr(index), builder(config.clone())).await.unwrap());
    }
    nodes
}

#[test]
fn a_dns_seed_is_resolved_again_after_failures_wrong_answers_and_changes() {
    Simulation::run(0..3, async |sim| {
        let mut nodes = start_with_dns_seed(&sim, 0..3).await;
        sleep(secs(20)).await;
        sim.set_dns("seeds", ips([50, 51]));
        sleep(secs(20)).await;
        assert!(nodes.iter().all(|node| node.members().len() == 1));
        sim.set_dns("seeds", ips([50, 1]));
        within(secs(10), "the nodes join", || are_one_cluster(&nodes)).await;

        sim.set_dns("seeds", ips([3]));
        nodes.extend(start_with_dns_seed(&sim, 3..5).await);
        within(secs(10), "the old and the new nodes join", || are_one_cluster(&nodes)).await;
    });
}

#[test]
fn a_node_stays_a_member_when_dns_stops_listing_it() {
    Simulation::run([0], async |sim| {
        let nodes = start_with_dns_seed(&sim, 0..10).await;
        let mut random = fastrand::Rng::with_seed(sim.seed());
        let mut changes = MemberChanges::subscribe(&nodes);
        for _ in 0..20 {
            sim.set_dns("seeds", ips(random.choose_multiple(0..10, 3)));
            sleep(secs(1)).await;
        }
        sim.set_dns("seeds", []);
        sleep(secs(30)).await;
        assert!(are_one_cluster(&nodes));
        assert!(changes.take().iter().all(|(_, status)| *status == Status::Up));
    });
}

#[test]
fn nodes_are_reached_at_their_advertised_names_and_ipv6_addresses() {
    Simulation::run([0], async |sim| {
        sim.set_dns("first.local", ["fd00::1".parse().unwrap(), "10.9.9.9".parse().unwrap()]);
        let config = Config::default().with("airside.cluster.seeds", "[fd00::1]:2551");
        let named = config.clone().with("airside.remote.advertise", "First.Local:2551");
        let first = sim.start("[fd00::1]:2551", builder(named)).await.unwrap();
        let second = sim.start("[fd00::2]:2551", builder(config)).await.unwrap();
        let on_first = spawn_scripted(&second, &first, "p").await;
        assert_eq!(identify(&on_first).await.unwrap(), "first.local:2551/p");
        let on_second = spawn_scripted(&first, &second, "p").await;
        assert_eq!(identify(&on_second).await.unwrap(), "[fd00::2]:2551/p");
    });
}

#[test]
fn a_dead_node_is_removed_even_if_a_node_of_another_cluster_takes_its_port() {
    take_warnings();
    Simulation::run(0..3, async |sim| {
        let nodes = cluster(&sim, 3).await;
        sim.kill(&addr(2));
        let other = Config::default().with("airside.cluster.name", "other");
        let outsider = sim.start(&addr(2), builder(other)).await.unwrap();
        within(secs(11), "the dead node is removed", || are_one_cluster(&nodes[..2])).await;
        assert!(are_one_cluster(&[outsider]));
        assert!(
            take_warnings()
                .iter()
                .any(|line| line.contains("\"other\"") && line.contains("\"airside\""))
        );
    });
}

/// Starts `count` nodes and runs `fault`. Checks that the first `healthy` nodes see no change in
/// each other's status, and that none of their watches fires.
fn assert_healthy_nodes_stay_up(count: usize, healthy: usize, fault: impl AsyncFn(&Simulation)) {
    Simulation::run(0..test_size(3, 40), async |sim| {
        let nodes = cluster(&sim, count).await;
        let mut watchers = Vec::new();
        for (index, node) in nodes[..healthy].iter().enumerate() {
            let watched = spawn_scripted(node, &nodes[(index + 1) % healthy], "watched").await;
            watchers.push(spawn_scripted(node, node, "watcher").await);
            watchers[index].tell(Command::Watch(vec![watched])).unwrap();
        }
        let mut changes = MemberChanges::subscribe(&nodes[..healthy]);
        fault(&sim).await;
        sim.heal();
        sim.set_conditions(Conditions::default());
        within(secs(10), "all nodes are up", || are_one_cluster(&nodes)).await;
        let changes = changes.take();
        assert!(
            changes.iter().all(|(member, _)| !addresses(0..healthy).contains(member)),
            "{changes:?}"
        );
        for watcher in &watchers {
            assert_eq!(recorded(watcher).await, [0; 0]);
        }
    });
}

#[test]
fn a_node_that_loses_half_its_datagrams_and_pauses_brings_no_other_down() {
    assert_healthy_nodes_stay_up(7, 6, async |sim| {
        for other in addresses(0..6) {
            sim.set_path_conditions(&addr(6), &other, Conditions::default().with_loss(0.5));
            sim.set_path_conditions(&other, &addr(6), Conditions::default().with_loss(0.5));
        }
        for _ in 0..8 {
            sleep(secs(4)).await;
            sim.pause(&addr(6));
            sleep(secs(3)).await;
            sim.resume(&addr(6));
        }
    });
}

#[test]
fn a_node_that_receives_nothing_brings_no_other_down() {
    assert_healthy_nodes_stay_up(7, 6, async |sim| {
        for other in addresses(0..6) {
            sim.cut(&other, &addr(6));
        }
        sleep(secs(60)).await;
    });
}

#[test]
fn one_broken_link_brings_no_node_down() {
    assert_healthy_nodes_stay_up(5, 5, async |sim| {
        sim.partition(&[addr(1)], &[addr(2)]);
        sleep(secs(60)).await;
    });
}

#[test]
fn a_partition_heals_though_the_seed_is_gone() {
    Simulation::run(0..5, async |sim| {
        let nodes = cluster(&sim, 5).await;
        sim.kill(&addr(0));
        sim.partition(&addresses(1..3), &addresses(3..5));
        within(secs(12), "each side is alone", || {
            are_one_cluster(&nodes[1..3]) && are_one_cluster(&nodes[3..])
        })
        .await;
        sleep(secs(400)).await;
        sim.heal();
        within(secs(10), "the cluster heals", || are_one_cluster(&nodes[1..])).await;
    });
}

#[test]
fn a_subscriber_sees_each_status_of_a_member_in_order() {
    Simulation::run([0], async |sim| {
        let first = start(&sim, 0).await;
        let mut changes = MemberChanges::subscribe(std::slice::from_ref(&first));
        sim.start(&addr(1), builder(config().with("airside.cluster.roles", "b,a"))).await.unwrap();
        first.members_up(2, LONG).await.unwrap();
        let (members, _) = first.member_events();
        assert_eq!(members[1].roles().join(" "), "a b");
        assert_eq!(members[1].kinds().collect::<Vec<_>>(), vec!["puppet"]);
        partition_for(&sim, secs(5)).await;
        first.members_up(2, LONG).await.unwrap();
        sleep(secs(10)).await;
        partition_for(&sim, secs(15)).await;
        let statuses: Vec<_> = changes.take().into_iter().map(|(_, status)| status).collect();
        assert_eq!(
            statuses,
            [Status::Up, Status::Unreachable, Status::Up, Status::Unreachable, Status::Removed]
        );
    });
}

#[test]
fn a_large_cluster_starts_notices_a_crash_and_heals_within_ten_seconds_each() {
    Simulation::run([0], async |sim| {
        let count = test_size(25, 100);
        let mut nodes = cluster(&sim, count).await;
        sleep(secs(3)).await;
        sim.kill(nodes.pop().unwrap().address());
        let is_up = |node: &Node| {
            node.members()
                .iter()
                .any(|member| member.address() == addr(count - 1) && member.status() == Status::Up)
        };
        within(secs(10), "all nodes notice the crash", || !nodes.iter().any(is_up)).await;

        let (half, other_half) = nodes.split_at(count / 2);
        sim.partition(&addresses(0..count / 2), &addresses(count / 2..count));
        within(secs(60), "each side is alone", || {
            are_one_cluster(half) && are_one_cluster(other_half)
        })
        .await;
        sim.heal();
        within(secs(10), "the cluster heals", || are_one_cluster(&nodes)).await;
    });
}
