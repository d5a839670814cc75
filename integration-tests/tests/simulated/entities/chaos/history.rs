//! What happened in one trial: the instances of entities, the failures, and the faults.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use airside::AskError;
use tokio::time::{Instant, sleep, sleep_until};

use crate::harness::*;
use crate::logs::take_warnings;

/// How long after its end a fault still explains failures. Members have to find each other again,
/// and a new leader waits for a lease before it frees any shard.
const RECOVERY_TIME: Duration = Duration::from_secs(12);

/// The failures that a fault may cause. Each level includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(super) enum Damage {
    None,
    FailedAsks,
    LostLeases,
}

/// One instance of an entity.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct InstanceId {
    path: String,
    node: String,
    fence: u64,
    number: usize,
}

/// A fault or a failure. The times count from the start of the trial.
struct Period {
    what: String,
    damage: Damage,
    from: Duration,
    until: Duration,
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} to {:?}: {} ({:?})", self.from, self.until, self.what, self.damage)
    }
}

#[derive(Default)]
struct State {
    latest_instances: BTreeMap<String, InstanceId>,
    instances: usize,
    safety_violations: Vec<String>,
    faults: Vec<Period>,
    failures: Vec<Period>,
    answered: usize,
    pending_asks: usize,
    is_load_stopped: bool,
}

#[derive(Clone)]
pub(super) struct History {
    state: Arc<Mutex<State>>,
    began: Instant,
}

/// An ask that has been sent. It is dropped without an outcome if its node is killed.
pub(super) struct PendingAsk {
    history: History,
    sent: Duration,
}

impl History {
    pub(super) fn new() -> Self {
        Self { state: Arc::default(), began: Instant::now() }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub(super) fn now(&self) -> Duration {
        self.began.elapsed()
    }

    /// Records a new instance, and a violation if its fence does not follow that of the last one.
    pub(super) fn record_start(&self, path: &str, node: &str, fence: u64) -> InstanceId {
        let mut state = self.lock();
        state.instances += 1;
        let number = state.instances;
        let new = InstanceId { path: path.to_owned(), node: node.to_owned(), fence, number };
        if let Some(old) = state.latest_instances.insert(new.path.clone(), new.clone())
            && (old.fence > new.fence || (old.fence == new.fence && old.node != new.node))
        {
            state.safety_violations.push(format!("fence: {new:?} starts after {old:?}"));
        }
        new
    }

    /// Records a violation if a newer instance of the same entity has started.
    pub(super) fn record_step(&self, instance: &InstanceId) {
        let mut state = self.lock();
        let latest = &state.latest_instances[&instance.path];
        if latest != instance {
            let violation = format!("overlap: {instance:?} runs after {latest:?} has started");
            state.safety_violations.push(violation);
        }
    }

    /// Records a fault that began at `from`, and has just ended.
    pub(super) fn record_fault(&self, what: String, damage: Damage, from: Duration) {
        let until = self.now() + RECOVERY_TIME;
        self.lock().faults.push(Period { what, damage, from, until });
    }

    /// Returns the most damage that the faults so far may still cause.
    pub(super) fn possible_damage(&self) -> Damage {
        let mut damage = Damage::None;
        for fault in &self.lock().faults {
            if fault.until > self.now() && fault.damage > damage {
                damage = fault.damage;
            }
        }
        damage
    }

    pub(super) async fn wait_until_recovered(&self) {
        let last = {
            let state = self.lock();
            let damaging = state.faults.iter().filter(|fault| fault.damage != Damage::None);
            damaging.map(|fault| fault.until).max()
        };
        sleep_until(self.began + last.unwrap_or_default()).await;
    }

    /// Reads the log for ever, and records each lease that a node reports as lost.
    pub(super) async fn record_lost_leases(self) {
        loop {
            let from = self.now();
            sleep(millis(250)).await;
            for warning in take_warnings().iter().filter(|line| line.contains("not renewed")) {
                let what = format!("a lease was lost: {warning}");
                let until = self.now();
                self.lock().failures.push(Period { what, damage: Damage::LostLeases, from, until });
            }
        }
    }

    pub(super) fn begin_ask(&self) -> PendingAsk {
        self.lock().pending_asks += 1;
        PendingAsk { history: self.clone(), sent: self.now() }
    }

    pub(super) fn pending_asks(&self) -> usize {
        self.lock().pending_asks
    }

    pub(super) fn answered(&self) -> usize {
        self.lock().answered
    }

    pub(super) fn stop_load(&self) {
        self.lock().is_load_stopped = true;
    }

    pub(super) fn is_load_stopped(&self) -> bool {
        self.lock().is_load_stopped
    }

    pub(super) fn safety_violations(&self) -> Vec<String> {
        self.lock().safety_violations.clone()
    }

    /// Returns the failures that overlap with no fault that may cause such damage.
    pub(super) fn unexplained_failures(&self) -> Vec<String> {
        let state = self.lock();
        let is_explained = |failure: &Period| {
            state.faults.iter().any(|fault| {
                fault.damage >= failure.damage
                    && fault.from <= failure.until
                    && failure.from <= fault.until
            })
        };
        let unexplained = state.failures.iter().filter(|failure| !is_explained(failure));
        unexplained.map(Period::to_string).collect()
    }

    /// Returns the faults, one on each line.
    pub(super) fn faults(&self) -> String {
        self.lock().faults.iter().map(|fault| format!("\n{fault}")).collect()
    }
}

impl PendingAsk {
    pub(super) fn finish(self, sender: &str, outcome: Result<(), AskError>) {
        let until = self.history.now();
        let mut state = self.history.lock();
        match outcome {
            Ok(()) => state.answered += 1,
            Err(error) => state.failures.push(Period {
                what: format!("an ask failed on {sender}: {error}"),
                damage: Damage::FailedAsks,
                from: self.sent,
                until,
            }),
        }
    }
}

impl Drop for PendingAsk {
    fn drop(&mut self) {
        if let Ok(mut state) = self.history.state.lock() {
            state.pending_asks -= 1;
        }
    }
}
