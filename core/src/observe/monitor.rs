//! Finding the actors that are stuck, are deadlocked or fall behind.
//!
//! The monitor follows only actors that have work, so idle actors cost it nothing. An actor adds
//! itself when its code suspends, when it uses up a turn, and when it begins a turn on an executor
//! where it may block. The watchdog adds an actor that blocks a shared thread. The watchdog's
//! thread runs the checks.

use std::collections::HashMap;
use std::mem;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use super::deadlocks::find_cycles;
use super::{ActorReport, CurrentActivity};
use crate::reference::LocalActor;
use crate::sync::Lock;
use crate::throttle::LogThrottle;

/// Actors are deadlocked once each of them has waited this long. A shorter cycle may be broken by a
/// reply that is already on its way.
const DEADLOCK_AFTER: Duration = Duration::from_secs(1);
/// A mailbox grows if it holds at least `MIN_GROWING_DEPTH` messages, and has become deeper in each
/// of the last `GROWTH_PERIODS` periods.
const MIN_GROWING_DEPTH: usize = 100;
const GROWTH_PERIOD: Duration = Duration::from_secs(2);
const GROWTH_PERIODS: u32 = 2;
/// How many actors or cycles of each finding are described.
const MAX_DESCRIBED: usize = 10;

/// The actors that were found with one problem.
#[derive(Clone, Debug, Default)]
pub struct FoundActors {
    /// How many there are.
    pub count: usize,
    /// The first few, in the order in which they got work.
    pub described: Vec<ActorReport>,
}

impl FoundActors {
    fn add(&mut self, actor: &CheckedActor) {
        self.count += 1;
        if self.described.len() < MAX_DESCRIBED {
            self.described.push(actor.report());
        }
    }
}

/// What the last check has found.
#[derive(Clone, Debug, Default)]
pub struct ActorFindings {
    /// The actors that have been in one activity for `stuck-warning-after`.
    pub stuck: FoundActors,
    /// The actors that have held a thread of a shared dispatcher for `blocked-warning-after`.
    pub blocking: FoundActors,
    /// The actors whose mailboxes grow.
    pub growing: FoundActors,
    /// How many actors are in a deadlock.
    pub deadlocked: usize,
    /// The first few deadlocks. Each actor in one waits for its ask to the next.
    pub deadlocks: Vec<Vec<ActorReport>>,
}

/// What the monitor remembers about one actor between checks.
struct MonitoredActor {
    actor: Weak<dyn LocalActor>,
    /// The start of the activity that has been named as stuck, and of the one named as deadlocked.
    named_as_stuck: Option<Instant>,
    named_as_deadlocked: Option<Instant>,
    /// The depth at the end of the last growth period, and when that was.
    earlier_depth: Option<(usize, Instant)>,
    growth_periods: u32,
}

impl MonitoredActor {
    /// Takes note of the present `depth`, and returns whether the mailbox grows.
    fn is_growing(&mut self, depth: usize, now: Instant) -> bool {
        let (earlier, at) = *self.earlier_depth.get_or_insert((depth, now));
        if now - at >= GROWTH_PERIOD {
            self.growth_periods = if depth > earlier { self.growth_periods + 1 } else { 0 };
            self.earlier_depth = Some((depth, now));
        }
        depth >= MIN_GROWING_DEPTH && self.growth_periods >= GROWTH_PERIODS
    }
}

/// An actor that has work, during one check.
struct CheckedActor {
    monitored: MonitoredActor,
    actor: Arc<dyn LocalActor>,
    current: Option<CurrentActivity>,
}

impl CheckedActor {
    fn report(&self) -> ActorReport {
        ActorReport::new(&*self.actor, self.current.as_ref())
    }

    /// Returns the activity, if it has lasted for at least `time`.
    fn busy_for(&self, time: Duration) -> Option<&CurrentActivity> {
        self.current.as_ref().filter(|current| current.elapsed() >= time)
    }
}

/// Follows the actors of one system that have work.
pub(crate) struct ActorMonitor {
    /// With zero, no actor counts as stuck.
    stuck_after: Duration,
    /// Whether a thread runs the checks. Otherwise nothing would ever shorten the list.
    is_running: AtomicBool,
    actors: Lock<Vec<MonitoredActor>>,
    findings: Lock<ActorFindings>,
    stuck_log: LogThrottle,
    deadlock_log: LogThrottle,
}

impl ActorMonitor {
    pub(crate) fn new(stuck_after: Duration) -> Self {
        Self {
            stuck_after,
            is_running: AtomicBool::new(false),
            actors: Lock::default(),
            findings: Lock::default(),
            stuck_log: LogThrottle::new(10, Duration::from_secs(60)),
            deadlock_log: LogThrottle::new(10, Duration::from_secs(60)),
        }
    }

