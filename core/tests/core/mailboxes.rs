//! The four mailboxes, choosing among them, and dead letters.

use airside_core::{Actor, Context, DeadLetter, ErrorKind, Failure, Props, SpawnErrorKind};
use futures_util::future::join_all;
use tokio::time::{Instant, timeout};

use crate::journal::Journal;
use crate::logs;
use crate::systems::*;
use crate::worker::*;

fn shuffled(numbers: impl IntoIterator<Item = u32>) -> Vec<u32> {
    let mut numbers = range(numbers);
    fastrand::Rng::with_seed(7).shuffle(&mut numbers);
    numbers
}

#[tokio::test(start_paused = true)]
async fn depth_counts_what_is_queued_or_running() {
    let actor = folded("").spawn("actor", worker()).unwrap();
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
async fn a_full_mailbox_refuses_a_tell_and_hands_the_message_back() {
    let (system, journal) = (folded(""), Journal::default());
    let actor = system.spawn("actor", journal.worker().with_capacity(10)).unwrap();
    note_all(&actor, 0..10);
    let error = actor.tell(Job::Note(10)).unwrap_err();
    assert_eq!((error.kind(), error.maybe_delivered()), (ErrorKind::Full, false));
    assert!(matches!(error.into_message(), Some(Job::Note(10))));
    soon(actor.stop()).await;
    assert_eq!((journal.notes(), system.dead_letter_count()), (range(0..10), 0));
}

#[tokio::test(start_paused = true)]
async fn messages_that_the_actor_took_in_a_batch_still_take_room() {
    let actor = folded("").spawn("actor", worker().with_capacity(3)).unwrap();
    (0..3).for_each(|_| actor.tell(Job::Sleep(PATIENCE)).unwrap());
    settle().await;
    note_all(&actor, [0]);
    assert_eq!(actor.tell(Job::Note(1)).unwrap_err().kind(), ErrorKind::Full);
}

#[tokio::test(start_paused = true)]
async fn a_send_waits_for_room_as_long_as_the_push_timeout() {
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
            let system = folded(&format!("box.mailbox-capacity = 1\n{setting}"));
            let actor = system.spawn("actor", props).unwrap();
            let _never = occupy(&actor).await;
            note_all(&actor, [0]);
            let began = Instant::now();
            let sent = timeout(ms(3_600_000), actor.send(Job::Note(1))).await.ok();
            let refused = sent.map(|sent| (sent.unwrap_err().kind(), began.elapsed()));
            assert_eq!(refused, millis.map(|it| (ErrorKind::Full, ms(it))), "{setting}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn waiting_sends_go_in_their_order_and_a_cancelled_one_goes_unsent() {
    let journal = Journal::default();
    let actor = folded("").spawn("actor", journal.worker().with_capacity(1)).unwrap();
    actor.tell(Job::Sleep(ms(100))).unwrap();
    actor.send(Job::Note(0)).await.unwrap();
    assert!(timeout(ms(10), actor.send(Job::Note(99))).await.is_err());
    let sends = join_all((1..10).map(|number| actor.send(Job::Note(number)))).await;
    assert!(sends.iter().all(Result::is_ok));
    assert_eq!(journal.await_notes(10).await, range(0..10));
}

#[tokio::test(start_paused = true)]
async fn a_waiting_send_is_refused_when_the_actor_stops() {
    let actor = folded("").spawn("actor", worker().with_capacity(1)).unwrap();
    let _never = occupy(&actor).await;
    note_all(&actor, [0]);
    let (sent, _) = tokio::join!(biased; actor.send(Job::Note(1)), async { drop(actor.stop()) });
    assert_eq!(sent.unwrap_err().kind(), ErrorKind::Stopped);
}

#[tokio::test]
async fn a_bounded_type_with_a_capacity_that_bounds_nothing_is_refused() {
    for sort in ["bounded", "bounded-priority"] {
        let error = refusal(&format!("box {{ mailbox-type = {sort}, mailbox-capacity = -1 }}"));
        assert_mentions(error, &["box.mailbox-capacity"]);
    }
}

#[tokio::test(start_paused = true)]
async fn the_lowest_priority_goes_first_and_equals_keep_their_order() {
    let ranked = |job: &Job| job.priority().min(101);
    for mailbox in ["unbounded-priority", "bounded-priority", "default-mailbox"] {
        let journal = Journal::default();
        let props = journal.worker().with_mailbox(mailbox).with_priority(ranked);
        note_all(&folded("").spawn("actor", props).unwrap(), shuffled(1..=200));
        let equals = shuffled(1..=200).into_iter().filter(|number| *number > 100);
        assert_eq!(journal.await_notes(200).await, range((1..=100).chain(equals)), "{mailbox}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_urgent_message_overtakes_those_that_were_waiting_but_evicts_none() {
    let journal = Journal::default();
    let props = journal.worker().with_priority(Job::priority).with_capacity(3);
    let actor = folded("").spawn("actor", props).unwrap();
    let gate = occupy(&actor).await;
    note_all(&actor, [8, 9, 1]);
    assert_eq!(actor.tell(Job::Note(0)).unwrap_err().kind(), ErrorKind::Full);
    gate.open();
    assert_eq!(journal.await_notes(3).await, [1, 8, 9]);
}

#[tokio::test(start_paused = true)]
async fn a_fifo_type_that_is_named_wins_over_a_priority_function() {
    let journal = Journal::default();
    let props = journal.worker().with_priority(Job::priority).with_mailbox("unbounded");
    note_all(&folded("").spawn("actor", props).unwrap(), [3, 1, 2]);
    assert_eq!(journal.await_notes(3).await, [3, 1, 2]);
}

#[tokio::test(start_paused = true)]
async fn a_dispatchers_type_and_capacity_make_its_mailbox() {
    let table = [
        ("mailbox-capacity = 5", Some(5)),
        ("mailbox-capacity = 0", None),
        ("mailbox-capacity = -1, mailbox-type = \"\"", None),
        ("mailbox-capacity = 5, mailbox-type = unbounded", None),
        ("mailbox-type = bounded", Some(1_000)),
        ("mailbox-capacity = 5, mailbox-type = akka.dispatch.BoundedMailbox", Some(5)),
    ];
    for (settings, capacity) in table {
        let system = folded(&format!("mine {{ {settings} }}"));
        let actor = system.spawn("actor", worker().with_dispatcher("mine")).unwrap();
        assert_eq!(capacity_of(&actor).await, capacity, "{settings}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_deployment_wins_over_the_code_the_dispatcher_and_the_default_in_that_order() {
    let system = folded(
        "one.mailbox-capacity = 1, two.mailbox-capacity = 2, three.mailbox-capacity = 3
         airside.actor { default-mailbox.mailbox-capacity = 4, deployment./deployed.mailbox = one }",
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
async fn a_mailbox_that_is_unknown_or_lacks_its_function_fails_the_spawn() {
    for (mailbox, part) in [("nowhere", "nowhere"), ("bounded-priority", "with_priority")] {
        let error = folded("").spawn("actor", worker().with_mailbox(mailbox)).unwrap_err();
        assert_eq!(error.kind(), SpawnErrorKind::Config);
        assert_mentions(error, &[part]);
    }
}

#[tokio::test(start_paused = true)]
async fn what_a_killed_actor_had_queued_is_dead_letters_in_queue_order() {
    let system = folded("");
    let (mut letters, order) = (system.dead_letters(), std::sync::Mutex::new(Vec::new()));
    let actor = system.spawn("actor", worker()).unwrap();
    let _never = occupy(&actor).await;
    let mut asks = Vec::new();
    for number in 0..5 {
        let actor = actor.clone();
        asks.push(async move { (number, echo(&actor, number).await.unwrap_err().kind()) });
    }
    let asks: futures_util::stream::FuturesUnordered<_> = asks.into_iter().collect();
    let ended = futures_util::StreamExt::for_each(asks, async |it| order.lock().unwrap().push(it));
    tokio::join!(biased; ended, async {
        settle().await;
        actor.kill().await
    });
    for (number, ended) in (0..5).zip(order.into_inner().unwrap()) {
        assert_eq!(ended, (number, ErrorKind::Stopped));
        let letter = soon(letters.next()).await.unwrap().unwrap();
        assert_eq!((letter.recipient(), letter.reason()), ("/actor", ErrorKind::Stopped));
        assert_mentions(letter.message_type(), &["Job"]);
    }
    assert_eq!(actor.tell(Job::Note(5)).unwrap_err().kind(), ErrorKind::Stopped);
    assert_eq!(system.dead_letter_count(), 5);
}

#[derive(Default)]
struct Undertaker;

impl Actor for Undertaker {
    type Message = DeadLetter;

    async fn handle(&mut self, _: DeadLetter, _: &mut Context<Self>) -> Result<(), Failure> {
        Ok(())
    }
}

async fn lose(system: &airside_core::ActorSystem, name: &str, count: u32) {
    let actor = system.spawn(name, worker()).unwrap();
    note_all(&actor, 0..count);
    soon(actor.kill()).await;
}

#[tokio::test(start_paused = true)]
async fn a_dead_letter_that_is_lost_is_not_published_again() {
    let system = folded("");
    let mut letters = system.dead_letters();
    lose(&system, "actor", 1).await;
    let letter = soon(letters.next()).await.unwrap().unwrap();
    let undertaker = system.spawn("undertaker", Props::<Undertaker>::default()).unwrap();
    undertaker.tell(letter).unwrap();
    soon(undertaker.kill()).await;
    assert!(timeout(PATIENCE, letters.next()).await.is_err());
}

#[tokio::test(start_paused = true)]
async fn a_fast_subscriber_gets_every_dead_letter_and_a_slow_one_learns_of_its_gap() {
    let system = folded("");
    let (mut fast, mut slow) = (system.dead_letters(), system.dead_letters());
    for _ in 0..2 {
        lose(&system, "flooded", 10_000).await;
        for _ in 0..10_000 {
            fast.next().await.unwrap().unwrap();
        }
    }
    let missed = slow.next().await.unwrap().unwrap_err().count();
    for _ in missed..20_000 {
        slow.next().await.unwrap().unwrap();
    }
    assert!(timeout(PATIENCE, slow.next()).await.is_err());
    assert_eq!(logs::count(&["dead letter", "/flooded"]), 10);
}

#[tokio::test(start_paused = true)]
async fn the_number_of_dead_letters_that_are_logged_is_configured() {
    for (setting, lines) in [("off", 0), ("on", 30), ("0", 0), ("1", 1), ("3", 3)] {
        let name = format!("logged-{setting}");
        lose(&folded(&format!("airside.log-dead-letters = {setting}")), &name, 30).await;
        assert_eq!(logs::count(&["dead letter", &name]), lines, "{setting}");
    }
}
