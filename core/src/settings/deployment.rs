//! One entry of `airside.actor.deployment`.

use crate::config::{ConfigBlock, ConfigError};
use crate::routing::{Resizer, RouteeSource, Router, RouterConfig, RuleTypes, Spread, Strategy};

use super::pattern::PathPattern;

const NO_EFFECT: &str = "Airside has no use for it";

/// What the config says about the actors at one path.
#[derive(Clone)]
pub struct Deployment {
    /// The path, which may have wildcards.
    pub path: String,
    /// The kind of its routees.
    pub kind: Option<String>,
    /// Its router, unless that is left to the code.
    pub router_config: Option<RouterConfig>,
    pub(super) pattern: PathPattern,
    pub(crate) dispatcher: Option<String>,
    pub(crate) mailbox: Option<String>,
    pub(crate) pool_dispatcher: Option<ConfigBlock>,
    pub(crate) block: ConfigBlock,
    resizer: Option<Resizer>,
    spread: Option<Spread>,
    ring_points: usize,
}

impl Deployment {
    /// Reads the entry `path` of `table`.
    pub(super) fn read(
        table: &ConfigBlock,
        path: &str,
        rules: &RuleTypes,
        warnings: &mut Vec<String>,
    ) -> Result<Self, ConfigError> {
        let pattern = if path == "default" { "/**" } else { path };
        let pattern = PathPattern::parse(pattern).map_err(|problem| table.error(path, problem))?;
        let block = table.block(path)?.over(&table.block("default")?);
        let ignored =
            ["remote", "target", "tail-chopping-router", "optimal-size-exploring-resizer"];
        block.check_keys(&Vec::from_iter(rules.keys().map(String::as_str).chain(ignored)))?;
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
            pool_dispatcher: block.has("pool-dispatcher").then_some(pool_dispatcher),
            resizer: read_resizer(&block, warnings)?,
            spread: read_spread(&block.block("cluster")?)?,
            ring_points: match block.number("virtual-nodes-factor", 0..=10_000)? {
                0 => RouterConfig::RING_POINTS,
                points => points,
            },
            block,
        };
        if let Some(routing) = entry.read_routing(rules, warnings)? {
            let router = Router { routing: Some(routing), ..Router::from_config() };
            let router_config =
                reconcile(Some(&entry), &router).map_err(|it| entry.error("router", it))?;
            entry.router_config = Some(router_config);
        }
        Ok(entry)
    }

    /// An error about the key `key` of this entry.
    pub fn error(&self, key: &str, problem: impl std::fmt::Display) -> ConfigError {
        self.block.error(key, problem)
    }

    fn read_routing(
        &self,
        rules: &RuleTypes,
        warnings: &mut Vec<String>,
    ) -> Result<Option<(Strategy, RouteeSource)>, ConfigError> {
        let block = &self.block;
        let routees = block.block("routees")?;
        routees.check_keys(&[])?;
        let paths = routees.list("paths")?;
        let mut size = block.number("nr-of-instances", 1..=RouterConfig::MAX_ROUTEES)?;
        if self.spread.is_some() && !block.has("nr-of-instances") {
            size = block.block("cluster")?.number(MAX_TOTAL, 1..=RouterConfig::MAX_ROUTEES)?;
        }
        let Some(strategy) = read_strategy(block, rules)? else {
            // The default's keys are there for the entries that do name one.
            if self.path != "default" {
                block.warn_ignored(&["nr-of-instances", "routees"], "no router is named", warnings);
            }
            return Ok(None);
        };
        let name = block.text("router")?;
        if name.ends_with("-group") && paths.is_empty() {
            return Err(block.error("router", "a group needs routees.paths"));
        }
        if paths.is_empty() || name.ends_with("-pool") {
            block.warn_ignored(&["routees"], "a pool creates its routees", warnings);
            return Ok(Some((strategy, RouteeSource::Pool(size))));
        }
        if let Some(path) = paths.iter().find(|path| !path.starts_with('/')) {
            return Err(routees.error("paths", format_args!("{path:?} must start with \"/\"")));
        }
        block.warn_ignored(&["nr-of-instances"], "a group has the routees at its paths", warnings);
        // Akka's paths begin at its user guardian.
        let bare =
            |path: &String| path.strip_prefix("/user/").map_or(path.clone(), |it| format!("/{it}"));
        Ok(Some((strategy, RouteeSource::Group(paths.iter().map(bare).collect()))))
    }
}

/// The plan for `router` under `entry`, which wins wherever it says something.
pub(super) fn reconcile(
    entry: Option<&Deployment>,
    router: &Router,
) -> Result<RouterConfig, String> {
    let configured = entry.and_then(|entry| entry.router_config.clone());
    let routing = configured
        .map(|router_config| (router_config.strategy, router_config.routees))
        .or(router.routing.clone());
    let missing = "it takes its router from the config, but no deployment entry for it names one";
    let (strategy, routees) = routing.ok_or(missing)?;
    let coded_resizer = router.resizer.clone().filter(|_| matches!(routees, RouteeSource::Pool(_)));
    let router_config = RouterConfig {
        ring_points: entry.map_or(RouterConfig::RING_POINTS, |entry| entry.ring_points),
        resizer: entry.and_then(|entry| entry.resizer.clone()).or(coded_resizer),
        spread: entry.and_then(|entry| entry.spread.clone()).or(router.spread.clone()),
        strategy,
        routees,
    };
    router_config.validate().map_or(Ok(router_config), Err)
}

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
        let known = names.iter().position(|known| known == name || known == bare);
        known.map(|index| Some(all[index].clone())).or((name == "from-code").then_some(None))
    })
}

fn read_resizer(
    entry: &ConfigBlock,
    warnings: &mut Vec<String>,
) -> Result<Option<Resizer>, ConfigError> {
    let block = entry.block("resizer")?;
    block.check_keys(&["stop-delay"])?;
    block.warn_ignored(&["stop-delay"], "a routee that leaves finishes its mailbox", warnings);
    let implied = !block.keys().is_empty() && !block.has("enabled");
    let resizer = Resizer::read(&block)?;
    Ok((block.switch("enabled")? || implied).then_some(resizer))
}

const MAX_TOTAL: &str = "max-total-nr-of-instances";

fn read_spread(block: &ConfigBlock) -> Result<Option<Spread>, ConfigError> {
    block.check_keys(&["use-role"])?;
    block.number(MAX_TOTAL, 1..=RouterConfig::MAX_ROUTEES)?;
    let mut roles = block.list("use-roles")?;
    if block.has("use-role") {
        roles.extend(block.optional_text("use-role")?);
    }
    let spread = Spread {
        per_node: block.number("max-nr-of-instances-per-node", 1..=RouterConfig::MAX_ROUTEES)?,
        allow_local: block.switch("allow-local-routees")?,
        roles,
    };
    Ok(block.switch("enabled")?.then_some(spread))
}
