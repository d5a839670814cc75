//! Ending a whole system.

use std::time::Duration;

use airside_core::{ErrorKind, Router, SpawnErrorKind, StopReason};
use tokio::time::Instant;

use crate::journal::{Event, Journal};
use crate::systems::*;
use crate::worker::*;

#[tokio::test(start_paused = true)]
async fn the_newest_actor_stops_first_and_drains_into_older_ones() {
    let (system, journal) = (folded(""), Journal::default());
    let store = system.spawn("store", journal.worker()).unwrap();
    let front = system.spawn("front", journal.worker()).unwrap();
    front.tell(Job::Sleep(ms(100))).unwrap();
    front.tell(Job::run(move |_| note_all(&store, [1]))).unwrap();
    assert_eq!(system.shutdown(Duration::MAX).await.aborted(), [""; 0]);
    assert_eq!(journal.notes(), [1]);
    assert_eq!(journal.paths_with(&Event::Stopped(StopReason::Stopped)), ["/front", "/store"]);
    assert_eq!(system.spawn("late", worker()).unwrap_err().kind(), SpawnErrorKind::Stopping);
    finish(system).await;
}

#[tokio::test(start_paused = true)]
async fn what_is_stuck_at_the_deadline_is_aborted_and_named_and_the_rest_stop_in_peace() {
    let (system, journal) = (folded(""), Journal::default());
    system.spawn("fine", journal.worker()).unwrap();
    let in_hook = system.spawn("in-hook", journal.worker_stopping_in(PATIENCE)).unwrap();
    let in_handler = system.spawn("in-handler", journal.worker()).unwrap();
    occupy(&in_handler).await;
    let began = Instant::now();
    let (asked, report) = tokio::join!(biased; echo(&in_handler, 0), system.shutdown(ms(1_000)));
    assert_eq!(report.aborted(), ["/in-hook", "/in-handler"]);
    assert_eq!((began.elapsed(), asked.unwrap_err().kind()), (ms(1_000), ErrorKind::Stopped));
    assert_eq!(journal.paths_with(&Event::Stopped(StopReason::Stopped)), ["/fine"]);
    for actor in [in_hook, in_handler] {
        assert_eq!(journal.events_of(actor.path()), [Event::Started, Event::Dropped]);
        assert_eq!(soon(actor.terminated()).await.reason(), &StopReason::Killed);
    }
}

#[tokio::test]
async fn a_blocked_thread_does_not_hold_up_the_shutdown() {
    for settings in [fork_join(1), thread_pool(1), "type = PinnedDispatcher".into()] {
        let system = threaded(&format!("mine {{ {settings} }}"));
        let actor = system.spawn("wedged", worker().with_dispatcher("mine")).unwrap();
        let gate = block(&actor).await;
        assert_eq!(soon(system.shutdown(ms(10))).await.aborted(), ["/wedged"]);
        gate.open();
        assert_eq!(soon(actor.terminated()).await.reason(), &StopReason::Killed);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn nothing_is_left_of_a_system_that_has_shut_down_and_been_dropped() {
    let system = threaded(&format!(
        "joined {{ {} }}, pooled {{ {} }}, pinned.type = PinnedDispatcher
         team.type = BalancingDispatcher, inline.type = CallingThreadDispatcher",
        fork_join(1),
        thread_pool(1)
    ));
    let mut letters = system.dead_letters();
    for name in ["joined", "pooled", "pinned", "team", "inline"] {
        let props = Journal::default().worker_starting_with(Job::run(|ctx| {
            ctx.every((), PATIENCE, || Job::Note(0));
            let child = ctx.spawn("child", worker()).unwrap();
            ctx.watch(&child, |_| Job::Note(0));
        }));
        let props = props.with_dispatcher(name).with_router(Router::random(2));
        echo(&system.spawn(name, props).unwrap(), 0).await.unwrap();
    }
    finish(system).await;
    assert!(soon(letters.next()).await.is_none());
}
