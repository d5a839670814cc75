//! Reading the config block of a dispatcher.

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
const JVM_EXECUTORS: [&str; 2] = ["affinity-pool-executor", "virtual-thread-executor"];

/// The keys of Akka's dispatcher block that are accepted, but ignored with a warning.
const JVM_KEYS: [&str; 6] = [
    "shutdown-timeout",
    "mailbox-requirement",
    "default-executor",
    "name",
    "affinity-pool-executor",
    "virtual-thread-executor",
];

type ExtensionFactory<T> = Arc<dyn Fn(&Config) -> Result<Arc<T>, Failure> + Send + Sync>;

/// The dispatchers, executors and hooks that the user has registered, by name.
#[derive(Clone, Default)]
pub(crate) struct DispatchExtensions {
    pub(crate) dispatchers: BTreeMap<String, ExtensionFactory<dyn Dispatcher>>,
    pub(crate) executors: BTreeMap<String, ExtensionFactory<dyn Executor>>,
    pub(crate) hooks: BTreeMap<String, Arc<dyn TurnHooks>>,
}

/// A factory that the user has registered, with the config block of the same name.
pub(super) struct RegisteredFactory<T: ?Sized> {
    name: String,
    factory: ExtensionFactory<T>,
    config: Box<Config>,
}

impl<T: ?Sized> RegisteredFactory<T> {
    fn find(
        block: &ConfigBlock,
        name: &str,
        factories: &BTreeMap<String, ExtensionFactory<T>>,
    ) -> Option<Self> {
        let config = Box::new(block.block(name).ok()?.to_config());
        Some(Self { name: name.to_owned(), factory: factories.get(name)?.clone(), config })
    }

    pub(super) fn create(&self) -> Result<Arc<T>, Failure> {
        (self.factory)(&self.config)
    }
}

/// The checked settings of one dispatcher.
pub(crate) struct DispatcherSettings {
    pub(super) dispatcher_type: DispatcherType,
    pub(super) executor: ExecutorSettings,
    /// The most messages in one turn. `u32::MAX` means that there is no limit.
    pub(crate) throughput: u32,
    pub(super) deadline: Option<Duration>,
}

/// The `type` of a dispatcher.
pub(super) enum DispatcherType {
    /// Akka's plain `Dispatcher`, whose actors share one executor.
    Shared,
    Pinned,
    Balancing {
        teamwork: bool,
    },
    CallingThread,
    Custom(RegisteredFactory<dyn Dispatcher>),
}

/// The `executor` of a dispatcher, with its settings.
pub(super) enum ExecutorSettings {
    /// The default executor. If the system was started outside a tokio runtime, it starts a
    /// fork-join pool with `threads` threads for this purpose.
    Default {
        threads: usize,
    },
    ForkJoin {
        threads: usize,
    },
    ThreadPool(ThreadPoolSettings),
    Custom(RegisteredFactory<dyn Executor>),
}

impl DispatcherSettings {
    /// The names of the built-in dispatcher types.
    pub(crate) const TYPES: [&str; 4] =
        ["Dispatcher", "PinnedDispatcher", "BalancingDispatcher", "CallingThreadDispatcher"];

