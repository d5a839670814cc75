//! Publications that wait for the commit of a durable entity.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use airside_core::RemoteMessage;

use super::encoded::{EncodedBatch, Publication, TopicName};
use super::error::TopicError;
use super::gap::Gap;
use super::pubsub::PubSub;

/// The publications of a change whose commit has begun. If this is dropped without a call of
/// [`Self::publish`], the outcome of the commit is unknown, and the subscribers get a gap.
pub struct HeldPublications {
    pubsub: Arc<PubSub>,
    publications: Vec<Publication>,
}

impl PubSub {
    /// Encodes and checks a publication, without publishing it.
    pub fn prepare<M: RemoteMessage>(
        &self,
        topic: &str,
        message: &M,
    ) -> Result<Publication, TopicError> {
        let publication = Publication::new(TopicName::new(topic), message, &self.resolver)?;
        if let Some(buffer) = self.buffer_of(&publication.topic)
            && buffer.message_type() != M::NAME
        {
            return Err(TopicError::wrong_type("topic", topic, buffer.message_type(), M::NAME));
        }
        Ok(publication)
    }

    /// Holds `publications` until their change has been committed.
    pub fn hold(self: &Arc<Self>, publications: Vec<Publication>) -> HeldPublications {
        self.held.fetch_add(1, Relaxed);
        HeldPublications { pubsub: self.clone(), publications }
    }
}

impl HeldPublications {
    /// Returns about how many bytes of memory the publications take.
    pub fn size(&self) -> usize {
        self.publications.iter().map(Publication::size).sum()
    }

    /// Publishes, because the change has been committed.
    pub fn publish(mut self) {
        let pubsub = &self.pubsub;
        for publication in std::mem::take(&mut self.publications) {
            // This fails only on a node that is leaving. Its `End` record was marked incomplete,
            // because this value existed, so the other nodes give their subscribers a gap.
            let _ = pubsub.outboxes.publish(&publication);
            let Publication { topic, message_type, message, trace } = publication;
            if let Some(buffer) = pubsub.buffer_of(&topic) {
                let batch = EncodedBatch { messages: &[message.borrowed()], trace };
                pubsub.deliver(&*buffer, &topic, message_type, batch, "this node");
            }
        }
    }
}

impl Drop for HeldPublications {
    fn drop(&mut self) {
        for Publication { topic, .. } in &self.publications {
            self.pubsub.outboxes.publish_gap(topic.bucket, Gap::CommitInDoubt);
            if let Some(buffer) = self.pubsub.buffer_of(topic) {
                buffer.report_gap(Gap::CommitInDoubt);
            }
        }
        self.pubsub.held.fetch_sub(1, Relaxed);
    }
}
