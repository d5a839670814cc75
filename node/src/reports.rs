//! The JSON that describes a node. The server writes it, and the command line reads it.

use std::collections::BTreeMap;

use airside_cluster::{Cluster, Member};
use airside_core::ActorRef;
use airside_core::internal::actors::actor_handle;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub(crate) struct MembersReport {
    pub(crate) members: Vec<MemberReport>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct MemberReport {
    pub(crate) address: String,
    pub(crate) status: String,
    pub(crate) roles: Vec<String>,
    pub(crate) kinds: Vec<String>,
    /// In hexadecimal, since JavaScript cannot hold it as a number.
    pub(crate) incarnation: String,
    /// Whether this is the node that answers.
    #[serde(rename = "self")]
    pub(crate) is_self: bool,
}

impl MemberReport {
    pub(crate) fn of(member: &Member, own_address: &str) -> Self {
        Self {
            address: member.address().to_owned(),
            status: member.status().to_string(),
            roles: member.roles().to_vec(),
            kinds: member.kinds().map(str::to_owned).collect(),
            incarnation: format!("{:016x}", member.incarnation()),
            is_self: member.address() == own_address,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct RoutersReport {
    pub(crate) routers: Vec<RouterReport>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct RouterReport {
    pub(crate) path: String,
    pub(crate) strategy: String,
    pub(crate) routees: Vec<RouteeReport>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct RouteeReport {
    pub(crate) node: String,
    pub(crate) path: String,
    /// Its messages that are queued or running.
    pub(crate) depth: usize,
    /// The messages that it has taken so far.
    pub(crate) handled: u64,
}

impl RouterReport {
    /// `None` if `router` is none.
    pub(crate) fn of<M: Send + 'static>(router: &ActorRef<M>) -> Option<Self> {
        let report = |routee: &ActorRef<M>| RouteeReport {
            node: routee.node().unwrap_or_default().to_owned(),
            path: routee.path().to_owned(),
            depth: routee.depth(),
            handled: actor_handle(routee).handled(),
        };
        let (path, strategy) = (router.path().to_owned(), router.strategy()?.to_string());
        Some(Self { path, strategy, routees: router.routees().iter().map(report).collect() })
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct ShardsReport {
    pub(crate) leader: Option<String>,
    pub(crate) voters: Vec<String>,
    pub(crate) types: Vec<TypeShards>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct TypeShards {
    pub(crate) name: String,
    /// 1 for a singleton.
    pub(crate) shards: usize,
    /// How many of them each node has. Those that are moving are left out.
    pub(crate) owners: BTreeMap<String, usize>,
}

impl ShardsReport {
    #[cfg(feature = "entities")]
    pub(crate) fn of(cluster: &Cluster) -> Self {
        let Some(ownership) = cluster.sharding().map(|it| it.ownership()) else {
            return Self::default();
        };
        let types = ownership.types.into_iter();
        let types =
            types.map(|it| TypeShards { name: it.name, shards: it.shards, owners: it.owners });
        Self { leader: ownership.leader, voters: ownership.voters, types: types.collect() }
    }

    #[cfg(not(feature = "entities"))]
    pub(crate) fn of(_: &Cluster) -> Self {
        Self::default()
    }
}

impl TypeShards {
    /// How many have no owner, or are being handed off.
    pub(crate) fn moving(&self) -> usize {
        self.shards.saturating_sub(self.owners.values().sum())
    }
}