    /// Reads a dispatcher block. Besides a dispatcher's own keys, the block may have `extra_keys`.
    pub(crate) fn read(
        block: &ConfigBlock,
        extensions: &DispatchExtensions,
        extra_keys: &[&str],
        warnings: &mut Vec<String>,
    ) -> Result<Self, ConfigError> {
        let registered = extensions.dispatchers.keys().chain(extensions.executors.keys());
        let registered: Vec<_> = registered.map(String::as_str).collect();
        block.check_keys_and_warn(&[&registered[..], &JVM_KEYS, extra_keys].concat(), warnings)?;
        block.warn_ignored(&JVM_KEYS, JVM_ONLY, warnings);

        let throughput = block.number("throughput", i32::MIN..=i32::MAX)?;
        let deadline = block.duration("throughput-deadline-time")?;
        let threads = read_fork_join(&block.block(FORK_JOIN)?, warnings)?;
        let pool = read_thread_pool(&block.block(THREAD_POOL)?, extensions, warnings)?;
        let mut settings = Self {
            dispatcher_type: read_dispatcher_type(block, extensions)?,
            executor: read_executor(block, extensions, threads, &pool, warnings)?,
            throughput: throughput.max(1).unsigned_abs(),
            deadline: (deadline.as_millis() > 0).then_some(deadline),
        };
        if matches!(settings.dispatcher_type, DispatcherType::Pinned) {
            settings = settings.into_pinned(block, pool, warnings)?;
        }
        // Other dispatchers inherit the default dispatcher's executor blocks, so those blocks have
        // an effect even if the default dispatcher does not use them.
        if block.path() != "airside.actor.default-dispatcher" {
            let chosen = settings.executor_name();
            let unused: Vec<_> =
                [FORK_JOIN, THREAD_POOL].into_iter().filter(|name| *name != chosen).collect();
            block.warn_ignored(&unused, &format!("the executor is {chosen}"), warnings);
        }
        Ok(settings)
    }

    /// Replaces the executor with a pool of one thread, and warns of the keys that this overrides.
    fn into_pinned(
        self,
        block: &ConfigBlock,
        pool: ThreadPoolSettings,
        warnings: &mut Vec<String>,
    ) -> Result<Self, ConfigError> {
        let why = "a pinned actor has one thread to itself";
        block.warn_ignored(&["throughput", "throughput-deadline-time"], why, warnings);
        let pool_block = block.block(THREAD_POOL)?;
        let mut size_keys = pool_block.keys();
        size_keys.retain(|key| key.contains("-size"));
        pool_block.warn_ignored(&size_keys, why, warnings);
        let names_other_executor = block.has("executor") && block.text("executor")? != THREAD_POOL;
        if names_other_executor {
            block.warn_ignored(&["executor"], why, warnings);
        }
        let core_times_out = pool.core_times_out && !names_other_executor;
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
            ExecutorSettings::Default { .. } => "default-executor",
            ExecutorSettings::ForkJoin { .. } => FORK_JOIN,
            ExecutorSettings::ThreadPool(_) => THREAD_POOL,
            ExecutorSettings::Custom(custom) => &custom.name,
        }
    }

    /// Returns how many threads the dispatcher starts, if that is known. For a pinned dispatcher,
    /// this is the number for each actor.
    pub(crate) fn threads(&self) -> Option<usize> {
        match (&self.dispatcher_type, &self.executor) {
            (DispatcherType::CallingThread, _) => Some(0),
            (_, ExecutorSettings::ForkJoin { threads }) => Some(*threads),
            (_, ExecutorSettings::ThreadPool(pool)) => Some(pool.core_size),
            _ => None,
        }
    }
}

