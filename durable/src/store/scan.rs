//! Reading a page of rows from each of many shards in one call.

use std::sync::Arc;

use super::{EntityId, EventRow, Message, Millis, Reminder, StoreError, TypeName};

/// The rows of a page are shared among its shards, but each shard gets at least the minimum.
const PAGE_ROWS: usize = 1024;
const MIN_ROWS_PER_SHARD: usize = 16;
/// A page ends with the row that takes its values to this size.
pub(super) const PAGE_BYTES: usize = 4 << 20;

/// Asks for the rows of some shards, each from its own cursor. The rows come shard by shard, in the
/// order of `cursors`.
#[derive(Clone, Debug)]
pub(crate) struct Scan<C> {
    pub(crate) entity_type: TypeName,
    pub(crate) cursors: Vec<(u16, C)>,
}

/// The first reminder to include. Reminders sort by these fields.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ReminderCursor {
    pub(crate) due: Millis,
    pub(crate) entity: EntityId,
    pub(crate) name: Arc<str>,
}

/// One shard's part of a page.
#[derive(Debug)]
pub(crate) struct ShardPage<R> {
    pub(crate) rows: Vec<R>,
    /// Whether the shard has no further rows.
    pub(crate) is_complete: bool,
}

/// A row that a scan can return.
pub(crate) trait ScannedRow {
    fn shard(&self) -> u16;
    fn value_len(&self) -> usize;
}

macro_rules! impl_scanned_row {
    ($($row:ty),*) => {$(
        impl ScannedRow for $row {
            fn shard(&self) -> u16 {
                self.shard.number
            }

            fn value_len(&self) -> usize {
                self.value.bytes.len()
            }
        }
    )*};
}

impl_scanned_row!(Message, Reminder, EventRow);

impl<C> Scan<C> {
    pub(super) fn rows_per_shard(&self) -> usize {
        MIN_ROWS_PER_SHARD.max(PAGE_ROWS / self.cursors.len().max(1))
    }

    /// Divides the rows of a page among the shards, in the order of the cursors.
    pub(crate) fn split<R: ScannedRow>(&self, rows: Vec<R>) -> Vec<ShardPage<R>> {
        let is_cut = rows.iter().map(R::value_len).sum::<usize>() >= PAGE_BYTES;
        let mut rest = rows.into_iter().peekable();
        let mut pages = Vec::new();
        for (shard, _) in &self.cursors {
            let mut rows = Vec::new();
            while let Some(row) = rest.next_if(|row| row.shard() == *shard) {
                rows.push(row);
            }
            let may_be_cut = is_cut && rest.peek().is_none();
            let is_complete = rows.len() < self.rows_per_shard() && !may_be_cut;
            pages.push(ShardPage { rows, is_complete });
        }
        debug_assert!(rest.peek().is_none(), "the rows come in the order of the cursors");
        pages
    }

    /// Makes a page, for a store that reads the shards one by one. `read_shard` must add a shard's
    /// rows in order, until the page has no more room.
    pub(super) fn collect<R: ScannedRow>(
        &self,
        mut read_shard: impl FnMut(u16, &C, &mut PageBuilder<R>) -> Result<(), StoreError>,
    ) -> Result<Vec<R>, StoreError> {
        let mut page = PageBuilder { rows: Vec::new(), bytes: 0, rows_left: 0 };
        for (shard, cursor) in &self.cursors {
            page.rows_left = self.rows_per_shard();
            if page.has_room() {
                read_shard(*shard, cursor, &mut page)?;
            }
        }
        Ok(page.rows)
    }
}

/// A page that is being filled.
pub(super) struct PageBuilder<R> {
    rows: Vec<R>,
    bytes: usize,
    /// How many more rows the current shard may add.
    rows_left: usize,
}

impl<R: ScannedRow> PageBuilder<R> {
    pub(super) fn has_room(&self) -> bool {
        self.rows_left > 0 && self.bytes < PAGE_BYTES
    }

    pub(super) fn push(&mut self, row: R) {
        self.bytes += row.value_len();
        self.rows_left -= 1;
        self.rows.push(row);
    }
}
