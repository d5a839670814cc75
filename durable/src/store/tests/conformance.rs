//! What every store must do.

use super::samples::*;
use crate::store::*;

/// Ids that a text column, a collation or an index could get wrong, in the order of their bytes.
const ODD_IDS: [&str; 8] = ["", "\0", "'; --", "B", "a", "a\0", "a\0b", "é"];

macro_rules! conformance_tests {
    ($($case:ident),* $(,)?) => {
        mod memory {
            $(#[tokio::test(start_paused = true)]
            async fn $case() {
                super::$case(&crate::store::MemoryStore::new(1)).await;
            })*
        }

        mod sqlite {
            $(#[tokio::test]
            async fn $case() {
                let folder = tempfile::tempdir().unwrap();
                let store = crate::store::tests::sqlite::open(&folder.path().join("a.db")).await;
                super::$case(&*store.unwrap()).await;
            })*
        }

        conformance_tests!(@postgres postgres, "AIRSIDE_TEST_POSTGRES", $($case),*);
        conformance_tests!(@postgres pgbouncer, "AIRSIDE_TEST_PGBOUNCER", $($case),*);
    };
    (@postgres $module:ident, $variable:literal, $($case:ident),*) => {
        #[cfg(feature = "postgres")]
        mod $module {
            $(#[tokio::test]
            #[ignore = "needs PostgreSQL"]
            async fn $case() {
                let database = crate::store::tests::postgres::Database::create($variable).await;
                super::$case(&*database.open().await.unwrap()).await;
            })*
        }
    };
}

conformance_tests!(
    a_claim_raises_the_version_and_is_refused_for_a_lower_fence,
    a_deposed_owner_writes_nothing_and_does_not_fail_its_neighbours,
    a_commit_in_doubt_cannot_land_after_a_claim_with_the_same_fence,
    a_batch_that_is_sent_again_is_applied_once,
    of_many_commits_from_one_version_exactly_one_is_applied,
    any_id_is_stored_as_it_is,
    messages_are_scanned_in_order_and_deleted_by_their_receiver,
    a_page_is_limited_in_rows_and_in_bytes,
    reminders_are_replaced_cancelled_cleared_and_scanned_when_due,
    events_are_read_by_number_and_trimmed,
    positions_are_replaced_and_forgotten_with_their_view,
    requests_are_kept_until_they_expire,
    a_dead_letter_is_listed_retried_and_dropped,
    another_quorum_is_refused_until_the_store_is_adopted,
);

async fn a_claim_raises_the_version_and_is_refused_for_a_lower_fence(store: &dyn Store) {
    let mut versions = Vec::new();
    for fence in [5, 5, 4, 6] {
        versions.push(claim(store, 0, fence).await.map(|head| head.version));
    }
    assert_eq!(versions, [Some(1), Some(2), None, Some(3)]);
    let claims =
        [(9, 1), (0, 1), (3, 1)].map(|(number, fence)| ShardClaim { shard: shard(number), fence });
    let heads = store.claim(GROUP, claims.to_vec()).await.unwrap();
    assert_eq!(heads.iter().map(Option::is_some).collect::<Vec<_>>(), [true, false, true]);
    assert!(store.now().await.unwrap() > 1_700_000_000_000);
}

async fn a_deposed_owner_writes_nothing_and_does_not_fail_its_neighbours(store: &dyn Store) {
    let mut deposed = with_state(begin(store, 0).await, "a", "old");
    deposed.sent.push(message(1, "b", 2));
    deposed.dead_letters.push(DeadLetter { message: message(0, "a", 3), cause: "c".into() });
    deposed.requests.push(AppliedRequest {
        key: [1; 32],
        fingerprint: None,
        reply: None,
        expires: 1,
    });
    deposed.positions.push(Position { projection: "p".into(), source: shard(0), number: 1 });
    set_reminder(&mut deposed, "a", "r", 1);
    emit(&mut deposed, 1);
    let neighbour = with_state(begin(store, 1).await, "b", "kept");
    claim(store, 0, 2).await.unwrap();

    let outcomes = store.commit(batch([neighbour, deposed])).await.unwrap();
    assert_eq!(outcomes, [CommitOutcome::Applied, CommitOutcome::Refused { version: 2 }]);
    assert_eq!((state(store, "a").await, state(store, "b").await), (None, Some(value("kept"))));
    assert!(
        store.backlogs().await.unwrap().is_empty() && store.positions().await.unwrap().is_empty()
    );
    assert!(reminders(store, 9).await.is_empty());
    assert!(store.scan_events(scan(&[0], 0)).await.unwrap().is_empty());
    assert_eq!(store.look_up_requests(vec![[1; 32]]).await.unwrap(), [None]);
}

