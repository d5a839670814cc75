//! The delivery queue, with scans and commits in the orders that a store can produce.

use std::time::Duration;

use tokio::time::Instant;

use super::change::{Change, NewReminder, StateChange};
use super::delivery_queue::{ChangedRows, DeliveryQueue, ScanRequest, ScanResult};
use super::entity_queue::ENTITY_BYTES;
use super::stored_item::StoredItem;
use crate::store::{
    EntityId, Message, MessageKey, Millis, Reminder, ShardId, ShardPage, StoredValue,
};

fn shard() -> ShardId {
    ShardId { entity_type: "t".into(), number: 0 }
}

fn value(size: usize) -> StoredValue {
    StoredValue { version: 1, bytes: vec![0; size] }
}

fn message(entity: &str, sequence: u64) -> Message {
    let key = MessageKey { sequence, sender: shard() };
    Message { shard: shard(), entity: entity.into(), key, sent_at: 0, value: value(1) }
}

fn reminder(name: &str, sequence: u64) -> Reminder {
    Reminder {
        shard: shard(),
        entity: "a".into(),
        name: name.into(),
        due: 1,
        period: None,
        sequence,
        value: value(1),
    }
}

/// A queue, with the clocks and the usual steps of its driver.
struct Driver {
    queue: DeliveryQueue,
    now: Instant,
    store_time: Millis,
}

impl Driver {
    fn new() -> Self {
        Self { queue: DeliveryQueue::new(), now: Instant::now(), store_time: 10 }
    }

    fn begin_scan(&mut self) -> Option<ScanRequest> {
        self.queue.begin_scan(self.now, self.store_time)
    }

    fn end_scan(&mut self, messages: Vec<Message>, reminders: Vec<Reminder>) -> Vec<EntityId> {
        self.queue.end_scan(ScanResult {
            messages: Some(ShardPage { rows: messages, is_complete: true }),
            reminders: Some(ShardPage { rows: reminders, is_complete: true }),
            next_due: None,
        })
    }

    fn scan(&mut self, messages: Vec<Message>, reminders: Vec<Reminder>) -> Vec<EntityId> {
        self.queue.handle_nudge();
        self.begin_scan().unwrap();
        self.end_scan(messages, reminders)
    }

    /// Handles the next item of the entity `a`. Returns its sequence, and what awaits the commit.
    fn handle(&mut self, handler: impl FnOnce(&mut Change)) -> (u64, ChangedRows) {
        let entity = "a".into();
        let (item, _) = self.queue.take(&entity).unwrap();
        let mut change = Change::new(entity.clone(), 0);
        match &item {
            StoredItem::Message(message) => change.handled = Some(message.key.clone()),
            StoredItem::Reminder(reminder) => {
                drop(change.reminders.insert(reminder.name.clone(), None))
            }
        }
        handler(&mut change);
        let changed = self.queue.handle_change(&change).unwrap();
        self.queue.finish(&entity);
        (item.key().sequence, changed)
    }
}

#[test]
fn a_message_is_delivered_once_although_every_scan_returns_it_until_its_deletion_is_visible() {
    let mut driver = Driver::new();
    let rows = || vec![message("a", 1)];
    assert_eq!(driver.scan(rows(), vec![]), ["a".into()]);
    assert_eq!(driver.scan(rows(), vec![]), [], "it is queued");
    let (_, changed) = driver.handle(|_| {});
    assert_eq!(driver.scan(rows(), vec![]), [], "it is handled, but not committed");
    driver.queue.handle_nudge();
    driver.begin_scan().unwrap();
    driver.queue.handle_commit(changed);
    assert_eq!(driver.end_scan(rows(), vec![]), [], "the scan began before the commit");
    assert!(driver.queue.is_empty() && driver.begin_scan().is_none());
}

#[test]
fn a_reminder_that_a_handler_cancels_replaces_or_deletes_does_not_fire_even_if_it_is_queued_or_being_read()
 {
    let handlers: [fn(&mut Change); 3] =
        [
            |change| drop(change.reminders.insert("r".into(), None)),
            |change| {
                drop(change.reminders.insert(
                    "r".into(),
                    Some(NewReminder { due: 99, period: None, value: value(1) }),
                ))
            },
            |change| change.state = StateChange::Deleted,
        ];
    for handler in handlers {
        for is_queued in [false, true] {
            let mut driver = Driver::new();
            driver.scan(vec![message("a", 1)], Vec::from_iter(is_queued.then(|| reminder("r", 2))));
            driver.queue.handle_nudge();
            driver.begin_scan().unwrap();
            let (_, changed) = driver.handle(handler);
            driver.queue.handle_commit(changed);
            assert_eq!(driver.end_scan(vec![], vec![reminder("r", 2)]), []);
            assert!(driver.queue.is_empty());
        }
    }
}

#[test]
fn a_new_reminder_is_read_when_it_is_committed_and_due() {
    let mut driver = Driver::new();
    driver.scan(vec![], vec![reminder("r", 1)]);
    let again = NewReminder { due: 20, period: None, value: value(1) };
    let (_, changed) =
        driver.handle(|change| drop(change.reminders.insert("r".into(), Some(again))));
    assert_eq!(driver.queue.next_deadline(), (None, None));
    driver.queue.handle_commit(changed);
    assert_eq!((driver.queue.next_deadline(), driver.begin_scan()), ((None, Some(20)), None));
    driver.store_time = 20;
    assert!(
        driver
            .begin_scan()
            .is_some_and(|request| request.reminders.is_some() && request.messages.is_none())
    );
    assert_eq!(driver.end_scan(vec![], vec![reminder("r", 2)]), ["a".into()]);
}

