//! Systems to test on, and ways to wait for them.

use std::fmt::Display;
use std::time::Duration;

use airside_core::{ActorSystem, Config, ConfigError, Extensions, testkit};

use crate::logs;

/// Longer than anything takes that is not stuck.
pub const TIMEOUT: Duration = Duration::from_secs(20);

pub const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub fn is_full_size() -> bool {
    std::env::var_os("AIRSIDE_FULL_SIZE").is_some_and(|value| value == "1")
}

pub fn test_size(reduced: u32, full: u32) -> u32 {
    if is_full_size() { full } else { reduced }
}

pub fn try_start(config: Config, extensions: Extensions) -> Result<ActorSystem, ConfigError> {
    logs::capture();
    ActorSystem::start_with("test", config, extensions)
}

/// A system with real threads.
pub fn threaded_system(config: &str) -> ActorSystem {
    try_start(Config::parse(config).unwrap(), Extensions::new()).unwrap()
}

/// A system on the test's own runtime.
pub fn single_runtime_system(config: &str) -> ActorSystem {
    logs::capture();
    testkit::system(Config::parse(config).unwrap()).unwrap()
}

/// Why no system starts with `config`.
pub fn start_error(config: &str) -> ConfigError {
    Config::parse(config).and_then(|it| try_start(it, Extensions::new())).expect_err(config)
}

/// Shuts `system` down, and checks that nothing was stuck.
pub async fn shut_down(system: ActorSystem) {
    assert_eq!(system.shutdown(TIMEOUT).await.aborted(), [""; 0]);
}

#[track_caller]
pub fn with_timeout<F: IntoFuture>(future: F) -> impl Future<Output = F::Output> {
    let caller = std::panic::Location::caller();
    async move {
        let outcome = tokio::time::timeout(TIMEOUT, future).await;
        outcome.unwrap_or_else(|_| panic!("the wait at {caller} never ended"))
    }
}

#[track_caller]
pub fn wait_until(mut condition: impl FnMut() -> bool) -> impl Future<Output = ()> {
    with_timeout(async move {
        while !condition() {
            tokio::time::sleep(ms(1)).await;
        }
    })
}

/// Under paused time, returns once every actor has done all that it can do now.
pub async fn settle() {
    tokio::time::sleep(ms(1)).await;
}

#[track_caller]
pub fn assert_mentions(text: impl Display, parts: &[&str]) {
    let text = text.to_string();
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in: {text}");
    }
}

/// How many threads of this process are called `name`.
#[cfg(target_os = "linux")]
pub fn count_threads_named(name: &str) -> usize {
    let tasks = std::fs::read_dir("/proc/self/task").unwrap().flatten();
    let names = tasks.filter_map(|task| std::fs::read_to_string(task.path().join("comm")).ok());
    names.filter(|it| it.trim_end() == name).count()
}

/// The settings of a dispatcher with `threads` threads of its own.
pub fn fork_join(threads: usize) -> String {
    let size = format!("parallelism-min = {threads}, parallelism-max = {threads}");
    format!("executor = fork-join-executor, fork-join-executor {{ {size} }}")
}

/// As [`fork_join`].
pub fn thread_pool(threads: usize) -> String {
    format!("executor = thread-pool-executor, thread-pool-executor.fixed-pool-size = {threads}")
}

/// Runs each `async fn(&ActorSystem)` on each sort of dispatcher, with two threads unless stated.
///
/// The system has two dispatchers of that sort, `first` and `second`, since actors on the same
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
