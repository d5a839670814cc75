//! A seeded schedule of faults. Each fault tells the history how much damage it may cause.

use std::time::Duration;

use airside::testkit::{Conditions, Simulation};
use tokio::time::{sleep, timeout};

use super::entity::Request;
use super::history::{Damage, History};
use super::load::LoadedNode;
use crate::entities::entity_cluster::index_of;
use crate::harness::*;
use crate::scripted_actor::bytes;

pub(super) const NODES: usize = 5;
const FAULTS: usize = 5;

#[derive(Clone, Copy, Debug)]
enum Fault {
    SlowDisk,
    SlowDisksEverywhere,
    FailingDisk,
    BulkOnNarrowLink,
    BulkOnLossyLink,
    EntitiesHang,
    LeaveAndRestart,
    KillAndRestartLater,
    KillAndRestartAtOnce,
    OneWayCut,
    CutLink,
    Partition,
    Pause,
}

/// On their own, these faults may cost no lease and no ask.
const HARMLESS: [Fault; 8] = [
    Fault::SlowDisk,
    Fault::SlowDisksEverywhere,
    Fault::FailingDisk,
    Fault::BulkOnNarrowLink,
    Fault::BulkOnLossyLink,
    Fault::EntitiesHang,
    Fault::LeaveAndRestart,
    Fault::LeaveAndRestart,
];

const DISRUPTIVE: [Fault; 6] = [
    Fault::KillAndRestartLater,
    Fault::KillAndRestartAtOnce,
    Fault::OneWayCut,
    Fault::CutLink,
    Fault::Partition,
    Fault::Pause,
];

pub(super) struct Schedule<'a, S> {
    sim: &'a Simulation,
    history: &'a History,
    nodes: Vec<LoadedNode>,
    /// Starts the node at an index again.
    start: S,
    random: fastrand::Rng,
}

impl Schedule<'_, ()> {
    /// Even seeds have only harmless faults, so that the whole trial checks availability.
    pub(super) fn is_disruptive(seed: u64) -> bool {
        !seed.is_multiple_of(2)
    }
}

impl<'a, S: AsyncFn(usize) -> LoadedNode> Schedule<'a, S> {
    pub(super) fn new(
        sim: &'a Simulation,
        history: &'a History,
        nodes: Vec<LoadedNode>,
        start: S,
    ) -> Self {
        Self { sim, history, nodes, start, random: fastrand::Rng::with_seed(sim.seed()) }
    }

    pub(super) async fn run(mut self) {
        sleep(secs(3)).await;
        let mut has_open_cuts = false;
        for number in 1..=FAULTS {
            let is_disruptive = Schedule::is_disruptive(self.sim.seed()) && self.random.u8(..3) > 0;
            let faults = if is_disruptive { &DISRUPTIVE[..] } else { &HARMLESS[..] };
            let fault = *self.random.choice(faults).unwrap();
            let victim = self.pick_victim();
            let other = (victim + self.random.usize(1..NODES)) % NODES;
            let time = millis(self.random.u64(..12_000));

            // A fault that hits a cluster which has not yet recovered may cost anything.
            let overlaps = has_open_cuts || self.history.possible_damage() != Damage::None;
            let from = self.history.now();
            let damage = self.inject(fault, victim, other, time).await;
            let damage = if overlaps { Damage::LostLeases } else { damage };
            let what = format!("{fault:?} of nodes {victim} and {other} for {time:?}");
            self.history.record_fault(what, damage, from);

            // Half of the cuts last through the next fault.
            has_open_cuts = damage == Damage::LostLeases && number < FAULTS && self.random.bool();
            if !has_open_cuts {
                self.sim.heal();
                sleep(millis(self.random.u64(1000..3000))).await;
            }
        }
    }

    /// Half of the faults hit the leader.
    fn pick_victim(&mut self) -> usize {
        let any = self.random.usize(..NODES);
        match self.nodes[any].node.quorum_leader() {
            Some(leader) if self.random.bool() => index_of(&leader),
            _ => any,
        }
    }

