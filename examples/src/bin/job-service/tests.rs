//! Tests the service on three simulated nodes, of which one cannot send while jobs are running.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use airside::testkit::Simulation;
use airside::{Config, Node};
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::jobs::{JobError, Jobs};
use crate::worker::{Job, Worker};

const NODES: [&str; 3] = ["10.0.0.1:2551", "10.0.0.2:2551", "10.0.0.3:2551"];

#[test]
fn unreachable_node_causes_retries_only_of_repeatable_jobs() {
    Simulation::run(0..10, async |sim| {
        let runs = Arc::new(Mutex::new(vec![0; 60]));
        let audit = runs.clone();
        let workers = Worker::props(move |job| audit.lock().unwrap()[job.primes_below] += 1);
        let config = Config::default().with_list("airside.cluster.seeds", NODES);
        let builder = Node::builder(config).kind(Worker::KIND, workers);
        let jobs = Jobs::start(&sim.start(NODES[0], builder.clone()).await.unwrap()).unwrap();
        for address in &NODES[1..] {
            sim.start(address, builder.clone()).await.unwrap();
        }
        sleep(Duration::from_secs(2)).await;

        // The third node still receives jobs and runs them, but its replies are lost.
        for other in NODES {
            sim.cut(NODES[2], other);
        }
        let mut clients = JoinSet::new();
        for number in 0..60 {
            let jobs = jobs.clone();
            let job = Job { primes_below: number, at_most_once: number % 4 < 2 };
            clients.spawn(async move { (job.clone(), jobs.run(job).await) });
        }
        let outcomes = clients.join_all().await;
        let runs = runs.lock().unwrap().clone();
        for (job, outcome) in &outcomes {
            match outcome {
                Ok(_) => assert!(runs[job.primes_below] == 1 || !job.at_most_once),
                Err(JobError::PerhapsRun(_)) => {
                    assert!(job.at_most_once && runs[job.primes_below] <= 1)
                }
                Err(other) => panic!("{job:?}: {other:?}"),
            }
        }
        assert!(runs.contains(&2) && outcomes.iter().any(|(_, outcome)| outcome.is_err()));
    });
}
