//! The description of a router: its strategy, its routees and their place in a cluster.

use std::fmt;
use std::time::Duration;

use super::Resizer;

/// How a router picks routees.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[doc(alias = "RoutingStrategy")]
pub enum Strategy {
    /// Picks each routee in turn, exactly evenly.
    RoundRobin,
    /// Picks a routee uniformly at random.
    Random,
    /// Picks the routee with the fewest messages queued or being handled, on any node. Routees that
    /// tie are picked in turn.
    SmallestMailbox,
    /// Sends to every routee. This needs [`Props::cloneable`](crate::Props::cloneable).
    Broadcast,
    /// Sends to every routee, and the first reply wins. The duration caps the timeout of an ask.
    /// This needs [`Props::cloneable`](crate::Props::cloneable).
    ScatterGather(Duration),
    /// Picks the same routee for the same key. This needs
    /// [`Props::with_hash_key`](crate::Props::with_hash_key).
    ConsistentHashing,
    /// The routees of a local pool share one mailbox, and an idle routee takes the next message.
    Balancing,
    /// Uses the [`Rule`](crate::Rule) that is registered under this name.
    Custom(String),
}

/// Shows the name that the strategy has in a config.
impl fmt::Display for Strategy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::RoundRobin => "round-robin",
            Self::Random => "random",
            Self::SmallestMailbox => "smallest-mailbox",
            Self::Broadcast => "broadcast",
            Self::ScatterGather(_) => "scatter-gather",
            Self::ConsistentHashing => "consistent-hashing",
            Self::Balancing => "balancing",
            Self::Custom(name) => name,
        })
    }
}

/// Describes a router. A deployment entry for the router's path overrides it.
#[derive(Clone, Debug)]
pub struct Router {
    pub(crate) routing: Option<(Strategy, RouteeSource)>,
    pub(crate) resizer: Option<Resizer>,
    pub(crate) spread: Option<Spread>,
}

impl Router {
    /// A router that the deployment entry for its path describes. If there is no such entry,
    /// spawning the router fails.
    pub fn from_config() -> Self {
        Self { routing: None, resizer: None, spread: None }
    }

    /// A pool, which creates and supervises `size` routees. The size is at most 1,000,000.
    pub fn pool(strategy: Strategy, size: usize) -> Self {
        Self { routing: Some((strategy, RouteeSource::Pool(size))), ..Self::from_config() }
    }

    /// A group, which routes to whichever actors are at `paths`.
    pub fn group(strategy: Strategy, paths: impl IntoIterator<Item: Into<String>>) -> Self {
        let paths = paths.into_iter().map(Into::into).collect();
        Self { routing: Some((strategy, RouteeSource::Group(paths))), ..Self::from_config() }
    }

    /// A pool with [`Strategy::RoundRobin`].
    pub fn round_robin(size: usize) -> Self {
        Self::pool(Strategy::RoundRobin, size)
    }

    /// A pool with [`Strategy::Random`].
    pub fn random(size: usize) -> Self {
        Self::pool(Strategy::Random, size)
    }

    /// A pool with [`Strategy::SmallestMailbox`].
    pub fn smallest_mailbox(size: usize) -> Self {
        Self::pool(Strategy::SmallestMailbox, size)
    }

    /// A pool with [`Strategy::Broadcast`].
    pub fn broadcast(size: usize) -> Self {
        Self::pool(Strategy::Broadcast, size)
    }

    /// A pool with [`Strategy::ScatterGather`].
    pub fn scatter_gather(size: usize, within: Duration) -> Self {
        Self::pool(Strategy::ScatterGather(within), size)
    }

    /// A pool with [`Strategy::ConsistentHashing`].
    pub fn consistent_hashing(size: usize) -> Self {
        Self::pool(Strategy::ConsistentHashing, size)
    }

    /// Lets the pool grow and shrink with its load.
    #[must_use]
    pub fn with_resizer(self, resizer: Resizer) -> Self {
        Self { resizer: Some(resizer), ..self }
    }

    /// Limits where in a cluster the routees may be.
    #[must_use]
    pub fn with_spread(self, spread: Spread) -> Self {
        Self { spread: Some(spread), ..self }
    }
}

/// Limits which members of a cluster may have a router's routees, and how many each may have.
///
/// By default, every member may have any number of routees.
#[doc(alias = "ClusterRouterSettings")]
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Spread {
    pub(crate) per_node: usize,
    pub(crate) allow_local: bool,
    pub(crate) roles: Vec<String>,
}

