//! The actors that peers can reach: those that were exposed, and those whose refs were sent out.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use airside_core::internal::{DeadLetters, Endpoint, Inflow, Lock, Runner, WireRef};
use futures_util::FutureExt;
use rustc_hash::FxHashMap;

use super::batch::Target;
use super::export::Export;
use crate::address::NodeId;

pub(crate) struct Exports {
    me: NodeId,
    /// Exports end on this thread alone, and so never while it hands one a frame.
    network: Runner,
    /// For an endpoint that has no executor of its own, such as a mapped ref to a remote actor.
    default: Runner,
    pub(super) dead_letters: Arc<DeadLetters>,
    table: Lock<Table>,
}

#[derive(Default)]
struct Table {
    by_id: BTreeMap<u64, Arc<Export>>,
    by_key: FxHashMap<usize, Arc<Export>>,
    next_id: u64,
}

impl Exports {
    pub(crate) fn new(
        me: NodeId,
        (network, default): (Runner, Runner),
        dead_letters: Arc<DeadLetters>,
    ) -> Self {
        Self { me, network, default, dead_letters, table: Lock::default() }
    }

    /// Exports `endpoint` until it ends. Ids count from 0.
    pub(crate) fn add(self: &Arc<Self>, key: usize, endpoint: Arc<dyn Endpoint>) -> WireRef {
        let mut table = self.table.lock();
        if let Some(export) = table.by_key.get(&key) {
            return export.wire.clone();
        }
        let (id, control) = (table.next_id, endpoint.control());
        table.next_id += 1;
        let wire = WireRef {
            address: self.me.address.to_string(),
            incarnation: self.me.incarnation,
            export: id,
            path: control.path().to_string(),
            message: endpoint.message_name().to_owned(),
        };
        let runner = control.runner().unwrap_or_else(|| self.default.clone());
        let inflow = control.inflow().unwrap_or_default();
        let target = Target { endpoint, inflow, dead_letters: self.dead_letters.clone() };
        let export = Arc::new(Export::new(wire.clone(), target, runner));
        table.by_id.insert(id, export.clone());
        table.by_key.insert(key, export.clone());
        drop(table);

        let exports = self.clone();
        self.network.spawn(async move {
            let reason = export.target.endpoint.control().terminated().await;
            let mut table = exports.table.lock();
            drop((table.by_id.remove(&id), table.by_key.remove(&key), table));
            export.finish(&reason);
        });
        wire
    }

    pub(super) fn get(&self, id: u64) -> Option<Arc<Export>> {
        self.table.lock().by_id.get(&id).cloned()
    }

    pub(crate) fn endpoint(&self, id: u64) -> Option<Arc<dyn Endpoint>> {
        Some(self.get(id)?.target.endpoint.clone())
    }

    pub(crate) fn inflows(&self) -> Vec<Arc<Inflow>> {
        self.table.lock().by_id.values().map(|export| export.target.inflow.clone()).collect()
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
            let ended = export.target.endpoint.control().terminated().now_or_never();
            ended.inspect(|reason| export.finish(reason));
        }
    }
}
