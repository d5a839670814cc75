//! The test kit: paused time, deterministic routing and probes.

use airside_core::Router;
use airside_core::testkit::Probe;
use tokio::time::Instant;

use crate::event_log::EventLog;
use crate::systems::*;
use crate::worker::*;

#[tokio::test(start_paused = true)]
async fn paused_time_works_with_every_dispatcher_type() {
    let types =
        ["Pinned", "Balancing", "CallingThread"].map(|kind| format!("type = {kind}Dispatcher"));
    for settings in types.into_iter().chain([fork_join(2), thread_pool(2)]) {
        let system = single_runtime_system(&format!("mine {{ {settings} }}"));
        let actor = system.spawn("actor", worker().with_dispatcher("mine")).unwrap();
        let start_time = Instant::now();
        actor.tell(Job::Sleep(ms(15_000))).unwrap();
        assert_eq!(locate(&actor).await.thread.id(), std::thread::current().id());
        assert_eq!(start_time.elapsed(), ms(15_000), "{settings}");
    }
}

#[tokio::test(start_paused = true)]
async fn busy_pinned_actor_does_not_starve_test_task() {
    let event_log = EventLog::default();
    let props = event_log.worker().with_dispatcher("own");
    tell_numbers(
        &single_runtime_system("own.type = PinnedDispatcher").spawn("actor", props).unwrap(),
        0..200_000,
    );
    assert!(event_log.wait_for_numbers(1).await.len() < 200_000);
}

#[tokio::test(start_paused = true)]
async fn random_router_is_deterministic() {
    let run = async || {
        let pool = single_runtime_system("")
            .spawn("pool", worker().with_router(Router::random(9)))
            .unwrap();
        let mut picks = Vec::new();
        for _ in 0..20 {
            picks.push(locate(&pool).await.path);
        }
        picks
    };
    assert_eq!(run().await, run().await);
}

#[tokio::test(start_paused = true)]
async fn probe_returns_received_messages_and_stops_when_dropped() {
    let mut probe = Probe::new(&single_runtime_system(""));
    let actor = probe.actor_ref();
    for number in 1..=3 {
        actor.tell(number).unwrap();
    }
    assert_eq!((probe.receive().await, probe.receive_many(2).await), (1, vec![2, 3]));
    assert_eq!(probe.receive_within(ms(100)).await, None);
    drop(probe);
    with_timeout(actor.terminated()).await;
}

#[tokio::test(start_paused = true)]
#[should_panic(expected = "received nothing")]
async fn probe_panics_if_no_message_arrives() {
    Probe::<u8>::new(&single_runtime_system("")).receive().await;
}

#[tokio::test(start_paused = true)]
#[should_panic(expected = "expected nothing, but received 7")]
async fn probe_panics_on_unexpected_message() {
    let mut probe = Probe::new(&single_runtime_system(""));
    probe.actor_ref().tell(7).unwrap();
    probe.expect_nothing(ms(100)).await;
}
