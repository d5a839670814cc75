//! The state that all the actors of one system share.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use crate::actor_registry::Children;
use crate::config::{ConfigBlock, ConfigError};
use crate::dead_letters::DeadLetters;
use crate::dispatch::watchdog::Watchdog;
use crate::dispatch::{DispatchContext, DispatcherInstance, Dispatchers};
use crate::error::Failure;
use crate::mailbox::{BacklogWarnings, MailboxSettings, SharedMailbox};
use crate::observe::{ActorMonitor, MetricsRegistry};
use crate::settings::{DispatcherSpec, SystemSettings};
use crate::sync::Lock;
use crate::throttle::LogThrottle;

/// The settings, dispatchers and services of one system.
///
/// The alignment puts the `Arc`'s reference count, which every spawn changes, on its own cache line.
#[repr(align(64))]
pub(crate) struct SystemShared {
    pub(crate) name: String,
    pub(crate) settings: SystemSettings,
    /// The top-level actors.
    pub(crate) root: Arc<Children>,
    pub(crate) dead_letters: Arc<DeadLetters>,
    /// Limits the warnings about actors that are slow to stop.
    pub(crate) slow_stop_log: LogThrottle,
    pub(crate) backlog_warnings: BacklogWarnings,
    pub(crate) watchdog: Watchdog,
    pub(crate) monitor: ActorMonitor,
    pub(crate) metrics: MetricsRegistry,
    /// The address of the node. The network sets it, so a local system has none.
    pub(crate) address: OnceLock<String>,
    pub(crate) dispatchers: Dispatchers,
    /// The context of Airside's own actors, such as router actors. The config cannot change it.
    pub(crate) internal: Arc<DispatchContext>,
    /// The dispatchers whose warnings were already logged when the system started.
    checked_dispatchers: Vec<String>,
    /// The default dispatcher, cached so that most spawns do not lock `started_dispatchers`.
    default_dispatcher: OnceLock<Arc<DispatcherEntry>>,
    /// Each started dispatcher, under its config path and under every name that was used for it.
    started_dispatchers: Lock<HashMap<String, Arc<DispatcherEntry>>>,
    /// The mailbox settings that have been looked up, by name.
    mailboxes: Lock<HashMap<String, MailboxSettings>>,
    next_serial: AtomicU64,
    seeds: Lock<fastrand::Rng>,
}

/// A started dispatcher, with the mailbox settings of its actors.
pub(crate) struct DispatcherEntry {
    pub(crate) dispatch: DispatcherInstance,
    pub(crate) mailbox: MailboxSettings,
    /// The mailbox that the actors share. Only a balancing dispatcher uses it.
    pub(crate) shared_mailbox: SharedMailbox,
}

impl SystemShared {
    pub(crate) fn new(
        name: &str,
        settings: SystemSettings,
        checked_dispatchers: Vec<String>,
        dispatchers: Dispatchers,
        seed: u64,
    ) -> Result<Self, ConfigError> {
        let config_error = |problem| ConfigError::new("default-dispatcher", problem);
        let default_block = settings.dispatcher_block(None).map_err(config_error)?;
        let default_spec = settings.dispatcher(&default_block, &mut Vec::new())?;
        let internal = dispatchers.internal_context(&default_spec.settings);
        Ok(Self {
            name: name.to_owned(),
            root: Arc::new(Children::new("".into())),
            dead_letters: Arc::new(DeadLetters::new(settings.dead_letter_log()?)),
            slow_stop_log: LogThrottle::new(20, Duration::from_secs(60)),
            backlog_warnings: BacklogWarnings::new(settings.mailbox_warning_size),
            watchdog: Watchdog::default(),
            monitor: ActorMonitor::new(settings.stuck_warning_after),
            metrics: MetricsRegistry::default(),
            address: OnceLock::new(),
            internal: Arc::new(internal.map_err(|failure| config_error(failure.to_string()))?),
            checked_dispatchers,
            default_dispatcher: OnceLock::new(),
            started_dispatchers: Lock::default(),
            mailboxes: Lock::default(),
            next_serial: AtomicU64::new(1),
            seeds: Lock::new(fastrand::Rng::with_seed(seed)),
            settings,
            dispatchers,
        })
    }

    /// Returns a number that is unique in this system, and never 0.
    pub(crate) fn next_serial(&self) -> u64 {
        self.next_serial.fetch_add(1, Relaxed)
    }

    /// Returns a random seed. The sequence of seeds depends only on the seed of the system.
    pub(crate) fn next_seed(&self) -> u64 {
        self.seeds.lock().u64(..)
    }

    /// Returns the dispatcher called `name`, or the default dispatcher. It is started on first use.
    pub(crate) fn dispatcher(
        &self,
        name: Option<&str>,
    ) -> Result<Cow<'_, Arc<DispatcherEntry>>, Failure> {
        let cached = match name {
            Some(name) => self.started_dispatchers.lock().get(name).cloned().map(Cow::Owned),
            None => self.default_dispatcher.get().map(Cow::Borrowed),
        };
        if let Some(entry) = cached {
            return Ok(entry);
        }
        let entry = self.dispatcher_in(&self.settings.dispatcher_block(name)?)?;
        if let Some(name) = name {
            self.started_dispatchers.lock().insert(name.to_owned(), entry.clone());
        } else {
            // If another thread has set it first, that thread has set the same entry.
            let _ = self.default_dispatcher.set(entry.clone());
        }
        Ok(Cow::Owned(entry))
    }

    /// Returns the dispatcher that `block` defines. It is started on first use.
    pub(crate) fn dispatcher_in(
        &self,
        block: &ConfigBlock,
    ) -> Result<Arc<DispatcherEntry>, Failure> {
        // The lock is held during the start, so that two threads cannot start the same dispatcher.
        let mut started = self.started_dispatchers.lock();
        if let Some(entry) = started.get(block.path()) {
            return Ok(entry.clone());
        }
        let mut warnings = Vec::new();
        let DispatcherSpec { name, settings, mailbox } =
            self.settings.dispatcher(block, &mut warnings)?;
        if !self.checked_dispatchers.contains(&name) {
            for warning in &warnings {
                tracing::warn!("{warning}");
            }
        }
        let entry = Arc::new(DispatcherEntry {
            dispatch: self.dispatchers.start(&name, &settings)?,
            mailbox: mailbox.or(&self.settings.default_mailbox),
            shared_mailbox: SharedMailbox::default(),
        });
        started.insert(name, entry.clone());
        Ok(entry)
    }

    /// Returns the settings of the mailbox called `name`. They are read on first use.
    pub(crate) fn mailbox(&self, name: &str) -> Result<MailboxSettings, Failure> {
        let mut mailboxes = self.mailboxes.lock();
        if !mailboxes.contains_key(name) {
            mailboxes.insert(name.to_owned(), self.settings.mailbox(name)?);
        }
        Ok(mailboxes[name].clone())
    }
}
