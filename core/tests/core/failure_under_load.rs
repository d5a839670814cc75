//! Accounting and order while actors fail and stop, on any dispatcher.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use airside_core::{
    Actor, ActorSystem, Context, ErrorKind, Failure, Props, ReplyTo, Router, StopReason,
    Supervision,
};
use futures_util::future::join_all;

use crate::journal::{Event, Journal};
use crate::systems::*;
use crate::worker::*;

on_every_dispatcher!(
    queued_asks_tell_the_one_that_failed_from_those_never_started,
    asks_that_race_the_end_of_their_actor_all_end_truthfully,
    a_pool_survives_a_panic_on_every_hundredth_ask,
    a_panic_in_the_factory_a_hook_or_drop_is_contained,
    restarts_keep_the_order_and_double_nothing,
    children_come_and_go_without_a_trace,
);

const QUICKLY: Supervision = Supervision::restart().with_backoff(ms(0), ms(0));

async fn queued_asks_tell_the_one_that_failed_from_those_never_started(system: &ActorSystem) {
    let props = worker().with_dispatcher("first").with_supervision(Supervision::stop());
    let actor = system.spawn("actor", props).unwrap();
    let gate = occupy(&actor).await;
    let asks = join_all((0..1_000).map(|_| actor.ask(Job::PanicOn, PATIENCE)));
    let release = async {
        until(|| actor.depth() == 1_001).await;
        gate.open();
    };
    let errors = tokio::join!(asks, release).0.into_iter().map(Result::unwrap_err);
    let outcomes: Vec<_> = errors.map(|error| (error.kind(), error.maybe_delivered())).collect();
    assert_eq!(outcomes[0], (ErrorKind::Failed, true));
    assert_eq!(outcomes[1..], [(ErrorKind::Stopped, false); 999]);
    assert_eq!(system.dead_letter_count(), 999);
}

async fn asks_that_race_the_end_of_their_actor_all_end_truthfully(system: &ActorSystem) {
    for round in 0..sized(60, 10_000) {
        let props = worker().with_dispatcher("first");
        let props = if round % 3 == 0 { props.with_capacity(2) } else { props };
        let (actor, handled) = (system.spawn("actor", props).unwrap(), Arc::new(AtomicU32::new(0)));
        let asker = |index| {
            let (actor, handled) = (actor.clone(), handled.clone());
            tokio::spawn(async move {
                for answered in 0.. {
                    if index == 0 && answered == round % 5 {
                        drop(if round % 2 == 0 { actor.stop() } else { actor.kill() });
                    }
                    let handled = handled.clone();
                    let request = |reply: ReplyTo<u32>| {
                        Job::run(move |_| reply.clone().send(handled.fetch_add(1, SeqCst)))
                    };
                    if let Err(error) = actor.ask(request, PATIENCE).await {
                        assert_eq!(
                            (error.kind(), error.maybe_delivered()),
                            (ErrorKind::Stopped, false)
                        );
                        return answered;
                    }
                    // An actor on the calling thread answers without making its asker wait.
                    tokio::task::yield_now().await;
                }
                unreachable!()
            })
        };
        let answered: u32 = join_all((0..8).map(asker)).await.into_iter().map(Result::unwrap).sum();
        soon(actor.terminated()).await;
        assert_eq!(answered, handled.load(SeqCst));
    }
}

async fn a_pool_survives_a_panic_on_every_hundredth_ask(system: &ActorSystem) {
    let props = worker().with_dispatcher("first").with_supervision(QUICKLY);
    let pool = system.spawn("pool", props.with_router(Router::round_robin(4))).unwrap();
    let (routees, mut threads) = (pool.routees(), HashSet::new());
    for number in 1..=sized(1_000, 10_000) {
        if number % 100 == 0 {
            let error = pool.ask(Job::PanicOn, PATIENCE).await.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Failed);
            assert_mentions(error, &["as told"]);
        } else {
            threads.insert(locate(&pool).await.thread.id());
        }
    }
    assert_eq!(pool.routees(), routees);
    assert!(threads.len() <= 4, "no thread died and was replaced");
}

/// Panics at one point of each instance's life, until `fuse` has burnt down.
struct Bomb {
    at: &'static str,
    fuse: Arc<AtomicU32>,
}

impl Bomb {
    fn pass(&self, point: &str) {
        let burn = || self.fuse.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1)).is_ok();
        assert!(self.at != point || !burn(), "as told");
    }
}

impl Actor for Bomb {
    type Message = Option<ReplyTo<()>>;

    async fn started(&mut self, _: &mut Context<Self>) -> Result<(), Failure> {
        self.pass("started");
        Ok(())
    }

    async fn handle(&mut self, reply: Self::Message, _: &mut Context<Self>) -> Result<(), Failure> {
        reply.ok_or("no reply to send")?.send(());
        Ok(())
    }

    async fn stopped(&mut self, _: &StopReason) {
        self.pass("stopped");
    }
}

impl Drop for Bomb {
    fn drop(&mut self) {
        self.pass("drop");
    }
}

