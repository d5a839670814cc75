//! The shutdown of a whole actor system.

use std::time::Duration;

use airside_core::{ErrorKind, Router, SpawnErrorKind, StopReason};
use tokio::time::Instant;

use crate::event_log::{Event, EventLog};
use crate::systems::*;
use crate::worker::*;

#[tokio::test(start_paused = true)]
async fn newest_actor_stops_first_and_can_still_send_to_older_actors() {
    let system = single_runtime_system("");
    let event_log = EventLog::default();
    let store = system.spawn("store", event_log.worker()).unwrap();
    let front = system.spawn("front", event_log.worker()).unwrap();
    front.tell(Job::Sleep(ms(100))).unwrap();
    front.tell(Job::run(move |_| tell_numbers(&store, [1]))).unwrap();
    assert_eq!(system.shutdown(Duration::MAX).await.aborted(), [""; 0]);
    assert_eq!(event_log.numbers(), [1]);
    assert_eq!(event_log.paths_with(&Event::Stopped(StopReason::Stopped)), ["/front", "/store"]);
    assert_eq!(system.spawn("late", worker()).unwrap_err().kind(), SpawnErrorKind::Stopping);
    shut_down(system).await;
}

#[tokio::test(start_paused = true)]
async fn an_actor_that_stays_busy_still_stops_before_the_older_actors() {
    let system = single_runtime_system("");
    let event_log = EventLog::default();
    system.spawn("store", event_log.worker()).unwrap();
    let busy = system.spawn("busy", event_log.worker_stopping_in(ms(500))).unwrap();
    busy.tell(Job::run(|ctx| std::mem::forget(ctx.keep_alive()))).unwrap();
    assert_eq!(system.shutdown(ms(10_000)).await.aborted(), [""; 0]);
    assert_eq!(event_log.paths_with(&Event::Stopped(StopReason::Stopped)), ["/busy", "/store"]);
}

#[tokio::test(start_paused = true)]
async fn stuck_actors_are_aborted_and_reported_while_others_stop_normally() {
    let system = single_runtime_system("");
    let event_log = EventLog::default();
    system.spawn("fine", event_log.worker()).unwrap();
    let in_hook = system.spawn("in-hook", event_log.worker_stopping_in(TIMEOUT)).unwrap();
    let in_handler = system.spawn("in-handler", event_log.worker()).unwrap();
    occupy(&in_handler).await;
    let start_time = Instant::now();
    let (asked, report) = tokio::join!(biased; echo(&in_handler, 0), system.shutdown(ms(1_000)));
    assert_eq!(report.aborted(), ["/in-hook", "/in-handler"]);
    assert_eq!((start_time.elapsed(), asked.unwrap_err().kind()), (ms(1_000), ErrorKind::Stopped));
    assert_eq!(event_log.paths_with(&Event::Stopped(StopReason::Stopped)), ["/fine"]);
    for actor in [in_hook, in_handler] {
        assert_eq!(event_log.events_of(actor.path()), [Event::Started, Event::Dropped]);
        assert_eq!(with_timeout(actor.terminated()).await.reason(), &StopReason::Killed);
    }
}

#[tokio::test]
async fn blocked_thread_does_not_delay_shutdown() {
    for settings in [fork_join(1), thread_pool(1), "type = PinnedDispatcher".into()] {
        let system = threaded_system(&format!("mine {{ {settings} }}"));
        let actor = system.spawn("wedged", worker().with_dispatcher("mine")).unwrap();
        let gate = occupy_thread(&actor).await;
        assert_eq!(with_timeout(system.shutdown(ms(10))).await.aborted(), ["/wedged"]);
        gate.open();
        assert_eq!(with_timeout(actor.terminated()).await.reason(), &StopReason::Killed);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn system_is_freed_after_shutdown_and_drop() {
    let system = threaded_system(&format!(
        "joined {{ {} }}, pooled {{ {} }}, pinned.type = PinnedDispatcher
         team.type = BalancingDispatcher, inline.type = CallingThreadDispatcher",
        fork_join(1),
        thread_pool(1)
    ));
    let mut letters = system.dead_letters();
    for name in ["joined", "pooled", "pinned", "team", "inline"] {
        let props = EventLog::default().worker_starting_with(Job::run(|ctx| {
            ctx.every((), TIMEOUT, || Job::Record(0));
            let child = ctx.spawn("child", worker()).unwrap();
            ctx.watch(&child, |_| Job::Record(0));
        }));
        let props = props.with_dispatcher(name).with_router(Router::random(2));
        echo(&system.spawn(name, props).unwrap(), 0).await.unwrap();
    }
    shut_down(system).await;
    // The stream of dead letters ends only when nothing keeps the system alive.
    assert!(with_timeout(letters.next()).await.is_none());
}
