//! The actor system: starting it, spawning top-level actors, and shutting it down.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, timeout, timeout_at};

use crate::actor::{Actor, Props, Spawner};
use crate::config::{Config, ConfigError, with_all_errors};
use crate::dead_letters::DeadLetter;
use crate::dispatch::Dispatchers;
use crate::error::SpawnError;
use crate::events::Events;
use crate::reference::{ActorRef, StopMode};
use crate::routing::Group;
use crate::settings::{ConfigReport, Extensions, SystemSettings};
use crate::system_shared::SystemShared;
use crate::time::deadline_after;

/// How long a shutdown waits for aborted actors to terminate. The wait must be bounded, because an
/// abort cannot interrupt an actor that blocks its thread.
const ABORT_GRACE: Duration = Duration::from_millis(50);

/// The most paths of aborted actors that a shutdown logs.
const MAX_LOGGED_PATHS: usize = 20;

/// A tree of actors, with their dispatchers.
///
/// Clones are handles to the same system. A system runs until [`shutdown`](Self::shutdown), or
/// until the tokio runtime that it was started in ends. A process may have any number of systems.
#[derive(Clone)]
pub struct ActorSystem(Spawner);

impl ActorSystem {
    /// Starts a system. Its default executor is the current tokio runtime, which must have timers
    /// enabled. Outside a tokio runtime, the system starts a runtime of its own.
    ///
    /// # Errors
    /// Fails if the config has an unknown key, or a value that is not allowed.
    pub fn start(name: &str, config: Config) -> Result<Self, ConfigError> {
        Self::start_with(name, config, Extensions::new())
    }

    /// Starts a system whose config may name `extensions`.
    ///
    /// # Errors
    /// Fails for the same reasons as [`start`](Self::start).
    pub fn start_with(
        name: &str,
        config: Config,
        extensions: Extensions,
    ) -> Result<Self, ConfigError> {
        Self::start_on(name, &config, extensions, Dispatchers::threaded(), fastrand::u64(..))
    }

    /// Starts a system on `dispatchers`. `seed` determines the choices of its random routers.
    pub(crate) fn start_on(
        name: &str,
        config: &Config,
        extensions: Extensions,
        dispatchers: Dispatchers,
        seed: u64,
    ) -> Result<Self, ConfigError> {
        let (report, settings) = with_all_errors(config, |config| {
            ConfigReport::with_settings(config, extensions.clone())
        })?;
        for warning in &report.warnings {
            tracing::warn!("{warning}");
        }
        let checked = report.dispatchers.into_keys().collect();
        let system = Arc::new(SystemShared::new(name, settings, checked, dispatchers, seed)?);
        if !system.dispatchers.is_single_runtime() {
            start_watchdog(&system);
        }
        Ok(Self(Spawner { children: system.root.clone(), system, lease: None }))
    }

    /// Returns the spawner of the top-level actors.
    pub(crate) fn root(&self) -> &Spawner {
        &self.0
    }

    pub(crate) fn shared(&self) -> &SystemShared {
        &self.root().system
    }

    /// Returns the name that the system was started with.
    pub fn name(&self) -> &str {
        &self.shared().name
    }

    /// Spawns an actor at `/name`, or a router if `props` has one. The returned ref accepts
    /// messages at once.
    ///
    /// # Errors
    /// Fails if:
    /// - the name is taken, is empty, is longer than 255 bytes or contains `/`;
    /// - the system is stopping;
    /// - a dispatcher, mailbox or router is unknown, or lacks something that it needs.
    pub fn spawn<A: Actor>(
        &self,
        name: &str,
        props: Props<A>,
    ) -> Result<ActorRef<A::Message>, SpawnError> {
        self.root().spawn(name, props)
    }

