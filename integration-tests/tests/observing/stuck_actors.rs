//! Stuck, deadlocked and overloaded actors, as the log, the routes and the metrics name them.

use std::future::pending;
use std::sync::{Arc, Barrier};
use std::time::Duration;

use airside::{
    Actor, ActorRef, Config, Context, Failure, Node, Props, RemoteMessage, ReplyTo, StopReason,
};
use integration_tests::{Api, TIMEOUT, until};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::{HOSTILE_NAME, LOG, config};

#[derive(Serialize, Deserialize)]
enum Command {
    Hang,
    /// Asks the first actor to ask the others in turn, and waits for that.
    Ask(Vec<ActorRef<Command>>, Option<ReplyTo<()>>),
    /// Sets a timer that keeps the actor busy with one short handler after another.
    KeepBusy,
    Nap,
    Block,
}

impl RemoteMessage for Command {
    const NAME: &'static str = "test.command";
}

#[derive(Clone, Default)]
struct Puppet {
    /// `Block` waits for it.
    barrier: Option<Arc<Barrier>>,
    hangs_when_stopped: bool,
}

impl Actor for Puppet {
    type Message = Command;

    async fn handle(&mut self, command: Command, ctx: &mut Context<Self>) -> Result<(), Failure> {
        match command {
            Command::Hang => pending().await,
            Command::Ask(mut actors, _reply) if !actors.is_empty() => {
                let first = actors.remove(0);
                first.ask(|reply| Command::Ask(actors, Some(reply)), TIMEOUT).await?;
            }
            Command::Ask(..) => {}
            Command::KeepBusy => ctx.every("nap", Duration::from_millis(1), || Command::Nap),
            Command::Nap => tokio::time::sleep(Duration::from_millis(20)).await,
            Command::Block => drop(self.barrier.as_ref().map(|barrier| barrier.wait())),
        }
        Ok(())
    }

    async fn stopped(&mut self, _: &StopReason) {
        if self.hangs_when_stopped {
            pending::<()>().await;
        }
    }
}

/// A standalone node, in which an actor counts as stuck after two seconds.
struct TestNode {
    node: Node,
    api: Api,
    _runtime: Runtime,
    _folder: tempfile::TempDir,
}

impl TestNode {
    fn start() -> Self {
        let config: Config = config()
            .with("airside.http.bind", "127.0.0.1:0")
            .with("airside.actor.stuck-warning-after", "2s")
            .with("pinned.type", "PinnedDispatcher")
            .with("small.executor", "fork-join-executor");
        let (runtime, folder) = (Runtime::new().unwrap(), tempfile::tempdir().unwrap());
        let node =
            runtime.block_on(Node::builder(config).standalone(folder.path()).start()).unwrap();
        let api = Api::new(&node.http_address().unwrap().to_string());
        Self { node, api, _runtime: runtime, _folder: folder }
    }

    fn spawn(&self, name: &str, props: Props<Puppet>) -> ActorRef<Command> {
        self.node.system().spawn(name, props).unwrap()
    }

    fn wait_for_metric(&self, name: &str, value: f64) {
        until(name, || self.api.metric(name) == Some(value));
    }

    fn row(&self, path: &str) -> Value {
        let actors = self.api.json("/actors?limit=1000")["actors"].clone();
        actors.as_array().unwrap().iter().find(|row| row["path"] == path).unwrap().clone()
    }

    /// Waits for a problem whose text holds `words`, and returns its detail.
    fn wait_for_problem(&self, words: &str) -> String {
        let mut detail = None;
        until(words, || {
            let report = self.api.json("/dashboard/problems");
            let mut problems = report["problems"].as_array().unwrap().iter();
            let found = problems.find(|problem| problem["text"].as_str().unwrap().contains(words));
            detail = found.map(|problem| problem["detail"].as_str().unwrap().to_owned());
            detail.is_some()
        });
        detail.unwrap()
    }
}

fn warnings_with(words: &[&str]) -> usize {
    let log = std::fs::read_to_string(&*LOG).unwrap();
    let has_words = |line: &&str| words.iter().all(|word| line.contains(word));
    log.lines().filter(|line| line.contains("WARN")).filter(has_words).count()
}

