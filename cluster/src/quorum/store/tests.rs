//! Tests of the store on a real disk.

use std::fs;

use tempfile::{TempDir, tempdir};

use super::file::FILE;
use super::*;
use crate::quorum::records::BootstrapState;
use crate::quorum::samples::*;

/// A store file that release 1 wrote. Never replace it: a new format gets its own fixture.
const FORMAT_1: &[u8] = include_bytes!("format-1.redb");

fn fill(store: &VoterStore) {
    let [identity, ..] = identities();
    let changes = [
        StoreChange::Reset(identity),
        StoreChange::Vote(VOTE),
        StoreChange::Append(entries()),
        StoreChange::Truncate(1),
        StoreChange::Append(entries().split_off(1)),
        StoreChange::Snapshot(Box::new(snapshot())),
        StoreChange::Snapshot(Box::default()),
        StoreChange::Purge(log_id(0)),
    ];
    for change in changes {
        store.write(change).unwrap();
    }
}

/// The contents that a store has after `fill`.
fn filled_contents() -> StoreContents {
    StoreContents {
        identity: identities().into_iter().next(),
        vote: Some(VOTE),
        purged: Some(log_id(0)),
        snapshot: Some(snapshot()),
        log: (0..).zip(entries()).skip(1).collect(),
    }
}

fn folder_with(bytes: &[u8]) -> TempDir {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join(FILE), bytes).unwrap();
    folder
}

/// Fills a store, calls `edit`, and returns the file's bytes without closing it, as after a crash.
fn bytes_after_crash(edit: impl FnOnce(&mut dyn KvStore)) -> Vec<u8> {
    let folder = tempdir().unwrap();
    let store = VoterStore::open(folder.path()).unwrap();
    fill(&store);
    edit(store.disk.lock().as_deref_mut().unwrap());
    fs::read(folder.path().join(FILE)).unwrap()
}

/// Opens a store file with these bytes, and returns the error if it is refused. It checks that a
/// refused file is unchanged, and that an accepted file has the contents of `filled_contents`.
fn open_error(bytes: &[u8]) -> Option<String> {
    let folder = folder_with(bytes);
    match VoterStore::open(folder.path()) {
        Ok(store) => {
            store.read(|contents| assert_eq!(*contents, filled_contents()));
            None
        }
        Err(error) => {
            assert!(fs::read(folder.path().join(FILE)).unwrap() == bytes);
            Some(error.to_string())
        }
    }
}

#[test]
fn a_store_opens_intact_after_a_crash_and_from_the_first_release() {
    assert_eq!(open_error(&bytes_after_crash(|_| {})), None);
    assert_eq!(open_error(FORMAT_1), None);
}

#[test]
fn a_store_that_is_in_use_is_refused_until_it_is_closed() {
    let folder = tempdir().unwrap();
    let store = VoterStore::open(folder.path()).unwrap();
    assert!(VoterStore::open(folder.path()).err().unwrap().to_string().contains("in use"));
    store.close();
    VoterStore::open(folder.path()).unwrap();
}

#[test]
fn a_store_with_newer_or_wrong_rows_is_refused_and_left_as_it_is() {
    for (key, value, expected) in [
        ("format", Some(vec![2]), "the format 2"),
        ("format", None, "damaged"),
        ("ballot", Some(vec![0xff]), "damaged"),
        ("log/00000000000000000001", None, "a gap"),
    ] {
        let bytes = bytes_after_crash(|disk| disk.write([(key.to_owned(), value)].into()).unwrap());
        assert!(open_error(&bytes).unwrap().contains(expected), "{key}");
    }
}

#[test]
fn a_damaged_file_is_refused_and_left_as_it_is_or_else_opens_intact() {
    for len in [0, 100, FORMAT_1.len() / 2] {
        assert!(open_error(&FORMAT_1[..len]).unwrap().contains("damaged"), "cut at {len}");
    }
    for intact in [FORMAT_1.to_vec(), bytes_after_crash(|_| {})] {
        // Most of the file is padding, where a flipped bit would test nothing.
        let used_offsets: Vec<_> =
            (0..intact.len()).filter(|offset| ![0, 0xff].contains(&intact[*offset])).collect();
        let mut random = fastrand::Rng::with_seed(1);
        let mut refused = 0;
        for _ in 0..40 {
            let mut bytes = intact.clone();
            bytes[*random.choice(&used_offsets).unwrap()] ^= 1 << random.u8(..8);
            if open_error(&bytes).is_some() {
                refused += 1;
            }
        }
        assert!(refused > 0);
    }
}

#[test]
fn recovery_starts_a_new_group_above_every_fence_whether_or_not_a_store_is_left() {
    let mut fence = 41;
    for (folder, millis) in [(folder_with(FORMAT_1), 5000), (tempdir().unwrap(), 0)] {
        let recovery = Recovery::prepare(folder.path()).unwrap();
        assert_eq!(recovery.longest_lease.as_millis(), millis);
        recovery.finish().unwrap();
        VoterStore::open(folder.path()).unwrap().read(|contents| {
            let state = &contents.identity.as_ref().unwrap().bootstrap;
            let BootstrapState::Recovered { fence: new_fence, .. } = state else {
                panic!("{state:?}")
            };
            assert!(*new_fence > fence);
            fence = *new_fence;
            assert_eq!(contents.last_log_id(), None);
            assert_eq!(contents.vote, None);
            assert_eq!(contents.snapshot, None);
        });
    }
}

#[test]
fn a_file_in_another_version_of_redbs_format_is_refused_as_such_and_left_as_it_is() {
    // Each of the two commit slots in redb's header starts with the version of the format.
    for version in [1, 2, 4, 200] {
        let mut bytes = FORMAT_1.to_vec();
        bytes[64] = version;
        bytes[192] = version;
        let error = open_error(&bytes).unwrap();
        assert!(
            error.contains("another version of the redb") && !error.contains("Move"),
            "{error}"
        );
    }
}

#[test]
fn reopening_replaces_whatever_a_failed_write_has_left_in_the_file() {
    let bytes = bytes_after_crash(|disk| {
        let left_over = ["ballot", "log/00000000000000000003"];
        disk.write(left_over.map(|key| (key.to_owned(), Some(vec![0xff]))).into()).unwrap();
        disk.reopen(filled_contents().rows()).unwrap();
        disk.write(filled_contents().edits_for(&StoreChange::Probe)).unwrap();
    });
    assert_eq!(open_error(&bytes), None);
}
