//! What a bulk flow does to the other traffic on its link, and how fast it runs.

use std::time::Duration;

use airside::testkit::{Conditions, Simulation};
use airside::{ActorRef, Node};
use tokio::time::{Instant, sleep, timeout};

use crate::harness::*;
use crate::scripted_actor::{Command, bytes, identify, recorded};

/// Returns a path with this round-trip time and share of lost datagrams.
pub(crate) fn path(round_trip_millis: u64, loss: f64) -> Conditions {
    Conditions::default().with_delay(millis(round_trip_millis / 2)).with_loss(loss)
}

/// Makes `from` send messages of `size` bytes to a new actor on `to`, as fast as credit allows.
/// Returns `to`'s own ref to that actor.
pub(crate) async fn start_flood(
    sim: &Simulation,
    from: &Node,
    to: &Node,
    size: usize,
) -> ActorRef<Command> {
    let sink = spawn_scripted(from, to, "sink").await;
    sim.spawn_on(from.address(), async move {
        while sink.send(Command::Record(0, bytes(size))).await.is_ok() {}
    });
    to.system().lookup("/sink").unwrap()
}

/// Sends the hanging actors on `to` so much that the link from `from` has no credit left.
pub(crate) async fn use_up_credit(from: &Node, to: &Node) {
    let mut actors = Vec::new();
    for index in 0..3 {
        actors.push(spawn_scripted(from, to, &format!("busy{index}")).await);
    }
    let bystander = spawn_scripted(from, to, "bystander").await;
    for actor in actors {
        actor.tell(Command::Hang).unwrap();
        actor.tell(Command::Record(0, bytes(11 << 20))).unwrap();
    }
    assert!(bystander.tell(Command::Record(0, bytes(0))).is_err());
}

/// Runs `request` every 50 ms for ten seconds, and returns the sorted times that it took.
async fn latencies(request: impl AsyncFn()) -> Vec<Duration> {
    let mut times = Vec::new();
    let start = Instant::now();
    while start.elapsed() < secs(10) {
        let asked = Instant::now();
        request().await;
        times.push(asked.elapsed());
        sleep(millis(50)).await;
    }
    times.sort();
    times
}

#[test]
fn a_small_ask_passes_a_flood_on_a_slow_or_lossy_path() {
    for (conditions, limit, least_rate) in [
        (path(20, 0.0).with_bandwidth(1_250_000), millis(150), 1_000_000),
        (path(50, 0.01), millis(300), 200_000),
    ] {
        Simulation::run(0..3, async |sim| {
            sim.set_conditions(conditions);
            let (nodes, actor) = two_nodes(&sim).await;
            let size = [1000, 10_000, 200_000][sim.seed() as usize];
            let sink = start_flood(&sim, &nodes[0], &nodes[1], size).await;
            let times = latencies(async || drop(identify(&actor).await.unwrap())).await;
            let median = times[times.len() / 2];
            let rate = recorded(&sink).await.len() * size / 10;
            eprintln!("{conditions:?}: a median of {median:?} beside {rate} bytes a second");
            assert!(median <= limit, "{times:?}");
            assert!(rate >= least_rate, "{rate}");
        });
    }
}

#[test]
fn system_traffic_and_pings_pass_floods_in_both_directions() {
    Simulation::run([0], async |sim| {
        let (nodes, _) = two_nodes(&sim).await;
        let mut changes = MemberChanges::subscribe(&nodes);
        // The congestion windows grow on a fast path, so QUIC holds much data when it turns slow.
        sim.set_conditions(path(20, 0.0).with_bandwidth(12_500_000));
        start_flood(&sim, &nodes[0], &nodes[1], 10_000).await;
        start_flood(&sim, &nodes[1], &nodes[0], 10_000).await;
        sleep(secs(1)).await;
        sim.set_conditions(path(20, 0.0).with_bandwidth(250_000));
        let lookup = async || {
            nodes[0].lookup::<Command>(&addr(1), "/puppet", LONG).await.unwrap();
        };
        let times = latencies(lookup).await;
        assert!(times[times.len() / 2] < millis(200), "{times:?}");
        assert!(times[times.len() - 1] < secs(2), "{times:?}");
        assert_eq!(changes.take(), []);
    });
}

#[test]
fn system_traffic_has_credit_when_users_have_none() {
    Simulation::run([0], async |sim| {
        let (nodes, _) = two_nodes(&sim).await;
        use_up_credit(&nodes[0], &nodes[1]).await;
        let lookup = nodes[0].lookup::<Command>(nodes[1].address(), "/puppet", LONG);
        timeout(millis(20), lookup).await.unwrap().unwrap();
    });
}

#[test]
fn one_flow_fills_a_long_fast_path() {
    Simulation::run([0], async |sim| {
        sim.set_conditions(path(50, 0.0));
        let (nodes, _) = two_nodes(&sim).await;
        let sink = start_flood(&sim, &nodes[0], &nodes[1], 10_000).await;
        sleep(secs(1)).await;
        let before = recorded(&sink).await.len();
        sleep(secs(1)).await;
        let rate = (recorded(&sink).await.len() - before) * 10_000;
        eprintln!("{rate} bytes a second");
        assert!(rate >= 47_000_000, "{rate}");
    });
}
