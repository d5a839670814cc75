//! The `airside.cluster` block.

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use airside_core::internal::config::ConfigBlock;
use airside_core::{Config, ConfigError};
use airside_remote::Address;

use crate::topics::TopicSettings;

/// The shortest and the longest lease.
pub(crate) const LEASE_MILLIS: RangeInclusive<u64> = 1000..=3_600_000;
const MAX_ROLES: usize = 64;
/// The longest name of a cluster or a role, in bytes.
const MAX_NAME: usize = 255;

/// The cluster's settings. `reference.conf` describes each of them.
#[derive(Clone, Debug)]
pub struct ClusterSettings {
    /// The cluster's name.
    pub name: String,
    /// How long the node continues to serve after it is told to leave.
    pub leave_delay: Duration,
    /// How long leaving may take.
    pub leave_timeout: Duration,
    /// The settings of the transport.
    pub remote: airside_remote::RemoteSettings,
    pub(crate) seeds: Vec<Address>,
    pub(crate) roles: Vec<String>,
    pub(crate) probe_period: Duration,
    pub(crate) remove_after: Duration,
    /// The settings of the quorum.
    pub quorum: QuorumSettings,
    #[cfg_attr(not(feature = "entities"), expect(dead_code))]
    pub(crate) entities: ShardingSettings,
    pub(crate) topics: TopicSettings,
}

/// The settings of the quorum.
#[derive(Clone, Debug)]
pub struct QuorumSettings {
    /// The addresses of the voters, sorted.
    pub voters: Vec<Address>,
    /// The folder in which a voter stores its data.
    pub data_dir: Option<PathBuf>,
    /// How long a lease lasts.
    pub lease: Duration,
    /// If this is set, the node is its own voter, and keeps all its data in this folder.
    pub standalone: Option<PathBuf>,
    /// Whether there are seeds besides the voters.
    pub has_seeds: bool,
}

/// The settings in the `airside.cluster.entities` block.
#[derive(Clone, Debug)]
#[cfg_attr(not(feature = "entities"), expect(dead_code))]
pub(crate) struct ShardingSettings {
    pub(crate) idle_timeout: Option<Duration>,
    pub(crate) shard_buffer: usize,
    pub(crate) owner_timeout: Duration,
    pub(crate) hand_off_timeout: Duration,
}

impl ClusterSettings {
    /// The keys and their defaults.
    pub const REFERENCE: &str = include_str!("reference.conf");

    /// Reads and checks the settings of the cluster and of the transport.
    pub fn read(config: &Config) -> Result<Self, ConfigError> {
        let block = ConfigBlock::root(config, Self::REFERENCE)?.block("cluster")?;
        block.check_keys(&[])?;
        let is_name = |name: &str| (1..=MAX_NAME).contains(&name.len());
        let mut roles = block.names("roles")?;
        roles.sort();
        roles.dedup();
        if roles.len() > MAX_ROLES || !roles.iter().all(|role| is_name(role)) {
            let problem = format!("must be at most {MAX_ROLES} names of 1 to {MAX_NAME} bytes");
            return Err(block.error("roles", problem));
        }
        let parse_name = |text: &str| is_name(text).then(|| text.to_owned());
        let mut seeds = addresses(&block, "seeds")?;
        let quorum = QuorumSettings::read(&block, &seeds)?;
        seeds.extend(quorum.voters.iter().cloned());
        seeds.sort();
        seeds.dedup();
        Ok(Self {
            name: block.read(
                "name",
                format_args!("a name of 1 to {MAX_NAME} bytes"),
                parse_name,
            )?,
            leave_delay: block.duration("leave-delay")?,
            leave_timeout: block.period("leave-timeout")?,
            remote: airside_remote::RemoteSettings::read(config)?,
            seeds,
            quorum,
            entities: ShardingSettings::read(&block.block("entities")?)?,
            topics: TopicSettings::read(&block.block("topics")?)?,
            roles,
            probe_period: block.read("probe-period", "a duration of 10ms or more", |_| {
                block.period("probe-period").ok().filter(|period| period.as_millis() >= 10)
            })?,
            remove_after: block.period("remove-after")?,
        })
    }
}

impl QuorumSettings {
    fn read(block: &ConfigBlock, seeds: &[Address]) -> Result<Self, ConfigError> {
        let voters = addresses(block, "voters")?;
        for key in ["voters", "standalone"] {
            if !cfg!(feature = "entities") && !block.list(key)?.is_empty() {
                let problem = "needs a program that is built with the entities feature of airside";
                return Err(block.error(key, problem));
            }
        }
        if ![0, 1, 3, 5].contains(&voters.len()) {
            let problem = format!("must be 1, 3 or 5 different addresses, not {}", voters.len());
            return Err(block.error("voters", problem));
        }
        let data_dir = block.optional_text("data-dir")?.map(PathBuf::from);
        let standalone = block.optional_text("standalone")?.map(PathBuf::from);
        if standalone.is_some() && (!voters.is_empty() || !seeds.is_empty() || data_dir.is_some()) {
            let problem = "cannot be used together with seeds, voters or data-dir";
            return Err(block.error("standalone", problem));
        }
        Ok(Self {
            has_seeds: seeds.iter().any(|seed| !voters.contains(seed)),
            voters,
            data_dir: data_dir.or(standalone.clone()),
            standalone,
            lease: block.read("lease", "a duration from 1s to 1h", |_| {
                let lease = block.period("lease").ok()?;
                LEASE_MILLIS.contains(&u64::try_from(lease.as_millis()).ok()?).then_some(lease)
            })?,
        })
    }
}

impl ShardingSettings {
    fn read(block: &ConfigBlock) -> Result<Self, ConfigError> {
        block.check_keys(&[])?;
        // The outer `None` means that the value is invalid, and the inner `None` means `off`.
        let idle_timeout = |_: &str| match block.period("idle-timeout") {
            Ok(timeout) => Some(Some(timeout)),
            Err(_) => matches!(block.switch("idle-timeout"), Ok(false)).then_some(None),
        };
        Ok(Self {
            idle_timeout: block.read("idle-timeout", "a duration above 0, or off", idle_timeout)?,
            shard_buffer: block.bytes("shard-buffer", 1 << 10..=1 << 30)?,
            owner_timeout: block.period("owner-timeout")?,
            hand_off_timeout: block.period("hand-off-timeout")?,
        })
    }
}

/// Reads the addresses at `key`, sorted and without duplicates.
fn addresses(block: &ConfigBlock, key: &str) -> Result<Vec<Address>, ConfigError> {
    let mut addresses = Vec::new();
    for item in block.list(key)? {
        addresses.extend(Address::parse_list(&item).map_err(|error| block.error(key, error))?);
    }
    if addresses.iter().any(|address| address.port() == 0) {
        return Err(block.error(key, "needs a port other than 0"));
    }
    addresses.sort();
    addresses.dedup();
    Ok(addresses)
}
