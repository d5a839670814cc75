//! Asks: every ask ends with a reply or with an error that gives the cause.

use std::time::Duration;

use airside_core::{ActorRef, ActorSystem, ErrorKind, ReplyTo, testkit::Probe};
use tokio::time::Instant;

use crate::event_log::EventLog;
use crate::systems::*;
use crate::worker::*;

/// Builds a request whose job asks `target` with `request`, and then replies with the answer or
/// with the text of the error.
fn ask_and_reply(
    target: ActorRef<Job>,
    request: impl Fn(ReplyTo<String>) -> Job + Clone + Send + Sync + 'static,
    timeout: Duration,
) -> impl Fn(ReplyTo<String>) -> Job + Clone + Send + Sync + 'static {
    move |reply| {
        let target = target.clone();
        let request = request.clone();
        Job::awaiting(move || {
            let target = target.clone();
            let request = request.clone();
            let reply = reply.clone();
            async move {
                let outcome = target.ask(request, timeout).await;
                reply.send(outcome.unwrap_or_else(|error| error.to_string()));
                Ok(())
            }
        })
    }
}

/// Builds a job that never replies, and asserts that the ask has already ended when the job runs.
fn expect_closed_reply(reply: ReplyTo<String>) -> Job {
    Job::run(move |_| assert!(reply.is_closed()))
}

async fn self_ask_fails_at_once_and_ask_cycle_times_out(system: &ActorSystem) {
    let a = system.spawn("a", worker().with_dispatcher("first")).unwrap();
    let b = system.spawn("b", worker().with_dispatcher("second")).unwrap();
    for myself in [a.clone(), a.map(|job| job)] {
        let outcome =
            a.ask(ask_and_reply(myself, expect_closed_reply, Duration::MAX), TIMEOUT).await;
        assert_mentions(outcome.unwrap(), &["cannot ask itself"]);
    }
    let cycle = ask_and_reply(b, ask_and_reply(a.clone(), expect_closed_reply, ms(20)), TIMEOUT);
    assert_mentions(a.ask(cycle, TIMEOUT).await.unwrap(), &["/a", "timed out"]);
}

on_every_dispatcher!(self_ask_fails_at_once_and_ask_cycle_times_out);

#[tokio::test(start_paused = true)]
async fn failed_ask_returns_its_cause_at_once() {
    let returning_an_error = |reply: ReplyTo<u32>| {
        Job::awaiting(move || {
            let _kept = &reply;
            async { Err(std::io::Error::other("disk on fire").into()) }
        })
    };
    let dropping = |reply: ReplyTo<u32>| Job::run(move |_| assert!(!reply.is_closed()));
    let table = [
        (Job::PanicOn as fn(_) -> _, ErrorKind::Failed, "as told"),
        (returning_an_error, ErrorKind::Failed, "disk on fire"),
        (dropping, ErrorKind::ReplyDropped, "/actor"),
    ];
    for (request, kind, part) in table {
        let actor = single_runtime_system("").spawn("actor", worker()).unwrap();
        let start_time = Instant::now();
        let error = actor.ask(request, Duration::MAX).await.unwrap_err();
        assert_eq!(
            (error.kind(), error.maybe_delivered(), start_time.elapsed()),
            (kind, true, ms(0))
        );
        assert_mentions(error, &[part]);
    }
}

#[tokio::test(start_paused = true)]
async fn ask_timeout_reports_whether_request_was_enqueued() {
    let actor = single_runtime_system("").spawn("actor", worker().with_capacity(1)).unwrap();
    occupy(&actor).await;
    // The first request fills the mailbox, so the second request is never enqueued.
    for delivered in [true, false] {
        let error = actor.ask(Job::Locate, ms(100)).await.unwrap_err();
        assert_eq!((error.kind(), error.maybe_delivered()), (ErrorKind::Timeout, delivered));
    }
}

#[tokio::test(start_paused = true)]
async fn forwarded_ask_is_answered_or_fails_as_maybe_delivered() {
    let system = single_runtime_system("");
    let [front, back] = ["front", "back"].map(|name| system.spawn(name, worker()).unwrap());
    let forward = |reply: ReplyTo<u32>| {
        let back = back.clone();
        Job::run(move |_| back.tell(Job::Echo(7, reply.clone())).unwrap())
    };
    assert_eq!(front.ask(forward, TIMEOUT).await.unwrap(), 7);
    occupy(&back).await;
    let kill = async {
        settle().await;
        back.kill().await
    };
    let (outcome, _) = tokio::join!(front.ask(forward, TIMEOUT), kill);
    let error = outcome.unwrap_err();
    assert_eq!((error.kind(), error.maybe_delivered()), (ErrorKind::Stopped, true));
}

#[tokio::test(start_paused = true)]
async fn first_reply_wins_and_dropped_ask_closes_reply_to() {
    let mut probe = Probe::<ReplyTo<u32>>::new(&single_runtime_system(""));
    let target = probe.actor_ref();
    let answer_twice = async {
        let reply = probe.receive().await;
        reply.clone().send(1);
        assert!(reply.is_closed());
        reply.send(2);
    };
    let (outcome, ()) = tokio::join!(target.ask(|reply| reply, TIMEOUT), answer_twice);
    assert_eq!(outcome.unwrap(), 1);
    assert!(tokio::time::timeout(ms(5), target.ask(|reply| reply, TIMEOUT)).await.is_err());
    assert!(probe.receive().await.is_closed());
}

#[tokio::test(start_paused = true)]
async fn mapped_ref_reaches_same_actor_with_another_message_type() {
    let event_log = EventLog::default();
    let actor =
        single_runtime_system("").spawn("actor", event_log.worker().with_capacity(1)).unwrap();
    let numbers = actor.map(Job::Record);
    let echoes = actor.map(|reply| Job::Echo(3, reply));
    numbers.tell(1).unwrap();
    assert_eq!(numbers.tell(9).unwrap_err().kind(), ErrorKind::Full);
    numbers.send(2).await.unwrap();
    assert_eq!(echoes.ask(|reply| reply, TIMEOUT).await.unwrap(), 3);
    assert_eq!(with_timeout(numbers.stop()).await.path(), "/actor");
    assert_eq!(event_log.numbers(), [1, 2]);
    assert_eq!(numbers.tell(4).unwrap_err().into_message(), Some(4));
    let error = echoes.ask(|reply| reply, TIMEOUT).await.unwrap_err();
    assert_eq!((error.kind(), error.maybe_delivered()), (ErrorKind::Stopped, false));
}

#[test]
fn blocking_ask_and_blocking_send_time_out() {
    let system = threaded_system("box { mailbox-capacity = 1, mailbox-push-timeout-time = 5ms }");
    let never_ready = EventLog::default().worker_starting_with(Job::Wait(Default::default()));
    let actor = system.spawn("actor", never_ready.with_mailbox("box")).unwrap();
    assert_eq!(actor.blocking_ask(Job::Locate, ms(5)).unwrap_err().kind(), ErrorKind::Timeout);
    assert_eq!(actor.blocking_send(Job::Record(0)).unwrap_err().kind(), ErrorKind::Full);
}
