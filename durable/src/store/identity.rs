//! Recognising a store: its format, its tables, its id, and the quorum that it belongs to.

use super::StoreError;

/// The version of the tables' format.
pub(super) const FORMAT: i64 = 1;
/// The tables of this format. Every format has the first one.
pub(super) const TABLES: [&str; 9] = [
    "airside_store",
    "airside_shards",
    "airside_states",
    "airside_messages",
    "airside_dead_letters",
    "airside_reminders",
    "airside_events",
    "airside_positions",
    "airside_requests",
];

/// Returns the id for a new store.
pub(super) fn random_id() -> Result<String, StoreError> {
    let bytes = ring::rand::generate::<[u8; 16]>(&ring::rand::SystemRandom::new());
    let bytes = bytes.map_err(|_| StoreError::Failed("the system has no randomness".into()))?;
    Ok(hex::encode(bytes.expose()))
}

pub(super) fn check_format(format: i64) -> Result<(), StoreError> {
    match format {
        FORMAT => Ok(()),
        newer if newer > FORMAT => Err(StoreError::Newer(newer)),
        other => Err(StoreError::Damaged(format!("there is no format {other}"))),
    }
}

/// The row that identifies a store.
pub(super) struct Identity {
    pub(super) id: String,
    /// The Raft group of the quorum that uses the store.
    pub(super) group: Option<u64>,
}

impl Identity {
    /// Checks that this is still the store `id`, and that the quorum `group` may use it.
    pub(super) fn check(&self, id: &str, group: u64) -> Result<(), StoreError> {
        if self.id != id {
            let why = "it was replaced after this node started; restart the node";
            return Err(StoreError::Foreign(why.into()));
        }
        if self.group.is_some_and(|own| own != group) {
            let why = "it belongs to another quorum; if that quorum is gone for good, stop all its \
                nodes and run `airside store adopt`";
            return Err(StoreError::Foreign(why.into()));
        }
        Ok(())
    }
}
