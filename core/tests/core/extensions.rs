//! A user's own mailbox, executor, dispatcher, routing rule and hooks.

use std::any::Any;
use std::sync::{Arc, mpsc};

use airside_core::{
    ActorInfo, ActorSystem, Config, Dispatcher, ErrorKind, Executor, Extensions, Failure, Mailbox,
    Pick, Routees, Router, Rule, SpawnErrorKind, StopReason, Strategy, Ticket, Turn, TurnHooks,
};

use crate::journal::{Event, Journal};
use crate::systems::*;
use crate::worker::*;

fn start(config: &str, extensions: Extensions) -> ActorSystem {
    try_start(Config::parse(config).unwrap(), extensions).unwrap()
}

/// Newest first, except that the note `favourite` goes before all.
struct Stack {
    favourite: Option<u32>,
    tickets: Vec<(bool, Ticket)>,
}

impl Mailbox for Stack {
    fn push(&mut self, ticket: Ticket, message: &dyn Any) {
        let is_favourite =
            matches!(message.downcast_ref(), Some(Job::Note(it)) if Some(*it) == self.favourite);
        self.tickets.push((is_favourite, ticket));
        self.tickets.sort_by_key(|(is_favourite, _)| *is_favourite);
    }

    fn pop(&mut self) -> Option<Ticket> {
        self.tickets.pop().map(|(_, ticket)| ticket)
    }
}

fn with_stack() -> Extensions {
    let make = |config: &Config| Ok(Stack { favourite: config.get("favourite")?, tickets: vec![] });
    Extensions::new().mailbox("stack", make)
}

#[tokio::test]
async fn a_mailbox_orders_messages_while_the_system_bounds_them() {
    let settings = "{ mailbox-type = stack, mailbox-capacity = 4, stack.favourite = 2 }";
    let table = [
        (format!("box {settings}"), "box"),
        (format!("airside.actor.default-mailbox {settings}, box {{}}"), "box"),
        (format!("airside.actor.default-mailbox {settings}"), "stack"),
    ];
    for (config, name) in table {
        let (system, journal) = (start(&config, with_stack()), Journal::default());
        let actor = system.spawn("actor", journal.worker().with_mailbox(name)).unwrap();
        note_all(&actor, 1..=4);
        assert_eq!(actor.tell(Job::Note(5)).unwrap_err().kind(), ErrorKind::Full);
        assert_eq!(journal.await_notes(4).await, [2, 4, 3, 1], "{config}");
    }
}

#[tokio::test]
async fn a_factory_that_fails_fails_the_spawn() {
    let system = start("box { mailbox-type = stack, stack.favourite = blue }", with_stack());
    let error = system.spawn("actor", worker().with_mailbox("box")).unwrap_err();
    assert_eq!(error.kind(), SpawnErrorKind::Config);
    assert_mentions(error, &["favourite", "blue"]);
}

struct Forgetful;

impl Mailbox for Forgetful {
    fn push(&mut self, _: Ticket, _: &dyn Any) {}

    fn pop(&mut self) -> Option<Ticket> {
        None
    }
}

#[tokio::test]
async fn a_mailbox_that_loses_tickets_loses_no_messages() {
    let system = start("", Extensions::new().mailbox("forgetful", |_| Ok(Forgetful)));
    let journal = Journal::default();
    note_all(&system.spawn("actor", journal.worker().with_mailbox("forgetful")).unwrap(), 0..5);
    finish(system).await;
    assert_eq!(journal.shares(), [5]);
}

/// One thread, with the name that the config gives it.
struct Lane(mpsc::Sender<Turn>, Journal);

impl Lane {
    fn start(name: String, journal: &Journal) -> Result<Self, Failure> {
        let (turns, waiting) = mpsc::channel();
        std::thread::Builder::new().name(name).spawn(|| waiting.into_iter().for_each(Turn::run))?;
        Ok(Self(turns, journal.clone()))
    }
}

impl Executor for Lane {
    fn execute(&self, turn: Turn) {
        self.0.send(turn).unwrap();
    }

    fn shutdown(&self) {
        self.1.record("lane", Event::Dropped);
    }
}

#[tokio::test]
async fn an_executor_runs_the_turns_with_timers_and_hears_of_the_shutdown() {
    let journal = Journal::default();
    let record = journal.clone();
    let make = move |it: &Config| Lane::start(it.get("name")?.ok_or("no name")?, &record);
    let system = start(
        "airside.actor.default-dispatcher { executor = lane, lane.name = slow-lane }
         fast { lane.name = fast-lane }
         heir { throughput = 1 }",
        Extensions::new().executor("lane", make),
    );
    for (name, thread) in [("fast", "fast-lane"), ("heir", "slow-lane")] {
        let actor = system.spawn(name, worker().with_dispatcher(name)).unwrap();
        actor.tell(Job::Sleep(ms(1))).unwrap();
        assert_eq!(locate(&actor).await.thread.name(), Some(thread));
    }
    finish(system).await;
    assert_eq!(journal.events_of("lane").len(), 2);
}

struct Shredder;

impl Executor for Shredder {
    fn execute(&self, _: Turn) {}
}

#[tokio::test]
async fn an_executor_that_drops_a_turn_aborts_the_actor() {
    let system = start("mine.executor = bin", Extensions::new().executor("bin", |_| Ok(Shredder)));
    let actor = system.spawn("actor", worker().with_dispatcher("mine")).unwrap();
    assert_eq!(soon(actor.terminated()).await.reason(), &StopReason::Killed);
    finish(system).await;
}

