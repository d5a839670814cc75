//! Shows which threads each kind of dispatcher uses, and that blocking work on a thread pool does
//! not delay actors on other dispatchers.
//!
//!     cargo run -p airside-examples --bin dispatchers

use std::collections::HashSet;
use std::sync::mpsc::{Receiver, channel};
use std::thread::{self, Thread};
use std::time::Duration;

use airside::{Actor, ActorRef, ActorSystem, Config, Context, Failure, Props, ReplyTo};

const TIMEOUT: Duration = Duration::from_secs(10);

const CONFIG: &str = "
    compute {
      executor = fork-join-executor
      fork-join-executor { parallelism-min = 1, parallelism-max = 1 }
    }
    database {
      executor = thread-pool-executor
      thread-pool-executor.fixed-pool-size = 1
      throughput = 1
    }
    device.type = PinnedDispatcher
    inline.type = CallingThreadDispatcher
    team {
      type = BalancingDispatcher
      executor = thread-pool-executor
      thread-pool-executor.fixed-pool-size = 2
    }
";

/// The message type of [`Worker`].
enum Job {
    /// Replies with the thread that runs the handler.
    Locate(ReplyTo<Thread>),
    /// Blocks the thread until the channel's sender is dropped, as a slow database driver would.
    Block(Receiver<()>),
}

struct Worker;

impl Actor for Worker {
    type Message = Job;

    async fn handle(&mut self, job: Job, _: &mut Context<Self>) -> Result<(), Failure> {
        match job {
            Job::Locate(reply) => reply.send(thread::current()),
            Job::Block(released) => released.recv().unwrap_or_default(),
        }
        Ok(())
    }
}

fn spawn_two(system: &ActorSystem, dispatcher: &str) -> Result<[ActorRef<Job>; 2], Failure> {
    let props = Props::new(|| Worker).with_dispatcher(dispatcher);
    let spawn = |number| system.spawn(&format!("{dispatcher}-{number}"), props.clone());
    Ok([spawn(1)?, spawn(2)?])
}

#[tokio::main]
async fn main() -> Result<(), Failure> {
    let system = ActorSystem::start("dispatchers", Config::parse(CONFIG)?)?;

    for dispatcher in ["compute", "database", "device", "inline"] {
        let mut threads = Vec::new();
        for worker in spawn_two(&system, dispatcher)? {
            threads.push(worker.ask(Job::Locate, TIMEOUT).await?);
        }
        let count = threads.iter().map(Thread::id).collect::<HashSet<_>>().len();
        let name = threads[0].name().unwrap_or_default();
        println!("{dispatcher}: 2 actors on {count} thread(s), the first called {name}");
    }

    let blocked = system.spawn("blocked", Props::new(|| Worker).with_dispatcher("database"))?;
    let bystander = system.spawn("bystander", Props::new(|| Worker))?;
    let (release, released) = channel();
    blocked.tell(Job::Block(released))?;
    bystander.ask(Job::Locate, TIMEOUT).await?;
    println!("default: answers while the database dispatcher is blocked");
    drop(release);

    let [member, _other] = spawn_two(&system, "team")?;
    let (release, released) = channel();
    member.tell(Job::Block(released))?;
    member.ask(Job::Locate, TIMEOUT).await?;
    println!("team: one member answers while the other is blocked");
    drop(release);

    system.shutdown(TIMEOUT).await;
    Ok(())
}
