//! The bank's nodes, and the faults that they suffer.

use std::cell::RefCell;

use airside::testkit::{Simulation, StoreConditions};
use airside::{Config, DurableEntities, DurableProps, DurableSingleton, Node, ProjectionRef};
use tokio::time::sleep;

use super::account::{Account, AccountMessage, Auditor, Fees, FeesMessage};
use super::{ACCOUNTS, account_id};
use crate::harness::*;

const NODES: usize = 3;
const FAULTS: usize = 5;

/// One node, which is a voter and hosts everything.
#[derive(Clone)]
pub(super) struct Branch {
    node: Node,
    pub(super) accounts: DurableEntities<AccountMessage>,
    pub(super) fees: DurableSingleton<FeesMessage>,
    pub(super) auditor: ProjectionRef<Auditor>,
}

impl Branch {
    async fn start(sim: &Simulation, index: usize) -> Self {
        // With these short times, sessions are lost and entities are passivated all the time.
        let config = Config::default()
            .with_list("airside.cluster.voters", addresses(0..NODES))
            .with("airside.cluster.lease", "2s")
            .with("airside.durable.timeout", "2s");
        let node = sim.start(&addr(index), Node::builder(config)).await.unwrap();
        Self {
            accounts: node
                .durable(DurableProps::new(|| Account).with_idle_timeout(millis(400)))
                .unwrap(),
            fees: node.durable_singleton(|| Fees).unwrap(),
            auditor: node.projection(|| Auditor).unwrap(),
            node,
        }
    }
}

#[derive(Clone, Copy, Debug)]
enum Fault {
    Kill,
    KillAll,
    Leave,
    Pause,
    Partition,
    /// The node is cut off, and goes on writing because it does not notice that its lease has ended.
    DeposedOwner,
    KillEntities,
    StoreOutage,
}

const FAULT_KINDS: [Fault; 8] = [
    Fault::Kill,
    Fault::KillAll,
    Fault::Leave,
    Fault::Pause,
    Fault::Partition,
    Fault::DeposedOwner,
    Fault::KillEntities,
    Fault::StoreOutage,
];

pub(super) struct Bank {
    sim: Simulation,
    branches: RefCell<Vec<Branch>>,
}

impl Bank {
    pub(super) async fn start(sim: &Simulation) -> Self {
        let mut branches = Vec::new();
        for index in 0..NODES {
            branches.push(Branch::start(sim, index).await);
        }
        Self { sim: sim.clone(), branches: RefCell::new(branches) }
    }

    /// Returns one of the branches, which may be down.
    pub(super) fn branch(&self, number: usize) -> Branch {
        self.branches.borrow()[number % NODES].clone()
    }

    /// Injects the faults of this seed, each under other conditions of the store, and ends them all.
    pub(super) async fn suffer_faults(&self) {
        let mut random = fastrand::Rng::with_seed(self.sim.seed());
        for _ in 0..FAULTS {
            self.sim.set_store_conditions(store_conditions(&mut random));
            sleep(millis(random.u64(500..3000))).await;
            self.inject(*random.choice(&FAULT_KINDS).unwrap(), &mut random).await;
        }
        self.sim.set_store_conditions(StoreConditions::default());
    }

    async fn inject(&self, fault: Fault, random: &mut fastrand::Rng) {
        let sim = &self.sim;
        let victim = random.usize(..NODES);
        let others = addresses((0..NODES).filter(|index| *index != victim));
        let time = millis(random.u64(..6000));
        match fault {
            Fault::Kill => self.restart([victim], time).await,
            Fault::KillAll => self.restart([0, 1, 2], time).await,
            Fault::Leave => {
                let _ = self.branch(victim).node.leave().await;
                self.restart([victim], time / 4).await;
            }
            Fault::Pause => {
                sim.pause(&addr(victim));
                sleep(time).await;
                sim.resume(&addr(victim));
            }
            Fault::Partition => {
                sim.partition(&[addr(victim)], &others[..random.usize(1..NODES)]);
                sleep(time).await;
                sim.heal();
            }
            Fault::DeposedOwner => {
                sim.stop_lease_clock(&addr(victim));
                sim.partition(&[addr(victim)], &others);
                sleep(secs(3) + time).await;
                sim.heal();
                self.restart([victim], millis(0)).await;
            }
            Fault::KillEntities => {
                for _ in 0..40 {
                    let id = account_id(random.usize(..ACCOUNTS));
                    drop(self.branch(victim).accounts.get(&id).kill());
                    sleep(time / 40).await;
                }
            }
            Fault::StoreOutage => {
                let outage = StoreConditions::default().with_failures(random.f64());
                sim.set_store_conditions(
                    outage.with_lost_answers(random.f64()).with_late_calls(1.0, secs(6)),
                );
                sleep(time).await;
            }
        }
    }

    async fn restart<const N: usize>(&self, victims: [usize; N], downtime: std::time::Duration) {
        for victim in victims {
            self.sim.kill(&addr(victim));
        }
        sleep(downtime).await;
        for victim in victims {
            let branch = Branch::start(&self.sim, victim).await;
            self.branches.borrow_mut()[victim] = branch;
        }
    }
}

fn store_conditions(random: &mut fastrand::Rng) -> StoreConditions {
    let most_latency = *random.choice(&[5, 50, 200, 700]).unwrap();
    let conditions = StoreConditions::default().with_latency(millis(1), millis(most_latency));
    if random.bool() {
        return conditions;
    }
    let mut probability = || random.f64() * 0.3;
    conditions
        .with_failures(probability())
        .with_lost_answers(probability())
        .with_late_calls(probability(), secs(6))
}
