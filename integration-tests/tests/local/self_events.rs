//! Timers, pipes and the stash: the messages that an actor delivers to itself.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use airside_core::{
    Actor, ActorRef, ActorSystem, Context, ErrorKind, Failure, Props, ReplyTo, Supervision,
};
use tokio::time::{Instant, sleep};

use crate::event_log::{Event, EventLog};
use crate::systems::*;
use crate::worker::*;

fn spawn_and_tell(job: Job) -> (ActorRef<Job>, EventLog) {
    let event_log = EventLog::default();
    let actor = single_runtime_system("").spawn("actor", event_log.worker()).unwrap();
    actor.tell(job).unwrap();
    (actor, event_log)
}

#[tokio::test(start_paused = true)]
async fn timer_replaces_only_timer_with_same_key() {
    let start_time = Instant::now();
    let (_, event_log) = spawn_and_tell(Job::run(|ctx| {
        ctx.after("a", ms(10), Job::Record(0));
        ctx.after("a", ms(300), Job::Record(3));
        ctx.after(1_u8, ms(100), Job::Record(1));
        ctx.after(1_u16, ms(200), Job::Record(2));
        ctx.after("never", std::time::Duration::MAX, Job::Record(9));
    }));
    assert_eq!(event_log.wait_for_numbers(3).await, [1, 2, 3]);
    assert_eq!(start_time.elapsed(), ms(300));
}

#[tokio::test(start_paused = true)]
async fn cancelled_timer_does_not_fire_even_if_overdue() {
    let (_, event_log) = spawn_and_tell(Job::Run(Arc::new(|ctx| {
        Box::pin(async move {
            ctx.every("tick", ms(10), || Job::Record(0));
            sleep(ms(100)).await;
            ctx.myself().tell(Job::Record(ctx.cancel_timer("tick").into()))?;
            ctx.myself().tell(Job::Record(ctx.cancel_timer("tick").into()))?;
            Ok(())
        })
    })));
    sleep(TIMEOUT).await;
    assert_eq!(event_log.numbers(), [1, 0]);
}

#[tokio::test(start_paused = true)]
async fn ticks_missed_by_busy_actor_are_skipped() {
    let (actor, event_log) =
        spawn_and_tell(Job::run(|ctx| ctx.every((), ms(100), || Job::Record(0))));
    actor.tell(Job::Sleep(ms(1_050))).unwrap();
    sleep(ms(1_060)).await;
    assert_eq!(event_log.numbers().len(), 1);
    sleep(ms(450)).await;
    assert_eq!(event_log.numbers().len(), 6);
}

#[tokio::test(start_paused = true)]
async fn always_due_timer_does_not_starve_mailbox_or_prevent_stop() {
    for config in ["mine.type = Dispatcher", "mine.type = BalancingDispatcher"] {
        let props = worker().with_dispatcher("mine");
        let actor = single_runtime_system(config).spawn("actor", props).unwrap();
        actor.tell(Job::run(|ctx| ctx.every((), ms(10), || Job::Sleep(ms(50))))).unwrap();
        sleep(ms(200)).await;
        assert_eq!(echo(&actor, 1).await.unwrap(), 1);
        with_timeout(actor.stop()).await;
    }
}

#[tokio::test(start_paused = true)]
async fn pipe_runs_concurrently_with_handlers_and_can_ask_its_own_actor() {
    let (actor, event_log) = spawn_and_tell(Job::run(|ctx| {
        let myself = ctx.myself();
        ctx.pipe(async move {
            sleep(ms(100)).await;
            Job::Record(echo(&myself, 2).await.unwrap())
        });
    }));
    tell_numbers(&actor, [1]);
    assert_eq!(event_log.wait_for_numbers(2).await, [1, 2]);
}

#[tokio::test(start_paused = true)]
async fn panic_in_pipe_fails_the_actor() {
    let actor = single_runtime_system("")
        .spawn("actor", worker().with_supervision(Supervision::stop()))
        .unwrap();
    actor.tell(Job::run(|ctx| ctx.pipe(async { panic!("burst pipe") }))).unwrap();
    assert_mentions(with_timeout(actor.terminated()).await.reason(), &["burst pipe"]);
}

