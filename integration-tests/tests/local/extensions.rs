//! Custom mailboxes, executors, dispatchers, routing rules and turn hooks.

use std::any::Any;
use std::sync::{Arc, mpsc};

use airside_core::{
    ActorInfo, ActorSystem, Config, Dispatcher, ErrorKind, Executor, Extensions, Failure, Mailbox,
    Pick, Routees, Router, Rule, SpawnErrorKind, StopReason, Strategy, Ticket, Turn, TurnHooks,
};

use crate::event_log::{Event, EventLog};
use crate::systems::*;
use crate::worker::*;

fn start(config: &str, extensions: Extensions) -> ActorSystem {
    try_start(Config::parse(config).unwrap(), extensions).unwrap()
}

/// A last-in, first-out mailbox, except that the job that records `favourite` always goes first.
struct StackMailbox {
    favourite: Option<u32>,
    /// Each ticket, and whether its message is the favourite.
    tickets: Vec<(bool, Ticket)>,
}

impl Mailbox for StackMailbox {
    fn push(&mut self, ticket: Ticket, message: &dyn Any) {
        let is_favourite = match message.downcast_ref() {
            Some(Job::Record(number)) => Some(*number) == self.favourite,
            _ => false,
        };
        self.tickets.push((is_favourite, ticket));
        self.tickets.sort_by_key(|(is_favourite, _)| *is_favourite);
    }

    fn pop(&mut self) -> Option<Ticket> {
        self.tickets.pop().map(|(_, ticket)| ticket)
    }
}

fn with_stack_mailbox() -> Extensions {
    let make =
        |config: &Config| Ok(StackMailbox { favourite: config.get("favourite")?, tickets: vec![] });
    Extensions::new().mailbox("stack", make)
}

#[tokio::test]
async fn custom_mailbox_orders_messages_and_system_enforces_capacity() {
    let settings = "{ mailbox-type = stack, mailbox-capacity = 4, stack.favourite = 2 }";
    let table = [
        (format!("box {settings}"), "box"),
        (format!("airside.actor.default-mailbox {settings}, box {{}}"), "box"),
        (format!("airside.actor.default-mailbox {settings}"), "stack"),
    ];
    for (config, name) in table {
        let system = start(&config, with_stack_mailbox());
        let event_log = EventLog::default();
        let actor = system.spawn("actor", event_log.worker().with_mailbox(name)).unwrap();
        tell_numbers(&actor, 1..=4);
        assert_eq!(actor.tell(Job::Record(5)).unwrap_err().kind(), ErrorKind::Full);
        assert_eq!(event_log.wait_for_numbers(4).await, [2, 4, 3, 1], "{config}");
    }
}

#[tokio::test]
async fn mailbox_factory_error_fails_spawn() {
    let system =
        start("box { mailbox-type = stack, stack.favourite = blue }", with_stack_mailbox());
    let error = system.spawn("actor", worker().with_mailbox("box")).unwrap_err();
    assert_eq!(error.kind(), SpawnErrorKind::Config);
    assert_mentions(error, &["favourite", "blue"]);
}

/// A faulty mailbox that drops every ticket.
struct LossyMailbox;

impl Mailbox for LossyMailbox {
    fn push(&mut self, _: Ticket, _: &dyn Any) {}

    fn pop(&mut self) -> Option<Ticket> {
        None
    }
}

#[tokio::test]
async fn no_message_is_lost_if_custom_mailbox_drops_tickets() {
    let system = start("", Extensions::new().mailbox("forgetful", |_| Ok(LossyMailbox)));
    let event_log = EventLog::default();
    tell_numbers(
        &system.spawn("actor", event_log.worker().with_mailbox("forgetful")).unwrap(),
        0..5,
    );
    shut_down(system).await;
    assert_eq!(event_log.counts_per_actor(), [5]);
}

/// An executor with one named thread. It records its shutdown in the event log.
struct ThreadExecutor {
    turns: mpsc::Sender<Turn>,
    event_log: EventLog,
}

impl ThreadExecutor {
    fn start(name: String, event_log: &EventLog) -> Result<Self, Failure> {
        let (turns, waiting) = mpsc::channel::<Turn>();
        std::thread::Builder::new().name(name).spawn(|| {
            for turn in waiting {
                turn.run();
            }
        })?;
        Ok(Self { turns, event_log: event_log.clone() })
    }
}

impl Executor for ThreadExecutor {
    fn execute(&self, turn: Turn) {
        self.turns.send(turn).unwrap();
    }

    fn shutdown(&self) {
        self.event_log.record("lane", Event::Dropped);
    }
}

#[tokio::test]
async fn custom_executor_runs_turns_supports_timers_and_is_shut_down() {
    let event_log = EventLog::default();
    let shared_log = event_log.clone();
    let make = move |config: &Config| {
        ThreadExecutor::start(config.get("name")?.ok_or("no name")?, &shared_log)
    };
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
    shut_down(system).await;
    assert_eq!(event_log.events_of("lane").len(), 2);
}

/// A faulty executor that drops every turn without running it.
struct DroppingExecutor;

impl Executor for DroppingExecutor {
    fn execute(&self, _: Turn) {}
}

#[tokio::test]
async fn actor_is_aborted_if_executor_drops_its_turn() {
    let system =
        start("mine.executor = bin", Extensions::new().executor("bin", |_| Ok(DroppingExecutor)));
    let actor = system.spawn("actor", worker().with_dispatcher("mine")).unwrap();
    assert_eq!(with_timeout(actor.terminated()).await.reason(), &StopReason::Killed);
    shut_down(system).await;
}

