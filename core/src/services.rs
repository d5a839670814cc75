//! What all the actors of one system share.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use crate::config::{Block, ConfigError};
use crate::dead_letters::DeadLetters;
use crate::dispatch::watchdog::Watchdog;
use crate::dispatch::{Dispatch, Dispatchers, Station};
use crate::error::Failure;
use crate::mailbox::{MailboxSettings, Team};
use crate::observe::Meters;
use crate::reference::Family;
use crate::settings::{DispatcherSpec, Settings};
use crate::sync::Lock;

pub(crate) struct Services {
    pub(crate) name: String,
    pub(crate) settings: Settings,
    /// The top-level actors.
    pub(crate) root: Arc<Family>,
    pub(crate) dead_letters: Arc<DeadLetters>,
    pub(crate) watchdog: Watchdog,
    pub(crate) meters: Meters,
    /// Set by the network, if there is one.
    pub(crate) address: OnceLock<String>,
    pub(crate) dispatchers: Dispatchers,
    /// Where keepers and other actors of Airside's own run, whatever the config says.
    pub(crate) internal: Arc<Station>,
    /// The dispatchers whose warnings were logged at the start.
    checked: Vec<String>,
    default: OnceLock<Arc<Started>>,
    /// By every name that led to them.
    started: Lock<HashMap<String, Arc<Started>>>,
    mailboxes: Lock<HashMap<String, MailboxSettings>>,
    serials: AtomicU64,
    seeds: Lock<fastrand::Rng>,
}

/// A dispatcher in use.
pub(crate) struct Started {
    pub(crate) dispatch: Dispatch,
    pub(crate) mailbox: MailboxSettings,
    pub(crate) team: Team,
}

impl Services {
    pub(crate) fn new(
        name: &str,
        settings: Settings,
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
            root: Arc::new(Family::new("".into())),
            dead_letters: Arc::new(DeadLetters::new(settings.dead_letter_log()?)),
            watchdog: Watchdog::default(),
            meters: Meters::default(),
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
    pub(crate) fn dispatcher(&self, name: Option<&str>) -> Result<Arc<Started>, Failure> {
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

    pub(crate) fn dispatcher_in(&self, block: &Block) -> Result<Arc<Started>, Failure> {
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
        let started = Arc::new(Started { dispatch, mailbox, team: Team::default() });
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
