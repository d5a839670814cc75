//! How each strategy picks, in a pool and in a group.

use std::collections::HashMap;
use std::sync::Arc;

use airside_core::{ActorRef, ErrorKind, Group, ReplyTo, Router, SpawnErrorKind, Strategy};
use tokio::time::Instant;

use crate::gate::Gate;
use crate::journal::{Event, Journal};
use crate::systems::*;
use crate::worker::*;

fn key(job: &Job, key: &mut Vec<u8>) {
    key.extend(job.priority().to_le_bytes());
}

/// A pool and a group of `size` started routees, each in a system of its own.
async fn routers(strategy: Strategy, size: usize) -> [(ActorRef<Job>, Journal); 2] {
    let journal = Journal::default();
    let props = journal.worker().cloneable().with_hash_key(key);
    let pool = folded("").spawn("pool", props.with_router(Router::pool(strategy.clone(), size)));
    let pool = (pool.unwrap(), journal);

    let (system, journal) = (folded(""), Journal::default());
    let routees = (0..size).map(|it| system.spawn(&it.to_string(), journal.worker()).unwrap());
    let group = Group::of(strategy, routees).cloneable().with_hash_key(key);
    let group = (system.spawn_group("group", group).unwrap(), journal);
    settle().await;
    [pool, group]
}

#[tokio::test(start_paused = true)]
async fn round_robin_is_exactly_even() {
    for (router, journal) in routers(Strategy::RoundRobin, 10).await {
        note_all(&router, 0..100);
        journal.await_notes(100).await;
        assert_eq!(journal.shares(), [10; 10]);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn round_robin_is_exactly_even_among_many_senders() {
    let (system, journal) = (threaded(""), Journal::default());
    let pool = system.spawn("pool", journal.worker().with_router(Router::round_robin(5))).unwrap();
    std::thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(|| note_all(&pool, 0..501)))));
    note_all(&pool, [0]);
    finish(system).await;
    assert_eq!(journal.shares(), [401; 5]);
}

