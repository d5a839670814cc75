//! Publishers, subscribers and presences under random faults, checked against a journal.

mod journal;
mod load;

use std::sync::Arc;

use airside::testkit::Simulation;
use tokio::time::sleep;

use self::journal::{Bug, Journal};
use self::load::{WORKERS, start_load};
use crate::chaos::schedule::{self, NODES, Severity};
use crate::harness::*;

/// Runs one schedule of faults under load. Returns the error that the journal finds, if any.
async fn run_trial(sim: &Simulation, bug: Option<Bug>) -> Result<(), String> {
    let journal = Arc::new(Journal::new(bug));
    let mut nodes = cluster(sim, NODES).await;
    for node in &nodes {
        start_load(sim, node, &journal);
    }
    let restart = async |index| {
        let node = start(sim, index).await;
        start_load(sim, &node, &journal);
        node
    };
    let severity = if sim.seed().is_multiple_of(3) { Severity::Mild } else { Severity::Harsh };
    schedule::inject_faults(sim, severity, &mut nodes, restart, Clone::clone).await;

    within(secs(10), "the members converge", || are_one_cluster(&nodes)).await;
    sleep(secs(4)).await;
    journal.expect_no_more_gaps();
    sleep(secs(2)).await;
    journal.stop_load();
    sleep(secs(4)).await;
    for node in &nodes {
        assert_eq!(node.listing(&WORKERS).list().await.unwrap().len(), NODES);
    }
    journal.check(severity == Severity::Harsh)
}

#[test]
fn under_random_faults_every_loss_has_a_gap_and_presence_converges() {
    Simulation::run(schedule::seeds_or(20), async |sim| run_trial(&sim, None).await.unwrap());
}

#[test]
fn the_journal_catches_planted_bugs() {
    for (bug, finding) in [
        (Bug::ReportsNoGap, "without a gap"),
        (Bug::ReportsNoGapAfterAReconnect, "after its last gap"),
        (Bug::Repeats, "twice or out of order"),
    ] {
        let mut findings = Vec::new();
        Simulation::run([1, 2], async |sim| {
            findings.extend(run_trial(&sim, Some(bug)).await.err())
        });
        assert!(findings.iter().any(|found| found.contains(finding)), "{bug:?}: {findings:?}");
    }
}
