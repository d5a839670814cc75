//! The stored format: which rows there are, and what is in them. Every value is CBOR.

use std::collections::BTreeMap;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::error::Flaw;
use crate::disk::{Edits, Rows};
use crate::quorum::records::{Ballot, Identity, Position, Record, Snapshot};

const VERSION: u32 = 1;

const FORMAT: &str = "format";
const IDENTITY: &str = "identity";
const BALLOT: &str = "ballot";
const PURGED: &str = "purged";
const SNAPSHOT: &str = "snapshot";
/// It is followed by the index, in 20 digits.
const LOG: &str = "log/";

#[derive(Debug, Default, PartialEq, Eq)]
pub(in crate::quorum) struct Contents {
    pub(in crate::quorum) identity: Option<Identity>,
    pub(in crate::quorum) ballot: Option<Ballot>,
    /// The last record that the snapshot has replaced.
    pub(in crate::quorum) purged: Option<Position>,
    pub(in crate::quorum) snapshot: Option<Snapshot>,
    pub(in crate::quorum) log: BTreeMap<u64, Record>,
}

pub(in crate::quorum) enum Change {
    /// Replaces all that there is, which before a voter has a group is only its identity.
    Begin(Identity),
    Ballot(Ballot),
    Append(Vec<Record>),
    /// Removes the records from this index on.
    Truncate(u64),
    /// Removes the records up to and including this one.
    Purge(Position),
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

fn get<T: DeserializeOwned>(rows: &Rows, key: &str) -> Result<Option<T>, Flaw> {
    let decoded = rows.get(key).map(|bytes| ciborium::from_reader(&bytes[..])).transpose();
    decoded.map_err(|error| Flaw::Damaged(format!("the row {key:?} cannot be read: {error}")))
}

impl Contents {
    pub(super) fn read(rows: &Rows) -> Result<Self, Flaw> {
        match get(rows, FORMAT)? {
            Some(VERSION) => {}
            Some(newer) if newer > VERSION => return Err(Flaw::Newer(newer)),
            _ if rows.is_empty() => {}
            _ => return Err(Flaw::Damaged("it has no format version".into())),
        }
        let mut log = BTreeMap::new();
        for key in rows.keys().filter(|key| key.starts_with(LOG)) {
            log.extend(get(rows, key)?.map(|record: Record| (record.position.index, record)));
        }
        let (identity, ballot) = (get(rows, IDENTITY)?, get(rows, BALLOT)?);
        let (purged, snapshot) = (get::<Position>(rows, PURGED)?, get(rows, SNAPSHOT)?);
        if log.keys().zip(purged.map_or(0, |it| it.index + 1)..).any(|(at, due)| *at != due) {
            return Err(Flaw::Damaged("its log has a gap".into()));
        }
        Ok(Self { identity, ballot, purged, snapshot, log })
    }

    pub(in crate::quorum) fn last_log(&self) -> Option<Position> {
        self.log.values().next_back().map(|record| record.position).or(self.purged)
    }

    /// A snapshot that was being made while a newer one came from the leader is of no use.
    pub(super) fn supersede(&self, change: &Change) -> bool {
        matches!((change, &self.snapshot), (Change::Snapshot(new), Some(old)) if new.last < old.last)
    }

    pub(super) fn rows_of(&self, change: &Change) -> Edits {
        let removal = |(index, _)| (log_key(index), None);
        match change {
            Change::Begin(identity) => {
                let old = [BALLOT, PURGED, SNAPSHOT].map(|key| (key.to_owned(), None));
                let new = [put(FORMAT, &VERSION), put(IDENTITY, identity)];
                self.log.iter().map(removal).chain(old).chain(new).collect()
            }
            Change::Ballot(ballot) => [put(BALLOT, ballot)].into(),
            Change::Append(records) => {
                records.iter().map(|it| put(&log_key(&it.position.index), it)).collect()
            }
            Change::Truncate(index) => self.log.range(index..).map(removal).collect(),
            Change::Purge(last) => {
                self.log.range(..=last.index).map(removal).chain([put(PURGED, last)]).collect()
            }
            Change::Snapshot(snapshot) => [put(SNAPSHOT, snapshot)].into(),
        }
    }

    pub(super) fn apply(&mut self, change: Change) {
        match change {
            Change::Begin(identity) => *self = Self { identity: Some(identity), ..Self::default() },
            Change::Ballot(ballot) => self.ballot = Some(ballot),
            Change::Append(records) => {
                self.log.extend(records.into_iter().map(|it| (it.position.index, it)));
            }
            Change::Truncate(index) => drop(self.log.split_off(&index)),
            Change::Purge(last) => {
                (self.log, self.purged) = (self.log.split_off(&(last.index + 1)), Some(last));
            }
            Change::Snapshot(snapshot) => self.snapshot = Some(*snapshot),
        }
    }
}
