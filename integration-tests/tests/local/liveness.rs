//! Checks that no dispatcher loses a wake-up, deadlocks or starves an actor.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::sync::mpsc;

use airside_core::{Actor, ActorRef, ActorSystem, Context, Failure, Props, Router};
use futures_util::future::join_all;
use tokio::time::Instant;

use crate::event_log::{Event, EventLog};
use crate::gate::Gate;
use crate::systems::*;
use crate::worker::*;

on_every_dispatcher!(
    concurrent_sends_are_handled_one_at_a_time_in_per_sender_order,
    single_message_always_wakes_idle_actor,
    many_askers_make_progress_with_mailbox_capacity_one,
    senders_waiting_for_slow_starting_actor_do_not_block_other_actors,
    two_actors_that_flood_each_other_can_be_stopped,
);
on_every_dispatcher!(full_mailbox_does_not_starve_timers_or_other_actors, threads = 1);

/// Forwards each message to the test, with a flag that is true if the `started` hook had finished
/// and no other handler of this actor was running.
struct ExclusionChecker<M> {
    has_started: bool,
    in_handler: Arc<AtomicBool>,
    seen: mpsc::Sender<(M, bool)>,
}

impl<M: Send + 'static> ExclusionChecker<M> {
    fn props() -> (Props<Self>, mpsc::Receiver<(M, bool)>) {
        let (seen, received) = mpsc::channel();
        let in_handler = Arc::new(AtomicBool::new(false));
        let make =
            move || Self { has_started: false, in_handler: in_handler.clone(), seen: seen.clone() };
        (Props::new(make).with_dispatcher("first"), received)
    }
}

impl<M: Send + 'static> Actor for ExclusionChecker<M> {
    type Message = M;

    async fn started(&mut self, _: &mut Context<Self>) -> Result<(), Failure> {
        tokio::task::yield_now().await;
        self.has_started = true;
        Ok(())
    }

    async fn handle(&mut self, message: M, _: &mut Context<Self>) -> Result<(), Failure> {
        let was_alone = !self.in_handler.swap(true, SeqCst);
        if fastrand::u8(..16) == 0 {
            tokio::task::yield_now().await;
        }
        self.in_handler.store(false, SeqCst);
        self.seen
            .send((message, was_alone && self.has_started))
            .map_err(|_| "the test stopped listening".into())
    }
}

/// Returns `props` with each built-in mailbox: FIFO or priority, and unbounded or bounded.
fn with_each_mailbox<A: Actor>(props: Props<A>) -> [Props<A>; 4] {
    let ranked = props.clone().with_priority(|_| 0);
    [props.clone(), props.with_capacity(1), ranked.clone(), ranked.with_capacity(1)]
}

async fn concurrent_sends_are_handled_one_at_a_time_in_per_sender_order(system: &ActorSystem) {
    let (props, seen) = ExclusionChecker::props();
    for props in with_each_mailbox(props) {
        let actor = system.spawn("actor", props).unwrap();
        std::thread::scope(|scope| {
            for sender in 0..10 {
                let actor = &actor;
                scope.spawn(move || {
                    for number in 0..20 {
                        actor.blocking_send((sender, number)).unwrap();
                    }
                });
            }
        });
        with_timeout(actor.stop()).await;
        let mut next = [0; 10];
        for ((sender, number), was_started_and_alone) in seen.try_iter() {
            assert_eq!((number, was_started_and_alone), (next[sender], true));
            next[sender] += 1;
        }
        assert_eq!(next, [20; 10]);
    }
}

async fn single_message_always_wakes_idle_actor(system: &ActorSystem) {
    let (props, seen) = ExclusionChecker::props();
    for props in with_each_mailbox(props) {
        let actor = system.spawn("actor", props).unwrap();
        for number in 0..test_size(1_000, 1_000_000) {
            actor.tell(number).unwrap();
            assert_eq!(seen.recv_timeout(TIMEOUT), Ok((number, true)));
            // Vary the delay, so that the next tell races with different steps of going idle.
            for _ in 0..fastrand::u32(..100) {
                std::hint::spin_loop();
            }
        }
        with_timeout(actor.stop()).await;
    }
}

async fn many_askers_make_progress_with_mailbox_capacity_one(system: &ActorSystem) {
    let target = system.spawn("echo", worker().with_dispatcher("first").with_capacity(1)).unwrap();
    let event_log = EventLog::default();
    let rounds = test_size(5, 100);
    let shared_log = event_log.clone();
    let job = Job::awaiting(move || {
        let target = target.clone();
        let shared_log = shared_log.clone();
        async move {
            for number in 0..rounds {
                shared_log.record("", Event::Recorded(echo(&target, number).await?));
            }
            Ok(())
        }
    });
    let askers = worker().with_dispatcher("second").with_router(Router::round_robin(160));
    system.spawn("askers", askers).unwrap().broadcast(job).unwrap();
    assert_eq!(
        event_log.wait_for_numbers(160 * rounds as usize).await.len(),
        160 * rounds as usize
    );
}

