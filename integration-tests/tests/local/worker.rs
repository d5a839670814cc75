//! A general test actor: each message is a job for it to do, and it records its events.

use std::sync::Arc;
use std::thread::Thread;
use std::time::Duration;

use airside_core::{Actor, ActorRef, AskError, Context, Failure, Props, ReplyTo, StopReason};
use futures_util::future::BoxFuture;

use crate::event_log::{Event, EventLog};
use crate::gate::Gate;
use crate::systems::TIMEOUT;

/// Async code that runs inside the worker's handler.
type Script =
    dyn for<'a> Fn(&'a mut Context<Worker>) -> BoxFuture<'a, Result<(), Failure>> + Send + Sync;

/// The message type of [`Worker`].
#[derive(Clone)]
pub(crate) enum Job {
    /// Records the number in the event log.
    Record(u32),
    /// Replies with the number.
    Echo(u32, ReplyTo<u32>),
    /// Replies with the worker's path and current thread.
    Locate(ReplyTo<Location>),
    /// Blocks the thread until the gate opens.
    Block(Gate),
    /// Suspends the handler until the gate opens. The thread stays free.
    Wait(Gate),
    Sleep(Duration),
    Panic,
    /// Panics while it holds the `ReplyTo` of an ask.
    PanicOn(ReplyTo<u32>),
    Run(Arc<Script>),
}

/// The actor that handled a job, and the thread that it ran on.
#[derive(Debug)]
pub(crate) struct Location {
    pub path: String,
    pub thread: Thread,
}

impl Job {
    /// Creates a job that calls `work` inside the handler.
    pub(crate) fn run(work: impl Fn(&mut Context<Worker>) + Send + Sync + 'static) -> Self {
        Self::Run(Arc::new(move |ctx| {
            work(ctx);
            Box::pin(async { Ok(()) })
        }))
    }

    /// Creates a job that calls `work` and awaits its future inside the handler.
    pub(crate) fn awaiting<F>(work: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), Failure>> + Send + 'static,
    {
        Self::Run(Arc::new(move |_| Box::pin(work())))
    }

    /// Orders `Record` jobs by their number. All other jobs come before them.
    pub(crate) fn priority(&self) -> i64 {
        if let Self::Record(number) = self { i64::from(*number) } else { -1 }
    }
}

/// An actor that does each [`Job`] and writes its lifecycle events to an [`EventLog`].
pub(crate) struct Worker {
    event_log: EventLog,
    path: String,
    on_start: Option<Job>,
    time_to_stop: Duration,
}

impl Worker {
    pub(crate) fn new(event_log: &EventLog) -> Self {
        Self {
            event_log: event_log.clone(),
            path: String::new(),
            on_start: None,
            time_to_stop: Duration::ZERO,
        }
    }
}

impl EventLog {
    /// Returns the props of a worker that writes to this log.
    pub(crate) fn worker(&self) -> Props<Worker> {
        self.worker_with(None, Duration::ZERO)
    }

    /// Returns the props of a worker that does `job` in its `started` hook.
    pub(crate) fn worker_starting_with(&self, job: Job) -> Props<Worker> {
        self.worker_with(Some(job), Duration::ZERO)
    }

    /// Returns the props of a worker whose `stopped` hook sleeps for `time`.
    pub(crate) fn worker_stopping_in(&self, time: Duration) -> Props<Worker> {
        self.worker_with(None, time)
    }

    fn worker_with(&self, on_start: Option<Job>, time_to_stop: Duration) -> Props<Worker> {
        let event_log = self.clone();
        Props::new(move || {
            let mut worker = Worker::new(&event_log);
            worker.on_start = on_start.clone();
            worker.time_to_stop = time_to_stop;
            worker
        })
    }
}

/// Returns the props of a worker for tests that do not check its events.
pub(crate) fn worker() -> Props<Worker> {
    EventLog::default().worker()
}

impl Actor for Worker {
    type Message = Job;

    async fn started(&mut self, ctx: &mut Context<Self>) -> Result<(), Failure> {
        self.path = ctx.path().to_owned();
        if let Some(job) = self.on_start.take() {
            self.handle(job, ctx).await?;
        }
        self.event_log.record(&self.path, Event::Started);
        Ok(())
    }

    async fn handle(&mut self, job: Job, ctx: &mut Context<Self>) -> Result<(), Failure> {
        match job {
            Job::Record(number) => self.event_log.record(&self.path, Event::Recorded(number)),
            Job::Echo(number, reply) => reply.send(number),
            Job::Locate(reply) => {
                reply.send(Location { path: self.path.clone(), thread: std::thread::current() });
            }
            Job::Block(gate) => gate.block(),
            Job::Wait(gate) => gate.wait().await,
            Job::Sleep(time) => tokio::time::sleep(time).await,
            Job::Panic => panic!("as told"),
            Job::PanicOn(_reply) => panic!("as told"),
            Job::Run(script) => script(ctx).await?,
        }
        Ok(())
    }

    async fn stopped(&mut self, reason: &StopReason) {
        if !self.time_to_stop.is_zero() {
            tokio::time::sleep(self.time_to_stop).await;
        }
        self.event_log.record(&self.path, Event::Stopped(reason.clone()));
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.event_log.record(&self.path, Event::Dropped);
    }
}

pub(crate) async fn echo(actor: &ActorRef<Job>, number: u32) -> Result<u32, AskError> {
    actor.ask(|reply| Job::Echo(number, reply), TIMEOUT).await
}

pub(crate) async fn locate(actor: &ActorRef<Job>) -> Location {
    actor.ask(Job::Locate, TIMEOUT).await.unwrap()
}

/// Tells `actor` one `Job::Record` for each of `numbers`.
#[track_caller]
pub(crate) fn tell_numbers(actor: &ActorRef<Job>, numbers: impl IntoIterator<Item = u32>) {
    for number in numbers {
        actor.tell(Job::Record(number)).unwrap();
    }
}

/// Keeps `actor` inside a handler until the returned gate is opened.
pub(crate) async fn occupy(actor: &ActorRef<Job>) -> Gate {
    let gate = Gate::default();
    actor.tell(Job::Wait(gate.clone())).unwrap();
    gate.wait_for_arrivals(1).await;
    gate
}

/// Like [`occupy`], but also blocks the thread that the actor runs on.
pub(crate) async fn occupy_thread(actor: &ActorRef<Job>) -> Gate {
    let gate = Gate::default();
    actor.tell(Job::Block(gate.clone())).unwrap();
    gate.wait_for_arrivals(1).await;
    gate
}

/// Returns how many messages `actor` accepts while it is busy, or `None` if it accepts 1,500.
pub(crate) async fn capacity_of(actor: &ActorRef<Job>) -> Option<u32> {
    let gate = occupy(actor).await;
    let capacity = (0..1_500).find(|number| actor.tell(Job::Record(*number)).is_err());
    gate.open();
    capacity
}

pub(crate) fn vec_of(numbers: impl IntoIterator<Item = u32>) -> Vec<u32> {
    numbers.into_iter().collect()
}
