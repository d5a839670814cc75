//! Reads the `airside.durable` block of the config.

use std::path::Path;
use std::time::Duration;

use airside_core::internal::config::ConfigBlock;
use airside_core::{Config, ConfigError};

use crate::store::StoreLocation;

/// The store of a standalone node, in its folder.
const STANDALONE_FILE: &str = "entities.sqlite";

/// The settings that `reference.conf` describes, without the store.
#[derive(Clone, Copy, Debug)]
pub struct DurableSettings {
    pub(crate) timeout: Duration,
    pub(crate) poll_interval: Duration,
    pub(crate) key_retention: Duration,
    pub(crate) max_attempts: u32,
}

fn block(config: &Config) -> Result<ConfigBlock, ConfigError> {
    let block = ConfigBlock::root(config, DurableSettings::REFERENCE)?.block("durable")?;
    block.check_keys(&[])?;
    Ok(block)
}

impl DurableSettings {
    /// The keys and their defaults.
    pub const REFERENCE: &str = include_str!("reference.conf");

    /// Reads and checks the settings.
    pub fn read(config: &Config) -> Result<Self, ConfigError> {
        let block = block(config)?;
        let timeout = block.period("timeout")?;
        if timeout < Duration::from_secs(1) {
            return Err(block.error("timeout", "must be at least 1s"));
        }
        Ok(Self {
            timeout,
            poll_interval: block.period("poll-interval")?,
            key_retention: block.period("key-retention")?,
            max_attempts: block.number("max-attempts", 1..=1_000_000)?,
        })
    }

    /// Returns the text that names the store, which may have a password.
    pub fn store_text(config: &Config) -> Result<Option<String>, ConfigError> {
        Ok(block(config)?.optional_text("store")?.filter(|text| !text.trim().is_empty()))
    }

    /// Returns the store that `config` names, or else the store of a standalone node.
    pub fn store_location(
        config: &Config,
        standalone: Option<&Path>,
    ) -> Result<Option<StoreLocation>, ConfigError> {
        let Some(text) = Self::store_text(config)? else {
            let file = standalone.map(|folder| folder.join(STANDALONE_FILE));
            return Ok(file.map(StoreLocation::sqlite));
        };
        let block = block(config)?;
        text.parse().map(Some).map_err(|problem| block.error("store", problem))
    }

    /// How long one call to the store may take.
    pub(crate) fn call_timeout(&self) -> Duration {
        self.timeout / 4
    }
}
