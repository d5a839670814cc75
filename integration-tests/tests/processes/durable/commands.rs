//! `airside store`, on the fixture of format 1.

use std::fs;

use integration_tests::until;
use nix::sys::signal::Signal;
use rusqlite::Connection;
use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};

use super::{balance, post};
use crate::process::{Process, airside, run_to_end};

/// The account `ann` has 70 in it. A stored message, a due reminder and a dead letter each add 5.
const FIXTURE: &[u8] = include_bytes!("../../../../durable/src/store/tests/format-1.sqlite");

/// The folder of a standalone node, with a copy of the fixture and no quorum yet.
struct Backup(TempDir);

impl Backup {
    fn restore() -> Self {
        let folder = tempdir().unwrap();
        fs::write(folder.path().join("entities.sqlite"), FIXTURE).unwrap();
        Self(folder)
    }

    fn flag(&self) -> String {
        format!("--standalone={}", self.0.path().display())
    }

    fn command(&self, arguments: &[&str]) -> (i32, String, String) {
        // The flag must win over the environment, which may name the store of a real cluster.
        run_to_end(
            airside(&["store", &self.flag()])
                .args(arguments)
                .env("AIRSIDE_STORE", "sqlite:other.db"),
        )
    }

    fn json(&self, arguments: &[&str]) -> Value {
        let (code, shown, errors) = self.command(&[arguments, &["--json"]].concat());
        assert_eq!(code, 0, "{errors}");
        serde_json::from_str(&shown).unwrap()
    }
}

#[test]
fn a_backup_is_refused_until_it_is_adopted_and_then_goes_on_with_its_messages_and_reminders() {
    let backup = Backup::restore();
    let mut node = Process::start(&[&backup.flag()]);
    until("the log says what to do", || node.log().contains("airside store adopt"));
    node.stop_with(Signal::SIGTERM);
    let state = json!({"version": 1, "state": {"balance": 70, "later_deposits": 1}});
    assert_eq!(backup.json(&["show", "account", "ann"]), state);
    assert_eq!(backup.json(&["messages"])[0]["messages"], 1);
    assert_eq!(
        backup.json(&["projections"]),
        json!([{"name": "totals", "source": "account", "lag": 0}])
    );

    assert_eq!(backup.command(&["adopt"]).0, 0);
    let node = Process::start(&[&backup.flag()]);
    until("the message and the reminder are booked", || balance(&node.api, "ann") == 80);
    let letter = &backup.json(&["dead-letters"])[0];
    assert_eq!(
        (&letter["message"], &letter["cause"]),
        (&json!({"Credit": 5}), &json!("it failed"))
    );
    let key = letter["key"].as_str().unwrap();
    assert!(backup.command(&["dead-letters"]).1.contains(key));
    assert_eq!(backup.command(&["retry", key]).0, 0);
    until("the dead letter is booked", || balance(&node.api, "ann") == 85);
    assert_eq!(backup.json(&["messages"]), json!([]));
    until("the lag is measured", || {
        node.api.metric(r#"airside_projection_lag_events{projection="totals"}"#) == Some(0.0)
    });
}

#[test]
fn a_dead_letter_and_a_projection_can_be_removed_and_what_is_not_there_is_an_error() {
    let backup = Backup::restore();
    let key = backup.json(&["dead-letters"])[0]["key"].as_str().unwrap().to_owned();
    assert!(
        fs::read(backup.0.path().join("entities.sqlite")).unwrap() == FIXTURE,
        "reading writes nothing"
    );
    for (arguments, code, text) in [
        (&["drop", &key][..], 0, "is deleted"),
        (&["retry", &key], 1, "no dead letter has the key"),
        (&["drop", "'; --"], 1, "no dead letter has the key"),
        (&["forget-projection", "account"], 1, "no projection called"),
        (&["forget-projection", "totals"], 0, "are deleted"),
        (&["show", "account", "bob"], 1, "no state is stored"),
        (&["show", "account", "ann"], 0, "70"),
    ] {
        let (actual, shown, errors) = backup.command(arguments);
        assert!(
            actual == code && format!("{shown}{errors}").contains(text),
            "{arguments:?}: {shown}{errors}"
        );
    }
    let missing = backup.0.path().join("missing.db");
    let (code, _, errors) = run_to_end(
        airside(&["store", "messages"])
            .env("AIRSIDE_STORE", format!("sqlite:{}", missing.display())),
    );
    assert!(code == 1 && errors.contains("there is no store yet") && !missing.exists(), "{errors}");
    assert_eq!(run_to_end(&mut airside(&["store", "messages"])).0, 2);
}

#[test]
fn a_damaged_or_newer_row_fails_its_entity_with_the_cause_and_is_not_overwritten() {
    for (change, cause) in
        [("value = x'a267'", "not valid CBOR"), ("version = 2", "reads versions up to 1")]
    {
        let backup = Backup::restore();
        backup.command(&["adopt"]);
        let database = Connection::open(backup.0.path().join("entities.sqlite")).unwrap();
        database.execute(&format!("UPDATE airside_states SET {change}"), []).unwrap();
        let row = || {
            let query = "SELECT version || hex(value) FROM airside_states WHERE entity = 'ann'";
            database.query_row(query, [], |row| row.get::<_, String>(0)).unwrap()
        };
        let before = row();
        let node = Process::start(&[&backup.flag()]);
        assert_eq!(balance(&node.api, "bob"), 0);
        let (status, answer) = post(&node.api, "ann", None, &json!({"op": "deposit", "amount": 1}));
        assert!(status == 503 && answer.to_string().contains(cause), "{answer}");
        assert_eq!((row(), &backup.json(&["messages"])[0]["messages"]), (before, &json!(1)));
    }
}
