//! Routers over actors that exist.

use airside_core::{AskError, ErrorKind, Group, Router, SpawnErrorKind, Strategy};
use tokio::time::Instant;

use crate::journal::Journal;
use crate::systems::*;
use crate::worker::*;

fn at(paths: &[&str]) -> Group<Job> {
    Group::new(Router::group(Strategy::RoundRobin, paths.iter().copied()))
}

#[tokio::test(start_paused = true)]
async fn a_router_without_routees_refuses_at_once() {
    for strategy in [Strategy::RoundRobin, Strategy::ScatterGather(PATIENCE)] {
        let group = folded("").spawn_group("group", Group::of(strategy, []).cloneable()).unwrap();
        assert_eq!(group.tell(Job::Note(0)).unwrap_err().kind(), ErrorKind::NoRoutees);
        assert_eq!(group.broadcast(Job::Note(0)).unwrap_err().kind(), ErrorKind::NoRoutees);
        let (began, error) = (Instant::now(), echo(&group, 0).await.unwrap_err());
        assert_eq!((error.kind(), error.maybe_delivered()), (ErrorKind::NoRoutees, false));
        assert_eq!(began.elapsed(), ms(0));
    }
}

#[tokio::test(start_paused = true)]
async fn a_group_follows_the_actors_at_its_paths() {
    let system = folded("");
    let group = system.spawn_group("group", at(&["/a"])).unwrap();
    for _ in 0..3 {
        let actor = system.spawn("a", worker()).unwrap();
        group.routees_ready(1, PATIENCE).await.unwrap();
        assert_eq!(group.routees(), std::slice::from_ref(&actor));
        soon(actor.stop()).await;
        until(|| group.routees().is_empty()).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_group_neither_resizes_nor_stops_its_routees() {
    let system = folded("");
    let actor = system.spawn("a", worker()).unwrap();
    let group = system.spawn_group("group", at(&["/a"])).unwrap();
    assert_eq!(group.resize(2).await.unwrap_err().kind(), ErrorKind::Unroutable);
    soon(group.stop()).await;
    assert_eq!(echo(&actor, 1).await.unwrap(), 1);
}

#[tokio::test]
async fn a_path_at_which_no_actor_can_ever_be_fails_the_spawn() {
    for path in ["a", "/a/", "/a//b", ""] {
        let error = folded("").spawn_group("group", at(&[path])).unwrap_err();
        assert_eq!(error.kind(), SpawnErrorKind::Config, "{path}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_group_routes_to_pools_and_to_mapped_refs() {
    let (system, journal) = (folded(""), Journal::default());
    let pool = system.spawn("pool", journal.worker().with_router(Router::round_robin(2))).unwrap();
    let single = system.spawn("single", journal.worker()).unwrap();
    let routees = [&single, &pool].map(|it| it.map(Job::Note));
    let group = system.spawn_group("group", Group::of(Strategy::RoundRobin, routees)).unwrap();
    for number in 0..8 {
        group.send(number).await.unwrap();
    }
    single.stop();
    (8..12).for_each(|number| group.tell(number).unwrap());
    journal.await_notes(12).await;
    assert_eq!(journal.shares(), [4, 4, 4]);
}

#[tokio::test(start_paused = true)]
async fn a_router_never_becomes_its_own_routee() {
    let system = folded("");
    let narcissus = system.spawn_group("narcissus", at(&["/narcissus"])).unwrap();
    let a = system.spawn_group("a", at(&["/b"])).unwrap();
    let b = system.spawn_group("b", at(&["/a"])).unwrap();
    tokio::time::sleep(PATIENCE).await;
    assert_eq!([&narcissus, &a, &b].map(|it| it.routees().len()), [0, 0, 1]);
    assert_eq!(b.tell(Job::Note(0)).unwrap_err().kind(), ErrorKind::NoRoutees);
    for routee in [a.clone(), b.map(|job| job)] {
        assert_eq!(a.add_routee(routee).await.unwrap_err().kind(), ErrorKind::Unroutable);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn of_two_groups_that_adopt_each_other_at_once_one_is_refused() {
    let system = threaded("");
    // A long list takes long to check and to publish, which makes the two overlap.
    let crowd =
        Vec::from_iter((0..2_000).map(|it| system.spawn(&it.to_string(), worker()).unwrap()));
    for _ in 0..sized(20, 500) {
        let group = |name| system.spawn_group(name, Group::of(Strategy::Random, crowd.clone()));
        let (a, b) = (group("a").unwrap(), group("b").unwrap());
        for group in [&a, &b] {
            group.add_routee(crowd[0].clone()).await.unwrap();
        }
        let added = tokio::join!(a.add_routee(b.clone()), b.add_routee(a.clone()));
        assert_ne!(added.0.is_ok(), added.1.is_ok(), "{added:?}");
        assert_eq!(a.routees().contains(&b), added.0.is_ok());
        assert_eq!(b.routees().contains(&a), added.1.is_ok());
        soon(a.stop()).await;
        soon(b.stop()).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_change_that_is_refused_says_what_was_tried_and_why() {
    let system = folded("");
    let plain = system.spawn("plain", worker()).unwrap();
    let group = system.spawn_group("group", at(&["/plain"])).unwrap();
    let text = |outcome: Result<usize, AskError>| outcome.unwrap_err().to_string();
    assert_eq!(text(plain.resize(2).await), "cannot resize /plain: it is not a router");
    assert_eq!(text(group.resize(2).await), "cannot resize /group: a group has no size to set");
    assert_eq!(
        text(group.add_routee(group.clone()).await),
        "cannot add /group to /group: /group leads back to it"
    );
    soon(group.stop()).await;
    assert_eq!(
        text(group.remove_routee(&plain).await),
        "cannot remove /plain from /group: the target stopped"
    );
}
