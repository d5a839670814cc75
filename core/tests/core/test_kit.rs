//! The test kit itself.

use airside_core::Router;
use airside_core::testkit::Probe;
use tokio::time::Instant;

use crate::journal::Journal;
use crate::systems::*;
use crate::worker::*;

#[tokio::test(start_paused = true)]
async fn paused_time_works_whatever_dispatcher_the_config_names() {
    let types = ["Pinned", "Balancing", "CallingThread"].map(|it| format!("type = {it}Dispatcher"));
    for settings in types.into_iter().chain([fork_join(2), thread_pool(2)]) {
        let system = folded(&format!("mine {{ {settings} }}"));
        let actor = system.spawn("actor", worker().with_dispatcher("mine")).unwrap();
        let began = Instant::now();
        actor.tell(Job::Sleep(ms(15_000))).unwrap();
        assert_eq!(locate(&actor).await.thread.id(), std::thread::current().id());
        assert_eq!(began.elapsed(), ms(15_000), "{settings}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_busy_pinned_actor_leaves_the_test_its_turn() {
    let journal = Journal::default();
    let props = journal.worker().with_dispatcher("own");
    note_all(&folded("own.type = PinnedDispatcher").spawn("actor", props).unwrap(), 0..200_000);
    assert!(journal.await_notes(1).await.len() < 200_000);
}

#[tokio::test(start_paused = true)]
async fn random_routers_choose_alike_in_every_run() {
    let run = async || {
        let pool = folded("").spawn("pool", worker().with_router(Router::random(9))).unwrap();
        let mut picks = Vec::new();
        for _ in 0..20 {
            picks.push(locate(&pool).await.path);
        }
        picks
    };
    assert_eq!(run().await, run().await);
}

#[tokio::test(start_paused = true)]
async fn a_probe_gives_what_it_was_sent_and_stops_when_dropped() {
    let mut probe = Probe::new(&folded(""));
    let actor = probe.actor_ref();
    (1..=3).for_each(|number| actor.tell(number).unwrap());
    assert_eq!((probe.receive().await, probe.receive_many(2).await), (1, vec![2, 3]));
    assert_eq!(probe.receive_within(ms(100)).await, None);
    drop(probe);
    soon(actor.terminated()).await;
}

#[tokio::test(start_paused = true)]
#[should_panic(expected = "received nothing")]
async fn a_probe_fails_the_test_if_nothing_comes() {
    Probe::<u8>::new(&folded("")).receive().await;
}

#[tokio::test(start_paused = true)]
#[should_panic(expected = "expected nothing, but received 7")]
async fn a_probe_fails_the_test_if_something_unexpected_comes() {
    let mut probe = Probe::new(&folded(""));
    probe.actor_ref().tell(7).unwrap();
    probe.expect_nothing(ms(100)).await;
}
