//! The load during the faults: each node tells every other node, and asks its own pool.

use std::sync::Arc;

use airside::testkit::Simulation;
use airside::{
    Actor, ActorRef, Context, ErrorKind, Failure, Node, Props, RemoteMessage, ReplyTo, Router,
};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use tokio::time::sleep;

use super::journal::{Journal, Outcome};
use super::schedule::NODES;
use crate::harness::*;
use crate::scripted_actor::bytes;

pub(crate) const POOL_SIZE: usize = NODES;

/// A message whose id is its index in the journal.
#[derive(Serialize, Deserialize)]
pub(crate) struct Job {
    id: usize,
    padding: ByteBuf,
    reply: Option<ReplyTo<usize>>,
}

impl RemoteMessage for Job {
    const NAME: &'static str = "test.job";
}

/// Creates a job. Every 97th job is so large that it is sent in several parts.
fn job(id: usize, reply: Option<ReplyTo<usize>>) -> Job {
    Job { id, padding: bytes(if id.is_multiple_of(97) { 40_000 } else { 10 }), reply }
}

/// An actor that records each job in the journal, and answers it if it is an ask.
struct Worker {
    journal: Arc<Journal>,
    _routee_token: Option<Arc<()>>,
}

impl Actor for Worker {
    type Message = Job;

    async fn handle(&mut self, job: Job, _: &mut Context<Self>) -> Result<(), Failure> {
        self.journal.record_handled(job.id);
        if let Some(reply) = job.reply {
            sleep(millis(job.id as u64 % 40)).await;
            reply.send(job.id);
        }
        Ok(())
    }
}

/// A node that generates load, with its cluster pool.
pub(crate) struct Member {
    pub node: Node,
    pool: ActorRef<Job>,
}

impl Member {
    pub(crate) async fn start(sim: &Simulation, index: usize, journal: &Arc<Journal>) -> Self {
        let props = |is_routee: bool| {
            let journal = journal.clone();
            Props::new(move || Worker {
                _routee_token: is_routee.then(|| journal.routee_token()),
                journal: journal.clone(),
            })
        };
        let config = config().with_list("airside.cluster.seeds", addresses(0..2));
        let node = sim
            .start(&addr(index), Node::builder(config).kind("worker", props(true)))
            .await
            .unwrap();
        node.expose(&node.system().spawn("target", props(false)).unwrap());
        let pool = node.spawn_kind("pool", "worker", Router::round_robin(POOL_SIZE)).unwrap();
        for other in (0..NODES).filter(|other| *other != index) {
            sim.spawn_on(&addr(index), keep_telling(node.clone(), other, journal.clone()));
        }
        let task_sim = sim.clone();
        let task_pool = pool.clone();
        let journal = journal.clone();
        sim.spawn_on(&addr(index), async move {
            while journal.is_open() {
                task_sim.spawn_on(&addr(index), ask_once(task_pool.clone(), journal.clone()));
                sleep(millis(200)).await;
            }
        });
        Self { node, pool }
    }

    pub(crate) fn has_even_pool(&self) -> bool {
        let routees = self.pool.routees();
        routees.iter().map(|routee| routee.node().unwrap()).eq(addresses(0..NODES).iter())
    }
}

async fn keep_telling(node: Node, other: usize, journal: Arc<Journal>) {
    while journal.is_open() {
        sleep(millis(100)).await;
        let Ok(target) = node.lookup::<Job>(&addr(other), "/target", secs(5)).await else {
            continue;
        };
        let stream = journal.new_stream();
        let mut is_gone = false;
        while journal.is_open() && !is_gone {
            for _ in 0..3 {
                let entry = journal.begin_send(Some(stream));
                let sent = target.tell(job(entry.id, None));
                is_gone |= sent.as_ref().is_err_and(|error| error.kind() != ErrorKind::Full);
                entry.end(if sent.is_ok() { Outcome::Accepted } else { Outcome::NotDelivered });
            }
            sleep(millis(200)).await;
        }
    }
}

async fn ask_once(pool: ActorRef<Job>, journal: Arc<Journal>) {
    let entry = journal.begin_send(None);
    let outcome = match pool.ask(|reply| job(entry.id, Some(reply)), LONG).await {
        Ok(id) if id == entry.id => Outcome::Answered,
        Ok(_) => Outcome::Misanswered,
        Err(error) if error.maybe_delivered() => Outcome::MaybeDelivered,
        Err(_) => Outcome::NotDelivered,
    };
    entry.end(outcome);
}
