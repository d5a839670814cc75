//! The runtimes and executors that a system starts, and must shut down.

use std::sync::Arc;

use tokio::runtime::Handle;

use super::runtime::OwnedRuntime;
use super::settings::ExecutorSettings;
use super::thread_pool::ThreadPool;
use super::{Executor, TaskSpawner, inline};
use crate::error::Failure;

/// The runtimes and executors of one system. Each is started when it is first needed.
pub(super) struct OwnedExecutors {
    /// The default executor.
    default: Option<TaskSpawner>,
    /// The runtime that drives the timers and sockets of actors that run outside tokio. It is
    /// separate from the default executor, so that they work while the default executor is blocked.
    io: Option<Handle>,
    pub(super) runtimes: Vec<OwnedRuntime>,
    pub(super) executors: Vec<Arc<dyn Executor>>,
}

impl OwnedExecutors {
    /// `default` is the default executor, if the caller supplies one.
    pub(super) fn new(default: Option<TaskSpawner>) -> Self {
        Self { default, io: None, runtimes: Vec::new(), executors: Vec::new() }
    }

    /// Returns the default executor. If there is none, this starts one with `threads` threads.
    pub(super) fn default_spawner(&mut self, threads: usize) -> Result<TaskSpawner, Failure> {
        if let Some(task_spawner) = &self.default {
            return Ok(task_spawner.clone());
        }
        let task_spawner = TaskSpawner::Tokio(self.start_runtime("default-dispatcher", threads)?);
        Ok(self.default.insert(task_spawner).clone())
    }

    /// Returns the I/O runtime, which is started on first use.
    pub(super) fn io_runtime(&mut self) -> Result<Handle, Failure> {
        if let Some(io) = &self.io {
            return Ok(io.clone());
        }
        let (runtime, io) = OwnedRuntime::start("airside-io", 1, inline::reserve_for_io)?;
        self.runtimes.push(runtime);
        Ok(self.io.insert(io).clone())
    }

    /// Starts the executor that `settings` describe, for the dispatcher called `name`. The default
    /// executor is started only once.
    pub(super) fn start_executor(
        &mut self,
        name: &str,
        settings: &ExecutorSettings,
    ) -> Result<TaskSpawner, Failure> {
        let executor: Arc<dyn Executor> = match settings {
            ExecutorSettings::Default { threads } => return self.default_spawner(*threads),
            ExecutorSettings::ForkJoin { threads } => {
                return self.start_runtime(name, *threads).map(TaskSpawner::Tokio);
            }
            ExecutorSettings::ThreadPool(pool) => {
                Arc::new(ThreadPool::new(thread_name(name), pool.clone()))
            }
            ExecutorSettings::Custom(factory) => factory.create()?,
        };
        self.executors.push(executor.clone());
        Ok(TaskSpawner::Turns { executor, runtime: self.io_runtime()? })
    }

    fn start_runtime(&mut self, name: &str, threads: usize) -> Result<Handle, Failure> {
        let (runtime, handle) = OwnedRuntime::start(thread_name(name), threads, || {})?;
        self.runtimes.push(runtime);
        Ok(handle)
    }
}

/// Returns the name for the threads of `dispatcher`. Linux shows only 15 bytes of a thread's name,
/// so this takes the last segment of the dispatcher's path, which is the most specific.
pub(super) fn thread_name(dispatcher: &str) -> &str {
    let name = dispatcher.rsplit('.').next().unwrap_or(dispatcher);
    // Starting a thread panics if its name contains a NUL.
    name.split('\0').next().unwrap_or(name)
}