/// Gives an actor its own thread if its path starts with this prefix.
struct PrefixDispatcher(String);

impl Dispatcher for PrefixDispatcher {
    fn attach(&self, actor: &ActorInfo<'_>) -> Arc<dyn Executor> {
        assert_mentions(actor.actor_type(), &["Worker"]);
        if actor.path().starts_with(&self.0) {
            return Arc::new(
                ThreadExecutor::start(actor.path().into(), &EventLog::default()).unwrap(),
            );
        }
        actor.configured_executor()
    }
}

#[tokio::test]
async fn custom_dispatcher_chooses_executor_for_each_actor() {
    for executor in [fork_join(1), thread_pool(1)] {
        let make =
            |config: &Config| Ok(PrefixDispatcher(config.get("prefix")?.unwrap_or_default()));
        let config =
            format!("mine {{ type = vip, vip.prefix = /vip, throughput = 2, {executor} }}");
        let system = start(&config, Extensions::new().dispatcher("vip", make));
        for (name, thread) in [("vip-1", "/vip-1"), ("commoner", "mine")] {
            let actor = system.spawn(name, worker().with_dispatcher("mine")).unwrap();
            tell_numbers(&actor, 0..20);
            assert_eq!(locate(&actor).await.thread.name(), Some(thread));
        }
        shut_down(system).await;
    }
}

/// Routes `Record(n)` to the routee at index `n`, `Record(100)` to all routees, and other jobs to
/// no routee.
struct ByNumber;

impl Rule for ByNumber {
    fn pick(&self, routees: &Routees<'_>, message: &dyn Any) -> Pick {
        assert_eq!((routees.len(), routees.path(1), routees.node(1)), (3, "/pool/2", None));
        match message.downcast_ref() {
            Some(Job::Record(100)) => Pick::All,
            Some(Job::Record(number)) => Pick::One(*number as usize),
            _ => Pick::None,
        }
    }
}

#[tokio::test]
async fn custom_rule_picks_one_all_or_no_routees() {
    let system = start(
        "airside.actor.deployment./pool { router = by-number-pool, nr-of-instances = 3 }",
        Extensions::new().rule("by-number", |_| Ok(ByNumber)),
    );
    let event_log = EventLog::default();
    let props = event_log.worker().cloneable().with_router(Router::from_config());
    let pool = system.spawn("pool", props).unwrap();
    tell_numbers(&pool, [2, 2, 1, 100]);
    for job in [Job::Record(3), Job::Panic] {
        assert_eq!(pool.tell(job).unwrap_err().kind(), ErrorKind::Unroutable);
    }
    shut_down(system).await;
    assert_eq!(event_log.counts_per_actor(), [1, 2, 3]);
}

/// Routes every message to the routee at this index.
struct FixedIndex(usize);

impl Rule for FixedIndex {
    fn pick(&self, _: &Routees<'_>, _: &dyn Any) -> Pick {
        Pick::One(self.0)
    }
}

#[tokio::test]
async fn rule_factory_reads_its_config_block_and_its_error_fails_spawn() {
    let make = |config: &Config| Ok(FixedIndex(config.get("index")?.ok_or("it needs an index")?));
    let system = start(
        "airside.actor.deployment {
            /pool { router = always, nr-of-instances = 3, always.index = 2 }
            /bare { router = always }
        }",
        Extensions::new().rule("always", make),
    );
    let event_log = EventLog::default();
    let props = event_log.worker().with_router(Router::from_config());
    tell_numbers(&system.spawn("pool", props.clone()).unwrap(), 0..5);

    let in_code = props.clone().with_router(Router::pool(Strategy::Custom("always".into()), 1));
    for (name, props) in [("bare", props), ("coded", in_code)] {
        let error = system.spawn(name, props).unwrap_err().to_string();
        assert!(error.contains("the rule \"always\" failed: it needs an index"), "{error}");
    }
    shut_down(system).await;
    assert_eq!(event_log.counts_per_actor(), [5]);
}

/// Records 100 before each turn and 200 after it. `before_turn` also panics, which must not
/// prevent the turn.
struct RecordingHooks(EventLog);

impl TurnHooks for RecordingHooks {
    fn before_turn(&self) {
        self.0.record("hook", Event::Recorded(100));
        panic!("as told");
    }

    fn after_turn(&self) {
        self.0.record("hook", Event::Recorded(200));
    }
}

#[tokio::test]
async fn hooks_run_around_each_turn_and_pinned_dispatcher_ignores_throughput() {
    let table = [
        ("Dispatcher", vec![100, 1, 2, 200, 100, 3, 200]),
        ("PinnedDispatcher", vec![100, 1, 2, 3, 200]),
    ];
    for (dispatcher_type, expected) in table {
        let event_log = EventLog::default();
        let pool = thread_pool(1);
        let hooks = "thread-pool-executor.hooks = log";
        let config =
            format!("mine {{ type = {dispatcher_type}, {pool}, throughput = 2, {hooks} }}");
        let system =
            start(&config, Extensions::new().hooks("log", RecordingHooks(event_log.clone())));
        let props =
            event_log.worker_starting_with(Job::run(|ctx| tell_numbers(&ctx.myself(), 1..=3)));
        system.spawn("actor", props.with_dispatcher("mine")).unwrap();
        assert_eq!(event_log.wait_for_numbers(expected.len()).await, expected);
        shut_down(system).await;
    }
}

#[tokio::test]
async fn error_for_unknown_extension_lists_registered_names() {
    let config = Config::parse("box.mailbox-type = stak").unwrap();
    assert_mentions(try_start(config, with_stack_mailbox()).unwrap_err(), &["stak", "\"stack\""]);
}
