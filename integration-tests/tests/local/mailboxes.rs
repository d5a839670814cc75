//! The four built-in mailboxes, how the config selects a mailbox, and dead letters.

use airside_core::{Actor, Context, DeadLetter, ErrorKind, Failure, Props, SpawnErrorKind};
use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use tokio::time::{Instant, timeout};

use crate::event_log::EventLog;
use crate::logs;
use crate::systems::*;
use crate::worker::*;

fn shuffled(numbers: impl IntoIterator<Item = u32>) -> Vec<u32> {
    let mut numbers = vec_of(numbers);
    fastrand::Rng::with_seed(7).shuffle(&mut numbers);
    numbers
}

#[tokio::test(start_paused = true)]
async fn depth_counts_queued_and_running_messages() {
    let actor = single_runtime_system("").spawn("actor", worker()).unwrap();
    for depth in 1..=100 {
        actor.tell(Job::Sleep(ms(10))).unwrap();
        assert_eq!(actor.depth(), depth);
    }
    tokio::time::sleep(ms(5)).await;
    for depth in (0..=100).rev() {
        assert_eq!(actor.depth(), depth);
        tokio::time::sleep(ms(10)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn full_mailbox_rejects_tell_and_returns_the_message() {
    let system = single_runtime_system("");
    let event_log = EventLog::default();
    let actor = system.spawn("actor", event_log.worker().with_capacity(10)).unwrap();
    tell_numbers(&actor, 0..10);
    let error = actor.tell(Job::Record(10)).unwrap_err();
    assert_eq!((error.kind(), error.maybe_delivered()), (ErrorKind::Full, false));
    assert!(matches!(error.into_message(), Some(Job::Record(10))));
    with_timeout(actor.stop()).await;
    assert_eq!((event_log.numbers(), system.dead_letter_count()), (vec_of(0..10), 0));
}

#[tokio::test(start_paused = true)]
async fn messages_dequeued_in_batch_still_count_against_capacity() {
    let actor = single_runtime_system("").spawn("actor", worker().with_capacity(3)).unwrap();
    for _ in 0..3 {
        actor.tell(Job::Sleep(TIMEOUT)).unwrap();
    }
    settle().await;
    tell_numbers(&actor, [0]);
    assert_eq!(actor.tell(Job::Record(1)).unwrap_err().kind(), ErrorKind::Full);
}

#[tokio::test(start_paused = true)]
async fn send_waits_for_capacity_until_push_timeout() {
    let key = "mailbox-push-timeout-time";
    let table = [
        (format!("box.{key} = 10ms"), Some(10)),
        (format!("box.{key} = 0"), Some(0)),
        (format!("airside.actor.default-mailbox.{key} = 3s"), Some(3_000)),
        (String::new(), Some(10_000)),
        (format!("box.{key} = -1"), None),
    ];
    for (setting, millis) in table {
        for props in [worker().with_mailbox("box"), worker().with_dispatcher("box")] {
            let system = single_runtime_system(&format!("box.mailbox-capacity = 1\n{setting}"));
            let actor = system.spawn("actor", props).unwrap();
            let _closed_gate = occupy(&actor).await;
            tell_numbers(&actor, [0]);
            let start_time = Instant::now();
            let sent = timeout(ms(3_600_000), actor.send(Job::Record(1))).await.ok();
            let refused = sent.map(|sent| (sent.unwrap_err().kind(), start_time.elapsed()));
            assert_eq!(refused, millis.map(|millis| (ErrorKind::Full, ms(millis))), "{setting}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn waiting_sends_keep_order_and_cancelled_send_is_not_delivered() {
    let event_log = EventLog::default();
    let actor =
        single_runtime_system("").spawn("actor", event_log.worker().with_capacity(1)).unwrap();
    actor.tell(Job::Sleep(ms(100))).unwrap();
    actor.send(Job::Record(0)).await.unwrap();
    assert!(timeout(ms(10), actor.send(Job::Record(99))).await.is_err());
    let sends = join_all((1..10).map(|number| actor.send(Job::Record(number)))).await;
    assert!(sends.iter().all(Result::is_ok));
    assert_eq!(event_log.wait_for_numbers(10).await, vec_of(0..10));
}

#[tokio::test(start_paused = true)]
async fn waiting_send_fails_when_actor_stops() {
    let actor = single_runtime_system("").spawn("actor", worker().with_capacity(1)).unwrap();
    let _closed_gate = occupy(&actor).await;
    tell_numbers(&actor, [0]);
    let (sent, _) = tokio::join!(biased; actor.send(Job::Record(1)), async { drop(actor.stop()) });
    assert_eq!(sent.unwrap_err().kind(), ErrorKind::Stopped);
}

#[tokio::test]
async fn bounded_mailbox_with_negative_capacity_is_rejected() {
    for mailbox_type in ["bounded", "bounded-priority"] {
        let error =
            start_error(&format!("box {{ mailbox-type = {mailbox_type}, mailbox-capacity = -1 }}"));
        assert_mentions(error, &["box.mailbox-capacity"]);
    }
}

#[tokio::test(start_paused = true)]
async fn lowest_priority_value_goes_first_and_ties_keep_send_order() {
    let ranked = |job: &Job| job.priority().min(101);
    for mailbox in ["unbounded-priority", "bounded-priority", "default-mailbox"] {
        let event_log = EventLog::default();
        let props = event_log.worker().with_mailbox(mailbox).with_priority(ranked);
        tell_numbers(&single_runtime_system("").spawn("actor", props).unwrap(), shuffled(1..=200));
        let equals = shuffled(1..=200).into_iter().filter(|number| *number > 100);
        assert_eq!(
            event_log.wait_for_numbers(200).await,
            vec_of((1..=100).chain(equals)),
            "{mailbox}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn urgent_message_overtakes_queued_messages_but_does_not_evict_them() {
    let event_log = EventLog::default();
    let props = event_log.worker().with_priority(Job::priority).with_capacity(3);
    let actor = single_runtime_system("").spawn("actor", props).unwrap();
    let gate = occupy(&actor).await;
    tell_numbers(&actor, [8, 9, 1]);
    assert_eq!(actor.tell(Job::Record(0)).unwrap_err().kind(), ErrorKind::Full);
    gate.open();
    assert_eq!(event_log.wait_for_numbers(3).await, [1, 8, 9]);
}

#[tokio::test(start_paused = true)]
async fn explicit_fifo_mailbox_ignores_priority_function() {
    let event_log = EventLog::default();
    let props = event_log.worker().with_priority(Job::priority).with_mailbox("unbounded");
    tell_numbers(&single_runtime_system("").spawn("actor", props).unwrap(), [3, 1, 2]);
    assert_eq!(event_log.wait_for_numbers(3).await, [3, 1, 2]);
}

#[tokio::test(start_paused = true)]
async fn dispatcher_block_sets_mailbox_type_and_capacity() {
    let table = [
        ("mailbox-capacity = 5", Some(5)),
        ("mailbox-capacity = 0", None),
        ("mailbox-capacity = -1, mailbox-type = \"\"", None),
        ("mailbox-capacity = 5, mailbox-type = unbounded", None),
        ("mailbox-type = bounded", Some(1_000)),
        ("mailbox-capacity = 5, mailbox-type = akka.dispatch.BoundedMailbox", Some(5)),
    ];
    for (settings, capacity) in table {
        let system = single_runtime_system(&format!("mine {{ {settings} }}"));
        let actor = system.spawn("actor", worker().with_dispatcher("mine")).unwrap();
        assert_eq!(capacity_of(&actor).await, capacity, "{settings}");
    }
}

#[tokio::test(start_paused = true)]
async fn mailbox_precedence_is_deployment_then_code_then_dispatcher_then_default() {
    let system = single_runtime_system(
        "one.mailbox-capacity = 1, two.mailbox-capacity = 2, three.mailbox-capacity = 3
         airside.actor.default-mailbox.mailbox-capacity = 4
         airside.actor.deployment./deployed.mailbox = one",
    );
    let dispatched = worker().with_dispatcher("three");
    let table = [
        ("deployed", dispatched.clone().with_mailbox("two").with_capacity(9), 1),
        ("coded", dispatched.clone().with_mailbox("two"), 2),
        ("dispatched", dispatched, 3),
        ("plain", worker(), 4),
    ];
    for (name, props, capacity) in table {
        assert_eq!(capacity_of(&system.spawn(name, props).unwrap()).await, Some(capacity));
    }
}

#[tokio::test]
async fn unknown_mailbox_or_missing_priority_function_fails_spawn() {
    for (mailbox, part) in [("nowhere", "nowhere"), ("bounded-priority", "with_priority")] {
        let error =
            single_runtime_system("").spawn("actor", worker().with_mailbox(mailbox)).unwrap_err();
        assert_eq!(error.kind(), SpawnErrorKind::Config);
        assert_mentions(error, &[part]);
    }
}

#[tokio::test(start_paused = true)]
async fn messages_of_killed_actor_become_dead_letters_in_queue_order() {
    let system = single_runtime_system("");
    let mut letters = system.dead_letters();
    let actor = system.spawn("actor", worker()).unwrap();
    let _closed_gate = occupy(&actor).await;
    let mut asks = Vec::new();
    for number in 0..5 {
        let actor = actor.clone();
        asks.push(async move { (number, echo(&actor, number).await.unwrap_err().kind()) });
    }
    // `FuturesUnordered` yields the asks in the order in which they fail.
    let asks: FuturesUnordered<_> = asks.into_iter().collect();
    let kill = async {
        settle().await;
        actor.kill().await
    };
    let (failures, _) = tokio::join!(biased; asks.collect::<Vec<_>>(), kill);
    for (number, failure) in (0..5).zip(failures) {
        assert_eq!(failure, (number, ErrorKind::Stopped));
        let letter = with_timeout(letters.next()).await.unwrap().unwrap();
        assert_eq!((letter.recipient(), letter.reason()), ("/actor", ErrorKind::Stopped));
        assert_mentions(letter.message_type(), &["Job"]);
    }
    assert_eq!(actor.tell(Job::Record(5)).unwrap_err().kind(), ErrorKind::Stopped);
    assert_eq!(system.dead_letter_count(), 5);
}

/// An actor whose messages are dead letters.
#[derive(Default)]
struct DeadLetterListener;

impl Actor for DeadLetterListener {
    type Message = DeadLetter;

    async fn handle(&mut self, _: DeadLetter, _: &mut Context<Self>) -> Result<(), Failure> {
        Ok(())
    }
}

/// Makes `count` dead letters: spawns an actor, sends it messages, and kills it before it runs.
async fn make_dead_letters(system: &airside_core::ActorSystem, name: &str, count: u32) {
    let actor = system.spawn(name, worker()).unwrap();
    tell_numbers(&actor, 0..count);
    with_timeout(actor.kill()).await;
}

#[tokio::test(start_paused = true)]
async fn undelivered_dead_letter_is_not_published_again() {
    let system = single_runtime_system("");
    let mut letters = system.dead_letters();
    make_dead_letters(&system, "actor", 1).await;
    let letter = with_timeout(letters.next()).await.unwrap().unwrap();
    let listener = system.spawn("listener", Props::<DeadLetterListener>::default()).unwrap();
    listener.tell(letter).unwrap();
    with_timeout(listener.kill()).await;
    assert!(timeout(TIMEOUT, letters.next()).await.is_err());
}

#[tokio::test(start_paused = true)]
async fn fast_subscriber_gets_every_dead_letter_and_slow_subscriber_gets_missed_count() {
    let system = single_runtime_system("");
    let mut fast = system.dead_letters();
    let mut slow = system.dead_letters();
    for _ in 0..2 {
        make_dead_letters(&system, "flooded", 10_000).await;
        for _ in 0..10_000 {
            fast.next().await.unwrap().unwrap();
        }
    }
    let missed = slow.next().await.unwrap().unwrap_err().count();
    for _ in missed..20_000 {
        slow.next().await.unwrap().unwrap();
    }
    assert!(timeout(TIMEOUT, slow.next()).await.is_err());
    assert_eq!(logs::count(&["dead letter", "/flooded"]), 10);
}

#[tokio::test(start_paused = true)]
async fn log_dead_letters_setting_limits_logged_dead_letters() {
    for (setting, lines) in [("off", 0), ("on", 30), ("0", 0), ("1", 1), ("3", 3)] {
        let name = format!("logged-{setting}");
        make_dead_letters(
            &single_runtime_system(&format!("airside.log-dead-letters = {setting}")),
            &name,
            30,
        )
        .await;
        assert_eq!(logs::count(&["dead letter", &name]), lines, "{setting}");
    }
}
