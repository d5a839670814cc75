//! Cluster pools and groups, whose routees follow the membership.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use airside::testkit::Simulation;
use airside::{
    ActorRef, ErrorKind, Group, Node, Props, RemoteKind, Resizer, Router, Spread, Status, Strategy,
};
use futures_util::future::join_all;
use tokio::time::{sleep, timeout};

use crate::harness::*;
use crate::logs::take_warnings;
use crate::scripted_actor::{Command, ScriptedActor, hash_key, identify};

fn spawn_pool(node: &Node, router: Router) -> ActorRef<Command> {
    node.spawn_kind("pool", "puppet", router).unwrap()
}

/// Counts the routees of `router` on each of the first `N` nodes.
fn routee_counts<const N: usize>(router: &ActorRef<Command>) -> [usize; N] {
    std::array::from_fn(|index| {
        router.routees().iter().filter(|routee| routee.node() == Some(&addr(index))).count()
    })
}

#[test]
fn a_pool_evens_out_as_nodes_come_and_go_and_fails_no_ask_meanwhile() {
    Simulation::run(0..5, async |sim| {
        let first = start(&sim, 0).await;
        let pool = spawn_pool(&first, Router::round_robin(6));
        pool.routees_ready(6, LONG).await.unwrap();
        let load = join_all((0..8).map(|delay| {
            let pool = pool.clone();
            async move {
                loop {
                    pool.ask(|reply| Command::Identify(millis(1 + delay), reply), LONG)
                        .await
                        .unwrap();
                }
            }
        }));
        let changes = async {
            let second = start(&sim, 1).await;
            within(secs(2), "two nodes share the pool", || routee_counts(&pool) == [3, 3]).await;
            let third = start(&sim, 2).await;
            within(secs(2), "three nodes share the pool", || routee_counts(&pool) == [2, 2, 2])
                .await;
            assert_eq!(pool.resize(3).await.unwrap(), 3);
            within(secs(2), "the pool shrinks", || routee_counts(&pool) == [1, 1, 1]).await;
            assert_eq!(tokio::join!(biased; second.leave(), third.leave()), (Ok(()), Ok(())));
            assert_eq!(routee_counts(&pool), [3]);
        };
        tokio::select! { biased; () = changes => {}, _ = load => {} }
        assert_eq!(first.system().dead_letter_count(), 0);
    });
}

#[test]
fn a_pool_waits_for_workers_and_picks_no_unreachable_routee() {
    Simulation::run(0..3, async |sim| {
        let front = Node::builder(config()).remote_kind("puppet", RemoteKind::<Command>::new());
        let front = sim.start(&addr(0), front).await.unwrap();
        let pool = spawn_pool(&front, Router::random(6));
        assert_eq!(identify(&pool).await.unwrap_err().kind(), ErrorKind::NoRoutees);
        join_all((1..4).map(|index| start(&sim, index))).await;
        within(secs(2), "the workers are used", || routee_counts(&pool) == [0, 2, 2, 2]).await;

        sim.kill(&addr(3));
        while front.members()[3].status() == Status::Up {
            let _ = timeout(millis(20), identify(&pool)).await;
        }
        assert_eq!(routee_counts(&pool), [0, 2, 2, 0]);
        assert!(join_all((0..100).map(|_| identify(&pool))).await.iter().all(Result::is_ok));
        within(secs(6), "the pool is refilled", || routee_counts(&pool) == [0, 3, 3, 0]).await;
    });
}

#[test]
fn roles_and_limits_decide_where_routees_are() {
    Simulation::run([0], async |sim| {
        let mut nodes = Vec::new();
        for (index, roles) in ["gpu,big", "gpu", "gpu,big", ""].into_iter().enumerate() {
            let config = config().with("airside.cluster.roles", roles);
            nodes.push(sim.start(&addr(index), builder(config)).await.unwrap());
        }
        let table = [
            (Spread::default().with_max_per_node(1), [1, 1, 1, 1]),
            (Spread::default().without_local(), [0, 2, 2, 2]),
            (Spread::default().with_role("gpu"), [2, 2, 2, 0]),
            (
                Spread::default()
                    .with_role("gpu")
                    .with_role("big")
                    .without_local()
                    .with_max_per_node(4),
                [0, 0, 4, 0],
            ),
        ];
        for (limits, expected) in table {
            let pool = spawn_pool(&nodes[0], Router::round_robin(6).with_spread(limits));
            sleep(secs(3)).await;
            assert_eq!(routee_counts(&pool), expected);
            pool.stop().await;
        }
    });
}

