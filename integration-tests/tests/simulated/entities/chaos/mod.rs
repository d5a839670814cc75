//! Random faults on five nodes, with a load that runs from the first fault to the last check.
//!
//! Safety: no two instances of an entity overlap, and fences only rise. Availability: a node loses
//! its lease, or an ask fails, only during a fault that explains it.

mod entity;
mod history;
mod load;
mod schedule;

use std::cell::Cell;

use airside::testkit::Simulation;
use tokio::time::sleep;

use self::history::History;
use self::load::{ASK_TIMEOUT, LoadedNode};
use self::schedule::{NODES, Schedule};
use crate::chaos::schedule::seeds;
use crate::harness::*;
use crate::logs::take_log;

/// Runs one schedule of faults under load. Without `checks_leases`, the nodes never notice that
/// their leases have expired.
async fn run_trial(sim: &Simulation, checks_leases: bool) -> History {
    take_log();
    let history = History::new();
    tokio::spawn(history.clone().record_lost_leases());
    let start = async |index| {
        let node = LoadedNode::start(sim, index, &history).await;
        if !checks_leases {
            sim.stop_lease_clock(&addr(index));
        }
        node
    };
    let mut nodes = Vec::new();
    for index in 0..NODES {
        nodes.push(start(index).await);
    }
    Schedule::new(sim, &history, nodes, start).run().await;

    // No fault explains a failure from here on, and the load still runs.
    history.wait_until_recovered().await;
    let answered_before = history.answered();
    sleep(secs(4)).await;
    history.stop_load();
    within(ASK_TIMEOUT + secs(1), "every ask has ended", || history.pending_asks() == 0).await;
    assert!(!checks_leases || history.answered() > answered_before + 20, "the load has stalled");
    history
}

#[test]
fn under_random_faults_entities_never_overlap_and_fail_only_when_a_fault_explains_it() {
    Simulation::run(seeds(), async |sim| {
        let history = run_trial(&sim, true).await;
        assert_eq!(history.safety_violations().first(), None);
        assert_eq!(history.unexplained_failures().first(), None, "{}", history.faults());
    });
}

#[test]
fn the_history_detects_overlaps_when_leases_never_expire() {
    let caught = Cell::new(false);
    Simulation::run(0..16, async |sim| {
        if !caught.get() && Schedule::is_disruptive(sim.seed()) {
            let violations = run_trial(&sim, false).await.safety_violations();
            caught.set(violations.iter().any(|violation| violation.starts_with("overlap")));
        }
    });
    assert!(caught.get());
}

#[test]
fn the_history_detects_lost_leases_and_failed_asks_that_no_fault_explains() {
    Simulation::run([0], async |sim| {
        take_log();
        let history = History::new();
        tokio::spawn(history.clone().record_lost_leases());
        for index in 0..NODES {
            LoadedNode::start(&sim, index, &history).await;
        }
        sleep(secs(4)).await;
        // The history is not told of this fault.
        sim.partition(&[addr(3)], &addresses([0, 1, 2, 4]));
        sleep(ASK_TIMEOUT + secs(2)).await;
        let failures = history.unexplained_failures().concat();
        assert!(failures.contains("a lease was lost") && failures.contains("an ask failed"));
    });
}

#[test]
fn a_seed_replays_every_datagram_of_the_quorum() {
    let mut fingerprints = Vec::new();
    Simulation::run([1, 1], async |sim| {
        run_trial(&sim, true).await;
        fingerprints.push(sim.fingerprint());
    });
    assert!(fingerprints.windows(2).all(|pair| pair[0] == pair[1]));
}