#[tokio::test(start_paused = true)]
async fn random_is_roughly_even() {
    for (router, journal) in routers(Strategy::Random, 10).await {
        note_all(&router, 0..5_000);
        journal.await_notes(5_000).await;
        let shares = journal.shares();
        assert!(
            shares.len() == 10 && shares.iter().all(|it| (400..600).contains(it)),
            "{shares:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn smallest_mailbox_rotates_among_the_idle_and_avoids_the_busy() {
    for (router, journal) in routers(Strategy::SmallestMailbox, 3).await {
        let _never = occupy(&router.routees()[0]).await;
        for number in 0..10 {
            note_all(&router, [number]);
            settle().await;
        }
        assert_eq!(journal.shares(), [5, 5]);
    }
}

#[tokio::test(start_paused = true)]
async fn smallest_mailbox_counts_queued_and_running_messages() {
    for (router, _) in routers(Strategy::SmallestMailbox, 3).await {
        let routees = router.routees();
        for (routee, queued) in routees.iter().zip([3, 1, 2]) {
            occupy(routee).await;
            note_all(routee, 0..queued);
        }
        note_all(&router, [0]);
        assert_eq!(routees.iter().map(ActorRef::depth).collect::<Vec<_>>(), [4, 3, 3]);
        assert_eq!(router.depth(), 10);
    }
}

#[tokio::test(start_paused = true)]
async fn smallest_mailbox_takes_a_routee_that_is_starting_only_if_there_is_no_other() {
    let system = folded("");
    let never_ready = Journal::default().worker_starting_with(Job::Wait(Gate::default()));
    let starting = system.spawn("starting", never_ready).unwrap();
    let busy = system.spawn("busy", worker()).unwrap();
    occupy(&busy).await;
    let group = Group::of(Strategy::SmallestMailbox, [starting.clone(), busy.clone()]);
    let group = system.spawn_group("group", group).unwrap();
    note_all(&group, 0..3);
    assert_eq!((starting.depth(), busy.depth()), (0, 4));
    group.remove_routee(&busy).await.unwrap();
    note_all(&group, [3]);
    assert_eq!(starting.depth(), 1);
}

#[tokio::test(start_paused = true)]
async fn broadcast_reaches_each_routee_once_on_any_router() {
    for strategy in [Strategy::Broadcast, Strategy::RoundRobin, Strategy::Random] {
        for (router, journal) in routers(strategy.clone(), 5).await {
            router.broadcast(Job::Note(1)).unwrap();
            settle().await;
            assert_eq!(journal.shares(), [1; 5]);
        }
    }
    for (router, journal) in routers(Strategy::Broadcast, 5).await {
        note_all(&router, [1]);
        router.send(Job::Note(2)).await.unwrap();
        settle().await;
        assert_eq!(journal.shares(), [2; 5]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_copy_that_finds_no_room_is_a_dead_letter_unless_no_copy_found_any() {
    let system = folded("");
    let props = worker().with_capacity(1).cloneable().with_router(Router::broadcast(2));
    let pool = system.spawn("pool", props).unwrap();
    note_all(&pool.routees()[0], [0]);
    note_all(&pool, [1]);
    assert_eq!(system.dead_letter_count(), 1);
    assert_eq!(pool.tell(Job::Note(2)).unwrap_err().kind(), ErrorKind::Full);
    pool.send(Job::Note(3)).await.unwrap();
    assert_eq!(system.dead_letter_count(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_blocking_send_to_all_that_need_not_wait_works_in_async_code() {
    for (router, journal) in routers(Strategy::Broadcast, 2).await {
        router.blocking_send(Job::Note(1)).unwrap();
        assert_eq!(journal.await_notes(2).await, [1, 1]);
    }
}

#[tokio::test(start_paused = true)]
async fn scatter_gather_gives_the_first_reply_and_the_loser_sees_that_nobody_waits() {
    for (router, _) in routers(Strategy::ScatterGather(ms(3_000)), 2).await {
        let (routees, closed) = (router.routees(), Journal::default());
        routees[0].tell(Job::Sleep(ms(1_400))).unwrap();
        routees[1].tell(Job::Sleep(ms(100))).unwrap();
        let (began, record) = (Instant::now(), closed.clone());
        let request = |reply: ReplyTo<String>| {
            Job::run(move |ctx| {
                record.record("", Event::Noted(reply.is_closed().into()));
                reply.clone().send(ctx.path().to_owned());
            })
        };
        assert_eq!(router.ask(request, PATIENCE).await.unwrap(), routees[1].path());
        assert_eq!(began.elapsed(), ms(100));
        assert_eq!(closed.await_notes(2).await, [0, 1]);
    }
}

#[tokio::test(start_paused = true)]
async fn within_caps_the_timeout_of_an_ask() {
    for (router, _) in routers(Strategy::ScatterGather(ms(300)), 2).await {
        router.tell(Job::Sleep(PATIENCE)).unwrap();
        for (timeout, waited) in [(5_000, 300), (100, 100)] {
            let began = Instant::now();
            let error = router.ask(Job::Locate, ms(timeout)).await.unwrap_err();
            assert_eq!((error.kind(), began.elapsed()), (ErrorKind::Timeout, ms(waited)));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn scatter_gather_fails_only_when_every_copy_has_failed() {
    for (router, _) in routers(Strategy::ScatterGather(ms(3_000)), 3).await {
        let routees = router.routees();
        routees[0].kill();
        routees[2].tell(Job::Sleep(ms(50))).unwrap();
        let failing: Arc<str> = routees[1].path().into();
        let request = |reply: ReplyTo<u32>| {
            Job::run(move |ctx| {
                assert_ne!(ctx.path(), &*failing, "as told");
                reply.clone().send(7);
            })
        };
        assert_eq!(router.ask(request, PATIENCE).await.unwrap(), 7);
        let error = router.ask(Job::PanicOn, PATIENCE).await.unwrap_err();
        assert_eq!((error.kind(), error.maybe_delivered()), (ErrorKind::Failed, true));
    }
}

#[tokio::test(start_paused = true)]
async fn a_full_routee_does_not_hold_up_the_reply_of_another() {
    let props = worker().with_capacity(1).cloneable();
    let pool = folded("").spawn("pool", props.with_router(Router::scatter_gather(2, PATIENCE)));
    let (pool, began) = (pool.unwrap(), Instant::now());
    occupy(&pool.routees()[0]).await;
    note_all(&pool.routees()[0], [0]);
    assert_eq!((echo(&pool, 1).await.unwrap(), began.elapsed()), (1, ms(0)));
}

/// The routee that gets each of 400 keys.
async fn owners(router: &ActorRef<Job>, journal: &Journal) -> HashMap<u32, String> {
    note_all(router, 0..400);
    settle().await;
    (0..400).map(|key| (key, journal.paths_with(&Event::Noted(key)).pop().unwrap())).collect()
}

#[tokio::test(start_paused = true)]
async fn only_the_keys_of_a_routee_that_leaves_move() {
    for (router, journal) in routers(Strategy::ConsistentHashing, 4).await {
        let before = owners(&router, &journal).await;
        assert!(journal.shares().iter().all(|share| (60..140).contains(share)));
        assert_eq!(owners(&router, &journal).await, before);
        let leaving = router.routees().remove(1);
        router.remove_routee(&leaving).await.unwrap();
        for (key, owner) in owners(&router, &journal).await {
            assert_eq!(owner != before[&key], before[&key] == leaving.path(), "{key}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn groups_of_the_same_actors_in_any_order_agree_on_every_key() {
    let [_, (group, journal)] = routers(Strategy::ConsistentHashing, 4).await;
    let reversed = Group::of(Strategy::ConsistentHashing, group.routees().into_iter().rev());
    let reversed = folded("").spawn_group("other", reversed.with_hash_key(key)).unwrap();
    assert_eq!(owners(&group, &journal).await, owners(&reversed, &journal).await);
}

#[tokio::test]
async fn a_strategy_that_lacks_what_it_needs_names_the_method() {
    let table = [
        (Router::broadcast(2), "cloneable()"),
        (Router::scatter_gather(2, PATIENCE), "cloneable()"),
        (Router::consistent_hashing(2), "with_hash_key()"),
        (Router::pool(Strategy::Custom("unheard-of".into()), 2), "unheard-of"),
    ];
    for (router, part) in table {
        let error = folded("").spawn("pool", worker().with_router(router)).unwrap_err();
        assert_eq!(error.kind(), SpawnErrorKind::Config);
        assert_mentions(error, &[part]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_routee_that_has_just_stopped_is_passed_over() {
    for strategy in [Strategy::RoundRobin, Strategy::Random, Strategy::SmallestMailbox] {
        for (router, journal) in routers(strategy.clone(), 2).await {
            router.routees()[0].stop();
            note_all(&router, 0..20);
            assert_eq!(journal.await_notes(20).await, range(0..20));
        }
    }
}
