//! What an actor is busy with, since when, and which asks it waits for.
//!
//! Reading the clock for every message would cost more than handling it. So an activity is recorded
//! only when it suspends, or when the [monitor](super::monitor) finds it running.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::reference::{ActorHandle, ActorRef, WeakAsk};

/// How many concurrent asks of one actor are remembered.
const MAX_ASKS: usize = 4;

/// The user code that an actor runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    /// The factory, or the `started` hook.
    Start,
    /// A handler.
    Handler,
    /// The `stopped` hook.
    Stop,
}

impl fmt::Display for Activity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Start => "factory or started hook",
            Self::Handler => "handler",
            Self::Stop => "stopped hook",
        })
    }
}

/// Distinguishes one run of an activity from the next.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct ActivityId {
    pub(crate) activity: Activity,
    /// How many messages the actor has taken from its mailbox.
    pub(crate) handled: u64,
}

/// The ref that an ask was sent to, without its message type.
pub(crate) trait AskTarget: Send + Sync {
    fn handle(&self) -> &dyn ActorHandle;
}

impl<M: Send + 'static> AskTarget for ActorRef<M> {
    fn handle(&self) -> &dyn ActorHandle {
        self.0.actor_handle()
    }
}

/// An ask that an actor has made. It may have ended.
#[derive(Clone)]
pub struct AwaitedAsk {
    pub(crate) token: usize,
    pub(crate) target: Arc<dyn AskTarget>,
}

impl AwaitedAsk {
    fn is_open(&self) -> bool {
        WeakAsk::Local(self.token).is_open()
    }

    /// Returns the target's node, if it has one, followed by its path.
    pub(crate) fn target_name(&self) -> String {
        let target = self.target.handle();
        format!("{}{}", target.node().unwrap_or_default(), target.path())
    }
}

/// What is known of an actor's present activity. Only an actor with work has this record.
#[derive(Default)]
pub(crate) struct ActivityRecord {
    /// Whether the actor is on the monitor's list.
    pub(crate) is_monitored: bool,
    /// The latest activity that was seen, and when it was first seen.
    seen: Option<(ActivityId, Instant)>,
    asks: [Option<AwaitedAsk>; MAX_ASKS],
}

impl ActivityRecord {
    /// Records that the actor is in the activity `id`, or in none.
    pub(crate) fn observe(&mut self, id: Option<ActivityId>) {
        if self.seen.map(|(seen, _)| seen) != id {
            self.seen = id.map(|id| (id, Instant::now()));
        }
    }

    /// Adds `ask`, and returns the ask that it replaces or that there is no room for.
    pub(crate) fn add_ask(&mut self, ask: AwaitedAsk) -> Option<AwaitedAsk> {
        match self.asks.iter_mut().find(|slot| !slot.as_ref().is_some_and(AwaitedAsk::is_open)) {
            Some(slot) => slot.replace(ask),
            None => Some(ask),
        }
    }

    /// Returns what is known of the activity `id`, if it has been seen.
    pub(crate) fn describe(&self, id: ActivityId) -> Option<CurrentActivity> {
        let (_, since) = self.seen.filter(|(seen, _)| *seen == id)?;
        let awaited = self.asks.iter().flatten().find(|ask| ask.is_open()).cloned();
        Some(CurrentActivity { activity: id.activity, since, awaited })
    }
}

/// An activity that has not ended.
#[derive(Clone)]
pub struct CurrentActivity {
    pub(crate) activity: Activity,
    pub(crate) since: Instant,
    pub(crate) awaited: Option<AwaitedAsk>,
}

impl CurrentActivity {
    pub(crate) fn elapsed(&self) -> Duration {
        self.since.elapsed()
    }
}
