//! The warning about a member that only this node cannot reach.

use airside::testkit::Simulation;
use tokio::time::sleep;

use crate::harness::{addr, cluster, secs};
use crate::logs::take_warnings;

fn take_cut_link_warnings() -> Vec<String> {
    let mut warnings = take_warnings();
    warnings.retain(|line| line.contains("is up for other members"));
    warnings
}

#[test]
fn both_ends_of_a_cut_link_name_it_once_a_minute() {
    Simulation::run(0..3, async |sim| {
        let _nodes = cluster(&sim, 4).await;
        take_warnings();
        sim.partition(&[addr(1)], &[addr(2)]);
        for wait in [15, 60] {
            sleep(secs(wait)).await;
            let warnings = take_cut_link_warnings();
            assert_eq!(warnings.len(), 2, "{warnings:?}");
            let names_both_ends =
                |line: &String| line.contains(&addr(1)) && line.contains(&addr(2));
            assert!(warnings.iter().all(names_both_ends), "{warnings:?}");
        }
        sim.heal();
        sleep(secs(90)).await;
        assert_eq!(take_cut_link_warnings(), [""; 0]);
    });
}

#[test]
fn a_crash_is_not_reported_as_a_cut_link() {
    Simulation::run(0..3, async |sim| {
        let _nodes = cluster(&sim, 5).await;
        take_warnings();
        sim.kill(&addr(1));
        sleep(secs(30)).await;
        assert_eq!(take_cut_link_warnings(), [""; 0]);
    });
}
