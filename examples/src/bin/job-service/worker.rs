//! The actor that does the work. It blocks, so it runs on a thread pool.

use std::sync::Arc;

use airside::{Actor, Context, Failure, Props, RemoteMessage, ReplyTo};
use serde::{Deserialize, Serialize};

const MAX_PRIMES_BELOW: usize = 100_000_000;

/// A request to count the primes below a number.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Job {
    pub primes_below: usize,
    /// Whether the job must not run twice. A real example is a job that charges a credit card.
    #[serde(default)]
    pub at_most_once: bool,
}

/// The result of a job, and the node that ran it.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Receipt {
    pub primes: usize,
    pub node: String,
}

/// Asks a worker to run a job. An invalid job is not a failure of the worker, so that error is
/// sent in the reply.
#[derive(Serialize, Deserialize)]
pub(crate) struct Run(pub Job, pub ReplyTo<Result<Receipt, String>>);

impl RemoteMessage for Run {
    const NAME: &'static str = "jobs.run";
}

/// An actor that runs one job at a time.
pub(crate) struct Worker {
    audit: Arc<dyn Fn(&Job) + Send + Sync>,
}

impl Worker {
    pub(crate) const KIND: &str = "worker";

    /// Returns the props of a worker that calls `audit` at the start of each job.
    pub(crate) fn props(audit: impl Fn(&Job) + Send + Sync + 'static) -> Props<Self> {
        let audit = Arc::new(audit);
        Props::new(move || Self { audit: audit.clone() })
            .with_dispatcher("airside.actor.default-blocking-io-dispatcher")
    }
}

impl Actor for Worker {
    type Message = Run;

    async fn handle(
        &mut self,
        Run(job, reply): Run,
        ctx: &mut Context<Self>,
    ) -> Result<(), Failure> {
        if job.primes_below > MAX_PRIMES_BELOW {
            reply.send(Err(format!("primes_below is at most {MAX_PRIMES_BELOW}")));
        } else if !reply.is_closed() {
            (self.audit)(&job);
            let node = ctx.node().unwrap_or_default().to_owned();
            reply.send(Ok(Receipt { primes: count_primes(job.primes_below), node }));
        }
        Ok(())
    }
}

fn count_primes(below: usize) -> usize {
    let mut is_prime = vec![true; below];
    for number in 2..=below.isqrt() {
        if is_prime[number] {
            for multiple in (number * number..below).step_by(number) {
                is_prime[multiple] = false;
            }
        }
    }
    is_prime.iter().skip(2).filter(|is_prime| **is_prime).count()
}
