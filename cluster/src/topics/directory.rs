//! This node's copy of the presences and registrations of all nodes.
//!
//! Only the node that added an entry changes it, so copies never conflict.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use airside_remote::NodeId;
use serde::{Deserialize, Serialize};

use super::buffer::{Buffer, BufferBudget, Reader, Wakeups};
use super::encoded::EncodedValue;
use super::error::TopicError;
use super::gap::Gap;
use super::own_entries::OwnEntries;
use super::peers::DirectoryAction;
use super::settings::TopicSettings;

/// How many entries one call changes. The network thread must not be held up by a large directory.
const PART_SIZE: usize = 1024;

/// The order of the variants is wire format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum EntryKind {
    Presence,
    Registration,
}

/// The name of a presence or of a service key.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct DirectoryKey {
    pub(super) kind: EntryKind,
    pub(super) name: Arc<str>,
}

/// Identifies an entry in the cluster.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct EntryId {
    pub(crate) node: Arc<NodeId>,
    pub(super) serial: u64,
}

/// Someone who is present, or an actor that is registered.
pub(super) struct Entry {
    pub(super) id: EntryId,
    pub(super) key: DirectoryKey,
    pub(super) name: Box<str>,
    pub(super) value_type: Box<str>,
    pub(super) value: EncodedValue,
    /// The ref of a registered actor. It is kept so that a removal names the same ref as the
    /// addition did, although the actor is no longer exported by then.
    pub(super) actor: OnceLock<Box<dyn Any + Send + Sync>>,
}

impl Entry {
    pub(super) fn new(
        id: EntryId,
        key: DirectoryKey,
        name: &str,
        value_type: &str,
        mut value: EncodedValue,
    ) -> Self {
        value.body.shrink_to_fit();
        let (name, value_type) = (name.into(), value_type.into());
        Self { id, key, name, value_type, value, actor: OnceLock::new() }
    }
}

#[derive(Clone)]
pub(super) enum EntryChange {
    Added(Arc<Entry>),
    Removed(Arc<Entry>),
}

/// The watchers to wake once the directory is unlocked.
pub(super) type DirectoryWakeups = Vec<Wakeups<EntryChange>>;

/// The entries of this node and of each peer, and which of them users see.
pub(super) struct Directory {
    me: Arc<NodeId>,
    pub(super) own: OwnEntries,
    peers: BTreeMap<NodeId, PeerEntries>,
    listed: ListedEntries,
    max_entries: usize,
    budget: Arc<BufferBudget>,
    /// Whether `Settle` has been carried out. `Peers` counts as settled earlier, while the `Show`
    /// actions that precede `Settle` may still be in progress.
    has_initial_entries: bool,
    is_stopped: bool,
}

/// The entries that one peer has announced, by serial number.
#[derive(Default)]
struct PeerEntries {
    entries: BTreeMap<u64, Arc<Entry>>,
    /// The entries from an earlier connection that the current snapshot has not repeated so far.
    stale: BTreeSet<u64>,
    /// Whether `entries` are in [`ListedEntries`]. It changes with the last part of a `Show` or a
    /// `Hide`, which is later than `Peers` has decided on that action.
    is_listed: bool,
}

/// The entries that users see, and the watchers of each key.
#[derive(Default)]
struct ListedEntries {
    entries: BTreeMap<(DirectoryKey, EntryId), Arc<Entry>>,
    watched: BTreeMap<DirectoryKey, WatchedKey>,
}

struct WatchedKey {
    changes: Arc<Buffer<EntryChange>>,
    watchers: usize,
}

impl ListedEntries {
    fn add(&mut self, entry: &Arc<Entry>) -> Option<Wakeups<EntryChange>> {
        self.entries.insert((entry.key.clone(), entry.id.clone()), entry.clone());
        self.tell_watchers(entry, EntryChange::Added)
    }

    fn remove(&mut self, entry: &Arc<Entry>) -> Option<Wakeups<EntryChange>> {
        self.entries.remove(&(entry.key.clone(), entry.id.clone()));
        self.tell_watchers(entry, EntryChange::Removed)
    }

