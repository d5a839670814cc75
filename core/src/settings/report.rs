//! Checking a whole config before anything uses it.

use std::collections::{BTreeMap, BTreeSet};

use super::{Deployment, DispatcherSpec, Extensions, SystemSettings};
use crate::config::{Config, ConfigBlock, ConfigError};
use crate::dispatch::DispatcherSettings;
use crate::mailbox::MailboxSettings;

/// The result of checking a config: what it defines, and which keys have no effect.
#[derive(Default)]
pub struct ConfigReport {
    /// The dispatchers that the config defines, by name.
    pub dispatchers: BTreeMap<String, DispatcherReport>,
    /// The mailboxes that the config defines, by name.
    pub mailboxes: BTreeMap<String, MailboxReport>,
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
    /// The mailbox of the dispatcher's actors.
    pub mailbox: MailboxReport,
}

/// The effective settings of one mailbox.
pub struct MailboxReport {
    /// The name of the mailbox's type.
    pub type_name: String,
    /// The capacity, if the mailbox is bounded.
    pub capacity: Option<usize>,
}

impl ConfigReport {
    /// Checks `config` as a starting system does. That skips the blocks which may belong to the
    /// program itself, such as `database { type = postgres }`.
    pub fn at_start(config: &Config, extensions: Extensions) -> Result<Self, ConfigError> {
        Ok(Self::with_settings(config, extensions)?.0)
    }

    pub(crate) fn with_settings(
        config: &Config,
        extensions: Extensions,
    ) -> Result<(Self, SystemSettings), ConfigError> {
        let mut report = Self::default();
        let settings = SystemSettings::read(config, extensions, &mut report.warnings)?;
        report.check(&settings, &is_certainly_dispatcher)?;
        Ok((report, settings))
    }

    /// Checks `config`, and also the blocks that only look like dispatchers.
    pub fn thorough(config: &Config, extensions: Extensions) -> Result<Self, ConfigError> {
        let mut report = Self::default();
        let settings = SystemSettings::read(config, extensions, &mut report.warnings)?;
        report.check(&settings, &|block| is_probably_dispatcher(block, &settings.extensions))?;
        Ok(report)
    }

    /// Checks every dispatcher and mailbox that is defined or deployed, and fills in the report.
    fn check(
        &mut self,
        settings: &SystemSettings,
        is_dispatcher: &dyn Fn(&ConfigBlock) -> bool,
    ) -> Result<(), ConfigError> {
        settings.dead_letter_log()?;
        let mut dispatchers = Vec::new();
        self.find_blocks(settings, &settings.top, is_dispatcher, &mut dispatchers)?;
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
        // A block that several dispatchers share is read once for each of them.
        let mut seen = BTreeSet::new();
        self.warnings.retain(|warning| seen.insert(warning.clone()));
        Ok(())
    }

    /// Collects the dispatcher blocks below `parent`, and checks the mailbox blocks.
    fn find_blocks(
        &mut self,
        settings: &SystemSettings,
        parent: &ConfigBlock,
        is_dispatcher: &dyn Fn(&ConfigBlock) -> bool,
        found: &mut Vec<ConfigBlock>,
    ) -> Result<(), ConfigError> {
        for key in parent.keys().into_iter().filter(|key| parent.has_block(key)) {
            let block = parent.block(key)?;
            let is_built_in = parent.path() == "airside.actor" && key.starts_with("default-");
            let has_executor_block =
                block.has("fork-join-executor") || block.has("thread-pool-executor");
            let has_mailbox_keys = block.has("mailbox-type") && !block.has("throughput");
            if is_built_in && key.ends_with("-dispatcher") {
                found.extend(settings.dispatcher_block(Some(block.path())));
            } else if is_dispatcher(&block) || has_executor_block {
                found.push(block);
            } else if has_mailbox_keys || (is_built_in && key == "default-mailbox") {
                let mailbox = settings.mailbox_in(&block, &mut self.warnings)?;
                self.mailboxes.insert(block.path().to_owned(), describe_mailbox(&mailbox));
            } else if block.path() != "airside.actor.deployment" {
                self.find_blocks(settings, &block, is_dispatcher, found)?;
            }
        }
        Ok(())
    }
}

fn is_certainly_dispatcher(block: &ConfigBlock) -> bool {
    let text_at = |key| block.text(key).unwrap_or_default();
    DispatcherSettings::TYPES.contains(&text_at("type").as_str())
        || text_at("executor").ends_with("-executor")
}

/// Also accepts a block with a misspelt or registered `type` or `executor`.
fn is_probably_dispatcher(block: &ConfigBlock, extensions: &Extensions) -> bool {
    let [type_name, executor] = ["type", "executor"].map(|key| block.text(key).unwrap_or_default());
    let is_near = |known: &&str| strsim::damerau_levenshtein(known, &type_name) <= 3;
    let has_either = block.has("type") || block.has("executor");
    is_certainly_dispatcher(block)
        || DispatcherSettings::TYPES.iter().any(is_near)
        || type_name.contains("Dispatcher")
        || executor.contains("-exe")
        || (has_either && (block.has("throughput") || block.path().ends_with("dispatcher")))
        || extensions.dispatch.dispatchers.contains_key(&type_name)
        || extensions.dispatch.executors.contains_key(&executor)
}

fn describe_mailbox(mailbox: &MailboxSettings) -> MailboxReport {
    MailboxReport { type_name: mailbox.name().to_owned(), capacity: mailbox.capacity() }
}

fn describe(spec: &DispatcherSpec, settings: &SystemSettings) -> DispatcherReport {
    DispatcherReport {
        type_name: spec.settings.type_name().to_owned(),
        executor: spec.settings.executor_name().to_owned(),
        threads: spec.settings.threads(),
        throughput: Some(spec.settings.throughput).filter(|limit| *limit != u32::MAX),
        mailbox: describe_mailbox(&spec.mailbox.or(&settings.default_mailbox)),
    }
}
