//! Table tests of the sender's state machine.

use std::time::Duration;

use airside_remote::NodeId;
use tokio::time::Instant;

use super::sender::OwnerStatus::{Absent, Ready, Recalled, Silent};
use super::sender::SenderAction::*;
use super::sender::SenderEvent::*;
use super::sender::*;

const OWNER_TIMEOUT: u64 = 30_000;
const SILENCE: u64 = 5_000;

/// The time of an event, the event, the actions that follow, and the next deadline. Times are in
/// milliseconds.
type Row = (u64, SenderEvent, Vec<SenderAction>, Option<u64>);

/// The instant from which the times of a table count.
#[derive(Clone, Copy)]
struct Clock(Instant);

impl Clock {
    fn at(self, millis: u64) -> Instant {
        self.0 + Duration::from_millis(millis)
    }

    fn buffer(self, oldest: u64, first_ask_expiry: Option<u64>) -> SenderEvent {
        let first_ask_expiry = first_ask_expiry.map(|millis| self.at(millis));
        BufferChanged(BufferTimes { oldest: Some(self.at(oldest)), first_ask_expiry })
    }

    /// Runs `rows` on a new machine.
    #[track_caller]
    fn check(self, rows: impl IntoIterator<Item = Row>) {
        let limits = SenderLimits {
            owner_timeout: Duration::from_millis(OWNER_TIMEOUT),
            silence: Duration::from_millis(SILENCE),
        };
        let mut sender = Sender::new(self.0, "type", 0, limits);
        assert_eq!(sender.next_deadline(), None);
        for (time, event, actions, deadline) in rows {
            let row = format!("{event:?} at {time}");
            assert_eq!(sender.handle(self.at(time), event), actions, "{row}");
            assert_eq!(sender.next_deadline(), deadline.map(|millis| self.at(millis)), "{row}");
        }
    }
}

fn owner(fence: u64) -> ShardOwner {
    ShardOwner { node: NodeId { address: "a:1".parse().unwrap(), incarnation: fence }, fence }
}

fn grant(fence: u64, status: OwnerStatus) -> SenderEvent {
    GrantChanged(Some(Grant { owner: owner(fence), status }))
}

fn emptied() -> SenderEvent {
    BufferChanged(BufferTimes::default())
}

fn opening() -> Vec<Row> {
    vec![(0, grant(1, Ready), vec![OpenIngress(owner(1))], Some(2_000))]
}

fn sending() -> Vec<Row> {
    [opening(), vec![(0, IngressOpened, vec![StartSending(owner(1))], None)]].concat()
}

fn closing() -> Vec<Row> {
    [sending(), vec![(0, grant(1, Recalled), vec![CloseIngress], None)]].concat()
}

#[test]
fn the_next_ingress_is_opened_only_when_the_last_one_has_terminated_or_its_grant_has_ended() {
    let endings: [Vec<Row>; 3] = [
        vec![
            (1, IngressTerminated, vec![DropIngress(owner(1))], None),
            (2, grant(2, Ready), vec![OpenIngress(owner(2))], Some(2_002)),
        ],
        vec![(1, grant(2, Ready), vec![DropIngress(owner(1)), OpenIngress(owner(2))], Some(2_001))],
        vec![
            (1, grant(1, Ready), vec![], None),
            (2, GrantChanged(None), vec![DropIngress(owner(1))], None),
        ],
    ];
    for ending in endings {
        Clock(Instant::now()).check([closing(), ending].concat());
    }
}

#[test]
fn whatever_ends_the_sending_closes_the_ingress() {
    let endings: [Row; 6] = [
        (1, grant(1, Absent), vec![CloseIngress], None),
        (1, grant(1, Silent), vec![CloseIngress], Some(1 + SILENCE)),
        (1, IngressRefused, vec![CloseIngress], None),
        (1, Flushed, vec![CloseIngress], None),
        (1, GrantChanged(None), vec![CloseIngress, DropIngress(owner(1))], None),
        (1, IngressTerminated, vec![CloseIngress, DropIngress(owner(1))], Some(6)),
    ];
    for ending in endings {
        Clock(Instant::now()).check([sending(), vec![ending]].concat());
    }
}

