//! The calling-thread dispatcher, which runs the handler inside the call that sends the message.

use std::sync::Arc;
use std::thread;

use airside_core::{ActorRef, ActorSystem};

use crate::event_log::{Event, EventLog};
use crate::systems::*;
use crate::worker::*;

const INLINE: &str = "inline.type = CallingThreadDispatcher";

fn spawn(system: &ActorSystem, name: &str, event_log: &EventLog) -> ActorRef<Job> {
    system.spawn(name, event_log.worker().with_dispatcher("inline")).unwrap()
}

#[tokio::test]
async fn handler_runs_on_sender_thread_before_send_returns() {
    let event_log = EventLog::default();
    let actor = spawn(&threaded_system(INLINE), "actor", &event_log);
    assert_eq!(event_log.events_of("/actor"), [Event::Started]);
    tell_numbers(&actor, [1]);
    assert_eq!((event_log.numbers(), actor.depth()), (vec![1], 0));
    let other_thread = thread::spawn(move || {
        let location = actor.blocking_ask(Job::Locate, TIMEOUT).unwrap();
        assert_eq!(location.thread.id(), thread::current().id());
    });
    other_thread.join().unwrap();
}

#[tokio::test]
async fn reentrant_send_is_handled_before_outer_send_returns() {
    let system = threaded_system(INLINE);
    let event_log = EventLog::default();
    let a = spawn(&system, "a", &event_log);
    let b = spawn(&system, "b", &event_log);
    let record_around_tell = |before, to: &ActorRef<Job>, job: Job, after| {
        let event_log = event_log.clone();
        let to = to.clone();
        Job::run(move |_| {
            event_log.record("", Event::Recorded(before));
            to.tell(job.clone()).unwrap();
            event_log.record("", Event::Recorded(after));
        })
    };
    a.tell(record_around_tell(1, &b, record_around_tell(2, &a, Job::Record(5), 3), 4)).unwrap();
    assert_eq!(event_log.numbers(), [1, 2, 3, 4, 5]);
}

#[tokio::test]
async fn long_chain_of_self_sends_does_not_overflow_stack() {
    fn count_down(left: u32) -> Job {
        let next = move || if left == 0 { Job::Record(0) } else { count_down(left - 1) };
        Job::run(move |ctx| ctx.myself().tell(next()).unwrap())
    }
    let event_log = EventLog::default();
    spawn(&threaded_system(INLINE), "actor", &event_log).tell(count_down(50_000)).unwrap();
    assert_eq!(event_log.numbers(), [0]);
}

#[tokio::test]
async fn long_chain_of_actors_does_not_overflow_stack() {
    fn relay(chain: Arc<[ActorRef<Job>]>, index: usize) -> Job {
        if index == chain.len() {
            return Job::Record(0);
        }
        Job::run(move |_| chain[index].tell(relay(chain.clone(), index + 1)).unwrap())
    }
    let system = threaded_system(INLINE);
    let event_log = EventLog::default();
    let chain: Arc<[_]> =
        (0..3_000).map(|index| spawn(&system, &index.to_string(), &event_log)).collect();
    chain[0].tell(relay(chain.clone(), 1)).unwrap();
    assert_eq!(event_log.wait_for_numbers(1).await, [0]);
}

#[tokio::test]
async fn suspended_handler_resumes_on_default_executor() {
    let event_log = EventLog::default();
    let actor = spawn(&threaded_system(INLINE), "actor", &event_log);
    let sender = actor.clone();
    thread::spawn(move || sender.tell(Job::Sleep(ms(50))).unwrap()).join().unwrap();
    assert_eq!(locate(&actor).await.thread.id(), thread::current().id());
    tell_numbers(&actor, [1]);
    assert_eq!(event_log.numbers(), [1], "it runs inline again");
}

#[tokio::test]
async fn handler_resumes_if_it_yields_after_answering_blocking_ask() {
    let actor = spawn(&threaded_system(INLINE), "actor", &EventLog::default());
    let request = |reply: airside_core::ReplyTo<()>| {
        Job::awaiting(move || {
            reply.clone().send(());
            async {
                tokio::task::yield_now().await;
                Ok(())
            }
        })
    };
    let asked = actor.clone();
    thread::spawn(move || asked.blocking_ask(request, TIMEOUT).unwrap()).join().unwrap();
    assert_eq!(echo(&actor, 1).await.unwrap(), 1);
}

#[test]
fn blocking_asks_can_be_nested() {
    let system = threaded_system(INLINE);
    let outer = spawn(&system, "outer", &EventLog::default());
    let inner = system.spawn("inner", worker()).unwrap();
    let request = |reply: airside_core::ReplyTo<u32>| {
        Job::run(move |_| {
            reply.clone().send(inner.blocking_ask(|reply| Job::Echo(7, reply), TIMEOUT).unwrap());
        })
    };
    assert_eq!(outer.blocking_ask(request, TIMEOUT).unwrap(), 7);
}
