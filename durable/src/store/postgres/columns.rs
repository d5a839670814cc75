//! Reading the columns of a result. A `u64` is stored as a signed integer with the same bits.

use std::sync::Arc;

use airside_core::Failure;
use tokio_postgres::Row;
use tokio_postgres::types::FromSql;

use crate::store::{ShardHead, ShardId, StoreError, StoredValue};

pub(super) fn get<'a, T: FromSql<'a>>(row: &'a Row, column: &str) -> Result<T, StoreError> {
    row.try_get(column).map_err(|error| StoreError::Damaged(Failure::from(error).to_string()))
}

pub(super) fn number(row: &Row, column: &str) -> Result<u64, StoreError> {
    get(row, column).map(i64::cast_unsigned)
}

pub(super) fn optional_number(row: &Row, column: &str) -> Result<Option<u64>, StoreError> {
    Ok(get::<Option<i64>>(row, column)?.map(i64::cast_unsigned))
}

pub(super) fn shard_number(row: &Row, column: &str) -> Result<u16, StoreError> {
    let number: i32 = get(row, column)?;
    number.try_into().map_err(|_| StoreError::Damaged(format!("there is no shard {number}")))
}

pub(super) fn shard(row: &Row) -> Result<ShardId, StoreError> {
    Ok(ShardId {
        entity_type: get::<&str>(row, "type")?.into(),
        number: shard_number(row, "shard")?,
    })
}

pub(super) fn shard_head(row: &Row) -> Result<ShardHead, StoreError> {
    Ok(ShardHead { version: number(row, "version")?, last_event: number(row, "last_event")? })
}

/// Reads text from a `bytea` column.
pub(super) fn text(row: &Row, column: &str) -> Result<Arc<str>, StoreError> {
    let text = str::from_utf8(get(row, column)?);
    text.map(Arc::from).map_err(|_| StoreError::Damaged(format!("a row's {column} is not UTF-8")))
}

pub(super) fn value(row: &Row) -> Result<StoredValue, StoreError> {
    Ok(StoredValue::from_columns(get(row, "version")?, get(row, "value")?))
}

/// Returns the only row of a result.
pub(super) fn only_row(rows: &[Row]) -> Result<&Row, StoreError> {
    match rows {
        [row] => Ok(row),
        _ => Err(StoreError::Damaged(format!("there are {} rows where one belongs", rows.len()))),
    }
}
