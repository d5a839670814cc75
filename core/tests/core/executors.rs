//! Thread pools, and what works on threads that are not tokio's.

use std::thread;

use airside_core::{ActorRef, ActorSystem, ReplyTo};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::gate::Gate;
use crate::journal::{Event, Journal};
use crate::logs;
use crate::systems::*;
use crate::worker::*;

fn with_pool(name: &str, settings: &str) -> ActorSystem {
    let pool = format!("thread-pool-executor {{ {settings} }}");
    threaded(&format!("{name} {{ executor = thread-pool-executor, throughput = 1, {pool} }}"))
}

/// Spawns an actor on `dispatcher` whose first turn is `job`.
fn submit(system: &ActorSystem, dispatcher: &str, number: u32, job: Job) -> ActorRef<Job> {
    let props = Journal::default().worker_starting_with(job).with_dispatcher(dispatcher);
    system.spawn(&number.to_string(), props).unwrap()
}

fn noting_the_thread(journal: &Journal, number: u32) -> Job {
    let journal = journal.clone();
    Job::run(move |_| journal.record(thread::current().name().unwrap(), Event::Noted(number)))
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_pool_with_an_unbounded_queue_stays_at_its_core_size() {
    let sizes = "core-pool-size-min = 2, core-pool-size-max = 2, max-pool-size-min = 8";
    let table = [
        ("core-only", sizes.to_owned(), 2),
        ("fixed", format!("{sizes}, fixed-pool-size = 4"), 4),
        ("raised", "core-pool-size-max = 3, max-pool-size-max = 1".to_owned(), 3),
        ("inverted", "core-pool-size-min = 8, core-pool-size-max = 4".to_owned(), 4),
    ];
    for (name, settings, threads) in table {
        let (system, gate) = (with_pool(name, &settings), Gate::default());
        (0..20).for_each(|it| drop(submit(&system, name, it, Job::Block(gate.clone()))));
        gate.reached_by(threads).await;
        assert_eq!((threads_called(name), gate.arrivals()), (threads, threads), "{name}");
        gate.open();
        gate.reached_by(20).await;
        finish(system).await;
    }
}

const TIGHT: &str = "core-pool-size-max = 1, max-pool-size-max = 2, task-queue-size = 1";

/// Blocks the core thread, fills the queue, and blocks the one further thread.
async fn saturate(system: &ActorSystem, name: &str, journal: &Journal) -> Gate {
    let gate = Gate::default();
    submit(system, name, 1, Job::Block(gate.clone()));
    submit(system, name, 2, noting_the_thread(journal, 2));
    submit(system, name, 3, Job::Block(gate.clone()));
    gate.reached_by(2).await;
    gate
}

#[tokio::test]
async fn a_full_queue_grows_the_pool_and_then_the_caller_runs() {
    let (system, journal) = (with_pool("tight", TIGHT), Journal::default());
    let gate = saturate(&system, "tight", &journal).await;
    submit(&system, "tight", 4, noting_the_thread(&journal, 4));
    assert_eq!(journal.paths_with(&Event::Noted(4)), [thread::current().name().unwrap()]);
    gate.open();
    assert_eq!(journal.await_notes(2).await, [4, 2]);
    assert_eq!(journal.paths_with(&Event::Noted(2)), ["tight"]);
    finish(system).await;
}

#[tokio::test]
async fn the_other_rejection_policy_queues_and_warns() {
    let system = with_pool("patient", &format!("{TIGHT}, rejection-policy = queue-and-warn"));
    let journal = Journal::default();
    let gate = saturate(&system, "patient", &journal).await;
    submit(&system, "patient", 4, noting_the_thread(&journal, 4));
    assert_eq!(logs::count(&["patient", "over its bound"]), 1);
    gate.open();
    journal.await_notes(2).await;
    assert_eq!(journal.paths_with(&Event::Noted(4)), ["patient"]);
    finish(system).await;
}

#[tokio::test]
async fn the_thread_that_drives_timers_never_runs_a_rejected_turn() {
    let (system, journal) = (with_pool("timed", TIGHT), Journal::default());
    let gate = saturate(&system, "timed", &journal).await;
    let record = journal.clone();
    let job = Job::awaiting(move || {
        let record = record.clone();
        async move {
            tokio::time::sleep(ms(20)).await;
            record.record(thread::current().name().unwrap(), Event::Noted(4));
            Ok(())
        }
    });
    submit(&system, "timed", 4, job);
    // Time enough for the timer to find the pool full. If it has not, the claim holds all the same.
    tokio::time::sleep(ms(50)).await;
    gate.open();
    journal.await_notes(2).await;
    assert_ne!(journal.paths_with(&Event::Noted(4)), ["airside-io"]);
    finish(system).await;
}

#[tokio::test]
async fn a_turn_that_the_caller_ran_is_followed_up_after_the_callers_runtime_has_gone() {
    let (system, journal) = (with_pool("handed", TIGHT), Journal::default());
    let gate = saturate(&system, "handed", &journal).await;
    let actor = submit(&system, "handed", 4, Job::Note(0));
    let sender = actor.clone();
    let send = move || {
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        runtime.block_on(sender.send(Job::Note(0))).unwrap();
    };
    thread::spawn(send).join().unwrap();
    gate.open();
    assert_eq!(echo(&actor, 1).await.unwrap(), 1);
    finish(system).await;
}

#[tokio::test]
async fn a_pipe_that_the_caller_runs_may_still_ask_its_own_actor() {
    let (system, journal) = (with_pool("piping", TIGHT), Journal::default());
    let gate = saturate(&system, "piping", &Journal::default()).await;
    let job = Job::run(|ctx| {
        let myself = ctx.myself();
        ctx.pipe(async move { Job::Note(echo(&myself, 7).await.unwrap_or(0)) });
    });
    system.spawn("actor", journal.worker_starting_with(job).with_dispatcher("piping")).unwrap();
    gate.open();
    assert_eq!(journal.await_notes(1).await, [7]);
    finish(system).await;
}

#[tokio::test]
async fn waiting_turns_run_in_the_configured_order() {
    for (order, expected) in [("FIFO", [1, 2, 3]), ("LIFO", [3, 2, 1])] {
        let system = with_pool("ordered", &format!("fixed-pool-size = 1, task-order = {order}"));
        let (journal, gate) = (Journal::default(), Gate::default());
        submit(&system, "ordered", 0, Job::Block(gate.clone()));
        (1..=3)
            .for_each(|it| drop(submit(&system, "ordered", it, noting_the_thread(&journal, it))));
        gate.open();
        assert_eq!(journal.await_notes(3).await, expected);
        finish(system).await;
    }
}

#[tokio::test]
async fn the_queue_type_is_checked_only_for_a_bounded_queue() {
    let config = |size, sort| {
        format!("p.thread-pool-executor {{ task-queue-size = {size}, task-queue-type = {sort:?} }}")
    };
    for (size, sort) in [(10, "array"), (10, "linked"), (10, ""), (0, "ring"), (-1, "ring")] {
        threaded(&config(size, sort));
    }
    assert_mentions(refusal(&config(10, "ring")), &["task-queue-type", "linked", "array", "ring"]);
}

#[tokio::test]
async fn the_peeking_mode_is_checked_and_then_ignored_with_a_warning() {
    threaded("peeker.fork-join-executor.task-peeking-mode = LIFO");
    assert_eq!(logs::count(&["peeker.fork-join-executor.task-peeking-mode", "ignored"]), 1);
    let error = refusal("p.fork-join-executor.task-peeking-mode = lifo");
    assert_mentions(error, &["task-peeking-mode", "FIFO", "LIFO"]);
}

const OFF_TOKIO: [&str; 2] = ["default-blocking-io-dispatcher", "own"];

async fn round_trip() -> std::io::Result<u32> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let mut client = TcpStream::connect(listener.local_addr()?).await?;
    let (mut server, _) = listener.accept().await?;
    let late_write = async {
        tokio::time::sleep(ms(2)).await;
        client.write_u32(42).await
    };
    Ok(tokio::try_join!(server.read_u32(), late_write)?.0)
}

