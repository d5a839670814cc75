//! The JSON that describes a node. The server writes it, and the command line reads it.

use airside_cluster::Member;
use airside_core::ActorRef;
use airside_core::internal::control;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub(crate) struct Members {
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
    pub(super) fn of(member: &Member, own_address: &str) -> Self {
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
pub(crate) struct Routers {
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
    pub(super) fn of<M: Send + 'static>(router: &ActorRef<M>) -> Option<Self> {
        let report = |routee: &ActorRef<M>| RouteeReport {
            node: routee.node().unwrap_or_default().to_owned(),
            path: routee.path().to_owned(),
            depth: routee.depth(),
            handled: control(routee).handled(),
        };
        let (path, strategy) = (router.path().to_owned(), router.strategy()?.to_string());
        Some(Self { path, strategy, routees: router.routees().iter().map(report).collect() })
    }
}
