//! The stored format: the keys of the rows, and their values. Every value is CBOR.

use std::collections::BTreeMap;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::error::StoreErrorKind;
use crate::kv_store::{Edits, Rows};
use crate::quorum::records::{
    EntryPayload, LogEntry, LogId, RaftMembership, Snapshot, Vote, VoterIdentity,
};

const FORMAT_VERSION: u32 = 1;

const FORMAT_KEY: &str = "format";
const IDENTITY_KEY: &str = "identity";
const VOTE_KEY: &str = "ballot";
const PURGED_KEY: &str = "purged";
const SNAPSHOT_KEY: &str = "snapshot";
/// A log entry's key is this prefix, followed by the entry's index in 20 digits.
const LOG_KEY_PREFIX: &str = "log/";

/// Everything that a voter's store holds, decoded.
#[derive(Debug, Default, PartialEq, Eq)]
pub(in crate::quorum) struct StoreContents {
    pub(in crate::quorum) identity: Option<VoterIdentity>,
    pub(in crate::quorum) vote: Option<Vote>,
    /// The last log entry that compaction has removed.
    pub(in crate::quorum) purged: Option<LogId>,
    pub(in crate::quorum) snapshot: Option<Snapshot>,
    pub(in crate::quorum) log: BTreeMap<u64, LogEntry>,
}

/// One atomic change to a voter's store.
pub(in crate::quorum) enum StoreChange {
    /// Removes everything, and stores this identity. Until a voter has a group, its store holds
    /// only an identity, so nothing else is lost then.
    Reset(VoterIdentity),
    Vote(Vote),
    Append(Vec<LogEntry>),
    /// Removes the log entries from this index on.
    Truncate(u64),
    /// Removes the log entries up to and including this one.
    Purge(LogId),
    Snapshot(Box<Snapshot>),
    /// Changes nothing, but writes to the disk in order to measure it.
    Probe,
}

fn log_key(index: &u64) -> String {
    format!("{LOG_KEY_PREFIX}{index:020}")
}

fn put(key: &str, value: &impl Serialize) -> (String, Option<Vec<u8>>) {
    let mut bytes = Vec::new();
    ciborium::into_writer(value, &mut bytes).expect("stored values are plain data");
    (key.to_owned(), Some(bytes))
}

fn get<T: DeserializeOwned>(rows: &Rows, key: &str) -> Result<Option<T>, StoreErrorKind> {
    let decoded = rows.get(key).map(|bytes| ciborium::from_reader(&bytes[..])).transpose();
    decoded.map_err(|error| {
        StoreErrorKind::Damaged(format!("the row {key:?} cannot be read: {error}"))
    })
}

impl StoreContents {
    pub(super) fn read(rows: &Rows) -> Result<Self, StoreErrorKind> {
        match get(rows, FORMAT_KEY)? {
            Some(FORMAT_VERSION) => {}
            Some(newer) if newer > FORMAT_VERSION => return Err(StoreErrorKind::Newer(newer)),
            _ if rows.is_empty() => {}
            _ => return Err(StoreErrorKind::Damaged("it has no format version".into())),
        }
        let mut log = BTreeMap::new();
        for key in rows.keys().filter(|key| key.starts_with(LOG_KEY_PREFIX)) {
            if let Some(entry) = get::<LogEntry>(rows, key)? {
                log.insert(entry.log_id.index, entry);
            }
        }
        let identity = get(rows, IDENTITY_KEY)?;
        let vote = get(rows, VOTE_KEY)?;
        let purged = get::<LogId>(rows, PURGED_KEY)?;
        let snapshot = get(rows, SNAPSHOT_KEY)?;
        let first_index = purged.map_or(0, |purged| purged.index + 1);
        if log.keys().zip(first_index..).any(|(index, expected)| *index != expected) {
            return Err(StoreErrorKind::Damaged("its log has a gap".into()));
        }
        Ok(Self { identity, vote, purged, snapshot, log })
    }

    /// The id of the last log entry, even if compaction has removed that entry.
    pub(in crate::quorum) fn last_log_id(&self) -> Option<LogId> {
        self.log.values().next_back().map(|entry| entry.log_id).or(self.purged)
    }

