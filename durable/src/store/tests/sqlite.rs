//! What only the SQLite store can meet: other files, and other processes.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use rusqlite::Connection;

use super::fixture;
use super::samples::*;
use crate::store::*;

const FIXTURE: &[u8] = include_bytes!("format-1.sqlite");

pub(super) async fn open(path: &Path) -> Result<Arc<dyn Store>, StoreError> {
    StoreLocation::sqlite(path.into()).open_store(IfMissing::Create).await
}

#[tokio::test]
async fn a_store_of_format_1_opens_whole() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.db");
    fs::write(&path, FIXTURE).unwrap();
    fixture::check(&*open(&path).await.unwrap()).await;
}

#[tokio::test]
async fn a_backup_that_is_made_while_the_store_is_open_has_every_row() {
    let folder = tempfile::tempdir().unwrap();
    let (path, backup) = (folder.path().join("new folder/a.db"), folder.path().join("backup.db"));
    let store = open(&path).await.unwrap();
    fixture::write(&*store).await;
    Connection::open(&path).unwrap().execute("VACUUM INTO ?", [backup.to_str()]).unwrap();
    let restored = open(&backup).await.unwrap();
    assert_eq!(restored.id(), store.id());
    fixture::check(&*restored).await;
}

#[tokio::test]
async fn a_file_that_is_no_usable_store_is_named_as_such_and_left_untouched() {
    let folder = tempfile::tempdir().unwrap();
    let mut overwritten = FIXTURE.to_vec();
    overwritten[100..4096].fill(0xff);
    let cases: [(&[u8], &str, &str); 7] = [
        (
            b"Dear diary, this is no database, and it is long enough to have a header",
            "",
            "is foreign",
        ),
        (b"", "CREATE TABLE customers (name TEXT)", "is foreign"),
        (
            FIXTURE,
            "UPDATE airside_store SET format = 2; DROP TABLE airside_events",
            "newer release",
        ),
        (
            FIXTURE,
            "DROP TABLE airside_reminders",
            "is damaged: the table airside_reminders is missing",
        ),
        (FIXTURE, "DELETE FROM airside_store", "is damaged"),
        (&FIXTURE[..FIXTURE.len() / 2], "", "is damaged"),
        (&overwritten, "", "is damaged"),
    ];
    for (index, (bytes, change, expected)) in cases.into_iter().enumerate() {
        let path = folder.path().join(index.to_string());
        fs::write(&path, bytes).unwrap();
        Connection::open(&path).unwrap().execute_batch(change).unwrap();
        let before = fs::read(&path).unwrap();
        let error = open(&path).await.err().unwrap().to_string();
        assert!(error.contains(expected), "case {index}: {error}");
        assert!(fs::read(&path).unwrap() == before, "case {index} was changed");
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), cases.len(), "no other file is left behind");
    assert!(matches!(open(folder.path()).await, Err(StoreError::Unreachable(_))));
}

#[tokio::test]
async fn a_store_that_another_program_has_locked_says_so_and_works_again_afterwards() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.db");
    let store = open(&path).await.unwrap();
    let commit = batch([with_state(begin(&*store, 0).await, "a", "x")]);
    let other = Connection::open(&path).unwrap();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    assert!(matches!(store.commit(commit.clone()).await, Err(StoreError::Locked(_))));
    assert_eq!(state(&*store, "a").await, None);
    drop(other);
    assert_eq!(store.commit(commit).await.unwrap(), [CommitOutcome::Applied]);
}

#[tokio::test]
async fn nodes_that_create_a_store_at_the_same_moment_get_the_same_one() {
    let folder = tempfile::tempdir().unwrap();
    for round in 0..20 {
        let path = folder.path().join(round.to_string());
        let stores = futures_util::future::try_join_all((0..4).map(|_| open(&path))).await.unwrap();
        assert!(stores.iter().all(|store| store.id() == stores[0].id()));
    }
}

#[tokio::test]
async fn a_foreign_database_keeps_its_write_ahead_log() {
    let folder = tempfile::tempdir().unwrap();
    let file = |name: &str| folder.path().join(name);
    let running = Connection::open(file("running")).unwrap();
    running.execute_batch("PRAGMA journal_mode = WAL; CREATE TABLE customers (name TEXT)").unwrap();
    fs::copy(file("running"), file("crashed")).unwrap();
    fs::copy(file("running-wal"), file("crashed-wal")).unwrap();
    let contents = || ["crashed", "crashed-wal"].map(|name| fs::read(file(name)).unwrap());
    let before = contents();
    assert!(matches!(open(&file("crashed")).await, Err(StoreError::Foreign(_))));
    assert!(contents() == before);
}
