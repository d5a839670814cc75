//! The state machine of one node as the owner of one shard, from the grant to the release. It does
//! no I/O and reads no clock.
//!
//! ```text
//! Starting ─▶ Running ─▶ AwaitingSenders ─▶ StoppingEntities ─▶ RunningStopHook ─▶ Released
//!                                                  └─▶ AbortingEntities ─┘
//! ```
//!
//! Messages do not pass through the machine. They go from an ingress to the shard's `EntityTable`.

use std::time::Duration;

use tokio::time::Instant;

use super::hand_off_log::HandOffLog;

/// The stop hook gets this long, even if the entities have used up the hand-off timeout.
const MIN_STOP_HOOK_TIME: Duration = Duration::from_secs(1);
/// A longer limit is cut to this, so that adding it to an `Instant` cannot overflow.
const LONGEST_LIMIT: Duration = Duration::from_secs(30 * 365 * 24 * 3600);

/// Why a node may no longer run a shard.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum HandOffCause {
    Recalled,
    GrantEnded,
    OfferWithdrawn,
    LeaseEnded,
    RegionStopped,
}

impl HandOffCause {
    fn describe(self) -> &'static str {
        match self {
            Self::Recalled => "the leader has recalled the shard",
            Self::GrantEnded => "the quorum has taken the grant back",
            Self::OfferWithdrawn => "this node has stopped hosting the entity type",
            Self::LeaseEnded => "its lease has ended",
            Self::RegionStopped => "its shard region has stopped",
        }
    }

    /// Returns whether the entities may still handle the senders' last messages.
    fn entities_can_run(self) -> bool {
        !matches!(self, Self::LeaseEnded | Self::RegionStopped)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum OwnerEvent {
    StartHookEnded,
    /// The shard had no entity, and now has one.
    FirstEntityStarted,
    Swept {
        has_entities: bool,
    },
    HandOff(HandOffCause),
    /// Every sender has closed its ingress, or is silent.
    SendersClosed,
    EntitiesTerminated,
    StopHookEnded,
    /// The time that `next_deadline` returned has come.
    Deadline,
}

/// An action that reports an event cancels the previous such action, if that is still running.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum OwnerAction {
    /// Reports `StartHookEnded`.
    RunStartHook,
    StartSingleton,
    /// Passivate the idle entities, and forget the terminated ones. Reports `Swept`.
    Sweep,
    /// Reports `SendersClosed`.
    AwaitSenders,
    /// Close the ingresses, and stop the entities gracefully. Reports `EntitiesTerminated`.
    StopEntities {
        deadline: Instant,
    },
    /// Reports `EntitiesTerminated`.
    AbortEntities,
    /// Reports `StopHookEnded`.
    RunStopHook,
    /// Give up the claim on the shard.
    Release,
}

/// In each state of a hand-off, `deadline` is the end of the hand-off timeout.
#[derive(Clone, Copy, Debug, PartialEq)]
enum State {
    Starting,
    /// A shard without entities has no sweep, so that an idle node does no work for it.
    Running {
        next_sweep: Option<Instant>,
    },
    AwaitingSenders {
        until: Instant,
        deadline: Instant,
    },
    StoppingEntities {
        deadline: Instant,
    },
    /// This state has no limit, because the shard must not move while an entity may still run.
    AbortingEntities,
    RunningStopHook {
        until: Instant,
    },
    Released,
}

/// The settings of an owner.
#[derive(Clone, Copy)]
pub(super) struct OwnerSettings {
    pub(super) hand_off_timeout: Duration,
    pub(super) sweep_period: Duration,
    pub(super) is_singleton: bool,
}

/// Decides when a shard takes messages, and takes it through the steps of its hand-off.
pub(super) struct Owner {
    settings: OwnerSettings,
    state: State,
    log: HandOffLog,
}

fn after(now: Instant, limit: Duration) -> Instant {
    now + limit.min(LONGEST_LIMIT)
}

impl Owner {
    /// Returns the machine of a shard that has just been granted, and its first action.
    pub(super) fn start(settings: OwnerSettings, log: HandOffLog) -> (Self, OwnerAction) {
        log.step("the owner has been granted the shard, and starts it");
        (Self { settings, state: State::Starting, log }, OwnerAction::RunStartHook)
    }

    pub(super) fn is_starting(&self) -> bool {
        self.state == State::Starting
    }

    /// Returns whether a sender may open an ingress.
    pub(super) fn is_running(&self) -> bool {
        matches!(self.state, State::Running { .. })
    }

