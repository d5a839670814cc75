//! Nodes with voters, an entity type and a singleton.

use std::time::Duration;

use airside::testkit::Simulation;
use airside::{ActorRef, AskError, Config, Entities, EntityProps, Node};
use futures_util::future::join_all;

use super::event_log::{EntityCommand, Instance, LoggingEntity};
use crate::harness::*;

#[derive(Clone)]
pub struct Member {
    pub node: Node,
    pub entities: Entities<EntityCommand>,
    pub singleton: ActorRef<EntityCommand>,
}

pub fn with_voters(voters: impl IntoIterator<Item = usize>) -> Config {
    Config::default().with_list("airside.cluster.voters", addresses(voters))
}

impl Member {
    /// Without `props` it only sends.
    pub async fn start_with(
        sim: &Simulation,
        index: usize,
        config: Config,
        props: Option<&EntityProps<LoggingEntity>>,
    ) -> Self {
        let node = sim.start(&addr(index), Node::builder(config)).await.unwrap();
        let (entities, singleton) = match props {
            Some(it) => {
                (node.entities("players", it.clone()), node.singleton("soloist", it.clone()))
            }
            None => (node.remote_entities("players"), node.remote_singleton("soloist")),
        };
        Self { node, entities: entities.unwrap(), singleton: singleton.unwrap() }
    }

    /// The first three nodes are the voters.
    pub async fn start(
        sim: &Simulation,
        index: usize,
        props: Option<&EntityProps<LoggingEntity>>,
    ) -> Self {
        Self::start_with(sim, index, with_voters(0..3), props).await
    }

    pub fn entity(&self, id: usize) -> ActorRef<EntityCommand> {
        self.entities.get(&id.to_string())
    }

    /// Of the first `count` entities, which must all answer.
    pub async fn locate_all(&self, count: usize) -> Vec<Instance> {
        let asking = (0..count).map(|id| async move { locate(&self.entity(id)).await.unwrap() });
        join_all(asking).await
    }

    /// The index of the leader.
    pub fn leader(&self) -> Option<usize> {
        self.node.quorum_leader().map(|address| index_of(&address))
    }
}

pub fn index_of(address: &str) -> usize {
    (0..).find(|index| addr(*index) == address).unwrap()
}

/// `count` nodes, once the shards have settled. Those from `hosts_from` on are hosts.
pub async fn start_cluster(
    sim: &Simulation,
    (hosts_from, count): (usize, usize),
    props: &EntityProps<LoggingEntity>,
) -> Vec<Member> {
    let mut members = Vec::new();
    for index in 0..count {
        members.push(Member::start(sim, index, (index >= hosts_from).then_some(props)).await);
    }
    within(secs(5), "there is a leader", || members.iter().all(|it| it.leader().is_some())).await;
    tokio::time::sleep(secs(1)).await;
    members
}

pub async fn locate(entity: &ActorRef<EntityCommand>) -> Result<Instance, AskError> {
    entity.ask(|reply| EntityCommand::Locate(Duration::ZERO, reply), LONG).await
}

/// As a caller would, who knows that asking twice does no harm.
pub async fn locate_with_retries(entity: &ActorRef<EntityCommand>) -> Instance {
    loop {
        if let Ok(instance) = locate(entity).await {
            return instance;
        }
    }
}
