//! Finding dispatchers, mailboxes and deployment entries by name.

use std::time::Duration;

use super::deployment::reconcile;
use super::{Deployment, Extensions};
use crate::config::{Config, ConfigBlock, ConfigError};
use crate::dispatch::DispatcherSettings;
use crate::mailbox::MailboxSettings;
use crate::routing::{Router, RouterConfig};
use crate::throttle::LogThrottle;

const REFERENCE: &str = include_str!("../reference.conf");
const MAX_ALIASES: usize = 20;
const DEFAULT_DISPATCHER: &str = "default-dispatcher";
const BUILT_IN: [&str; 3] =
    [DEFAULT_DISPATCHER, "default-blocking-io-dispatcher", "default-mailbox"];

/// Keys of the other Airside crates, so that one file serves a system and a node.
const OTHER_CRATES: [&str; 3] = ["remote", "cluster", "http"];
const JVM_ROOT: [&str; 15] = [
    "loglevel",
    "stdout-loglevel",
    "loggers",
    "logging-filter",
    "event-handlers",
    "extensions",
    "log-config-on-start",
    "log-dead-letters-during-shutdown",
    "daemonic",
    "scheduler",
    "version",
    "jvm-exit-on-fatal-error",
    "jvm-shutdown-hooks",
    "coordinated-shutdown",
    "library-extensions",
];
const JVM_ACTOR: [&str; 12] = [
    "provider",
    "debug",
    "serializers",
    "serialization-bindings",
    "serialize-messages",
    "typed",
    "serialize-creators",
    "allow-java-serialization",
    "creation-timeout",
    "internal-dispatcher",
    "guardian-supervisor-strategy",
    "mailbox",
];

/// A dispatcher block.
pub(crate) struct DispatcherSpec {
    pub(crate) name: String,
    pub(crate) settings: DispatcherSettings,
    pub(crate) mailbox: MailboxSettings,
}

pub(crate) struct SystemSettings {
    pub(crate) extensions: Extensions,
    /// The most specific first.
    pub(crate) deployments: Vec<Deployment>,
    pub(crate) default_mailbox: MailboxSettings,
    pub(crate) blocked_warning_after: Duration,
    pub(super) top: ConfigBlock,
    root: ConfigBlock,
    actor: ConfigBlock,
}

impl SystemSettings {
    pub(crate) fn read(
        config: &Config,
        extensions: Extensions,
        warnings: &mut Vec<String>,
    ) -> Result<Self, ConfigError> {
        let (top, root) = (config.top(), ConfigBlock::root(config, REFERENCE)?);
        let actor = root.block("actor")?;
        // Other dispatchers take keys from it, so unlike them it cannot be an alias.
        actor.block(DEFAULT_DISPATCHER)?;
        warnings.extend(top.unread_roots());
        check_keys(&root, &JVM_ROOT, &OTHER_CRATES, warnings)?;
        check_keys(&actor, &JVM_ACTOR, &[], warnings)?;

        let table = actor.block("deployment")?;
        let mut deployments = Vec::new();
        for path in table.keys() {
            let entry = Deployment::read(&table, path, &extensions.rules, warnings)?;
            deployments.extend((path != "default").then_some(entry));
        }
        deployments.sort_by(|a, b| a.pattern.cmp(&b.pattern));
        Ok(Self {
            default_mailbox: read_mailbox(&actor.block("default-mailbox")?, &extensions)?,
            blocked_warning_after: actor.duration("blocked-warning-after")?,
            extensions,
            deployments,
            top,
            root,
            actor,
        })
    }

    pub(crate) fn dead_letter_log(&self) -> Result<LogThrottle, ConfigError> {
        let burst = match self.root.switch("log-dead-letters") {
            Ok(on) => u64::from(on) * u64::MAX,
            Err(_) => self.root.number("log-dead-letters", 0..=1_000_000_000)?,
        };
        Ok(LogThrottle::new(burst, self.root.duration("log-dead-letters-suspend-duration")?))
    }

    pub(crate) fn deployment(&self, path: &str) -> Option<&Deployment> {
        self.deployments.iter().find(|entry| entry.pattern.matches(path))
    }

