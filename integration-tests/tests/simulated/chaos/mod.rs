//! Random faults under load, checked against a journal of all that was sent and handled.
//!
//! `AIRSIDE_SEEDS=2000` runs more than the usual 50 schedules, and `1000..2000` a part of them.

mod journal;
mod load;
pub(crate) mod schedule;

use std::sync::Arc;

use airside::testkit::Simulation;
use tokio::time::sleep;

use self::journal::{Bug, Journal};
use self::load::{Member, POOL_SIZE};
use self::schedule::{NODES, Severity};
use crate::harness::*;
use crate::logs::{assert_logged, take_log};

/// Runs one schedule of faults under load. Returns the error that the journal finds, if any.
async fn run_trial(sim: &Simulation, bug: Option<Bug>) -> Result<(), String> {
    let journal = Arc::new(Journal::new(bug));
    let start = async |index| Member::start(sim, index, &journal).await;
    let mut members = Vec::new();
    for index in 0..NODES {
        members.push(start(index).await);
    }
    let severity = if sim.seed().is_multiple_of(3) { Severity::Mild } else { Severity::Harsh };
    schedule::inject_faults(sim, severity, &mut members, start, |member| member.node.clone()).await;

    let nodes: Vec<_> = members.iter().map(|member| member.node.clone()).collect();
    within(secs(10), "the members converge", || are_one_cluster(&nodes)).await;
    let pools_are_complete =
        || members.iter().all(Member::has_even_pool) && journal.live_routees() == NODES * POOL_SIZE;
    within(secs(10), "the pools are complete, with no orphaned routees", pools_are_complete).await;
    sleep(secs(2)).await;
    if severity == Severity::Harsh {
        journal.allow_losses_so_far();
    }
    sleep(secs(2)).await;
    journal.close();
    sleep(secs(10)).await;
    journal.check(nodes.iter().map(|node| node.system().dead_letter_count()).sum())
}

#[test]
fn under_random_faults_delivery_guarantees_hold_and_the_cluster_converges() {
    Simulation::run(schedule::seeds(), async |sim| run_trial(&sim, None).await.unwrap());
}

#[test]
fn delivery_guarantees_hold_when_a_partition_leaves_the_congestion_window_full() {
    Simulation::run([999, 1240], async |sim| {
        take_log();
        run_trial(&sim, None).await.unwrap();
        assert_logged(&["the congestion window is full and nothing is acknowledged"]);
    });
}

#[test]
fn the_journal_catches_planted_bugs() {
    for (bug, finding) in [
        (Bug::Loses, "lost"),
        (Bug::Repeats, "twice"),
        (Bug::Reorders, "order"),
        (Bug::Misreports, "not delivered"),
    ] {
        Simulation::run([0], async |sim| {
            let found = run_trial(&sim, Some(bug)).await.unwrap_err();
            assert!(found.contains(finding), "{bug:?}: {found}");
        });
    }
}

#[test]
fn a_seed_replays_every_datagram() {
    let mut fingerprints = Vec::new();
    Simulation::run([1, 2, 1, 2], async |sim| {
        run_trial(&sim, None).await.unwrap();
        fingerprints.push(sim.fingerprint());
    });
    assert_eq!(fingerprints[..2], fingerprints[2..]);
    assert_ne!(fingerprints[0], fingerprints[1]);
}
