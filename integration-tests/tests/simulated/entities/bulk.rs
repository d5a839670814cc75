//! Entities stay up, whatever plain actors send over the links between the voters.

use airside::testkit::Simulation;
use tokio::time::sleep;

use super::entity_cluster::*;
use super::event_log::{EntityOptions, EventLog};
use crate::bulk::{path, start_flood, use_up_credit};
use crate::harness::*;

/// Runs `disturb` with the leader and the two followers, and checks that the same instances answer
/// promptly for three times the length of a lease.
fn entities_outlast(disturb: impl AsyncFn(&Simulation, &Member, [&Member; 2])) {
    Simulation::run([0], async |sim| {
        let props = EventLog::default().props(EntityOptions::default());
        let members = start_cluster(&sim, 0, 3, &props).await;
        let before = members[0].locate_all(30).await;
        let leader = members[0].leader().unwrap();
        let followers = [1, 2].map(|offset| &members[(leader + offset) % 3]);
        disturb(&sim, &members[leader], followers).await;
        for _ in 0..15 {
            sleep(secs(1)).await;
            let after = tokio::time::timeout(secs(3), followers[1].locate_all(30)).await;
            assert_eq!(after.unwrap(), before);
        }
    });
}

#[test]
fn a_leader_that_floods_its_followers_over_slow_links_ends_no_entity() {
    entities_outlast(async |sim, leader, followers| {
        sim.set_conditions(path(20, 0.0).with_bandwidth(1_250_000));
        for follower in followers {
            start_flood(sim, &leader.node, &follower.node, 10_000).await;
        }
    });
}

#[test]
fn a_host_that_floods_the_leader_over_a_lossy_link_ends_no_entity() {
    entities_outlast(async |sim, leader, followers| {
        sim.set_conditions(path(50, 0.01));
        start_flood(sim, &followers[0].node, &leader.node, 10_000).await;
    });
}

#[test]
fn a_host_that_has_no_credit_for_the_leaders_actors_ends_no_entity() {
    entities_outlast(async |_, leader, followers| {
        use_up_credit(&followers[0].node, &leader.node).await;
    });
}