/// Gives actors whose path has a prefix a lane of their own.
struct Vip(String);

impl Dispatcher for Vip {
    fn attach(&self, actor: &ActorInfo<'_>) -> Arc<dyn Executor> {
        assert_mentions(actor.actor_type(), &["Worker"]);
        if actor.path().starts_with(&self.0) {
            return Arc::new(Lane::start(actor.path().into(), &Journal::default()).unwrap());
        }
        actor.configured_executor()
    }
}

#[tokio::test]
async fn a_dispatcher_chooses_an_executor_for_each_actor() {
    for executor in [fork_join(1), thread_pool(1)] {
        let make = |config: &Config| Ok(Vip(config.get("prefix")?.unwrap_or_default()));
        let config =
            format!("mine {{ type = vip, vip.prefix = /vip, throughput = 2, {executor} }}");
        let system = start(&config, Extensions::new().dispatcher("vip", make));
        for (name, thread) in [("vip-1", "/vip-1"), ("commoner", "mine")] {
            let actor = system.spawn(name, worker().with_dispatcher("mine")).unwrap();
            note_all(&actor, 0..20);
            assert_eq!(locate(&actor).await.thread.name(), Some(thread));
        }
        finish(system).await;
    }
}

/// Sends a note to the routee with its number; 100 is for all, and other jobs are for nobody.
struct ByNumber;

impl Rule for ByNumber {
    fn pick(&self, routees: &Routees<'_>, message: &dyn Any) -> Pick {
        assert_eq!((routees.len(), routees.path(1), routees.node(1)), (3, "/pool/2", None));
        match message.downcast_ref() {
            Some(Job::Note(100)) => Pick::All,
            Some(Job::Note(number)) => Pick::One(*number as usize),
            _ => Pick::None,
        }
    }
}

#[tokio::test]
async fn a_rule_picks_one_all_or_none() {
    let system = start(
        "airside.actor.deployment./pool { router = by-number-pool, nr-of-instances = 3 }",
        Extensions::new().rule("by-number", |_| Ok(ByNumber)),
    );
    let journal = Journal::default();
    let props = journal.worker().cloneable().with_router(Router::from_config());
    let pool = system.spawn("pool", props).unwrap();
    note_all(&pool, [2, 2, 1, 100]);
    for job in [Job::Note(3), Job::Panic] {
        assert_eq!(pool.tell(job).unwrap_err().kind(), ErrorKind::Unroutable);
    }
    finish(system).await;
    assert_eq!(journal.shares(), [1, 2, 3]);
}

/// Picks the same routee for everything.
struct Always(usize);

impl Rule for Always {
    fn pick(&self, _: &Routees<'_>, _: &dyn Any) -> Pick {
        Pick::One(self.0)
    }
}

#[tokio::test]
async fn a_rule_is_made_from_its_block_and_its_failure_fails_the_spawn() {
    let make = |config: &Config| Ok(Always(config.get("index")?.ok_or("it needs an index")?));
    let system = start(
        "airside.actor.deployment {
            /pool { router = always, nr-of-instances = 3, always.index = 2 }
            /bare { router = always }
        }",
        Extensions::new().rule("always", make),
    );
    let journal = Journal::default();
    let props = journal.worker().with_router(Router::from_config());
    note_all(&system.spawn("pool", props.clone()).unwrap(), 0..5);

    let coded = props.clone().with_router(Router::pool(Strategy::Custom("always".into()), 1));
    for (name, props) in [("bare", props), ("coded", coded)] {
        let error = system.spawn(name, props).unwrap_err().to_string();
        assert!(error.contains("the rule \"always\" failed: it needs an index"), "{error}");
    }
    finish(system).await;
    assert_eq!(journal.shares(), [5]);
}

struct Brackets(Journal);

impl TurnHooks for Brackets {
    fn before_turn(&self) {
        self.0.record("hook", Event::Noted(100));
        panic!("as told");
    }

    fn after_turn(&self) {
        self.0.record("hook", Event::Noted(200));
    }
}

#[tokio::test]
async fn hooks_run_around_each_turn_and_a_pinned_turn_ignores_throughput() {
    let table = [
        ("Dispatcher", vec![100, 1, 2, 200, 100, 3, 200]),
        ("PinnedDispatcher", vec![100, 1, 2, 3, 200]),
    ];
    for (sort, expected) in table {
        let (journal, pool) = (Journal::default(), thread_pool(1));
        let config = format!(
            "mine {{ type = {sort}, {pool}, throughput = 2, thread-pool-executor.hooks = log }}"
        );
        let system = start(&config, Extensions::new().hooks("log", Brackets(journal.clone())));
        let props = journal.worker_starting_with(Job::run(|ctx| note_all(&ctx.myself(), 1..=3)));
        system.spawn("actor", props.with_dispatcher("mine")).unwrap();
        assert_eq!(journal.await_notes(expected.len()).await, expected);
        finish(system).await;
    }
}

#[tokio::test]
async fn a_name_that_is_not_registered_is_answered_with_those_that_are() {
    let config = Config::parse("box.mailbox-type = stak").unwrap();
    assert_mentions(try_start(config, with_stack()).unwrap_err(), &["stak", "\"stack\""]);
}
