//! How each routing strategy picks a routee, in a pool and in a group.

use std::collections::HashMap;
use std::sync::Arc;

use airside_core::{ActorRef, ErrorKind, Group, ReplyTo, Router, SpawnErrorKind, Strategy};
use tokio::time::Instant;

use crate::event_log::{Event, EventLog};
use crate::gate::Gate;
use crate::systems::*;
use crate::worker::*;

fn hash_key(job: &Job, key: &mut Vec<u8>) {
    key.extend(job.priority().to_le_bytes());
}

/// Spawns a pool and a group, each in its own system and with `size` started routees.
async fn pool_and_group(strategy: Strategy, size: usize) -> [(ActorRef<Job>, EventLog); 2] {
    let event_log = EventLog::default();
    let props = event_log.worker().cloneable().with_hash_key(hash_key);
    let pool = single_runtime_system("")
        .spawn("pool", props.with_router(Router::pool(strategy.clone(), size)));
    let pool = (pool.unwrap(), event_log);

    let system = single_runtime_system("");
    let event_log = EventLog::default();
    let routees =
        (0..size).map(|index| system.spawn(&index.to_string(), event_log.worker()).unwrap());
    let group = Group::of(strategy, routees).cloneable().with_hash_key(hash_key);
    let group = (system.spawn_group("group", group).unwrap(), event_log);
    settle().await;
    [pool, group]
}

#[tokio::test(start_paused = true)]
async fn round_robin_is_exactly_even() {
    for (router, event_log) in pool_and_group(Strategy::RoundRobin, 10).await {
        tell_numbers(&router, 0..100);
        event_log.wait_for_numbers(100).await;
        assert_eq!(event_log.counts_per_actor(), [10; 10]);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn round_robin_is_exactly_even_with_concurrent_senders() {
    let system = threaded_system("");
    let event_log = EventLog::default();
    let pool =
        system.spawn("pool", event_log.worker().with_router(Router::round_robin(5))).unwrap();
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| tell_numbers(&pool, 0..501));
        }
    });
    tell_numbers(&pool, [0]);
    shut_down(system).await;
    assert_eq!(event_log.counts_per_actor(), [401; 5]);
}

