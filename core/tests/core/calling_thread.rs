//! Handlers that run inside the send.

use std::sync::Arc;
use std::thread;

use airside_core::{ActorRef, ActorSystem};

use crate::journal::{Event, Journal};
use crate::systems::*;
use crate::worker::*;

const INLINE: &str = "inline.type = CallingThreadDispatcher";

fn spawn(system: &ActorSystem, name: &str, journal: &Journal) -> ActorRef<Job> {
    system.spawn(name, journal.worker().with_dispatcher("inline")).unwrap()
}

#[tokio::test]
async fn the_handler_has_run_on_the_senders_thread_when_the_send_returns() {
    let journal = Journal::default();
    let actor = spawn(&threaded(INLINE), "actor", &journal);
    assert_eq!(journal.events_of("/actor"), [Event::Started]);
    note_all(&actor, [1]);
    assert_eq!((journal.notes(), actor.depth()), (vec![1], 0));
    let elsewhere = thread::spawn(move || {
        let place = actor.blocking_ask(Job::Locate, PATIENCE).unwrap();
        assert_eq!(place.thread.id(), thread::current().id());
    });
    elsewhere.join().unwrap();
}

#[tokio::test]
async fn a_send_to_an_actor_on_the_stack_is_handled_before_the_outer_send_returns() {
    let (system, journal) = (threaded(INLINE), Journal::default());
    let (a, b) = (spawn(&system, "a", &journal), spawn(&system, "b", &journal));
    let around = |before, to: &ActorRef<Job>, job: Job, after| {
        let (journal, to) = (journal.clone(), to.clone());
        Job::run(move |_| {
            journal.record("", Event::Noted(before));
            to.tell(job.clone()).unwrap();
            journal.record("", Event::Noted(after));
        })
    };
    a.tell(around(1, &b, around(2, &a, Job::Note(5), 3), 4)).unwrap();
    assert_eq!(journal.notes(), [1, 2, 3, 4, 5]);
}

#[tokio::test]
async fn a_long_chain_of_sends_to_itself_does_not_deepen_the_stack() {
    fn count_down(left: u32) -> Job {
        let next = move || if left == 0 { Job::Note(0) } else { count_down(left - 1) };
        Job::run(move |ctx| ctx.myself().tell(next()).unwrap())
    }
    let journal = Journal::default();
    spawn(&threaded(INLINE), "actor", &journal).tell(count_down(50_000)).unwrap();
    assert_eq!(journal.notes(), [0]);
}

#[tokio::test]
async fn a_long_chain_of_actors_does_not_overflow_the_stack() {
    fn relay(chain: Arc<[ActorRef<Job>]>, index: usize) -> Job {
        if index == chain.len() {
            return Job::Note(0);
        }
        Job::run(move |_| chain[index].tell(relay(chain.clone(), index + 1)).unwrap())
    }
    let (system, journal) = (threaded(INLINE), Journal::default());
    let chain: Arc<[_]> = (0..3_000).map(|it| spawn(&system, &it.to_string(), &journal)).collect();
    chain[0].tell(relay(chain.clone(), 1)).unwrap();
    assert_eq!(journal.await_notes(1).await, [0]);
}

#[tokio::test]
async fn a_handler_that_suspends_resumes_on_the_default_executor() {
    let journal = Journal::default();
    let actor = spawn(&threaded(INLINE), "actor", &journal);
    let sender = actor.clone();
    thread::spawn(move || sender.tell(Job::Sleep(ms(50))).unwrap()).join().unwrap();
    assert_eq!(locate(&actor).await.thread.id(), thread::current().id());
    note_all(&actor, [1]);
    assert_eq!(journal.notes(), [1], "it runs inline again");
}

#[tokio::test]
async fn a_handler_that_yields_after_answering_a_blocking_ask_goes_on() {
    let actor = spawn(&threaded(INLINE), "actor", &Journal::default());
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
    thread::spawn(move || asked.blocking_ask(request, PATIENCE).unwrap()).join().unwrap();
    assert_eq!(echo(&actor, 1).await.unwrap(), 1);
}

#[test]
fn a_handler_inside_a_blocking_ask_may_make_another() {
    let system = threaded(INLINE);
    let (outer, inner) =
        (spawn(&system, "outer", &Journal::default()), system.spawn("inner", worker()).unwrap());
    let request = |reply: airside_core::ReplyTo<u32>| {
        Job::run(move |_| {
            reply.clone().send(inner.blocking_ask(|reply| Job::Echo(7, reply), PATIENCE).unwrap());
        })
    };
    assert_eq!(outer.blocking_ask(request, PATIENCE).unwrap(), 7);
}
