//! What a dispatcher block says.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::thread_pool::{RejectionPolicy, TaskOrder, ThreadPoolSettings};
use super::{Dispatcher, Executor, TurnHooks};
use crate::config::{Config, ConfigBlock, ConfigError};
use crate::error::Failure;

const MAX_THREADS: usize = 32_767;
const FORK_JOIN: &str = "fork-join-executor";
const THREAD_POOL: &str = "thread-pool-executor";
const JVM_ONLY: &str = "it only has a meaning on the JVM";

type ExtensionFactory<T> = Arc<dyn Fn(&Config) -> Result<Arc<T>, Failure> + Send + Sync>;

/// What users have registered.
#[derive(Clone, Default)]
pub(crate) struct DispatchExtensions {
    pub(crate) dispatchers: BTreeMap<String, ExtensionFactory<dyn Dispatcher>>,
    pub(crate) executors: BTreeMap<String, ExtensionFactory<dyn Executor>>,
    pub(crate) hooks: BTreeMap<String, Arc<dyn TurnHooks>>,
}

/// A registered factory, and the block that has its name.
pub(super) struct RegisteredFactory<T: ?Sized> {
    name: String,
    factory: ExtensionFactory<T>,
    config: Box<Config>,
}

impl<T: ?Sized> RegisteredFactory<T> {
    fn find(
        block: &ConfigBlock,
        name: &str,
        among: &BTreeMap<String, ExtensionFactory<T>>,
    ) -> Option<Self> {
        let config = Box::new(block.block(name).ok()?.to_config());
        Some(Self { name: name.to_owned(), factory: among.get(name)?.clone(), config })
    }

    pub(super) fn create(&self) -> Result<Arc<T>, Failure> {
        (self.factory)(&self.config)
    }
}

pub(crate) struct DispatcherSettings {
    pub(super) dispatcher_type: DispatcherType,
    pub(super) executor: ExecutorSettings,
    pub(crate) throughput: u32,
    pub(super) deadline: Option<Duration>,
}

pub(super) enum DispatcherType {
    Shared,
    Pinned,
    Balancing { teamwork: bool },
    CallingThread,
    Custom(RegisteredFactory<dyn Dispatcher>),
}

pub(super) enum ExecutorSettings {
    /// The threads of the fork-join pool that stands in if the system has no runtime.
    Default(usize),
    ForkJoin(usize),
    ThreadPool(ThreadPoolSettings),
    Custom(RegisteredFactory<dyn Executor>),
}

impl DispatcherSettings {
    pub(crate) const TYPES: [&str; 4] =
        ["Dispatcher", "PinnedDispatcher", "BalancingDispatcher", "CallingThreadDispatcher"];

    /// Reads `block`, in which `also` are further keys that may stand.
    pub(crate) fn read(
        block: &ConfigBlock,
        types: &DispatchExtensions,
        also: &[&str],
        warnings: &mut Vec<String>,
    ) -> Result<Self, ConfigError> {
        let jvm = ["shutdown-timeout", "mailbox-requirement", "default-executor", "name"];
        let jvm = [&jvm[..], &["affinity-pool-executor", "virtual-thread-executor"]].concat();
        let registered = types.dispatchers.keys().chain(types.executors.keys());
        let known: Vec<_> = registered.map(String::as_str).collect();
        block.check_keys(&[&known, &jvm, also].concat())?;
        block.warn_ignored(&jvm, JVM_ONLY, warnings);

        let throughput = block.number("throughput", i32::MIN..=i32::MAX)?;
        let deadline = block.duration("throughput-deadline-time")?;
        let threads = read_fork_join(&block.block(FORK_JOIN)?, warnings)?;
        let pool = read_pool(&block.block(THREAD_POOL)?, types, warnings)?;
        let settings = Self {
            dispatcher_type: read_dispatcher_type(block, types)?,
            executor: read_executor(block, types, threads, &pool)?,
            throughput: throughput.max(1).unsigned_abs(),
            deadline: Some(deadline).filter(|deadline| deadline.as_millis() > 0),
        };
        let settings = match settings.dispatcher_type {
            DispatcherType::Pinned => settings.pinned(block, pool, warnings),
            _ => Ok(settings),
        }?;
        // The default dispatcher's blocks are there for other dispatchers too.
        if block.path() != "airside.actor.default-dispatcher" {
            let chosen = settings.executor_name();
            let unchosen: Vec<_> =
                [FORK_JOIN, THREAD_POOL].into_iter().filter(|it| *it != chosen).collect();
            block.warn_ignored(&unchosen, &format!("the executor is {chosen}"), warnings);
        }
        Ok(settings)
    }