    fn tell_watchers(
        &self,
        entry: &Arc<Entry>,
        change: fn(Arc<Entry>) -> EntryChange,
    ) -> Option<Wakeups<EntryChange>> {
        let watched = self.watched.get(&entry.key)?;
        Some(watched.changes.push(vec![change(entry.clone())], entry.value.body.len()))
    }

    /// Returns the entries under `key`, ordered by node and then by age.
    fn entries_under(&self, key: &DirectoryKey, any_node: &Arc<NodeId>) -> Vec<Arc<Entry>> {
        // There is no smallest node id at which a range could start. So the search starts at the
        // position that `any_node` would have under `key`, and goes in both directions.
        let middle = (key.clone(), EntryId { node: any_node.clone(), serial: 0 });
        let mut found = Vec::new();
        for (_, entry) in self.entries.range(..&middle).rev() {
            if entry.key != *key {
                break;
            }
            found.push(entry.clone());
        }
        found.reverse();
        for (_, entry) in self.entries.range(middle..) {
            if entry.key != *key {
                break;
            }
            found.push(entry.clone());
        }
        found
    }
}

impl PeerEntries {
    /// Returns up to [`PART_SIZE`] entries from the serial number `from` on, and the serial number
    /// of the entry that follows them.
    fn part(&self, from: u64) -> (Vec<Arc<Entry>>, Option<u64>) {
        let mut part = Vec::new();
        for (serial, entry) in self.entries.range(from..) {
            if part.len() == PART_SIZE {
                return (part, Some(*serial));
            }
            part.push(entry.clone());
        }
        (part, None)
    }

    /// Removes the entry `serial` from this peer, and from `listed` if it is there.
    fn remove(&mut self, serial: u64, listed: &mut ListedEntries) -> Option<Wakeups<EntryChange>> {
        let entry = self.entries.remove(&serial)?;
        if self.is_listed { listed.remove(&entry) } else { None }
    }
}

