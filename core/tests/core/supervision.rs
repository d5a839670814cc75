//! What a failure leads to.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use airside_core::{ErrorKind, Props, StopReason, Supervision};
use futures_util::future::join_all;
use tokio::time::Instant;

use crate::journal::{Event, Journal};
use crate::logs;
use crate::systems::*;
use crate::worker::*;

#[tokio::test(start_paused = true)]
async fn a_restart_keeps_the_mailbox_and_does_not_retry_the_message() {
    let journal = Journal::default();
    let actor = folded("").spawn("phoenix", journal.worker()).unwrap();
    let ask = |number| {
        let request = move |reply| match number {
            3 | 5 => Job::PanicOn(reply),
            _ => Job::Echo(number, reply),
        };
        actor.ask(request, PATIENCE)
    };
    let answers: Vec<_> = join_all((1..=6).map(ask)).await.into_iter().flatten().collect();
    assert_eq!(answers, [1, 2, 4, 6]);
    let failed = Event::Stopped(StopReason::Failed("panicked: as told".into()));
    let life = [Event::Started, failed, Event::Dropped];
    assert_eq!(journal.events_of("/phoenix"), [&life[..], &life, &life[..1]].concat());
    assert_eq!(logs::count(&["/phoenix", "as told", "restarts"]), 2);
}

#[tokio::test(start_paused = true)]
async fn the_cause_of_a_failure_cannot_start_a_line_of_the_log() {
    let actor = folded("").spawn("forger", worker()).unwrap();
    let fail = || async { Err(std::io::Error::other("one\nERROR two").into()) };
    actor.tell(Job::awaiting(fail)).unwrap();
    echo(&actor, 0).await.unwrap();
    assert_eq!(logs::count(&["/forger", r"one\nERROR two"]), 1);
}

#[tokio::test(start_paused = true)]
async fn the_backoff_doubles_up_to_its_maximum_and_a_handled_message_resets_it() {
    let supervision = Supervision::restart().with_backoff(ms(100), ms(300)).with_limit(4);
    let actor = folded("").spawn("actor", worker().with_supervision(supervision)).unwrap();
    for (failures, millis) in [(4, 100 + 200 + 300 + 300), (1, 100)] {
        let began = Instant::now();
        (0..failures).for_each(|_| actor.tell(Job::Panic).unwrap());
        echo(&actor, 0).await.unwrap();
        assert_eq!(began.elapsed(), ms(millis));
    }
    (0..5).for_each(|_| actor.tell(Job::Panic).unwrap());
    let error = echo(&actor, 0).await.unwrap_err();
    assert_eq!((error.kind(), error.maybe_delivered()), (ErrorKind::Stopped, false));
    assert_mentions(soon(actor.terminated()).await.reason(), &["as told"]);
}

#[tokio::test(start_paused = true)]
async fn a_minute_without_a_failure_ends_a_row() {
    let props = worker().with_supervision(Supervision::restart().with_limit(1));
    let actor = folded("").spawn("actor", props).unwrap();
    for _ in 0..3 {
        actor.tell(Job::Panic).unwrap();
        tokio::time::sleep(ms(61_000)).await;
    }
    assert_eq!(echo(&actor, 1).await.unwrap(), 1);
}

#[tokio::test(start_paused = true)]
async fn an_async_factory_that_fails_is_retried_under_the_limit_while_messages_wait() {
    for (failures, outcome) in [(2, Ok(1)), (3, Err(ErrorKind::Stopped))] {
        let attempts = Arc::new(AtomicU32::new(0));
        let counter = attempts.clone();
        let props = Props::new_async(move || {
            let is_ready = counter.fetch_add(1, SeqCst) >= failures;
            async move {
                tokio::time::sleep(ms(500)).await;
                is_ready.then(|| Worker::new(&Journal::default())).ok_or("no database")
            }
        });
        let props = props.with_supervision(Supervision::restart().with_limit(2));
        let actor = folded("").spawn("actor", props).unwrap();
        assert_eq!(echo(&actor, 1).await.map_err(|error| error.kind()), outcome);
        assert_eq!(attempts.load(SeqCst), 3);
    }
}

#[tokio::test(start_paused = true)]
async fn ending_an_actor_does_not_wait_out_its_backoff_unless_it_has_work_to_drain() {
    let backoff = Supervision::restart().with_backoff(ms(5_000), ms(5_000));
    for (queued, is_killed, millis, handled) in
        [(0, false, 1, 0), (2, true, 1, 0), (2, false, 5_000, 2)]
    {
        let (journal, began) = (Journal::default(), Instant::now());
        let actor = folded("").spawn("actor", journal.worker().with_supervision(backoff)).unwrap();
        actor.tell(Job::Panic).unwrap();
        note_all(&actor, 0..queued);
        settle().await;
        soon(if is_killed { actor.kill() } else { actor.stop() }).await;
        assert_eq!((began.elapsed(), journal.notes().len()), (ms(millis), handled));
    }
}

#[tokio::test(start_paused = true)]
async fn a_child_fails_its_parent_only_if_it_escalates() {
    for (supervision, starts) in [(Supervision::escalate(), 2), (Supervision::stop(), 1)] {
        let (system, journal) = (folded(""), Journal::default());
        let parent = journal.worker_starting_with(Job::run(move |ctx| {
            ctx.spawn("child", worker().with_supervision(supervision)).unwrap();
        }));
        system.spawn("parent", parent).unwrap();
        settle().await;
        system.lookup("/parent/child").unwrap().tell(Job::Panic).unwrap();
        tokio::time::sleep(PATIENCE).await;
        assert_eq!(journal.paths_with(&Event::Started).len(), starts);
        assert_eq!(system.lookup::<Job>("/parent/child").is_some(), starts == 2);
        if let Some(Event::Stopped(reason)) = journal.events_of("/parent").get(1) {
            assert_mentions(reason, &["/parent/child", "as told"]);
        }
    }
}
