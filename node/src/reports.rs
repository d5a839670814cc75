//! The JSON reports that describe a node. The HTTP server writes them, and the command line reads
//! them.

use std::collections::BTreeMap;

use airside_cluster::{Cluster, Member};
use airside_core::ActorRef;
use airside_core::internal::actors::actor_handle;
use airside_core::internal::inspection::{Activity, ActorReport};
use serde::{Deserialize, Serialize};

/// The body of `GET /members`.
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
    /// This is a hexadecimal string, because a JavaScript number cannot hold 64 bits.
    pub(crate) incarnation: String,
    /// Whether this member is the node that wrote the report.
    #[serde(rename = "self")]
    pub(crate) is_self: bool,
    /// Whether the member answers the node that wrote the report. Release 1 does not report this.
    #[serde(rename = "answering")]
    pub(crate) is_answering: Option<bool>,
}

impl MemberReport {
    pub(crate) fn new(member: &Member, own_address: &str) -> Self {
        Self {
            address: member.address().to_owned(),
            status: member.status().to_string(),
            roles: member.roles().to_vec(),
            kinds: member.kinds().map(str::to_owned).collect(),
            incarnation: format!("{:016x}", member.incarnation()),
            is_self: member.address() == own_address,
            is_answering: Some(member.is_answering()),
        }
    }
}

/// The body of `GET /routers`.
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
    /// The number of the routee's messages that are queued or being handled.
    pub(crate) depth: usize,
    /// The number of messages that the routee has taken from its mailbox so far.
    pub(crate) handled: u64,
}

impl RouterReport {
    /// Returns `None` if `router` is not a router.
    pub(crate) fn new<M: Send + 'static>(router: &ActorRef<M>) -> Option<Self> {
        let report = |routee: &ActorRef<M>| RouteeReport {
            node: routee.node().unwrap_or_default().to_owned(),
            path: routee.path().to_owned(),
            depth: routee.depth(),
            handled: actor_handle(routee).handled(),
        };
        let path = router.path().to_owned();
        let strategy = router.strategy()?.to_string();
        Some(Self { path, strategy, routees: router.routees().iter().map(report).collect() })
    }
}

/// The body of `GET /shards`. It is empty on a node that has no voters.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct ShardsReport {
    pub(crate) leader: Option<String>,
    pub(crate) voters: Vec<String>,
    /// The health of each voter, by address. Release 1 does not report this.
    #[serde(default)]
    pub(crate) voter_health: BTreeMap<String, String>,
    pub(crate) types: Vec<TypeShards>,
}

/// Where the shards of one entity type or singleton are.
#[derive(Serialize, Deserialize)]
pub(crate) struct TypeShards {
    pub(crate) name: String,
    /// The number of shards, which is 1 for a singleton.
    pub(crate) shards: usize,
    /// The number of shards that each node owns. Shards that are being handed off are not counted.
    pub(crate) owners: BTreeMap<String, usize>,
}

impl ShardsReport {
    #[cfg(feature = "entities")]
    pub(crate) fn new(cluster: &Cluster) -> Self {
        let Some(ownership) = cluster.sharding().map(|sharding| sharding.ownership()) else {
            return Self::default();
        };
        let types = ownership.types.into_iter();
        let types = types.map(|report| TypeShards {
            name: report.name,
            shards: report.shards,
            owners: report.owners,
        });
        let mut voter_health = BTreeMap::new();
        for (address, health) in ownership.voter_health {
            voter_health.insert(address, health.to_string());
        }
        Self {
            leader: ownership.leader,
            voters: ownership.voters,
            voter_health,
            types: types.collect(),
        }
    }

    #[cfg(not(feature = "entities"))]
    pub(crate) fn new(_: &Cluster) -> Self {
        Self::default()
    }
}

impl TypeShards {
    /// The number of shards that have no owner, or are being handed off.
    pub(crate) fn moving(&self) -> usize {
        self.shards.saturating_sub(self.owners.values().sum())
    }
}

/// The body of `GET /actors`.
#[derive(Serialize, Deserialize)]
pub(crate) struct ActorsReport {
    pub(crate) actors: Vec<ActorRow>,
    pub(crate) unanswered: Vec<UnansweredMember>,
}

/// One actor. Nodes also send it to each other, so its names are wire format.
#[derive(Serialize, Deserialize)]
pub(crate) struct ActorRow {
    pub(crate) path: String,
    pub(crate) node: String,
    pub(crate) kind: String,
    pub(crate) depth: u64,
    pub(crate) handled: u64,
    /// How long the actor has been in `activity`.
    pub(crate) busy_ms: u64,
    /// `handler`, `start` or `stop`.
    pub(crate) activity: Option<String>,
    /// The target of an ask that the actor waits for.
    pub(crate) waits_for: Option<String>,
}

impl ActorRow {
    pub(crate) fn new(report: &ActorReport, node: &str) -> Self {
        let name = |activity| match activity {
            Activity::Start => "start",
            Activity::Handler => "handler",
            Activity::Stop => "stop",
        };
        Self {
            path: report.path.clone(),
            node: node.to_owned(),
            kind: report.kind.clone(),
            depth: report.depth as u64,
            handled: report.handled,
            busy_ms: report.busy.as_millis() as u64,
            activity: report.activity.map(|activity| name(activity).to_owned()),
            waits_for: report.waits_for.clone(),
        }
    }
}

/// A member that a report leaves out.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct UnansweredMember {
    pub(crate) node: String,
    pub(crate) reason: String,
}

/// The body of `POST /actors/kill`. A row of `GET /actors` is a valid one.
#[derive(Serialize, Deserialize)]
pub(crate) struct KillRequest {
    pub(crate) node: Option<String>,
    pub(crate) path: String,
}

/// The answer to `POST /actors/kill`.
#[derive(Serialize, Deserialize)]
pub(crate) struct KillReport {
    pub(crate) node: String,
    pub(crate) path: String,
    #[serde(rename = "terminated")]
    pub(crate) has_terminated: bool,
}
