//! Timers, pipes and the stash.

use std::sync::Arc;

use airside_core::{
    Actor, ActorRef, ActorSystem, Context, ErrorKind, Failure, Props, ReplyTo, Supervision,
};
use tokio::time::{Instant, sleep};

use crate::journal::{Event, Journal};
use crate::systems::*;
use crate::worker::*;

fn spawn(job: Job) -> (ActorRef<Job>, Journal) {
    let journal = Journal::default();
    let actor = folded("").spawn("actor", journal.worker()).unwrap();
    actor.tell(job).unwrap();
    (actor, journal)
}

#[tokio::test(start_paused = true)]
async fn a_timer_replaces_the_one_with_its_key_and_no_other() {
    let began = Instant::now();
    let (_, journal) = spawn(Job::run(|ctx| {
        ctx.after("a", ms(10), Job::Note(0));
        ctx.after("a", ms(300), Job::Note(3));
        ctx.after(1_u8, ms(100), Job::Note(1));
        ctx.after(1_u16, ms(200), Job::Note(2));
        ctx.after("never", std::time::Duration::MAX, Job::Note(9));
    }));
    assert_eq!(journal.await_notes(3).await, [1, 2, 3]);
    assert_eq!(began.elapsed(), ms(300));
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_timer_is_silent_even_if_it_was_overdue() {
    let (_, journal) = spawn(Job::Run(Arc::new(|ctx| {
        Box::pin(async move {
            ctx.every("tick", ms(10), || Job::Note(0));
            sleep(ms(100)).await;
            ctx.myself().tell(Job::Note(ctx.cancel_timer("tick").into()))?;
            ctx.myself().tell(Job::Note(ctx.cancel_timer("tick").into()))?;
            Ok(())
        })
    })));
    sleep(PATIENCE).await;
    assert_eq!(journal.notes(), [1, 0]);
}

#[tokio::test(start_paused = true)]
async fn ticks_that_an_actor_is_too_busy_for_are_skipped() {
    let (actor, journal) = spawn(Job::run(|ctx| ctx.every((), ms(100), || Job::Note(0))));
    actor.tell(Job::Sleep(ms(1_050))).unwrap();
    sleep(ms(1_060)).await;
    assert_eq!(journal.notes().len(), 1);
    sleep(ms(450)).await;
    assert_eq!(journal.notes().len(), 6);
}

#[tokio::test(start_paused = true)]
async fn a_timer_that_is_always_due_neither_starves_the_mailbox_nor_prevents_a_stop() {
    for config in ["mine.type = Dispatcher", "mine.type = BalancingDispatcher"] {
        let props = worker().with_dispatcher("mine");
        let actor = folded(config).spawn("actor", props).unwrap();
        actor.tell(Job::run(|ctx| ctx.every((), ms(10), || Job::Sleep(ms(50))))).unwrap();
        sleep(ms(200)).await;
        assert_eq!(echo(&actor, 1).await.unwrap(), 1);
        soon(actor.stop()).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_pipe_runs_beside_the_handlers_and_may_ask_its_own_actor() {
    let (actor, journal) = spawn(Job::run(|ctx| {
        let myself = ctx.myself();
        ctx.pipe(async move {
            sleep(ms(100)).await;
            Job::Note(echo(&myself, 2).await.unwrap())
        });
    }));
    note_all(&actor, [1]);
    assert_eq!(journal.await_notes(2).await, [1, 2]);
}

#[tokio::test(start_paused = true)]
async fn a_panic_in_a_pipe_is_the_actors_failure() {
    let actor = folded("").spawn("actor", worker().with_supervision(Supervision::stop())).unwrap();
    actor.tell(Job::run(|ctx| ctx.pipe(async { panic!("burst pipe") }))).unwrap();
    assert_mentions(soon(actor.terminated()).await.reason(), &["burst pipe"]);
}

#[tokio::test(start_paused = true)]
async fn timers_pipes_and_watches_end_with_the_instance() {
    let (other, held) = (folded("").spawn("other", worker()).unwrap(), Arc::new(()));
    let (watched, weak) = (other.clone(), Arc::downgrade(&held));
    let (actor, journal) = spawn(Job::run(move |ctx| {
        ctx.after((), ms(100), Job::Note(1));
        ctx.watch(&watched, |_| Job::Note(2));
        let held = held.clone();
        ctx.pipe(async move {
            sleep(ms(100)).await;
            drop(held);
            Job::Note(3)
        });
    }));
    actor.tell(Job::Panic).unwrap();
    settle().await;
    assert_eq!(weak.strong_count(), 0);
    other.stop();
    sleep(PATIENCE).await;
    assert_eq!((journal.notes(), echo(&actor, 1).await.unwrap()), (vec![], 1));
}

async fn timers_and_pipes_work(system: &ActorSystem) {
    let journal = Journal::default();
    let pipe = Job::run(|ctx| {
        ctx.pipe(async {
            sleep(ms(1)).await;
            Job::Note(1)
        });
    });
    let props =
        journal.worker_starting_with(Job::run(move |ctx| ctx.after((), ms(1), pipe.clone())));
    system.spawn("actor", props.with_dispatcher("first")).unwrap();
    assert_eq!(journal.await_notes(1).await, [1]);
}

on_every_dispatcher!(timers_and_pipes_work);

enum Visit {
    Guest(u32),
    Caller(ReplyTo<()>),
    Open,
    Collapse,
}

/// Stashes visitors until it is open. Every instance but the first is open from the start.
struct Shop(bool, Journal);

impl Actor for Shop {
    type Message = Visit;

    async fn handle(&mut self, visit: Visit, ctx: &mut Context<Self>) -> Result<(), Failure> {
        match visit {
            Visit::Open => {
                self.0 = true;
                ctx.unstash();
            }
            Visit::Collapse => return Err("collapsed".into()),
            Visit::Guest(number) if self.0 => self.1.record("served", Event::Noted(number)),
            Visit::Caller(reply) if self.0 => reply.send(()),
            early => {
                if let Err(Visit::Guest(number)) = ctx.stash(early).map_err(|it| it.into_message())
                {
                    self.1.record("turned away", Event::Noted(number));
                }
            }
        }
        Ok(())
    }
}

fn shop(system: &ActorSystem) -> (ActorRef<Visit>, Journal) {
    let (journal, is_open) = (Journal::default(), std::sync::Mutex::new(false));
    let record = journal.clone();
    let make = move || Shop(std::mem::replace(&mut is_open.lock().unwrap(), true), record.clone());
    (system.spawn("shop", Props::new(make)).unwrap(), journal)
}

#[tokio::test(start_paused = true)]
async fn the_stash_goes_before_the_mailbox_after_an_unstash_or_a_restart() {
    for trigger in [Visit::Open, Visit::Collapse] {
        let (shop, journal) = shop(&folded(""));
        for visit in [Visit::Guest(1), Visit::Guest(2), trigger, Visit::Guest(3)] {
            shop.tell(visit).unwrap();
        }
        soon(shop.stop()).await;
        assert_eq!(journal.notes(), [1, 2, 3]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_full_stash_hands_the_message_back() {
    let (shop, journal) = shop(&folded("airside.actor.default-mailbox.stash-capacity = 2"));
    (1..=3).for_each(|number| shop.tell(Visit::Guest(number)).unwrap());
    settle().await;
    assert_eq!(journal.events_of("turned away"), [Event::Noted(3)]);
}

#[tokio::test(start_paused = true)]
async fn what_is_stashed_when_the_actor_stops_is_dead_letters() {
    let system = folded("");
    let (shop, _) = shop(&system);
    let (asked, _) =
        tokio::join!(biased; shop.ask(Visit::Caller, PATIENCE), async { shop.stop().await });
    let error = asked.unwrap_err();
    assert_eq!((error.kind(), error.maybe_delivered()), (ErrorKind::Stopped, true));
    assert_eq!(system.dead_letter_count(), 1);
}
