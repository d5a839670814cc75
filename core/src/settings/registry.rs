//! Finding dispatchers, mailboxes and deployment entries by name.

use std::time::Duration;

use super::{Deployment, Extensions};
use crate::config::{
    Config, ConfigBlock, ConfigError, MAX_DURATION, REFERENCE, near_miss_warnings,
};
use crate::dispatch::DispatcherSettings;
use crate::mailbox::MailboxSettings;
use crate::throttle::LogThrottle;

const MAX_ALIASES: usize = 20;
const DEFAULT_DISPATCHER: &str = "default-dispatcher";
/// The blocks under `airside.actor` that exist even if the user does not write them.
const BUILT_IN: [&str; 3] =
    [DEFAULT_DISPATCHER, "default-blocking-io-dispatcher", "default-mailbox"];

/// The root keys that the other Airside crates read. They are accepted here, so that one file can
/// configure both a system and a node.
const OTHER_CRATES: [&str; 4] = ["remote", "cluster", "http", "durable"];
/// Akka's root keys that are accepted, but ignored with a warning.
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
/// Akka's keys under `actor` that are accepted, but ignored with a warning.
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

/// The checked contents of a dispatcher block.
pub(crate) struct DispatcherSpec {
    pub(crate) name: String,
    pub(crate) settings: DispatcherSettings,
    pub(crate) mailbox: MailboxSettings,
}

/// The settings of one system. Dispatchers and mailboxes are looked up here by name.
pub(crate) struct SystemSettings {
    pub(crate) extensions: Extensions,
    /// The deployment entries, with the most specific path first.
    pub(crate) deployments: Vec<Deployment>,
    pub(crate) default_mailbox: MailboxSettings,
    pub(crate) blocked_warning_after: Duration,
    pub(crate) stuck_warning_after: Duration,
    pub(crate) stopped_warning_after: Duration,
    pub(crate) kill_timeout: Duration,
    pub(crate) routee_stop_grace: Duration,
    pub(crate) mailbox_warning_size: usize,
    /// The top level of the config, without defaults.
    pub(super) top: ConfigBlock,
    /// The `airside` block.
    root: ConfigBlock,
    /// The `airside.actor` block.
    actor: ConfigBlock,
}

impl SystemSettings {
    pub(crate) fn read(
        config: &Config,
        extensions: Extensions,
        warnings: &mut Vec<String>,
    ) -> Result<Self, ConfigError> {
        config.check_list_items()?;
        let top = config.top();
        let root = ConfigBlock::root(config, REFERENCE)?;
        let actor = root.block("actor")?;
        // Other dispatchers inherit keys from the default dispatcher, so it must be a block. Unlike
        // them, it cannot be an alias.
        actor.block(DEFAULT_DISPATCHER)?;
        warnings.extend(config.warnings.iter().cloned());
        warnings.extend(top.unread_root_warnings());
        warnings.extend(near_miss_warnings(config, REFERENCE)?);
        check_keys(&root, &JVM_ROOT, &OTHER_CRATES, warnings)?;
        check_keys(&actor, &JVM_ACTOR, &[], warnings)?;

        let entries = actor.block("deployment")?;
        let mut deployments = Vec::new();
        for path in entries.keys() {
            let entry = Deployment::read(&entries, path, &extensions.rules, warnings)?;
            // The default entry is checked too, but it only supplies keys to the other entries.
            if path != "default" {
                deployments.push(entry);
            }
        }
        deployments.sort_by(|a, b| a.pattern.cmp(&b.pattern));
        Ok(Self {
            default_mailbox: read_mailbox(&actor.block("default-mailbox")?, &extensions, warnings)?,
            blocked_warning_after: actor.duration("blocked-warning-after")?,
            stuck_warning_after: actor.duration("stuck-warning-after")?,
            stopped_warning_after: actor.duration("stopped-warning-after")?,
            kill_timeout: actor.duration("kill-timeout")?,
            routee_stop_grace: actor.duration("routee-stop-grace")?,
            mailbox_warning_size: actor.number("mailbox-warning-size", 0..=1_000_000_000)?,
            extensions,
            deployments,
            top,
            root,
            actor,
        })
    }

    /// Reads the rate limit for logging dead letters.
    pub(crate) fn dead_letter_log(&self) -> Result<LogThrottle, ConfigError> {
        let burst = match self.root.switch("log-dead-letters") {
            Ok(true) => u64::MAX,
            Ok(false) => 0,
            Err(_) => self.root.number("log-dead-letters", 0..=1_000_000_000)?,
        };
        let period_key = "log-dead-letters-suspend-duration";
        let is_infinite = self.root.text(period_key)?.eq_ignore_ascii_case("infinite");
        let period = if is_infinite { MAX_DURATION } else { self.root.duration(period_key)? };
        Ok(LogThrottle::new(burst, period))
    }

