//! Sets up clusters that have voters, an entity type and a singleton.

use std::time::Duration;

use airside::testkit::Simulation;
use airside::{ActorRef, AskError, Config, Entities, EntityProps, Node};
use futures_util::future::join_all;

use super::event_log::{EntityCommand, EntityOptions, EventLog, Instance, LoggingEntity};
use crate::harness::*;
use crate::logs::take_log;

/// A node, with its handles to the entity type and the singleton.
#[derive(Clone)]
pub(crate) struct Member {
    pub node: Node,
    pub entities: Entities<EntityCommand>,
    pub singleton: ActorRef<EntityCommand>,
}

pub(crate) fn with_voters(voters: impl IntoIterator<Item = usize>) -> Config {
    Config::default().with_list("airside.cluster.voters", addresses(voters))
}

impl Member {
    /// Starts a member. Without `props` it hosts no entities, and only sends messages to them.
    pub(crate) async fn start_with(
        sim: &Simulation,
        index: usize,
        config: Config,
        props: Option<&EntityProps<LoggingEntity>>,
    ) -> Self {
        let node = sim.start(&addr(index), Node::builder(config)).await.unwrap();
        let (entities, singleton) = match props {
            Some(props) => {
                (node.entities("players", props.clone()), node.singleton("soloist", props.clone()))
            }
            None => (node.remote_entities("players"), node.remote_singleton("soloist")),
        };
        Self { node, entities: entities.unwrap(), singleton: singleton.unwrap() }
    }

    /// Starts a member of a cluster in which the first three nodes are the voters.
    pub(crate) async fn start(
        sim: &Simulation,
        index: usize,
        props: Option<&EntityProps<LoggingEntity>>,
    ) -> Self {
        Self::start_with(sim, index, with_voters(0..3), props).await
    }

    pub(crate) fn entity(&self, id: usize) -> ActorRef<EntityCommand> {
        self.entities.get(&id.to_string())
    }

    /// Returns the current instances of the first `count` entities, which must all answer.
    pub(crate) async fn locate_all(&self, count: usize) -> Vec<Instance> {
        let asking = (0..count).map(|id| async move { locate(&self.entity(id)).await.unwrap() });
        join_all(asking).await
    }

    /// Returns the index of the node that this member knows as the leader.
    pub(crate) fn leader(&self) -> Option<usize> {
        self.node.quorum_leader().map(|address| index_of(&address))
    }
}

pub(crate) fn index_of(address: &str) -> usize {
    (0..).find(|index| addr(*index) == address).unwrap()
}

/// Starts `count` members, and waits for a leader and for the shards to settle. The members from
/// index `first_host` on host entities.
pub(crate) async fn start_cluster(
    sim: &Simulation,
    first_host: usize,
    count: usize,
    props: &EntityProps<LoggingEntity>,
) -> Vec<Member> {
    let mut members = Vec::new();
    for index in 0..count {
        members.push(Member::start(sim, index, (index >= first_host).then_some(props)).await);
    }
    let have_leader = || members.iter().all(|member| member.leader().is_some());
    within(secs(5), "there is a leader", have_leader).await;
    tokio::time::sleep(secs(1)).await;
    members
}

pub(crate) fn set_disk_latency(
    sim: &Simulation,
    indices: impl IntoIterator<Item = usize>,
    latency: Duration,
) {
    for address in addresses(indices) {
        sim.set_disk_latency(&address, latency);
    }
}

/// Restarts a host that keeps changing its offers, until the voters have compacted their logs.
pub(crate) async fn fill_log_until_compacted(sim: &Simulation, config: Config) {
    let props = EventLog::default().props(EntityOptions::default());
    let mut is_compacted = false;
    take_log();
    for _ in 0..40 {
        let node = sim.start(&addr(9), Node::builder(config.clone())).await.unwrap();
        within(secs(10), "the host finds the leader", || node.quorum_leader().is_some()).await;
        for number in 0..40 {
            node.singleton(&format!("filler-{number}"), props.clone()).unwrap();
            tokio::time::sleep(millis(20)).await;
        }
        sim.kill(&addr(9));
        // One more round after the first compaction lets every voter follow.
        if is_compacted {
            return;
        }
        is_compacted = take_log().iter().any(|line| line.contains("compacted the Raft log"));
    }
    panic!("the Raft log was never compacted");
}

/// Asks `entity` which instance it is.
pub(crate) async fn locate(entity: &ActorRef<EntityCommand>) -> Result<Instance, AskError> {
    entity.ask(|reply| EntityCommand::Locate(Duration::ZERO, reply), LONG).await
}

/// Repeats [`locate`] until it succeeds, as a caller would do with an idempotent request.
pub(crate) async fn locate_with_retries(entity: &ActorRef<EntityCommand>) -> Instance {
    loop {
        if let Ok(instance) = locate(entity).await {
            return instance;
        }
    }
}