    fn pinned(
        self,
        block: &ConfigBlock,
        pool: ThreadPoolSettings,
        warnings: &mut Vec<String>,
    ) -> Result<Self, ConfigError> {
        let why = "a pinned actor has one thread to itself";
        block.warn_ignored(&["throughput", "throughput-deadline-time"], why, warnings);
        let pool_block = block.block(THREAD_POOL)?;
        let mut sizes = pool_block.keys();
        sizes.retain(|key| key.contains("-size"));
        pool_block.warn_ignored(&sizes, why, warnings);
        let is_other = block.has("executor") && block.text("executor")? != THREAD_POOL;
        if is_other {
            block.warn_ignored(&["executor"], why, warnings);
        }
        let core_times_out = pool.core_times_out && !is_other;
        let pool = ThreadPoolSettings {
            core_size: 1,
            max_size: 1,
            queue_size: usize::MAX,
            core_times_out,
            ..pool
        };
        let executor = ExecutorSettings::ThreadPool(pool);
        Ok(Self { executor, throughput: u32::MAX, deadline: None, ..self })
    }

    pub(crate) fn type_name(&self) -> &str {
        match &self.dispatcher_type {
            DispatcherType::Shared => Self::TYPES[0],
            DispatcherType::Pinned => Self::TYPES[1],
            DispatcherType::Balancing { .. } => Self::TYPES[2],
            DispatcherType::CallingThread => Self::TYPES[3],
            DispatcherType::Custom(custom) => &custom.name,
        }
    }

    pub(crate) fn executor_name(&self) -> &str {
        match &self.executor {
            ExecutorSettings::Default(_) => "default-executor",
            ExecutorSettings::ForkJoin(_) => FORK_JOIN,
            ExecutorSettings::ThreadPool(_) => THREAD_POOL,
            ExecutorSettings::Custom(custom) => &custom.name,
        }
    }

    /// The threads that it starts, for each actor if it is pinned.
    pub(crate) fn threads(&self) -> Option<usize> {
        match (&self.dispatcher_type, &self.executor) {
            (DispatcherType::CallingThread, _) => Some(0),
            (_, ExecutorSettings::ForkJoin(threads)) => Some(*threads),
            (_, ExecutorSettings::ThreadPool(pool)) => Some(pool.core_size),
            _ => None,
        }
    }
}

fn read_dispatcher_type(
    block: &ConfigBlock,
    types: &DispatchExtensions,
) -> Result<DispatcherType, ConfigError> {
    let teamwork = block.switch("attempt-teamwork")?;
    let registered = types.dispatchers.keys().map(String::as_str);
    let names: Vec<_> = DispatcherSettings::TYPES.into_iter().chain(registered).collect();
    block.read("type", format_args!("one of {names:?}"), |name| {
        if let Some(custom) = RegisteredFactory::find(block, name, &types.dispatchers) {
            return Some(DispatcherType::Custom(custom));
        }
        // Akka names the last two by their class, such as `akka.testkit.XConfigurator`.
        match name.rsplit('.').next()?.trim_end_matches("Configurator") {
            "Dispatcher" => Some(DispatcherType::Shared),
            "PinnedDispatcher" => Some(DispatcherType::Pinned),
            "BalancingDispatcher" => Some(DispatcherType::Balancing { teamwork }),
            "CallingThreadDispatcher" => Some(DispatcherType::CallingThread),
            _ => None,
        }
    })
}

fn read_executor(
    block: &ConfigBlock,
    types: &DispatchExtensions,
    threads: usize,
    pool: &ThreadPoolSettings,
) -> Result<ExecutorSettings, ConfigError> {
    let registered = types.executors.keys().map(String::as_str);
    let built_in = ["default-executor", FORK_JOIN, THREAD_POOL];
    let names: Vec<_> = built_in.into_iter().chain(registered).collect();
    block.read("executor", format_args!("one of {names:?}"), |name| match name {
        "" | "default-executor" => Some(ExecutorSettings::Default(threads)),
        FORK_JOIN => Some(ExecutorSettings::ForkJoin(threads)),
        THREAD_POOL => Some(ExecutorSettings::ThreadPool(pool.clone())),
        name => {
            RegisteredFactory::find(block, name, &types.executors).map(ExecutorSettings::Custom)
        }
    })
}