    pub(crate) fn router_config(
        &self,
        path: &str,
        router: &Router,
    ) -> Result<RouterConfig, String> {
        reconcile(self.deployment(path), router)
    }

    /// The block called `name`, after following aliases.
    fn find(&self, name: &str) -> Result<ConfigBlock, String> {
        let mut name = name.to_owned();
        for _ in 0..=MAX_ALIASES {
            let written = self.top.parent_of(&name).filter(|(parent, key)| parent.has(key));
            let short = name.rsplit_once(".actor.").map_or(&*name, |(_, short)| short);
            let (parent, key) = match written {
                Some((parent, key)) if parent.path() != self.actor.path() => (parent, key),
                _ if self.actor.has(short) || BUILT_IN.contains(&short) => {
                    (self.actor.clone(), short)
                }
                _ => return Err(format!("the config has no block {name:?}")),
            };
            match parent.block(key) {
                Ok(block) => return Ok(block),
                Err(_) => name = parent.text(key).map_err(|error| error.to_string())?,
            }
        }
        Err(format!("{name:?} is reached through more than {MAX_ALIASES} aliases"))
    }

    /// The block of the dispatcher called `name`, or of the default one.
    pub(crate) fn dispatcher_block(&self, name: Option<&str>) -> Result<ConfigBlock, String> {
        let default = format!("{}.{DEFAULT_DISPATCHER}", self.actor.path());
        self.find(name.unwrap_or(&default))
            .map_err(|problem| format!("unknown dispatcher: {problem}"))
    }

    pub(crate) fn dispatcher(
        &self,
        block: &ConfigBlock,
        warnings: &mut Vec<String>,
    ) -> Result<DispatcherSpec, ConfigError> {
        let block = block.over(&self.actor.block(DEFAULT_DISPATCHER)?);
        let mailboxes = &self.extensions.mailboxes;
        let also: Vec<_> = mailboxes.keys().map(String::as_str).collect();
        Ok(DispatcherSpec {
            name: block.path().to_owned(),
            settings: DispatcherSettings::read(&block, &self.extensions.dispatch, &also, warnings)?,
            mailbox: MailboxSettings::read(&block, mailboxes)?,
        })
    }

    /// The mailbox block called `name`, or else the mailbox type of that name.
    pub(crate) fn mailbox(&self, name: &str) -> Result<MailboxSettings, String> {
        let types = &self.extensions.mailboxes;
        let default = self.actor.block("default-mailbox").map_err(|error| error.to_string())?;
        match self.find(name) {
            Ok(block) => self.mailbox_in(&block).map_err(|error| error.to_string()),
            Err(problem) => (self.default_mailbox.of_type(name, types, &default))
                .ok_or(format!("unknown mailbox: {problem}, and no mailbox type has that name")),
        }
    }

    pub(super) fn mailbox_in(&self, block: &ConfigBlock) -> Result<MailboxSettings, ConfigError> {
        read_mailbox(&block.over(&self.actor.block("default-mailbox")?), &self.extensions)
    }
}

fn read_mailbox(
    block: &ConfigBlock,
    extensions: &Extensions,
) -> Result<MailboxSettings, ConfigError> {
    let registered: Vec<_> = extensions.mailboxes.keys().map(String::as_str).collect();
    block.check_keys(&registered)?;
    MailboxSettings::read(block, &extensions.mailboxes)
}

/// Checks the keys of a block in which dispatchers and mailboxes may also be defined.
fn check_keys(
    block: &ConfigBlock,
    jvm_only: &[&str],
    others: &[&str],
    warnings: &mut Vec<String>,
) -> Result<(), ConfigError> {
    let defines_one = |key: &&str| {
        let telling = ["type", "executor", "mailbox-type"];
        let inner = block.block(key).ok();
        inner.is_some_and(|inner| telling.iter().any(|key| inner.has(key)))
            && !BUILT_IN
                .iter()
                .any(|name| (1..=2).contains(&strsim::damerau_levenshtein(name, key)))
    };
    let defined: Vec<_> = block.keys().into_iter().filter(defines_one).collect();
    block.check_keys(&[jvm_only, others, &defined].concat())?;
    block.warn_ignored(jvm_only, "it only has a meaning on the JVM", warnings);
    Ok(())
}