#[test]
fn a_full_queue_takes_no_later_message_and_is_read_again_when_it_has_drained() {
    let mut driver = Driver::new();
    let large = Message { value: value(ENTITY_BYTES), ..message("a", 1) };
    let woken = driver.scan(vec![large, message("a", 2), message("b", 3)], vec![]);
    assert_eq!(woken, ["a".into(), "b".into()]);
    let (sequence, changed) = driver.handle(|_| {});
    assert_eq!((sequence, driver.begin_scan()), (1, None));
    driver.queue.handle_commit(changed);
    assert_eq!(driver.begin_scan().unwrap().messages, Some("".into()));
}

#[test]
fn a_pass_goes_on_after_the_last_entity_of_a_full_page_and_repeats_a_page_that_failed() {
    let mut driver = Driver::new();
    driver.begin_scan().unwrap();
    let messages = Some(ShardPage { rows: vec![message("a", 1)], is_complete: false });
    let reminders = Some(ShardPage { rows: vec![reminder("r", 2)], is_complete: false });
    driver.queue.end_scan(ScanResult { messages, reminders, next_due: None });
    let request = driver.begin_scan().unwrap();
    assert_eq!(
        (request.messages.as_deref(), &*request.reminders.as_ref().unwrap().name),
        (Some("a\0"), "r\0")
    );
    driver.queue.end_scan(ScanResult::default());
    assert_eq!(driver.begin_scan(), Some(request));
}

#[test]
fn a_failing_message_pauses_only_its_entity_for_a_time_that_doubles() {
    let mut driver = Driver::new();
    let entity = "a".into();
    let rows = || vec![message("a", 1), message("a", 2)];
    driver.scan(rows(), vec![]);
    for (earlier, backoff) in [(None, 100), (Some(1), 200), (Some(2), 400), (Some(3), 100)] {
        let (item, failures) = driver.queue.take(&entity).unwrap();
        assert_eq!((item.key().sequence, failures.map(|failures| failures.count)), (1, earlier));
        driver.queue.fail(&entity, driver.now, "why".into(), 4);
        let other = format!("b{earlier:?}");
        assert_eq!(
            driver.scan([rows(), vec![message(&other, 3)]].concat(), vec![]),
            [other.into()]
        );
        driver.now += Duration::from_millis(backoff);
        assert_eq!(driver.queue.next_deadline().0, Some(driver.now));
        driver.begin_scan().unwrap();
        assert_eq!(driver.end_scan(rows(), vec![]), std::slice::from_ref(&entity));
    }
    assert_eq!((driver.handle(|_| {}).0, driver.handle(|_| {}).0), (1, 2));
}

#[test]
fn a_reminder_that_is_set_again_fires_even_if_it_is_read_before_its_handlers_token_is_returned() {
    let mut driver = Driver::new();
    let entity = EntityId::from("a");
    driver.scan(vec![], vec![reminder("r", 1)]);
    driver.queue.take(&entity).unwrap();
    let mut change = Change::new(entity.clone(), 0);
    change
        .reminders
        .insert("r".into(), Some(NewReminder { due: 5, period: None, value: value(1) }));
    let changed = driver.queue.handle_change(&change).unwrap();
    driver.queue.handle_commit(changed);
    assert_eq!(driver.begin_scan().unwrap().reminders.unwrap().due, 5);
    assert_eq!(driver.end_scan(vec![], vec![reminder("r", 2)]), []);
    assert!(driver.queue.finish(&entity));
    assert_eq!(driver.handle(|_| {}).0, 2);
}

#[test]
fn a_backlog_of_messages_does_not_keep_a_reminder_out_of_the_queue() {
    let mut driver = Driver::new();
    let large = Message { value: value(ENTITY_BYTES), ..message("a", 1) };
    driver.scan(vec![large, message("a", 2)], vec![reminder("r", 3)]);
    assert_eq!((driver.handle(|_| {}).0, driver.handle(|_| {}).0), (1, 3));
}

#[test]
fn a_stuck_entity_gives_up_its_room_and_gets_its_messages_in_order_when_it_goes_on() {
    let mut driver = Driver::new();
    let rows = |first| Vec::from_iter((first..=3).map(|sequence| message("a", sequence)));
    driver.scan(rows(1), vec![]);
    let all = driver.queue.bytes();
    driver.queue.make_room();
    assert_eq!(driver.queue.bytes(), all);
    driver.queue.make_room();
    driver.scan(rows(1), vec![]);
    assert_eq!(driver.queue.bytes(), all / 3);

    let (sequence, changed) = driver.handle(|_| {});
    driver.queue.handle_commit(changed);
    driver.begin_scan().unwrap();
    assert_eq!(driver.end_scan(rows(2), vec![]), ["a".into()]);
    assert_eq!([sequence, driver.handle(|_| {}).0, driver.handle(|_| {}).0], [1, 2, 3]);
}
