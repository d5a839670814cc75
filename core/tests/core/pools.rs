//! Routers that own their routees.

use airside_core::{ActorRef, ErrorKind, Resizer, Router, StopReason, Supervision};

use crate::gate::Gate;
use crate::journal::{Event, Journal};
use crate::systems::*;
use crate::worker::*;

fn pool(journal: &Journal, router: Router) -> ActorRef<Job> {
    folded("").spawn("pool", journal.worker().with_router(router)).unwrap()
}

fn paths(router: &ActorRef<Job>) -> Vec<String> {
    router.routees().iter().map(|routee| routee.path().to_owned()).collect()
}

#[tokio::test]
async fn a_message_is_in_a_routees_mailbox_when_the_tell_returns() {
    let pool = pool(&Journal::default(), Router::round_robin(2));
    note_all(&pool, 0..3);
    assert_eq!(pool.routees().iter().map(ActorRef::depth).collect::<Vec<_>>(), [2, 1]);
}

#[tokio::test(start_paused = true)]
async fn a_routee_that_stops_is_not_replaced_and_the_last_takes_the_router_with_it() {
    let pool = pool(&Journal::default(), Router::round_robin(2));
    pool.routees()[0].stop();
    tokio::time::sleep(PATIENCE).await;
    assert_eq!(paths(&pool), ["/pool/2"]);
    pool.routees()[0].stop();
    soon(pool.terminated()).await;
    assert_eq!(pool.tell(Job::Note(0)).unwrap_err().kind(), ErrorKind::Stopped);
}

#[tokio::test(start_paused = true)]
async fn a_pool_with_a_resizer_outlives_its_routees() {
    let pool = pool(&Journal::default(), Router::round_robin(2).with_resizer(Resizer::new(2, 3)));
    for routee in pool.routees() {
        soon(routee.stop()).await;
    }
    until(|| paths(&pool) == ["/pool/3", "/pool/4"]).await;
}

#[tokio::test(start_paused = true)]
async fn only_the_routee_that_failed_restarts() {
    let journal = Journal::default();
    let pool = pool(&journal, Router::round_robin(3));
    pool.tell(Job::Panic).unwrap();
    tokio::time::sleep(PATIENCE).await;
    assert_eq!(journal.paths_with(&Event::Started), ["/pool/1", "/pool/2", "/pool/3", "/pool/1"]);
}

#[tokio::test(start_paused = true)]
async fn a_routee_that_escalates_fails_the_pool_even_one_from_the_config() {
    let system = folded("akka.actor.deployment./pool { router = random, nr-of-instances = 3 }");
    let props = worker().with_supervision(Supervision::escalate());
    let pool = system.spawn("pool", props.with_router(Router::from_config())).unwrap();
    pool.tell(Job::Panic).unwrap();
    assert_mentions(soon(pool.terminated()).await.reason(), &["/pool/", "as told"]);
}

