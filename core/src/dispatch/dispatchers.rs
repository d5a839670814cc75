//! Turning dispatcher settings into places where actors run.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use tokio::runtime::Handle;

use super::inline::{self, CallingThread};
use super::runtime::OwnedRuntime;
use super::settings::{DispatcherType, ExecutorSettings};
use super::thread_pool::{ThreadPool, ThreadPoolSettings};
use super::{ActorInfo, Dispatcher, DispatcherSettings, Executor, Lease, TaskSpawner};
use crate::error::Failure;
use crate::observe::{ActorMetrics, MetricsRegistry};
use crate::sync::Lock;

/// The turn of an actor whose throughput has no limit. It ends all the same, because the thread is
/// also needed by the actor's pipes, by the default executor, or by a test.
const LONG_TURN: u32 = 1_024;

/// Where an actor runs, and for how long at a time.
#[derive(Clone)]
pub(crate) struct DispatchContext {
    pub(crate) dispatcher: Arc<str>,
    pub(crate) task_spawner: TaskSpawner,
    pub(crate) throughput: u32,
    pub(crate) deadline: Option<Duration>,
    /// Sends run the actor on the sender's thread.
    pub(crate) inline: bool,
    /// Blocking here starves others, so the watchdog looks on.
    pub(crate) watched: bool,
    /// Its actors are tasks of a runtime whose workers take work from each other.
    pub(crate) steals_work: bool,
    /// The actor's own thread, to be released when it ends.
    pub(crate) pinned: Option<Arc<dyn Executor>>,
    pub(crate) metrics: Option<Arc<ActorMetrics>>,
    pub(crate) lease: Option<Arc<dyn Lease>>,
}

impl DispatchContext {
    /// Whether its actors have lost the right to run.
    #[inline]
    pub(crate) fn lease_lost(&self) -> bool {
        self.lease.as_ref().is_some_and(|lease| !lease.is_valid())
    }

    /// Lets others have the thread.
    pub(crate) async fn end_turn(&self) {
        if !matches!(self.task_spawner, TaskSpawner::Turns(..)) {
            // Waking oneself instead would keep tokio from looking at its timers and sockets.
            return tokio::task::yield_now().await;
        }
        // A turn may run inside any runtime's call, and that would forget a `yield_now` on return.
        let mut has_ended = false;
        poll_fn(move |cx| {
            if std::mem::replace(&mut has_ended, true) {
                return Poll::Ready(());
            }
            cx.waker().wake_by_ref();
            self.inline.then(inline::run_next_inline);
            Poll::Pending
        })
        .await;
    }
}

/// A started dispatcher.
pub(crate) struct DispatcherInstance {
    dispatch: Arc<DispatchContext>,
    /// Copies of it, one for each kind of actor that is metered.
    metered: Lock<Vec<Arc<DispatchContext>>>,
    assignment: ThreadAssignment,
    /// Set if its actors share a mailbox: whether any idle one may be woken.
    pub(crate) teamwork: Option<bool>,
}

enum ThreadAssignment {
    Shared,
    Pinned(ThreadPoolSettings, Handle),
    Custom { dispatcher: Arc<dyn Dispatcher>, configured: Arc<dyn Executor>, io: Handle },
}

impl DispatcherInstance {
    fn context_for(&self, meters: &MetricsRegistry, kind: &str) -> Arc<DispatchContext> {
        let Some(metrics) = meters.metrics(&self.dispatch.dispatcher, kind) else {
            return self.dispatch.clone();
        };
        let mut metered = self.metered.lock();
        let has_it = |dispatch: &&Arc<DispatchContext>| {
            dispatch.metrics.as_ref().is_some_and(|it| Arc::ptr_eq(it, &metrics))
        };
        metered.iter().find(has_it).cloned().unwrap_or_else(|| {
            let dispatch =
                Arc::new(DispatchContext { metrics: Some(metrics), ..(*self.dispatch).clone() });
            metered.push(dispatch.clone());
            dispatch
        })
    }