    /// Spawns a group router at `/name`, whose routees are existing actors.
    ///
    /// # Errors
    /// Fails for the same reasons as [`spawn`](Self::spawn).
    pub fn spawn_group<M: Send + 'static>(
        &self,
        name: &str,
        group: Group<M>,
    ) -> Result<ActorRef<M>, SpawnError> {
        self.root().spawn_group(name, group)
    }

    /// Returns the actor or router at `path`, if there is one and it takes messages of type `M`.
    pub fn lookup<M: Send + 'static>(&self, path: &str) -> Option<ActorRef<M>> {
        self.root().children.find(path)?.typed()
    }

    /// Subscribes to the dead letters that occur after this call.
    pub fn dead_letters(&self) -> Events<DeadLetter> {
        self.shared().dead_letters.subscribe()
    }

    /// Returns how many dead letters there have been.
    pub fn dead_letter_count(&self) -> u64 {
        self.shared().dead_letters.count()
    }

    /// Stops every actor, and then the system's threads.
    ///
    /// Top-level actors stop one at a time, the newest first, so that each can still send its last
    /// messages to the older actors that it depends on. When half of `deadline` has passed, the
    /// remaining actors are stopped together. An actor that still runs at the deadline is aborted,
    /// and its `stopped` hook does not run.
    ///
    /// An actor that is [busy](crate::Context::keep_alive) may finish its work in progress, for at
    /// most half of the time that is left when it is told to stop.
    ///
    /// # Cancel safety
    /// If the future is dropped, some actors may go on running. Call this method again to finish
    /// the shutdown.
    pub async fn shutdown(&self, deadline: Duration) -> Shutdown {
        let top_level = &self.root().children;
        let abort_at = deadline_after(deadline);
        let halfway = deadline_after(deadline / 2);
        let time_until = |end: Instant| end.saturating_duration_since(Instant::now());
        top_level.close();
        let stop_in_order = async {
            for child in top_level.children().iter().rev() {
                // An actor that stays busy must leave time for the older actors to stop in order.
                child.local_actor().stop(StopMode::Graceful(time_until(halfway) * 4 / 5));
                child.local_actor().terminated().await;
            }
        };
        let mut aborted = Vec::new();
        if timeout_at(halfway, stop_in_order).await.is_err() {
            top_level.stop_all(StopMode::Graceful(time_until(abort_at) / 2));
            if timeout_at(abort_at, top_level.emptied()).await.is_err() {
                aborted = self.abort().await;
            }
        }
        self.shared().watchdog.stop();
        self.shared().monitor.set_running(false);
        self.shared().dispatchers.shutdown();
        Shutdown { aborted }
    }

    /// Aborts every remaining actor, children before their parents, and returns their paths.
    async fn abort(&self) -> Vec<String> {
        let remaining = self.root().children.descendants();
        for actor in remaining.iter().rev() {
            actor.local_actor().stop(StopMode::Abort);
        }
        let _ = timeout(ABORT_GRACE, self.root().children.emptied()).await;
        let aborted: Vec<_> =
            remaining.iter().map(|actor| actor.local_actor().path().to_string()).collect();
        let first = &aborted[..aborted.len().min(MAX_LOGGED_PATHS)];
        tracing::warn!(count = aborted.len(), ?first, "actors were aborted at the deadline");
        aborted
    }
}

/// Starts the thread that looks for blocking and stuck actors, unless both warnings are off.
fn start_watchdog(system: &Arc<SystemShared>) {
    let SystemSettings { blocked_warning_after, stuck_warning_after, .. } = system.settings;
    let warns_of_blocking = blocked_warning_after.as_millis() > 0;
    // The monitor times an actor that blocks only from the moment at which the watchdog finds it.
    let limit = if warns_of_blocking {
        blocked_warning_after
    } else {
        stuck_warning_after.min(Duration::from_secs(1))
    };
    if limit.as_millis() == 0 {
        return;
    }
    let weak = Arc::downgrade(system);
    let has_started = system.watchdog.start(limit, move |blocking| {
        let Some(system) = weak.upgrade() else { return };
        if !blocking.new.is_empty() {
            system.root.visit(&mut |actor| {
                if blocking.new.contains(&actor.local_actor().id().serial) {
                    actor.start_monitoring();
                    if warns_of_blocking {
                        warn_of_blocking(actor.local_actor().path(), limit);
                    }
                }
            });
        }
        system.monitor.check(if warns_of_blocking { &blocking.all } else { &[] });
    });
    system.monitor.set_running(has_started);
}

fn warn_of_blocking(actor: &str, longer_than: Duration) {
    tracing::warn!(
        actor,
        ?longer_than,
        "an actor is blocking a shared dispatcher; give it a thread-pool or pinned one"
    );
}

impl fmt::Debug for ActorSystem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ActorSystem").field("name", &self.name()).finish_non_exhaustive()
    }
}

/// The outcome of [`ActorSystem::shutdown`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shutdown {
    aborted: Vec<String>,
}

impl Shutdown {
    /// Returns the paths of the actors that had not stopped by the deadline.
    pub fn aborted(&self) -> &[String] {
        &self.aborted
    }
}
