//! Entities that are busy or hang when they are passivated, moved or killed.

use airside::testkit::Simulation;
use airside::{ActorRef, AskError, StopReason};
use futures_util::future::join_all;
use tokio::time::{sleep, timeout};

use super::worker::*;
use crate::harness::*;

/// Sends `worker` an ask every 100 ms for 3 s. Every other ask is answered from a pipe.
async fn keep_asking(worker: ActorRef<Work>) -> Vec<Result<String, AskError>> {
    let asks = (0..30).map(async |round| {
        sleep(millis(100 * round)).await;
        if round % 2 == 0 {
            get(&worker, 0, LONG).await
        } else {
            worker.ask(|reply| Work::GetLater(millis(500), reply), LONG).await
        }
    });
    join_all(asks).await
}

#[test]
fn no_ask_that_is_stashed_or_answered_from_a_pipe_fails_when_a_node_joins_or_leaves() {
    Simulation::run(0..4, async |sim| {
        let props = Worker::props(Some(millis(500)));
        let (_, workers) = start_node(&sim, 0, Some(&props)).await;
        let is_join = sim.seed() % 2 == 0;
        let leaver = if is_join { None } else { Some(start_node(&sim, 1, Some(&props)).await.0) };
        sleep(secs(5)).await;
        let asking = join_all((0..40).map(|id| keep_asking(workers.get(&id.to_string()))));
        let moving = async {
            // The entities are still loading in the first two runs, and have loaded in the others.
            sleep(millis(if sim.seed() < 2 { 50 } else { 1_000 })).await;
            match leaver {
                Some(node) => node.leave().await.unwrap(),
                None => drop(start_node(&sim, 1, Some(&props)).await),
            }
        };
        let (answers, ()) = tokio::join!(biased; asking, moving);
        let mut moved = 0;
        for answers in answers {
            let nodes: Vec<_> = answers.into_iter().map(Result::unwrap).collect();
            moved += usize::from(nodes.first() != nodes.last());
        }
        assert!(moved >= 10, "only {moved} entities moved");
    });
}

#[test]
fn a_busy_entity_is_not_passivated_until_it_has_answered() {
    let props = Worker::props(Some(secs(20))).with_idle_timeout(millis(500));
    on_host_and_client(&props, async |_, workers| {
        let worker = workers.get("a");
        worker.tell(Work::Push(1, None)).unwrap();
        worker.ask(|reply| Work::GetLater(secs(20), reply), LONG).await.unwrap();
        assert_eq!(worker.ask(Work::Numbers, LONG).await.unwrap(), [1]);
        sleep(secs(1)).await;
        assert_eq!(worker.ask(Work::Numbers, LONG).await.unwrap(), [0; 0]);
    });
}

#[test]
fn an_entity_that_stays_busy_gets_half_of_the_hand_off_timeout() {
    Simulation::run([0], async |sim| {
        let (_, workers) = start_node(&sim, 0, None).await;
        let (host, _) = start_node(&sim, 1, Some(&Worker::props(None))).await;
        let worker = workers.get("a");
        get(&worker, 0, LONG).await.unwrap();
        let ask = async |delay| worker.ask(|reply| Work::GetLater(delay, reply), LONG).await;
        let leaving = async {
            sleep(millis(100)).await;
            timeout(secs(6), host.leave()).await.unwrap().unwrap();
        };
        let (short, long, ()) = tokio::join!(biased; ask(secs(3)), ask(secs(60)), leaving);
        assert_eq!(short.unwrap(), addr(1));
        assert!(long.unwrap_err().maybe_delivered());
    });
}

#[test]
fn a_kill_ends_an_instance_that_hangs_in_its_stopped_hook_and_the_next_gets_the_messages() {
    on_host_and_client(&Worker::props(None), async |_, workers| {
        let worker = workers.get("a");
        worker.tell(Work::StopAndHang).unwrap();
        sleep(secs(1)).await;
        worker.tell(Work::Push(1, None)).unwrap();
        get(&worker, 0, secs(5)).await.unwrap_err();
        let killed = timeout(secs(30), async { worker.kill().await }).await.unwrap();
        assert_eq!(*killed.reason(), StopReason::Killed);
        assert_eq!(worker.ask(Work::Numbers, secs(1)).await.unwrap(), [1]);
    });
}

#[test]
fn an_instance_that_hangs_while_messages_wait_for_the_next_does_not_keep_its_shard() {
    Simulation::run([0], async |sim| {
        let props = Worker::props(None);
        let (_, workers) = start_node(&sim, 0, None).await;
        start_node(&sim, 1, Some(&props)).await;
        let all: Vec<_> = (0..20).map(|id| workers.get(&id.to_string())).collect();
        for worker in &all {
            get(worker, 0, LONG).await.unwrap();
            worker.tell(Work::StopAndHang).unwrap();
        }
        sleep(secs(1)).await;
        for worker in &all {
            worker.tell(Work::Push(1, None)).unwrap();
        }
        start_node(&sim, 2, Some(&props)).await;
        sleep(secs(10)).await;
        let answers = join_all(all.iter().map(|worker| get(worker, 0, secs(1)))).await;
        let moved = answers.iter().flatten().count();
        assert!(moved >= 5, "only {moved} entities moved");
        assert!(answers.iter().flatten().all(|node| *node == addr(2)));
    });
}

#[test]
fn an_entity_that_asks_its_own_id_fails_at_once() {
    on_host_and_client(&Worker::props(None), async |_, workers| {
        let worker = workers.get("a");
        let ask = async |id| worker.ask(|reply| Work::Ask(workers.get(id), reply), LONG).await;
        assert_eq!(ask("a").await.unwrap(), "Err(SelfAsk)");
        assert_eq!(ask("b").await.unwrap(), format!("Ok({:?})", addr(0)));
    });
}

#[test]
fn a_timer_that_passivation_cancels_is_a_dead_letter() {
    let props = Worker::props(None).with_idle_timeout(secs(1));
    on_host_and_client(&props, async |host, workers| {
        workers.get("a").tell(Work::After(secs(3))).unwrap();
        sleep(secs(5)).await;
        assert_eq!(host.system().dead_letter_count(), 1);
    });
}