#[tokio::test]
async fn timers_and_sockets_work_off_tokio_even_while_the_default_executor_is_blocked() {
    let system = threaded("own.type = PinnedDispatcher");
    for name in OFF_TOKIO {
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
        let asker = thread::spawn(move || actor.blocking_ask(request, PATIENCE).unwrap());
        let (number, thread) = asker.join().unwrap();
        assert_eq!((number, thread.name()), (42, Some(name)));
    }
    finish(system).await;
}

#[tokio::test]
async fn handlers_off_tokio_may_block_in_sends_and_asks() {
    let system = threaded("own.type = PinnedDispatcher");
    for name in OFF_TOKIO {
        let journal = Journal::default();
        let slow =
            system.spawn(&format!("{name}-slow"), journal.worker().with_capacity(1)).unwrap();
        let job = Job::run(move |_| {
            for number in 0..20 {
                let echoed = slow.blocking_ask(|reply| Job::Echo(number, reply), PATIENCE);
                slow.blocking_send(Job::Note(echoed.unwrap())).unwrap();
                slow.blocking_send(Job::Sleep(ms(0))).unwrap();
            }
        });
        system.spawn(name, worker().with_dispatcher(name)).unwrap().tell(job).unwrap();
        assert_eq!(journal.await_notes(20).await, range(0..20));
    }
    finish(system).await;
}

#[test]
fn a_system_that_starts_outside_tokio_makes_its_own_default_executor() {
    let system = threaded("");
    let actor = system.spawn("actor", worker()).unwrap();
    actor.blocking_send(Job::Sleep(ms(1))).unwrap();
    let place = actor.blocking_ask(Job::Locate, PATIENCE).unwrap();
    assert_eq!(place.thread.name(), Some("default-dispatcher"));
    tokio::runtime::Runtime::new().unwrap().block_on(finish(system));
}
