//! Starting dispatchers from their settings.

use std::sync::Arc;

use tokio::runtime::Handle;

use super::inline::CallingThread;
use super::instance::ThreadAssignment;
use super::owned_executors::OwnedExecutors;
use super::settings::{DispatcherType, ExecutorSettings};
use super::{DispatchContext, DispatcherInstance, DispatcherSettings, TaskSpawner};
use crate::error::Failure;
use crate::sync::Lock;

/// The throughput of pinned and calling-thread actors, which have no configured limit. Their turns
/// must still end, because the actor's pipes, the default executor or a test also need the thread.
const FIXED_THROUGHPUT: u32 = 1_024;

/// The throughput of Airside's own actors.
const INTERNAL_THROUGHPUT: u32 = 64;

/// Starts the dispatchers of a system, and shuts their threads down.
pub(crate) struct Dispatchers {
    /// Whether every dispatcher uses the default executor, as in a test.
    single_runtime: bool,
    threads: Lock<OwnedExecutors>,
}

impl Dispatchers {
    /// Creates dispatchers whose default executor is the current tokio runtime, if there is one.
    pub(crate) fn threaded() -> Self {
        let default = Handle::try_current().ok().map(TaskSpawner::Tokio);
        Self { single_runtime: false, threads: Lock::new(OwnedExecutors::new(default)) }
    }

    /// Creates dispatchers that all run on `task_spawner`, whatever their settings say.
    pub(crate) fn single_runtime(task_spawner: TaskSpawner) -> Self {
        Self { single_runtime: true, threads: Lock::new(OwnedExecutors::new(Some(task_spawner))) }
    }

    pub(crate) fn is_single_runtime(&self) -> bool {
        self.single_runtime
    }

    /// Returns the context for Airside's own actors, which run on the default executor. `default`
    /// is the settings of the default dispatcher.
    pub(crate) fn internal_context(
        &self,
        default: &DispatcherSettings,
    ) -> Result<DispatchContext, Failure> {
        Ok(DispatchContext {
            dispatcher: "airside.internal".into(),
            task_spawner: self.default_spawner(default)?,
            throughput: INTERNAL_THROUGHPUT,
            deadline: None,
            inline: false,
            has_watchdog: false,
            steals_work: false,
            pinned: None,
            metrics: None,
            lease: None,
        })
    }

    /// Returns the default executor. If there is none, this starts one, sized by `settings`.
    fn default_spawner(&self, settings: &DispatcherSettings) -> Result<TaskSpawner, Failure> {
        let thread_count = match settings.executor {
            ExecutorSettings::Default { threads } => threads,
            _ => std::thread::available_parallelism().map_or(1, usize::from),
        };
        self.threads.lock().default_spawner(thread_count)
    }

    /// Starts the dispatcher called `name`.
    pub(crate) fn start(
        &self,
        name: &str,
        settings: &DispatcherSettings,
    ) -> Result<DispatcherInstance, Failure> {
        let (task_spawner, assignment) = self.assign_threads(name, settings)?;
        let inline = matches!(settings.dispatcher_type, DispatcherType::CallingThread);
        let is_fixed = inline || matches!(settings.dispatcher_type, DispatcherType::Pinned);
        let context = DispatchContext {
            dispatcher: name.into(),
            throughput: if is_fixed { FIXED_THROUGHPUT } else { settings.throughput },
            deadline: if inline { None } else { settings.deadline },
            inline,
            has_watchdog: !self.single_runtime && matches!(task_spawner, TaskSpawner::Tokio(_)),
            steals_work: task_spawner.steals_work(),
            pinned: None,
            metrics: None,
            lease: None,
            task_spawner,
        };
        let teamwork = match settings.dispatcher_type {
            DispatcherType::Balancing { teamwork } => Some(teamwork),
            _ => None,
        };
        Ok(DispatcherInstance::new(context, assignment, teamwork))
    }

    /// Starts the threads that a dispatcher needs. The returned task spawner runs actors only if
    /// the assignment is `Shared`; otherwise each actor gets its own when it is attached.
    fn assign_threads(
        &self,
        name: &str,
        settings: &DispatcherSettings,
    ) -> Result<(TaskSpawner, ThreadAssignment), Failure> {
        let default = self.default_spawner(settings)?;
        let mut threads = self.threads.lock();
        Ok(match (&settings.dispatcher_type, &settings.executor) {
            // This dispatcher has no threads, so it works on a single runtime too.
            (DispatcherType::CallingThread, _) => {
                (calling_thread_spawner(default)?, ThreadAssignment::Shared)
            }
            _ if self.single_runtime => (default, ThreadAssignment::Shared),
            (DispatcherType::Pinned, ExecutorSettings::ThreadPool(pool)) => {
                let io = threads.io_runtime()?;
                (default, ThreadAssignment::Pinned { pool: pool.clone(), io })
            }
            (DispatcherType::Custom(factory), executor) => {
                let configured = match threads.start_executor(name, executor)? {
                    TaskSpawner::Turns { executor, .. } => executor,
                    task_spawner => Arc::new(task_spawner),
                };
                let dispatcher = factory.create()?;
                let io = threads.io_runtime()?;
                (default, ThreadAssignment::Custom { dispatcher, configured, io })
            }
            (_, executor) => (threads.start_executor(name, executor)?, ThreadAssignment::Shared),
        })
    }

    /// Tells every thread to exit as soon as it is free. This does not wait for the threads.
    pub(crate) fn shutdown(&self) {
        let mut threads = self.threads.lock();
        let executors = std::mem::take(&mut threads.executors);
        let runtimes = std::mem::take(&mut threads.runtimes);
        // Unlock first, because `Executor::shutdown` may be a user's code.
        drop(threads);
        drop(runtimes);
        for executor in &executors {
            executor.shutdown();
        }
    }
}

/// Returns the task spawner of a calling-thread dispatcher. Turns that cannot run on the sender's
/// thread run on `default`.
fn calling_thread_spawner(default: TaskSpawner) -> Result<TaskSpawner, Failure> {
    let runtime = match &default {
        TaskSpawner::Tokio(runtime) | TaskSpawner::Turns { runtime, .. } => runtime.clone(),
        TaskSpawner::Simulated(_) => Handle::try_current()?,
    };
    Ok(TaskSpawner::Turns { executor: Arc::new(CallingThread { fallback: default }), runtime })
}