#[test]
fn a_routee_that_stops_is_replaced_and_routees_stop_with_their_pool() {
    Simulation::run([0], async |sim| {
        let nodes = cluster(&sim, 2).await;
        let pool = spawn_pool(&nodes[0], Router::round_robin(2));
        pool.routees_ready(2, LONG).await.unwrap();
        let before = pool.routees();
        before[1].tell(Command::Stop).unwrap();
        let is_replaced = || routee_counts(&pool) == [1, 1] && pool.routees() != before;
        within(secs(2), "the routee is replaced", is_replaced).await;
        let paths: Vec<_> = pool.routees().iter().map(|routee| routee.path().to_owned()).collect();
        pool.stop().await;
        for (node, path) in nodes.iter().zip(&paths) {
            assert!(node.system().lookup::<Command>(path).is_none());
        }
    });
}

#[test]
fn a_member_whose_kind_cannot_start_or_takes_other_messages_gets_no_routees() {
    struct Other;
    impl airside::Actor for Other {
        type Message = String;
        async fn handle(
            &mut self,
            _: String,
            _: &mut airside::Context<Self>,
        ) -> Result<(), airside::Failure> {
            Ok(())
        }
    }
    take_warnings();
    Simulation::run([0], async |sim| {
        let first = start(&sim, 0).await;
        let broken = ScriptedActor::props().with_mailbox("unbounded-priority");
        sim.start(&addr(1), Node::builder(config()).kind("puppet", broken)).await.unwrap();
        let mistyped = Props::new(|| Other);
        sim.start(&addr(2), Node::builder(config()).kind("puppet", mistyped)).await.unwrap();
        let pool = spawn_pool(&first, Router::round_robin(4));
        sleep(secs(20)).await;
        assert_eq!(routee_counts(&pool), [4, 0, 0]);
        let unknown = first.spawn_kind::<Command>("other", "pupet", Router::random(1)).unwrap_err();
        assert!(unknown.to_string().contains("[\"puppet\"]"), "{unknown}");
    });
    let warnings = take_warnings();
    assert_eq!(warnings.len(), 2, "{warnings:#?}");
    assert!(
        ["with_priority", "String"].iter().all(|word| warnings.concat().contains(word)),
        "{warnings:#?}"
    );
}

#[test]
fn a_resizer_grows_a_cluster_pool_under_load_and_shrinks_it_after() {
    Simulation::run([0], async |sim| {
        let nodes = cluster(&sim, 3).await;
        let pool =
            spawn_pool(&nodes[0], Router::smallest_mailbox(1).with_resizer(Resizer::new(1, 6)));
        pool.routees_ready(1, LONG).await.unwrap();
        let client = async |_| {
            for _ in 0..40 {
                pool.ask(|reply| Command::Identify(millis(50), reply), LONG).await.unwrap();
            }
            pool.routees().len()
        };
        assert_eq!(join_all((0..30).map(client)).await.into_iter().max(), Some(6));
        within(secs(20), "the pool shrinks", || pool.routees().len() == 1).await;
    });
}

#[test]
fn each_side_of_a_partition_uses_its_own_routees_and_healing_leaves_no_orphans() {
    Simulation::run(0..test_size(2, 20), async |sim| {
        let nodes = cluster(&sim, 5).await;
        let pools: Vec<_> =
            nodes.iter().map(|node| spawn_pool(node, Router::round_robin(5))).collect();
        let is_even = || pools.iter().all(|pool| routee_counts(pool) == [1; 5]);
        within(secs(2), "all pools are even", is_even).await;
        let exports =
            || addresses(0..5).iter().map(|address| sim.exports(address)).collect::<Vec<_>>();
        sleep(secs(1)).await;
        let exports_before = exports();
        for sides in [&[0..1, 1..5][..], &[0..1, 1..2, 2..3, 3..4, 4..5], &[0..2, 2..5]] {
            for side in sides {
                sim.partition(&addresses(side.clone()), &addresses(side.end..5));
            }
            sleep(secs(30)).await;
            for side in sides {
                let own_nodes = addresses(side.clone());
                let is_own =
                    |routee: &String| own_nodes.iter().any(|node| routee.starts_with(node));
                for pool in &pools[side.clone()] {
                    let answers = join_all((0..5).map(|_| identify(pool))).await;
                    let answers: BTreeSet<_> = answers.into_iter().map(Result::unwrap).collect();
                    assert_eq!(answers.len(), 5, "{answers:?}");
                    assert!(answers.iter().all(is_own), "{answers:?}");
                }
            }
            sim.heal();
            let is_healed = || are_one_cluster(&nodes) && is_even() && exports() == exports_before;
            within(secs(10), "the cluster heals", is_healed).await;
        }
    });
}