    pub(crate) fn set_running(&self, is_running: bool) {
        self.is_running.store(is_running, Relaxed);
    }

    pub(crate) fn add(&self, actor: Weak<dyn LocalActor>) {
        if self.is_running.load(Relaxed) {
            self.actors.lock().push(MonitoredActor {
                actor,
                named_as_stuck: None,
                named_as_deadlocked: None,
                earlier_depth: None,
                growth_periods: 0,
            });
        }
    }

    pub(crate) fn findings(&self) -> ActorFindings {
        self.findings.lock().clone()
    }

    /// Checks each actor on the list, and removes those without work. `blocking` has the serials of
    /// the actors that block a shared thread.
    pub(crate) fn check(&self, blocking: &[u64]) {
        let listed = mem::take(&mut *self.actors.lock());
        let mut actors = Vec::new();
        for monitored in listed {
            if let Some(actor) = monitored.actor.upgrade().filter(|actor| actor.observe_work()) {
                actors.push(CheckedActor { monitored, current: actor.current_activity(), actor });
            }
        }

        let mut findings = ActorFindings::default();
        let now = Instant::now();
        for checked in &mut actors {
            if blocking.contains(&checked.actor.id().serial) {
                findings.blocking.add(checked);
            }
            if checked.monitored.is_growing(checked.actor.depth(), now) {
                findings.growing.add(checked);
            }
            if self.check_stuck(checked) {
                findings.stuck.add(checked);
            }
        }
        self.check_deadlocks(&mut actors, &mut findings);
        *self.findings.lock() = findings;

        let mut kept: Vec<_> = actors.into_iter().map(|checked| checked.monitored).collect();
        let mut listed = self.actors.lock();
        kept.append(&mut listed);
        *listed = kept;
    }

    /// Returns whether the actor is stuck, and names it once for each activity.
    fn check_stuck(&self, checked: &mut CheckedActor) -> bool {
        let stuck = checked.busy_for(self.stuck_after).filter(|_| !self.stuck_after.is_zero());
        let Some(&CurrentActivity { activity, since, .. }) = stuck else { return false };
        if checked.monitored.named_as_stuck.replace(since) != Some(since)
            && let Some(suppressed) = self.stuck_log.admit()
        {
            let ActorReport { path, depth, waits_for, .. } = checked.report();
            tracing::warn!(
                actor = path,
                waits_for,
                depth,
                suppressed,
                "an actor may be stuck: its {activity} has run for {:?}",
                self.stuck_after
            );
        }
        true
    }

    fn check_deadlocks(&self, actors: &mut [CheckedActor], findings: &mut ActorFindings) {
        for cycle in find_cycles(&awaited_actors(actors)) {
            findings.deadlocked += cycle.len();
            let mut is_new = false;
            for &index in &cycle {
                let since = actors[index].current.as_ref().map(|current| current.since);
                is_new |=
                    mem::replace(&mut actors[index].monitored.named_as_deadlocked, since) != since;
            }
            let described = cycle.iter().take(MAX_DESCRIBED).map(|index| &actors[*index]);
            if is_new && let Some(suppressed) = self.deadlock_log.admit() {
                let paths: Vec<_> = described.clone().map(|it| it.actor.path()).collect();
                tracing::warn!(
                    actors = ?paths,
                    suppressed,
                    "a deadlock: each of {} actors waits for its ask to the next, until one times out",
                    cycle.len()
                );
            }
            if findings.deadlocks.len() < MAX_DESCRIBED {
                findings.deadlocks.push(described.map(CheckedActor::report).collect());
            }
        }
    }
}

/// Returns for each actor the index of the actor whose answer it has long been waiting for.
fn awaited_actors(actors: &[CheckedActor]) -> Vec<Option<usize>> {
    let mut by_path = HashMap::new();
    for (index, checked) in actors.iter().enumerate() {
        if checked.busy_for(DEADLOCK_AFTER).is_some() {
            by_path.insert(checked.actor.path(), index);
        }
    }
    let awaited_by = |checked: &CheckedActor| {
        let target = checked.busy_for(DEADLOCK_AFTER)?.awaited.as_ref()?.target.handle();
        let index = *by_path.get(target.path())?;
        // An actor on another node may have the same path.
        let actor = &*actors[index].actor;
        (target.id() == actor.id() || target.names_entity(actor)).then_some(index)
    };
    actors.iter().map(awaited_by).collect()
}