#[test]
fn code_that_awaits_or_blocks_for_too_long_is_named_once_and_a_busy_actor_is_not() {
    let test = TestNode::start();
    let barrier = Arc::new(Barrier::new(3));
    let blocker = Puppet { barrier: Some(barrier.clone()), ..Puppet::default() };
    let blocker = Props::new(move || blocker.clone());
    test.spawn("diligent", Props::default()).tell(Command::KeepBusy).unwrap();
    let awaiting = test.spawn("awaiting", Props::default());
    awaiting.tell(Command::Hang).unwrap();
    test.spawn("asking", Props::default()).tell(Command::Ask(vec![awaiting], None)).unwrap();
    test.spawn("pinned", blocker.clone().with_dispatcher("pinned")).tell(Command::Block).unwrap();
    test.spawn("shared", blocker.with_dispatcher("small")).tell(Command::Block).unwrap();
    test.spawn("starting", Props::new_async(pending::<Result<Puppet, Failure>>));
    test.spawn("stopping", Props::new(|| Puppet { barrier: None, hangs_when_stopped: true }))
        .stop();

    test.wait_for_metric("airside_stuck_actors", 6.0);
    assert_eq!(test.api.metric("airside_blocking_actors"), Some(1.0));
    assert_eq!(test.api.metric("airside_deadlocked_actors"), Some(0.0));
    assert_eq!(test.wait_for_problem("is blocking a thread"), "/shared");
    for (path, activity) in [
        ("/awaiting", "handler"),
        ("/asking", "handler"),
        ("/pinned", "handler"),
        ("/shared", "handler"),
        ("/starting", "start"),
        ("/stopping", "stop"),
    ] {
        let row = test.row(path);
        assert_eq!(row["activity"], activity, "{row}");
        assert!(row["busy_ms"].as_u64() >= Some(2000), "{row}");
    }
    assert_eq!(test.row("/asking")["waits_for"], format!("{}/awaiting", test.node.address()));

    barrier.wait();
    test.wait_for_metric("airside_stuck_actors", 4.0);
    for name in ["awaiting", "asking", "pinned", "shared", "starting", "stopping"] {
        assert_eq!(warnings_with(&["may be stuck", &format!("actor=\"/{name}\"")]), 1, "{name}");
    }
    assert_eq!(warnings_with(&["/diligent"]), 0);
}

#[test]
fn a_cycle_of_asks_through_an_entity_is_named_as_a_deadlock_and_a_kill_ends_it() {
    let test = TestNode::start();
    let id = format!("a/{HOSTILE_NAME}\x1b[2J");
    let entity = test.node.entities("puppets", Props::<Puppet>::default()).unwrap().get(&id);
    let plain = test.spawn("in-a-cycle", Props::default());
    entity.tell(Command::Ask(vec![plain, entity.clone()], None)).unwrap();

    let cycle = test.wait_for_problem("deadlock");
    assert!(cycle.contains(entity.path()) && cycle.contains("/in-a-cycle"), "{cycle}");
    assert_eq!(test.api.metric("airside_deadlocked_actors"), Some(2.0));
    assert_eq!(warnings_with(&["a deadlock", "/in-a-cycle", "forged"]), 1);
    assert!(!std::fs::read_to_string(&*LOG).unwrap().contains('\x1b'));

    let kill = |path: &str| test.api.post("/actors/kill", &json!({"path": path}));
    assert_eq!(kill("/puppets").0, 400);
    assert_eq!(kill("/puppets/a").0, 404);
    assert_eq!(kill(entity.path()).0, 200);
    test.wait_for_metric("airside_deadlocked_actors", 0.0);
}

#[test]
fn a_mailbox_that_keeps_growing_is_a_problem_and_the_deepest() {
    let test = TestNode::start();
    let slow = test.spawn("slow", Props::default());
    until("the mailbox is found to grow", || {
        (0..5).for_each(|_| slow.tell(Command::Nap).unwrap());
        test.api.metric("airside_growing_mailboxes") == Some(1.0)
    });
    assert_eq!(test.wait_for_problem("falling behind"), "/slow");
    assert_eq!(test.api.json("/actors?sort=depth&limit=1")["actors"][0]["path"], "/slow");
    test.wait_for_metric("airside_growing_mailboxes", 0.0);
}
