//! No lost wake-up, deadlock or starvation, on any dispatcher.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::sync::mpsc;

use airside_core::{Actor, ActorRef, ActorSystem, Context, Failure, Props, Router};
use futures_util::future::join_all;
use tokio::time::Instant;

use crate::gate::Gate;
use crate::journal::{Event, Journal};
use crate::systems::*;
use crate::worker::*;

on_every_dispatcher!(
    many_threads_are_served_one_message_at_a_time_and_each_in_its_order,
    a_lone_message_always_wakes_its_actor,
    many_askers_share_a_mailbox_of_one,
    senders_that_wait_for_a_slow_start_hold_nobody_up,
    two_actors_that_flood_each_other_can_be_stopped,
);
on_every_dispatcher!(a_full_mailbox_starves_neither_a_timer_nor_a_neighbour, threads = 1);

/// Passes on each message, with whether it had started and was alone at the time.
struct Witness<M> {
    has_started: bool,
    inside: Arc<AtomicBool>,
    seen: mpsc::Sender<(M, bool)>,
}

impl<M: Send + 'static> Witness<M> {
    fn props() -> (Props<Self>, mpsc::Receiver<(M, bool)>) {
        let ((seen, received), inside) = (mpsc::channel(), Arc::new(AtomicBool::new(false)));
        let make = move || Self { has_started: false, inside: inside.clone(), seen: seen.clone() };
        (Props::new(make).with_dispatcher("first"), received)
    }
}

impl<M: Send + 'static> Actor for Witness<M> {
    type Message = M;

    async fn started(&mut self, _: &mut Context<Self>) -> Result<(), Failure> {
        tokio::task::yield_now().await;
        self.has_started = true;
        Ok(())
    }

    async fn handle(&mut self, message: M, _: &mut Context<Self>) -> Result<(), Failure> {
        let was_alone = !self.inside.swap(true, SeqCst);
        if fastrand::u8(..16) == 0 {
            tokio::task::yield_now().await;
        }
        self.inside.store(false, SeqCst);
        self.seen.send((message, was_alone && self.has_started)).map_err(|_| "unheard".into())
    }
}

fn mailboxes<A: Actor>(props: Props<A>) -> [Props<A>; 4] {
    let ranked = props.clone().with_priority(|_| 0);
    [props.clone(), props.with_capacity(1), ranked.clone(), ranked.with_capacity(1)]
}

async fn many_threads_are_served_one_message_at_a_time_and_each_in_its_order(system: &ActorSystem) {
    let (props, seen) = Witness::props();
    for props in mailboxes(props) {
        let actor = system.spawn("actor", props).unwrap();
        std::thread::scope(|scope| {
            for sender in 0..10 {
                let actor = &actor;
                scope.spawn(move || {
                    (0..20).for_each(|it| actor.blocking_send((sender, it)).unwrap())
                });
            }
        });
        soon(actor.stop()).await;
        let mut next = [0; 10];
        for ((sender, number), is_proper) in seen.try_iter() {
            assert_eq!((number, is_proper), (next[sender], true));
            next[sender] += 1;
        }
        assert_eq!(next, [20; 10]);
    }
}

async fn a_lone_message_always_wakes_its_actor(system: &ActorSystem) {
    let (props, seen) = Witness::props();
    for props in mailboxes(props) {
        let actor = system.spawn("actor", props).unwrap();
        for number in 0..sized(1_000, 1_000_000) {
            actor.tell(number).unwrap();
            assert_eq!(seen.recv_timeout(PATIENCE), Ok((number, true)));
            (0..fastrand::u32(..100)).for_each(|_| std::hint::spin_loop());
        }
        soon(actor.stop()).await;
    }
}

async fn many_askers_share_a_mailbox_of_one(system: &ActorSystem) {
    let target = system.spawn("echo", worker().with_dispatcher("first").with_capacity(1)).unwrap();
    let (journal, rounds) = (Journal::default(), sized(5, 100));
    let record = journal.clone();
    let job = Job::awaiting(move || {
        let (target, record) = (target.clone(), record.clone());
        async move {
            for number in 0..rounds {
                record.record("", Event::Noted(echo(&target, number).await?));
            }
            Ok(())
        }
    });
    let askers = worker().with_dispatcher("second").with_router(Router::round_robin(160));
    system.spawn("askers", askers).unwrap().broadcast(job).unwrap();
    assert_eq!(journal.await_notes(160 * rounds as usize).await.len(), 160 * rounds as usize);
}

