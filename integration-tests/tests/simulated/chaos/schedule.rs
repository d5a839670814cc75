//! Injects a seeded schedule of random faults into a simulation.

use airside::Node;
use airside::testkit::{Conditions, Simulation};
use tokio::time::sleep;

use crate::harness::*;

pub(crate) const NODES: usize = 4;
const FAULTS: usize = 6;

/// How long the faults last, and whether they include restarts.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Severity {
    /// No connection breaks, so nothing may be lost.
    Mild,
    /// Faults may overlap, connections may break, and nodes may restart.
    Harsh,
}

/// A kind of fault.
#[derive(Clone, Copy, PartialEq)]
enum Fault {
    LossAndDelay,
    OneWayCut,
    Partition,
    Pause,
    LeaveAndRestart,
    KillAndRestartLater,
    KillAndRestartAtOnce,
}

/// A seed picks faults by index, so the order matters. Mild schedules use only the first four.
const FAULT_KINDS: [Fault; 7] = [
    Fault::LossAndDelay,
    Fault::OneWayCut,
    Fault::Partition,
    Fault::Pause,
    Fault::LeaveAndRestart,
    Fault::KillAndRestartLater,
    Fault::KillAndRestartAtOnce,
];

/// Returns the seeds that `AIRSIDE_SEEDS` selects, as a count or a range. The default is 50 seeds.
pub(crate) fn seeds() -> std::ops::Range<u64> {
    seeds_or(50)
}

/// Returns the seeds that `AIRSIDE_SEEDS` selects, or else the first `count`.
pub(crate) fn seeds_or(count: u64) -> std::ops::Range<u64> {
    let wanted = std::env::var("AIRSIDE_SEEDS").unwrap_or(count.to_string());
    let (first, end) = wanted.split_once("..").unwrap_or(("0", &wanted));
    first.parse().unwrap()..end.parse().unwrap()
}

/// Injects random faults, and then restores the network. `start` restarts the member at an index.
pub(crate) async fn inject_faults<T>(
    sim: &Simulation,
    severity: Severity,
    members: &mut [T],
    start: impl AsyncFn(usize) -> T,
    node_of: impl Fn(&T) -> Node,
) {
    let mut random = fastrand::Rng::with_seed(sim.seed());
    let count = members.len();
    let is_mild = severity == Severity::Mild;
    let kinds = if is_mild { &FAULT_KINDS[..4] } else { &FAULT_KINDS[..] };
    let longest_ms = if is_mild { 1500 } else { 14_000 };
    sleep(secs(2)).await;
    for _ in 0..FAULTS {
        let victim = random.usize(..count);
        let time = millis(random.u64(..longest_ms));
        let other = (victim + random.usize(1..count)) % count;
        let fault = kinds[random.usize(..kinds.len())];
        match fault {
            Fault::LossAndDelay => {
                let conditions = Conditions::default()
                    .with_loss(random.f64() * 0.1)
                    .with_delay(millis(random.u64(1..30)))
                    .with_jitter(millis(random.u64(..20)));
                sim.set_conditions(conditions);
                sleep(time).await;
            }
            Fault::OneWayCut => {
                sim.cut(&addr(victim), &addr(other));
                sleep(time).await;
            }
            Fault::Partition => {
                let (side, rest): (Vec<_>, _) = (0..count)
                    .partition(|&index| index == victim || (index != other && random.bool()));
                sim.partition(&addresses(side), &addresses(rest));
                sleep(time).await;
            }
            Fault::Pause => {
                sim.pause(&addr(victim));
                sleep(time).await;
                sim.resume(&addr(victim));
            }
            Fault::LeaveAndRestart | Fault::KillAndRestartLater | Fault::KillAndRestartAtOnce => {
                if fault == Fault::LeaveAndRestart {
                    let _ = node_of(&members[victim]).leave().await;
                }
                sim.kill(&addr(victim));
                sleep(if fault == Fault::KillAndRestartLater { time } else { millis(0) }).await;
                members[victim] = start(victim).await;
            }
        }
        // A harsh schedule skips the healing half of the time, so that its faults overlap.
        if is_mild || random.bool() {
            sim.heal();
            let recovery = if is_mild { secs(2) } else { secs(0) };
            sleep(millis(random.u64(..3000)) + recovery).await;
        }
    }
    sim.heal();
    sim.set_conditions(Conditions::default());
}
