//! Random faults.

use airside::Node;
use airside::testkit::{Conditions, Simulation};
use tokio::time::sleep;

use crate::harness::*;

pub const NODES: usize = 4;
const FAULTS: usize = 6;

#[derive(Clone, Copy, PartialEq)]
pub enum Severity {
    /// No connection breaks, so nothing may be lost.
    Mild,
    Harsh,
}

pub fn seeds() -> std::ops::Range<u64> {
    let wanted = std::env::var("AIRSIDE_SEEDS").unwrap_or("50".into());
    let (first, end) = wanted.split_once("..").unwrap_or(("0", &wanted));
    first.parse().unwrap()..end.parse().unwrap()
}

/// Inflicts faults, of which the harsh ones overlap, and then ends them all.
pub async fn inject_faults<T>(
    sim: &Simulation,
    severity: Severity,
    members: &mut [T],
    start: impl AsyncFn(usize) -> T,
    node_of: impl Fn(&T) -> Node,
) {
    let (mut random, count) = (fastrand::Rng::with_seed(sim.seed()), members.len());
    let (kinds, longest) = if severity == Severity::Mild { (4, 1500) } else { (7, 14_000) };
    sleep(secs(2)).await;
    for _ in 0..FAULTS {
        let (victim, time) = (random.usize(..count), millis(random.u64(..longest)));
        let other = (victim + random.usize(1..count)) % count;
        match random.usize(..kinds) {
            0 => {
                let lossy = Conditions::default().with_loss(random.f64() * 0.1);
                sim.set_conditions(
                    lossy
                        .with_delay(millis(random.u64(1..30)))
                        .with_jitter(millis(random.u64(..20))),
                );
                sleep(time).await;
            }
            1 => {
                sim.cut(&addr(victim), &addr(other));
                sleep(time).await;
            }
            2 => {
                let (side, rest): (Vec<_>, _) =
                    (0..count).partition(|it| *it == victim || (*it != other && random.bool()));
                sim.partition(&addresses(side), &addresses(rest));
                sleep(time).await;
            }
            3 => {
                sim.pause(&addr(victim));
                sleep(time).await;
                sim.resume(&addr(victim));
            }
            kind => {
                if kind == 4 {
                    let _ = node_of(&members[victim]).leave().await;
                }
                sim.kill(&addr(victim));
                sleep(if kind == 5 { time } else { millis(0) }).await;
                members[victim] = start(victim).await;
            }
        }
        if severity == Severity::Mild || random.bool() {
            sim.heal();
            sleep(
                millis(random.u64(..3000))
                    + if severity == Severity::Mild { secs(2) } else { secs(0) },
            )
            .await;
        }
    }
    sim.heal();
    sim.set_conditions(Conditions::default());
}
