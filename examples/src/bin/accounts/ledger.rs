//! Stores the balances in SQLite, and rejects writes from an entity instance that was replaced.

use std::path::Path;
use std::sync::{Arc, Mutex};

use airside::{Entity, Failure};
use rusqlite::{Connection, OptionalExtension};

const REPLACED: &str = "a later instance has this account";

/// The table of accounts. Each row holds a balance and the fencing number of its latest owner.
#[derive(Clone)]
pub(crate) struct Ledger(Arc<Mutex<Connection>>);

impl Ledger {
    pub(crate) fn open(path: &Path) -> Result<Self, Failure> {
        let connection = Connection::open(path)?;
        connection.execute_batch(
            "CREATE TABLE IF NOT EXISTS accounts
             (id TEXT PRIMARY KEY, balance INTEGER NOT NULL, fence INTEGER NOT NULL)",
        )?;
        Ok(Self(Arc::new(Mutex::new(connection))))
    }

    /// Reads the balance and raises the fencing number in one statement. If only the first write
    /// raised the number, an earlier instance could still change the balance after this read.
    pub(crate) fn take_over(&self, account: &Entity) -> Result<i64, Failure> {
        let statement = "INSERT INTO accounts VALUES (?1, 0, ?2)
            ON CONFLICT DO UPDATE SET fence = ?2 WHERE fence <= ?2 RETURNING balance";
        let key = (account.id(), i64::try_from(account.fence())?);
        let connection = self.0.lock().map_err(|error| error.to_string())?;
        let balance = connection.query_row(statement, key, |row| row.get(0)).optional()?;
        Ok(balance.ok_or(REPLACED)?)
    }

    /// Writes the balance. It fails if a later instance has taken over the account.
    pub(crate) fn save(&self, account: &Entity, balance: i64) -> Result<(), Failure> {
        let statement = "UPDATE accounts SET balance = ?3 WHERE id = ?1 AND fence = ?2";
        let row = (account.id(), i64::try_from(account.fence())?, balance);
        let connection = self.0.lock().map_err(|error| error.to_string())?;
        if connection.execute(statement, row)? == 1 { Ok(()) } else { Err(REPLACED.into()) }
    }
}
