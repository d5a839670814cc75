//! The start, the work in progress and the stop of actors whose callers are on other nodes.

use airside::testkit::Simulation;
use airside::{
    Actor, ActorRef, AskError, Config, Context, Entities, EntityProps, ErrorKind, Failure, Node,
    Props, RemoteMessage, ReplyTo, Router,
};
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use crate::harness::*;

#[derive(Serialize, Deserialize)]
enum Request {
    /// Is answered from a pipe, after a second.
    Slow(ReplyTo<String>),
    /// Is stashed until a pipe has run for a second.
    Stashed(ReplyTo<String>),
    Loaded,
    /// Is answered with the outcome of asking the ref.
    Ask(ActorRef<Request>, ReplyTo<String>),
    /// Is answered with the child's outcome of asking the ref.
    AskInChild(ActorRef<Request>, ReplyTo<String>),
    Echo(String, ReplyTo<String>),
    Hang(ReplyTo<String>),
}

impl RemoteMessage for Request {
    const NAME: &'static str = "test.phases";
}

#[derive(Default)]
struct Server {
    is_loaded: bool,
}

impl Actor for Server {
    type Message = Request;

    async fn handle(&mut self, request: Request, ctx: &mut Context<Self>) -> Result<(), Failure> {
        match request {
            Request::Slow(reply) => ctx.pipe(async {
                sleep(secs(1)).await;
                Request::Echo("done".into(), reply)
            }),
            Request::Stashed(reply) if self.is_loaded => reply.send("done".into()),
            Request::Stashed(_) => {
                ctx.pipe(async {
                    sleep(secs(1)).await;
                    Request::Loaded
                });
                ctx.stash(request)?;
            }
            Request::Loaded => {
                self.is_loaded = true;
                ctx.unstash();
            }
            Request::Ask(other, reply) => {
                let answer = other.ask(|reply| Request::Echo("echo".into(), reply), secs(5)).await;
                reply.send(answer.unwrap_or_else(|error| format!("{:?}", error.kind())));
            }
            Request::AskInChild(other, reply) => child(ctx)?.tell(Request::Ask(other, reply))?,
            Request::Echo(text, reply) => reply.send(text),
            Request::Hang(_reply) => sleep(LONG).await,
        }
        Ok(())
    }
}

fn child(ctx: &mut Context<Server>) -> Result<ActorRef<Request>, Failure> {
    match ctx.child("b") {
        Some(child) => Ok(child),
        None => Ok(ctx.spawn("b", Props::<Server>::default())?),
    }
}

async fn two_servers(sim: &Simulation) -> Vec<Node> {
    let mut nodes = Vec::new();
    for index in 0..2 {
        let builder = Node::builder(config()).kind("server", Props::<Server>::default());
        nodes.push(sim.start(&addr(index), builder).await.unwrap());
    }
    within(secs(10), "the cluster forms", || are_one_cluster(&nodes)).await;
    nodes
}

async fn expose(nodes: &[Node], props: Props<Server>) -> ActorRef<Request> {
    nodes[1].expose(&nodes[1].system().spawn("server", props).unwrap());
    nodes[0].lookup(nodes[1].address(), "/server", LONG).await.unwrap()
}

/// Starts a host and a client, and returns the entities as each of them sees them.
async fn things(
    sim: &Simulation,
    config: &str,
    props: EntityProps<Server>,
) -> [Entities<Request>; 2] {
    let config = Config::parse(config).unwrap().with_list("airside.cluster.voters", [addr(0)]);
    let host = sim.start(&addr(0), Node::builder(config.clone())).await.unwrap();
    let client = sim.start(&addr(1), Node::builder(config)).await.unwrap();
    let things =
        [host.entities("things", props).unwrap(), client.remote_entities("things").unwrap()];
    sleep(secs(10)).await;
    things
}

fn servers() -> EntityProps<Server> {
    EntityProps::new(|_| async { Ok(Server::default()) })
}

/// Asks `target` eight times, and runs `change` while the asks are in progress.
async fn assert_all_answered(
    target: &ActorRef<Request>,
    request: fn(ReplyTo<String>) -> Request,
    change: impl Future<Output = ()>,
) {
    let asks = join_all((0..8).map(|_| target.ask(request, LONG)));
    let change = async {
        sleep(millis(100)).await;
        change.await;
    };
    let (answers, ()) = tokio::join!(biased; asks, change);
    assert!(answers.iter().all(Result::is_ok), "{answers:?}");
}

