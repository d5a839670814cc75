//! The stored format: which rows there are, and what is in them. Every value is CBOR.

use std::collections::BTreeMap;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::error::StoreErrorKind;
use crate::kv_store::{Edits, Rows};
use crate::quorum::records::{LogEntry, LogId, Snapshot, Vote, VoterIdentity};

const VERSION: u32 = 1;

const FORMAT: &str = "format";
const IDENTITY: &str = "identity";
const VOTE: &str = "ballot";
const PURGED: &str = "purged";
const SNAPSHOT: &str = "snapshot";
/// It is followed by the index, in 20 digits.
const LOG: &str = "log/";

#[derive(Debug, Default, PartialEq, Eq)]
pub(in crate::quorum) struct StoreContents {
    pub(in crate::quorum) identity: Option<VoterIdentity>,
    pub(in crate::quorum) vote: Option<Vote>,
    /// The last record that the snapshot has replaced.
    pub(in crate::quorum) purged: Option<LogId>,
    pub(in crate::quorum) snapshot: Option<Snapshot>,
    pub(in crate::quorum) log: BTreeMap<u64, LogEntry>,
}

pub(in crate::quorum) enum StoreChange {
    /// Replaces all that there is, which before a voter has a group is only its identity.
    Begin(VoterIdentity),
    Vote(Vote),
    Append(Vec<LogEntry>),
    /// Removes the records from this index on.
    Truncate(u64),
    /// Removes the records up to and including this one.
    Purge(LogId),
    Snapshot(Box<Snapshot>),
}

fn log_key(index: &u64) -> String {
    format!("{LOG}{index:020}")
}

fn put(key: &str, value: &impl Serialize) -> (String, Option<Vec<u8>>) {
    let mut bytes = Vec::new();
    ciborium::into_writer(value, &mut bytes).expect("records are plain data");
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
        match get(rows, FORMAT)? {
            Some(VERSION) => {}
            Some(newer) if newer > VERSION => return Err(StoreErrorKind::Newer(newer)),
            _ if rows.is_empty() => {}
            _ => return Err(StoreErrorKind::Damaged("it has no format version".into())),
        }
        let mut log = BTreeMap::new();
        for key in rows.keys().filter(|key| key.starts_with(LOG)) {
            log.extend(get(rows, key)?.map(|record: LogEntry| (record.log_id.index, record)));
        }
        let (identity, vote) = (get(rows, IDENTITY)?, get(rows, VOTE)?);
        let (purged, snapshot) = (get::<LogId>(rows, PURGED)?, get(rows, SNAPSHOT)?);
        if log.keys().zip(purged.map_or(0, |it| it.index + 1)..).any(|(at, due)| *at != due) {
            return Err(StoreErrorKind::Damaged("its log has a gap".into()));
        }
        Ok(Self { identity, vote, purged, snapshot, log })
    }

    pub(in crate::quorum) fn last_log(&self) -> Option<LogId> {
        self.log.values().next_back().map(|record| record.log_id).or(self.purged)
    }

    /// A snapshot that was being made while a newer one came from the leader is of no use.
    pub(super) fn supersede(&self, change: &StoreChange) -> bool {
        matches!((change, &self.snapshot), (StoreChange::Snapshot(new), Some(old)) if new.last_applied < old.last_applied)
    }

    pub(super) fn rows_of(&self, change: &StoreChange) -> Edits {
        let removal = |(index, _)| (log_key(index), None);
        match change {
            StoreChange::Begin(identity) => {
                let old = [VOTE, PURGED, SNAPSHOT].map(|key| (key.to_owned(), None));
                let new = [put(FORMAT, &VERSION), put(IDENTITY, identity)];
                self.log.iter().map(removal).chain(old).chain(new).collect()
            }
            StoreChange::Vote(vote) => [put(VOTE, vote)].into(),
            StoreChange::Append(records) => {
                records.iter().map(|it| put(&log_key(&it.log_id.index), it)).collect()
            }
            StoreChange::Truncate(index) => self.log.range(index..).map(removal).collect(),
            StoreChange::Purge(last) => {
                self.log.range(..=last.index).map(removal).chain([put(PURGED, last)]).collect()
            }
            StoreChange::Snapshot(snapshot) => [put(SNAPSHOT, snapshot)].into(),
        }
    }

    pub(super) fn apply(&mut self, change: StoreChange) {
        match change {
            StoreChange::Begin(identity) => {
                *self = Self { identity: Some(identity), ..Self::default() }
            }
            StoreChange::Vote(vote) => self.vote = Some(vote),
            StoreChange::Append(records) => {
                self.log.extend(records.into_iter().map(|it| (it.log_id.index, it)));
            }
            StoreChange::Truncate(index) => drop(self.log.split_off(&index)),
            StoreChange::Purge(last) => {
                (self.log, self.purged) = (self.log.split_off(&(last.index + 1)), Some(last));
            }
            StoreChange::Snapshot(snapshot) => self.snapshot = Some(*snapshot),
        }
    }
}