    /// Injects `fault` for `time`, and returns the damage that it may cause on its own.
    async fn inject(
        &mut self,
        fault: Fault,
        victim: usize,
        other: usize,
        time: Duration,
    ) -> Damage {
        let sim = self.sim;
        match fault {
            Fault::SlowDisk => {
                let latency = millis(self.random.u64(100..3000));
                self.slow_down_disks(&[victim], latency, time).await
            }
            Fault::SlowDisksEverywhere => {
                let latency = millis(self.random.u64(50..=250));
                self.slow_down_disks(&[0, 1, 2], latency, time).await
            }
            Fault::FailingDisk => {
                sim.fail_disk(&addr(victim), true);
                self.restart_a_host_meanwhile(time).await;
                sim.fail_disk(&addr(victim), false);
                // The voter needs time to reopen its store before the quorum can lose another.
                sleep(secs(6)).await;
                Damage::None
            }
            Fault::BulkOnNarrowLink => {
                let bandwidth = self.random.u64(125_000..500_000);
                let conditions = Conditions::default().with_delay(millis(10));
                self.flood(victim, other, conditions.with_bandwidth(bandwidth), time).await
            }
            Fault::BulkOnLossyLink => {
                let loss = 0.01 + self.random.f64() * 0.02;
                let conditions = Conditions::default().with_delay(millis(25));
                self.flood(victim, other, conditions.with_loss(loss), time).await
            }
            Fault::EntitiesHang => self.ask_hanging_entities(victim, time).await,
            Fault::LeaveAndRestart => {
                self.leave_and_restart(victim).await;
                Damage::None
            }
            Fault::KillAndRestartLater | Fault::KillAndRestartAtOnce => {
                sim.kill(&addr(victim));
                if matches!(fault, Fault::KillAndRestartLater) {
                    sleep(time).await;
                }
                self.nodes[victim] = (self.start)(victim).await;
                Damage::FailedAsks
            }
            Fault::OneWayCut | Fault::CutLink | Fault::Partition => {
                self.cut(fault, victim, other);
                sleep(time).await;
                Damage::LostLeases
            }
            Fault::Pause => {
                sim.pause(&addr(victim));
                sleep(time).await;
                sim.resume(&addr(victim));
                Damage::LostLeases
            }
        }
    }

    fn cut(&mut self, fault: Fault, victim: usize, other: usize) {
        match fault {
            Fault::OneWayCut => self.sim.cut(&addr(victim), &addr(other)),
            Fault::CutLink => self.sim.partition(&[addr(victim)], &[addr(other)]),
            _ => {
                let (side, rest): (Vec<_>, _) = (0..NODES)
                    .partition(|&index| index == victim || (index != other && self.random.bool()));
                self.sim.partition(&addresses(side), &addresses(rest));
            }
        }
    }

    async fn leave_and_restart(&mut self, index: usize) {
        self.nodes[index].leave().await;
        self.sim.kill(&addr(index));
        self.nodes[index] = (self.start)(index).await;
        sleep(secs(1)).await;
    }

    /// An idle quorum writes nothing, so a disk's fault shows only while shards move.
    async fn restart_a_host_meanwhile(&mut self, time: Duration) {
        let host = self.random.usize(3..NODES);
        self.leave_and_restart(host).await;
        sleep(time).await;
    }

    async fn slow_down_disks(
        &mut self,
        nodes: &[usize],
        latency: Duration,
        time: Duration,
    ) -> Damage {
        for &index in nodes {
            self.sim.set_disk_latency(&addr(index), latency);
        }
        self.restart_a_host_meanwhile(time).await;
        for &index in nodes {
            self.sim.set_disk_latency(&addr(index), Duration::ZERO);
        }
        sleep(latency).await;
        Damage::None
    }

    /// Has one node send to a plain actor on the other, as fast as back-pressure lets it.
    async fn flood(
        &mut self,
        one: usize,
        other: usize,
        link: Conditions,
        time: Duration,
    ) -> Damage {
        self.sim.set_path_conditions(&addr(one), &addr(other), link);
        self.sim.set_path_conditions(&addr(other), &addr(one), link);
        let (from, to) = if self.random.bool() { (one, other) } else { (other, one) };
        let flooding = async {
            let sink = self.nodes[from].node.lookup::<String>(&addr(to), "/sink", LONG).await;
            while let Ok(sink) = &sink
                && sink.send("x".repeat(10_000)).await.is_ok()
            {}
            std::future::pending::<()>().await;
        };
        let _ = timeout(time, flooding).await;
        self.sim.set_conditions(Conditions::default());
        Damage::None
    }

    /// Has three entities hang, and goes on asking them with a short timeout.
    async fn ask_hanging_entities(&mut self, sender: usize, time: Duration) -> Damage {
        let entities = self.nodes[sender].entities.clone();
        let asking = async {
            for number in (0..3).cycle() {
                let entity = entities.get(&format!("hanging-{number}"));
                let request = |reply| Request::Hang(bytes(50_000), reply);
                assert!(entity.ask(request, millis(100)).await.is_err());
                sleep(millis(50)).await;
            }
        };
        let _ = timeout(time, asking).await;
        Damage::None
    }
}
