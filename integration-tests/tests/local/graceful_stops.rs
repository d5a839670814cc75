//! Stops that wait for an actor's work in progress.

use std::future::pending;
use std::time::Duration;

use airside_core::{
    Actor, ActorRef, ActorSystem, AskError, Context, Failure, KeepAlive, Props, ReplyTo, Router,
    StopReason,
};
use futures_util::future::join_all;
use tokio::time::{Instant, sleep};

use crate::logs;
use crate::systems::*;

const WORK: Duration = ms(500);

enum Message {
    Ask(Way, ReplyTo<u32>),
    Loaded,
    Answer(ReplyTo<u32>),
    Run(fn(&mut Context<Slow>)),
    GetGuard(ReplyTo<KeepAlive>),
    GetChild(ReplyTo<ActorRef<Message>>),
    Nothing,
}

/// Where an ask's `ReplyTo` is while the work goes on.
#[derive(Clone, Copy, Debug)]
enum Way {
    Stash,
    Pipe,
    PipeResult,
    State,
    /// In the state, after the handler has waited.
    StateAfterAwait,
    /// In a timer's message, with a guard in the state.
    Timer,
    /// In another task, beside a pipe that never ends.
    Task,
}

const WAYS: [Way; 7] = [
    Way::Stash,
    Way::Pipe,
    Way::PipeResult,
    Way::State,
    Way::StateAfterAwait,
    Way::Timer,
    Way::Task,
];

#[derive(Default)]
struct Slow {
    is_loaded: bool,
    waiting: Vec<ReplyTo<u32>>,
    guard: Option<KeepAlive>,
}

fn after_work(ctx: &mut Context<Slow>, then: impl FnOnce() -> Message + Send + 'static) {
    ctx.pipe(async {
        sleep(WORK).await;
        then()
    });
}

impl Actor for Slow {
    type Message = Message;

    async fn handle(&mut self, message: Message, ctx: &mut Context<Self>) -> Result<(), Failure> {
        match message {
            Message::Ask(Way::Stash, reply) if self.is_loaded => reply.send(42),
            Message::Ask(Way::Stash, _) => {
                after_work(ctx, || Message::Loaded);
                ctx.stash(message)?;
            }
            Message::Ask(Way::Pipe, reply) => after_work(ctx, || {
                reply.send(42);
                Message::Nothing
            }),
            Message::Ask(Way::PipeResult, reply) => after_work(ctx, || Message::Answer(reply)),
            Message::Ask(way @ (Way::State | Way::StateAfterAwait), reply) => {
                if let Way::StateAfterAwait = way {
                    tokio::task::yield_now().await;
                }
                self.waiting.push(reply);
                after_work(ctx, || Message::Loaded);
            }
            Message::Ask(Way::Timer, reply) => {
                self.guard = Some(ctx.keep_alive());
                ctx.after((), WORK, Message::Answer(reply));
            }
            Message::Ask(Way::Task, reply) => {
                ctx.pipe(pending());
                tokio::spawn(async {
                    sleep(WORK).await;
                    reply.send(42);
                });
            }
            Message::Loaded => {
                self.is_loaded = true;
                self.waiting.drain(..).for_each(|reply| reply.send(42));
                ctx.unstash();
            }
            Message::Answer(reply) => {
                self.guard = None;
                reply.send(42);
            }
            Message::Run(work) => work(ctx),
            Message::GetGuard(reply) => reply.send(ctx.keep_alive()),
            Message::GetChild(reply) => reply.send(ctx.spawn("child", slow())?),
            Message::Nothing => {}
        }
        Ok(())
    }
}

fn slow() -> Props<Slow> {
    Props::default()
}

async fn ask(actor: &ActorRef<Message>, way: Way) -> Result<u32, AskError> {
    actor.ask(|reply| Message::Ask(way, reply), TIMEOUT).await
}

