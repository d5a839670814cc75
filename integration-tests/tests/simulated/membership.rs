//! Finding, losing and finding again.

use std::net::IpAddr;

use airside::testkit::{Conditions, Simulation};
use airside::{Config, Node, Status};
use tokio::time::sleep;

use crate::logs::take_warnings;
use crate::puppet::{Do, name, notes};
use crate::stage::*;

fn ips(indices: impl IntoIterator<Item = usize>) -> Vec<IpAddr> {
    indices.into_iter().map(|it| at(it).parse::<std::net::SocketAddr>().unwrap().ip()).collect()
}

async fn seeded_by_name(sim: &Simulation, indices: std::ops::Range<usize>) -> Vec<Node> {
    let (mut nodes, config) =
        (Vec::new(), Config::default().with("airside.cluster.seeds", "seeds:2551"));
    for index in indices {
        nodes.push(sim.start(&at(index), builder(config.clone())).await.unwrap());
    }
    nodes
}

#[test]
fn a_seed_name_is_followed_through_failures_wrong_answers_and_moves() {
    Simulation::run(0..3, async |sim| {
        let mut nodes = seeded_by_name(&sim, 0..3).await;
        sleep(secs(20)).await;
        sim.set_dns("seeds", ips([50, 51]));
        sleep(secs(20)).await;
        assert!(nodes.iter().all(|node| node.members().len() == 1));
        sim.set_dns("seeds", ips([50, 1]));
        within(secs(10), "they join", || are_one(&nodes)).await;

        sim.set_dns("seeds", ips([3]));
        nodes.extend(seeded_by_name(&sim, 3..5).await);
        within(secs(10), "they join those at the new seed", || are_one(&nodes)).await;
    });
}

#[test]
fn what_dns_stops_listing_stays_a_member() {
    Simulation::run([0], async |sim| {
        let (nodes, mut random) =
            (seeded_by_name(&sim, 0..10).await, fastrand::Rng::with_seed(sim.seed()));
        let mut changes = Changes::among(&nodes);
        for _ in 0..20 {
            sim.set_dns("seeds", ips(random.choose_multiple(0..10, 3)));
            sleep(secs(1)).await;
        }
        sim.set_dns("seeds", []);
        sleep(secs(30)).await;
        assert!(
            are_one(&nodes) && changes.so_far().iter().all(|(_, status)| *status == Status::Up)
        );
    });
}

#[test]
fn nodes_are_reached_at_what_they_advertise_over_either_ip_version() {
    Simulation::run([0], async |sim| {
        sim.set_dns("first.local", ["fd00::1".parse().unwrap(), "10.9.9.9".parse().unwrap()]);
        let config = Config::default().with("airside.cluster.seeds", "[fd00::1]:2551");
        let named = config.clone().with("airside.remote.advertise", "First.Local:2551");
        let first = sim.start("[fd00::1]:2551", builder(named)).await.unwrap();
        let second = sim.start("[fd00::2]:2551", builder(config)).await.unwrap();
        assert_eq!(name(&puppet(&second, &first, "p").await).await.unwrap(), "first.local:2551/p");
        assert_eq!(name(&puppet(&first, &second, "p").await).await.unwrap(), "[fd00::2]:2551/p");
    });
}

#[test]
fn a_stranger_on_a_dead_nodes_port_does_not_keep_it_a_member() {
    take_warnings();
    Simulation::run(0..3, async |sim| {
        let nodes = cluster(&sim, 3).await;
        sim.kill(&at(2));
        let other = Config::default().with("airside.cluster.name", "other");
        let stranger = sim.start(&at(2), builder(other)).await.unwrap();
        within(secs(11), "the dead node is removed", || are_one(&nodes[..2])).await;
        assert!(are_one(&[stranger]));
        assert!(
            take_warnings().iter().any(|it| it.contains("\"other\"") && it.contains("\"airside\""))
        );
    });
}

