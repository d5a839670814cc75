//! The local actors that peers can reach, because they were exposed or their refs were sent out.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use airside_core::internal::delivery::{DeadLetters, PendingInbound};
use airside_core::internal::runtime::TaskSpawner;
use airside_core::internal::util::Lock;
use airside_core::internal::wire::{LocalTarget, WireRef};
use futures_util::FutureExt;
use rustc_hash::FxHashMap;

use super::batch::ExportTarget;
use super::expiry::ExpiredRequests;
use super::export::Export;
use super::export_growth::ExportGrowth;
use crate::address::NodeId;

/// The registry of this node's exports.
pub(crate) struct Exports {
    local_id: NodeId,
    /// Spawns tasks on the network thread. An export is removed only on that thread, so it is never
    /// removed while the thread passes a frame to it.
    network_spawner: TaskSpawner,
    /// Delivers the messages of a target that has no executor of its own, such as a mapped ref to a
    /// remote actor.
    default_spawner: TaskSpawner,
    pub(super) dead_letters: Arc<DeadLetters>,
    /// The cost of the expired requests that wait for all exports.
    expired_total: Arc<AtomicUsize>,
    table: Lock<ExportTable>,
}

/// The exports, by export id and by the key that identifies their local target.
#[derive(Default)]
struct ExportTable {
    by_id: BTreeMap<u64, Arc<Export>>,
    by_key: FxHashMap<usize, Arc<Export>>,
    next_id: u64,
    growth: ExportGrowth,
}

impl Exports {
    pub(crate) fn new(
        local_id: NodeId,
        network_spawner: TaskSpawner,
        default_spawner: TaskSpawner,
        dead_letters: Arc<DeadLetters>,
    ) -> Self {
        Self {
            local_id,
            network_spawner,
            default_spawner,
            dead_letters,
            expired_total: Arc::default(),
            table: Lock::default(),
        }
    }

    /// Exports `local_target` until it terminates, unless `key` is already exported. Export ids
    /// count from 0.
    pub(crate) fn add(self: &Arc<Self>, key: usize, local_target: Arc<dyn LocalTarget>) -> WireRef {
        let mut table = self.table.lock();
        if let Some(export) = table.by_key.get(&key) {
            return export.wire.clone();
        }
        let id = table.next_id;
        table.next_id += 1;
        let wire = WireRef {
            address: self.local_id.address.to_string(),
            incarnation: self.local_id.incarnation,
            export: id,
            path: local_target.lifecycle().path().to_string(),
            message: local_target.message_name().to_owned(),
        };
        let (task_spawner, pending_inbound) =
            match local_target.actor_handle().and_then(|actor| actor.as_local()) {
                Some(actor) => (actor.task_spawner(), actor.pending_inbound()),
                None => (self.default_spawner.clone(), Arc::default()),
            };
        let actor_id = local_target.actor_handle().map(|actor| actor.id());
        let warning = local_target.actor_handle().and_then(|actor| table.growth.add(actor));
        let target =
            ExportTarget { local_target, pending_inbound, dead_letters: self.dead_letters.clone() };
        let expired_requests = ExpiredRequests::new(self.expired_total.clone());
        let export = Arc::new(Export::new(wire.clone(), target, task_spawner, expired_requests));
        table.by_id.insert(id, export.clone());
        table.by_key.insert(key, export.clone());
        drop(table);
        if let Some(warning) = warning {
            tracing::warn!("{warning}");
        }

        let exports = self.clone();
        self.network_spawner.spawn(async move {
            let reason = export.target.local_target.lifecycle().terminated().await;
            let mut table = exports.table.lock();
            table.by_id.remove(&id);
            table.by_key.remove(&key);
            if let Some(actor_id) = actor_id {
                table.growth.remove(actor_id);
            }
            drop(table);
            export.finish(&reason);
        });
        wire
    }

    pub(super) fn get(&self, id: u64) -> Option<Arc<Export>> {
        self.table.lock().by_id.get(&id).cloned()
    }

    pub(crate) fn local_target(&self, id: u64) -> Option<Arc<dyn LocalTarget>> {
        Some(self.get(id)?.target.local_target.clone())
    }

    pub(crate) fn pending_inbound(&self) -> Vec<Arc<PendingInbound>> {
        self.table
            .lock()
            .by_id
            .values()
            .map(|export| export.target.pending_inbound.clone())
            .collect()
    }

    pub(crate) fn count(&self) -> usize {
        self.table.lock().by_id.len()
    }

    /// Removes all exports. For each actor that has already terminated, it tells the watchers at
    /// once, so that the `Terminated` frame is queued before this node's `Goodbye`.
    pub(crate) fn clear(&self) {
        let mut table = self.table.lock();
        let exports = mem::take(&mut table.by_id);
        // The variable keeps these exports alive until the lock has been released.
        let _by_key = mem::take(&mut table.by_key);
        drop(table);
        for export in exports.values() {
            let reason = export.target.local_target.lifecycle().terminated().now_or_never();
            if let Some(reason) = reason {
                export.finish(&reason);
            }
        }
    }
}