    /// Returns whether the machine waits for `FirstEntityStarted`.
    pub(super) fn is_idle(&self) -> bool {
        self.state == State::Running { next_sweep: None }
    }

    /// Returns when the machine next needs a `Deadline` event.
    pub(super) fn next_deadline(&self) -> Option<Instant> {
        match self.state {
            State::Running { next_sweep } => next_sweep,
            State::AwaitingSenders { until, .. } | State::RunningStopHook { until } => Some(until),
            State::StoppingEntities { deadline } => Some(deadline),
            State::Starting | State::AbortingEntities | State::Released => None,
        }
    }

    pub(super) fn handle(&mut self, now: Instant, event: OwnerEvent) -> Option<OwnerAction> {
        if event == OwnerEvent::Deadline && self.next_deadline().is_none_or(|due| due > now) {
            return None;
        }
        match (self.state, event) {
            (State::Starting, OwnerEvent::StartHookEnded) => {
                self.log.step("the owner claims the shard");
                self.keep_running(now, false)
            }
            (State::Running { next_sweep: None }, OwnerEvent::FirstEntityStarted) => {
                self.keep_running(now, true)
            }
            (State::Running { .. }, OwnerEvent::Swept { has_entities }) => {
                self.keep_running(now, has_entities)
            }
            (State::Running { .. }, OwnerEvent::Deadline) => Some(OwnerAction::Sweep),
            (State::Starting | State::Running { .. }, OwnerEvent::HandOff(cause)) => {
                Some(self.begin_hand_off(now, cause))
            }
            (State::AwaitingSenders { deadline, .. }, OwnerEvent::SendersClosed) => {
                let step = "every sender has closed its ingress or does not answer";
                Some(self.stop_entities(step, deadline))
            }
            (State::AwaitingSenders { deadline, .. }, OwnerEvent::Deadline) => {
                let step = "the owner has timed out waiting for senders to close their ingresses";
                Some(self.stop_entities(step, deadline))
            }
            (State::StoppingEntities { .. }, OwnerEvent::Deadline) => {
                self.log.step("the owner aborts the entities that did not stop in time");
                self.state = State::AbortingEntities;
                Some(OwnerAction::AbortEntities)
            }
            (State::StoppingEntities { deadline }, OwnerEvent::EntitiesTerminated) => {
                Some(self.run_stop_hook(now, deadline))
            }
            (State::AbortingEntities, OwnerEvent::EntitiesTerminated) => {
                Some(self.run_stop_hook(now, now))
            }
            (State::RunningStopHook { .. }, OwnerEvent::StopHookEnded) => Some(self.release()),
            (State::RunningStopHook { .. }, OwnerEvent::Deadline) => {
                self.log.step("the owner cancels the shard's stop hook, which did not end in time");
                Some(self.release())
            }
            _ => None,
        }
    }

    fn keep_running(&mut self, now: Instant, has_entities: bool) -> Option<OwnerAction> {
        let OwnerSettings { sweep_period, is_singleton, .. } = self.settings;
        let next_sweep = (has_entities || is_singleton).then(|| after(now, sweep_period));
        self.state = State::Running { next_sweep };
        (is_singleton && !has_entities).then_some(OwnerAction::StartSingleton)
    }

    /// The senders get at most half of the hand-off timeout, and the entities get the rest.
    fn begin_hand_off(&mut self, now: Instant, cause: HandOffCause) -> OwnerAction {
        self.log.step(format_args!("the owner begins the hand-off, because {}", cause.describe()));
        let limit = self.settings.hand_off_timeout;
        let deadline = after(now, limit);
        if self.is_starting() {
            self.run_stop_hook(now, deadline)
        } else if cause.entities_can_run() {
            self.state = State::AwaitingSenders { until: after(now, limit / 2), deadline };
            OwnerAction::AwaitSenders
        } else {
            let step = "the owner does not wait for the senders, because no entity may run";
            self.stop_entities(step, deadline)
        }
    }

    fn stop_entities(&mut self, step: &str, deadline: Instant) -> OwnerAction {
        self.log.step(step);
        self.state = State::StoppingEntities { deadline };
        OwnerAction::StopEntities { deadline }
    }

    fn run_stop_hook(&mut self, now: Instant, deadline: Instant) -> OwnerAction {
        self.log.step("the owner has stopped all entities of the shard");
        self.state = State::RunningStopHook { until: deadline.max(now + MIN_STOP_HOOK_TIME) };
        OwnerAction::RunStopHook
    }

    fn release(&mut self) -> OwnerAction {
        self.log.step("the owner gives up its claim on the shard");
        self.state = State::Released;
        OwnerAction::Release
    }
}
