//! The lifecycle of an actor: names, children, stopping and watching.

use std::sync::Arc;

use airside_core::{
    Actor, ActorSystem, Context, ErrorKind, Failure, Props, SpawnErrorKind, StopReason, Supervision,
};

use crate::event_log::{Event, EventLog};
use crate::gate::Gate;
use crate::systems::*;
use crate::worker::*;

#[tokio::test(start_paused = true)]
async fn name_must_be_valid_and_unique_among_running_actors() {
    let system = single_runtime_system("");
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
    with_timeout(first.stop()).await;
    assert_ne!(system.spawn("名字", worker()).unwrap(), first);
    assert_eq!(first.tell(Job::Record(0)).unwrap_err().kind(), ErrorKind::Stopped);
}

/// An actor that holds a lock for as long as it exists, and waits at `gate` when it starts.
struct LockHolder {
    _locked: tokio::sync::OwnedMutexGuard<()>,
    event_log: EventLog,
    gate: Gate,
}

impl Actor for LockHolder {
    type Message = u32;

    async fn started(&mut self, _: &mut Context<Self>) -> Result<(), Failure> {
        self.gate.wait().await;
        Ok(())
    }

    async fn handle(&mut self, number: u32, _: &mut Context<Self>) -> Result<(), Failure> {
        self.event_log.record("", Event::Recorded(number));
        Ok(())
    }
}

async fn stopped_actor_has_released_its_state_and_name(system: &ActorSystem) {
    // This is not a file lock, because the child process of another test could inherit that.
    let lock = Arc::new(tokio::sync::Mutex::new(()));
    for round in 0..40 {
        let event_log = EventLog::default();
        let gate = Gate::default();
        let props = Props::new({
            let lock = lock.clone();
            let event_log = event_log.clone();
            let gate = gate.clone();
            move || LockHolder {
                _locked: lock.clone().try_lock_owned().unwrap(),
                event_log: event_log.clone(),
                gate: gate.clone(),
            }
        });
        let props = props.with_dispatcher("first").with_supervision(Supervision::stop());
        let actor = system.spawn("holder", props).unwrap();
        let dead_letters_before = system.dead_letter_count();
        gate.wait_for_arrivals(1).await;
        for number in 0..100 {
            actor.tell(number).unwrap();
        }
        let is_killed = round % 2 == 1;
        let stopping = if is_killed { actor.kill() } else { actor.stop() };
        gate.open();
        with_timeout(stopping).await;
        assert_eq!(Arc::strong_count(&lock), 1, "the state and the factory are dropped");
        let expected = if is_killed { (vec![], 100) } else { (vec_of(0..100), 0) };
        assert_eq!(
            (event_log.numbers(), system.dead_letter_count() - dead_letters_before),
            expected
        );
    }
}

on_every_dispatcher!(stopped_actor_has_released_its_state_and_name);

#[tokio::test(start_paused = true)]
async fn kill_cancels_handler_but_runs_stopped_hook() {
    let event_log = EventLog::default();
    let actor =
        single_runtime_system("").spawn("actor", event_log.worker_stopping_in(ms(50))).unwrap();
    occupy(&actor).await;
    actor.stop();
    assert_eq!(with_timeout(actor.kill()).await.reason(), &StopReason::Killed);
    let expected = [Event::Started, Event::Stopped(StopReason::Killed), Event::Dropped];
    assert_eq!(event_log.events_of("/actor"), expected);
}

#[tokio::test(start_paused = true)]
async fn children_stop_before_parent_with_same_reason() {
    for reason in [StopReason::Stopped, StopReason::Killed] {
        let system = single_runtime_system("");
        let event_log = EventLog::default();
        let slow = event_log.worker_stopping_in(ms(100));
        let child = event_log.worker_starting_with(Job::run(move |ctx| {
            ctx.spawn("grandchild", slow.clone()).unwrap();
        }));
        let parent = event_log.worker_starting_with(Job::run(move |ctx| {
            assert_eq!(Some(ctx.spawn("child", child.clone()).unwrap()), ctx.child("child"));
        }));
        let parent = system.spawn("parent", parent).unwrap();
        settle().await;
        with_timeout(if reason == StopReason::Killed { parent.kill() } else { parent.stop() })
            .await;
        let order = ["/parent/child/grandchild", "/parent/child", "/parent"];
        assert_eq!(event_log.paths_with(&Event::Stopped(reason)), order);
        assert_eq!(system.lookup::<Job>("/parent/child"), None);
    }
}

/// Builds a job that watches `actor`, and records `number` when that actor terminates.
fn watch_job(actor: &airside_core::ActorRef<Job>, number: u32) -> Job {
    let actor = actor.clone();
    Job::run(move |ctx| ctx.watch(&actor, move |_| Job::Record(number)))
}

#[tokio::test(start_paused = true)]
async fn terminated_follows_last_message_and_ignores_capacity() {
    let system = single_runtime_system("");
    let event_log = EventLog::default();
    let watcher = system.spawn("watcher", event_log.worker().with_capacity(3)).unwrap();
    let watched = system.spawn("watched", worker()).unwrap();
    watcher.tell(watch_job(&watched, 99)).unwrap();
    let gate = occupy(&watcher).await;
    let listener = watcher.clone();
    watched.tell(Job::run(move |_| tell_numbers(&listener, 0..3))).unwrap();
    with_timeout(watched.stop()).await;
    gate.open();
    settle().await;
    assert_eq!(event_log.numbers(), [0, 1, 2, 99]);
    watcher.tell(watch_job(&watched, 100)).unwrap();
    settle().await;
    assert_eq!(
        event_log.numbers(),
        [0, 1, 2, 99, 100],
        "watching a stopped actor delivers Terminated at once"
    );
}

#[tokio::test(start_paused = true)]
async fn pending_terminated_is_cancelled_by_unwatch_or_new_watch() {
    let system = single_runtime_system("");
    let ended = system.spawn("ended", worker()).unwrap();
    with_timeout(ended.stop()).await;
    let target = ended.clone();
    let unwatch = Job::run(move |ctx| ctx.unwatch(&target));
    for (second, expected) in [(unwatch, vec![0]), (watch_job(&ended, 2), vec![0, 2])] {
        let event_log = EventLog::default();
        let watcher = system.spawn("watcher", event_log.worker()).unwrap();
        for job in [watch_job(&ended, 1), second, Job::Record(0)] {
            watcher.tell(job).unwrap();
        }
        settle().await;
        assert_eq!(event_log.numbers(), expected);
        with_timeout(watcher.stop()).await;
    }
}

#[test]
fn actor_is_dropped_when_its_runtime_is_dropped() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let event_log = EventLog::default();
    let actor = runtime.block_on(async {
        let actor = threaded_system("").spawn("actor", event_log.worker()).unwrap();
        occupy(&actor).await;
        actor
    });
    drop(runtime);
    assert_eq!(event_log.events_of("/actor"), [Event::Started, Event::Dropped]);
    assert_eq!(actor.blocking_ask(Job::Locate, TIMEOUT).unwrap_err().kind(), ErrorKind::Stopped);
}