async fn a_commit_in_doubt_cannot_land_after_a_claim_with_the_same_fence(store: &dyn Store) {
    let mut first = with_state(begin(store, 0).await, "a", "kept");
    first.sent.push(message(0, "a", 2));
    set_reminder(&mut first, "a", "r", 1);
    apply(store, first).await;
    let mut late = begin(store, 0).await;
    late.states.insert("a".into(), None);
    late.cleared_reminders.insert("a".into());
    late.handled.push(("a".into(), message(0, "a", 2).key));
    let version = claim(store, 0, 1).await.unwrap().version;

    assert_eq!(store.commit(batch([late])).await.unwrap(), [CommitOutcome::Refused { version }]);
    assert_eq!(state(store, "a").await, Some(value("kept")));
    assert_eq!((messages(store, &[0]).await.len(), reminders(store, 9).await.len()), (1, 1));
    let unclaimed = ShardCommit::new(shard(7), 1, ShardHead { version: 4, last_event: 0 });
    assert_eq!(
        store.commit(batch([unclaimed])).await.unwrap(),
        [CommitOutcome::Refused { version: 0 }]
    );
}

async fn a_batch_that_is_sent_again_is_applied_once(store: &dyn Store) {
    let mut commit = begin(store, 0).await;
    commit.sent.push(message(1, "b", 2));
    emit(&mut commit, 1);
    let repeated = batch([commit]);
    let attempts =
        futures_util::future::join_all((0..4).map(|_| store.commit(repeated.clone()))).await;
    assert!(
        attempts.iter().all(|outcomes| *outcomes == Ok(vec![CommitOutcome::Applied])),
        "{attempts:?}"
    );
    assert_eq!(store.scan_events(scan(&[0], 0)).await.unwrap().len(), 1);

    let mut receiver = begin(store, 1).await;
    receiver.handled.push(("b".into(), message(1, "b", 2).key));
    apply(store, receiver).await;
    assert_eq!(store.commit(repeated).await.unwrap(), [CommitOutcome::Applied]);
    assert_eq!(messages(store, &[1]).await, []);
}

async fn of_many_commits_from_one_version_exactly_one_is_applied(store: &dyn Store) {
    let heads = [claim(store, 0, 1).await.unwrap(), claim(store, 1, 1).await.unwrap()];
    // Half of the batches name the shards in the other order, which must not deadlock.
    let commits = (0..6_u16).map(|writer| {
        let part = |number: u16| ShardCommit::new(shard(number), 1, heads[usize::from(number)]);
        store.commit(batch([
            with_state(part(writer % 2), "a", &writer.to_string()),
            part(1 - writer % 2),
        ]))
    });
    let outcomes = futures_util::future::try_join_all(commits).await.unwrap();
    let winners: Vec<_> =
        (0..6).filter(|writer| outcomes[*writer].contains(&CommitOutcome::Applied)).collect();
    assert_eq!(winners.len(), 1, "{outcomes:?}");
    assert_eq!(state(store, "a").await, Some(value(winners[0].to_string())));
}

