//! The workloads of topics: one publisher, and subscribers in two other processes.
//!
//! No system slows a publisher down for its subscribers. So each subscriber acknowledges every step of
//! so many messages, through the system under test, and the publisher stays at most four steps ahead.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::{ROUND_TRIPS, WARM_UP, report_percentiles, report_rate};

pub const SUBSCRIBER_NODES: usize = 2;
const STEPS_AHEAD: u64 = 4;
const FLOOD_TIME: Duration = Duration::from_secs(3);

/// How many subscribers each node has, and how many messages a step has.
#[derive(Clone, Copy)]
pub struct Shape {
    pub subscribers: usize,
    pub step: u64,
}

impl Shape {
    pub fn of(workload: &str) -> Self {
        match workload {
            "topic-1" => Self { subscribers: 1, step: 4000 },
            "topic-1000" => Self { subscribers: 1000, step: 250 },
            "topic-latency" => Self { subscribers: 1, step: 1 },
            other => panic!("there is no workload {other}"),
        }
    }
}

/// The publisher's side of one system.
#[expect(async_fn_in_trait, reason = "the futures are used only with their concrete types")]
pub trait Publisher {
    /// Publishes one message of `PAYLOAD` bytes.
    async fn publish(&mut self);

    /// Returns the next acknowledgement, which is the number of steps that a subscriber has got.
    async fn next_ack(&mut self) -> u64;
}

/// Counts the steps that every subscriber has acknowledged.
struct Progress {
    subscribers: usize,
    acks: BTreeMap<u64, usize>,
    complete: u64,
}

impl Progress {
    async fn wait_for(&mut self, steps: u64, publisher: &mut impl Publisher) {
        while self.complete < steps {
            let step = publisher.next_ack().await;
            let acks = self.acks.entry(step).or_default();
            *acks += 1;
            if *acks == self.subscribers {
                self.acks.remove(&step);
                self.complete += 1;
            }
        }
    }
}

/// Runs `workload`, whose subscribers must be ready.
pub async fn run(workload: &str, mut publisher: impl Publisher) {
    let shape = Shape::of(workload);
    let subscribers = SUBSCRIBER_NODES * shape.subscribers;
    let mut progress = Progress { subscribers, acks: BTreeMap::new(), complete: 0 };
    if shape.step == 1 {
        let mut times = Vec::new();
        for step in 1..=WARM_UP + ROUND_TRIPS {
            let start = Instant::now();
            publisher.publish().await;
            progress.wait_for(step as u64, &mut publisher).await;
            times.push(start.elapsed());
        }
        report_percentiles("topic", times);
        return;
    }
    let start = Instant::now();
    let mut steps = 0;
    while start.elapsed() < FLOOD_TIME {
        for _ in 0..shape.step {
            publisher.publish().await;
        }
        steps += 1;
        progress.wait_for((steps + 1u64).saturating_sub(STEPS_AHEAD), &mut publisher).await;
    }
    progress.wait_for(steps, &mut publisher).await;
    report_rate(workload, steps * shape.step * subscribers as u64, start);
}