impl Directory {
    pub(super) fn new(me: NodeId, settings: &TopicSettings) -> Self {
        Self {
            me: Arc::new(me),
            own: OwnEntries::default(),
            peers: BTreeMap::new(),
            listed: ListedEntries::default(),
            max_entries: settings.max_entries,
            budget: Arc::new(BufferBudget::new(settings)),
            has_initial_entries: false,
            is_stopped: false,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.listed.entries.len()
    }

    /// Returns whether the entries that the peers had when this node started are listed. Before
    /// that, a key may be empty only because its entries have not arrived.
    pub(super) fn has_initial_entries(&self) -> bool {
        self.has_initial_entries
    }

    pub(super) fn entries(&self, key: &DirectoryKey) -> Vec<Arc<Entry>> {
        self.listed.entries_under(key, &self.me)
    }

    /// Returns the type of this node's own entries under `key`, if it has any.
    pub(super) fn own_value_type(&self, key: &DirectoryKey) -> Option<&str> {
        let start = (key.clone(), EntryId { node: self.me.clone(), serial: 0 });
        let (_, entry) = self.listed.entries.range(start..).next()?;
        (entry.key == *key && entry.id.node == self.me).then_some(&entry.value_type)
    }

    /// Adds the entry that `new_entry` makes from its id. Returns the serial number.
    pub(super) fn add_own(
        &mut self,
        new_entry: impl FnOnce(EntryId) -> Entry,
    ) -> Result<(u64, DirectoryWakeups), TopicError> {
        if self.is_stopped {
            return Err(TopicError::stopped());
        }
        if self.own.len() >= self.max_entries {
            let what = "presences and registrations";
            return Err(TopicError::limit_reached(what, self.max_entries, "max-entries"));
        }
        let serial = self.own.next_serial();
        let entry = Arc::new(new_entry(EntryId { node: self.me.clone(), serial }));
        self.own.add(entry.clone());
        Ok((serial, self.listed.add(&entry).into_iter().collect()))
    }

    pub(super) fn remove_own(&mut self, serial: u64) -> DirectoryWakeups {
        self.own.remove(serial).and_then(|entry| self.listed.remove(&entry)).into_iter().collect()
    }

    /// Prepares for the snapshot of a new connection to `node`.
    pub(super) fn begin_snapshot(&mut self, node: &NodeId) {
        let peer = self.peers.entry(node.clone()).or_default();
        peer.stale = peer.entries.keys().copied().collect();
    }

    pub(super) fn add_remote(&mut self, entry: Entry) -> DirectoryWakeups {
        let Some(peer) = self.peers.get_mut(&entry.id.node) else { return Vec::new() };
        let serial = entry.id.serial;
        peer.stale.remove(&serial);
        if peer.entries.contains_key(&serial) {
            return Vec::new();
        }
        let entry = Arc::new(entry);
        peer.entries.insert(serial, entry.clone());
        if peer.is_listed { self.listed.add(&entry).into_iter().collect() } else { Vec::new() }
    }

    pub(super) fn remove_remote(&mut self, node: &NodeId, serial: u64) -> DirectoryWakeups {
        let Some(peer) = self.peers.get_mut(node) else { return Vec::new() };
        peer.remove(serial, &mut self.listed).into_iter().collect()
    }

    /// Carries out the next part of `action`, from the serial number `from` on. Also returns where
    /// to go on, if the action is not complete.
    pub(super) fn apply_part(
        &mut self,
        action: &DirectoryAction,
        from: u64,
    ) -> (DirectoryWakeups, Option<u64>) {
        use DirectoryAction::{DropStale, Forget, Hide, Settle, Show};
        let node = match action {
            Show(node) | Hide(node) | DropStale(node) | Forget(node) => node,
            Settle => return (self.settle(), None),
        };
        let Some(peer) = self.peers.get_mut(node) else { return (Vec::new(), None) };
        let (part, next) = peer.part(from);
        let is_last_part = next.is_none();
        let mut wakeups = Vec::new();
        match action {
            Show(_) if !peer.is_listed => {
                for entry in &part {
                    wakeups.extend(self.listed.add(entry));
                }
                if is_last_part {
                    peer.is_listed = true;
                }
            }
            Hide(_) if peer.is_listed => {
                for entry in &part {
                    wakeups.extend(self.listed.remove(entry));
                }
                if is_last_part {
                    peer.is_listed = false;
                }
            }
            DropStale(_) => {
                for entry in &part {
                    if peer.stale.remove(&entry.id.serial) {
                        wakeups.extend(peer.remove(entry.id.serial, &mut self.listed));
                    }
                }
            }
            Forget(_) => {
                for entry in &part {
                    wakeups.extend(peer.remove(entry.id.serial, &mut self.listed));
                }
                if is_last_part {
                    self.peers.remove(node);
                }
            }
            Show(_) | Hide(_) | Settle => {}
        }
        (wakeups, next)
    }

    /// Lets the watchers have their first snapshot. The gap only serves to wake them, because a
    /// watcher takes a snapshot after each gap.
    fn settle(&mut self) -> DirectoryWakeups {
        self.has_initial_entries = true;
        self.listed.watched.values().map(|it| it.changes.push_gap(Gap::Unreachable)).collect()
    }

    pub(super) fn stop(&mut self) -> DirectoryWakeups {
        self.is_stopped = true;
        self.listed.watched.values().map(|it| it.changes.close()).collect()
    }

    /// Returns a reader of the later changes under `key`. Call [`Self::unwatch`] when it is dropped.
    pub(super) fn watch(&mut self, key: &DirectoryKey) -> Reader<EntryChange> {
        let new_key = || WatchedKey { changes: Buffer::new(self.budget.clone()), watchers: 0 };
        let watched = self.listed.watched.entry(key.clone()).or_insert_with(new_key);
        watched.watchers += 1;
        if self.is_stopped {
            // No reader of this buffer waits, so there is nobody to wake.
            drop(watched.changes.close());
        }
        watched.changes.reader()
    }

    pub(super) fn unwatch(&mut self, key: &DirectoryKey) {
        let Some(watched) = self.listed.watched.get_mut(key) else { return };
        watched.watchers -= 1;
        if watched.watchers == 0 {
            self.listed.watched.remove(key);
        }
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.is_stopped
    }
}