fn read_dispatcher_type(
    block: &ConfigBlock,
    extensions: &DispatchExtensions,
) -> Result<DispatcherType, ConfigError> {
    let teamwork = block.switch("attempt-teamwork")?;
    let registered = extensions.dispatchers.keys().map(String::as_str);
    let names: Vec<_> = DispatcherSettings::TYPES.into_iter().chain(registered).collect();
    block.read("type", format_args!("one of {names:?}"), |name| {
        if let Some(custom) = RegisteredFactory::find(block, name, &extensions.dispatchers) {
            return Some(DispatcherType::Custom(custom));
        }
        // Akka names the balancing and calling-thread types by a class name, such as
        // `akka.testkit.CallingThreadDispatcherConfigurator`.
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
    extensions: &DispatchExtensions,
    threads: usize,
    pool: &ThreadPoolSettings,
    warnings: &mut Vec<String>,
) -> Result<ExecutorSettings, ConfigError> {
    // Akka's default executor is a fork-join pool, so whoever sizes that pool expects to get it.
    let sizes = ["parallelism-min", "parallelism-factor", "parallelism-max"];
    let fork_join = block.block(FORK_JOIN)?;
    let is_sized = sizes.iter().any(|key| fork_join.is_written(key));
    if JVM_EXECUTORS.contains(&block.text("executor")?.as_str()) {
        let why = "that executor exists only on the JVM; a fork-join-executor is used";
        block.warn_ignored(&["executor"], why, warnings);
        return Ok(ExecutorSettings::ForkJoin { threads });
    }
    let registered = extensions.executors.keys().map(String::as_str);
    let built_in = ["default-executor", FORK_JOIN, THREAD_POOL];
    let names: Vec<_> = built_in.into_iter().chain(registered).collect();
    block.read("executor", format_args!("one of {names:?}"), |name| match name {
        "" | "default-executor" if is_sized => Some(ExecutorSettings::ForkJoin { threads }),
        "" | "default-executor" => Some(ExecutorSettings::Default { threads }),
        FORK_JOIN => Some(ExecutorSettings::ForkJoin { threads }),
        THREAD_POOL => Some(ExecutorSettings::ThreadPool(pool.clone())),
        name => RegisteredFactory::find(block, name, &extensions.executors)
            .map(ExecutorSettings::Custom),
    })
}

/// Checks a `fork-join-executor` block, and returns its number of threads.
fn read_fork_join(block: &ConfigBlock, warnings: &mut Vec<String>) -> Result<usize, ConfigError> {
    let jvm_keys = ["task-peeking-mode", "maximum-pool-size", "minimum-runnable", "virtualize"];
    block.check_keys_and_warn(&jvm_keys, warnings)?;
    if block.has("task-peeking-mode") {
        block.choice("task-peeking-mode", &[("FIFO", ()), ("LIFO", ())])?;
    }
    block.warn_ignored(&jvm_keys, JVM_ONLY, warnings);
    read_size(block, "parallelism")
}

fn read_thread_pool(
    block: &ConfigBlock,
    extensions: &DispatchExtensions,
    warnings: &mut Vec<String>,
) -> Result<ThreadPoolSettings, ConfigError> {
    block.check_keys_and_warn(&["virtualize"], warnings)?;
    block.warn_ignored(&["virtualize"], JVM_ONLY, warnings);
    let mut core_size = read_size(block, "core-pool-size")?;
    let mut max_size = read_size(block, "max-pool-size")?;
    // `fixed-pool-size` is either off or a number.
    if block.switch("fixed-pool-size") != Ok(false) {
        core_size = block.number("fixed-pool-size", 1..=MAX_THREADS)?;
        max_size = core_size;
    }
    let queue_size = block.number("task-queue-size", i32::MIN..=i32::MAX)?;
    let queue_size = usize::try_from(queue_size).ok().filter(|size| *size > 0);
    if queue_size.is_some() {
        block.choice("task-queue-type", &[("linked", ()), ("array", ()), ("", ())])?;
    }
    let registered =
        extensions.hooks.iter().map(|(name, hooks)| (name.as_str(), Some(hooks.clone())));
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

/// Computes a number of threads from the keys `<prefix>-min`, `<prefix>-factor` and `<prefix>-max`.
fn read_size(block: &ConfigBlock, prefix: &str) -> Result<usize, ConfigError> {
    let min = block.number(&format!("{prefix}-min"), 0..=MAX_THREADS)?;
    let factor = block.number(&format!("{prefix}-factor"), 0.0..=1_000.0)?;
    let max = block.number(&format!("{prefix}-max"), 1..=MAX_THREADS)?;
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    Ok(scaled_size(cores, min, factor, max))
}

/// Returns `cores * factor`, rounded up and kept within `min` and `max`. If `min` is greater than
/// `max`, then `max` wins. The result is at least 1.
fn scaled_size(cores: usize, min: usize, factor: f64, max: usize) -> usize {
    ((cores as f64 * factor).ceil() as usize).max(min).min(max).max(1)
}

#[cfg(test)]
mod tests {
    #[test]
    fn threads_are_cores_times_the_factor_within_min_and_max() {
        let cases = [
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
        for (input @ (cores, min, factor, max), threads) in cases {
            assert_eq!(super::scaled_size(cores, min, factor, max), threads, "{input:?}");
        }
    }
}
