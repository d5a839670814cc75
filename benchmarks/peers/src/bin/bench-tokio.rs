//! The local workloads on bare tasks and channels: no supervision, names or timeouts.

use std::time::Instant;

use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::sync::oneshot;
use workloads::*;

enum Count {
    Add(u64),
    Get(oneshot::Sender<u64>),
}

fn counter(mut total: u64) -> UnboundedSender<Count> {
    let (sender, mut mailbox) = unbounded_channel();
    tokio::spawn(async move {
        while let Some(message) = mailbox.recv().await {
            match message {
                Count::Add(number) => total += number,
                Count::Get(reply) => reply.send(total).unwrap(),
            }
        }
    });
    sender
}

async fn get(counter: &UnboundedSender<Count>) -> u64 {
    let (reply, answer) = oneshot::channel();
    counter.send(Count::Get(reply)).unwrap();
    answer.await.unwrap()
}

async fn run_ring(actors: usize, tokens: u64, hops: u64) -> Instant {
    let (finish, mut finished) = unbounded_channel();
    let (ring, mailboxes): (Vec<_>, Vec<_>) = (0..actors).map(|_| unbounded_channel()).unzip();
    for (mut mailbox, next) in mailboxes.into_iter().zip(ring.iter().cycle().skip(1).cloned()) {
        let finish = finish.clone();
        tokio::spawn(async move {
            while let Some(made) = mailbox.recv().await {
                if made == hops { finish.send(made) } else { next.send(made + 1) }.unwrap();
            }
        });
    }
    let start = Instant::now();
    ring.iter().step_by(actors / tokens as usize).for_each(|actor| actor.send(0).unwrap());
    for _ in 0..tokens {
        assert_eq!(finished.recv().await, Some(hops));
    }
    start
}

fn main() {
    let (workload, threads) = arguments();
    on_tokio(threads, async move {
        match workload.as_str() {
            "tell" => {
                let counter = counter(0);
                let producer = counter.clone();
                tells(
                    threads,
                    move |number| producer.send(Count::Add(number)).unwrap(),
                    get(&counter),
                )
                .await;
            }
            "ask" => {
                let counter = counter(1);
                asks(|| get(&counter)).await;
            }
            "spawn" => spawns(|_| async { counter(1) }, get).await,
            "pingpong" => {
                report_rate("pingpong", PINGPONG_ROUNDS, run_ring(2, 1, 2 * PINGPONG_ROUNDS).await)
            }
            "ring" => report_rate(
                "ring",
                RING_TOKENS * RING_HOPS,
                run_ring(RING_ACTORS, RING_TOKENS, RING_HOPS).await,
            ),
            other => panic!("there is no workload {other}"),
        }
    });
}
