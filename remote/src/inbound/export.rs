//! One actor that peers can reach.
//!
//! The network thread only queues undecoded messages here. A delivery task on the actor's own
//! executor decodes and delivers them. That task exists only while the queue has items.

use std::collections::VecDeque;
use std::mem;
use std::sync::{Arc, Weak};

use airside_core::StopReason;
use airside_core::internal::actors::StopMode;
use airside_core::internal::runtime::TaskSpawner;
use airside_core::internal::util::Lock;
use airside_core::internal::wire::{RefResolver, WireRef};

use super::batch::{ExportTarget, InboundBatch};
use super::expiry::ExpiredRequests;
use super::receive_state::ReceiveState;
use crate::frame::terminated_header;
use crate::traffic_class::TrafficClass;

/// An exported actor, with its queue of undecoded messages and its remote watchers.
pub(super) struct Export {
    pub(super) wire: WireRef,
    pub(super) target: Arc<ExportTarget>,
    pub(super) class: TrafficClass,
    pub(super) expired_requests: Arc<ExpiredRequests>,
    task_spawner: TaskSpawner,
    state: Lock<ExportState>,
}

/// An item in an export's queue. A stop is queued too, so that the messages before it are handled.
pub(super) enum ExportItem {
    Messages(InboundBatch),
    Stop(StopMode),
}

/// The mutable part of an [`Export`].
#[derive(Default)]
struct ExportState {
    items: VecDeque<ExportItem>,
    /// Whether the delivery task exists.
    is_delivering: bool,
    /// The connections whose peers watch the actor.
    watchers: Vec<Weak<ReceiveState>>,
}

impl Export {
    pub(super) fn new(
        wire: WireRef,
        target: ExportTarget,
        task_spawner: TaskSpawner,
        expired_requests: ExpiredRequests,
    ) -> Self {
        Self {
            class: TrafficClass::of(&wire.message),
            wire,
            target: Arc::new(target),
            expired_requests: Arc::new(expired_requests),
            task_spawner,
            state: Lock::default(),
        }
    }

    /// Queues `item`, and starts the delivery task unless it is running.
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
                Some(ExportItem::Stop(mode)) => self.target.local_target.lifecycle().stop(mode),
                None => {}
            }
            if self.finish_if_empty() {
                return;
            }
            tokio::task::yield_now().await;
        }
    }

    /// If the queue is empty, records that the delivery task ends, and returns true.
    fn finish_if_empty(&self) -> bool {
        let mut state = self.state.lock();
        debug_assert!(state.is_delivering, "only the delivery task clears this flag");
        if !state.items.is_empty() {
            return false;
        }
        state.is_delivering = false;
        state.items.shrink_to(4);
        true
    }

    /// Removes the dropped requests from the queue. The delivery task would skip them, but it may
    /// be waiting for room in the mailbox of an actor that is stuck.
    pub(super) fn sweep(&self) {
        let mut dropped = Vec::new();
        let mut emptied = Vec::new();
        let mut state = self.state.lock();
        for mut item in mem::take(&mut state.items) {
            if let ExportItem::Messages(batch) = &mut item {
                batch.remove_dropped(&mut dropped);
                if batch.is_empty() {
                    emptied.push(item);
                    continue;
                }
            }
            state.items.push_back(item);
        }
        // Dead letters and the drop of a batch take other locks.
        drop(state);
        for message in dropped {
            self.target.discard_expired(message);
        }
        drop(emptied);
    }

    /// Adds or removes the watch of one connection, and forgets the connections that are gone.
    pub(super) fn set_watched(&self, watcher: &Arc<ReceiveState>, is_watched: bool) {
        let watchers = &mut self.state.lock().watchers;
        watchers.retain(|known| known.strong_count() > 0 && known.as_ptr() != Arc::as_ptr(watcher));
        if is_watched {
            watchers.push(Arc::downgrade(watcher));
        }
    }

    /// Tells the watchers that the actor has terminated. The queued messages become dead letters
    /// here, because the executor of the delivery task may have stopped too.
    pub(super) fn finish(&self, reason: &StopReason) {
        let mut state = self.state.lock();
        let items = mem::take(&mut state.items);
        let watchers = mem::take(&mut state.watchers);
        // Dropping a batch fails its asks and refunds its credit, which takes other locks.
        drop(state);
        drop(items);
        for receive_state in watchers.iter().filter_map(Weak::upgrade) {
            let header = terminated_header(self.wire.export, reason);
            receive_state.link.send_barrier(receive_state.epoch, self.class, &header);
        }
    }
}
