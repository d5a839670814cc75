//! Checking a whole config before anything uses it.

use std::collections::BTreeMap;

use super::{Deployment, DispatcherSpec, Extensions, SystemSettings};
use crate::config::{Config, ConfigBlock, ConfigError};
use crate::dispatch::DispatcherSettings;

/// The result of checking a config: what it defines, and which keys have no effect.
#[derive(Default)]
pub struct ConfigReport {
    /// The dispatchers that the config defines, by name.
    pub dispatchers: BTreeMap<String, DispatcherReport>,
    /// The deployment entries of the config.
    pub deployments: Vec<Deployment>,
    /// Warnings about keys that have no effect.
    pub warnings: Vec<String>,
}

/// The effective settings of one dispatcher.
pub struct DispatcherReport {
    /// The name of the dispatcher's type.
    pub type_name: String,
    /// The name of the dispatcher's executor.
    pub executor: String,
    /// How many threads the dispatcher starts, if that is known.
    pub threads: Option<usize>,
    /// The most messages in a turn, if there is a limit.
    pub throughput: Option<u32>,
    /// The mailbox type of the dispatcher's actors.
    pub mailbox: String,
    /// The capacity of those mailboxes, if they are bounded.
    pub capacity: Option<usize>,
}

impl ConfigReport {
    /// Checks `config`. Every block with a `type` or an `executor` is treated as a dispatcher.
    pub fn of(config: &Config, extensions: Extensions) -> Result<Self, ConfigError> {
        let mut report = Self::default();
        let settings = SystemSettings::read(config, extensions, &mut report.warnings)?;
        report.check(&settings, |block| block.has("type") || block.has("executor"))?;
        Ok(report)
    }

    /// Reads the deployment entries of `config`.
    pub fn deployments(
        config: &Config,
        extensions: Extensions,
    ) -> Result<Vec<Deployment>, ConfigError> {
        Ok(SystemSettings::read(config, extensions, &mut Vec::new())?.deployments)
    }

    /// Checks `settings`, but skips blocks that may belong to the program itself, such as
    /// `database { type = postgres }`.
    pub(crate) fn check_leniently(&mut self, settings: &SystemSettings) -> Result<(), ConfigError> {
        self.check(settings, |block| {
            let text_at = |key| block.text(key).unwrap_or_default();
            DispatcherSettings::TYPES.contains(&text_at("type").as_str())
                || text_at("executor").ends_with("-executor")
        })
    }

    /// Checks every dispatcher and mailbox that is defined or deployed, and fills in the report.
    fn check(
        &mut self,
        settings: &SystemSettings,
        is_dispatcher: fn(&ConfigBlock) -> bool,
    ) -> Result<(), ConfigError> {
        settings.dead_letter_log()?;
        let mut dispatchers = Vec::new();
        find_blocks(settings, &settings.top, is_dispatcher, &mut dispatchers)?;
        for entry in &settings.deployments {
            dispatchers.extend(entry.pool_dispatcher.clone());
            if let Some(name) = &entry.dispatcher {
                let block = settings.dispatcher_block(Some(name));
                dispatchers.push(block.map_err(|problem| entry.error("dispatcher", problem))?);
            }
            if let Some(name) = &entry.mailbox {
                settings.mailbox(name).map_err(|problem| entry.error("mailbox", problem))?;
            }
        }
        for block in dispatchers {
            if !self.dispatchers.contains_key(block.path()) {
                let spec = settings.dispatcher(&block, &mut self.warnings)?;
                self.dispatchers.insert(spec.name.clone(), describe(&spec, settings));
            }
        }
        self.deployments.clone_from(&settings.deployments);
        Ok(())
    }
}

/// Collects the dispatcher blocks below `parent`, and checks the mailbox blocks.
fn find_blocks(
    settings: &SystemSettings,
    parent: &ConfigBlock,
    is_dispatcher: fn(&ConfigBlock) -> bool,
    found: &mut Vec<ConfigBlock>,
) -> Result<(), ConfigError> {
    for key in parent.keys().into_iter().filter(|key| parent.has_block(key)) {
        let block = parent.block(key)?;
        let is_built_in = parent.path() == "airside.actor"
            && key.ends_with("-dispatcher")
            && key.starts_with("default-");
        let has_executor_block =
            block.has("fork-join-executor") || block.has("thread-pool-executor");
        if is_built_in {
            found.extend(settings.dispatcher_block(Some(block.path())));
        } else if is_dispatcher(&block) || has_executor_block {
            found.push(block);
        } else if block.has("mailbox-type") && !block.has("throughput") {
            settings.mailbox_in(&block)?;
        } else if block.path() != "airside.actor.deployment" {
            find_blocks(settings, &block, is_dispatcher, found)?;
        }
    }
    Ok(())
}

fn describe(spec: &DispatcherSpec, settings: &SystemSettings) -> DispatcherReport {
    let mailbox = spec.mailbox.or(&settings.default_mailbox);
    DispatcherReport {
        type_name: spec.settings.type_name().to_owned(),
        executor: spec.settings.executor_name().to_owned(),
        threads: spec.settings.threads(),
        throughput: Some(spec.settings.throughput).filter(|limit| *limit != u32::MAX),
        mailbox: mailbox.name().to_owned(),
        capacity: mailbox.capacity(),
    }
}
