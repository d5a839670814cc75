//! Setting up clusters, and waiting in simulated time.

use std::time::Duration;

use airside::testkit::Simulation;
use airside::{ActorRef, Config, Events, Member, Node, NodeBuilder, Status};
use futures_util::FutureExt;
use tokio::time::{Instant, sleep};

use crate::scripted_actor::{Command, ScriptedActor};

/// A timeout that no test means to reach.
pub const LONG: Duration = Duration::from_secs(300);

pub fn secs(count: u64) -> Duration {
    Duration::from_secs(count)
}

pub fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// `full` on demand, and otherwise `quick`.
pub fn test_size<T>(quick: T, full: T) -> T {
    if std::env::var_os("AIRSIDE_FULL_SIZE").is_some() { full } else { quick }
}

/// The address of the node at `index`.
pub fn addr(index: usize) -> String {
    format!("10.0.0.{}:2551", index + 1)
}

pub fn addresses(indices: impl IntoIterator<Item = usize>) -> Vec<String> {
    indices.into_iter().map(addr).collect()
}

/// The first node is the seed.
pub fn config() -> Config {
    Config::default().with_list("airside.cluster.seeds", [addr(0)])
}

pub fn builder(config: Config) -> NodeBuilder {
    Node::builder(config).kind("puppet", ScriptedActor::props())
}

pub async fn start(sim: &Simulation, index: usize) -> Node {
    sim.start(&addr(index), builder(config())).await.unwrap()
}

/// Nodes that have found each other.
pub async fn cluster(sim: &Simulation, count: usize) -> Vec<Node> {
    let mut nodes = Vec::new();
    for index in 0..count {
        nodes.push(start(sim, index).await);
    }
    within(secs(10), "the cluster forms", || are_one_cluster(&nodes)).await;
    nodes
}

/// Whether each of `nodes` has exactly these for members, and all up.
pub fn are_one_cluster(nodes: &[Node]) -> bool {
    nodes.iter().all(|node| {
        let members = node.members();
        let is_expected = |member: &Member| nodes.iter().any(|it| it.address() == member.address());
        members.len() == nodes.len()
            && members.iter().all(|it| it.status() == Status::Up && is_expected(it))
    })
}

/// A new puppet on `host`, as `client` sees it.
pub async fn spawn_scripted(client: &Node, host: &Node, name: &str) -> ActorRef<Command> {
    host.expose(&host.system().spawn(name, ScriptedActor::props()).unwrap());
    client.lookup(host.address(), &format!("/{name}"), LONG).await.unwrap()
}

/// Two nodes, and a puppet on the second as the first sees it.
pub async fn two_nodes(sim: &Simulation) -> (Vec<Node>, ActorRef<Command>) {
    let nodes = cluster(sim, 2).await;
    let actor = spawn_scripted(&nodes[0], &nodes[1], "puppet").await;
    (nodes, actor)
}

pub async fn within(limit: Duration, what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < limit, "not within {limit:?}: {what}");
        sleep(millis(50)).await;
    }
    eprintln!("{what}: after {:?}", start.elapsed());
}

/// Cuts two nodes apart for `time`.
pub async fn partition_for(sim: &Simulation, time: Duration) {
    sim.partition(&[addr(0)], &[addr(1)]);
    sleep(time).await;
    sim.heal();
}

/// Notes changes of membership from now on.
pub struct MemberChanges(Vec<Events<Member>>);

impl MemberChanges {
    pub fn subscribe(nodes: &[Node]) -> Self {
        Self(nodes.iter().map(|node| node.member_events().1).collect())
    }

    pub fn take(&mut self) -> Vec<(String, Status)> {
        let mut changes = Vec::new();
        for events in &mut self.0 {
            while let Some(event) = tokio::task::unconstrained(events.next()).now_or_never() {
                let member = event.unwrap().unwrap();
                changes.push((member.address().to_owned(), member.status()));
            }
        }
        changes
    }
}
