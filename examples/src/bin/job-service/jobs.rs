//! Sends jobs to the workers in the cluster, and retries a job when that is safe.

use std::time::Duration;

use airside::{ActorRef, AskError, Node, Router, SpawnError, Spread};

use crate::worker::{Job, Receipt, Run, Worker};

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_ATTEMPTS: u32 = 5;
const FIRST_BACKOFF: Duration = Duration::from_millis(100);

/// The reason why a job has no result.
#[derive(Debug)]
pub(crate) enum JobError {
    /// A worker rejected the job.
    Invalid(String),
    /// The job did not reach a worker.
    NotRun(AskError),
    /// The job may have reached a worker, but no reply arrived.
    PerhapsRun(AskError),
}

/// A handle to the cluster-wide pool of workers.
#[derive(Clone)]
pub(crate) struct Jobs(ActorRef<Run>);

impl Jobs {
    /// Starts a pool with two workers on each member. A deployment entry for `/jobs` can override
    /// this.
    pub(crate) fn start(node: &Node) -> Result<Self, SpawnError> {
        let router =
            Router::smallest_mailbox(100).with_spread(Spread::default().with_max_per_node(2));
        node.spawn_kind("jobs", Worker::KIND, router).map(Self)
    }

    /// Runs `job`, and retries with exponential backoff. An `at_most_once` job is retried only if
    /// no earlier attempt can have reached a worker.
    pub(crate) async fn run(&self, job: Job) -> Result<Receipt, JobError> {
        let mut attempt = 1;
        let mut may_have_run = false;
        loop {
            let error = match self.0.ask(|reply| Run(job.clone(), reply), TIMEOUT).await {
                Ok(outcome) => return outcome.map_err(JobError::Invalid),
                Err(error) => error,
            };
            may_have_run |= error.maybe_delivered();
            if attempt == MAX_ATTEMPTS || (may_have_run && job.at_most_once) {
                return Err(if may_have_run {
                    JobError::PerhapsRun(error)
                } else {
                    JobError::NotRun(error)
                });
            }
            tokio::time::sleep(FIRST_BACKOFF * 2u32.pow(attempt - 1)).await;
            attempt += 1;
        }
    }
}
