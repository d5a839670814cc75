//! The `airside.cluster` block.

use std::time::Duration;

use airside_core::internal::Block;
use airside_core::{Config, ConfigError};
use airside_remote::Address;

const MAX_ROLES: usize = 64;
/// The longest name of a cluster or a role, in bytes.
const MAX_NAME: usize = 255;

/// The cluster's settings. `reference.conf` describes each.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The cluster's name.
    pub name: String,
    /// How long leaving may take.
    pub leave_timeout: Duration,
    /// The transport's.
    pub remote: airside_remote::Settings,
    pub(crate) seeds: Vec<Address>,
    pub(crate) roles: Vec<String>,
    pub(crate) probe_period: Duration,
    pub(crate) remove_after: Duration,
}

impl Settings {
    /// Reads and checks them, and the transport's.
    pub fn read(config: &Config) -> Result<Self, ConfigError> {
        let block = Block::root(config, include_str!("reference.conf"))?.block("cluster")?;
        block.check_keys(&[])?;
        let is_name = |name: &str| (1..=MAX_NAME).contains(&name.len());
        let mut roles = block.list("roles")?;
        roles.sort();
        roles.dedup();
        if roles.len() > MAX_ROLES || !roles.iter().all(|role| is_name(role)) {
            let problem = format!("must be at most {MAX_ROLES} names of 1 to {MAX_NAME} bytes");
            return Err(block.error("roles", problem));
        }
        let name = |text: &str| is_name(text).then(|| text.to_owned());
        Ok(Self {
            name: block.read("name", format_args!("a name of 1 to {MAX_NAME} bytes"), name)?,
            leave_timeout: block.period("leave-timeout")?,
            remote: airside_remote::Settings::read(config)?,
            seeds: addresses(&block, "seeds")?,
            roles,
            probe_period: block.read("probe-period", "a duration of 10ms or more", |_| {
                block.period("probe-period").ok().filter(|period| period.as_millis() >= 10)
            })?,
            remove_after: block.period("remove-after")?,
        })
    }
}

/// The addresses at `key`, sorted, each once.
fn addresses(block: &Block, key: &str) -> Result<Vec<Address>, ConfigError> {
    let parse = |text: &String| text.trim().parse().map_err(|error| block.error(key, error));
    let mut addresses = block.list(key)?.iter().map(parse).collect::<Result<Vec<Address>, _>>()?;
    if addresses.iter().any(|address| address.port() == 0) {
        return Err(block.error(key, "needs a port other than 0"));
    }
    addresses.sort();
    addresses.dedup();
    Ok(addresses)
}
