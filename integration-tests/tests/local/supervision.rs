//! Supervision: restarts, backoff, restart limits and escalation.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use airside_core::{ErrorKind, Props, StopReason, Supervision};
use futures_util::future::join_all;
use tokio::time::Instant;

use crate::event_log::{Event, EventLog};
use crate::logs;
use crate::systems::*;
use crate::worker::*;

#[tokio::test(start_paused = true)]
async fn restart_keeps_mailbox_and_does_not_retry_failed_message() {
    let event_log = EventLog::default();
    let actor = single_runtime_system("").spawn("phoenix", event_log.worker()).unwrap();
    let ask = |number| {
        let request = move |reply| match number {
            3 | 5 => Job::PanicOn(reply),
            _ => Job::Echo(number, reply),
        };
        actor.ask(request, TIMEOUT)
    };
    let answers: Vec<_> = join_all((1..=6).map(ask)).await.into_iter().flatten().collect();
    assert_eq!(answers, [1, 2, 4, 6]);
    let failed = Event::Stopped(StopReason::Failed("panicked: as told".into()));
    let failed_instance = [Event::Started, failed, Event::Dropped];
    assert_eq!(
        event_log.events_of("/phoenix"),
        [&failed_instance[..], &failed_instance, &failed_instance[..1]].concat()
    );
    assert_eq!(logs::count(&["/phoenix", "as told", "restarts"]), 2);
}

#[tokio::test(start_paused = true)]
async fn newline_in_failure_cause_is_escaped_in_log() {
    let actor = single_runtime_system("").spawn("forger", worker()).unwrap();
    let fail = || async { Err(std::io::Error::other("one\nERROR two").into()) };
    actor.tell(Job::awaiting(fail)).unwrap();
    echo(&actor, 0).await.unwrap();
    assert_eq!(logs::count(&["/forger", r"one\nERROR two"]), 1);
}

#[tokio::test(start_paused = true)]
async fn backoff_doubles_up_to_maximum_and_resets_after_handled_message() {
    let supervision = Supervision::restart().with_backoff(ms(100), ms(300)).with_limit(4);
    let actor =
        single_runtime_system("").spawn("actor", worker().with_supervision(supervision)).unwrap();
    for (failures, millis) in [(4, 100 + 200 + 300 + 300), (1, 100)] {
        let start_time = Instant::now();
        for _ in 0..failures {
            actor.tell(Job::Panic).unwrap();
        }
        echo(&actor, 0).await.unwrap();
        assert_eq!(start_time.elapsed(), ms(millis));
    }
    for _ in 0..5 {
        actor.tell(Job::Panic).unwrap();
    }
    let error = echo(&actor, 0).await.unwrap_err();
    assert_eq!((error.kind(), error.maybe_delivered()), (ErrorKind::Stopped, false));
    assert_mentions(with_timeout(actor.terminated()).await.reason(), &["as told"]);
}

#[tokio::test(start_paused = true)]
async fn restart_count_resets_after_a_minute_without_failure() {
    let props = worker().with_supervision(Supervision::restart().with_limit(1));
    let actor = single_runtime_system("").spawn("actor", props).unwrap();
    for _ in 0..3 {
        actor.tell(Job::Panic).unwrap();
        tokio::time::sleep(ms(61_000)).await;
    }
    assert_eq!(echo(&actor, 1).await.unwrap(), 1);
}

#[tokio::test(start_paused = true)]
async fn failing_async_factory_is_retried_up_to_restart_limit_while_messages_wait() {
    for (failures, outcome) in [(2, Ok(1)), (3, Err(ErrorKind::Stopped))] {
        let attempts = Arc::new(AtomicU32::new(0));
        let counter = attempts.clone();
        let props = Props::new_async(move || {
            let is_ready = counter.fetch_add(1, SeqCst) >= failures;
            async move {
                tokio::time::sleep(ms(500)).await;
                if is_ready { Ok(Worker::new(&EventLog::default())) } else { Err("no database") }
            }
        });
        let props = props.with_supervision(Supervision::restart().with_limit(2));
        let actor = single_runtime_system("").spawn("actor", props).unwrap();
        assert_eq!(echo(&actor, 1).await.map_err(|error| error.kind()), outcome);
        assert_eq!(attempts.load(SeqCst), 3);
    }
}

#[tokio::test(start_paused = true)]
async fn stop_or_kill_skips_backoff_unless_messages_must_be_drained() {
    let backoff = Supervision::restart().with_backoff(ms(5_000), ms(5_000));
    for (queued, is_killed, millis, handled) in
        [(0, false, 1, 0), (2, true, 1, 0), (2, false, 5_000, 2)]
    {
        let event_log = EventLog::default();
        let start_time = Instant::now();
        let actor = single_runtime_system("")
            .spawn("actor", event_log.worker().with_supervision(backoff))
            .unwrap();
        actor.tell(Job::Panic).unwrap();
        tell_numbers(&actor, 0..queued);
        settle().await;
        with_timeout(if is_killed { actor.kill() } else { actor.stop() }).await;
        assert_eq!((start_time.elapsed(), event_log.numbers().len()), (ms(millis), handled));
    }
}

#[tokio::test(start_paused = true)]
async fn child_failure_restarts_parent_only_if_escalated() {
    for (supervision, starts) in [(Supervision::escalate(), 2), (Supervision::stop(), 1)] {
        let system = single_runtime_system("");
        let event_log = EventLog::default();
        let parent = event_log.worker_starting_with(Job::run(move |ctx| {
            ctx.spawn("child", worker().with_supervision(supervision)).unwrap();
        }));
        system.spawn("parent", parent).unwrap();
        settle().await;
        system.lookup("/parent/child").unwrap().tell(Job::Panic).unwrap();
        tokio::time::sleep(TIMEOUT).await;
        assert_eq!(event_log.paths_with(&Event::Started).len(), starts);
        assert_eq!(system.lookup::<Job>("/parent/child").is_some(), starts == 2);
        if let Some(Event::Stopped(reason)) = event_log.events_of("/parent").get(1) {
            assert_mentions(reason, &["/parent/child", "as told"]);
        }
    }
}
