//! The actors of one process, or one node.

use std::fmt;
use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::time::{timeout, timeout_at};

use crate::actor::{Actor, Props, Spawner};
use crate::config::{Config, ConfigError};
use crate::dead_letters::DeadLetter;
use crate::dispatch::Dispatchers;
use crate::error::SpawnError;
use crate::events::Events;
use crate::reference::{ActorRef, StopMode};
use crate::routing::Group;
use crate::settings::{ConfigReport, Extensions, SystemSettings};
use crate::system_shared::SystemShared;
use crate::time::deadline_after;

/// How long aborted actors are given to let go. One that blocks its thread never does.
const ABORT_GRACE: Duration = Duration::from_millis(50);

/// A tree of actors, with their dispatchers.
///
/// Clones are handles to the same system. It runs until [`shutdown`](Self::shutdown), or until the
/// tokio runtime that it was started in ends. A process may have any number of systems.
#[derive(Clone)]
pub struct ActorSystem(pub(crate) Spawner);

impl ActorSystem {
    /// Starts a system. Its default executor is the current tokio runtime, which needs its timers
    /// enabled; outside one, the system makes its own.
    ///
    /// # Errors
    /// If the config has an unknown key, or a value that is not allowed.
    pub fn start(name: &str, config: Config) -> Result<Self, ConfigError> {
        Self::start_with(name, config, Extensions::new())
    }

    /// Starts a system whose config may name `extensions`.
    ///
    /// # Errors
    /// As [`start`](Self::start).
    pub fn start_with(
        name: &str,
        config: Config,
        extensions: Extensions,
    ) -> Result<Self, ConfigError> {
        Self::start_on(name, &config, extensions, Dispatchers::threaded(), fastrand::u64(..))
    }

    pub(crate) fn start_on(
        name: &str,
        config: &Config,
        extensions: Extensions,
        dispatchers: Dispatchers,
        seed: u64,
    ) -> Result<Self, ConfigError> {
        let mut report = ConfigReport::default();
        let settings = SystemSettings::read(config, extensions, &mut report.warnings)?;
        report.check_leniently(&settings)?;
        report.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        let checked = report.dispatchers.into_keys().collect();
        let system = Arc::new(SystemShared::new(name, settings, checked, dispatchers, seed)?);
        let limit = system.settings.blocked_warning_after;
        if limit.as_millis() > 0 && !system.dispatchers.is_single_runtime() {
            let weak = Arc::downgrade(&system);
            system.watchdog.start(limit, move |serial| warn_of_blocking(&weak, serial));
        }
        Ok(Self(Spawner { children: system.root.clone(), system, lease: None }))
    }

    /// The name that it was started with.
    pub fn name(&self) -> &str {
        &self.0.system.name
    }

    /// Spawns an actor at `/name`, or a router if `props` has one. It takes messages at once.
    ///
    /// # Errors
    /// If the name is taken, empty, over 255 bytes or contains `/`; if the system is stopping; or
    /// if a dispatcher, mailbox or router is unknown or lacks something that it needs.
    pub fn spawn<A: Actor>(
        &self,
        name: &str,
        props: Props<A>,
    ) -> Result<ActorRef<A::Message>, SpawnError> {
        self.0.spawn(name, props)
    }

    /// Spawns a router at `/name` over actors that exist.
    ///
    /// # Errors
    /// As [`spawn`](Self::spawn).
    pub fn spawn_group<M: Send + 'static>(
        &self,
        name: &str,
        group: Group<M>,
    ) -> Result<ActorRef<M>, SpawnError> {
        self.0.spawn_group(name, group)
    }

    /// The actor or router at `path`, if there is one and it takes messages of type `M`.
    pub fn lookup<M: Send + 'static>(&self, path: &str) -> Option<ActorRef<M>> {
        self.0.children.find(path)?.typed()
    }

    /// Subscribes to the dead letters from now on.
    pub fn dead_letters(&self) -> Events<DeadLetter> {
        self.0.system.dead_letters.subscribe()
    }

    /// How many dead letters there have been.
    pub fn dead_letter_count(&self) -> u64 {
        self.0.system.dead_letters.count()
    }

    /// Stops every actor, and then the system's threads.
    ///
    /// Top-level actors stop one at a time, the newest first, so that each can drain into those
    /// that it was built on. When half of `deadline` has passed, the rest are stopped together.
    /// What still runs at the deadline is aborted, without its hook.
    ///
    /// # Cancel safety
    /// If the future is dropped, some actors go on running. Call it again.
    pub async fn shutdown(&self, deadline: Duration) -> Shutdown {
        let (root, end) = (&self.0.children, deadline_after(deadline));
        root.close();
        let in_order = async {
            for child in root.children().iter().rev() {
                child.local_actor().stop(StopMode::Stop);
                child.local_actor().terminated().await;
            }
        };
        let mut aborted = Vec::new();
        if timeout(deadline / 2, in_order).await.is_err() {
            root.stop_all(StopMode::Stop);
            if timeout_at(end, root.emptied()).await.is_err() {
                aborted = self.abort().await;
            }
        }
        self.0.system.watchdog.stop();
        self.0.system.dispatchers.shutdown();
        Shutdown { aborted }
    }

    async fn abort(&self) -> Vec<String> {
        let left = self.0.children.descendants();
        left.iter().rev().for_each(|actor| actor.local_actor().stop(StopMode::Abort));
        let _ = timeout(ABORT_GRACE, self.0.children.emptied()).await;
        let aborted: Vec<_> =
            left.iter().map(|actor| actor.local_actor().path().to_string()).collect();
        let first = &aborted[..aborted.len().min(20)];
        tracing::warn!(count = aborted.len(), ?first, "actors were aborted at the deadline");
        aborted
    }
}

fn warn_of_blocking(system: &Weak<SystemShared>, serial: u64) {
    let Some(system) = system.upgrade() else { return };
    let actors = system.root.descendants();
    if let Some(actor) = actors.iter().find(|actor| actor.local_actor().id().serial == serial) {
        tracing::warn!(
            actor = &**actor.local_actor().path(),
            longer_than = ?system.settings.blocked_warning_after,
            "an actor is blocking a shared dispatcher; give it a thread-pool or pinned one"
        );
    }
}

impl fmt::Debug for ActorSystem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ActorSystem").field("name", &self.name()).finish_non_exhaustive()
    }
}

/// How a shutdown went.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shutdown {
    aborted: Vec<String>,
}

impl Shutdown {
    /// The paths of the actors that had not stopped by the deadline.
    pub fn aborted(&self) -> &[String] {
        &self.aborted
    }
}
