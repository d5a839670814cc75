//! Pools: routers that create and own their routees.

use airside_core::{ActorRef, ErrorKind, Resizer, Router, StopReason, Supervision};

use crate::event_log::{Event, EventLog};
use crate::gate::Gate;
use crate::systems::*;
use crate::worker::*;

fn spawn_pool(event_log: &EventLog, router: Router) -> ActorRef<Job> {
    single_runtime_system("").spawn("pool", event_log.worker().with_router(router)).unwrap()
}

fn routee_paths(router: &ActorRef<Job>) -> Vec<String> {
    router.routees().iter().map(|routee| routee.path().to_owned()).collect()
}

#[tokio::test]
async fn message_is_in_routee_mailbox_when_tell_returns() {
    let pool = spawn_pool(&EventLog::default(), Router::round_robin(2));
    tell_numbers(&pool, 0..3);
    assert_eq!(pool.routees().iter().map(ActorRef::depth).collect::<Vec<_>>(), [2, 1]);
}

#[tokio::test(start_paused = true)]
async fn stopped_routee_is_not_replaced_and_pool_stops_with_last_routee() {
    let pool = spawn_pool(&EventLog::default(), Router::round_robin(2));
    pool.routees()[0].stop();
    tokio::time::sleep(TIMEOUT).await;
    assert_eq!(routee_paths(&pool), ["/pool/2"]);
    pool.routees()[0].stop();
    with_timeout(pool.terminated()).await;
    assert_eq!(pool.tell(Job::Record(0)).unwrap_err().kind(), ErrorKind::Stopped);
}

#[tokio::test(start_paused = true)]
async fn pool_with_resizer_replaces_stopped_routees() {
    let pool =
        spawn_pool(&EventLog::default(), Router::round_robin(2).with_resizer(Resizer::new(2, 3)));
    for routee in pool.routees() {
        with_timeout(routee.stop()).await;
    }
    wait_until(|| routee_paths(&pool) == ["/pool/3", "/pool/4"]).await;
}

#[tokio::test(start_paused = true)]
async fn only_failed_routee_restarts() {
    let event_log = EventLog::default();
    let pool = spawn_pool(&event_log, Router::round_robin(3));
    pool.tell(Job::Panic).unwrap();
    tokio::time::sleep(TIMEOUT).await;
    assert_eq!(event_log.paths_with(&Event::Started), ["/pool/1", "/pool/2", "/pool/3", "/pool/1"]);
}

#[tokio::test(start_paused = true)]
async fn escalating_routee_fails_pool_defined_in_config() {
    let system = single_runtime_system(
        "akka.actor.deployment./pool { router = random, nr-of-instances = 3 }",
    );
    let props = worker().with_supervision(Supervision::escalate());
    let pool = system.spawn("pool", props.with_router(Router::from_config())).unwrap();
    pool.tell(Job::Panic).unwrap();
    assert_mentions(with_timeout(pool.terminated()).await.reason(), &["/pool/", "as told"]);
}

