//! Names, children, stopping and watching.

use std::sync::Arc;

use airside_core::{
    Actor, ActorSystem, Context, ErrorKind, Failure, Props, SpawnErrorKind, StopReason, Supervision,
};

use crate::gate::Gate;
use crate::journal::{Event, Journal};
use crate::systems::*;
use crate::worker::*;

#[tokio::test(start_paused = true)]
async fn a_name_is_valid_and_unique_among_the_living() {
    let system = folded("");
    for name in ["", "a/b", &"x".repeat(256)] {
        assert_eq!(system.spawn(name, worker()).unwrap_err().kind(), SpawnErrorKind::InvalidName);
    }
    let first = system.spawn("名字", worker()).unwrap();
    assert_eq!(system.spawn("名字", worker()).unwrap_err().kind(), SpawnErrorKind::NameTaken);
    assert_eq!(system.lookup("/名字"), Some(first.clone()));
    assert_eq!(system.lookup::<u8>("/名字"), None);
    for path in ["", "/", "名字", "/名字/", "//名字"] {
        assert_eq!(system.lookup::<Job>(path), None);
    }
    soon(first.stop()).await;
    assert_ne!(system.spawn("名字", worker()).unwrap(), first);
    assert_eq!(first.tell(Job::Note(0)).unwrap_err().kind(), ErrorKind::Stopped);
}

struct LockHolder {
    _locked: tokio::sync::OwnedMutexGuard<()>,
    journal: Journal,
    gate: Gate,
}

impl Actor for LockHolder {
    type Message = u32;

    async fn started(&mut self, _: &mut Context<Self>) -> Result<(), Failure> {
        self.gate.wait().await;
        Ok(())
    }

    async fn handle(&mut self, number: u32, _: &mut Context<Self>) -> Result<(), Failure> {
        self.journal.record("", Event::Noted(number));
        Ok(())
    }
}

async fn once_stopped_an_actor_has_let_go_of_its_state_and_name(system: &ActorSystem) {
    // A lock within the process: a child process of another test could inherit a file's.
    let lock = Arc::new(tokio::sync::Mutex::new(()));
    for round in 0..40 {
        let (journal, gate) = (Journal::default(), Gate::default());
        let parts = (lock.clone(), journal.clone(), gate.clone());
        let props = Props::new(move || {
            let (lock, journal, gate) = parts.clone();
            LockHolder { _locked: lock.try_lock_owned().unwrap(), journal, gate }
        });
        let props = props.with_dispatcher("first").with_supervision(Supervision::stop());
        let (actor, lost) = (system.spawn("holder", props).unwrap(), system.dead_letter_count());
        gate.reached_by(1).await;
        (0..100).for_each(|number| actor.tell(number).unwrap());
        let is_killed = round % 2 == 1;
        let stopping = if is_killed { actor.kill() } else { actor.stop() };
        gate.open();
        soon(stopping).await;
        assert_eq!(Arc::strong_count(&lock), 1, "the state and the factory are dropped");
        let expected = if is_killed { (vec![], 100) } else { (range(0..100), 0) };
        assert_eq!((journal.notes(), system.dead_letter_count() - lost), expected);
    }
}

on_every_dispatcher!(once_stopped_an_actor_has_let_go_of_its_state_and_name);

#[tokio::test(start_paused = true)]
async fn a_kill_cancels_the_handler_but_runs_the_hook() {
    let journal = Journal::default();
    let actor = folded("").spawn("actor", journal.worker_stopping_in(ms(50))).unwrap();
    occupy(&actor).await;
    actor.stop();
    assert_eq!(soon(actor.kill()).await.reason(), &StopReason::Killed);
    let expected = [Event::Started, Event::Stopped(StopReason::Killed), Event::Dropped];
    assert_eq!(journal.events_of("/actor"), expected);
}

#[tokio::test(start_paused = true)]
async fn children_end_before_their_parent_and_in_the_same_way() {
    for reason in [StopReason::Stopped, StopReason::Killed] {
        let (system, journal) = (folded(""), Journal::default());
        let slow = journal.worker_stopping_in(ms(100));
        let child = journal.worker_starting_with(Job::run(move |ctx| {
            ctx.spawn("grandchild", slow.clone()).unwrap();
        }));
        let parent = journal.worker_starting_with(Job::run(move |ctx| {
            assert_eq!(Some(ctx.spawn("child", child.clone()).unwrap()), ctx.child("child"));
        }));
        let parent = system.spawn("parent", parent).unwrap();
        settle().await;
        soon(if reason == StopReason::Killed { parent.kill() } else { parent.stop() }).await;
        let order = ["/parent/child/grandchild", "/parent/child", "/parent"];
        assert_eq!(journal.paths_with(&Event::Stopped(reason)), order);
        assert_eq!(system.lookup::<Job>("/parent/child"), None);
    }
}

fn watching(actor: &airside_core::ActorRef<Job>, note: u32) -> Job {
    let actor = actor.clone();
    Job::run(move |ctx| ctx.watch(&actor, move |_| Job::Note(note)))
}

#[tokio::test(start_paused = true)]
async fn a_notice_comes_once_after_the_last_words_and_needs_no_room() {
    let (system, journal) = (folded(""), Journal::default());
    let watcher = system.spawn("watcher", journal.worker().with_capacity(3)).unwrap();
    let watched = system.spawn("watched", worker()).unwrap();
    watcher.tell(watching(&watched, 99)).unwrap();
    let (gate, listener) = (occupy(&watcher).await, watcher.clone());
    watched.tell(Job::run(move |_| note_all(&listener, 0..3))).unwrap();
    soon(watched.stop()).await;
    gate.open();
    settle().await;
    assert_eq!(journal.notes(), [0, 1, 2, 99]);
    watcher.tell(watching(&watched, 100)).unwrap();
    settle().await;
    assert_eq!(journal.notes(), [0, 1, 2, 99, 100], "an actor that has ended is noticed at once");
}

#[tokio::test(start_paused = true)]
async fn a_notice_that_is_on_its_way_is_withdrawn_by_unwatch_or_a_new_watch() {
    let system = folded("");
    let ended = system.spawn("ended", worker()).unwrap();
    soon(ended.stop()).await;
    let target = ended.clone();
    let unwatch = Job::run(move |ctx| ctx.unwatch(&target));
    for (second, expected) in [(unwatch, vec![0]), (watching(&ended, 2), vec![0, 2])] {
        let journal = Journal::default();
        let watcher = system.spawn("watcher", journal.worker()).unwrap();
        for job in [watching(&ended, 1), second, Job::Note(0)] {
            watcher.tell(job).unwrap();
        }
        settle().await;
        assert_eq!(journal.notes(), expected);
        soon(watcher.stop()).await;
    }
}

#[test]
fn an_actor_ends_with_the_runtime_that_it_ran_on() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let journal = Journal::default();
    let actor = runtime.block_on(async {
        let actor = threaded("").spawn("actor", journal.worker()).unwrap();
        occupy(&actor).await;
        actor
    });
    drop(runtime);
    assert_eq!(journal.events_of("/actor"), [Event::Started, Event::Dropped]);
    assert_eq!(actor.blocking_ask(Job::Locate, PATIENCE).unwrap_err().kind(), ErrorKind::Stopped);
}
