//! Finding or creating the tables. Nothing is written to a database whose store is not usable.

use std::time::Duration;

use tokio::time::timeout;

use super::columns::{get, only_row};
use super::pool::Pool;
use super::statement::Statement;
use crate::store::identity::{FORMAT, TABLES, check_format, random_id};
use crate::store::{IfMissing, StoreError};

/// How long opening may take, once the server has accepted a connection.
const OPEN_TIMEOUT: Duration = Duration::from_secs(10);

/// Returns the id of the store.
pub(super) async fn open(pool: &Pool, if_missing: IfMissing) -> Result<String, StoreError> {
    pool.connect().await?;
    timeout(OPEN_TIMEOUT, find_or_create(pool, if_missing)).await.map_err(|_| {
        StoreError::Locked(format!(
            "its tables could not be read within {OPEN_TIMEOUT:?}; another program has locked them, \
             or a connection pooler has no connection free"
        ))
    })?
}

async fn find_or_create(pool: &Pool, if_missing: IfMissing) -> Result<String, StoreError> {
    warn_of_unsafe_settings(pool).await?;
    if let Some(id) = existing_id(pool).await? {
        return Ok(id);
    }
    if if_missing == IfMissing::Fail {
        return Err(StoreError::Missing);
    }
    let id = random_id()?;
    let schema = include_str!("schema.sql");
    let script =
        format!("{schema} INSERT INTO airside_store (format, id) VALUES ({FORMAT}, '{id}')");
    // If several nodes create the tables at once, all but one fail, and find that one's tables.
    let created = pool.run_script(&script).await;
    if created.is_ok() {
        tracing::info!(id, "created a new, empty store for durable entities");
    }
    match existing_id(pool).await? {
        Some(id) => Ok(id),
        None => Err(created.err().unwrap_or(StoreError::Missing)),
    }
}

async fn warn_of_unsafe_settings(pool: &Pool) -> Result<(), StoreError> {
    let sql = "SELECT name FROM pg_settings WHERE name IN ('fsync', 'synchronous_commit') AND setting = 'off'";
    for row in pool.query(sql, &Statement::default()).await? {
        let setting: &str = get(&row, "name")?;
        tracing::warn!("PostgreSQL has {setting} off, so a crash of it can lose confirmed commits");
    }
    Ok(())
}

/// Returns the id of the store, or `None` if the search path has none of its tables.
async fn existing_id(pool: &Pool) -> Result<Option<String>, StoreError> {
    let mut statement = Statement::default();
    let names = statement.column(&TABLES, |name| *name);
    let sql = format!(
        "SELECT relname::text FROM pg_class WHERE relname = ANY({names}) AND pg_table_is_visible(oid)"
    );
    let rows = pool.query(&sql, &statement).await?;
    let tables = rows.iter().map(|row| get(row, "relname")).collect::<Result<Vec<&str>, _>>()?;
    if tables.is_empty() {
        return Ok(None);
    }
    let rows = pool.query("SELECT * FROM airside_store", &Statement::default()).await?;
    let row = only_row(&rows)?;
    let foreign = |_| StoreError::Foreign("the table airside_store is another program's".into());
    check_format(get(row, "format").map_err(foreign)?)?;
    if let Some(missing) = TABLES.into_iter().find(|table| !tables.contains(table)) {
        return Err(StoreError::Damaged(format!("the table {missing} is missing")));
    }
    get(row, "id").map(Some)
}