    pub(crate) fn attach(
        &self,
        path: &str,
        actor_type: &'static str,
        meters: &MetricsRegistry,
        kind: Option<&str>,
    ) -> Arc<DispatchContext> {
        let dispatch = self.context_for(meters, kind.unwrap_or(actor_type));
        let (executor, io, is_pinned): (Arc<dyn Executor>, _, _) = match &self.assignment {
            ThreadAssignment::Shared => return dispatch,
            ThreadAssignment::Pinned(pool, io) => (
                Arc::new(ThreadPool::new(thread_name(&self.dispatch.dispatcher), pool.clone())),
                io,
                true,
            ),
            ThreadAssignment::Custom { dispatcher, configured, io } => {
                let actor = ActorInfo { path, actor_type, executor: configured };
                (dispatcher.attach(&actor), io, false)
            }
        };
        let pinned = is_pinned.then(|| executor.clone());
        let task_spawner = TaskSpawner::Turns(executor, io.clone());
        Arc::new(DispatchContext {
            task_spawner,
            pinned,
            watched: false,
            steals_work: false,
            ..(*dispatch).clone()
        })
    }
}

/// Linux shows 15 bytes of a thread's name, so the telling end of the path is used.
fn thread_name(dispatcher: &str) -> &str {
    let name = dispatcher.rsplit('.').next().unwrap_or(dispatcher);
    name.split('\0').next().unwrap_or(name)
}

/// Starts a system's dispatchers, and owns their threads.
pub(crate) struct Dispatchers {
    /// Everything runs on the default executor, as in a test.
    single_runtime: bool,
    owned: Lock<OwnedThreads>,
}

#[derive(Default)]
struct OwnedThreads {
    default: Option<TaskSpawner>,
    /// Drives the timers and sockets of actors that run outside tokio. It is apart from the
    /// default executor, so that they work while that is blocked.
    io: Option<Handle>,
    runtimes: Vec<OwnedRuntime>,
    executors: Vec<Arc<dyn Executor>>,
}

impl OwnedThreads {
    fn start_runtime(&mut self, name: &str, threads: usize) -> Result<Handle, Failure> {
        let (runtime, handle) = OwnedRuntime::start(thread_name(name), threads, || {})?;
        self.runtimes.push(runtime);
        Ok(handle)
    }

    fn default_spawner(&mut self, threads: usize) -> Result<TaskSpawner, Failure> {
        if let Some(task_spawner) = &self.default {
            return Ok(task_spawner.clone());
        }
        let task_spawner = TaskSpawner::Tokio(self.start_runtime("default-dispatcher", threads)?);
        Ok(self.default.insert(task_spawner).clone())
    }

    fn io(&mut self) -> Result<Handle, Failure> {
        if let Some(io) = &self.io {
            return Ok(io.clone());
        }
        let (runtime, io) = OwnedRuntime::start("airside-io", 1, inline::reserve_for_io)?;
        self.runtimes.push(runtime);
        Ok(self.io.insert(io).clone())
    }

    fn task_spawner(
        &mut self,
        name: &str,
        settings: &ExecutorSettings,
    ) -> Result<TaskSpawner, Failure> {
        let executor: Arc<dyn Executor> = match settings {
            ExecutorSettings::Default(threads) => return self.default_spawner(*threads),
            ExecutorSettings::ForkJoin(threads) => {
                return self.start_runtime(name, *threads).map(TaskSpawner::Tokio);
            }
            ExecutorSettings::ThreadPool(pool) => {
                Arc::new(ThreadPool::new(thread_name(name), pool.clone()))
            }
            ExecutorSettings::Custom(custom) => custom.create()?,
        };
        self.executors.push(executor.clone());
        Ok(TaskSpawner::Turns(executor, self.io()?))
    }
}

impl Dispatchers {
    /// Dispatchers whose default executor is the current tokio runtime, if there is one.
    pub(crate) fn threaded() -> Self {
        let default = Handle::try_current().ok().map(TaskSpawner::Tokio);
        Self {
            single_runtime: false,
            owned: Lock::new(OwnedThreads { default, ..OwnedThreads::default() }),
        }
    }