async fn time_shutdown(system: &ActorSystem) -> Duration {
    let began = Instant::now();
    shut_down(system.clone()).await;
    began.elapsed()
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_waits_for_an_ask_wherever_its_reply_is_kept() {
    for way in WAYS {
        for asks_child in [false, true] {
            let system = single_runtime_system("");
            let mut actor = system.spawn("slow", slow()).unwrap();
            if asks_child {
                actor = actor.ask(Message::GetChild, TIMEOUT).await.unwrap();
            }
            let (answer, took) = tokio::join!(biased; ask(&actor, way), time_shutdown(&system));
            assert_eq!(answer.ok(), Some(42), "{way:?}");
            assert!(took <= WORK + ms(50), "{way:?} took {took:?}");
            assert_eq!(system.dead_letter_count(), 0);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_pool_that_shrinks_fails_no_ask() {
    for way in WAYS {
        let system = single_runtime_system("");
        let pool = system.spawn("pool", slow().with_router(Router::round_robin(4))).unwrap();
        let removed = pool.routees().pop().unwrap();
        let asks = join_all((0..4).map(|_| ask(&pool, way)));
        let (answers, size) = tokio::join!(biased; asks, pool.resize(1));
        assert!(answers.iter().all(Result::is_ok), "{way:?}: {answers:?}");
        assert_eq!(size.unwrap(), 1);
        assert_eq!(with_timeout(removed.terminated()).await.reason(), &StopReason::Stopped);
    }
}

#[tokio::test(start_paused = true)]
async fn a_removed_routee_waits_no_longer_than_the_setting() {
    let system = single_runtime_system("airside.actor.routee-stop-grace = 2s");
    let pool = system.spawn("pool", slow().with_router(Router::round_robin(2))).unwrap();
    let removed = pool.routees().pop().unwrap();
    let _guard = removed.ask(Message::GetGuard, TIMEOUT).await.unwrap();
    let began = Instant::now();
    pool.resize(1).await.unwrap();
    assert!(removed.tell(Message::Nothing).is_err());
    with_timeout(removed.terminated()).await;
    assert_eq!(began.elapsed(), ms(2_000));
}

#[tokio::test(start_paused = true)]
async fn an_endless_pipe_delays_nothing_once_every_ask_has_ended() {
    let system = single_runtime_system("");
    let actor = system.spawn("slow", slow()).unwrap();
    actor.tell(Message::Run(|ctx| ctx.pipe(pending()))).unwrap();
    ask(&actor, Way::State).await.unwrap();
    actor.ask(Message::Answer, TIMEOUT).await.unwrap();
    actor.ask(|reply| Message::Ask(Way::Task, reply), ms(1)).await.unwrap_err();
    assert_eq!(time_shutdown(&system).await, Duration::ZERO);
}

#[tokio::test(start_paused = true)]
async fn a_guard_delays_a_shutdown_by_two_fifths_of_its_time_and_others_still_finish() {
    let system = single_runtime_system("");
    let older = system.spawn("older", slow()).unwrap();
    let guarded = system.spawn("guarded-for-good", slow()).unwrap();
    let _guard = guarded.ask(Message::GetGuard, TIMEOUT).await.unwrap();
    let late_ask = async {
        sleep(TIMEOUT * 2 / 5 - ms(100)).await;
        ask(&older, Way::Stash).await
    };
    let (answer, took) = tokio::join!(biased; late_ask, time_shutdown(&system));
    assert_eq!((answer.unwrap(), took), (42, TIMEOUT * 2 / 5 + ms(400)));
    assert_eq!(logs::count(&["WARN", "still busy", "/guarded-for-good"]), 1);
}

#[tokio::test(start_paused = true)]
async fn an_explicit_stop_waits_for_nothing_and_overrides_a_graceful_stop() {
    for is_shutting_down in [false, true] {
        let system = single_runtime_system("");
        let actor = system.spawn("slow", slow()).unwrap();
        let _guard = actor.ask(Message::GetGuard, TIMEOUT).await.unwrap();
        if is_shutting_down {
            tokio::spawn(shut_down(system));
            settle().await;
        }
        let began = Instant::now();
        assert_eq!(actor.stop().await.reason(), &StopReason::Stopped);
        assert_eq!(began.elapsed(), Duration::ZERO);
    }
}

#[tokio::test(start_paused = true)]
async fn a_pending_one_shot_timer_is_a_dead_letter_only_in_a_graceful_stop() {
    let system = single_runtime_system("");
    let [stopped, _] = ["stopped", "loses-its-timer"].map(|name| {
        let actor = system.spawn(name, slow()).unwrap();
        actor.tell(Message::Run(|ctx| ctx.after("once", ms(3_000), Message::Nothing))).unwrap();
        actor.tell(Message::Run(|ctx| ctx.every("often", ms(3_000), || Message::Nothing))).unwrap();
        actor
    });
    stopped.stop().await;
    assert_eq!(system.dead_letter_count(), 0);
    assert_eq!(time_shutdown(&system).await, Duration::ZERO);
    assert_eq!(system.dead_letter_count(), 1);
    assert_eq!(logs::count(&["dead letter", "/loses-its-timer", "ctx.keep_alive()"]), 1);
}
