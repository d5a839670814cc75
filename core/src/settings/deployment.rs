//! One entry of `airside.actor.deployment`.

use crate::actor::TimeLimits;
use crate::config::{ConfigBlock, ConfigError};
use crate::routing::{Resizer, RouteeSource, Router, RouterConfig, RuleTypes, Spread, Strategy};

use super::pattern::PathPattern;

const NO_EFFECT: &str = "Airside has no use for it";
const MAX_TOTAL: &str = "max-total-nr-of-instances";

/// A deployment entry: the configured settings of the actors at one path.
#[derive(Clone)]
pub struct Deployment {
    /// The path, which may have wildcards.
    pub path: String,
    /// The registered kind of the router's routees.
    pub kind: Option<String>,
    /// The router that the entry names, or `None` if the entry leaves that to the code.
    pub router_config: Option<RouterConfig>,
    pub(super) pattern: PathPattern,
    pub(crate) dispatcher: Option<String>,
    pub(crate) mailbox: Option<String>,
    pub(crate) time_limits: TimeLimits,
    pub(crate) pool_dispatcher: Option<ConfigBlock>,
    pub(crate) block: ConfigBlock,
    resizer: Option<Resizer>,
    spread: Option<Spread>,
    virtual_nodes: usize,
}

impl Deployment {
    /// Reads the entry for `path` from `entries`, which is the `deployment` block.
    pub(super) fn read(
        entries: &ConfigBlock,
        path: &str,
        rules: &RuleTypes,
        warnings: &mut Vec<String>,
    ) -> Result<Self, ConfigError> {
        let pattern = if path == "default" { "/**" } else { path };
        let pattern =
            PathPattern::parse(pattern).map_err(|problem| entries.error(path, problem))?;
        let block = entries.block(path)?.with_fallback(&entries.block("default")?);
        let ignored =
            ["remote", "target", "tail-chopping-router", "optimal-size-exploring-resizer"];
        let extra_keys: Vec<_> = rules.keys().map(String::as_str).chain(ignored).collect();
        block.check_keys_and_warn(&extra_keys, warnings)?;
        block.warn_ignored(&ignored, NO_EFFECT, warnings);
        if path == "default" {
            block.warn_ignored(&["pool-dispatcher"], "each entry has its own", warnings);
        }
        let pool_dispatcher = block.block("pool-dispatcher")?;
        let mut entry = Self {
            path: path.to_owned(),
            kind: block.optional_text("kind")?,
            router_config: None,
            pattern,
            dispatcher: block.optional_text("dispatcher")?,
            mailbox: block.optional_text("mailbox")?,
            time_limits: TimeLimits::read(&block)?,
            pool_dispatcher: block.has("pool-dispatcher").then_some(pool_dispatcher),
            resizer: read_resizer(&block, warnings)?,
            spread: read_spread(&block.block("cluster")?, warnings)?,
            virtual_nodes: match block.number("virtual-nodes-factor", 0..=10_000)? {
                0 => RouterConfig::VIRTUAL_NODES,
                points => points,
            },
            block,
        };
        if let Some(routing) = entry.read_routing(rules, warnings)? {
            let router = Router { routing: Some(routing), ..Router::from_config() };
            let router_config = resolve_router_config(Some(&entry), &router)
                .map_err(|problem| entry.error("router", problem))?;
            entry.router_config = Some(router_config);
        }
        Ok(entry)
    }

    /// Creates an error about `key` of this entry.
    pub fn error(&self, key: &str, problem: impl std::fmt::Display) -> ConfigError {
        self.block.error(key, problem)
    }

    /// Reads the routing strategy and the routees. Returns `None` if the entry names no router.
    fn read_routing(
        &self,
        rules: &RuleTypes,
        warnings: &mut Vec<String>,
    ) -> Result<Option<(Strategy, RouteeSource)>, ConfigError> {
        let block = &self.block;
        let routees = block.block("routees")?;
        routees.check_keys_and_warn(&[], warnings)?;
        let paths = routees.list("paths")?;
        let mut size = block.number("nr-of-instances", 1..=RouterConfig::MAX_ROUTEES)?;
        if self.spread.is_some() && !block.is_written("nr-of-instances") {
            size = block.block("cluster")?.number(MAX_TOTAL, 1..=RouterConfig::MAX_ROUTEES)?;
        }
        let Some(strategy) = read_strategy(block, rules)? else {
            // The default entry passes these keys on to the entries that do name a router.
            if self.path != "default" {
                block.warn_ignored(&["nr-of-instances", "routees"], "no router is named", warnings);
            }
            return Ok(None);
        };
        let name = block.text("router")?;
        if let Some(key) = routees.optional_text("key")?.filter(|_| !name.ends_with("-pool")) {
            if !paths.is_empty() {
                return Err(routees.error("key", "cannot be used together with routees.paths"));
            }
            block.warn_ignored(&["nr-of-instances"], "a group has the actors of its key", warnings);
            return Ok(Some((strategy, RouteeSource::Key(key))));
        }
        if name.ends_with("-group") && paths.is_empty() {
            return Err(block.error("router", "a group needs routees.paths or routees.key"));
        }
        if paths.is_empty() || name.ends_with("-pool") {
            block.warn_ignored(&["routees"], "a pool creates its routees", warnings);
            return Ok(Some((strategy, RouteeSource::Pool(size))));
        }
        if let Some(path) = paths.iter().find(|path| !path.starts_with('/')) {
            return Err(routees.error("paths", format_args!("{path:?} must start with \"/\"")));
        }
        block.warn_ignored(&["nr-of-instances"], "a group has the routees at its paths", warnings);
        let paths = paths.iter().map(|path| without_user_guardian(path)).collect();
        Ok(Some((strategy, RouteeSource::Group(paths))))
    }
}

