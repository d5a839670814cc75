//! The thread-pool executor, and actors on threads that do not belong to tokio.

use std::thread;

use airside_core::{ActorRef, ActorSystem, ReplyTo};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::event_log::{Event, EventLog};
use crate::gate::Gate;
use crate::logs;
use crate::systems::*;
use crate::worker::*;

fn system_with_pool(name: &str, settings: &str) -> ActorSystem {
    let pool = format!("thread-pool-executor {{ {settings} }}");
    threaded_system(&format!(
        "{name} {{ executor = thread-pool-executor, throughput = 1, {pool} }}"
    ))
}

/// Spawns an actor on `dispatcher` whose first turn is `job`.
fn submit(system: &ActorSystem, dispatcher: &str, number: u32, job: Job) -> ActorRef<Job> {
    let props = EventLog::default().worker_starting_with(job).with_dispatcher(dispatcher);
    system.spawn(&number.to_string(), props).unwrap()
}

fn record_thread_name(event_log: &EventLog, number: u32) -> Job {
    let event_log = event_log.clone();
    Job::run(move |_| event_log.record(thread::current().name().unwrap(), Event::Recorded(number)))
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn pool_with_unbounded_queue_stays_at_core_size() {
    let sizes = "core-pool-size-min = 2, core-pool-size-max = 2, max-pool-size-min = 8";
    let table = [
        ("core-only", sizes.to_owned(), 2),
        ("fixed", format!("{sizes}, fixed-pool-size = 4"), 4),
        ("raised", "core-pool-size-max = 3, max-pool-size-max = 1".to_owned(), 3),
        ("inverted", "core-pool-size-min = 8, core-pool-size-max = 4".to_owned(), 4),
    ];
    for (name, settings, threads) in table {
        let system = system_with_pool(name, &settings);
        let gate = Gate::default();
        for number in 0..20 {
            submit(&system, name, number, Job::Block(gate.clone()));
        }
        gate.wait_for_arrivals(threads).await;
        assert_eq!((count_threads_named(name), gate.arrivals()), (threads, threads), "{name}");
        gate.open();
        gate.wait_for_arrivals(20).await;
        shut_down(system).await;
    }
}

/// A pool with one core thread, at most one extra thread, and a queue for one turn.
const SMALL_POOL: &str = "core-pool-size-max = 1, max-pool-size-max = 2, task-queue-size = 1";

/// Fills a [`SMALL_POOL`]: blocks the core thread, fills the queue, and blocks the extra thread.
async fn saturate(system: &ActorSystem, name: &str, event_log: &EventLog) -> Gate {
    let gate = Gate::default();
    submit(system, name, 1, Job::Block(gate.clone()));
    submit(system, name, 2, record_thread_name(event_log, 2));
    submit(system, name, 3, Job::Block(gate.clone()));
    gate.wait_for_arrivals(2).await;
    gate
}

#[tokio::test]
async fn full_queue_grows_pool_and_then_caller_runs_the_turn() {
    let system = system_with_pool("tight", SMALL_POOL);
    let event_log = EventLog::default();
    let gate = saturate(&system, "tight", &event_log).await;
    submit(&system, "tight", 4, record_thread_name(&event_log, 4));
    assert_eq!(event_log.paths_with(&Event::Recorded(4)), [thread::current().name().unwrap()]);
    gate.open();
    assert_eq!(event_log.wait_for_numbers(2).await, [4, 2]);
    assert_eq!(event_log.paths_with(&Event::Recorded(2)), ["tight"]);
    shut_down(system).await;
}

#[tokio::test]
async fn queue_and_warn_policy_queues_turn_and_logs_warning() {
    let system =
        system_with_pool("patient", &format!("{SMALL_POOL}, rejection-policy = queue-and-warn"));
    let event_log = EventLog::default();
    let gate = saturate(&system, "patient", &event_log).await;
    submit(&system, "patient", 4, record_thread_name(&event_log, 4));
    assert_eq!(logs::count(&["patient", "over its bound"]), 1);
    gate.open();
    event_log.wait_for_numbers(2).await;
    assert_eq!(event_log.paths_with(&Event::Recorded(4)), ["patient"]);
    shut_down(system).await;
}

#[tokio::test]
async fn timer_thread_never_runs_rejected_turn() {
    let system = system_with_pool("timed", SMALL_POOL);
    let event_log = EventLog::default();
    let gate = saturate(&system, "timed", &event_log).await;
    let shared_log = event_log.clone();
    let job = Job::awaiting(move || {
        let shared_log = shared_log.clone();
        async move {
            tokio::time::sleep(ms(20)).await;
            shared_log.record(thread::current().name().unwrap(), Event::Recorded(4));
            Ok(())
        }
    });
    submit(&system, "timed", 4, job);
    // Give the timer time to fire while the pool is full. If it fires later, the test still passes.
    tokio::time::sleep(ms(50)).await;
    gate.open();
    event_log.wait_for_numbers(2).await;
    assert_ne!(event_log.paths_with(&Event::Recorded(4)), ["airside-io"]);
    shut_down(system).await;
}

#[tokio::test]
async fn actor_keeps_running_after_runtime_of_caller_that_ran_its_turn_is_dropped() {
    let system = system_with_pool("handed", SMALL_POOL);
    let event_log = EventLog::default();
    let gate = saturate(&system, "handed", &event_log).await;
    let actor = submit(&system, "handed", 4, Job::Record(0));
    let sender = actor.clone();
    let send = move || {
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        runtime.block_on(sender.send(Job::Record(0))).unwrap();
    };
    thread::spawn(send).join().unwrap();
    gate.open();
    assert_eq!(echo(&actor, 1).await.unwrap(), 1);
    shut_down(system).await;
}

#[tokio::test]
async fn pipe_run_by_caller_can_ask_its_own_actor() {
    let system = system_with_pool("piping", SMALL_POOL);
    let event_log = EventLog::default();
    let gate = saturate(&system, "piping", &EventLog::default()).await;
    let job = Job::run(|ctx| {
        let myself = ctx.myself();
        ctx.pipe(async move { Job::Record(echo(&myself, 7).await.unwrap_or(0)) });
    });
    system.spawn("actor", event_log.worker_starting_with(job).with_dispatcher("piping")).unwrap();
    gate.open();
    assert_eq!(event_log.wait_for_numbers(1).await, [7]);
    shut_down(system).await;
}

#[tokio::test]
async fn queued_turns_run_in_configured_order() {
    for (order, expected) in [("FIFO", [1, 2, 3]), ("LIFO", [3, 2, 1])] {
        let system =
            system_with_pool("ordered", &format!("fixed-pool-size = 1, task-order = {order}"));
        let event_log = EventLog::default();
        let gate = Gate::default();
        submit(&system, "ordered", 0, Job::Block(gate.clone()));
        for number in 1..=3 {
            submit(&system, "ordered", number, record_thread_name(&event_log, number));
        }
        gate.open();
        assert_eq!(event_log.wait_for_numbers(3).await, expected);
        shut_down(system).await;
    }
}

#[tokio::test]
async fn queue_type_is_validated_only_for_bounded_queue() {
    let config = |size, queue_type| {
        let queue = format!("task-queue-size = {size}, task-queue-type = {queue_type:?}");
        format!("p.thread-pool-executor {{ {queue} }}")
    };
    for (size, queue_type) in [(10, "array"), (10, "linked"), (10, ""), (0, "ring"), (-1, "ring")] {
        threaded_system(&config(size, queue_type));
    }
    assert_mentions(
        start_error(&config(10, "ring")),
        &["task-queue-type", "linked", "array", "ring"],
    );
}

#[tokio::test]
async fn task_peeking_mode_is_validated_and_ignored_with_warning() {
    threaded_system("peeker.fork-join-executor.task-peeking-mode = LIFO");
    assert_eq!(logs::count(&["peeker.fork-join-executor.task-peeking-mode", "ignored"]), 1);
    let error = start_error("p.fork-join-executor.task-peeking-mode = lifo");
    assert_mentions(error, &["task-peeking-mode", "FIFO", "LIFO"]);
}

const NON_TOKIO_DISPATCHERS: [&str; 2] = ["default-blocking-io-dispatcher", "own"];

/// Sends 42 over a loopback TCP connection after a short sleep, so it needs timers and I/O.
async fn round_trip() -> std::io::Result<u32> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let mut client = TcpStream::connect(listener.local_addr()?).await?;
    let (mut server, _) = listener.accept().await?;
    let late_write = async {
        tokio::time::sleep(ms(2)).await;
        client.write_u32(42).await
    };
    let (number, ()) = tokio::try_join!(server.read_u32(), late_write)?;
    Ok(number)
}

