//! The parameters of a statement.
//!
//! Many rows go into one statement as one array for each column, which `unnest` turns back into
//! rows. PostgreSQL's integers are signed, so a `u64` is stored with the same bits.

use tokio_postgres::types::{ToSql, Type};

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
