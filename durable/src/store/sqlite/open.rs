//! Opening or creating the file. Nothing is written to a file that is not a usable store.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags, TransactionBehavior};

use super::worker::{LOCK_TIMEOUT, lock_timeout_error};
use crate::store::identity::{FORMAT, TABLES, check_format, random_id};
use crate::store::{IfMissing, StoreError};

/// How long to wait for a writer that does not use the lock file, such as the `sqlite3` shell.
const BUSY_TIMEOUT: Duration = Duration::from_secs(3);
const LOCK_RETRY: Duration = Duration::from_millis(2);
/// Each connection caches this many KiB of pages.
const CACHE_KIB: u32 = 32 << 10;
/// The write-ahead log is copied into the file when it has this many pages. A page that many
/// commits have changed is then copied only once.
const CHECKPOINT_PAGES: u32 = 8000;

pub(super) struct Opened {
    pub(super) id: String,
    pub(super) reading: Connection,
    pub(super) writing: Connection,
    pub(super) lock_file: File,
}

pub(super) fn open(path: &Path, if_missing: IfMissing) -> Result<Opened, StoreError> {
    let unreachable = |error: std::io::Error| StoreError::Unreachable(error.to_string());
    if path.is_dir() {
        return Err(StoreError::Unreachable("the path is a folder, and must be a file".into()));
    }
    if !path.exists() {
        if if_missing == IfMissing::Fail {
            return Err(StoreError::Missing);
        }
        fs::create_dir_all(path.parent().unwrap_or(Path::new(""))).map_err(unreachable)?;
    }
    // SQLite would read a relative path that begins with `file:` as a URI.
    let path = std::path::absolute(path).map_err(unreachable)?;
    let has_log = with_suffix(&path, "-wal").exists();
    let mut writing = connect(&path)?;
    // Closing a database copies its write-ahead log into it, which would change a file that is refused.
    writing.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, has_log)?;
    let found = existing_id(&mut writing)?;
    if found.is_none() && if_missing == IfMissing::Fail {
        return Err(StoreError::Missing);
    }
    writing.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
    writing.execute_batch(&format!(
        "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA cache_size = -{CACHE_KIB};
         PRAGMA wal_autocheckpoint = {CHECKPOINT_PAGES};"
    ))?;

    let lock_file = open_lock_file(&fs::canonicalize(&path).map_err(unreachable)?)?;
    let id = match found {
        // An operator's command leaves a backup as it is, and does not wait for a frozen node.
        Some(id) if if_missing == IfMissing::Fail => id,
        _ => {
            lock_with_timeout(&lock_file)?;
            // A copy that `VACUUM INTO` has made is not in WAL mode.
            writing.execute_batch("PRAGMA journal_mode = WAL")?;
            // Another process may have created the tables since the first look.
            let id = match existing_id(&mut writing)? {
                Some(id) => id,
                None => create_tables(&mut writing)?,
            };
            lock_file.unlock().map_err(unreachable)?;
            id
        }
    };

    let reading = connect(&path)?;
    reading.execute_batch(&format!("PRAGMA query_only = ON; PRAGMA cache_size = -{CACHE_KIB};"))?;
    Ok(Opened { id, reading, writing, lock_file })
}

fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// Opens the lock file, and creates it if it is missing. Read access is enough to lock a file, so
/// the file may belong to another user.
fn open_lock_file(store: &Path) -> Result<File, StoreError> {
    let path = with_suffix(store, "-lock");
    let file = File::open(&path).or_else(|_| File::options().create(true).append(true).open(&path));
    file.map_err(|error| StoreError::Unreachable(format!("cannot open {path:?}: {error}")))
}

fn connect(path: &Path) -> Result<Connection, StoreError> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE
        | OpenFlags::SQLITE_OPEN_CREATE
        | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(path, flags)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    connection.set_prepared_statement_cache_capacity(32);
    Ok(connection)
}

fn lock_with_timeout(file: &File) -> Result<(), StoreError> {
    let deadline = Instant::now() + LOCK_TIMEOUT;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(()),
            Err(TryLockError::WouldBlock) if Instant::now() < deadline => {
                std::thread::sleep(LOCK_RETRY);
            }
            Err(TryLockError::WouldBlock) => return Err(lock_timeout_error()),
            Err(TryLockError::Error(error)) => return Err(StoreError::Failed(error.to_string())),
        }
    }
}

/// Returns the id of the store in the database, or `None` if the database is empty.
fn existing_id(connection: &mut Connection) -> Result<Option<String>, StoreError> {
    let db = connection.transaction()?;
    let mut statement = db.prepare("SELECT name FROM sqlite_master WHERE type = 'table'")?;
    let tables = statement.query_map([], |row| row.get(0))?.collect::<Result<Vec<String>, _>>()?;
    let has = |name: &str| tables.iter().any(|table| table == name);
    if tables.is_empty() {
        return Ok(None);
    }
    if !TABLES.into_iter().any(has) {
        return Err(StoreError::Foreign("the database has the tables of another program".into()));
    }
    check_format(db.query_row("SELECT format FROM airside_store", [], |row| row.get(0))?)?;
    if let Some(missing) = TABLES.into_iter().find(|table| !has(table)) {
        return Err(StoreError::Damaged(format!("the table {missing} is missing")));
    }
    Ok(Some(db.query_row("SELECT id FROM airside_store", [], |row| row.get(0))?))
}

fn create_tables(connection: &mut Connection) -> Result<String, StoreError> {
    let id = random_id()?;
    let db = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    db.execute_batch(include_str!("schema.sql"))?;
    db.execute("INSERT INTO airside_store (format, id) VALUES (?, ?)", (FORMAT, &id))?;
    db.commit()?;
    tracing::info!(id, "created a new, empty store for durable entities");
    Ok(id)
}