async fn senders_that_wait_for_a_slow_start_hold_nobody_up(system: &ActorSystem) {
    let (journal, gate, sending) = (Journal::default(), Gate::default(), Gate::default());
    let slow = journal.worker_starting_with(Job::Wait(gate.clone())).with_capacity(1);
    let slow = system.spawn("slow", slow.with_dispatcher("first")).unwrap();
    let (senders, arrived) = (worker().with_dispatcher("second"), sending.clone());
    sending.open();
    let job = Job::awaiting(move || {
        let (slow, arrived) = (slow.clone(), arrived.clone());
        async move {
            arrived.wait().await;
            Ok(slow.send(Job::Note(0)).await?)
        }
    });
    let pool = system.spawn("senders", senders.clone().with_router(Router::round_robin(8)));
    pool.unwrap().broadcast(job).unwrap();
    sending.reached_by(8).await;
    assert_eq!(echo(&system.spawn("other", senders).unwrap(), 1).await.unwrap(), 1);
    gate.open();
    assert_eq!(journal.await_notes(8).await.len(), 8);
}

async fn two_actors_that_flood_each_other_can_be_stopped(system: &ActorSystem) {
    let spawn = |name| system.spawn(name, worker().with_dispatcher(name).with_capacity(1)).unwrap();
    let (a, b, gate) = (spawn("first"), spawn("second"), Gate::default());
    for (from, to) in [(&a, b.clone()), (&b, a.clone())] {
        let gate = gate.clone();
        let flood = Job::awaiting(move || {
            let (to, gate) = (to.clone(), gate.clone());
            async move {
                gate.wait().await;
                while to.send(Job::Note(0)).await.is_ok() {}
                Ok(())
            }
        });
        from.tell(flood).unwrap();
    }
    gate.reached_by(2).await;
    gate.open();
    until(|| a.depth() == 2 && b.depth() == 2).await;
    // Well within the push timeout, which would free them too.
    let both = join_all([a.stop().into_future(), b.stop().into_future()]);
    tokio::time::timeout(ms(8_000), both).await.unwrap();
}

/// Keeps the mailbox as full as it is: each copy of this job sends the next.
fn refill(handled: Arc<AtomicU32>) -> Job {
    Job::run(move |ctx| {
        handled.fetch_add(1, SeqCst);
        drop(ctx.myself().tell(refill(handled.clone())));
    })
}

async fn a_full_mailbox_starves_neither_a_timer_nor_a_neighbour(system: &ActorSystem) {
    let (period, ticks) = (ms(sized(10, 100).into()), sized(10, 100));
    let (journal, handled, began) = (Journal::default(), Arc::default(), Instant::now());
    let props = journal.worker().with_dispatcher("first").with_capacity(100);
    let actor: ActorRef<Job> = system.spawn("flooded", props).unwrap();
    let gate = occupy(&actor).await;
    actor.tell(Job::run(move |ctx| ctx.every((), period, || Job::Note(0)))).unwrap();
    (1..100).for_each(|_| actor.tell(refill(Arc::clone(&handled))).unwrap());
    gate.open();
    let neighbour = Props::new(|| Neighbour).with_dispatcher("first");
    // A balancing dispatcher has room for no other type.
    let neighbour = system.spawn("neighbour", neighbour).ok();
    for tick in 1..=ticks {
        journal.await_notes(tick as usize).await;
        if let Some(neighbour) = &neighbour {
            neighbour.ask(|reply| reply, PATIENCE).await.unwrap();
        }
    }
    soon(actor.stop()).await;
    let periods = began.elapsed().div_duration_f64(period);
    assert!(journal.notes().len() as f64 <= periods, "no tick comes early or twice");
    assert!(handled.load(SeqCst) >= 99);
    if is_full_size() {
        assert!(f64::from(ticks) >= 0.9 * periods, "{ticks} ticks in {periods} periods");
    }
}

struct Neighbour;

impl Actor for Neighbour {
    type Message = airside_core::ReplyTo<()>;

    async fn handle(&mut self, reply: Self::Message, _: &mut Context<Self>) -> Result<(), Failure> {
        reply.send(());
        Ok(())
    }
}