#[tokio::test(start_paused = true)]
async fn stop_drains_routees_and_kill_does_not() {
    let table = [
        (ActorRef::stop as fn(&_) -> _, 9, StopReason::Stopped),
        (ActorRef::kill, 0, StopReason::Killed),
    ];
    for (end, handled, reason) in table {
        let event_log = EventLog::default();
        let pool = spawn_pool(&event_log, Router::round_robin(3));
        pool.broadcast(Job::Sleep(ms(100))).unwrap();
        tell_numbers(&pool, 0..9);
        settle().await;
        assert_eq!(with_timeout(end(&pool)).await.reason(), &reason);
        assert_eq!(event_log.paths_with(&Event::Stopped(reason)).len(), 3);
        assert_eq!((event_log.numbers().len(), pool.routees().len()), (handled, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn pool_killed_before_first_turn_has_no_routees() {
    let pool = spawn_pool(&EventLog::default(), Router::round_robin(3));
    with_timeout(pool.kill()).await;
    assert_eq!(routee_paths(&pool), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn broadcast_stop_drains_each_routee_and_stops_pool() {
    let event_log = EventLog::default();
    let pool = spawn_pool(&event_log, Router::round_robin(3));
    tell_numbers(&pool, 0..9);
    pool.broadcast(Job::run(|ctx| ctx.stop())).unwrap();
    with_timeout(pool.terminated()).await;
    assert_eq!(event_log.counts_per_actor(), [3; 3]);
}

#[tokio::test(start_paused = true)]
async fn manual_resize_stays_within_bounds() {
    let system = single_runtime_system("");
    let pool = system.spawn("pool", worker().with_router(Router::round_robin(3))).unwrap();
    let added_routee = system.spawn("guest", worker()).unwrap();
    assert_eq!(pool.resize(7).await.unwrap(), 7);
    assert_eq!(pool.resize(5).await.unwrap(), 5);
    assert_eq!(pool.add_routee(added_routee.clone()).await.unwrap(), 6);
    assert_eq!(pool.remove_routee(&added_routee).await.unwrap(), 5);
    assert_eq!(echo(&added_routee, 1).await.unwrap(), 1, "a pool stops only what it created");
    assert_eq!(pool.resize(0).await.unwrap(), 1);
    assert_eq!(routee_paths(&pool), ["/pool/1"]);

    let router = Router::round_robin(3).with_resizer(Resizer::new(2, 5));
    let bounded = system.spawn("bounded", worker().with_router(router)).unwrap();
    assert_eq!((bounded.resize(0).await.unwrap(), bounded.resize(9).await.unwrap()), (2, 5));
    assert_eq!(added_routee.resize(2).await.unwrap_err().kind(), ErrorKind::Unroutable);
}

#[tokio::test(start_paused = true)]
async fn round_robin_keeps_its_counter_across_resize() {
    let pool = spawn_pool(&EventLog::default(), Router::round_robin(3));
    tell_numbers(&pool, 0..4);
    pool.resize(5).await.unwrap();
    assert_eq!(locate(&pool).await.path, "/pool/5");
}

#[tokio::test(start_paused = true)]
async fn resize_does_not_count_routee_that_just_stopped() {
    let pool = spawn_pool(&EventLog::default(), Router::round_robin(3));
    pool.routees()[0].stop();
    assert_eq!(pool.resize(3).await.unwrap(), 3);
    settle().await;
    assert_eq!(routee_paths(&pool), ["/pool/2", "/pool/3", "/pool/4"]);
}

#[tokio::test(start_paused = true)]
async fn shrinking_pool_drains_and_stops_its_newest_routees() {
    let event_log = EventLog::default();
    let pool = spawn_pool(&event_log, Router::round_robin(3));
    pool.broadcast(Job::Sleep(ms(5_000))).unwrap();
    tell_numbers(&pool, 0..9);
    pool.resize(1).await.unwrap();
    event_log.wait_for_numbers(9).await;
    settle().await;
    let mut stopped = event_log.paths_with(&Event::Stopped(StopReason::Stopped));
    stopped.sort();
    assert_eq!(stopped, ["/pool/2", "/pool/3"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn resizing_under_load_loses_no_messages() {
    let system = threaded_system("");
    let event_log = EventLog::default();
    let props = event_log.worker().with_capacity(2).with_router(Router::round_robin(4));
    let pool = system.spawn("pool", props).unwrap();
    let target = pool.clone();
    let sender = tokio::spawn(async move {
        for number in 0..5_000 {
            target.send(Job::Record(number)).await.unwrap();
        }
    });
    while !sender.is_finished() {
        pool.resize(fastrand::usize(1..8)).await.unwrap();
    }
    sender.await.unwrap();
    shut_down(system).await;
    let mut numbers = event_log.numbers();
    numbers.sort_unstable();
    assert_eq!(numbers, vec_of(0..5_000));
}

#[tokio::test(start_paused = true)]
async fn resizer_runs_on_every_tenth_message_and_shrinks_idle_pool() {
    let system = single_runtime_system(
        "airside.actor.deployment./pool {
           router = round-robin, resizer { lower-bound = 2, upper-bound = 4 }
         }",
    );
    let pool = system.spawn("pool", worker().with_router(Router::from_config())).unwrap();
    let gate = Gate::default();
    let mut sizes = Vec::new();
    for _ in 0..40 {
        pool.tell(Job::Wait(gate.clone())).unwrap();
        settle().await;
        sizes.push(pool.routees().len());
    }
    assert_eq!(sizes, [[2; 9].as_slice(), &[3; 10], &[4; 21]].concat());
    gate.open();
    wait_until(|| pool.routees().len() == 2).await;
    assert_eq!(gate.arrivals(), 40);
}

#[tokio::test(start_paused = true)]
async fn routees_are_ready_once_they_have_started() {
    let gate = Gate::default();
    let props = EventLog::default().worker_starting_with(Job::Wait(gate.clone()));
    let pool =
        single_runtime_system("").spawn("pool", props.with_router(Router::random(2))).unwrap();
    assert_eq!(pool.routees_ready(2, ms(100)).await.unwrap_err().kind(), ErrorKind::Timeout);
    gate.open();
    pool.routees_ready(2, TIMEOUT).await.unwrap();
    assert_mentions(pool.routees_ready(3, ms(100)).await.unwrap_err(), &["2 of 3"]);
}

#[tokio::test(start_paused = true)]
async fn failed_pool_spawn_leaves_name_free() {
    let system = single_runtime_system("");
    let invalid = [
        worker().with_router(Router::round_robin(0)),
        worker().with_router(Router::round_robin(2).with_resizer(Resizer::new(3, 2))),
        worker().with_router(Router::round_robin(2)).with_dispatcher("nowhere"),
    ];
    for props in invalid {
        system.spawn("pool", props).unwrap_err();
        assert_eq!(system.lookup::<Job>("/pool"), None);
    }
}
