//! Checking all of a node's config at once.

use airside_cluster::ClusterSettings;
use airside_core::internal::config::{
    ConfigBlock, ConfigReport, near_miss_warnings, with_all_errors,
};
use airside_core::{Config, ConfigError, Extensions};
use airside_remote::RemoteSettings;

use crate::http::HttpSettings;

/// The blocks under `airside` that an actor system does not read, each with its `reference.conf`.
const BLOCKS: &[(&str, &str)] = &[
    ("remote", RemoteSettings::REFERENCE),
    ("cluster", ClusterSettings::REFERENCE),
    ("http", HttpSettings::REFERENCE),
    #[cfg(feature = "durable")]
    ("durable", airside_durable::DurableSettings::REFERENCE),
];

/// Reads every part of `config`, so that the error lists every mistake.
pub(crate) fn check_config(
    config: &Config,
    extensions: &Extensions,
    check_actors: fn(&Config, Extensions) -> Result<ConfigReport, ConfigError>,
) -> Result<(ConfigReport, ClusterSettings), ConfigError> {
    with_all_errors(config, |config| {
        let report = check_actors(config, extensions.clone())?;
        let cluster = ClusterSettings::read(config)?;
        HttpSettings::read(config)?;
        #[cfg(feature = "durable")]
        airside_durable::DurableSettings::read(config)?;
        Ok((report, cluster))
    })
}

/// Returns the warnings about a node's settings, without those of its actor system.
pub(crate) fn node_warnings(
    config: &Config,
    cluster: &ClusterSettings,
) -> Result<Vec<String>, ConfigError> {
    let references: Vec<_> = BLOCKS.iter().map(|(_, reference)| *reference).collect();
    let references = references.join("\n");
    let root = ConfigBlock::root(config, &references)?;
    let mut warnings = near_miss_warnings(config, &references)?;
    for (name, _) in BLOCKS {
        warnings.extend(root.block(name)?.akka_key_warnings());
    }
    warnings.extend(cluster.remote.certificate_warning());
    Ok(warnings)
}