async fn senders_waiting_for_slow_starting_actor_do_not_block_other_actors(system: &ActorSystem) {
    let event_log = EventLog::default();
    let gate = Gate::default();
    let sending = Gate::default();
    let slow = event_log.worker_starting_with(Job::Wait(gate.clone())).with_capacity(1);
    let slow = system.spawn("slow", slow.with_dispatcher("first")).unwrap();
    let senders = worker().with_dispatcher("second");
    let arrived = sending.clone();
    sending.open();
    let job = Job::awaiting(move || {
        let slow = slow.clone();
        let arrived = arrived.clone();
        async move {
            arrived.wait().await;
            Ok(slow.send(Job::Record(0)).await?)
        }
    });
    let pool = system.spawn("senders", senders.clone().with_router(Router::round_robin(8)));
    pool.unwrap().broadcast(job).unwrap();
    sending.wait_for_arrivals(8).await;
    assert_eq!(echo(&system.spawn("other", senders).unwrap(), 1).await.unwrap(), 1);
    gate.open();
    assert_eq!(event_log.wait_for_numbers(8).await.len(), 8);
}

async fn two_actors_that_flood_each_other_can_be_stopped(system: &ActorSystem) {
    let spawn = |name| system.spawn(name, worker().with_dispatcher(name).with_capacity(1)).unwrap();
    let a = spawn("first");
    let b = spawn("second");
    let gate = Gate::default();
    for (from, to) in [(&a, b.clone()), (&b, a.clone())] {
        let gate = gate.clone();
        let flood = Job::awaiting(move || {
            let to = to.clone();
            let gate = gate.clone();
            async move {
                gate.wait().await;
                while to.send(Job::Record(0)).await.is_ok() {}
                Ok(())
            }
        });
        from.tell(flood).unwrap();
    }
    gate.wait_for_arrivals(2).await;
    gate.open();
    wait_until(|| a.depth() == 2 && b.depth() == 2).await;
    // The limit is below the push timeout of 10 seconds, which would also unblock both actors.
    let both = join_all([a.stop().into_future(), b.stop().into_future()]);
    tokio::time::timeout(ms(8_000), both).await.unwrap();
}

/// Builds a job that sends a copy of itself, so that the mailbox never gets emptier.
fn refill(handled: Arc<AtomicU32>) -> Job {
    Job::run(move |ctx| {
        handled.fetch_add(1, SeqCst);
        drop(ctx.myself().tell(refill(handled.clone())));
    })
}

async fn full_mailbox_does_not_starve_timers_or_other_actors(system: &ActorSystem) {
    let period = ms(test_size(10, 100).into());
    let ticks = test_size(10, 100);
    let event_log = EventLog::default();
    let handled = Arc::default();
    let start_time = Instant::now();
    let props = event_log.worker().with_dispatcher("first").with_capacity(100);
    let actor: ActorRef<Job> = system.spawn("flooded", props).unwrap();
    let gate = occupy(&actor).await;
    actor.tell(Job::run(move |ctx| ctx.every((), period, || Job::Record(0)))).unwrap();
    for _ in 1..100 {
        actor.tell(refill(Arc::clone(&handled))).unwrap();
    }
    gate.open();
    let neighbour = Props::new(|| Neighbour).with_dispatcher("first");
    // This spawn fails on a balancing dispatcher, which accepts only one actor type.
    let neighbour = system.spawn("neighbour", neighbour).ok();
    for tick in 1..=ticks {
        event_log.wait_for_numbers(tick as usize).await;
        if let Some(neighbour) = &neighbour {
            neighbour.ask(|reply| reply, TIMEOUT).await.unwrap();
        }
    }
    with_timeout(actor.stop()).await;
    let periods = start_time.elapsed().div_duration_f64(period);
    assert!(event_log.numbers().len() as f64 <= periods, "no tick comes early or twice");
    assert!(handled.load(SeqCst) >= 99);
    if is_full_size() {
        assert!(f64::from(ticks) >= 0.9 * periods, "{ticks} ticks in {periods} periods");
    }
}

/// An actor that shares a dispatcher with the flooded actor, and answers every ask.
struct Neighbour;

impl Actor for Neighbour {
    type Message = airside_core::ReplyTo<()>;

    async fn handle(&mut self, reply: Self::Message, _: &mut Context<Self>) -> Result<(), Failure> {
        reply.send(());
        Ok(())
    }
}