#[test]
fn all_nodes_agree_on_a_hash_group_and_keys_move_only_to_a_new_node() {
    Simulation::run([0], async |sim| {
        let member = async |index| {
            let node = start(&sim, index).await;
            node.expose(&node.system().spawn("shard", ScriptedActor::props()).unwrap());
            let group = Group::new(Router::group(Strategy::ConsistentHashing, ["/shard"]));
            node.spawn_group("shards", group.with_hash_key(hash_key)).unwrap()
        };
        let keys = test_size(1000, 10_000);
        let agreed_owners = async |groups: &[ActorRef<Command>]| {
            let mut owners = BTreeMap::new();
            for group in groups {
                group.routees_ready(groups.len(), secs(5)).await.unwrap();
                let ask = |key| {
                    group
                        .ask(move |reply| Command::Identify(Duration::from_nanos(key), reply), LONG)
                };
                let answers = join_all((0..keys).map(ask)).await;
                for (key, owner) in answers.into_iter().map(Result::unwrap).enumerate() {
                    assert_eq!(*owners.entry(key).or_insert(owner.clone()), owner);
                }
            }
            owners
        };
        let mut groups = join_all((0..4).map(member)).await;
        let before = agreed_owners(&groups).await;
        groups.push(member(4).await);
        let after = agreed_owners(&groups).await;
        let moved: Vec<_> =
            after.into_iter().filter(|(key, owner)| before[key] != *owner).collect();
        assert!((keys / 10..=keys * 3 / 10).contains(&(moved.len() as u64)), "{}", moved.len());
        assert!(moved.iter().all(|(_, owner)| owner.starts_with(&addr(4))));
    });
}

#[test]
fn smallest_mailbox_avoids_a_remote_routee_that_a_third_node_keeps_busy() {
    Simulation::run([0], async |sim| {
        let nodes = cluster(&sim, 4).await;
        let mut workers = Vec::new();
        for node in &nodes {
            workers.push(spawn_scripted(&nodes[2], node, "worker").await);
        }
        let group = Group::<Command>::new(Router::group(Strategy::SmallestMailbox, ["/worker"]));
        let group = nodes[0].spawn_group("group", group).unwrap();
        group.routees_ready(4, LONG).await.unwrap();
        workers[1].tell(Command::Hang).unwrap();
        within(millis(100), "the group knows the busy routee's depth", || group.depth() == 1).await;
        let mut answers = BTreeSet::new();
        for _ in 0..100 {
            answers.insert(identify(&group).await.unwrap());
        }
        assert_eq!(Vec::from_iter(answers), [0, 2, 3].map(|index| addr(index) + "/worker"));
    });
}

#[test]
fn a_routee_that_is_slow_to_start_delays_no_other_routee_and_is_used_once_started() {
    Simulation::run([0], async |sim| {
        let made = std::sync::atomic::AtomicU64::new(0);
        let props = Props::new_async(move || {
            let is_slow = made.fetch_add(1, std::sync::atomic::Ordering::Relaxed) == 0;
            async move {
                sleep(secs(if is_slow { 100 } else { 0 })).await;
                Ok::<_, airside::Failure>(ScriptedActor::default())
            }
        });
        let node =
            sim.start(&addr(0), Node::builder(config()).kind("puppet", props)).await.unwrap();
        let pool = spawn_pool(&node, Router::round_robin(3));
        within(secs(2), "two routees are used", || pool.routees().len() == 2).await;
        within(secs(100), "all routees are used", || pool.routees().len() == 3).await;
    });
}
