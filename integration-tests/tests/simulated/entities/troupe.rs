//! Nodes with voters, an entity type and a singleton.

use std::time::Duration;

use airside::testkit::Simulation;
use airside::{ActorRef, AskError, Config, Entities, EntityProps, Node};
use futures_util::future::join_all;

use super::chronicle::{Act, Place, Player};
use crate::stage::*;

#[derive(Clone)]
pub struct Member {
    pub node: Node,
    pub players: Entities<Act>,
    pub soloist: ActorRef<Act>,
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
        props: Option<&EntityProps<Player>>,
    ) -> Self {
        let node = sim.start(&at(index), Node::builder(config)).await.unwrap();
        let (players, soloist) = match props {
            Some(it) => {
                (node.entities("players", it.clone()), node.singleton("soloist", it.clone()))
            }
            None => (node.remote_entities("players"), node.remote_singleton("soloist")),
        };
        Self { node, players: players.unwrap(), soloist: soloist.unwrap() }
    }

    /// The first three nodes are the voters.
    pub async fn start(
        sim: &Simulation,
        index: usize,
        props: Option<&EntityProps<Player>>,
    ) -> Self {
        Self::start_with(sim, index, with_voters(0..3), props).await
    }

    pub fn player(&self, id: usize) -> ActorRef<Act> {
        self.players.get(&id.to_string())
    }

    /// Of the first `count` entities, which must all answer.
    pub async fn places(&self, count: usize) -> Vec<Place> {
        let asking = (0..count).map(|id| async move { place(&self.player(id)).await.unwrap() });
        join_all(asking).await
    }

    /// The index of the leader.
    pub fn leader(&self) -> Option<usize> {
        self.node.quorum_leader().map(|address| index_of(&address))
    }
}

pub fn index_of(address: &str) -> usize {
    (0..).find(|index| at(*index) == address).unwrap()
}

/// `count` nodes, once the shards have settled. Those from `hosts_from` on are hosts.
pub async fn troupe(
    sim: &Simulation,
    (hosts_from, count): (usize, usize),
    props: &EntityProps<Player>,
) -> Vec<Member> {
    let mut members = Vec::new();
    for index in 0..count {
        members.push(Member::start(sim, index, (index >= hosts_from).then_some(props)).await);
    }
    within(secs(5), "there is a leader", || members.iter().all(|it| it.leader().is_some())).await;
    tokio::time::sleep(secs(1)).await;
    members
}

pub async fn place(entity: &ActorRef<Act>) -> Result<Place, AskError> {
    entity.ask(|reply| Act::Whereabouts(Duration::ZERO, reply), LONG).await
}

/// As a caller would, who knows that asking twice does no harm.
pub async fn place_at_last(entity: &ActorRef<Act>) -> Place {
    loop {
        if let Ok(place) = place(entity).await {
            return place;
        }
    }
}
