//! Nodes in this process, on real threads and sockets.

mod http_methods;
mod local_entities;

use std::net::UdpSocket;
use std::sync::{Arc, Barrier};
use std::time::Duration;

use airside::{
    Actor, ActorRef, Config, Context, Durable, DurableContext, Failure, Node, Props, RemoteMessage,
    ReplyTo, State,
};
use futures_util::FutureExt;
use integration_tests::{TIMEOUT, until};
use serde::{Deserialize, Serialize};
use tokio::runtime::{Builder, Runtime};

#[derive(Serialize, Deserialize)]
struct Ping(ReplyTo<()>);

impl RemoteMessage for Ping {
    const NAME: &'static str = "test.ping";
}

/// An actor that answers a `Ping`. If it has a barrier, it first blocks its thread until the test
/// has waited on that barrier twice.
struct Pinger(Option<Arc<Barrier>>);

impl Actor for Pinger {
    type Message = Ping;

    async fn handle(&mut self, Ping(reply): Ping, _: &mut Context<Self>) -> Result<(), Failure> {
        if let Some(barrier) = &self.0 {
            barrier.wait();
            barrier.wait();
        }
        reply.send(());
        Ok(())
    }
}

/// Starts a node on a runtime that has one worker thread.
fn start_node(bind: &str, seeds: &[&str]) -> (Runtime, Node) {
    let config = Config::parse("pinned.type = PinnedDispatcher").unwrap();
    let config = config.with("airside.remote.bind", bind).with_list("airside.cluster.seeds", seeds);
    let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
    let node = runtime.block_on(Node::builder(config).start()).unwrap();
    (runtime, node)
}

fn spawn(node: &Node, name: &str, props: Props<Pinger>) -> ActorRef<Ping> {
    let actor = node.system().spawn(name, props).unwrap();
    node.expose(&actor);
    actor
}

async fn ping(from: &Node, to: &Node, path: &str) {
    let actor = from.lookup(to.address(), path, TIMEOUT).await.unwrap();
    actor.ask(Ping, TIMEOUT).await.unwrap();
}

#[test]
fn a_node_whose_user_threads_are_all_blocked_stays_up_and_logs_the_blocking_actor() {
    let log = tempfile::NamedTempFile::new().unwrap();
    tracing_subscriber::fmt().with_writer(log.reopen().unwrap()).with_ansi(false).init();
    let (_runtime, blocked) = start_node("127.0.0.1:0", &[]);
    let (runtime, client) = start_node("127.0.0.1:0", &[blocked.address()]);
    until("the nodes join", || blocked.members().len() == 2 && client.members().len() == 2);
    let mut changes = [blocked.member_events().1, client.member_events().1];

    let barrier = Arc::new(Barrier::new(2));
    let held = barrier.clone();
    let blocker = spawn(&blocked, "culprit", Props::new(move || Pinger(Some(held.clone()))));
    spawn(&blocked, "other", Props::new(|| Pinger(None)).with_dispatcher("pinned"));
    let asking = runtime.spawn(async move { blocker.ask(Ping, TIMEOUT).await });
    barrier.wait();
    runtime.block_on(async {
        for _ in 0..20 {
            tokio::join!(
                ping(&client, &blocked, "/other"),
                tokio::time::sleep(Duration::from_secs(1))
            );
        }
    });
    barrier.wait();
    runtime.block_on(asking).unwrap().unwrap();
    assert!(changes.iter_mut().all(|events| events.next().now_or_never().is_none()));
    let log = std::fs::read_to_string(&log).unwrap();
    assert!(
        log.lines().any(|line| line.contains("blocking") && line.contains("/culprit")),
        "{log}"
    );
}

#[test]
fn the_port_is_free_once_a_node_has_left_or_its_runtime_has_ended() {
    let (runtime, first) = start_node("127.0.0.1:0", &[]);
    runtime.block_on(first.leave()).unwrap();
    let (runtime, second) = start_node(first.address(), &[]);
    drop(runtime);
    until("the port is free", || UdpSocket::bind(second.address()).is_ok());
}

#[test]
fn random_datagrams_do_not_disturb_a_node() {
    let (runtime, target) = start_node("127.0.0.1:0", &[]);
    spawn(&target, "pinger", Props::new(|| Pinger(None)));
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    for number in 0..5000 {
        let mut datagram: Vec<_> = (0..random.usize(20..1400)).map(|_| random.u8(..)).collect();
        // Every second datagram starts like a QUIC Initial packet.
        if number % 2 == 1 {
            datagram[..6].copy_from_slice(&[0xc0, 0, 0, 0, 1, 8]);
        }
        socket.send_to(&datagram, target.address()).unwrap();
    }
    let (_runtime, client) = start_node("127.0.0.1:0", &[]);
    runtime.block_on(ping(&client, &target, "/pinger"));
    assert_eq!(target.members().len(), 2);
}

#[derive(Serialize, Deserialize)]
enum Count {
    /// Counts, and then sets a reminder for now with one less, until nothing is left.
    Down(u32),
    Up,
    Total(ReplyTo<u32>),
}

impl RemoteMessage for Count {
    const NAME: &'static str = "test.count";
}

struct Counter;

impl Durable for Counter {
    const NAME: &'static str = "counter";
    type Message = Count;
    type State = u32;
    type Event = ();

    async fn handle(
        &mut self,
        message: Count,
        total: &mut State<u32>,
        ctx: &mut DurableContext<Self>,
    ) -> Result<(), Failure> {
        match message {
            Count::Down(0) => {}
            Count::Down(left) => {
                ctx.send::<Self>("sum", Count::Up)?;
                ctx.remind("down", Duration::ZERO, Count::Down(left - 1))?;
            }
            Count::Up => **total += 1,
            Count::Total(reply) => reply.send(**total),
        }
        Ok(())
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 8)]
async fn on_many_threads_every_reminder_and_stored_message_takes_effect_and_a_node_closes_its_store()
 {
    let folder = tempfile::tempdir().unwrap();
    let config = Config::default().with("airside.remote.bind", "127.0.0.1:0");
    let node = Node::builder(config).standalone(folder.path()).start().await.unwrap();
    let counters = node.durable(|| Counter).unwrap();
    for id in 0..200 {
        counters.get(&id.to_string()).tell(Count::Down(50)).unwrap();
    }
    let sum = counters.get("sum");
    let total = async || sum.ask(Count::Total, TIMEOUT).await.unwrap();
    let counted = async {
        while total().await < 10_000 {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(TIMEOUT, counted).await.unwrap();
    assert_eq!(total().await, 10_000);

    node.leave().await.unwrap();
    drop(node);
    let log = folder.path().join("entities.sqlite-wal");
    tokio::task::block_in_place(|| until("SQLite has removed its log", || !log.exists()));
}
