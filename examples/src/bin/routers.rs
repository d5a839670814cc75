//! Sends twelve jobs through a pool with each strategy, and prints how many each routee received.
//!
//!     cargo run -p airside-examples --bin routers

use std::time::Duration;

use airside::{Actor, ActorRef, ActorSystem, Config, Context, Failure, Props, ReplyTo, Router};

const TIMEOUT: Duration = Duration::from_secs(10);

const CONFIG: &str = "
    airside.actor.deployment./configured { router = round-robin, nr-of-instances = 4 }
";

/// The message type of [`Worker`].
#[derive(Clone)]
enum Job {
    Serve {
        customer: &'static str,
    },
    /// Replies with the number of `Serve` jobs that this routee has handled.
    Count(ReplyTo<usize>),
    /// Replies with the routee's path. Every routee except `fast_routee` first sleeps for `delay`.
    Race {
        delay: Duration,
        fast_routee: String,
        reply: ReplyTo<String>,
    },
}

#[derive(Default)]
struct Worker {
    served: usize,
}

impl Actor for Worker {
    type Message = Job;

    async fn handle(&mut self, job: Job, ctx: &mut Context<Self>) -> Result<(), Failure> {
        match job {
            Job::Serve { .. } => self.served += 1,
            Job::Count(reply) => reply.send(self.served),
            Job::Race { delay, fast_routee, reply } => {
                if ctx.path() != fast_routee {
                    tokio::time::sleep(delay).await;
                }
                reply.send(ctx.path().to_owned());
            }
        }
        Ok(())
    }
}

fn spawn_pool(system: &ActorSystem, name: &str, router: Router) -> Result<ActorRef<Job>, Failure> {
    // Broadcast and scatter-gather copy messages; consistent hashing needs their keys.
    let props = Props::new(Worker::default).cloneable().with_hash_key(|job, key| {
        if let Job::Serve { customer } = job {
            key.extend(customer.as_bytes());
        }
    });
    Ok(system.spawn(name, props.with_router(router))?)
}

async fn show_job_counts(pool: &ActorRef<Job>) -> Result<(), Failure> {
    for _ in 0..12 {
        pool.send(Job::Serve { customer: "ada" }).await?;
    }
    let mut counts = Vec::new();
    for routee in pool.routees() {
        counts.push(routee.ask(Job::Count, TIMEOUT).await?);
    }
    println!("{}: {counts:?}", pool.path());
    Ok(())
}

#[tokio::main]
async fn main() -> Result<(), Failure> {
    let system = ActorSystem::start("routers", Config::parse(CONFIG)?)?;
    let routers = [
        ("round-robin", Router::round_robin(3)),
        ("random", Router::random(3)),
        ("smallest-mailbox", Router::smallest_mailbox(3)),
        ("broadcast", Router::broadcast(3)),
        ("consistent-hashing", Router::consistent_hashing(3)),
        ("configured", Router::from_config()),
    ];
    for (name, router) in routers {
        show_job_counts(&spawn_pool(&system, name, router)?).await?;
    }

    let scatter_gather = spawn_pool(&system, "scatter-gather", Router::scatter_gather(3, TIMEOUT))?;
    let delay = Duration::from_secs(5);
    let fast_routee = scatter_gather.routees()[1].path().to_owned();
    let winner =
        scatter_gather.ask(|reply| Job::Race { delay, fast_routee, reply }, TIMEOUT).await?;
    println!("{}: the first answer came from {winner}", scatter_gather.path());
    // `stop` would wait for the slow routees to finish sleeping.
    scatter_gather.kill().await;

    system.shutdown(TIMEOUT).await;
    Ok(())
}
