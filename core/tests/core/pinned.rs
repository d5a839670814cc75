//! A thread for each actor.

use std::collections::HashSet;

use crate::journal::Journal;
use crate::logs;
use crate::systems::*;
use crate::worker::*;

#[tokio::test]
async fn each_actor_has_one_thread_of_its_own_whatever_the_sizes_say() {
    let system = threaded(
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
    finish(system).await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn an_idle_thread_is_released_unless_the_config_says_otherwise() {
    let system = threaded(
        "brief { type = PinnedDispatcher, thread-pool-executor.keep-alive-time = 5ms }
         lifelong = ${brief} { thread-pool-executor.allow-core-timeout = off }
         misfit = ${brief} { executor = fork-join-executor }",
    );
    let spawn = |name| system.spawn(name, worker().with_dispatcher(name)).unwrap();
    let (brief, lifelong, misfit) = (spawn("brief"), spawn("lifelong"), spawn("misfit"));
    let kept = (locate(&lifelong).await.thread.id(), locate(&misfit).await.thread.id());
    for _ in 0..3 {
        let released = locate(&brief).await.thread.id();
        until(|| threads_called("brief") == 0).await;
        assert_ne!(locate(&brief).await.thread.id(), released);
    }
    assert_eq!((locate(&lifelong).await.thread.id(), locate(&misfit).await.thread.id()), kept);
    assert_eq!(logs::count(&["misfit.executor", "ignored"]), 1);
    soon(lifelong.stop()).await;
    until(|| threads_called("lifelong") == 0).await;
    finish(system).await;
}

#[tokio::test]
async fn a_pipe_runs_although_the_mailbox_is_never_empty() {
    fn spin() -> Job {
        Job::run(|ctx| drop(ctx.myself().tell(spin())))
    }
    let (system, journal) = (threaded("own.type = PinnedDispatcher"), Journal::default());
    let actor = system.spawn("actor", journal.worker().with_dispatcher("own")).unwrap();
    actor.tell(spin()).unwrap();
    actor.tell(Job::run(|ctx| ctx.pipe(async { Job::Note(1) }))).unwrap();
    assert_eq!(journal.await_notes(1).await, [1]);
    finish(system).await;
}