#[test]
fn an_ingress_that_is_opened_after_a_recall_is_closed_at_once() {
    let rows = vec![
        (1, grant(1, Recalled), vec![], Some(2_000)),
        (2, IngressOpened, vec![StartSending(owner(1)), CloseIngress], None),
    ];
    Clock(Instant::now()).check([opening(), rows].concat());
}

#[test]
fn an_ask_expires_in_every_state() {
    let silent = [sending(), vec![(0, grant(1, Silent), vec![CloseIngress], Some(SILENCE))]];
    let states = [
        (vec![], None),
        (opening(), Some(2_000)),
        (sending(), None),
        (closing(), None),
        (silent.concat(), Some(SILENCE)),
    ];
    for (state, own_deadline) in states {
        let clock = Clock(Instant::now());
        let rows = vec![
            (10, clock.buffer(10, Some(900)), vec![], Some(900)),
            (899, Deadline, vec![], Some(900)),
            (900, Deadline, vec![Expire { buffered_by: None }], Some(905)),
            (900, emptied(), vec![], own_deadline),
        ];
        clock.check([state, rows].concat());
    }
}

#[test]
fn a_tell_expires_after_the_owner_timeout_but_not_while_it_waits_for_room() {
    let clock = Clock(Instant::now());
    let expire = |by| vec![Expire { buffered_by: Some(clock.at(by)) }];
    for state in [vec![], closing()] {
        let rows = vec![
            (10, clock.buffer(10, None), vec![], Some(30_010)),
            (30_010, Deadline, expire(10), Some(30_015)),
        ];
        clock.check([state, rows].concat());
    }
    let rows = vec![
        (10, clock.buffer(10, None), vec![], None),
        (60_000, grant(1, Recalled), vec![CloseIngress], Some(90_000)),
        (90_000, Deadline, expire(60_000), Some(90_005)),
    ];
    clock.check([sending(), rows].concat());
}

#[test]
fn the_link_is_blamed_once_and_only_if_a_silent_owner_keeps_its_grant() {
    let silent = vec![(0, grant(1, Silent), vec![], Some(SILENCE))];
    let endings: [Row; 3] = [
        (SILENCE, Deadline, vec![WarnOfLink(owner(1).node)], None),
        (1, GrantChanged(None), vec![], None),
        (1, grant(1, Ready), vec![OpenIngress(owner(1))], Some(2_001)),
    ];
    for ending in endings {
        Clock(Instant::now()).check([silent.clone(), vec![ending]].concat());
    }
}

#[test]
fn an_owner_that_refuses_is_asked_ever_more_slowly_and_then_only_for_a_message() {
    let clock = Clock(Instant::now());
    let open_ingress = || vec![OpenIngress(owner(1))];
    let rows = vec![
        (2_000, Deadline, vec![CancelOpen], Some(2_005)),
        (2_005, Deadline, open_ingress(), Some(4_005)),
        (2_005, OpenFailed, vec![], Some(2_020)),
        (2_020, Deadline, open_ingress(), Some(4_020)),
        (2_020, OpenFailed, vec![], Some(2_055)),
        (2_055, Deadline, open_ingress(), Some(4_055)),
        (2_055, OpenFailed, vec![], Some(2_130)),
        (2_130, Deadline, open_ingress(), Some(4_130)),
        (2_130, OpenFailed, vec![], None),
        (9_000, clock.buffer(9_000, None), vec![], Some(2_285)),
        (9_000, Deadline, open_ingress(), Some(11_000)),
        (9_000, OpenFailed, vec![], Some(9_155)),
        (9_001, grant(2, Ready), vec![OpenIngress(owner(2))], Some(11_001)),
    ];
    clock.check([opening(), rows].concat());
}

#[test]
fn a_flushed_sender_finishes_behind_its_ingress_unless_another_message_comes() {
    let clock = Clock(Instant::now());
    clock.check([(0, Flushed, vec![Finish], None), (1, grant(1, Ready), vec![], None)]);
    let flushed = [sending(), vec![(1, Flushed, vec![CloseIngress], None)]].concat();
    let finishes = vec![(2, IngressTerminated, vec![DropIngress(owner(1)), Finish], None)];
    let continues = vec![
        (2, clock.buffer(2, None), vec![], Some(30_002)),
        (3, IngressTerminated, vec![DropIngress(owner(1)), OpenIngress(owner(1))], Some(2_003)),
    ];
    for ending in [finishes, continues] {
        clock.check([flushed.clone(), ending].concat());
    }
}