    /// Dispatchers that all run on `task_spawner`, whatever their settings.
    pub(crate) fn single_runtime(task_spawner: TaskSpawner) -> Self {
        Self {
            single_runtime: true,
            owned: Lock::new(OwnedThreads {
                default: Some(task_spawner),
                ..OwnedThreads::default()
            }),
        }
    }

    pub(crate) fn is_single_runtime(&self) -> bool {
        self.single_runtime
    }

    /// A station on the default executor.
    pub(crate) fn internal(
        &self,
        default: &DispatcherSettings,
    ) -> Result<DispatchContext, Failure> {
        Ok(DispatchContext {
            dispatcher: "airside.internal".into(),
            task_spawner: self.default_spawner(default)?,
            throughput: 64,
            deadline: None,
            inline: false,
            watched: false,
            steals_work: false,
            pinned: None,
            metrics: None,
            lease: None,
        })
    }

    /// The default executor. `settings` size the one that is made if there is none.
    fn default_spawner(&self, settings: &DispatcherSettings) -> Result<TaskSpawner, Failure> {
        let threads = match settings.executor {
            ExecutorSettings::Default(threads) => threads,
            _ => std::thread::available_parallelism().map_or(1, usize::from),
        };
        self.owned.lock().default_spawner(threads)
    }

    pub(crate) fn start(
        &self,
        name: &str,
        settings: &DispatcherSettings,
    ) -> Result<DispatcherInstance, Failure> {
        let (task_spawner, assignment) = self.assign_threads(name, settings)?;
        let inline = matches!(settings.dispatcher_type, DispatcherType::CallingThread);
        let is_unlimited = inline || matches!(settings.dispatcher_type, DispatcherType::Pinned);
        let dispatch = DispatchContext {
            dispatcher: name.into(),
            throughput: if is_unlimited { LONG_TURN } else { settings.throughput },
            deadline: settings.deadline.filter(|_| !inline),
            inline,
            watched: !self.single_runtime && matches!(task_spawner, TaskSpawner::Tokio(_)),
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
        Ok(DispatcherInstance {
            dispatch: Arc::new(dispatch),
            metered: Lock::default(),
            assignment,
            teamwork,
        })
    }

    fn assign_threads(
        &self,
        name: &str,
        settings: &DispatcherSettings,
    ) -> Result<(TaskSpawner, ThreadAssignment), Failure> {
        let default = self.default_spawner(settings)?;
        let mut owned = self.owned.lock();
        Ok(match (&settings.dispatcher_type, &settings.executor) {
            (DispatcherType::CallingThread, _) => {
                (calling_thread(default)?, ThreadAssignment::Shared)
            }
            _ if self.single_runtime => (default, ThreadAssignment::Shared),
            (DispatcherType::Pinned, ExecutorSettings::ThreadPool(pool)) => {
                (default, ThreadAssignment::Pinned(pool.clone(), owned.io()?))
            }
            (DispatcherType::Custom(custom), executor) => {
                let configured = match owned.task_spawner(name, executor)? {
                    TaskSpawner::Turns(executor, _) => executor,
                    task_spawner => Arc::new(task_spawner),
                };
                let (dispatcher, io) = (custom.create()?, owned.io()?);
                (default, ThreadAssignment::Custom { dispatcher, configured, io })
            }
            (_, executor) => (owned.task_spawner(name, executor)?, ThreadAssignment::Shared),
        })
    }

    /// Ends every thread as soon as it is free.
    pub(crate) fn shutdown(&self) {
        let mut owned = self.owned.lock();
        let (executors, runtimes) =
            (std::mem::take(&mut owned.executors), std::mem::take(&mut owned.runtimes));
        drop((owned, runtimes));
        executors.iter().for_each(|executor| executor.shutdown());
    }
}

fn calling_thread(default: TaskSpawner) -> Result<TaskSpawner, Failure> {
    let runtime = match &default {
        TaskSpawner::Tokio(runtime) | TaskSpawner::Turns(_, runtime) => runtime.clone(),
        TaskSpawner::Simulated(_) => Handle::try_current()?,
    };
    Ok(TaskSpawner::Turns(Arc::new(CallingThread { fallback: default }), runtime))
}
