//! Rows in a redb file.

use std::fs::{self, File, TryLockError};
use std::panic::catch_unwind;
use std::path::Path;

use airside_core::Failure;
use redb::backends::InMemoryBackend;
use redb::{Database, ReadableDatabase, ReadableTable, StorageBackend, TableDefinition};

use super::error::{StoreError, StoreErrorKind};
use crate::kv_store::{Edits, KvStore, Rows};

pub(super) const FILE: &str = "quorum.redb";
const ROWS: TableDefinition<'_, &str, &[u8]> = TableDefinition::new("rows");
/// Nothing is read after the start.
const CACHE_BYTES: usize = 4 << 20;

pub(super) struct RedbStore {
    database: Database,
    _lock: File,
}

fn unusable(error: impl ToString) -> StoreErrorKind {
    StoreErrorKind::Unusable(error.to_string())
}

impl RedbStore {
    /// Opening a database writes to it, and repairs it. So a copy is opened first, and the file
    /// only if `accept` takes the copy's rows.
    pub(super) fn open<T>(
        folder: &Path,
        accept: impl FnOnce(&Rows) -> Result<T, StoreErrorKind>,
    ) -> Result<(Self, T), StoreError> {
        let open = || {
            let (_lock, path) = (lock(folder)?, folder.join(FILE));
            if !path.try_exists().map_err(unusable)? {
                create(folder).map_err(unusable)?;
            }
            let bytes = fs::read(&path).map_err(unusable)?;
            let rows = catch_unwind(|| rows_in(&bytes)).unwrap_or(Err("it makes no sense".into()));
            let accepted = accept(&rows.map_err(|why| StoreErrorKind::Damaged(why.to_string()))?)?;
            let database = Database::builder().set_cache_size(CACHE_BYTES).open(path);
            Ok((Self { database: database.map_err(unusable)?, _lock }, accepted))
        };
        open().map_err(|kind: StoreErrorKind| kind.at(folder))
    }
}

fn lock(folder: &Path) -> Result<File, StoreErrorKind> {
    fs::create_dir_all(folder).map_err(unusable)?;
    let file = File::options().create(true).append(true).open(folder.join("lock"));
    let file = file.map_err(unusable)?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(StoreErrorKind::Locked),
        Err(TryLockError::Error(error)) => Err(unusable(error)),
    }
}

/// The file gets its name only once it is whole, so that a crash here leaves no damaged store.
fn create(folder: &Path) -> Result<(), Failure> {
    let draft = folder.join("quorum.new");
    File::create(&draft)?;
    commit(&Database::create(&draft)?, Edits::new())?;
    fs::rename(draft, folder.join(FILE))?;
    if cfg!(unix) {
        File::open(folder)?.sync_all()?;
    }
    Ok(())
}

fn rows_in(bytes: &[u8]) -> Result<Rows, Failure> {
    let copy = InMemoryBackend::new();
    copy.set_len(bytes.len() as u64)?;
    copy.write(0, bytes)?;
    let database =
        Database::builder().set_check_integrity_on_open(true).create_with_backend(copy)?;
    let mut rows = Rows::new();
    for row in database.begin_read()?.open_table(ROWS)?.iter()? {
        let (key, value) = row?;
        rows.insert(key.value().to_owned(), value.value().to_vec());
    }
    Ok(rows)
}

fn commit(database: &Database, edits: Edits) -> Result<(), Failure> {
    let mut transaction = database.begin_write()?;
    // Otherwise redb takes a damaged last commit for an unfinished one, and a vote is forgotten.
    transaction.set_two_phase_commit(true);
    let mut table = transaction.open_table(ROWS)?;
    for (key, value) in &edits {
        match value {
            Some(value) => table.insert(key.as_str(), value.as_slice())?,
            None => table.remove(key.as_str())?,
        };
    }
    drop(table);
    Ok(transaction.commit()?)
}

impl KvStore for RedbStore {
    fn write(&mut self, edits: Edits) -> Result<(), Failure> {
        commit(&self.database, edits)
    }
}
