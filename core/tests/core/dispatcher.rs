//! The shared dispatcher: turns, and finding a dispatcher by name.

use airside_core::{ActorSystem, SpawnErrorKind, StopReason};

use crate::journal::Journal;
use crate::logs;
use crate::systems::*;
use crate::worker::*;

#[tokio::test]
async fn a_blocked_actor_leaves_the_other_threads_to_others() {
    for executor in [fork_join(2), thread_pool(2)] {
        let system = threaded(&format!("two {{ {executor} }}"));
        let [a, b] =
            ["a", "b"].map(|it| system.spawn(it, worker().with_dispatcher("two")).unwrap());
        let gate = block(&a).await;
        assert_eq!(echo(&b, 1).await.unwrap(), 1);
        gate.open();
        finish(system).await;
    }
}

/// How many of the 100 messages that wait behind a blocking one are handled before the one message
/// of another actor, on a single thread. The blocking one lasts for at least `millis`.
async fn handled_before_a_neighbour(settings: &str, millis: u64) -> usize {
    let (system, journal) = (threaded(&format!("one {{ {settings} }}")), Journal::default());
    let props = journal.worker().with_dispatcher("one");
    let a = system.spawn("a", props.clone()).unwrap();
    let b = system.spawn("b", props).unwrap();
    // Answered once the only thread has started `a` and left it idle, so `a` begins a new turn.
    echo(&b, 0).await.unwrap();
    let gate = block(&a).await;
    note_all(&a, 0..100);
    note_all(&b, [1_000]);
    tokio::time::sleep(ms(millis)).await;
    gate.open();
    let notes = journal.await_notes(101).await;
    finish(system).await;
    notes.iter().position(|note| *note == 1_000).unwrap()
}

#[tokio::test]
async fn a_turn_is_at_most_throughput_messages_and_at_least_one() {
    for executor in [fork_join(1), thread_pool(1)] {
        for (throughput, before) in [(101, 100), (10, 9), (1, 0), (0, 0), (-3, 0)] {
            let settings = format!("{executor}, throughput = {throughput}");
            assert_eq!(handled_before_a_neighbour(&settings, 0).await, before, "{settings}");
        }
    }
}

#[tokio::test]
async fn a_turn_ends_after_the_message_that_passes_its_deadline() {
    for executor in [fork_join(1), thread_pool(1)] {
        for (deadline, before) in [("10ms", 0), ("1h", 100), ("900us", 100)] {
            let settings = format!("{executor}, throughput-deadline-time = {deadline}");
            assert_eq!(handled_before_a_neighbour(&settings, 11).await, before, "{settings}");
        }
    }
}

async fn a_kill_during_one_message_comes_before_the_next(system: &ActorSystem) {
    let journal = Journal::default();
    let actor = system.spawn("actor", journal.worker().with_dispatcher("first")).unwrap();
    let gate = occupy(&actor).await;
    actor.tell(Job::run(|ctx| drop(ctx.myself().kill()))).unwrap();
    note_all(&actor, 0..100);
    gate.open();
    assert_eq!(soon(actor.terminated()).await.reason(), &StopReason::Killed);
    assert_eq!((journal.notes(), system.dead_letter_count()), (vec![], 100));
}

on_every_dispatcher!(a_kill_during_one_message_comes_before_the_next);

#[cfg(target_os = "linux")]
#[tokio::test]
async fn threads_start_on_first_use_and_end_with_the_system() {
    let system =
        threaded(&format!("lazy-fj {{ {} }}, lazy-tp {{ {} }}", fork_join(3), thread_pool(3)));
    for name in ["lazy-fj", "lazy-tp"] {
        assert_eq!(threads_called(name), 0);
        let actor = system.spawn(name, worker().with_dispatcher(name)).unwrap();
        assert_eq!(locate(&actor).await.thread.name(), Some(name));
    }
    until(|| threads_called("lazy-fj") == 3).await;
    finish(system).await;
    until(|| threads_called("lazy-fj") + threads_called("lazy-tp") == 0).await;
}

#[tokio::test]
async fn an_unknown_dispatcher_fails_the_spawn_and_leaves_the_name_free() {
    let system = folded("");
    let error = system.spawn("actor", worker().with_dispatcher("no.such")).unwrap_err();
    assert_eq!(error.kind(), SpawnErrorKind::Config);
    assert_mentions(error, &["/actor", "no.such"]);
    system.spawn("actor", worker()).unwrap();
}

#[tokio::test]
async fn missing_keys_come_from_the_default_dispatcher() {
    let system = threaded(&format!(
        "airside.actor.default-dispatcher {{ {}, mailbox-capacity = 7 }}
         app.heir {{ throughput = 1 }}",
        thread_pool(1)
    ));
    let actor = system.spawn("actor", worker().with_dispatcher("app.heir")).unwrap();
    assert_eq!(locate(&actor).await.thread.name(), Some("heir"));
    assert_eq!(capacity_of(&actor).await, Some(7));
    finish(system).await;
}

#[tokio::test]
async fn a_string_is_an_alias_for_up_to_twenty_hops() {
    let hops: String = (1..=21).map(|hop| format!("hop{hop} = hop{}\n", hop - 1)).collect();
    let system = threaded(&format!("hop0 {{ {} }}\n{hops}ring = ring", thread_pool(1)));
    let spawn = |name| system.spawn(name, worker().with_dispatcher(name));
    let (direct, aliased) = (spawn("hop0").unwrap(), spawn("hop20").unwrap());
    assert_eq!(locate(&direct).await.thread.id(), locate(&aliased).await.thread.id());
    assert_mentions(spawn("hop21").unwrap_err(), &["aliases"]);
    assert_mentions(spawn("ring").unwrap_err(), &["aliases"]);
    finish(system).await;
}

#[tokio::test]
async fn the_blocking_dispatcher_is_there_under_each_of_its_names() {
    let system = threaded("");
    for prefix in ["", "airside.actor.", "akka.actor.", "pekko.actor."] {
        let name = format!("{prefix}default-blocking-io-dispatcher");
        let actor = system.spawn(&name, worker().with_dispatcher(&name)).unwrap();
        assert_eq!(locate(&actor).await.thread.name(), Some("default-blocking-io-dispatcher"));
    }
    finish(system).await;
}

#[tokio::test]
async fn an_actor_that_blocks_a_shared_dispatcher_is_named_in_a_warning() {
    let config = format!("airside.actor.blocked-warning-after = 20ms, one {{ {} }}", fork_join(1));
    let system = threaded(&config);
    let gate = block(&system.spawn("hog", worker().with_dispatcher("one")).unwrap()).await;
    until(|| logs::count(&["/hog", "blocking a shared dispatcher"]) > 0).await;
    gate.open();
    finish(system).await;
}
