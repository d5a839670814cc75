//! The pinned dispatcher, which gives each actor its own thread.

use std::collections::HashSet;

use crate::event_log::EventLog;
use crate::logs;
use crate::systems::*;
use crate::worker::*;

#[tokio::test]
async fn each_actor_has_one_dedicated_thread_regardless_of_pool_size() {
    let system = threaded_system(
        "oversized {
           type = PinnedDispatcher, executor = thread-pool-executor, throughput = 100
           thread-pool-executor.core-pool-size-min = 2
         }",
    );
    let mut threads = HashSet::new();
    for name in ["a", "b", "c"] {
        let actor = system.spawn(name, worker().with_dispatcher("oversized")).unwrap();
        let thread = locate(&actor).await.thread.id();
        assert!(threads.insert(thread));
        for _ in 0..50 {
            assert_eq!(locate(&actor).await.thread.id(), thread);
        }
    }
    assert_eq!(logs::count(&["oversized.throughput", "ignored"]), 1);
    assert_eq!(logs::count(&["oversized.thread-pool-executor.core-pool-size-min", "ignored"]), 1);
    shut_down(system).await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn idle_thread_exits_unless_config_keeps_it() {
    let system = threaded_system(
        "brief { type = PinnedDispatcher, thread-pool-executor.keep-alive-time = 5ms }
         lifelong = ${brief} { thread-pool-executor.allow-core-timeout = off }
         misfit = ${brief} { executor = fork-join-executor }",
    );
    let spawn = |name| system.spawn(name, worker().with_dispatcher(name)).unwrap();
    let brief = spawn("brief");
    let lifelong = spawn("lifelong");
    let misfit = spawn("misfit");
    let kept = (locate(&lifelong).await.thread.id(), locate(&misfit).await.thread.id());
    for _ in 0..3 {
        let released = locate(&brief).await.thread.id();
        wait_until(|| count_threads_named("brief") == 0).await;
        assert_ne!(locate(&brief).await.thread.id(), released);
    }
    assert_eq!((locate(&lifelong).await.thread.id(), locate(&misfit).await.thread.id()), kept);
    assert_eq!(logs::count(&["misfit.executor", "ignored"]), 1);
    with_timeout(lifelong.stop()).await;
    wait_until(|| count_threads_named("lifelong") == 0).await;
    shut_down(system).await;
}

#[tokio::test]
async fn pipe_runs_even_if_mailbox_is_never_empty() {
    fn spin() -> Job {
        Job::run(|ctx| drop(ctx.myself().tell(spin())))
    }
    let system = threaded_system("own.type = PinnedDispatcher");
    let event_log = EventLog::default();
    let actor = system.spawn("actor", event_log.worker().with_dispatcher("own")).unwrap();
    actor.tell(spin()).unwrap();
    actor.tell(Job::run(|ctx| ctx.pipe(async { Job::Record(1) }))).unwrap();
    assert_eq!(event_log.wait_for_numbers(1).await, [1]);
    shut_down(system).await;
}
