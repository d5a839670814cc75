//! The queue in which work gathers while its task is busy with the last batch.

use std::collections::VecDeque;

use airside_core::internal::util::Lock;
use tokio::sync::Notify;

/// A queue with many producers and one consumer.
pub(crate) struct WorkQueue<T> {
    items: Lock<VecDeque<T>>,
    added: Notify,
}

impl<T> Default for WorkQueue<T> {
    fn default() -> Self {
        Self { items: Lock::default(), added: Notify::new() }
    }
}

impl<T> WorkQueue<T> {
    pub(crate) fn push(&self, item: T) {
        let mut items = self.items.lock();
        items.push_back(item);
        if items.len() == 1 {
            drop(items);
            self.added.notify_one();
        }
    }

    pub(super) fn pop(&self) -> Option<T> {
        self.items.lock().pop_front()
    }

    pub(super) async fn wait_for_item(&self) {
        while self.items.lock().is_empty() {
            self.added.notified().await;
        }
    }

    /// Waits for an item, and then takes up to `limit`.
    pub(super) async fn take(&self, limit: usize) -> Vec<T> {
        self.wait_for_item().await;
        let mut items = self.items.lock();
        let count = limit.min(items.len());
        items.drain(..count).collect()
    }

    pub(super) fn retain(&self, is_kept: impl FnMut(&T) -> bool) {
        self.items.lock().retain(is_kept);
    }
}
