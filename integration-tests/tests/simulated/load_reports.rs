//! A router learns the depth of a remote routee that has been idle, whatever gives it work.

use std::time::Duration;

use airside::testkit::Simulation;
use airside::{
    Actor, ActorRef, Context, Failure, Group, Node, Props, RemoteMessage, Router, Strategy,
};
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use crate::harness::*;

const WORK_TIME: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
enum Job {
    Work,
    /// Sets a timer for `Work`.
    WorkAfter(Duration),
}

impl RemoteMessage for Job {
    const NAME: &'static str = "test.job";
}

#[derive(Default)]
struct Worker;

impl Actor for Worker {
    type Message = Job;

    async fn handle(&mut self, job: Job, ctx: &mut Context<Self>) -> Result<(), Failure> {
        match job {
            Job::Work => sleep(WORK_TIME).await,
            Job::WorkAfter(delay) => ctx.after("work", delay, Job::Work),
        }
        Ok(())
    }
}

/// Exposes `worker` on the second node, and returns a group on the first that has it as its routee.
async fn group_of(nodes: &[Node], worker: &ActorRef<Job>) -> ActorRef<Job> {
    nodes[1].expose(worker);
    let group = Group::new(Router::group(Strategy::SmallestMailbox, [worker.path()]));
    let group = nodes[0].spawn_group("group", group).unwrap();
    group.routees_ready(1, LONG).await.unwrap();
    sleep(secs(10)).await;
    group
}

async fn assert_sees_one_job(group: &ActorRef<Job>) {
    within(millis(100), "the group sees the job", || group.depth() == 1).await;
    within(WORK_TIME + millis(100), "the group sees that it is done", || group.depth() == 0).await;
    sleep(secs(10)).await;
}

#[test]
fn a_message_from_any_node_is_reported_for_every_sort_of_routee() {
    let variants = [
        Props::<Worker>::default(),
        Props::default().with_capacity(5),
        Props::default().with_priority(|_| 0),
        Props::default().with_router(Router::round_robin(2)),
        Props::default().with_router(Router::pool(Strategy::Balancing, 2)),
    ];
    for props in variants {
        Simulation::run(0..2, async |sim| {
            let nodes = cluster(&sim, 3).await;
            let mut worker = nodes[1].system().spawn("worker", props.clone()).unwrap();
            if sim.seed() == 1 {
                worker = worker.map(|job| job);
            }
            let group = group_of(&nodes, &worker).await;
            let from_third_node = nodes[2].lookup(&addr(1), "/worker", LONG).await.unwrap();
            // After this many messages an actor keeps its buffers, so a tell takes the fast path.
            for sender in [&worker, &from_third_node, &group].into_iter().cycle().take(40) {
                sender.tell(Job::Work).unwrap();
                assert_sees_one_job(&group).await;
            }
        });
    }
}

#[test]
fn work_that_a_timer_starts_is_reported_also_after_a_partition() {
    Simulation::run([0], async |sim| {
        let nodes = cluster(&sim, 2).await;
        let worker = nodes[1].system().spawn("worker", Props::<Worker>::default()).unwrap();
        let group = group_of(&nodes, &worker).await;
        for _ in 0..2 {
            worker.tell(Job::WorkAfter(secs(5))).unwrap();
            sleep(secs(5)).await;
            assert_sees_one_job(&group).await;
            partition_for(&sim, secs(60)).await;
            group.routees_ready(1, LONG).await.unwrap();
        }
    });
}

#[test]
fn a_message_to_the_new_routee_of_a_watched_pool_is_reported() {
    Simulation::run([0], async |sim| {
        let nodes = cluster(&sim, 2).await;
        let props = Props::<Worker>::default().with_router(Router::round_robin(1));
        let pool = nodes[1].system().spawn("worker", props).unwrap();
        let group = group_of(&nodes, &pool).await;
        pool.resize(2).await.unwrap();
        sleep(secs(10)).await;
        pool.routees()[1].tell(Job::Work).unwrap();
        assert_sees_one_job(&group).await;
    });
}
