//! Keeps a store's rows in a redb file.

use std::fs::{self, File, TryLockError};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use airside_core::Failure;
use redb::backends::InMemoryBackend;
use redb::{
    Database, DatabaseError, ReadableDatabase, ReadableTable, StorageBackend, StorageError,
    TableDefinition, WriteTransaction,
};

use super::error::StoreErrorKind;
use crate::kv_store::{Edits, KvStore, Rows};

pub(super) const FILE: &str = "quorum.redb";
const ROWS: TableDefinition<'_, &str, &[u8]> = TableDefinition::new("rows");
/// The cache is small, because nothing is read from the database after it is opened.
const CACHE_BYTES: usize = 4 << 20;

/// A redb database, and the lock file that keeps other processes out of its folder.
pub(super) struct RedbStore {
    /// This is `None` after an attempt to reopen the database has failed.
    database: Option<Database>,
    path: PathBuf,
    _lock: File,
}

fn unusable(error: impl ToString) -> StoreErrorKind {
    StoreErrorKind::Unusable(error.to_string())
}

impl RedbStore {
    /// Opens or creates the database in `folder`, and returns it with the result of `decode`.
    ///
    /// redb writes to a database when it opens it, and repairs it. So a copy in memory is opened
    /// first, and the file itself only if `decode` accepts the rows of that copy.
    pub(super) fn open<T>(
        folder: &Path,
        decode: impl FnOnce(&Rows) -> Result<T, StoreErrorKind>,
    ) -> Result<(Self, T), StoreErrorKind> {
        let lock_file = lock(folder)?;
        let path = folder.join(FILE);
        if !path.try_exists().map_err(unusable)? {
            create(folder).map_err(unusable)?;
        }
        let bytes = fs::read(&path).map_err(unusable)?;
        let rows = catch_unwind(|| read_rows(&bytes))
            .unwrap_or_else(|_| Err("redb panicked while reading the file".into()))
            .map_err(unreadable)?;
        let decoded = decode(&rows)?;
        let database = Some(open_database(&path).map_err(unusable)?);
        Ok((Self { database, path, _lock: lock_file }, decoded))
    }
}

fn open_database(path: &Path) -> Result<Database, DatabaseError> {
    Database::builder().set_cache_size(CACHE_BYTES).open(path)
}

/// Tells a file in another version of redb's format from a damaged one.
fn unreadable(error: Failure) -> StoreErrorKind {
    let error = error.into_inner();
    let is_other_version = match error.downcast_ref() {
        Some(DatabaseError::UpgradeRequired(_)) => true,
        // redb has no error of its own for a format that is newer than it knows.
        Some(DatabaseError::Storage(StorageError::Corrupted(reason))) => {
            reason.contains("file format version")
        }
        _ => false,
    };
    if is_other_version {
        StoreErrorKind::OtherRedbVersion(error.to_string())
    } else {
        StoreErrorKind::Damaged(error.to_string())
    }
}

fn lock(folder: &Path) -> Result<File, StoreErrorKind> {
    fs::create_dir_all(folder).map_err(unusable)?;
    // Windows cannot lock a file that is open only for appending.
    let file = File::options()
        .read(true)
        .write(true)
        .create(true)
        .truncate(false)
        .open(folder.join("lock"));
    let file = file.map_err(unusable)?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(StoreErrorKind::Locked),
        Err(TryLockError::Error(error)) => Err(unusable(error)),
    }
}

/// Creates an empty database. The file gets its final name only when it is complete, so that a
/// crash here does not leave a damaged store.
fn create(folder: &Path) -> Result<(), Failure> {
    let temporary = folder.join("quorum.new");
    File::create(&temporary)?;
    commit(Database::create(&temporary)?.begin_write()?, Edits::new())?;
    fs::rename(temporary, folder.join(FILE))?;
    if cfg!(unix) {
        File::open(folder)?.sync_all()?;
    }
    Ok(())
}

/// Reads every row from the bytes of a database file.
fn read_rows(bytes: &[u8]) -> Result<Rows, Failure> {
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

fn commit(mut transaction: WriteTransaction, edits: Edits) -> Result<(), Failure> {
    // Without two-phase commit, redb treats a damaged last commit as unfinished and rolls it back.
    // The voter could then forget a vote.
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
        commit(self.database.as_ref().ok_or("the database is closed")?.begin_write()?, edits)
    }

    fn reopen(&mut self, rows: Rows) -> Result<(), Failure> {
        let reopening = AssertUnwindSafe(|| {
            // redb refuses all writes after one has failed, and a file can be open only once.
            self.database = None;
            let database = open_database(&self.path)?;
            let transaction = database.begin_write()?;
            transaction.delete_table(ROWS)?;
            commit(transaction, rows.into_iter().map(|(key, value)| (key, Some(value))).collect())?;
            self.database = Some(database);
            Ok(())
        });
        catch_unwind(reopening).unwrap_or_else(|_| Err("redb panicked while reopening".into()))
    }
}