/// While `trouble` lasts, nothing changes among the first `healthy` of `count` nodes.
fn the_healthy_stay_up(count: usize, healthy: usize, trouble: impl AsyncFn(&Simulation)) {
    Simulation::run(0..size(3, 40), async |sim| {
        let nodes = cluster(&sim, count).await;
        let mut watchers = Vec::new();
        for (index, node) in nodes[..healthy].iter().enumerate() {
            let watched = puppet(node, &nodes[(index + 1) % healthy], "watched").await;
            watchers.push(puppet(node, node, "watcher").await);
            watchers[index].tell(Do::Watch(vec![watched])).unwrap();
        }
        let mut changes = Changes::among(&nodes[..healthy]);
        trouble(&sim).await;
        sim.heal();
        sim.set_conditions(Conditions::default());
        within(secs(10), "all are up", || are_one(&nodes)).await;
        let changes = changes.so_far();
        assert!(
            changes.iter().all(|(member, _)| !addresses(0..healthy).contains(member)),
            "{changes:?}"
        );
        for watcher in &watchers {
            assert_eq!(notes(watcher).await, [0; 0]);
        }
    });
}

#[test]
fn a_node_that_loses_half_its_datagrams_and_pauses_brings_no_other_down() {
    the_healthy_stay_up(7, 6, async |sim| {
        for other in addresses(0..6) {
            sim.set_path_conditions(&at(6), &other, Conditions::default().with_loss(0.5));
            sim.set_path_conditions(&other, &at(6), Conditions::default().with_loss(0.5));
        }
        for _ in 0..8 {
            sleep(secs(4)).await;
            sim.pause(&at(6));
            sleep(secs(3)).await;
            sim.resume(&at(6));
        }
    });
}

#[test]
fn a_deaf_node_brings_no_other_down() {
    the_healthy_stay_up(7, 6, async |sim| {
        addresses(0..6).iter().for_each(|other| sim.cut(other, &at(6)));
        sleep(secs(60)).await;
    });
}

#[test]
fn one_cut_link_brings_nobody_down() {
    the_healthy_stay_up(5, 5, async |sim| {
        sim.partition(&[at(1)], &[at(2)]);
        sleep(secs(60)).await;
    });
}

#[test]
fn a_partition_heals_though_the_seed_is_gone() {
    Simulation::run(0..5, async |sim| {
        let nodes = cluster(&sim, 5).await;
        sim.kill(&at(0));
        sim.partition(&addresses(1..3), &addresses(3..5));
        within(secs(12), "each side is alone", || are_one(&nodes[1..3]) && are_one(&nodes[3..]))
            .await;
        sleep(secs(400)).await;
        sim.heal();
        within(secs(10), "it heals", || are_one(&nodes[1..])).await;
    });
}

#[test]
fn a_subscriber_sees_each_status_of_a_member_in_order() {
    Simulation::run([0], async |sim| {
        let first = start(&sim, 0).await;
        let mut changes = Changes::among(std::slice::from_ref(&first));
        sim.start(&at(1), builder(config().with("airside.cluster.roles", "b,a"))).await.unwrap();
        first.members_up(2, LONG).await.unwrap();
        let (members, _) = first.member_events();
        assert_eq!(
            (members[1].roles().join(" "), Vec::from_iter(members[1].kinds())),
            ("a b".into(), vec!["puppet"])
        );
        interrupt(&sim, secs(5)).await;
        first.members_up(2, LONG).await.unwrap();
        sleep(secs(10)).await;
        interrupt(&sim, secs(15)).await;
        let statuses = Vec::from_iter(changes.so_far().into_iter().map(|(_, status)| status));
        assert_eq!(
            statuses,
            [Status::Up, Status::Unreachable, Status::Up, Status::Unreachable, Status::Removed]
        );
    });
}

#[test]
fn a_large_cluster_starts_notices_a_crash_and_heals_within_ten_seconds_each() {
    Simulation::run([0], async |sim| {
        let count = size(25, 100);
        let mut nodes = cluster(&sim, count).await;
        sleep(secs(3)).await;
        sim.kill(nodes.pop().unwrap().address());
        let is_up = |node: &Node| {
            node.members()
                .iter()
                .any(|it| it.address() == at(count - 1) && it.status() == Status::Up)
        };
        within(secs(10), "all notice the crash", || !nodes.iter().any(is_up)).await;

        let (half, other_half) = nodes.split_at(count / 2);
        sim.partition(&addresses(0..count / 2), &addresses(count / 2..count));
        within(secs(60), "each side is alone", || are_one(half) && are_one(other_half)).await;
        sim.heal();
        within(secs(10), "it heals", || are_one(&nodes)).await;
    });
}
