//! Every ask ends, with a reason.

use std::time::Duration;

use airside_core::{ActorRef, ActorSystem, ErrorKind, ReplyTo, testkit::Probe};
use tokio::time::Instant;

use crate::journal::Journal;
use crate::systems::*;
use crate::worker::*;

/// A job that asks `target` with `request`, and answers with the outcome's text.
fn asking(
    target: ActorRef<Job>,
    request: impl Fn(ReplyTo<String>) -> Job + Clone + Send + Sync + 'static,
    timeout: Duration,
) -> impl Fn(ReplyTo<String>) -> Job + Clone + Send + Sync + 'static {
    move |reply| {
        let (target, request) = (target.clone(), request.clone());
        Job::awaiting(move || {
            let (target, request, reply) = (target.clone(), request.clone(), reply.clone());
            async move {
                reply.send(target.ask(request, timeout).await.unwrap_or_else(|it| it.to_string()));
                Ok(())
            }
        })
    }
}

fn holding(reply: ReplyTo<String>) -> Job {
    Job::run(move |_| assert!(reply.is_closed()))
}

async fn asking_oneself_fails_at_once_and_a_cycle_times_out(system: &ActorSystem) {
    let a = system.spawn("a", worker().with_dispatcher("first")).unwrap();
    let b = system.spawn("b", worker().with_dispatcher("second")).unwrap();
    for myself in [a.clone(), a.map(|job| job)] {
        let outcome = a.ask(asking(myself, holding, Duration::MAX), PATIENCE).await;
        assert_mentions(outcome.unwrap(), &["cannot ask itself"]);
    }
    let cycle = asking(b, asking(a.clone(), holding, ms(20)), PATIENCE);
    assert_mentions(a.ask(cycle, PATIENCE).await.unwrap(), &["/a", "timed out"]);
}

on_every_dispatcher!(asking_oneself_fails_at_once_and_a_cycle_times_out);

#[tokio::test(start_paused = true)]
async fn an_ask_says_why_it_ended_and_does_so_at_once() {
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
        let (actor, began) = (folded("").spawn("actor", worker()).unwrap(), Instant::now());
        let error = actor.ask(request, Duration::MAX).await.unwrap_err();
        assert_eq!((error.kind(), error.maybe_delivered(), began.elapsed()), (kind, true, ms(0)));
        assert_mentions(error, &[part]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_timeout_tells_whether_the_request_got_into_the_mailbox() {
    let actor = folded("").spawn("actor", worker().with_capacity(1)).unwrap();
    occupy(&actor).await;
    for delivered in [true, false] {
        let error = actor.ask(Job::Locate, ms(100)).await.unwrap_err();
        assert_eq!((error.kind(), error.maybe_delivered()), (ErrorKind::Timeout, delivered));
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_that_is_passed_on_is_answered_by_another_or_counts_as_delivered() {
    let system = folded("");
    let [front, back] = ["front", "back"].map(|name| system.spawn(name, worker()).unwrap());
    let pass_on = |reply: ReplyTo<u32>| {
        let back = back.clone();
        Job::run(move |_| back.tell(Job::Echo(7, reply.clone())).unwrap())
    };
    assert_eq!(front.ask(pass_on, PATIENCE).await.unwrap(), 7);
    occupy(&back).await;
    let kill = async {
        settle().await;
        back.kill().await
    };
    let error = tokio::join!(front.ask(pass_on, PATIENCE), kill).0.unwrap_err();
    assert_eq!((error.kind(), error.maybe_delivered()), (ErrorKind::Stopped, true));
}

#[tokio::test(start_paused = true)]
async fn the_first_answer_wins_and_an_abandoned_ask_is_closed() {
    let mut probe = Probe::<ReplyTo<u32>>::new(&folded(""));
    let target = probe.actor_ref();
    let answer_twice = async {
        let reply = probe.receive().await;
        reply.clone().send(1);
        assert!(reply.is_closed());
        reply.send(2);
    };
    assert_eq!(tokio::join!(target.ask(|it| it, PATIENCE), answer_twice).0.unwrap(), 1);
    assert!(tokio::time::timeout(ms(5), target.ask(|it| it, PATIENCE)).await.is_err());
    assert!(probe.receive().await.is_closed());
}

#[tokio::test(start_paused = true)]
async fn a_mapped_ref_is_the_same_actor_under_another_type() {
    let journal = Journal::default();
    let actor = folded("").spawn("actor", journal.worker().with_capacity(1)).unwrap();
    let (notes, echoes) = (actor.map(Job::Note), actor.map(|reply| Job::Echo(3, reply)));
    notes.tell(1).unwrap();
    assert_eq!(notes.tell(9).unwrap_err().kind(), ErrorKind::Full);
    notes.send(2).await.unwrap();
    assert_eq!(echoes.ask(|reply| reply, PATIENCE).await.unwrap(), 3);
    assert_eq!(soon(notes.stop()).await.path(), "/actor");
    assert_eq!(journal.notes(), [1, 2]);
    assert_eq!(notes.tell(4).unwrap_err().into_message(), Some(4));
    let error = echoes.ask(|reply| reply, PATIENCE).await.unwrap_err();
    assert_eq!((error.kind(), error.maybe_delivered()), (ErrorKind::Stopped, false));
}

#[test]
fn blocking_calls_time_out_like_the_others() {
    let system = threaded("box { mailbox-capacity = 1, mailbox-push-timeout-time = 5ms }");
    let never_ready = Journal::default().worker_starting_with(Job::Wait(Default::default()));
    let actor = system.spawn("actor", never_ready.with_mailbox("box")).unwrap();
    assert_eq!(actor.blocking_ask(Job::Locate, ms(5)).unwrap_err().kind(), ErrorKind::Timeout);
    assert_eq!(actor.blocking_send(Job::Note(0)).unwrap_err().kind(), ErrorKind::Full);
}
