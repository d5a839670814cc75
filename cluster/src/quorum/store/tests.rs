//! The store on a real disk.

use std::fs;

use tempfile::{TempDir, tempdir};

use super::file::FILE;
use super::*;
use crate::quorum::records::BootstrapState;
use crate::quorum::samples::*;

/// As the first release wrote it. It is never replaced: a new format gets a fixture of its own.
const FORMAT_1: &[u8] = include_bytes!("format-1.redb");

fn fill(store: &VoterStore) {
    let [identity, ..] = identities();
    let changes = [
        StoreChange::Begin(identity),
        StoreChange::Vote(VOTE),
        StoreChange::Append(entries()),
        StoreChange::Truncate(1),
        StoreChange::Append(entries().split_off(1)),
        StoreChange::Snapshot(Box::new(snapshot())),
        StoreChange::Snapshot(Box::default()),
        StoreChange::Purge(log_id(0)),
    ];
    changes.into_iter().for_each(|change| store.write(change).unwrap());
}

fn filled() -> StoreContents {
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

/// The bytes of a filled store, as they are after a crash.
fn crashed(edit: impl FnOnce(&mut dyn KvStore)) -> Vec<u8> {
    let folder = tempdir().unwrap();
    let store = VoterStore::open(folder.path()).unwrap();
    fill(&store);
    edit(store.disk.lock().as_deref_mut().unwrap());
    fs::read(folder.path().join(FILE)).unwrap()
}

/// Checks that the file is left as it was.
fn refusal_of(bytes: &[u8]) -> Option<String> {
    let folder = folder_with(bytes);
    match VoterStore::open(folder.path()) {
        Ok(store) => {
            store.read(|contents| assert_eq!(*contents, filled()));
            None
        }
        Err(error) => {
            assert!(fs::read(folder.path().join(FILE)).unwrap() == bytes);
            Some(error.to_string())
        }
    }
}

#[test]
fn a_store_opens_whole_after_a_crash_and_from_the_first_release() {
    assert_eq!((refusal_of(&crashed(|_| {})), refusal_of(FORMAT_1)), (None, None));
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
    for (key, value, why) in [
        ("format", Some(vec![2]), "the format 2"),
        ("format", None, "damaged"),
        ("ballot", Some(vec![0xff]), "damaged"),
        ("log/00000000000000000001", None, "a gap"),
    ] {
        let bytes = crashed(|disk| disk.write([(key.to_owned(), value)].into()).unwrap());
        assert!(refusal_of(&bytes).unwrap().contains(why), "{key}");
    }
}

#[test]
fn a_damaged_file_is_refused_and_left_as_it_is_or_else_opens_whole() {
    for len in [0, 100, FORMAT_1.len() / 2] {
        assert!(refusal_of(&FORMAT_1[..len]).unwrap().contains("damaged"), "cut at {len}");
    }
    for intact in [FORMAT_1.to_vec(), crashed(|_| {})] {
        let in_use =
            Vec::from_iter((0..intact.len()).filter(|at| ![0, 0xff].contains(&intact[*at])));
        let mut random = fastrand::Rng::with_seed(1);
        let is_refused = |_: &u32| {
            let mut bytes = intact.clone();
            bytes[*random.choice(&in_use).unwrap()] ^= 1 << random.u8(..8);
            refusal_of(&bytes).is_some()
        };
        assert!((0..40).filter(is_refused).count() > 0);
    }
}

#[test]
fn recovery_begins_another_group_above_every_fence_whether_or_not_a_store_is_left() {
    let mut fence = 41;
    for (folder, millis) in [(folder_with(FORMAT_1), 5000), (tempdir().unwrap(), 0)] {
        let recovery = Recovery::prepare(folder.path()).unwrap();
        assert_eq!(recovery.longest_lease.as_millis(), millis);
        recovery.finish().unwrap();
        VoterStore::open(folder.path()).unwrap().read(|contents| {
            let stage = &contents.identity.as_ref().unwrap().bootstrap;
            let BootstrapState::Recovered { fence: floor, .. } = stage else { panic!("{stage:?}") };
            assert!(*floor > std::mem::replace(&mut fence, *floor));
            assert_eq!(
                (contents.last_log(), contents.vote, &contents.snapshot),
                (None, None, &None)
            );
        });
    }
}
