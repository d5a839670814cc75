//! Message order and delivery reports while actors fail and stop, on every dispatcher.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use airside_core::{
    Actor, ActorSystem, Context, ErrorKind, Failure, Props, ReplyTo, Router, StopReason,
    Supervision,
};
use futures_util::future::join_all;

use crate::event_log::{Event, EventLog};
use crate::systems::*;
use crate::worker::*;

on_every_dispatcher!(
    ask_errors_distinguish_failed_request_from_unhandled_requests,
    asks_racing_with_stop_or_kill_report_delivery_correctly,
    pool_survives_panic_on_every_hundredth_ask,
    panic_in_factory_hook_or_drop_is_contained,
    restarts_keep_message_order_and_do_not_duplicate_children_or_timers,
    stopped_children_release_their_state_and_names,
);

const RESTART_AT_ONCE: Supervision = Supervision::restart().with_backoff(ms(0), ms(0));

async fn ask_errors_distinguish_failed_request_from_unhandled_requests(system: &ActorSystem) {
    let props = worker().with_dispatcher("first").with_supervision(Supervision::stop());
    let actor = system.spawn("actor", props).unwrap();
    let gate = occupy(&actor).await;
    let asks = join_all((0..1_000).map(|_| actor.ask(Job::PanicOn, TIMEOUT)));
    let release = async {
        wait_until(|| actor.depth() == 1_001).await;
        gate.open();
    };
    let (results, ()) = tokio::join!(asks, release);
    let errors = results.into_iter().map(Result::unwrap_err);
    let outcomes: Vec<_> = errors.map(|error| (error.kind(), error.maybe_delivered())).collect();
    assert_eq!(outcomes[0], (ErrorKind::Failed, true));
    assert_eq!(outcomes[1..], [(ErrorKind::Stopped, false); 999]);
    assert_eq!(system.dead_letter_count(), 999);
}

async fn asks_racing_with_stop_or_kill_report_delivery_correctly(system: &ActorSystem) {
    for round in 0..test_size(60, 10_000) {
        let props = worker().with_dispatcher("first");
        let props = if round % 3 == 0 { props.with_capacity(2) } else { props };
        let actor = system.spawn("actor", props).unwrap();
        let handled = Arc::new(AtomicU32::new(0));
        let asker = |index| {
            let actor = actor.clone();
            let handled = handled.clone();
            tokio::spawn(async move {
                for answered in 0.. {
                    if index == 0 && answered == round % 5 {
                        if round % 2 == 0 {
                            actor.stop();
                        } else {
                            actor.kill();
                        }
                    }
                    let handled = handled.clone();
                    let request = |reply: ReplyTo<u32>| {
                        Job::run(move |_| reply.clone().send(handled.fetch_add(1, SeqCst)))
                    };
                    if let Err(error) = actor.ask(request, TIMEOUT).await {
                        assert_eq!(
                            (error.kind(), error.maybe_delivered()),
                            (ErrorKind::Stopped, false)
                        );
                        return answered;
                    }
                    // On the calling-thread dispatcher an ask never suspends, so yield here to let
                    // the other askers run.
                    tokio::task::yield_now().await;
                }
                unreachable!()
            })
        };
        let answered: u32 = join_all((0..8).map(asker)).await.into_iter().map(Result::unwrap).sum();
        with_timeout(actor.terminated()).await;
        assert_eq!(answered, handled.load(SeqCst));
    }
}

async fn pool_survives_panic_on_every_hundredth_ask(system: &ActorSystem) {
    let props = worker().with_dispatcher("first").with_supervision(RESTART_AT_ONCE);
    let pool = system.spawn("pool", props.with_router(Router::round_robin(4))).unwrap();
    let routees = pool.routees();
    let mut threads = HashSet::new();
    for number in 1..=test_size(1_000, 10_000) {
        if number % 100 == 0 {
            let error = pool.ask(Job::PanicOn, TIMEOUT).await.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Failed);
            assert_mentions(error, &["as told"]);
        } else {
            threads.insert(locate(&pool).await.thread.id());
        }
    }
    assert_eq!(pool.routees(), routees);
    assert!(threads.len() <= 4, "no thread died and was replaced");
}

/// An actor that panics at the point of its lifecycle that `panic_at` names.
struct PanickingActor {
    panic_at: &'static str,
    /// How many more times to panic. All instances share this counter.
    panics_left: Arc<AtomicU32>,
}

impl PanickingActor {
    fn panic_if_at(&self, point: &str) {
        if self.panic_at != point {
            return;
        }
        let decremented = self.panics_left.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1));
        if decremented.is_ok() {
            panic!("as told");
        }
    }
}

impl Actor for PanickingActor {
    type Message = Option<ReplyTo<()>>;

    async fn started(&mut self, _: &mut Context<Self>) -> Result<(), Failure> {
        self.panic_if_at("started");
        Ok(())
    }

    async fn handle(&mut self, reply: Self::Message, _: &mut Context<Self>) -> Result<(), Failure> {
        reply.ok_or("no reply to send")?.send(());
        Ok(())
    }

    async fn stopped(&mut self, _: &StopReason) {
        self.panic_if_at("stopped");
    }
}

impl Drop for PanickingActor {
    fn drop(&mut self) {
        self.panic_if_at("drop");
    }
}

