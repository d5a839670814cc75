//! One actor that peers can reach.
//!
//! The network thread only queues bytes here. A pump on the actor's own executor decodes them,
//! and exists only while there is something to pump.

use std::collections::VecDeque;
use std::mem;
use std::sync::{Arc, Weak};

use airside_core::StopReason;
use airside_core::internal::actors::StopMode;
use airside_core::internal::runtime::TaskSpawner;
use airside_core::internal::util::Lock;
use airside_core::internal::wire::{RefResolver, WireRef};

use super::batch::{ExportTarget, InboundBatch};
use super::receive_state::ReceiveState;
use crate::frame::terminated;

pub(super) struct Export {
    pub(super) wire: WireRef,
    pub(super) target: Arc<ExportTarget>,
    task_spawner: TaskSpawner,
    state: Lock<ExportState>,
}

/// A stop waits in line, so that the messages before it are handled.
pub(super) enum ExportItem {
    Messages(InboundBatch),
    Stop,
}

#[derive(Default)]
struct ExportState {
    items: VecDeque<ExportItem>,
    is_delivering: bool,
    watchers: Vec<Weak<ReceiveState>>,
}

impl Export {
    pub(super) fn new(wire: WireRef, target: ExportTarget, task_spawner: TaskSpawner) -> Self {
        Self { wire, target: Arc::new(target), task_spawner, state: Lock::default() }
    }

    pub(super) fn push(self: &Arc<Self>, item: ExportItem, resolver: &Arc<dyn RefResolver>) {
        let mut state = self.state.lock();
        state.items.push_back(item);
        if !mem::replace(&mut state.is_delivering, true) {
            drop(state);
            self.task_spawner.spawn(self.clone().deliver_queued(resolver.clone()));
        }
    }

    async fn deliver_queued(self: Arc<Self>, resolver: Arc<dyn RefResolver>) {
        loop {
            let item = self.state.lock().items.pop_front();
            match item {
                Some(ExportItem::Messages(batch)) => batch.deliver(&resolver).await,
                Some(ExportItem::Stop) => self.target.local_target.lifecycle().stop(StopMode::Stop),
                None => {}
            }
            if self.finish_if_empty() {
                return;
            }
            tokio::task::yield_now().await;
        }
    }

    /// Notes that the pump ends, unless there is more for it.
    fn finish_if_empty(&self) -> bool {
        let mut state = self.state.lock();
        state.is_delivering = !state.items.is_empty();
        if !state.is_delivering {
            state.items.shrink_to(4);
        }
        !state.is_delivering
    }

    pub(super) fn set_watched(&self, by: &Arc<ReceiveState>, is_watched: bool) {
        let watchers = &mut self.state.lock().watchers;
        watchers.retain(|it| it.strong_count() > 0 && it.as_ptr() != Arc::as_ptr(by));
        watchers.extend(is_watched.then(|| Arc::downgrade(by)));
    }

    /// Refuses what still waits, for the executor may have ended too, and tells the watchers.
    pub(super) fn finish(&self, reason: &StopReason) {
        let mut state = self.state.lock();
        let (items, watchers) = (mem::take(&mut state.items), mem::take(&mut state.watchers));
        drop((state, items));
        for session in watchers.iter().filter_map(Weak::upgrade) {
            session.link.send_barrier(session.epoch, &terminated(self.wire.export, reason));
        }
    }
}
