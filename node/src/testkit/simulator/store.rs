//! The simulated store of durable entities.

use std::collections::BTreeMap;

use airside_core::Config;
use airside_durable::{DurableSettings, MemoryStore, StoreConditions};

use super::Simulation;
use crate::durable::NodeStore;
use crate::error::StartError;

/// The stores of a simulation, by the text of `airside.durable.store`.
#[derive(Default)]
pub(super) struct SimulatedStores {
    stores: BTreeMap<Option<String>, MemoryStore>,
    conditions: StoreConditions,
}

impl Simulation {
    /// Returns the store of a node with this `config`. It is in memory, whatever the config names.
    pub(super) fn store_for(&self, config: &Config) -> Result<NodeStore, StartError> {
        let settings = DurableSettings::read(config)?;
        let name = DurableSettings::store_text(config)?;
        let SimulatedStores { stores, conditions } = &mut *self.stores.lock();
        let seed = self.seed().wrapping_mul(1 << 16).wrapping_add(stores.len() as u64);
        let store = stores.entry(name).or_insert_with(|| MemoryStore::new(seed));
        store.set_conditions(*conditions);
        Ok(NodeStore { store: store.clone().into(), settings })
    }

    /// Sets the delays and faults of the store of durable entities, for the calls from now on.
    pub fn set_store_conditions(&self, conditions: StoreConditions) {
        let mut simulated = self.stores.lock();
        simulated.conditions = conditions;
        for store in simulated.stores.values() {
            store.set_conditions(conditions);
        }
    }

    /// The number of commits that have reached the store.
    pub fn store_commits(&self) -> u64 {
        self.stores.lock().stores.values().map(MemoryStore::commits).sum()
    }

    /// The number of stored messages that wait for their receivers. Reminders are not counted.
    pub fn stored_messages(&self) -> usize {
        self.stores.lock().stores.values().map(MemoryStore::waiting_messages).sum()
    }

    /// The number of stored messages and reminders that have failed too often.
    pub fn stored_dead_letters(&self) -> usize {
        self.stores.lock().stores.values().map(MemoryStore::dead_letter_count).sum()
    }
}