#[tokio::test]
async fn timers_and_sockets_work_on_non_tokio_threads_while_default_executor_is_blocked() {
    let system = threaded_system("own.type = PinnedDispatcher");
    for name in NON_TOKIO_DISPATCHERS {
        let actor = system.spawn(name, worker().with_dispatcher(name)).unwrap();
        let request = |reply: ReplyTo<_>| {
            Job::awaiting(move || {
                let reply = reply.clone();
                async move {
                    reply.send((round_trip().await?, thread::current()));
                    Ok(())
                }
            })
        };
        // Joining blocks the only thread of the default executor.
        let asker = thread::spawn(move || actor.blocking_ask(request, TIMEOUT).unwrap());
        let (number, thread) = asker.join().unwrap();
        assert_eq!((number, thread.name()), (42, Some(name)));
    }
    shut_down(system).await;
}

#[tokio::test]
async fn handlers_on_non_tokio_threads_can_use_blocking_send_and_ask() {
    let system = threaded_system("own.type = PinnedDispatcher");
    for name in NON_TOKIO_DISPATCHERS {
        let event_log = EventLog::default();
        let slow =
            system.spawn(&format!("{name}-slow"), event_log.worker().with_capacity(1)).unwrap();
        let job = Job::run(move |_| {
            for number in 0..20 {
                let echoed = slow.blocking_ask(|reply| Job::Echo(number, reply), TIMEOUT);
                slow.blocking_send(Job::Record(echoed.unwrap())).unwrap();
                slow.blocking_send(Job::Sleep(ms(0))).unwrap();
            }
        });
        system.spawn(name, worker().with_dispatcher(name)).unwrap().tell(job).unwrap();
        assert_eq!(event_log.wait_for_numbers(20).await, vec_of(0..20));
    }
    shut_down(system).await;
}

#[test]
fn system_started_outside_tokio_creates_its_own_default_executor() {
    let system = threaded_system("");
    let actor = system.spawn("actor", worker()).unwrap();
    actor.blocking_send(Job::Sleep(ms(1))).unwrap();
    let location = actor.blocking_ask(Job::Locate, TIMEOUT).unwrap();
    assert_eq!(location.thread.name(), Some("default-dispatcher"));
    tokio::runtime::Runtime::new().unwrap().block_on(shut_down(system));
}