async fn any_id_is_stored_as_it_is(store: &dyn Store) {
    let mut random = fastrand::Rng::with_seed(1);
    let mut incompressible =
        |length| std::iter::repeat_with(|| random.alphanumeric()).take(length).collect::<String>();
    let (longest, longest_name) = (format!("ü{}", incompressible(1022)), incompressible(255));
    let ids: Vec<&str> = ODD_IDS.into_iter().chain([&*longest]).collect();
    let mut commit = begin(store, 0).await;
    for (id, sequence) in ids.iter().rev().zip(1..) {
        commit = with_state(commit, id, id);
        commit.sent.push(message(0, id, sequence));
        set_reminder(&mut commit, id, if *id == longest { &longest_name } else { id }, 1);
    }
    apply(store, commit).await;
    for (index, id) in ids.iter().enumerate() {
        assert_eq!(state(store, id).await, Some(value(*id)), "{id:?}");
        let after = store.scan_messages(scan(&[0], format!("{id}\0").into())).await.unwrap();
        assert_eq!(
            after.iter().map(|message| &*message.entity).collect::<Vec<_>>(),
            ids[index + 1..]
        );
    }
    assert_eq!(reminders(store, 1).await.iter().map(|it| &*it.entity).collect::<Vec<_>>(), ids);

    let mut commit = begin(store, 0).await;
    commit.states.insert("a\0".into(), None);
    apply(store, commit).await;
    assert_eq!((state(store, "a\0").await, state(store, "a").await), (None, Some(value("a"))));
}

async fn messages_are_scanned_in_order_and_deleted_by_their_receiver(store: &dyn Store) {
    let [b10, b9, a11, c12] =
        [message(1, "b", 10), message(1, "b", 9), message(1, "a", 11), message(2, "c", 12)];
    let mut commit = begin(store, 0).await;
    commit.sent = vec![b10.clone(), b9.clone(), a11.clone(), c12.clone()];
    apply(store, commit).await;
    assert_eq!(messages(store, &[2, 0, 1]).await, [c12, a11.clone(), b9.clone(), b10.clone()]);
    let backlog = Backlog {
        entity_type: "t".into(),
        messages: 4,
        oldest_sent_at: Some(1009),
        dead_letters: 0,
    };
    assert_eq!(store.backlogs().await.unwrap(), [backlog]);

    let mut commit = begin(store, 1).await;
    commit.handled.push((b9.entity, b9.key));
    apply(store, commit).await;
    assert_eq!(messages(store, &[1]).await, [a11, b10]);
}

async fn a_page_is_limited_in_rows_and_in_bytes(store: &dyn Store) {
    let mut commit = begin(store, 0).await;
    commit.sent.extend((0..600).map(|sequence| message(1, "a", sequence)));
    commit.sent.extend(
        (600..606).map(|sequence| Message {
            value: value(vec![7; 1 << 20]),
            ..message(2, "a", sequence)
        }),
    );
    commit.sent.push(message(3, "a", 606));
    apply(store, commit).await;
    for (shards, expected) in
        [([1, 3], [(512, false), (1, true)]), ([2, 3], [(4, false), (0, false)])]
    {
        let pages = scan(&shards, ()).split(messages(store, &shards).await);
        assert_eq!(
            pages.iter().map(|page| (page.rows.len(), page.is_complete)).collect::<Vec<_>>(),
            expected
        );
    }
}

async fn reminders_are_replaced_cancelled_cleared_and_scanned_when_due(store: &dyn Store) {
    let mut commit = begin(store, 0).await;
    for (entity, name) in [("a", "moved"), ("a", "cancelled"), ("b", "cleared"), ("b", "set again")]
    {
        set_reminder(&mut commit, entity, name, 5);
    }
    let kept = set_reminder(&mut commit, "a", "kept", 10);
    apply(store, commit).await;
    let mut commit = begin(store, 0).await;
    commit.reminders.insert(("a".into(), "cancelled".into()), None);
    commit.cleared_reminders.insert("b".into());
    let (moved, set_again) = (
        set_reminder(&mut commit, "a", "moved", 21),
        set_reminder(&mut commit, "b", "set again", 10),
    );
    apply(store, commit).await;

    assert_eq!(reminders(store, 9).await, []);
    assert_eq!(reminders(store, 21).await, [kept, set_again.clone(), moved]);
    let cursor = ReminderCursor { due: 10, entity: "a".into(), name: "kept\0".into() };
    assert_eq!(store.scan_reminders(scan(&[0], cursor), 20).await.unwrap(), [set_again]);
    for (now, next) in [(9, Some(10)), (10, Some(21)), (21, None)] {
        assert_eq!(store.next_reminders("t".into(), vec![1, 0], now).await.unwrap(), [None, next]);
    }
}