#[tokio::test(start_paused = true)]
async fn random_is_roughly_even() {
    for (router, event_log) in pool_and_group(Strategy::Random, 10).await {
        tell_numbers(&router, 0..5_000);
        event_log.wait_for_numbers(5_000).await;
        let counts = event_log.counts_per_actor();
        assert!(
            counts.len() == 10 && counts.iter().all(|count| (400..600).contains(count)),
            "{counts:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn smallest_mailbox_rotates_among_idle_routees_and_avoids_busy_routee() {
    for (router, event_log) in pool_and_group(Strategy::SmallestMailbox, 3).await {
        let _closed_gate = occupy(&router.routees()[0]).await;
        for number in 0..10 {
            tell_numbers(&router, [number]);
            settle().await;
        }
        assert_eq!(event_log.counts_per_actor(), [5, 5]);
    }
}

#[tokio::test(start_paused = true)]
async fn smallest_mailbox_counts_queued_and_running_messages() {
    for (router, _) in pool_and_group(Strategy::SmallestMailbox, 3).await {
        let routees = router.routees();
        for (routee, queued) in routees.iter().zip([3, 1, 2]) {
            occupy(routee).await;
            tell_numbers(routee, 0..queued);
        }
        tell_numbers(&router, [0]);
        assert_eq!(routees.iter().map(ActorRef::depth).collect::<Vec<_>>(), [4, 3, 3]);
        assert_eq!(router.depth(), 10);
    }
}

#[tokio::test(start_paused = true)]
async fn smallest_mailbox_picks_starting_routee_only_if_there_is_no_other() {
    let system = single_runtime_system("");
    let never_ready = EventLog::default().worker_starting_with(Job::Wait(Gate::default()));
    let starting = system.spawn("starting", never_ready).unwrap();
    let busy = system.spawn("busy", worker()).unwrap();
    occupy(&busy).await;
    let group = Group::of(Strategy::SmallestMailbox, [starting.clone(), busy.clone()]);
    let group = system.spawn_group("group", group).unwrap();
    tell_numbers(&group, 0..3);
    assert_eq!((starting.depth(), busy.depth()), (0, 4));
    group.remove_routee(&busy).await.unwrap();
    tell_numbers(&group, [3]);
    assert_eq!(starting.depth(), 1);
}

#[tokio::test(start_paused = true)]
async fn broadcast_reaches_each_routee_once_on_any_router() {
    for strategy in [Strategy::Broadcast, Strategy::RoundRobin, Strategy::Random] {
        for (router, event_log) in pool_and_group(strategy.clone(), 5).await {
            router.broadcast(Job::Record(1)).unwrap();
            settle().await;
            assert_eq!(event_log.counts_per_actor(), [1; 5]);
        }
    }
    for (router, event_log) in pool_and_group(Strategy::Broadcast, 5).await {
        tell_numbers(&router, [1]);
        router.send(Job::Record(2)).await.unwrap();
        settle().await;
        assert_eq!(event_log.counts_per_actor(), [2; 5]);
    }
}

#[tokio::test(start_paused = true)]
async fn broadcast_copy_to_full_routee_is_dead_letter_and_tell_fails_if_all_are_full() {
    let system = single_runtime_system("");
    let props = worker().with_capacity(1).cloneable().with_router(Router::broadcast(2));
    let pool = system.spawn("pool", props).unwrap();
    tell_numbers(&pool.routees()[0], [0]);
    tell_numbers(&pool, [1]);
    assert_eq!(system.dead_letter_count(), 1);
    assert_eq!(pool.tell(Job::Record(2)).unwrap_err().kind(), ErrorKind::Full);
    pool.send(Job::Record(3)).await.unwrap();
    assert_eq!(system.dead_letter_count(), 1);
}

#[tokio::test(start_paused = true)]
async fn blocking_send_to_broadcast_router_works_in_async_code_if_it_need_not_wait() {
    for (router, event_log) in pool_and_group(Strategy::Broadcast, 2).await {
        router.blocking_send(Job::Record(1)).unwrap();
        assert_eq!(event_log.wait_for_numbers(2).await, [1, 1]);
    }
}

#[tokio::test(start_paused = true)]
async fn scatter_gather_returns_first_reply_and_closes_reply_to_of_slower_routee() {
    for (router, _) in pool_and_group(Strategy::ScatterGather(ms(3_000)), 2).await {
        let routees = router.routees();
        let closed = EventLog::default();
        routees[0].tell(Job::Sleep(ms(1_400))).unwrap();
        routees[1].tell(Job::Sleep(ms(100))).unwrap();
        let start_time = Instant::now();
        let shared_log = closed.clone();
        let request = |reply: ReplyTo<String>| {
            Job::run(move |ctx| {
                shared_log.record("", Event::Recorded(reply.is_closed().into()));
                reply.clone().send(ctx.path().to_owned());
            })
        };
        assert_eq!(router.ask(request, TIMEOUT).await.unwrap(), routees[1].path());
        assert_eq!(start_time.elapsed(), ms(100));
        assert_eq!(closed.wait_for_numbers(2).await, [0, 1]);
    }
}

#[tokio::test(start_paused = true)]
async fn scatter_gather_within_limits_ask_timeout() {
    for (router, _) in pool_and_group(Strategy::ScatterGather(ms(300)), 2).await {
        router.tell(Job::Sleep(TIMEOUT)).unwrap();
        for (timeout, waited) in [(5_000, 300), (100, 100)] {
            let start_time = Instant::now();
            let error = router.ask(Job::Locate, ms(timeout)).await.unwrap_err();
            assert_eq!((error.kind(), start_time.elapsed()), (ErrorKind::Timeout, ms(waited)));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn scatter_gather_fails_only_when_every_copy_has_failed() {
    for (router, _) in pool_and_group(Strategy::ScatterGather(ms(3_000)), 3).await {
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
        assert_eq!(router.ask(request, TIMEOUT).await.unwrap(), 7);
        let error = router.ask(Job::PanicOn, TIMEOUT).await.unwrap_err();
        assert_eq!((error.kind(), error.maybe_delivered()), (ErrorKind::Failed, true));
    }
}

#[tokio::test(start_paused = true)]
async fn scatter_gather_does_not_wait_for_full_routee() {
    let props = worker().with_capacity(1).cloneable();
    let pool = single_runtime_system("")
        .spawn("pool", props.with_router(Router::scatter_gather(2, TIMEOUT)));
    let pool = pool.unwrap();
    let start_time = Instant::now();
    occupy(&pool.routees()[0]).await;
    tell_numbers(&pool.routees()[0], [0]);
    assert_eq!((echo(&pool, 1).await.unwrap(), start_time.elapsed()), (1, ms(0)));
}

/// Sends 400 keys through `router`, and returns the path of the routee that received each key.
async fn owners(router: &ActorRef<Job>, event_log: &EventLog) -> HashMap<u32, String> {
    tell_numbers(router, 0..400);
    settle().await;
    (0..400).map(|key| (key, event_log.paths_with(&Event::Recorded(key)).pop().unwrap())).collect()
}

#[tokio::test(start_paused = true)]
async fn consistent_hashing_moves_only_keys_of_removed_routee() {
    for (router, event_log) in pool_and_group(Strategy::ConsistentHashing, 4).await {
        let before = owners(&router, &event_log).await;
        assert!(event_log.counts_per_actor().iter().all(|share| (60..140).contains(share)));
        assert_eq!(owners(&router, &event_log).await, before);
        let leaving = router.routees().remove(1);
        router.remove_routee(&leaving).await.unwrap();
        for (key, owner) in owners(&router, &event_log).await {
            assert_eq!(owner != before[&key], before[&key] == leaving.path(), "{key}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn consistent_hashing_does_not_depend_on_routee_order() {
    let [_, (group, event_log)] = pool_and_group(Strategy::ConsistentHashing, 4).await;
    let reversed = Group::of(Strategy::ConsistentHashing, group.routees().into_iter().rev());
    let reversed =
        single_runtime_system("").spawn_group("other", reversed.with_hash_key(hash_key)).unwrap();
    assert_eq!(owners(&group, &event_log).await, owners(&reversed, &event_log).await);
}

#[tokio::test]
async fn spawn_error_names_missing_props_method_or_unknown_rule() {
    let table = [
        (Router::broadcast(2), "cloneable()"),
        (Router::scatter_gather(2, TIMEOUT), "cloneable()"),
        (Router::consistent_hashing(2), "with_hash_key()"),
        (Router::pool(Strategy::Custom("unheard-of".into()), 2), "unheard-of"),
    ];
    for (router, part) in table {
        let error =
            single_runtime_system("").spawn("pool", worker().with_router(router)).unwrap_err();
        assert_eq!(error.kind(), SpawnErrorKind::Config);
        assert_mentions(error, &[part]);
    }
}

#[tokio::test(start_paused = true)]
async fn routee_that_just_stopped_is_skipped() {
    for strategy in [Strategy::RoundRobin, Strategy::Random, Strategy::SmallestMailbox] {
        for (router, event_log) in pool_and_group(strategy.clone(), 2).await {
            router.routees()[0].stop();
            tell_numbers(&router, 0..20);
            assert_eq!(event_log.wait_for_numbers(20).await, vec_of(0..20));
        }
    }
}