async fn panic_in_factory_hook_or_drop_is_contained(system: &ActorSystem) {
    for panic_at in ["factory", "started", "stopped", "drop"] {
        let panics_left = Arc::new(AtomicU32::new(3));
        let shared = panics_left.clone();
        let props = Props::new(move || {
            let instance = PanickingActor { panic_at, panics_left: shared.clone() };
            instance.panic_if_at("factory");
            instance
        });
        let props = props.with_dispatcher("first").with_supervision(RESTART_AT_ONCE);
        let actor = system.spawn("actor", props).unwrap();
        // Each `None` fails the handler, so that the `stopped` hook and `drop` run.
        for _ in 0..2 {
            actor.tell(None).unwrap();
        }
        actor.ask(Some, TIMEOUT).await.unwrap();
        assert_eq!(with_timeout(actor.stop()).await.reason(), &StopReason::Stopped, "{panic_at}");
        assert_eq!(panics_left.load(SeqCst), 0, "{panic_at}");
    }
}

async fn restarts_keep_message_order_and_do_not_duplicate_children_or_timers(system: &ActorSystem) {
    let event_log = EventLog::default();
    let children = EventLog::default();
    let timers = Arc::new(());
    let child = children.worker_stopping_in(ms(2)).with_dispatcher("second");
    let timer = Arc::downgrade(&timers);
    let props = event_log.worker_starting_with(Job::run(move |ctx| {
        for name in ["a", "b"] {
            ctx.spawn(name, child.clone()).unwrap();
        }
        let held = timer.upgrade().unwrap();
        // Each instance uses a different key, so that only the restart can cancel the old timer.
        ctx.every(fastrand::u64(..), ms(1), move || {
            let _held = &held;
            Job::run(|_| {})
        });
    }));
    let props = props.with_dispatcher("first").with_supervision(RESTART_AT_ONCE);
    let actor = system.spawn("actor", props).unwrap();
    for number in 1..=1_000 {
        actor.tell(if number % 100 == 0 { Job::Panic } else { Job::Record(number) }).unwrap();
    }
    echo(&actor, 0).await.unwrap();
    assert_eq!(event_log.numbers(), vec_of((1..=1_000).filter(|number| number % 100 != 0)));
    assert_eq!(event_log.paths_with(&Event::Started).len(), 11);
    assert_eq!(children.paths_with(&Event::Stopped(StopReason::Stopped)).len(), 20);
    assert_eq!(Arc::strong_count(&timers), 2);
}

/// Spawns `left` more children, and keeps up to 100 of them running at a time.
struct ChildSpawner {
    left: u32,
    running: u32,
    /// Each child holds a clone, so the reference count shows whether a child has leaked.
    state: Arc<()>,
    done: Option<ReplyTo<()>>,
}

/// The message type of [`ChildSpawner`].
enum SpawnerMessage {
    /// Spawns this many children, and replies when all of them have stopped.
    Spawn(u32, ReplyTo<()>),
    ChildTerminated(String),
}

/// Stops when its first timer fires, while its second timer is still pending.
struct ShortLivedChild(#[allow(dead_code, reason = "the test reads the reference count")] Arc<()>);

impl Actor for ShortLivedChild {
    type Message = ();

    async fn started(&mut self, ctx: &mut Context<Self>) -> Result<(), Failure> {
        ctx.after("stop", ms(0), ());
        ctx.after("pending", TIMEOUT, ());
        Ok(())
    }

    async fn handle(&mut self, (): (), ctx: &mut Context<Self>) -> Result<(), Failure> {
        ctx.stop();
        Ok(())
    }
}

impl Actor for ChildSpawner {
    type Message = SpawnerMessage;

    async fn handle(
        &mut self,
        message: SpawnerMessage,
        ctx: &mut Context<Self>,
    ) -> Result<(), Failure> {
        match message {
            SpawnerMessage::Spawn(count, done) => {
                self.left = count;
                self.done = Some(done);
            }
            SpawnerMessage::ChildTerminated(name) => {
                assert_eq!(ctx.child::<()>(&name), None);
                self.running -= 1;
            }
        }
        while self.left > 0 && self.running < 100 {
            self.left -= 1;
            self.running += 1;
            let name = self.left.to_string();
            let state = self.state.clone();
            let props =
                Props::new(move || ShortLivedChild(state.clone())).with_dispatcher("second");
            let child = ctx.spawn(&name, props)?;
            ctx.watch(&child, |_| SpawnerMessage::ChildTerminated(name));
        }
        if self.running == 0
            && let Some(done) = self.done.take()
        {
            done.send(());
        }
        Ok(())
    }
}

/// Starts and stops 1,000 children in each of `rounds`, and calls `after_round` after each round.
async fn churn_children(system: &ActorSystem, rounds: u32, mut after_round: impl FnMut()) {
    let state = Arc::new(());
    let weak = Arc::downgrade(&state);
    let make =
        move || ChildSpawner { left: 0, running: 0, state: weak.upgrade().unwrap(), done: None };
    let parent = system.spawn("parent", Props::new(make).with_dispatcher("first")).unwrap();
    for _ in 0..rounds {
        parent.ask(|done| SpawnerMessage::Spawn(1_000, done), TIMEOUT).await.unwrap();
        assert_eq!(Arc::strong_count(&state), 2);
        after_round();
    }
}

async fn stopped_children_release_their_state_and_names(system: &ActorSystem) {
    churn_children(system, test_size(2, 1_000), || {}).await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn memory_does_not_grow_while_children_start_and_stop() {
    if !crate::child_process::is_child_or_rerun(&[]) {
        return;
    }
    let resident_kib = || {
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
        line.trim_end_matches("kB").trim().parse::<u32>().unwrap()
    };
    let mut samples = Vec::new();
    let system = threaded_system("first.type = Dispatcher, second.type = Dispatcher");
    churn_children(&system, test_size(25, 1_000), || samples.push(resident_kib())).await;
    assert!(*samples.last().unwrap() < samples[4] + 1_024, "{samples:?}");
}