impl Default for Spread {
    fn default() -> Self {
        Self { per_node: usize::MAX, allow_local: true, roles: Vec::new() }
    }
}

impl Spread {
    /// Allows at most `limit` of a pool's routees on each member.
    #[must_use]
    pub fn with_max_per_node(self, limit: usize) -> Self {
        Self { per_node: limit, ..self }
    }

    /// Allows no routees on the router's own node.
    #[must_use]
    pub fn without_local(self) -> Self {
        Self { allow_local: false, ..self }
    }

    /// Allows routees only on members that have `role`. If this is called several times, a member
    /// must have all of the roles.
    #[must_use]
    pub fn with_role(mut self, role: impl Into<String>) -> Self {
        self.roles.push(role.into());
        self
    }
}

/// Where a router's routees come from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RouteeSource {
    /// The router creates this many routees.
    Pool(usize),
    /// The router looks for its routees at these paths.
    Group(Vec<String>),
    /// The routees are the actors that are registered under the service key of this name.
    Key(String),
}

/// The effective settings of a router, after its deployment entry is applied to its [`Router`].
#[derive(Clone, Debug)]
pub struct RouterConfig {
    /// How the router picks routees.
    pub strategy: Strategy,
    /// Where the routees come from.
    pub routees: RouteeSource,
    /// How many points each routee has on the hash ring.
    pub virtual_nodes: usize,
    /// How a pool adapts its size.
    pub resizer: Option<Resizer>,
    /// Where the routees may be, if the router spans the cluster.
    pub spread: Option<Spread>,
}

impl RouterConfig {
    pub(crate) const MAX_ROUTEES: usize = 1_000_000;
    pub(crate) const VIRTUAL_NODES: usize = 256;

    /// Returns the allowed pool size that is closest to `wanted`.
    pub fn clamp(&self, wanted: usize) -> usize {
        let (lower, upper) = self.resizer.as_ref().map_or((1, usize::MAX), Resizer::bounds);
        wanted.clamp(lower, upper).min(Self::MAX_ROUTEES)
    }

    /// Returns how many routees a member with `roles` may have.
    pub fn capacity_on(&self, roles: &[String], is_local: bool) -> usize {
        let Some(spread) = &self.spread else { return 0 };
        let is_allowed = (spread.allow_local || !is_local)
            && spread.roles.iter().all(|role| roles.contains(role));
        if is_allowed { spread.per_node } else { 0 }
    }

    /// Returns the roles that a member needs to have routees.
    pub fn roles(&self) -> &[String] {
        self.spread.as_ref().map_or(&[], |spread| &spread.roles)
    }

    /// Returns the words for the members that may have routees, such as `other member`.
    pub fn describe_members(&self) -> String {
        let allows_local = self.spread.as_ref().is_none_or(|spread| spread.allow_local);
        let member = if allows_local { "member" } else { "other member" };
        match self.roles() {
            [] => member.to_owned(),
            roles => format!("{member} with the roles {roles:?}"),
        }
    }

    /// Returns what is invalid or contradictory in these settings, if anything.
    pub(crate) fn validate(&self) -> Option<String> {
        let is_group = !matches!(self.routees, RouteeSource::Pool(_));
        let is_fixed_local_pool = !is_group && self.resizer.is_none() && self.spread.is_none();
        match &self.routees {
            RouteeSource::Pool(size) if !(1..=Self::MAX_ROUTEES).contains(size) => {
                Some(format!("a pool has 1 to {} routees, not {size}", Self::MAX_ROUTEES))
            }
            RouteeSource::Group(paths) if let Some(path) = paths.iter().find(|it| !is_path(it)) => {
                Some(format!("{path:?} is no actor path, such as \"/orders/writer\""))
            }
            _ if self.strategy == Strategy::Balancing && !is_fixed_local_pool => {
                Some("a balancing router is a local pool without a resizer".to_owned())
            }
            _ if is_group && self.resizer.is_some() => Some("a group has no resizer".to_owned()),
            _ => self.resizer.as_ref().and_then(Resizer::validate),
        }
    }
}

fn is_path(text: &str) -> bool {
    text.strip_prefix('/').is_some_and(|names| !names.split('/').any(str::is_empty))
}
