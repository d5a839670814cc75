//! Groups: routers over actors that already exist.

use airside_core::{AskError, ErrorKind, Group, Router, SpawnErrorKind, Strategy};
use tokio::time::Instant;

use crate::event_log::EventLog;
use crate::systems::*;
use crate::worker::*;

fn group_at(paths: &[&str]) -> Group<Job> {
    Group::new(Router::group(Strategy::RoundRobin, paths.iter().copied()))
}

#[tokio::test(start_paused = true)]
async fn router_without_routees_rejects_messages_at_once() {
    for strategy in [Strategy::RoundRobin, Strategy::ScatterGather(TIMEOUT)] {
        let group = single_runtime_system("")
            .spawn_group("group", Group::of(strategy, []).cloneable())
            .unwrap();
        assert_eq!(group.tell(Job::Record(0)).unwrap_err().kind(), ErrorKind::NoRoutees);
        assert_eq!(group.broadcast(Job::Record(0)).unwrap_err().kind(), ErrorKind::NoRoutees);
        let start_time = Instant::now();
        let error = echo(&group, 0).await.unwrap_err();
        assert_eq!((error.kind(), error.maybe_delivered()), (ErrorKind::NoRoutees, false));
        assert_eq!(start_time.elapsed(), ms(0));
    }
}

#[tokio::test(start_paused = true)]
async fn group_tracks_actors_that_start_and_stop_at_its_paths() {
    let system = single_runtime_system("");
    let group = system.spawn_group("group", group_at(&["/a"])).unwrap();
    for _ in 0..3 {
        let actor = system.spawn("a", worker()).unwrap();
        group.routees_ready(1, TIMEOUT).await.unwrap();
        assert_eq!(group.routees(), std::slice::from_ref(&actor));
        with_timeout(actor.stop()).await;
        wait_until(|| group.routees().is_empty()).await;
    }
}

#[tokio::test(start_paused = true)]
async fn group_cannot_be_resized_and_does_not_stop_its_routees() {
    let system = single_runtime_system("");
    let actor = system.spawn("a", worker()).unwrap();
    let group = system.spawn_group("group", group_at(&["/a"])).unwrap();
    assert_eq!(group.resize(2).await.unwrap_err().kind(), ErrorKind::Unroutable);
    with_timeout(group.stop()).await;
    assert_eq!(echo(&actor, 1).await.unwrap(), 1);
}

#[tokio::test]
async fn invalid_routee_path_fails_spawn() {
    for path in ["a", "/a/", "/a//b", ""] {
        let error = single_runtime_system("").spawn_group("group", group_at(&[path])).unwrap_err();
        assert_eq!(error.kind(), SpawnErrorKind::Config, "{path}");
    }
}

#[tokio::test(start_paused = true)]
async fn group_routes_to_pools_and_mapped_refs() {
    let system = single_runtime_system("");
    let event_log = EventLog::default();
    let pool =
        system.spawn("pool", event_log.worker().with_router(Router::round_robin(2))).unwrap();
    let single = system.spawn("single", event_log.worker()).unwrap();
    let routees = [&single, &pool].map(|actor| actor.map(Job::Record));
    let group = system.spawn_group("group", Group::of(Strategy::RoundRobin, routees)).unwrap();
    for number in 0..8 {
        group.send(number).await.unwrap();
    }
    single.stop();
    for number in 8..12 {
        group.tell(number).unwrap();
    }
    event_log.wait_for_numbers(12).await;
    assert_eq!(event_log.counts_per_actor(), [4, 4, 4]);
}

#[tokio::test(start_paused = true)]
async fn router_never_becomes_its_own_routee() {
    let system = single_runtime_system("");
    let own_routee = system.spawn_group("own-routee", group_at(&["/own-routee"])).unwrap();
    let a = system.spawn_group("a", group_at(&["/b"])).unwrap();
    let b = system.spawn_group("b", group_at(&["/a"])).unwrap();
    tokio::time::sleep(TIMEOUT).await;
    assert_eq!([&own_routee, &a, &b].map(|group| group.routees().len()), [0, 0, 1]);
    assert_eq!(b.tell(Job::Record(0)).unwrap_err().kind(), ErrorKind::NoRoutees);
    for routee in [a.clone(), b.map(|job| job)] {
        assert_eq!(a.add_routee(routee).await.unwrap_err().kind(), ErrorKind::Unroutable);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn exactly_one_add_fails_when_two_groups_add_each_other_concurrently() {
    let system = threaded_system("");
    // A long list of routees is slow to check and to publish, so the two additions overlap.
    let routees: Vec<_> =
        (0..2_000).map(|index| system.spawn(&index.to_string(), worker()).unwrap()).collect();
    for _ in 0..test_size(20, 500) {
        let group = |name| system.spawn_group(name, Group::of(Strategy::Random, routees.clone()));
        let a = group("a").unwrap();
        let b = group("b").unwrap();
        for group in [&a, &b] {
            group.add_routee(routees[0].clone()).await.unwrap();
        }
        let (a_added_b, b_added_a) = tokio::join!(a.add_routee(b.clone()), b.add_routee(a.clone()));
        assert_ne!(a_added_b.is_ok(), b_added_a.is_ok(), "{a_added_b:?}, {b_added_a:?}");
        assert_eq!(a.routees().contains(&b), a_added_b.is_ok());
        assert_eq!(b.routees().contains(&a), b_added_a.is_ok());
        with_timeout(a.stop()).await;
        with_timeout(b.stop()).await;
    }
}

#[tokio::test(start_paused = true)]
async fn error_for_rejected_routee_change_names_operation_and_cause() {
    let system = single_runtime_system("");
    let plain = system.spawn("plain", worker()).unwrap();
    let group = system.spawn_group("group", group_at(&["/plain"])).unwrap();
    let text = |outcome: Result<usize, AskError>| outcome.unwrap_err().to_string();
    assert_eq!(text(plain.resize(2).await), "cannot resize /plain: it is not a router");
    assert_eq!(text(group.resize(2).await), "cannot resize /group: a group has no size to set");
    assert_eq!(
        text(group.add_routee(group.clone()).await),
        "cannot add /group to /group: /group leads back to it"
    );
    with_timeout(group.stop()).await;
    assert_eq!(
        text(group.remove_routee(&plain).await),
        "cannot remove /plain from /group: the target stopped"
    );
}
