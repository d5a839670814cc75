//! Helpers that start actor systems and wait for conditions.

use std::fmt::Display;
use std::time::Duration;

use airside_core::{ActorSystem, Config, ConfigError, Extensions, testkit};

use crate::logs;

/// The limit for every wait. A wait that takes this long is stuck.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(20);

pub(crate) const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub(crate) fn is_full_size() -> bool {
    std::env::var_os("AIRSIDE_FULL_SIZE").is_some_and(|value| value == "1")
}

/// Returns `full` if `AIRSIDE_FULL_SIZE=1` is set, and `reduced` otherwise.
pub(crate) fn test_size(reduced: u32, full: u32) -> u32 {
    if is_full_size() { full } else { reduced }
}

pub(crate) fn try_start(
    config: Config,
    extensions: Extensions,
) -> Result<ActorSystem, ConfigError> {
    logs::capture();
    ActorSystem::start_with("test", config, extensions)
}

/// Starts a system whose dispatchers use real threads.
pub(crate) fn threaded_system(config: &str) -> ActorSystem {
    try_start(Config::parse(config).unwrap(), Extensions::new()).unwrap()
}

/// Starts a system that runs all actors on the test's own runtime, so that paused time works.
pub(crate) fn single_runtime_system(config: &str) -> ActorSystem {
    logs::capture();
    testkit::system(Config::parse(config).unwrap()).unwrap()
}

/// Asserts that a system cannot start with `config`, and returns the error.
pub(crate) fn start_error(config: &str) -> ConfigError {
    Config::parse(config).and_then(|parsed| try_start(parsed, Extensions::new())).expect_err(config)
}

/// Shuts `system` down, and asserts that no actor had to be aborted.
pub(crate) async fn shut_down(system: ActorSystem) {
    assert_eq!(system.shutdown(TIMEOUT).await.aborted(), [""; 0]);
}

/// Awaits `future`, and panics with the caller's location if that takes longer than [`TIMEOUT`].
#[track_caller]
pub(crate) fn with_timeout<F: IntoFuture>(future: F) -> impl Future<Output = F::Output> {
    let caller = std::panic::Location::caller();
    async move {
        let outcome = tokio::time::timeout(TIMEOUT, future).await;
        outcome.unwrap_or_else(|_| panic!("the wait at {caller} never ended"))
    }
}

/// Polls `condition` until it is true, and panics after [`TIMEOUT`].
#[track_caller]
pub(crate) fn wait_until(mut condition: impl FnMut() -> bool) -> impl Future<Output = ()> {
    with_timeout(async move {
        while !condition() {
            tokio::time::sleep(ms(1)).await;
        }
    })
}

/// Waits until no actor can make progress. This is reliable only when time is paused.
pub(crate) async fn settle() {
    tokio::time::sleep(ms(1)).await;
}

#[track_caller]
pub(crate) fn assert_mentions(text: impl Display, parts: &[&str]) {
    let text = text.to_string();
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in: {text}");
    }
}

/// Returns how many threads of this process are named `name`.
#[cfg(target_os = "linux")]
pub(crate) fn count_threads_named(name: &str) -> usize {
    let tasks = std::fs::read_dir("/proc/self/task").unwrap().flatten();
    let names = tasks.filter_map(|task| std::fs::read_to_string(task.path().join("comm")).ok());
    names.filter(|thread_name| thread_name.trim_end() == name).count()
}

/// Returns the dispatcher settings for a fork-join executor with `threads` threads.
pub(crate) fn fork_join(threads: usize) -> String {
    let size = format!("parallelism-min = {threads}, parallelism-max = {threads}");
    format!("executor = fork-join-executor, fork-join-executor {{ {size} }}")
}

/// Returns the dispatcher settings for a thread-pool executor with `threads` threads.
pub(crate) fn thread_pool(threads: usize) -> String {
    format!("executor = thread-pool-executor, thread-pool-executor.fixed-pool-size = {threads}")
}

/// Runs each `async fn(&ActorSystem)` as a test on each kind of dispatcher. The default number of
/// threads is two.
///
/// The system has two dispatchers of that kind, `first` and `second`, because actors on the same
/// balancing dispatcher would take each other's messages.
macro_rules! on_every_dispatcher {
    ($($test:ident),+ $(,)?) => { $(on_every_dispatcher!($test, threads = 2);)+ };
    ($test:ident, threads = $threads:literal) => {
        mod $test {
            use crate::systems::{fork_join, thread_pool};

            on_every_dispatcher!(@each $test, $threads,
                on_default_executor: "type = Dispatcher",
                on_fork_join: fork_join($threads),
                on_thread_pool: thread_pool($threads),
                on_pinned: "type = PinnedDispatcher",
                on_balancing: format!("type = BalancingDispatcher, {}", fork_join($threads)),
                on_calling_thread: "type = CallingThreadDispatcher",
            );
        }
    };
    (@each $test:ident, $threads:literal, $($name:ident: $settings:expr,)+) => {$(
        #[tokio::test(flavor = "multi_thread", worker_threads = $threads)]
        async fn $name() {
            let config = format!("first {{ {0} }}, second {{ {0} }}", $settings);
            let system = crate::systems::threaded_system(&config);
            super::$test(&system).await;
            crate::systems::shut_down(system).await;
        }
    )+};
}