    /// The last membership in the log, whether it is committed or not.
    pub(in crate::quorum) fn membership(&self) -> &RaftMembership {
        static NONE: RaftMembership =
            RaftMembership { voters: Vec::new(), addresses: BTreeMap::new() };
        let snapshot = self.snapshot.as_ref();
        let in_snapshot = snapshot.and_then(|snapshot| snapshot.last_applied);
        for entry in self.log.values().rev().take_while(|entry| Some(entry.log_id) > in_snapshot) {
            if let EntryPayload::Membership(membership) = &entry.payload {
                return membership;
            }
        }
        snapshot.map_or(&NONE, |snapshot| &snapshot.membership)
    }

    /// All rows of a store with these contents.
    pub(super) fn rows(&self) -> Rows {
        let mut rows = vec![put(FORMAT_KEY, &FORMAT_VERSION)];
        rows.extend(self.identity.iter().map(|identity| put(IDENTITY_KEY, identity)));
        rows.extend(self.vote.iter().map(|vote| put(VOTE_KEY, vote)));
        rows.extend(self.purged.iter().map(|purged| put(PURGED_KEY, purged)));
        rows.extend(self.snapshot.iter().map(|snapshot| put(SNAPSHOT_KEY, snapshot)));
        rows.extend(self.log.iter().map(|(index, entry)| put(&log_key(index), entry)));
        rows.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
    }

    /// Whether `change` is a snapshot that is older than the stored one. That happens if a snapshot
    /// arrives from the leader while this voter is building its own.
    pub(super) fn is_outdated(&self, change: &StoreChange) -> bool {
        match (change, &self.snapshot) {
            (StoreChange::Snapshot(new), Some(stored)) => new.last_applied < stored.last_applied,
            _ => false,
        }
    }

    /// The rows that must be written or removed to carry out `change`.
    pub(super) fn edits_for(&self, change: &StoreChange) -> Edits {
        let removal = |(index, _)| (log_key(index), None);
        // The vote may have won since it was written. A leader's entries are stored with that fact.
        let vote = self.vote.iter().map(|vote| put(VOTE_KEY, vote));
        match change {
            StoreChange::Reset(identity) => {
                let old = [VOTE_KEY, PURGED_KEY, SNAPSHOT_KEY].map(|key| (key.to_owned(), None));
                let new = [put(FORMAT_KEY, &FORMAT_VERSION), put(IDENTITY_KEY, identity)];
                self.log.iter().map(removal).chain(old).chain(new).collect()
            }
            StoreChange::Vote(vote) => [put(VOTE_KEY, vote)].into(),
            StoreChange::Append(entries) => entries
                .iter()
                .map(|entry| put(&log_key(&entry.log_id.index), entry))
                .chain(vote)
                .collect(),
            StoreChange::Truncate(index) => self.log.range(index..).map(removal).collect(),
            StoreChange::Purge(last) => {
                self.log.range(..=last.index).map(removal).chain([put(PURGED_KEY, last)]).collect()
            }
            StoreChange::Snapshot(snapshot) => vote.chain([put(SNAPSHOT_KEY, snapshot)]).collect(),
            StoreChange::Probe => [put(FORMAT_KEY, &FORMAT_VERSION)].into(),
        }
    }

    pub(super) fn apply(&mut self, change: StoreChange) {
        match change {
            StoreChange::Reset(identity) => {
                *self = Self { identity: Some(identity), ..Self::default() };
            }
            StoreChange::Vote(vote) => self.vote = Some(vote),
            StoreChange::Append(entries) => {
                self.log.extend(entries.into_iter().map(|entry| (entry.log_id.index, entry)));
            }
            StoreChange::Truncate(index) => {
                self.log.split_off(&index);
            }
            StoreChange::Purge(last) => {
                self.log = self.log.split_off(&(last.index + 1));
                self.purged = Some(last);
            }
            StoreChange::Snapshot(snapshot) => self.snapshot = Some(*snapshot),
            StoreChange::Probe => {}
        }
    }
}