fn read_fork_join(block: &ConfigBlock, warnings: &mut Vec<String>) -> Result<usize, ConfigError> {
    let jvm = ["task-peeking-mode", "maximum-pool-size", "minimum-runnable", "virtualize"];
    block.check_keys(&jvm)?;
    if block.has(jvm[0]) {
        block.choice(jvm[0], &[("FIFO", ()), ("LIFO", ())])?;
    }
    block.warn_ignored(&jvm, JVM_ONLY, warnings);
    read_size(block, "parallelism")
}

fn read_pool(
    block: &ConfigBlock,
    types: &DispatchExtensions,
    warnings: &mut Vec<String>,
) -> Result<ThreadPoolSettings, ConfigError> {
    block.check_keys(&["virtualize"])?;
    block.warn_ignored(&["virtualize"], JVM_ONLY, warnings);
    let sizes = (read_size(block, "core-pool-size")?, read_size(block, "max-pool-size")?);
    let (core_size, max_size) = match block.switch("fixed-pool-size") {
        Ok(false) => sizes,
        _ => block.number("fixed-pool-size", 1..=MAX_THREADS).map(|size| (size, size))?,
    };
    let queue_size = block.number("task-queue-size", i32::MIN..=i32::MAX)?;
    let queue_size = usize::try_from(queue_size).ok().filter(|size| *size > 0);
    if queue_size.is_some() {
        block.choice("task-queue-type", &[("linked", ()), ("array", ()), ("", ())])?;
    }
    let registered = types.hooks.iter().map(|(name, hooks)| (name.as_str(), Some(hooks.clone())));
    let hooks: Vec<_> = [("", None)].into_iter().chain(registered).collect();
    let policies = [
        ("caller-runs", RejectionPolicy::CallerRuns),
        ("queue-and-warn", RejectionPolicy::QueueAndWarn),
    ];
    Ok(ThreadPoolSettings {
        core_size,
        max_size: max_size.max(core_size),
        keep_alive: block.duration("keep-alive-time")?,
        core_times_out: block.switch("allow-core-timeout")?,
        queue_size: queue_size.unwrap_or(usize::MAX),
        order: block
            .choice("task-order", &[("FIFO", TaskOrder::Fifo), ("LIFO", TaskOrder::Lifo)])?,
        rejection: block.choice("rejection-policy", &policies)?,
        hooks: block.choice("hooks", &hooks)?,
    })
}

fn read_size(block: &ConfigBlock, prefix: &str) -> Result<usize, ConfigError> {
    let min = block.number(&format!("{prefix}-min"), 0..=MAX_THREADS)?;
    let factor = block.number(&format!("{prefix}-factor"), 0.0..=1_000.0)?;
    let max = block.number(&format!("{prefix}-max"), 1..=MAX_THREADS)?;
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    Ok(scaled_size(cores, min, factor, max))
}

fn scaled_size(cores: usize, min: usize, factor: f64, max: usize) -> usize {
    ((cores as f64 * factor).ceil() as usize).max(min).min(max).max(1)
}

#[cfg(test)]
mod tests {
    #[test]
    fn threads_are_cores_times_the_factor_within_min_and_max() {
        let table = [
            ((1, 3, 2.0, 8), 3),
            ((2, 3, 2.0, 8), 4),
            ((4, 3, 2.0, 8), 8),
            ((16, 3, 2.0, 8), 8),
            ((2, 2, 2.0, 10), 4),
            ((8, 2, 2.0, 10), 10),
            ((3, 1, 0.5, 64), 2),
            ((2, 8, 1.0, 4), 4),
            ((2, 8, 1.0, 64), 8),
            ((2, 0, 0.0, 64), 1),
        ];
        for (input @ (cores, min, factor, max), threads) in table {
            assert_eq!(super::scaled_size(cores, min, factor, max), threads, "{input:?}");
        }
    }
}
