//! The parameters of a statement, and the columns of its result.
//!
//! Many rows go into one statement as one array for each column, which `unnest` turns back into
//! rows. PostgreSQL's integers are signed, so a `u64` is stored with the same bits.

use std::sync::Arc;

use airside_core::Failure;
use tokio_postgres::Row;
use tokio_postgres::types::{FromSql, ToSql, Type};

use crate::store::{ShardId, StoreError, StoredValue};

/// A Rust value that can be a parameter, or an element of an array parameter.
pub(super) trait Parameter {
    type Sql: ToSql + Send + Sync;
    const TYPE: Type;
    const ARRAY: Type;

    fn into_sql(self) -> Self::Sql;
}

impl Parameter for u64 {
    type Sql = i64;
    const TYPE: Type = Type::INT8;
    const ARRAY: Type = Type::INT8_ARRAY;

    fn into_sql(self) -> i64 {
        self.cast_signed()
    }
}

impl Parameter for u16 {
    type Sql = i32;
    const TYPE: Type = Type::INT4;
    const ARRAY: Type = Type::INT4_ARRAY;

    fn into_sql(self) -> i32 {
        self.into()
    }
}

impl Parameter for &str {
    type Sql = Self;
    const TYPE: Type = Type::TEXT;
    const ARRAY: Type = Type::TEXT_ARRAY;

    fn into_sql(self) -> Self {
        self
    }
}

impl Parameter for &[u8] {
    type Sql = Self;
    const TYPE: Type = Type::BYTEA;
    const ARRAY: Type = Type::BYTEA_ARRAY;

    fn into_sql(self) -> Self {
        self
    }
}

impl<P: Parameter> Parameter for Option<P> {
    type Sql = Option<P::Sql>;
    const TYPE: Type = P::TYPE;
    const ARRAY: Type = P::ARRAY;

    fn into_sql(self) -> Self::Sql {
        self.map(P::into_sql)
    }
}

/// Collects the parameters of one statement. Each method returns the placeholder to write.
#[derive(Default)]
pub(super) struct Statement<'a> {
    parameters: Vec<(Box<dyn ToSql + Send + Sync + 'a>, Type)>,
}

impl<'a> Statement<'a> {
    pub(super) fn value<P: Parameter<Sql: 'a>>(&mut self, value: P) -> String {
        self.parameters.push((Box::new(value.into_sql()), P::TYPE));
        format!("${}", self.parameters.len())
    }

    /// Adds an array that has one element for each of `rows`.
    pub(super) fn column<'r, R, P: Parameter<Sql: 'a>>(
        &mut self,
        rows: &'r [R],
        element: impl Fn(&'r R) -> P,
    ) -> String {
        let array: Vec<_> = rows.iter().map(|row| element(row).into_sql()).collect();
        self.parameters.push((Box::new(array), P::ARRAY));
        format!("${}", self.parameters.len())
    }

    pub(super) fn parameters(&self) -> Vec<(&(dyn ToSql + Sync), Type)> {
        self.parameters.iter().map(|(value, kind)| (&**value as _, kind.clone())).collect()
    }
}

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

/// Reads text from a `bytea` column.
pub(super) fn text(row: &Row, column: &str) -> Result<Arc<str>, StoreError> {
    let text = str::from_utf8(get(row, column)?);
    text.map(Arc::from).map_err(|_| StoreError::Damaged(format!("a row's {column} is not UTF-8")))
}

pub(super) fn value(row: &Row) -> Result<StoredValue, StoreError> {
    Ok(StoredValue::from_columns(get(row, "version")?, get(row, "value")?))
}

/// Returns the only row of a result.
pub(super) fn only(rows: &[Row]) -> Result<&Row, StoreError> {
    match rows {
        [row] => Ok(row),
        _ => Err(StoreError::Damaged(format!("there are {} rows where one belongs", rows.len()))),
    }
}
