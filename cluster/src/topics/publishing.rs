//! Sending publications: the outboxes of all connections, and the task that empties each of them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use airside_core::internal::util::Lock;
use airside_remote::{Channel, ChannelSender};
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use super::bucket::Bucket;
use super::encoded::Publication;
use super::error::TopicError;
use super::gap::Gap;
use super::outbox::{OfferOutcome, Outbox};
use super::pubsub::ConnectionId;

/// The outbox of each open connection.
pub(super) struct Outboxes {
    state: Lock<OutboxesState>,
    /// Is notified when an outbox has shrunk or is gone.
    progress: Notify,
    /// The most bytes in one outbox.
    limit: usize,
}

#[derive(Default)]
struct OutboxesState {
    connections: BTreeMap<ConnectionId, OpenOutbox>,
    /// The buckets to which this node has ever published.
    published_buckets: BTreeSet<Bucket>,
    published: u64,
    dropped: u64,
    phase: Phase,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Phase {
    #[default]
    Publishing,
    /// The node is leaving. Each outbox ends with an `End` record.
    Finished { is_complete: bool },
}

struct OpenOutbox {
    outbox: Outbox,
    /// Wakes the task that empties the outbox.
    wake: Arc<Notify>,
}

/// What has been published so far, and what waits to be sent.
pub(super) struct SendCounts {
    pub(super) published: u64,
    pub(super) dropped: u64,
    pub(super) unsent_bytes: usize,
}

impl OpenOutbox {
    /// Calls `write` with the outbox, and wakes the sending task if it may have been idle.
    fn write<R>(&mut self, write: impl FnOnce(&mut Outbox) -> R) -> R {
        let was_empty = self.outbox.bytes() == 0;
        let result = write(&mut self.outbox);
        if was_empty && self.outbox.bytes() > 0 {
            self.wake.notify_one();
        }
        result
    }
}

impl Outboxes {
    pub(super) fn new(limit: usize) -> Self {
        Self { state: Lock::default(), progress: Notify::new(), limit }
    }

    /// Adds the outbox of a new connection. Returns what [`Self::run_sender`] needs to be woken.
    pub(super) fn open(&self, id: ConnectionId) -> Arc<Notify> {
        let mut state = self.state.lock();
        let mut outbox = Outbox::new(self.limit, &state.published_buckets);
        if let Phase::Finished { is_complete } = state.phase {
            outbox.end(is_complete);
        }
        let wake = Arc::new(Notify::new());
        state.connections.insert(id, OpenOutbox { outbox, wake: wake.clone() });
        wake
    }

    pub(super) fn close(&self, id: ConnectionId) {
        self.state.lock().connections.remove(&id);
        self.progress.notify_waiters();
    }

    /// Sends what the outbox of `id` is given, until the connection ends.
    pub(super) async fn run_sender(&self, id: ConnectionId, sender: &ChannelSender, wake: &Notify) {
        loop {
            let chunk = match self.state.lock().connections.get_mut(&id) {
                Some(open) => open.outbox.poll_chunk(),
                None => return,
            };
            let Some(chunk) = chunk else {
                wake.notified().await;
                continue;
            };
            self.progress.notify_waiters();
            if sender.send(Channel::Publications, &chunk).await.is_err() {
                return;
            }
        }
    }

    pub(super) fn change_interests(
        &self,
        id: ConnectionId,
        version: u64,
        added: &[Bucket],
        removed: &[Bucket],
    ) {
        if let Some(open) = self.state.lock().connections.get_mut(&id) {
            open.outbox.change_interests(version, added, removed);
        }
    }

    /// Queues `publication` for each peer that wants it.
    pub(super) fn publish(&self, publication: &Publication) -> Result<(), TopicError> {
        self.state.lock().publish(publication)
    }

    /// Does the same as [`Self::publish`], after waiting until those peers' outboxes have room.
    pub(super) async fn publish_when_ready(
        &self,
        publication: &Publication,
    ) -> Result<(), TopicError> {
        loop {
            // The future is created before the check, so that progress right after it is not missed.
            let progress = self.progress.notified();
            let blocked_until = {
                let mut state = self.state.lock();
                match state.blocks_until(publication.topic.bucket) {
                    Some(until) => until,
                    None => return state.publish(publication),
                }
            };
            let _ = timeout_at(blocked_until, progress).await;
        }
    }

    /// Tells the subscribers of `bucket` on other nodes that they may have missed a message.
    pub(super) fn publish_gap(&self, bucket: Bucket, gap: Gap) {
        let mut state = self.state.lock();
        state.published_buckets.insert(bucket);
        for open in state.connections.values_mut() {
            open.write(|outbox| outbox.offer_gap(bucket, gap));
        }
    }

    /// Refuses further publications, and ends each outbox.
    pub(super) fn finish(&self, is_complete: bool) {
        let mut state = self.state.lock();
        if state.phase == Phase::Publishing {
            state.phase = Phase::Finished { is_complete };
            for open in state.connections.values_mut() {
                open.write(|outbox| outbox.end(is_complete));
            }
        }
    }

    pub(super) fn stop(&self) {
        let mut state = self.state.lock();
        state.phase = Phase::Finished { is_complete: false };
        state.connections.clear();
        drop(state);
        self.progress.notify_waiters();
    }

    pub(super) fn counts(&self) -> SendCounts {
        let state = self.state.lock();
        let unsent_bytes = state.connections.values().map(|open| open.outbox.bytes()).sum();
        SendCounts { published: state.published, dropped: state.dropped, unsent_bytes }
    }
}

impl OutboxesState {
    fn publish(&mut self, publication: &Publication) -> Result<(), TopicError> {
        if self.phase != Phase::Publishing {
            return Err(TopicError::stopped());
        }
        self.published += 1;
        self.published_buckets.insert(publication.topic.bucket);
        for open in self.connections.values_mut() {
            if open.write(|outbox| outbox.offer(publication)) == OfferOutcome::Dropped {
                self.dropped += 1;
            }
        }
        Ok(())
    }

    fn blocks_until(&self, bucket: Bucket) -> Option<Instant> {
        self.connections.values().filter_map(|open| open.outbox.blocks_until(bucket)).max()
    }
}
