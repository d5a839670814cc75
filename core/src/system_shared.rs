//! What all the actors of one system share.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use crate::actor_registry::Children;
use crate::config::{ConfigBlock, ConfigError};
use crate::dead_letters::DeadLetters;
use crate::dispatch::watchdog::Watchdog;
use crate::dispatch::{DispatchContext, DispatcherInstance, Dispatchers};
use crate::error::Failure;
use crate::mailbox::{MailboxSettings, SharedMailbox};
use crate::observe::MetricsRegistry;
use crate::settings::{DispatcherSpec, SystemSettings};
use crate::sync::Lock;

pub(crate) struct SystemShared {
    pub(crate) name: String,
    pub(crate) settings: SystemSettings,
    /// The top-level actors.
    pub(crate) root: Arc<Children>,
    pub(crate) dead_letters: Arc<DeadLetters>,
    pub(crate) watchdog: Watchdog,
    pub(crate) metrics: MetricsRegistry,
    /// Set by the network, if there is one.
    pub(crate) address: OnceLock<String>,
    pub(crate) dispatchers: Dispatchers,
    /// Where keepers and other actors of Airside's own run, whatever the config says.
    pub(crate) internal: Arc<DispatchContext>,
    /// The dispatchers whose warnings were logged at the start.
    checked: Vec<String>,
    default: OnceLock<Arc<DispatcherEntry>>,
    /// By every name that led to them.
    started: Lock<HashMap<String, Arc<DispatcherEntry>>>,
    mailboxes: Lock<HashMap<String, MailboxSettings>>,
    serials: AtomicU64,
    seeds: Lock<fastrand::Rng>,
}

/// A dispatcher in use.
pub(crate) struct DispatcherEntry {
    pub(crate) dispatch: DispatcherInstance,
    pub(crate) mailbox: MailboxSettings,
    pub(crate) shared_mailbox: SharedMailbox,
}

impl SystemShared {
    pub(crate) fn new(
        name: &str,
        settings: SystemSettings,
        checked: Vec<String>,
        dispatchers: Dispatchers,
        seed: u64,
    ) -> Result<Self, ConfigError> {
        let unusable = |problem| ConfigError::new("default-dispatcher", problem);
        let default = settings.dispatcher_block(None).map_err(unusable)?;
        let default = settings.dispatcher(&default, &mut Vec::new())?;
        let internal = dispatchers.internal(&default.settings);
        Ok(Self {
            name: name.to_owned(),
            root: Arc::new(Children::new("".into())),
            dead_letters: Arc::new(DeadLetters::new(settings.dead_letter_log()?)),
            watchdog: Watchdog::default(),
            metrics: MetricsRegistry::default(),
            address: OnceLock::new(),
            internal: Arc::new(internal.map_err(|failure| unusable(failure.to_string()))?),
            checked,
            default: OnceLock::new(),
            started: Lock::default(),
            mailboxes: Lock::default(),
            serials: AtomicU64::new(1),
            seeds: Lock::new(fastrand::Rng::with_seed(seed)),
            settings,
            dispatchers,
        })
    }

    pub(crate) fn next_serial(&self) -> u64 {
        self.serials.fetch_add(1, Relaxed)
    }

    pub(crate) fn next_seed(&self) -> u64 {
        self.seeds.lock().u64(..)
    }

    /// The dispatcher called `name`, or the default one, started on first use.
    pub(crate) fn dispatcher(&self, name: Option<&str>) -> Result<Arc<DispatcherEntry>, Failure> {
        let known = match name {
            Some(name) => self.started.lock().get(name).cloned(),
            None => self.default.get().cloned(),
        };
        if let Some(started) = known {
            return Ok(started);
        }
        let started = self.dispatcher_in(&self.settings.dispatcher_block(name)?)?;
        match name {
            Some(name) => drop(self.started.lock().insert(name.to_owned(), started.clone())),
            None => drop(self.default.set(started.clone())),
        }
        Ok(started)
    }

    pub(crate) fn dispatcher_in(
        &self,
        block: &ConfigBlock,
    ) -> Result<Arc<DispatcherEntry>, Failure> {
        let mut all = self.started.lock();
        if let Some(started) = all.get(block.path()) {
            return Ok(started.clone());
        }
        let mut warnings = Vec::new();
        let DispatcherSpec { name, settings, mailbox } =
            self.settings.dispatcher(block, &mut warnings)?;
        if !self.checked.contains(&name) {
            warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        }
        let dispatch = self.dispatchers.start(&name, &settings)?;
        let mailbox = mailbox.or(&self.settings.default_mailbox);
        let started = Arc::new(DispatcherEntry {
            dispatch,
            mailbox,
            shared_mailbox: SharedMailbox::default(),
        });
        all.insert(name, started.clone());
        Ok(started)
    }

    pub(crate) fn mailbox(&self, name: &str) -> Result<MailboxSettings, Failure> {
        let mut all = self.mailboxes.lock();
        if !all.contains_key(name) {
            all.insert(name.to_owned(), self.settings.mailbox(name)?);
        }
        Ok(all[name].clone())
    }
}
