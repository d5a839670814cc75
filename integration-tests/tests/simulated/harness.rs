//! Setting up clusters, and waiting in simulated time.

use std::time::Duration;

use airside::testkit::Simulation;
use airside::{ActorRef, Config, Events, Member, Node, NodeBuilder, Status};
use futures_util::FutureExt;
use tokio::time::{Instant, sleep};

use crate::scripted_actor::{Command, ScriptedActor};

/// A timeout that is so long that no test should reach it.
pub(crate) const LONG: Duration = Duration::from_secs(300);

pub(crate) fn secs(count: u64) -> Duration {
    Duration::from_secs(count)
}

pub(crate) fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// Returns `full` if `AIRSIDE_FULL_SIZE` is set, and `quick` otherwise.
pub(crate) fn test_size<T>(quick: T, full: T) -> T {
    if std::env::var_os("AIRSIDE_FULL_SIZE").is_some() { full } else { quick }
}

/// The address of the node at `index`.
pub(crate) fn addr(index: usize) -> String {
    format!("10.0.0.{}:2551", index + 1)
}

pub(crate) fn addresses(indices: impl IntoIterator<Item = usize>) -> Vec<String> {
    indices.into_iter().map(addr).collect()
}

/// Returns a config in which the first node is the seed.
pub(crate) fn config() -> Config {
    Config::default().with_list("airside.cluster.seeds", [addr(0)])
}

pub(crate) fn builder(config: Config) -> NodeBuilder {
    Node::builder(config).kind("puppet", ScriptedActor::props())
}

pub(crate) async fn start(sim: &Simulation, index: usize) -> Node {
    sim.start(&addr(index), builder(config())).await.unwrap()
}

/// Starts `count` nodes, and waits until they form one cluster.
pub(crate) async fn cluster(sim: &Simulation, count: usize) -> Vec<Node> {
    let mut nodes = Vec::new();
    for index in 0..count {
        nodes.push(start(sim, index).await);
    }
    within(secs(10), "the cluster forms", || are_one_cluster(&nodes)).await;
    nodes
}

/// Returns whether every node has exactly `nodes` as its members, and sees all of them as up.
pub(crate) fn are_one_cluster(nodes: &[Node]) -> bool {
    nodes.iter().all(|node| {
        let members = node.members();
        let is_expected =
            |member: &Member| nodes.iter().any(|node| node.address() == member.address());
        members.len() == nodes.len()
            && members.iter().all(|member| member.status() == Status::Up && is_expected(member))
    })
}

/// Spawns a [`ScriptedActor`] on `host`, and returns `client`'s ref to it.
pub(crate) async fn spawn_scripted(client: &Node, host: &Node, name: &str) -> ActorRef<Command> {
    host.expose(&host.system().spawn(name, ScriptedActor::props()).unwrap());
    client.lookup(host.address(), &format!("/{name}"), LONG).await.unwrap()
}

/// Starts two nodes and a [`ScriptedActor`] on the second. The returned ref is the first node's.
pub(crate) async fn two_nodes(sim: &Simulation) -> (Vec<Node>, ActorRef<Command>) {
    let nodes = cluster(sim, 2).await;
    let actor = spawn_scripted(&nodes[0], &nodes[1], "puppet").await;
    (nodes, actor)
}

/// Waits until `holds` returns true. Panics after `limit` of simulated time.
pub(crate) async fn within(limit: Duration, what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < limit, "not within {limit:?}: {what}");
        sleep(millis(50)).await;
    }
    eprintln!("{what}: after {:?}", start.elapsed());
}

/// Partitions the first node from the second for `time`, and then heals the network.
pub(crate) async fn partition_for(sim: &Simulation, time: Duration) {
    sim.partition(&[addr(0)], &[addr(1)]);
    sleep(time).await;
    sim.heal();
}

/// Collects the membership events that some nodes see after the call to `subscribe`.
pub(crate) struct MemberChanges(Vec<Events<Member>>);

impl MemberChanges {
    pub(crate) fn subscribe(nodes: &[Node]) -> Self {
        Self(nodes.iter().map(|node| node.member_events().1).collect())
    }

    /// Returns the address and status from each event since the last call, node by node.
    pub(crate) fn take(&mut self) -> Vec<(String, Status)> {
        let mut changes = Vec::new();
        for events in &mut self.0 {
            // Without `unconstrained`, tokio's task budget could hide events that are ready.
            while let Some(event) = tokio::task::unconstrained(events.next()).now_or_never() {
                let member = event.unwrap().unwrap();
                changes.push((member.address().to_owned(), member.status()));
            }
        }
        changes
    }
}
