//! Entities on the sender's own node, to which the sender's thread delivers.

use std::collections::BTreeMap;
use std::net::UdpSocket;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use airside::{
    Actor, ActorRef, Config, Context, Entities, Failure, Node, Props, RemoteMessage, ReplyTo,
};
use futures_util::FutureExt;
use integration_tests::{TIMEOUT, until};
use serde::{Deserialize, Serialize};
use tokio::runtime::Runtime;

#[derive(Serialize, Deserialize)]
enum Command {
    /// Checks that this is the number after the entity's last one.
    Number(u64),
    /// Tells the entity a number.
    Forward(ActorRef<Command>, u64),
    Node(ReplyTo<String>),
}

impl RemoteMessage for Command {
    const NAME: &'static str = "test.command";
}

/// For each entity's path, how many numbers its instances have got in the right order.
type Counts = Arc<Mutex<BTreeMap<String, u64>>>;

struct Sequence(Counts);

impl Actor for Sequence {
    type Message = Command;

    async fn handle(&mut self, command: Command, ctx: &mut Context<Self>) -> Result<(), Failure> {
        match command {
            Command::Number(number) => {
                let mut counts = self.0.lock().unwrap();
                let count = counts.entry(ctx.path().to_owned()).or_default();
                *count += u64::from(number == *count);
            }
            Command::Forward(entity, number) => entity.tell(Command::Number(number))?,
            Command::Node(reply) => reply.send(ctx.node().unwrap().to_owned()),
        }
        Ok(())
    }
}

/// A cluster whose first node is its only voter.
struct TestCluster {
    runtime: Runtime,
    voter: String,
    folder: tempfile::TempDir,
    counts: Counts,
}

impl TestCluster {
    fn new() -> Self {
        Self {
            runtime: Runtime::new().unwrap(),
            voter: UdpSocket::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string(),
            folder: tempfile::tempdir().unwrap(),
            counts: Counts::default(),
        }
    }

    fn start(&self, bind: &str, dispatcher_type: &str) -> (Node, Entities<Command>) {
        let folder = self.folder.path().display().to_string();
        let data_dir = if bind == self.voter { folder.as_str() } else { "" };
        let config = Config::default()
            .with("sequences.type", dispatcher_type)
            .with("airside.remote.bind", bind)
            .with("airside.cluster.data-dir", data_dir)
            .with_list("airside.cluster.voters", [&self.voter]);
        let node = self.runtime.block_on(Node::builder(config).start()).unwrap();
        let counts = self.counts.clone();
        let props = Props::new(move || Sequence(counts.clone())).with_dispatcher("sequences");
        let entities = node.entities("sequences", props).unwrap();
        (node, entities)
    }

    fn count(&self, entity: &ActorRef<Command>) -> u64 {
        self.counts.lock().unwrap().get(entity.path()).copied().unwrap_or_default()
    }
}

fn node_of(entity: &ActorRef<Command>) -> String {
    entity.blocking_ask(Command::Node, TIMEOUT).unwrap()
}

#[test]
fn a_calling_thread_entity_runs_inside_the_send_and_may_send_to_its_own_shard() {
    let cluster = TestCluster::new();
    let (_node, entities) = cluster.start(&cluster.voter, "CallingThreadDispatcher");
    let entity = entities.get("one");
    let _runtime_guard = cluster.runtime.enter();
    until("an ask is answered within its first poll", || {
        entity.ask(Command::Node, TIMEOUT).now_or_never().is_some()
    });
    entity.tell(Command::Forward(entity.clone(), 0)).unwrap();
    until("the entity has got its own message", || cluster.count(&entity) == 1);
}

#[test]
fn tells_from_many_threads_stay_in_order_while_their_shards_leave_the_node_and_return() {
    for dispatcher_type in ["Dispatcher", "CallingThreadDispatcher"] {
        let cluster = TestCluster::new();
        let (first, entities) = cluster.start(&cluster.voter, dispatcher_type);
        let all: Vec<_> = (0..64).map(|id| entities.get(&id.to_string())).collect();
        let is_done = AtomicBool::new(false);
        let keep_sending = |own: &[ActorRef<Command>]| {
            let mut sent = 0;
            while !is_done.load(Relaxed) {
                own.iter().for_each(|it| it.blocking_send(Command::Number(sent)).unwrap());
                sent += 1;
                // The ask keeps the sender from filling the buffers of its shards.
                if sent.is_multiple_of(50) {
                    own.iter().for_each(|entity| drop(node_of(entity)));
                }
            }
            for entity in own {
                assert_eq!(node_of(entity), first.address());
                assert_eq!(cluster.count(entity), sent);
            }
        };
        std::thread::scope(|scope| {
            for own in all.chunks(16) {
                scope.spawn(|| keep_sending(own));
            }
            let moves = scope.spawn(|| {
                for _ in 0..3 {
                    let (second, _) = cluster.start("127.0.0.1:0", dispatcher_type);
                    let moved = || all.iter().filter(|it| node_of(it) == second.address()).count();
                    until("entities move to the second node", || moved() >= 16);
                    cluster.runtime.block_on(second.leave()).unwrap();
                }
            });
            let moved = moves.join();
            is_done.store(true, Relaxed);
            moved.unwrap();
        });
        assert_eq!(first.system().dead_letter_count(), 0);
    }
}
