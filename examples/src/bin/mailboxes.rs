//! Sends the same five jobs to a busy actor with each built-in mailbox and with a custom mailbox.
//!
//!     cargo run -p airside-examples --bin mailboxes

use std::any::Any;
use std::time::Duration;

use airside::{Actor, ActorSystem, Config, Context, Extensions, Failure, Mailbox, Props, Ticket};
use tokio::sync::{mpsc, watch};

const JOBS: [i64; 5] = [3, 1, 5, 2, 4];

const CONFIG: &str = "
    three { mailbox-type = bounded, mailbox-capacity = 3 }
    urgent-three { mailbox-type = bounded-priority, mailbox-capacity = 3 }
";

/// An actor that waits for `may_begin`, and then reports each job to `done`.
#[derive(Clone)]
struct Worker {
    may_begin: watch::Receiver<bool>,
    done: mpsc::UnboundedSender<i64>,
}

impl Actor for Worker {
    type Message = i64;

    /// Jobs wait in the mailbox until this returns.
    async fn started(&mut self, _: &mut Context<Self>) -> Result<(), Failure> {
        self.may_begin.wait_for(|may_begin| *may_begin).await?;
        Ok(())
    }

    async fn handle(&mut self, job: i64, _: &mut Context<Self>) -> Result<(), Failure> {
        Ok(self.done.send(job)?)
    }
}

/// A custom mailbox that works as a stack.
#[derive(Default)]
struct NewestFirst(Vec<Ticket>);

impl Mailbox for NewestFirst {
    fn push(&mut self, ticket: Ticket, _message: &dyn Any) {
        self.0.push(ticket);
    }

    fn pop(&mut self) -> Option<Ticket> {
        self.0.pop()
    }
}

async fn show(system: &ActorSystem, mailbox: &str) -> Result<(), Failure> {
    let (begin, may_begin) = watch::channel(false);
    let (done, mut log) = mpsc::unbounded_channel();
    let worker = Worker { may_begin, done };
    // Only the priority mailboxes use the priority function.
    let props = Props::new(move || worker.clone()).with_mailbox(mailbox).with_priority(|job| *job);
    let worker = system.spawn(mailbox, props)?;

    // If the mailbox is full, `tell` returns the job in its error. `send` would wait instead.
    let mut refused = Vec::new();
    for job in JOBS {
        if let Err(error) = worker.tell(job) {
            refused.extend(error.into_message());
        }
    }
    begin.send(true)?;
    worker.stop().await;

    let handled: Vec<_> = std::iter::from_fn(|| log.try_recv().ok()).collect();
    println!("{mailbox}: handled {handled:?}, refused {refused:?}");
    Ok(())
}

#[tokio::main]
async fn main() -> Result<(), Failure> {
    let extensions = Extensions::new().mailbox("newest-first", |_| Ok(NewestFirst::default()));
    let system = ActorSystem::start_with("mailboxes", Config::parse(CONFIG)?, extensions)?;
    println!("sent: {JOBS:?}");
    for mailbox in ["unbounded", "three", "unbounded-priority", "urgent-three", "newest-first"] {
        show(&system, mailbox).await?;
    }
    system.shutdown(Duration::from_secs(10)).await;
    Ok(())
}
