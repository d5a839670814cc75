//! Random faults, under which no two instances of an entity may overlap.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use airside::testkit::Simulation;
use tokio::time::{sleep, timeout};

use super::entity_cluster::{Member, locate};
use super::event_log::{EntityCommand, EntityOptions, EventLog};
use crate::chaos::schedule::{self, Severity};
use crate::harness::*;

const NODES: usize = 4;
const ENTITIES: usize = 12;

async fn keep_asking(member: Member, sim: Simulation, is_done: Arc<AtomicBool>) {
    let mut random = fastrand::Rng::with_seed(sim.seed() ^ member.node.members()[0].incarnation());
    while !is_done.load(Relaxed) {
        let entity = member.entity(random.usize(..ENTITIES));
        let delay = random.u64(..400);
        sim.spawn_on(member.node.address(), async move {
            let _ = entity.ask(|reply| EntityCommand::Locate(millis(delay), reply), secs(5)).await;
        });
        sleep(millis(250)).await;
    }
}

/// Runs one schedule of faults under load, and returns the violations in the event log. Without
/// `checks_leases`, the nodes never notice that their leases have expired.
async fn run_trial(sim: &Simulation, checks_leases: bool) -> Vec<String> {
    let log = EventLog::default();
    let mut members = Vec::new();
    let props =
        log.props(EntityOptions { ticks: true, stop_duration: millis(200), has_child: false });
    let props = props.with_idle_timeout(secs(2));
    let is_done = Arc::<AtomicBool>::default();
    let start = async |index| {
        let member = Member::start(sim, index, Some(&props)).await;
        if !checks_leases {
            sim.stop_lease_clock(&addr(index));
        }
        sim.spawn_on(&addr(index), keep_asking(member.clone(), sim.clone(), is_done.clone()));
        member
    };
    for index in 0..NODES {
        members.push(start(index).await);
    }
    schedule::inject_faults(sim, Severity::Harsh, &mut members, start, |member| {
        member.node.clone()
    })
    .await;

    sleep(secs(8)).await;
    is_done.store(true, Relaxed);
    sleep(secs(4)).await;
    if checks_leases {
        for member in &members {
            let asking = async {
                member.locate_all(ENTITIES).await;
                locate(&member.singleton).await.unwrap();
            };
            timeout(secs(3), asking).await.expect("every entity answers every node");
        }
    }
    log.lock().violations.clone()
}

#[test]
fn under_random_faults_no_instances_overlap_and_fences_only_rise() {
    Simulation::run(schedule::seeds(), async |sim| {
        assert_eq!(run_trial(&sim, true).await.first(), None);
    });
}

#[test]
fn the_event_log_detects_overlaps_when_leases_never_expire() {
    let caught = Cell::new(false);
    Simulation::run(0..8, async |sim| {
        if !caught.get() {
            let violations = run_trial(&sim, false).await;
            caught.set(violations.iter().any(|violation| violation.starts_with("overlap")));
        }
    });
    assert!(caught.get());
}

#[test]
fn a_seed_replays_every_datagram_of_the_quorum() {
    let mut fingerprints = Vec::new();
    Simulation::run([1, 2, 1, 2], async |sim| {
        run_trial(&sim, true).await;
        fingerprints.push(sim.fingerprint());
    });
    assert_eq!(fingerprints[..2], fingerprints[2..]);
}
