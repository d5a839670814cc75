//! The actors that peers can reach: those that were exposed, and those whose refs were sent out.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use airside_core::internal::delivery::{DeadLetters, PendingInbound};
use airside_core::internal::runtime::TaskSpawner;
use airside_core::internal::util::Lock;
use airside_core::internal::wire::{LocalTarget, WireRef};
use futures_util::FutureExt;
use rustc_hash::FxHashMap;

use super::batch::ExportTarget;
use super::export::Export;
use crate::address::NodeId;

pub(crate) struct Exports {
    me: NodeId,
    /// Exports end on this thread alone, and so never while it hands one a frame.
    network: TaskSpawner,
    /// For an endpoint that has no executor of its own, such as a mapped ref to a remote actor.
    default: TaskSpawner,
    pub(super) dead_letters: Arc<DeadLetters>,
    table: Lock<ExportTable>,
}

#[derive(Default)]
struct ExportTable {
    by_id: BTreeMap<u64, Arc<Export>>,
    by_key: FxHashMap<usize, Arc<Export>>,
    next_id: u64,
}

impl Exports {
    pub(crate) fn new(
        me: NodeId,
        (network, default): (TaskSpawner, TaskSpawner),
        dead_letters: Arc<DeadLetters>,
    ) -> Self {
        Self { me, network, default, dead_letters, table: Lock::default() }
    }

    /// Exports `local_target` until it ends. Ids count from 0.
    pub(crate) fn add(self: &Arc<Self>, key: usize, local_target: Arc<dyn LocalTarget>) -> WireRef {
        let mut table = self.table.lock();
        if let Some(export) = table.by_key.get(&key) {
            return export.wire.clone();
        }
        let id = table.next_id;
        table.next_id += 1;
        let wire = WireRef {
            address: self.me.address.to_string(),
            incarnation: self.me.incarnation,
            export: id,
            path: local_target.lifecycle().path().to_string(),
            message: local_target.message_name().to_owned(),
        };
        let (task_spawner, pending_inbound) =
            match local_target.actor_handle().and_then(|actor| actor.as_local()) {
                Some(actor) => (actor.task_spawner(), actor.pending_inbound()),
                None => (self.default.clone(), Arc::default()),
            };
        let target =
            ExportTarget { local_target, pending_inbound, dead_letters: self.dead_letters.clone() };
        let export = Arc::new(Export::new(wire.clone(), target, task_spawner));
        table.by_id.insert(id, export.clone());
        table.by_key.insert(key, export.clone());
        drop(table);

        let exports = self.clone();
        self.network.spawn(async move {
            let reason = export.target.local_target.lifecycle().terminated().await;
            let mut table = exports.table.lock();
            drop((table.by_id.remove(&id), table.by_key.remove(&key), table));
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

    /// Withdraws all, and gives notice of those that have ended, so that a goodbye comes after it.
    pub(crate) fn clear(&self) {
        let mut table = self.table.lock();
        let (exports, _by_key) = (mem::take(&mut table.by_id), mem::take(&mut table.by_key));
        drop(table);
        for export in exports.values() {
            let ended = export.target.local_target.lifecycle().terminated().now_or_never();
            ended.inspect(|reason| export.finish(reason));
        }
    }
}