#[tokio::test(start_paused = true)]
async fn restart_cancels_timers_pipes_and_watches() {
    let other = single_runtime_system("").spawn("other", worker()).unwrap();
    let held = Arc::new(());
    let watched = other.clone();
    let weak = Arc::downgrade(&held);
    let (actor, event_log) = spawn_and_tell(Job::run(move |ctx| {
        ctx.after((), ms(100), Job::Record(1));
        ctx.watch(&watched, |_| Job::Record(2));
        let held = held.clone();
        ctx.pipe(async move {
            sleep(ms(100)).await;
            drop(held);
            Job::Record(3)
        });
    }));
    actor.tell(Job::Panic).unwrap();
    settle().await;
    assert_eq!(weak.strong_count(), 0);
    other.stop();
    sleep(TIMEOUT).await;
    assert_eq!((event_log.numbers(), echo(&actor, 1).await.unwrap()), (vec![], 1));
}

async fn timers_and_pipes_deliver_their_messages(system: &ActorSystem) {
    let event_log = EventLog::default();
    let pipe = Job::run(|ctx| {
        ctx.pipe(async {
            sleep(ms(1)).await;
            Job::Record(1)
        });
    });
    let props =
        event_log.worker_starting_with(Job::run(move |ctx| ctx.after((), ms(1), pipe.clone())));
    system.spawn("actor", props.with_dispatcher("first")).unwrap();
    assert_eq!(event_log.wait_for_numbers(1).await, [1]);
}

on_every_dispatcher!(timers_and_pipes_deliver_their_messages);

/// The message type of [`StashingActor`].
enum StashMessage {
    Number(u32),
    Ask(ReplyTo<()>),
    Unstash,
    Fail,
}

/// Stashes `Number` and `Ask` messages until it receives `Unstash`.
struct StashingActor {
    is_ready: bool,
    event_log: EventLog,
}

impl Actor for StashingActor {
    type Message = StashMessage;

    async fn handle(
        &mut self,
        message: StashMessage,
        ctx: &mut Context<Self>,
    ) -> Result<(), Failure> {
        match message {
            StashMessage::Unstash => {
                self.is_ready = true;
                ctx.unstash();
            }
            StashMessage::Fail => return Err("told to fail".into()),
            StashMessage::Number(number) if self.is_ready => {
                self.event_log.record("handled", Event::Recorded(number))
            }
            StashMessage::Ask(reply) if self.is_ready => reply.send(()),
            early => {
                if let Err(full) = ctx.stash(early)
                    && let StashMessage::Number(number) = full.into_message()
                {
                    self.event_log.record("rejected", Event::Recorded(number));
                }
            }
        }
        Ok(())
    }
}

/// Spawns a [`StashingActor`]. Only its first instance stashes: after a restart it is ready.
fn spawn_stashing(system: &ActorSystem) -> (ActorRef<StashMessage>, EventLog) {
    let event_log = EventLog::default();
    let shared_log = event_log.clone();
    let has_started_before = AtomicBool::new(false);
    let make = move || StashingActor {
        is_ready: has_started_before.swap(true, SeqCst),
        event_log: shared_log.clone(),
    };
    (system.spawn("actor", Props::new(make)).unwrap(), event_log)
}

#[tokio::test(start_paused = true)]
async fn stashed_messages_precede_mailbox_after_unstash_or_restart() {
    for trigger in [StashMessage::Unstash, StashMessage::Fail] {
        let (actor, event_log) = spawn_stashing(&single_runtime_system(""));
        for message in
            [StashMessage::Number(1), StashMessage::Number(2), trigger, StashMessage::Number(3)]
        {
            actor.tell(message).unwrap();
        }
        with_timeout(actor.stop()).await;
        assert_eq!(event_log.numbers(), [1, 2, 3]);
    }
}

#[tokio::test(start_paused = true)]
async fn full_stash_returns_the_message() {
    let (actor, event_log) =
        spawn_stashing(&single_runtime_system("airside.actor.default-mailbox.stash-capacity = 2"));
    for number in 1..=3 {
        actor.tell(StashMessage::Number(number)).unwrap();
    }
    settle().await;
    assert_eq!(event_log.events_of("rejected"), [Event::Recorded(3)]);
}

#[tokio::test(start_paused = true)]
async fn stashed_messages_become_dead_letters_on_stop() {
    let system = single_runtime_system("");
    let (actor, _) = spawn_stashing(&system);
    let (asked, _) =
        tokio::join!(biased; actor.ask(StashMessage::Ask, TIMEOUT), async { actor.stop().await });
    let error = asked.unwrap_err();
    assert_eq!((error.kind(), error.maybe_delivered()), (ErrorKind::Stopped, true));
    assert_eq!(system.dead_letter_count(), 1);
}