#[test]
fn a_leave_waits_for_the_remote_asks_of_a_top_level_actor() {
    for request in [Request::Slow, Request::Stashed] {
        Simulation::run(0..2, async |sim| {
            let nodes = two_servers(&sim).await;
            let server = expose(&nodes, Props::default()).await;
            assert_all_answered(&server, request, async { nodes[1].leave().await.unwrap() }).await;
        });
    }
}

#[test]
fn a_cluster_pool_fails_no_ask_when_it_shrinks_or_a_node_leaves() {
    for request in [Request::Slow, Request::Stashed] {
        Simulation::run(0..2, async |sim| {
            let nodes = two_servers(&sim).await;
            let pool = nodes[0].spawn_kind("pool", "server", Router::round_robin(4)).unwrap();
            pool.routees_ready(4, LONG).await.unwrap();
            let change = async {
                match sim.seed() {
                    0 => assert_eq!(pool.resize(1).await.unwrap(), 1),
                    _ => nodes[1].leave().await.unwrap(),
                }
            };
            assert_all_answered(&pool, request, change).await;
        });
    }
}

#[track_caller]
fn assert_cause(answer: Result<String, AskError>) {
    let error = answer.unwrap_err();
    assert!(error.to_string().contains("row is corrupt") && !error.maybe_delivered(), "{error:?}");
}

#[test]
fn a_remote_caller_learns_why_an_actor_cannot_start() {
    Simulation::run(0..2, async |sim| {
        let nodes = two_servers(&sim).await;
        let server = expose(&nodes, Props::new_async(|| async { Err("row is corrupt") })).await;
        // The actor gives up during the last ask.
        for timeout in [millis(300), secs(2), LONG] {
            assert_cause(server.ask(Request::Slow, timeout).await);
        }
    });
}

#[test]
fn a_caller_learns_why_an_entity_cannot_start() {
    Simulation::run(0..2, async |sim| {
        let props = EntityProps::new(|_| async { Err("row is corrupt".into()) });
        for things in things(&sim, "", props).await {
            for timeout in [secs(2), millis(300), LONG] {
                assert_cause(things.get("a").ask(Request::Slow, timeout).await);
            }
        }
    });
}

#[test]
fn only_an_entity_that_asks_its_own_id_gets_self_ask() {
    Simulation::run(0..1, async |sim| {
        let [things, _] = things(&sim, "", servers()).await;
        let ask = async |request: fn(_, _) -> Request, asked| {
            things.get("a").ask(|reply| request(things.get(asked), reply), LONG).await.unwrap()
        };
        assert_eq!(ask(Request::Ask, "a").await, "SelfAsk");
        assert_eq!(ask(Request::Ask, "other").await, "echo");
        assert_eq!(ask(Request::AskInChild, "a").await, "echo");
        // The child of "a" has the same path as the entity "a/b".
        assert_eq!(ask(Request::AskInChild, "a/b").await, "echo");
    });
}

#[test]
fn an_id_with_a_slash_is_one_segment_unless_an_entry_matches_its_path() {
    let config = r#"airside.actor.deployment {
        "/things/*".handler-timeout = 1s
        "/things/*/b".handler-timeout = 2s
        "/things/x/*".handler-timeout = 3s
    }"#;
    Simulation::run(0..1, async |sim| {
        let [things, _] = things(&sim, config, servers()).await;
        for (id, limit) in [("a", "1s"), ("a/c", "1s"), ("/a//", "1s"), ("x/c", "3s")] {
            let error = things.get(id).ask(Request::Hang, secs(10)).await.unwrap_err();
            assert!(error.to_string().contains(&format!("timeout of {limit}")), "{id}: {error}");
        }
        // The child waits for an entity that is stuck for longer than the child may take.
        let stuck = things.get("x/stuck");
        let in_child = |reply| Request::AskInChild(stuck.clone(), reply);
        let parent = things.get("a/c/d");
        let (_, answer) =
            tokio::join!(biased; stuck.ask(Request::Hang, LONG), parent.ask(in_child, LONG));
        assert!(answer.unwrap_err().to_string().contains("timeout of 2s"));
    });
}

#[test]
fn a_mailbox_that_opts_in_drops_the_expired_asks_of_a_remote_caller() {
    Simulation::run(0..1, async |sim| {
        let config = "airside.actor.default-mailbox.drop-expired-asks = on";
        let [_, things] = things(&sim, config, servers()).await;
        let stuck = things.get("stuck");
        for _ in 0..3 {
            let error = stuck.ask(Request::Hang, secs(1)).await.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Timeout);
        }
        // There is time for only the first of the three.
        stuck.ask(Request::Slow, LONG + secs(10)).await.unwrap();
    });
}
