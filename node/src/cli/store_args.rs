//! The flags of the `store` command. The doc comments on commands and flags are the `--help` text.

use std::path::PathBuf;

use airside_core::{Config, ConfigError};
use clap::{Args, Subcommand};

use super::args::{ConfigArgs, STANDALONE, STORE};

#[derive(Args)]
pub(super) struct StoreArgs {
    #[command(subcommand)]
    pub(super) command: StoreCommand,
    /// The store: sqlite:PATH or postgres://… [env: AIRSIDE_STORE]
    #[arg(long, value_name = "URL", global = true)]
    store: Option<String>,
    /// The folder of a standalone node
    #[arg(long, value_name = "DIR", global = true)]
    standalone: Option<String>,
    /// A node's config, which names the store
    #[arg(long, value_name = "FILE", global = true)]
    config: Option<PathBuf>,
    #[command(flatten)]
    config_args: ConfigArgs,
    /// Print lists as JSON
    #[arg(long, global = true)]
    pub(super) json: bool,
}

#[derive(Subcommand)]
pub(super) enum StoreCommand {
    /// Print an entity's stored state as JSON
    Show {
        /// The durable type, such as account; or a projection
        #[arg(value_name = "TYPE")]
        entity_type: String,
        /// The id of the entity; leave it out for a singleton or a projection
        id: Option<String>,
    },
    /// Count the stored messages and dead letters of each type
    Messages,
    /// List the oldest thousand stored messages that kept failing
    DeadLetters,
    /// Make dead letters stored messages again
    Retry {
        /// Keys that dead-letters has listed
        #[arg(value_name = "KEY", required = true)]
        keys: Vec<String>,
    },
    /// Delete dead letters
    Drop {
        /// Keys that dead-letters has listed
        #[arg(value_name = "KEY", required = true)]
        keys: Vec<String>,
    },
    /// Show how many events each projection is behind
    Projections,
    /// Delete the positions and the view of a projection that no node runs any more
    ForgetProjection {
        /// The name of the projection
        name: String,
    },
    /// Let a new or recovered quorum use the store, or go on from a backup; stop every node first
    Adopt,
}

impl StoreCommand {
    pub(super) fn writes(&self) -> bool {
        !matches!(self, Self::Show { .. } | Self::Messages | Self::DeadLetters | Self::Projections)
    }
}

impl StoreArgs {
    pub(super) fn config(&self) -> Result<Config, ConfigError> {
        let mut config = self.config_args.load(self.config.as_deref())?;
        // Either flag overrides a store that the config or the environment names.
        if let Some(folder) = &self.standalone {
            config = config.with(STANDALONE, folder).with(STORE, "");
        }
        if let Some(store) = &self.store {
            config = config.with(STORE, store);
        }
        Ok(config)
    }
}