    /// Returns the most specific deployment entry that matches `path`.
    pub(crate) fn deployment(&self, path: &str) -> Option<&Deployment> {
        self.deployments.iter().find(|entry| entry.pattern.matches(path))
    }

    /// Returns the entry that matches `path`, or else the entry that matches its `alias`.
    pub(crate) fn deployment_or(&self, path: &str, alias: Option<&str>) -> Option<&Deployment> {
        self.deployment(path).or_else(|| self.deployment(alias?))
    }

    /// Returns the block called `name`. A key whose value is text is an alias for the block of that
    /// name, and is followed. A block under `airside.actor` can also be named by its key alone.
    fn find_block(&self, name: &str) -> Result<ConfigBlock, String> {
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

    /// Returns the block of the dispatcher called `name`, or of the default dispatcher.
    pub(crate) fn dispatcher_block(&self, name: Option<&str>) -> Result<ConfigBlock, String> {
        let default = format!("{}.{DEFAULT_DISPATCHER}", self.actor.path());
        self.find_block(name.unwrap_or(&default))
            .map_err(|problem| format!("unknown dispatcher: {problem}"))
    }

    /// Reads a dispatcher block. The default dispatcher supplies the missing keys.
    pub(crate) fn dispatcher(
        &self,
        block: &ConfigBlock,
        warnings: &mut Vec<String>,
    ) -> Result<DispatcherSpec, ConfigError> {
        let block = block.with_fallback(&self.actor.block(DEFAULT_DISPATCHER)?);
        let mailboxes = &self.extensions.mailboxes;
        let extra_keys: Vec<_> = mailboxes.keys().map(String::as_str).collect();
        Ok(DispatcherSpec {
            name: block.path().to_owned(),
            settings: DispatcherSettings::read(
                &block,
                &self.extensions.dispatch,
                &extra_keys,
                warnings,
            )?,
            mailbox: MailboxSettings::read(&block, mailboxes)?,
        })
    }

    /// Reads the mailbox block called `name`. If there is no such block, `name` is taken as the
    /// name of a mailbox type.
    pub(crate) fn mailbox(&self, name: &str) -> Result<MailboxSettings, String> {
        let types = &self.extensions.mailboxes;
        let default = self.actor.block("default-mailbox").map_err(|error| error.to_string())?;
        match self.find_block(name) {
            Ok(block) => {
                self.mailbox_in(&block, &mut Vec::new()).map_err(|error| error.to_string())
            }
            Err(problem) => (self.default_mailbox.of_type(name, types, &default))
                .ok_or(format!("unknown mailbox: {problem}, and no mailbox type has that name")),
        }
    }

    /// Reads a mailbox block. The default mailbox supplies the missing keys.
    pub(super) fn mailbox_in(
        &self,
        block: &ConfigBlock,
        warnings: &mut Vec<String>,
    ) -> Result<MailboxSettings, ConfigError> {
        let block = block.with_fallback(&self.actor.block("default-mailbox")?);
        read_mailbox(&block, &self.extensions, warnings)
    }
}

fn read_mailbox(
    block: &ConfigBlock,
    extensions: &Extensions,
    warnings: &mut Vec<String>,
) -> Result<MailboxSettings, ConfigError> {
    let registered: Vec<_> = extensions.mailboxes.keys().map(String::as_str).collect();
    block.check_keys_and_warn(&registered, warnings)?;
    MailboxSettings::read(block, &extensions.mailboxes)
}

/// Checks the keys of a block in which dispatchers and mailboxes may also be defined.
fn check_keys(
    block: &ConfigBlock,
    jvm_only: &[&str],
    extra_keys: &[&str],
    warnings: &mut Vec<String>,
) -> Result<(), ConfigError> {
    let mut user_defined = block.keys();
    user_defined.retain(|key| defines_dispatcher_or_mailbox(block, key) && !is_misspelled(key));
    block.check_keys_and_warn(&[jvm_only, extra_keys, &user_defined].concat(), warnings)?;
    block.warn_ignored(jvm_only, "it only has a meaning on the JVM", warnings);
    Ok(())
}

/// Returns whether the block at `key` is a dispatcher or a mailbox.
fn defines_dispatcher_or_mailbox(parent: &ConfigBlock, key: &str) -> bool {
    let Ok(block) = parent.block(key) else { return false };
    let own_keys =
        ["type", "executor", "mailbox-type", "fork-join-executor", "thread-pool-executor"];
    own_keys.iter().any(|key| block.has(key))
}

/// Returns whether `key` is one or two edits away from the name of a built-in block.
fn is_misspelled(key: &str) -> bool {
    BUILT_IN.iter().any(|name| (1..=2).contains(&strsim::damerau_levenshtein(name, key)))
}
