//! This node's presences and registrations, and how far each connection has announced them.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use tokio::sync::Notify;

use super::directory::Entry;
use super::pubsub::{ConnectionId, PubSub};

/// This node's entries, by serial number.
#[derive(Default)]
pub(super) struct OwnEntries {
    entries: BTreeMap<u64, Arc<Entry>>,
    next_serial: u64,
    cursors: BTreeMap<ConnectionId, AnnouncementCursor>,
}

/// What one connection has yet to announce. It never holds more removals than the peer has entries.
struct AnnouncementCursor {
    /// The entries from this serial number on have not been announced.
    next: u64,
    removals: VecDeque<Removal>,
    /// The snapshot consists of the entries below this serial number, and is not yet complete.
    snapshot_end: Option<u64>,
    wake: Arc<Notify>,
}

struct Removal {
    serial: u64,
    /// The entries below this serial number were added before the removal, and are announced before
    /// it. So someone who joins again and then drops the old presence is never absent.
    after: u64,
}

pub(super) enum EntryAnnouncement {
    Added(Arc<Entry>),
    Removed(u64),
    SnapshotEnd,
}

impl OwnEntries {
    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn next_serial(&self) -> u64 {
        self.next_serial
    }

    /// Adds an entry whose serial number is [`Self::next_serial`].
    pub(super) fn add(&mut self, entry: Arc<Entry>) {
        debug_assert_eq!(entry.id.serial, self.next_serial);
        self.entries.insert(self.next_serial, entry);
        self.next_serial += 1;
        for cursor in self.cursors.values() {
            cursor.wake.notify_one();
        }
    }

    pub(super) fn remove(&mut self, serial: u64) -> Option<Arc<Entry>> {
        for cursor in self.cursors.values_mut().filter(|cursor| serial < cursor.next) {
            cursor.removals.push_back(Removal { serial, after: self.next_serial });
            cursor.wake.notify_one();
        }
        self.entries.remove(&serial)
    }

    /// Starts to announce on a new connection. `wake` is notified of each change.
    pub(super) fn open(&mut self, id: ConnectionId, wake: Arc<Notify>) {
        let snapshot_end = Some(self.next_serial);
        self.cursors.insert(
            id,
            AnnouncementCursor { next: 0, removals: VecDeque::new(), snapshot_end, wake },
        );
    }

    pub(super) fn close(&mut self, id: ConnectionId) {
        self.cursors.remove(&id);
    }

    /// Takes the next thing to announce on the connection `id`.
    pub(super) fn poll_announcement(&mut self, id: ConnectionId) -> Option<EntryAnnouncement> {
        let cursor = self.cursors.get_mut(&id)?;
        let next_entry = self.entries.range(cursor.next..).next().map(|(_, entry)| entry);
        // Every entry below this serial number has been announced, or was removed before its turn.
        let announced_below = next_entry.map_or(u64::MAX, |entry| entry.id.serial);
        if let Some(removal) = cursor.removals.pop_front_if(|it| it.after <= announced_below) {
            if cursor.removals.is_empty() {
                cursor.removals.shrink_to_fit();
            }
            return Some(EntryAnnouncement::Removed(removal.serial));
        }
        if cursor.snapshot_end.take_if(|end| *end <= announced_below).is_some() {
            return Some(EntryAnnouncement::SnapshotEnd);
        }
        let entry = next_entry?;
        cursor.next = entry.id.serial + 1;
        Some(EntryAnnouncement::Added(entry.clone()))
    }
}

/// One of this node's entries. Dropping it removes the entry.
pub(super) struct OwnEntry {
    pub(super) pubsub: Arc<PubSub>,
    pub(super) serial: u64,
}

impl Drop for OwnEntry {
    fn drop(&mut self) {
        let wakeups = self.pubsub.directory.lock().remove_own(self.serial);
        drop(wakeups);
    }
}