#[tokio::test(start_paused = true)]
async fn stopping_a_pool_drains_its_routees_and_killing_it_does_not() {
    let ends = [
        (ActorRef::stop as fn(&_) -> _, 9, StopReason::Stopped),
        (ActorRef::kill, 0, StopReason::Killed),
    ];
    for (end, handled, reason) in ends {
        let journal = Journal::default();
        let pool = pool(&journal, Router::round_robin(3));
        pool.broadcast(Job::Sleep(ms(100))).unwrap();
        note_all(&pool, 0..9);
        settle().await;
        assert_eq!(soon(end(&pool)).await.reason(), &reason);
        assert_eq!(journal.paths_with(&Event::Stopped(reason)).len(), 3);
        assert_eq!((journal.notes().len(), pool.routees().len()), (handled, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn a_pool_that_is_killed_before_it_ran_lists_no_routees() {
    let pool = pool(&Journal::default(), Router::round_robin(3));
    soon(pool.kill()).await;
    assert_eq!(paths(&pool), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_broadcast_stop_drains_each_routee_and_ends_the_pool() {
    let journal = Journal::default();
    let pool = pool(&journal, Router::round_robin(3));
    note_all(&pool, 0..9);
    pool.broadcast(Job::run(|ctx| ctx.stop())).unwrap();
    soon(pool.terminated()).await;
    assert_eq!(journal.shares(), [3; 3]);
}

#[tokio::test(start_paused = true)]
async fn a_pool_is_resized_by_hand_within_its_bounds() {
    let system = folded("");
    let pool = system.spawn("pool", worker().with_router(Router::round_robin(3))).unwrap();
    let guest = system.spawn("guest", worker()).unwrap();
    assert_eq!(pool.resize(7).await.unwrap(), 7);
    assert_eq!(pool.resize(5).await.unwrap(), 5);
    assert_eq!(pool.add_routee(guest.clone()).await.unwrap(), 6);
    assert_eq!(pool.remove_routee(&guest).await.unwrap(), 5);
    assert_eq!(echo(&guest, 1).await.unwrap(), 1, "a pool stops only what it created");
    assert_eq!(pool.resize(0).await.unwrap(), 1);
    assert_eq!(paths(&pool), ["/pool/1"]);

    let router = Router::round_robin(3).with_resizer(Resizer::new(2, 5));
    let bounded = system.spawn("bounded", worker().with_router(router)).unwrap();
    assert_eq!((bounded.resize(0).await.unwrap(), bounded.resize(9).await.unwrap()), (2, 5));
    assert_eq!(guest.resize(2).await.unwrap_err().kind(), ErrorKind::Unroutable);
}

#[tokio::test(start_paused = true)]
async fn round_robin_goes_on_counting_through_a_resize() {
    let pool = pool(&Journal::default(), Router::round_robin(3));
    note_all(&pool, 0..4);
    pool.resize(5).await.unwrap();
    assert_eq!(locate(&pool).await.path, "/pool/5");
}

#[tokio::test(start_paused = true)]
async fn a_resize_does_not_count_a_routee_that_has_just_stopped() {
    let pool = pool(&Journal::default(), Router::round_robin(3));
    pool.routees()[0].stop();
    assert_eq!(pool.resize(3).await.unwrap(), 3);
    settle().await;
    assert_eq!(paths(&pool), ["/pool/2", "/pool/3", "/pool/4"]);
}

#[tokio::test(start_paused = true)]
async fn the_last_routees_leave_a_shrinking_pool_once_their_work_is_done() {
    let journal = Journal::default();
    let pool = pool(&journal, Router::round_robin(3));
    pool.broadcast(Job::Sleep(ms(5_000))).unwrap();
    note_all(&pool, 0..9);
    pool.resize(1).await.unwrap();
    journal.await_notes(9).await;
    settle().await;
    let mut stopped = journal.paths_with(&Event::Stopped(StopReason::Stopped));
    stopped.sort();
    assert_eq!(stopped, ["/pool/2", "/pool/3"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn resizing_under_load_loses_nothing() {
    let (system, journal) = (threaded(""), Journal::default());
    let props = journal.worker().with_capacity(2).with_router(Router::round_robin(4));
    let pool = system.spawn("pool", props).unwrap();
    let target = pool.clone();
    let sender = tokio::spawn(async move {
        for number in 0..5_000 {
            target.send(Job::Note(number)).await.unwrap();
        }
    });
    while !sender.is_finished() {
        pool.resize(fastrand::usize(1..8)).await.unwrap();
    }
    sender.await.unwrap();
    finish(system).await;
    let mut notes = journal.notes();
    notes.sort_unstable();
    assert_eq!(notes, range(0..5_000));
}

#[tokio::test(start_paused = true)]
async fn a_resizer_looks_at_every_tenth_message_and_shrinks_an_idle_pool() {
    let system = folded(
        "airside.actor.deployment./pool {
           router = round-robin, resizer { lower-bound = 2, upper-bound = 4 }
         }",
    );
    let pool = system.spawn("pool", worker().with_router(Router::from_config())).unwrap();
    let (gate, mut sizes) = (Gate::default(), Vec::new());
    for _ in 0..40 {
        pool.tell(Job::Wait(gate.clone())).unwrap();
        settle().await;
        sizes.push(pool.routees().len());
    }
    assert_eq!(sizes, [[2; 9].as_slice(), &[3; 10], &[4; 21]].concat());
    gate.open();
    until(|| pool.routees().len() == 2).await;
    assert_eq!(gate.arrivals(), 40);
}

#[tokio::test(start_paused = true)]
async fn routees_are_ready_once_they_have_started() {
    let gate = Gate::default();
    let props = Journal::default().worker_starting_with(Job::Wait(gate.clone()));
    let pool = folded("").spawn("pool", props.with_router(Router::random(2))).unwrap();
    assert_eq!(pool.routees_ready(2, ms(100)).await.unwrap_err().kind(), ErrorKind::Timeout);
    gate.open();
    pool.routees_ready(2, PATIENCE).await.unwrap();
    assert_mentions(pool.routees_ready(3, ms(100)).await.unwrap_err(), &["2 of 3"]);
}

#[tokio::test(start_paused = true)]
async fn a_pool_that_cannot_be_made_leaves_its_name_free() {
    let system = folded("");
    let unfit = [
        worker().with_router(Router::round_robin(0)),
        worker().with_router(Router::round_robin(2).with_resizer(Resizer::new(3, 2))),
        worker().with_router(Router::round_robin(2)).with_dispatcher("nowhere"),
    ];
    for props in unfit {
        system.spawn("pool", props).unwrap_err();
        assert_eq!(system.lookup::<Job>("/pool"), None);
    }
}