/// Removes the `/user` with which Akka's paths begin. Airside has no user guardian.
fn without_user_guardian(path: &str) -> String {
    match path.strip_prefix("/user/") {
        Some(rest) => format!("/{rest}"),
        None => path.to_owned(),
    }
}

/// Combines the `router` from the code with its deployment `entry`. If both have a setting, the
/// entry wins.
pub(crate) fn resolve_router_config(
    entry: Option<&Deployment>,
    router: &Router,
) -> Result<RouterConfig, String> {
    let configured = entry.and_then(|entry| entry.router_config.clone());
    let routing = match configured {
        Some(configured) => Some((configured.strategy, configured.routees)),
        None => router.routing.clone(),
    };
    let missing = "it takes its router from the config, but no deployment entry for it names one";
    let (strategy, routees) = routing.ok_or(missing)?;
    // If the entry has replaced the code's pool with a group, the pool's resizer does not apply.
    let is_pool = matches!(routees, RouteeSource::Pool(_));
    let resizer_from_code = if is_pool { router.resizer.clone() } else { None };
    // Actors can be registered under a key on any node, so such a group always spans the cluster.
    let spread_of_key = matches!(routees, RouteeSource::Key(_)).then(Spread::default);
    let spread = entry.and_then(|entry| entry.spread.clone()).or(router.spread.clone());
    let router_config = RouterConfig {
        virtual_nodes: entry.map_or(RouterConfig::VIRTUAL_NODES, |entry| entry.virtual_nodes),
        resizer: entry.and_then(|entry| entry.resizer.clone()).or(resizer_from_code),
        spread: spread.or(spread_of_key),
        strategy,
        routees,
    };
    match router_config.validate() {
        Some(problem) => Err(problem),
        None => Ok(router_config),
    }
}

/// Reads the `router` key. Returns `None` for `from-code`.
fn read_strategy(block: &ConfigBlock, rules: &RuleTypes) -> Result<Option<Strategy>, ConfigError> {
    let built_in = [
        Strategy::RoundRobin,
        Strategy::Random,
        Strategy::SmallestMailbox,
        Strategy::Broadcast,
        Strategy::ScatterGather(block.period("within")?),
        Strategy::ConsistentHashing,
        Strategy::Balancing,
    ];
    let all: Vec<_> =
        built_in.into_iter().chain(rules.keys().cloned().map(Strategy::Custom)).collect();
    let names: Vec<_> = all.iter().map(Strategy::to_string).collect();
    block.read("router", format_args!("\"from-code\" or one of {names:?}"), |name| {
        let bare = name.strip_suffix("-pool").or(name.strip_suffix("-group")).unwrap_or(name);
        match names.iter().position(|known| known == name || known == bare) {
            Some(index) => Some(Some(all[index].clone())),
            None if name == "from-code" => Some(None),
            None => None,
        }
    })
}

fn read_resizer(
    entry: &ConfigBlock,
    warnings: &mut Vec<String>,
) -> Result<Option<Resizer>, ConfigError> {
    let block = entry.block("resizer")?;
    block.check_keys_and_warn(&["stop-delay"], warnings)?;
    block.warn_ignored(&["stop-delay"], "a routee that leaves finishes its mailbox", warnings);
    // A resizer block that has keys, but no `enabled`, counts as enabled.
    let implied = !block.keys().is_empty() && !block.has("enabled");
    let resizer = Resizer::read(&block)?;
    Ok((block.switch("enabled")? || implied).then_some(resizer))
}

/// Reads the `cluster` block of an entry. Returns `None` if the block is not enabled.
fn read_spread(
    block: &ConfigBlock,
    warnings: &mut Vec<String>,
) -> Result<Option<Spread>, ConfigError> {
    block.check_keys_and_warn(&["use-role"], warnings)?;
    block.number(MAX_TOTAL, 1..=RouterConfig::MAX_ROUTEES)?;
    let mut roles = block.names("use-roles")?;
    if block.has("use-role") {
        roles.extend(block.optional_text("use-role")?);
    }
    let spread = Spread {
        per_node: block.number("max-nr-of-instances-per-node", 1..=RouterConfig::MAX_ROUTEES)?,
        allow_local: block.switch("allow-local-routees")?,
        roles,
    };
    if !block.is_written("enabled") && !block.path().ends_with(".default.cluster") {
        block.warn_ignored(&block.keys(), "cluster.enabled is not on", warnings);
    }
    Ok(block.switch("enabled")?.then_some(spread))
}