async fn events_are_read_by_number_and_trimmed(store: &dyn Store) {
    let mut commit = begin(store, 1).await;
    let events = [10, 20, 30].map(|time| emit(&mut commit, time));
    apply(store, commit).await;
    begin(store, 0).await;
    assert_eq!(claim(store, 1, 2).await.unwrap().last_event, 3);
    assert_eq!(store.scan_events(scan(&[0, 1], 2)).await.unwrap(), events[1..]);
    for (up_to, before, first) in [(1, 99, Some((2, 20))), (9, 30, Some((3, 30))), (3, 31, None)] {
        store.delete_events("t".into(), vec![(1, up_to)], before).await.unwrap();
        assert_eq!(
            store.event_ranges("t".into()).await.unwrap(),
            [EventRange { shard: 1, first, last: 3 }]
        );
    }
}

async fn positions_are_replaced_and_forgotten_with_their_view(store: &dyn Store) {
    let position =
        |source, number| Position { projection: "t".into(), source: shard(source), number };
    apply(store, with_state(begin(store, 0).await, "singleton", "view")).await;
    assert!(!store.forget_projection("t".into()).await.unwrap());
    assert!(
        state(store, "singleton").await.is_some(),
        "a type that is no projection keeps its states"
    );
    for positions in [vec![position(1, 0), position(0, 4)], vec![position(1, 7)]] {
        apply(store, ShardCommit { positions, ..begin(store, 0).await }).await;
    }
    assert_eq!(store.positions().await.unwrap(), [position(0, 4), position(1, 7)]);
    assert!(store.forget_projection("t".into()).await.unwrap());
    assert_eq!((store.positions().await.unwrap(), state(store, "singleton").await), (vec![], None));
}

async fn requests_are_kept_until_they_expire(store: &dyn Store) {
    let bare = AppliedRequest { key: [1; 32], fingerprint: None, reply: None, expires: 10 };
    let full = AppliedRequest {
        key: [2; 32],
        fingerprint: Some(vec![3]),
        reply: Some(vec![]),
        expires: 20,
    };
    apply(
        store,
        ShardCommit { requests: vec![bare.clone(), full.clone()], ..begin(store, 0).await },
    )
    .await;
    let keys = vec![[2; 32], [0; 32], [1; 32]];
    assert_eq!(
        store.look_up_requests(keys.clone()).await.unwrap(),
        [Some(full.clone()), None, Some(bare)]
    );
    assert_eq!(store.expire_requests(19).await.unwrap(), 1);
    assert_eq!(store.look_up_requests(keys).await.unwrap(), [Some(full), None, None]);
}

async fn a_dead_letter_is_listed_retried_and_dropped(store: &dyn Store) {
    let letters = [1, 2]
        .map(|sequence| DeadLetter { message: message(0, "a", sequence), cause: "a\0b".into() });
    apply(store, ShardCommit { dead_letters: letters.to_vec(), ..begin(store, 0).await }).await;
    assert_eq!(store.dead_letters().await.unwrap(), letters);
    let backlog =
        Backlog { entity_type: "t".into(), messages: 0, oldest_sent_at: None, dead_letters: 2 };
    assert_eq!(store.backlogs().await.unwrap(), [backlog]);
    for (letter, retry, existed) in [(0, true, true), (0, true, false), (1, false, true)] {
        assert_eq!(
            store.remove_dead_letter(letters[letter].message.key.clone(), retry).await,
            Ok(existed)
        );
    }
    assert_eq!(
        (store.dead_letters().await.unwrap(), messages(store, &[0]).await),
        (vec![], vec![message(0, "a", 1)])
    );
}

async fn another_quorum_is_refused_until_the_store_is_adopted(store: &dyn Store) {
    claim(store, 0, 50).await.unwrap();
    let claims = vec![ShardClaim { shard: shard(0), fence: 1 }];
    let error = store.claim(1, claims.clone()).await.unwrap_err();
    assert!(
        matches!(&error, StoreError::Foreign(why) if why.contains("airside store adopt")),
        "{error}"
    );
    store.adopt(1000).await.unwrap();
    assert_eq!(store.claim(1, claims.clone()).await.unwrap()[0].unwrap().version, 1001);
    assert!(matches!(store.claim(GROUP, claims).await, Err(StoreError::Foreign(_))));
}
