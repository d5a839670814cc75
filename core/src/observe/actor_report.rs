//! Reports of single actors, for operators.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Activity, AwaitedAsk, CurrentActivity};
use crate::actor_registry::Children;
use crate::reference::{ActorHandle, LocalActor};

/// The state of one actor at one moment.
#[derive(Clone, Debug)]
pub struct ActorReport {
    /// The actor's path.
    pub path: String,
    /// The actor's kind or type. Without metrics, it is the type of its messages.
    pub kind: String,
    /// How many messages are queued or being handled.
    pub depth: usize,
    /// How many messages the actor has taken from its mailbox.
    pub handled: u64,
    /// The user code that the actor is in, if it has been seen there.
    pub activity: Option<Activity>,
    /// How long that code has run.
    pub busy: Duration,
    /// The target of an ask that the code waits for.
    pub waits_for: Option<String>,
}

impl ActorReport {
    pub(super) fn new(actor: &dyn LocalActor, current: Option<&CurrentActivity>) -> Self {
        Self {
            path: actor.path().to_string(),
            kind: actor.kind().to_owned(),
            depth: actor.depth(),
            handled: <dyn ActorHandle>::handled(actor),
            activity: current.map(|current| current.activity),
            busy: current.map(CurrentActivity::elapsed).unwrap_or_default(),
            waits_for: current.and_then(|it| it.awaited.as_ref()).map(AwaitedAsk::target_name),
        }
    }
}

/// The actors of a system that have been in one activity the longest, and that have the most
/// messages. Each list is in descending order.
#[derive(Debug, Default)]
pub struct TopActors {
    /// The actors by their time in the present activity.
    pub busiest: Vec<ActorReport>,
    /// The actors by their depth.
    pub deepest: Vec<ActorReport>,
}

/// Keeps the reports with the highest ranks.
struct Ranking<Rank> {
    limit: usize,
    /// The second part of a key makes it unique, and prefers the actor that was visited first.
    reports: BTreeMap<(Rank, usize), ActorReport>,
    offers_left: usize,
}

impl<Rank: Ord> Ranking<Rank> {
    fn new(limit: usize) -> Self {
        Self { limit, reports: BTreeMap::new(), offers_left: usize::MAX }
    }

    fn offer(&mut self, rank: Rank, report: impl FnOnce() -> ActorReport) {
        self.offers_left -= 1;
        let key = (rank, self.offers_left);
        let is_higher = self.reports.first_key_value().is_some_and(|(lowest, _)| key > *lowest);
        if self.reports.len() < self.limit || is_higher {
            self.reports.insert(key, report());
        }
        if self.reports.len() > self.limit {
            self.reports.pop_first();
        }
    }

    fn finish(self) -> Vec<ActorReport> {
        self.reports.into_values().rev().collect()
    }
}

impl TopActors {
    /// Visits every actor below `root`. Airside's own actors count only while they have work.
    pub(crate) fn of(root: &Children, limit: usize) -> Self {
        let mut busiest = Ranking::new(limit);
        let mut deepest = Ranking::new(limit);
        root.visit(&mut |entry| {
            let actor = entry.local_actor();
            let current = actor.current_activity();
            let depth = actor.depth();
            if actor.is_internal() && depth == 0 {
                return;
            }
            let busy = current.as_ref().map(CurrentActivity::elapsed);
            let handled = <dyn ActorHandle>::handled(actor);
            busiest.offer((busy, depth, handled), || ActorReport::new(actor, current.as_ref()));
            deepest.offer((depth, busy, handled), || ActorReport::new(actor, current.as_ref()));
        });
        Self { busiest: busiest.finish(), deepest: deepest.finish() }
    }
}
