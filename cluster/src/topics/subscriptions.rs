//! The topics that have subscribers on this node, and what the peers have yet to be told of them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use airside_core::RemoteMessage;
use tokio::sync::Notify;

use super::any_buffer::{AnyBuffer, typed_buffer};
use super::bucket::Bucket;
use super::buffer::{Buffer, BufferBudget};
use super::encoded::TopicName;
use super::error::TopicError;
use super::pubsub::ConnectionId;
use super::settings::TopicSettings;

/// This node's subscriptions, by bucket and topic.
pub(super) struct Subscriptions {
    buckets: BTreeMap<Bucket, BucketState>,
    /// The version of this node's interests. It rises each time a bucket is added.
    version: u64,
    unannounced: BTreeMap<ConnectionId, UnannouncedBuckets>,
    topic_count: usize,
    subscription_count: usize,
    max_subscriptions: usize,
    budget: Arc<BufferBudget>,
    is_stopped: bool,
}

struct BucketState {
    /// The version of the interests that added this bucket.
    version: u64,
    topics: BTreeMap<Arc<str>, TopicState>,
}

struct TopicState {
    buffer: Arc<dyn AnyBuffer>,
    subscribers: usize,
}

/// The buckets that were added or removed since the last announcement on one connection.
struct UnannouncedBuckets {
    buckets: BTreeSet<Bucket>,
    is_first: bool,
    wake: Arc<Notify>,
}

/// The content of an `Interests` record.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct InterestChanges {
    pub(super) version: u64,
    pub(super) added: Vec<Bucket>,
    pub(super) removed: Vec<Bucket>,
}

impl Subscriptions {
    pub(super) fn new(settings: &TopicSettings, budget: Arc<BufferBudget>) -> Self {
        Self {
            buckets: BTreeMap::new(),
            version: 0,
            unannounced: BTreeMap::new(),
            topic_count: 0,
            subscription_count: 0,
            max_subscriptions: settings.max_subscriptions,
            budget,
            is_stopped: false,
        }
    }

    /// Counts one more subscriber of `topic`. Returns the topic's buffer, and the version of the
    /// interests that a peer must follow to send to it.
    pub(super) fn add<M: RemoteMessage + Sync>(
        &mut self,
        topic: &TopicName,
    ) -> Result<(Arc<Buffer<M>>, u64), TopicError> {
        if self.is_stopped {
            return Err(TopicError::stopped());
        }
        if self.subscription_count >= self.max_subscriptions {
            let limit = self.max_subscriptions;
            return Err(TopicError::limit_reached("subscriptions", limit, "max-subscriptions"));
        }
        if !self.buckets.contains_key(&topic.bucket) {
            self.version += 1;
            self.mark_unannounced(topic.bucket);
        }
        let new_bucket = || BucketState { version: self.version, topics: BTreeMap::new() };
        let bucket = self.buckets.entry(topic.bucket).or_insert_with(new_bucket);
        let state = bucket.topics.entry(topic.text.clone()).or_insert_with(|| {
            self.topic_count += 1;
            TopicState { buffer: Buffer::<M>::new(self.budget.clone()), subscribers: 0 }
        });
        let buffer = typed_buffer(topic, state.buffer.clone())?;
        state.subscribers += 1;
        self.subscription_count += 1;
        Ok((buffer, bucket.version))
    }

    /// Counts one subscriber less. The caller must still hold the buffer, so that no message is
    /// dropped under the lock.
    pub(super) fn remove(&mut self, topic: &TopicName) {
        let Some(bucket) = self.buckets.get_mut(&topic.bucket) else { return };
        let Some(state) = bucket.topics.get_mut(&topic.text) else { return };
        state.subscribers -= 1;
        self.subscription_count -= 1;
        if state.subscribers == 0 {
            bucket.topics.remove(&topic.text);
            self.topic_count -= 1;
        }
        if bucket.topics.is_empty() {
            self.buckets.remove(&topic.bucket);
            self.mark_unannounced(topic.bucket);
        }
    }

    fn mark_unannounced(&mut self, bucket: Bucket) {
        for unannounced in self.unannounced.values_mut() {
            unannounced.buckets.insert(bucket);
            unannounced.wake.notify_one();
        }
    }

    /// Returns the buffer of `topic`, if it has subscribers.
    pub(super) fn buffer(&self, topic: &TopicName) -> Option<Arc<dyn AnyBuffer>> {
        self.buffer_as_of(topic, u64::MAX)
    }

    /// Returns the buffer of `topic`, if its bucket has been wanted without a break since `version`
    /// of the interests. A peer that follows an older version may skip what it publishes next.
    pub(super) fn buffer_as_of(
        &self,
        topic: &TopicName,
        version: u64,
    ) -> Option<Arc<dyn AnyBuffer>> {
        let bucket = self.buckets.get(&topic.bucket).filter(|bucket| bucket.version <= version)?;
        Some(bucket.topics.get(&topic.text)?.buffer.clone())
    }

    pub(super) fn buffers_in(&self, buckets: &[Bucket]) -> Vec<Arc<dyn AnyBuffer>> {
        buffers_of(buckets.iter().filter_map(|bucket| self.buckets.get(bucket)))
    }

    pub(super) fn all_buffers(&self) -> Vec<Arc<dyn AnyBuffer>> {
        buffers_of(self.buckets.values())
    }

    /// Starts to collect changes for a new connection, and returns the current version. `wake` is
    /// notified of each change.
    pub(super) fn open(&mut self, id: ConnectionId, wake: Arc<Notify>) -> u64 {
        let buckets = self.buckets.keys().copied().collect();
        self.unannounced.insert(id, UnannouncedBuckets { buckets, is_first: true, wake });
        self.version
    }

    pub(super) fn close(&mut self, id: ConnectionId) {
        self.unannounced.remove(&id);
    }

    /// Takes the changes that have not been announced on the connection `id`.
    pub(super) fn poll_changes(&mut self, id: ConnectionId) -> Option<InterestChanges> {
        let unannounced = self.unannounced.get_mut(&id)?;
        // The first record is sent even if it is empty. Until then, the peer sends everything.
        if !unannounced.is_first && unannounced.buckets.is_empty() {
            return None;
        }
        unannounced.is_first = false;
        let changed = std::mem::take(&mut unannounced.buckets);
        let (added, removed) = changed.iter().partition(|it| self.buckets.contains_key(it));
        Some(InterestChanges { version: self.version, added, removed })
    }

    /// Refuses further subscriptions, and returns the buffers for the caller to close.
    pub(super) fn stop(&mut self) -> Vec<Arc<dyn AnyBuffer>> {
        self.is_stopped = true;
        self.unannounced.clear();
        self.all_buffers()
    }

    /// Returns the number of topics and the number of subscriptions.
    pub(super) fn counts(&self) -> (usize, usize) {
        (self.topic_count, self.subscription_count)
    }
}

fn buffers_of<'a>(buckets: impl Iterator<Item = &'a BucketState>) -> Vec<Arc<dyn AnyBuffer>> {
    buckets.flat_map(|bucket| bucket.topics.values()).map(|topic| topic.buffer.clone()).collect()
}