async fn a_panic_in_the_factory_a_hook_or_drop_is_contained(system: &ActorSystem) {
    for at in ["factory", "started", "stopped", "drop"] {
        let fuse = Arc::new(AtomicU32::new(3));
        let shared = fuse.clone();
        let props = Props::new(move || {
            let bomb = Bomb { at, fuse: shared.clone() };
            bomb.pass("factory");
            bomb
        });
        let props = props.with_dispatcher("first").with_supervision(QUICKLY);
        let actor = system.spawn("bomb", props).unwrap();
        (0..2).for_each(|_| actor.tell(None).unwrap());
        actor.ask(Some, PATIENCE).await.unwrap();
        assert_eq!(soon(actor.stop()).await.reason(), &StopReason::Stopped, "{at}");
        assert_eq!(fuse.load(SeqCst), 0, "{at}");
    }
}

async fn restarts_keep_the_order_and_double_nothing(system: &ActorSystem) {
    let (journal, children, timers) = (Journal::default(), Journal::default(), Arc::new(()));
    let child = children.worker_stopping_in(ms(2)).with_dispatcher("second");
    let timer = Arc::downgrade(&timers);
    let props = journal.worker_starting_with(Job::run(move |ctx| {
        for name in ["a", "b"] {
            ctx.spawn(name, child.clone()).unwrap();
        }
        let held = timer.upgrade().unwrap();
        // Each instance has a key of its own, so that only the restart can end the old timer.
        ctx.every(fastrand::u64(..), ms(1), move || {
            let _held = &held;
            Job::run(|_| {})
        });
    }));
    let props = props.with_dispatcher("first").with_supervision(QUICKLY);
    let actor = system.spawn("actor", props).unwrap();
    for number in 1..=1_000 {
        actor.tell(if number % 100 == 0 { Job::Panic } else { Job::Note(number) }).unwrap();
    }
    echo(&actor, 0).await.unwrap();
    assert_eq!(journal.notes(), range((1..=1_000).filter(|number| number % 100 != 0)));
    assert_eq!(journal.paths_with(&Event::Started).len(), 11);
    assert_eq!(children.paths_with(&Event::Stopped(StopReason::Stopped)).len(), 20);
    assert_eq!(Arc::strong_count(&timers), 2);
}

/// Has up to a hundred children at a time, each of which stops when its timer fires.
struct Breeder {
    left: u32,
    living: u32,
    state: Arc<()>,
    done: Option<ReplyTo<()>>,
}

enum Breed {
    Children(u32, ReplyTo<()>),
    Ended(String),
}

struct Mayfly(#[allow(dead_code, reason = "counted by its owner")] Arc<()>);

impl Actor for Mayfly {
    type Message = ();

    async fn started(&mut self, ctx: &mut Context<Self>) -> Result<(), Failure> {
        ctx.after("die", ms(0), ());
        ctx.after("outlive", PATIENCE, ());
        Ok(())
    }

    async fn handle(&mut self, (): (), ctx: &mut Context<Self>) -> Result<(), Failure> {
        ctx.stop();
        Ok(())
    }
}

impl Actor for Breeder {
    type Message = Breed;

    async fn handle(&mut self, message: Breed, ctx: &mut Context<Self>) -> Result<(), Failure> {
        match message {
            Breed::Children(count, done) => (self.left, self.done) = (count, Some(done)),
            Breed::Ended(name) => {
                assert_eq!(ctx.child::<()>(&name), None);
                self.living -= 1;
            }
        }
        while self.left > 0 && self.living < 100 {
            (self.left, self.living) = (self.left - 1, self.living + 1);
            let (name, state) = (self.left.to_string(), self.state.clone());
            let props = Props::new(move || Mayfly(state.clone())).with_dispatcher("second");
            let child = ctx.spawn(&name, props)?;
            ctx.watch(&child, |_| Breed::Ended(name));
        }
        self.done.take_if(|_| self.living == 0).into_iter().for_each(|done| done.send(()));
        Ok(())
    }
}

/// Breeds `rounds` thousands of children, and calls `between` after each thousand.
async fn breed(system: &ActorSystem, rounds: u32, mut between: impl FnMut()) {
    let state = Arc::new(());
    let weak = Arc::downgrade(&state);
    let make = move || Breeder { left: 0, living: 0, state: weak.upgrade().unwrap(), done: None };
    let parent = system.spawn("parent", Props::new(make).with_dispatcher("first")).unwrap();
    for _ in 0..rounds {
        parent.ask(|done| Breed::Children(1_000, done), PATIENCE).await.unwrap();
        assert_eq!(Arc::strong_count(&state), 2);
        between();
    }
}

async fn children_come_and_go_without_a_trace(system: &ActorSystem) {
    breed(system, sized(2, 1_000), || {}).await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn memory_stays_flat_while_children_come_and_go() {
    if !crate::child_process::entered(&[]) {
        return;
    }
    let resident_kib = || {
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
        line.trim_end_matches("kB").trim().parse::<u32>().unwrap()
    };
    let mut samples = Vec::new();
    let system = threaded("first.type = Dispatcher, second.type = Dispatcher");
    breed(&system, sized(25, 1_000), || samples.push(resident_kib())).await;
    assert!(*samples.last().unwrap() < samples[4] + 1_024, "{samples:?}");
}
