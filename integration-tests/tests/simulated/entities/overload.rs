//! Entities that are stuck or slow, and what that does to the other entities.

use airside::testkit::Simulation;
use airside::{ActorRef, Entities, ErrorKind};
use futures_util::future::join_all;
use tokio::time::sleep;

use super::worker::*;
use crate::harness::*;
use crate::logs::{take_log, take_warnings};

/// Asks enough entities to reach nearly every shard. All must answer promptly.
async fn assert_others_answer(workers: &Entities<Work>) {
    let asks = (0..1_000).map(async |id| {
        let size = if id % 50 == 0 { 20_000 } else { 0 };
        get(&workers.get(&id.to_string()), size, secs(2)).await.unwrap();
    });
    join_all(asks).await;
}

async fn block(worker: &ActorRef<Work>, seconds: u64) {
    get(worker, 0, LONG).await.unwrap();
    worker.tell(Work::Sleep(secs(seconds))).unwrap();
}

#[test]
fn asks_to_a_stuck_entity_hold_up_no_other_and_those_beyond_its_share_expire() {
    for capacity in [None, Some(1)] {
        let props = Worker::props(None).map_props(|props| match capacity {
            Some(capacity) => props.with_capacity(capacity),
            None => props,
        });
        on_host_and_client(&props, async |host, workers| {
            let stuck = workers.get("stuck");
            block(&stuck, 60).await;
            let asking = join_all((0..120).map(|_| get(&stuck, 50_000, secs(20))));
            let meanwhile = async {
                sleep(secs(10)).await;
                assert_others_answer(&workers).await;
            };
            let (answers, ()) = tokio::join!(biased; asking, meanwhile);
            assert!(answers.iter().all(Result::is_err));
            sleep(secs(1)).await;
            assert_others_answer(&workers).await;
            let dropped = host.system().dead_letter_count();
            assert!((110..120).contains(&dropped), "{dropped}");
            get(&stuck, 0, LONG).await.unwrap();
        });
    }
}

#[test]
fn thousands_of_asks_to_a_busy_entity_are_answered_and_keep_their_order_with_tells_and_a_stop() {
    on_host_and_client(&Worker::props(None), async |_, workers| {
        let worker = workers.get("busy");
        block(&worker, 2).await;
        let mut asks = Vec::new();
        for number in (0..6_000).step_by(2) {
            let push = move |reply| Work::Push(number, Some(reply));
            let mut ask = Box::pin(tokio::task::unconstrained(worker.ask(push, LONG)));
            // The first poll sends the ask.
            assert!(futures_util::FutureExt::now_or_never(&mut ask).is_none());
            asks.push(ask);
            worker.tell(Work::Push(number + 1, None)).unwrap();
            if number % 500 == 0 {
                sleep(millis(50)).await;
            }
        }
        let stopping = async { worker.stop().await };
        let (numbers, _) = tokio::join!(biased; worker.ask(Work::Numbers, LONG), stopping);
        assert_eq!(numbers.unwrap(), Vec::from_iter(0..6_000));
        for (index, ask) in asks.into_iter().enumerate() {
            assert_eq!(ask.await.unwrap(), 2 * index + 1);
        }
        assert_eq!(worker.ask(Work::Numbers, LONG).await.unwrap(), [0; 0]);
    });
}

#[test]
fn a_hand_off_waits_for_the_asks_beyond_an_entitys_share() {
    on_host_and_client(&Worker::props(None), async |host, workers| {
        let worker = workers.get("busy");
        block(&worker, 3).await;
        let asking = join_all((0..100).map(|_| get(&worker, 10_000, LONG)));
        let leaving = async {
            sleep(secs(1)).await;
            host.leave().await.unwrap();
        };
        let (answers, ()) = tokio::join!(biased; asking, leaving);
        for answer in answers {
            answer.unwrap();
        }
    });
}

#[test]
fn a_slow_entity_accepts_no_more_asks_than_it_can_answer_in_a_hand_off() {
    Simulation::run([0], async |sim| {
        let props = Worker::props(None);
        let (_, workers) = start_node(&sim, 0, None).await;
        let (host, _) = start_node(&sim, 1, Some(&props)).await;
        let worker = workers.get("slow");
        get(&worker, 0, LONG).await.unwrap();
        let slow_request = |reply| Work::GetSlowly(millis(10), "x".repeat(20_000), reply);
        let asking = join_all((0..2_000).map(|_| worker.ask(slow_request, secs(60))));
        let moving = async {
            sleep(secs(3)).await;
            let leaving = async { host.leave().await.unwrap() };
            tokio::join!(biased; leaving, start_node(&sim, 2, Some(&props)));
        };
        let (answers, ()) = tokio::join!(biased; asking, moving);
        for answer in answers {
            answer.unwrap();
        }
    });
}

#[test]
fn an_urgent_message_overtakes_large_asks_in_an_entitys_priority_mailbox() {
    let priority = |work: &Work| i64::from(!matches!(work, Work::Numbers(_)));
    let props = Worker::props(None).map_props(|props| props.with_priority(priority));
    on_host_and_client(&props, async |_, workers| {
        let worker = workers.get("busy");
        get(&worker, 0, LONG).await.unwrap();
        let slow_request = |reply| Work::GetSlowly(secs(1), "x".repeat(100_000), reply);
        let asking = join_all((0..9).map(|_| worker.ask(slow_request, LONG)));
        let urgent = async {
            sleep(millis(500)).await;
            worker.ask(Work::Numbers, secs(1)).await.unwrap();
        };
        tokio::join!(biased; asking, urgent);
    });
}

#[test]
fn a_shard_that_tells_have_filled_names_the_stuck_entity_to_the_sender_and_in_the_log() {
    on_host_and_client(&Worker::props(None), async |_, workers| {
        take_log();
        let stuck = workers.get("stuck");
        block(&stuck, 60).await;
        while stuck.tell(Work::Push(0, None)).is_ok() {}
        sleep(secs(7)).await;
        // The credit of the messages that the entity did take has come back meanwhile.
        while stuck.tell(Work::Push(0, None)).is_ok() {}
        let mut errors = Vec::new();
        for id in 0..2_000 {
            errors.extend(workers.get(&id.to_string()).tell(Work::Push(0, None)).err());
        }
        assert!(!errors.is_empty());
        for error in errors {
            assert_eq!(error.kind(), ErrorKind::Full);
            assert!(error.to_string().contains("mostly for /workers/stuck"), "{error}");
        }
        let warnings = take_warnings();
        assert!(warnings.iter().any(|line| line.contains("/workers/stuck")), "{warnings:?}");
    });
}
