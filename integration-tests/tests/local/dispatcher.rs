//! The shared dispatcher: the length of a turn, its threads, and lookup by name.

use airside_core::{ActorSystem, SpawnErrorKind, StopReason};

use crate::event_log::EventLog;
use crate::logs;
use crate::systems::*;
use crate::worker::*;

#[tokio::test]
async fn blocked_actor_does_not_block_other_threads() {
    for executor in [fork_join(2), thread_pool(2)] {
        let system = threaded_system(&format!("two {{ {executor} }}"));
        let [a, b] =
            ["a", "b"].map(|name| system.spawn(name, worker().with_dispatcher("two")).unwrap());
        let gate = occupy_thread(&a).await;
        assert_eq!(echo(&b, 1).await.unwrap(), 1);
        gate.open();
        shut_down(system).await;
    }
}

/// Measures how long a turn is on a dispatcher with one thread.
///
/// Actor `a` blocks for at least `millis`, with 100 more messages in its mailbox, while actor `b`
/// has one message. Returns how many of the 100 are handled before the message of `b`.
async fn handled_before_other_actor(settings: &str, millis: u64) -> usize {
    let system = threaded_system(&format!("one {{ {settings} }}"));
    let event_log = EventLog::default();
    let props = event_log.worker().with_dispatcher("one");
    let a = system.spawn("a", props.clone()).unwrap();
    let b = system.spawn("b", props).unwrap();
    // When `b` answers, the only thread has already started `a` and left it idle. So the blocking
    // message is the first message of a new turn.
    echo(&b, 0).await.unwrap();
    let gate = occupy_thread(&a).await;
    tell_numbers(&a, 0..100);
    tell_numbers(&b, [1_000]);
    tokio::time::sleep(ms(millis)).await;
    gate.open();
    let numbers = event_log.wait_for_numbers(101).await;
    shut_down(system).await;
    numbers.iter().position(|note| *note == 1_000).unwrap()
}

#[tokio::test]
async fn turn_handles_at_most_throughput_messages_and_at_least_one() {
    for executor in [fork_join(1), thread_pool(1)] {
        for (throughput, before) in [(101, 100), (10, 9), (1, 0), (0, 0), (-3, 0)] {
            let settings = format!("{executor}, throughput = {throughput}");
            assert_eq!(handled_before_other_actor(&settings, 0).await, before, "{settings}");
        }
    }
}

#[tokio::test]
async fn turn_ends_after_message_that_exceeds_throughput_deadline() {
    for executor in [fork_join(1), thread_pool(1)] {
        for (deadline, before) in [("10ms", 0), ("1h", 100), ("900us", 100)] {
            let settings = format!("{executor}, throughput-deadline-time = {deadline}");
            assert_eq!(handled_before_other_actor(&settings, 11).await, before, "{settings}");
        }
    }
}

async fn kill_during_message_takes_effect_before_next_message(system: &ActorSystem) {
    let event_log = EventLog::default();
    let actor = system.spawn("actor", event_log.worker().with_dispatcher("first")).unwrap();
    let gate = occupy(&actor).await;
    actor.tell(Job::run(|ctx| drop(ctx.myself().kill()))).unwrap();
    tell_numbers(&actor, 0..100);
    gate.open();
    assert_eq!(with_timeout(actor.terminated()).await.reason(), &StopReason::Killed);
    assert_eq!((event_log.numbers(), system.dead_letter_count()), (vec![], 100));
}

on_every_dispatcher!(kill_during_message_takes_effect_before_next_message);

#[cfg(target_os = "linux")]
#[tokio::test]
async fn threads_start_on_first_use_and_exit_at_shutdown() {
    let system = threaded_system(&format!(
        "lazy-fj {{ {} }}, lazy-tp {{ {} }}",
        fork_join(3),
        thread_pool(3)
    ));
    for name in ["lazy-fj", "lazy-tp"] {
        assert_eq!(count_threads_named(name), 0);
        let actor = system.spawn(name, worker().with_dispatcher(name)).unwrap();
        assert_eq!(locate(&actor).await.thread.name(), Some(name));
    }
    wait_until(|| count_threads_named("lazy-fj") == 3).await;
    shut_down(system).await;
    wait_until(|| count_threads_named("lazy-fj") + count_threads_named("lazy-tp") == 0).await;
}

#[tokio::test]
async fn unknown_dispatcher_fails_spawn_and_leaves_name_free() {
    let system = single_runtime_system("");
    let error = system.spawn("actor", worker().with_dispatcher("no.such")).unwrap_err();
    assert_eq!(error.kind(), SpawnErrorKind::Config);
    assert_mentions(error, &["/actor", "no.such"]);
    system.spawn("actor", worker()).unwrap();
}

#[tokio::test]
async fn missing_keys_are_inherited_from_default_dispatcher() {
    let system = threaded_system(&format!(
        "airside.actor.default-dispatcher {{ {}, mailbox-capacity = 7 }}
         app.heir {{ throughput = 1 }}",
        thread_pool(1)
    ));
    let actor = system.spawn("actor", worker().with_dispatcher("app.heir")).unwrap();
    assert_eq!(locate(&actor).await.thread.name(), Some("heir"));
    assert_eq!(capacity_of(&actor).await, Some(7));
    shut_down(system).await;
}

#[tokio::test]
async fn dispatcher_aliases_resolve_up_to_twenty_hops() {
    let hops: String = (1..=21).map(|hop| format!("hop{hop} = hop{}\n", hop - 1)).collect();
    let system = threaded_system(&format!("hop0 {{ {} }}\n{hops}ring = ring", thread_pool(1)));
    let spawn = |name| system.spawn(name, worker().with_dispatcher(name));
    let direct = spawn("hop0").unwrap();
    let aliased = spawn("hop20").unwrap();
    assert_eq!(locate(&direct).await.thread.id(), locate(&aliased).await.thread.id());
    assert_mentions(spawn("hop21").unwrap_err(), &["aliases"]);
    assert_mentions(spawn("ring").unwrap_err(), &["aliases"]);
    shut_down(system).await;
}

#[tokio::test]
async fn blocking_io_dispatcher_is_found_under_all_its_names() {
    let system = threaded_system("");
    for prefix in ["", "airside.actor.", "akka.actor.", "pekko.actor."] {
        let name = format!("{prefix}default-blocking-io-dispatcher");
        let actor = system.spawn(&name, worker().with_dispatcher(&name)).unwrap();
        assert_eq!(locate(&actor).await.thread.name(), Some("default-blocking-io-dispatcher"));
    }
    shut_down(system).await;
}

#[tokio::test]
async fn warning_names_actor_that_blocks_shared_dispatcher() {
    let config = format!("airside.actor.blocked-warning-after = 20ms, one {{ {} }}", fork_join(1));
    let system = threaded_system(&config);
    let gate = occupy_thread(&system.spawn("hog", worker().with_dispatcher("one")).unwrap()).await;
    wait_until(|| logs::count(&["/hog", "blocking a shared dispatcher"]) > 0).await;
    gate.open();
    shut_down(system).await;
}
