//! Table tests of the owner's state machine.

use std::time::Duration;

use tokio::time::Instant;

use super::hand_off_log::HandOffLog;
use super::owner::HandOffCause::*;
use super::owner::OwnerAction::*;
use super::owner::OwnerEvent::*;
use super::owner::*;

/// The time of an event, the event, the action that follows, and the next deadline. Times are in
/// seconds.
type Row = (u64, OwnerEvent, Option<OwnerAction>, Option<u64>);

const STARTED: Row = (0, StartHookEnded, None, None);
const RECALLED: Row = (10, HandOff(Recalled), Some(AwaitSenders), Some(14));

/// The instant from which the times of a table count.
#[derive(Clone, Copy)]
struct Clock(Instant);

impl Clock {
    fn at(self, secs: u64) -> Instant {
        self.0 + Duration::from_secs(secs)
    }

    fn stop_entities(self, deadline: u64) -> Option<OwnerAction> {
        Some(StopEntities { deadline: self.at(deadline) })
    }

    /// Runs `rows` on a new machine that sweeps every 30 s, and has 8 s for a hand-off.
    #[track_caller]
    fn check(self, is_singleton: bool, rows: &[Row]) {
        let settings = OwnerSettings {
            hand_off_timeout: Duration::from_secs(8),
            sweep_period: Duration::from_secs(30),
            is_singleton,
        };
        let (mut owner, first_action) = Owner::start(settings, HandOffLog::new("type", 0, 1));
        assert_eq!((first_action, owner.is_running()), (RunStartHook, false));
        for &(time, event, action, deadline) in rows {
            assert_eq!(owner.handle(self.at(time), event), action, "{event:?} at {time}");
            let deadline = deadline.map(|secs| self.at(secs));
            assert_eq!(owner.next_deadline(), deadline, "{event:?} at {time}");
        }
    }
}

#[test]
fn a_shard_is_swept_only_while_it_has_entities() {
    let rows = [
        STARTED,
        (5, FirstEntityStarted, None, Some(35)),
        (34, Deadline, None, Some(35)),
        (35, Deadline, Some(Sweep), Some(35)),
        (35, Swept { has_entities: true }, None, Some(65)),
        (65, Deadline, Some(Sweep), Some(65)),
        (65, Swept { has_entities: false }, None, None),
    ];
    Clock(Instant::now()).check(false, &rows);
}

#[test]
fn a_singleton_is_started_after_the_start_hook_and_whenever_a_sweep_misses_it() {
    let rows = [
        (1, StartHookEnded, Some(StartSingleton), Some(31)),
        (31, Deadline, Some(Sweep), Some(31)),
        (31, Swept { has_entities: true }, None, Some(61)),
        (61, Deadline, Some(Sweep), Some(61)),
        (61, Swept { has_entities: false }, Some(StartSingleton), Some(91)),
    ];
    Clock(Instant::now()).check(true, &rows);
}

#[test]
fn a_hand_off_waits_for_the_senders_then_the_entities_and_then_the_stop_hook() {
    let clock = Clock(Instant::now());
    for cause in [Recalled, GrantEnded, OfferWithdrawn] {
        let rows = [
            STARTED,
            (10, HandOff(cause), Some(AwaitSenders), Some(14)),
            (10, FirstEntityStarted, None, Some(14)),
            (11, SendersClosed, clock.stop_entities(18), Some(18)),
            (11, HandOff(RegionStopped), None, Some(18)),
            (12, EntitiesTerminated, Some(RunStopHook), Some(18)),
            (13, StopHookEnded, Some(Release), None),
        ];
        clock.check(false, &rows);
    }
}

#[test]
fn every_step_of_a_hand_off_has_a_limit_except_the_wait_for_aborted_entities() {
    let clock = Clock(Instant::now());
    let rows = [
        STARTED,
        RECALLED,
        (14, Deadline, clock.stop_entities(18), Some(18)),
        (18, Deadline, Some(AbortEntities), None),
        (99, Deadline, None, None),
        (100, EntitiesTerminated, Some(RunStopHook), Some(101)),
        (101, Deadline, Some(Release), None),
    ];
    clock.check(false, &rows);
}

#[test]
fn the_senders_are_not_awaited_if_no_entity_may_run() {
    let clock = Clock(Instant::now());
    for cause in [LeaseEnded, RegionStopped] {
        clock.check(false, &[STARTED, (10, HandOff(cause), clock.stop_entities(18), Some(18))]);
    }
}

#[test]
fn a_shard_that_is_lost_during_its_start_hook_runs_only_its_stop_hook() {
    let rows = [
        (10, HandOff(Recalled), Some(RunStopHook), Some(18)),
        (11, StartHookEnded, None, Some(18)),
        (12, StopHookEnded, Some(Release), None),
    ];
    Clock(Instant::now()).check(true, &rows);
}
