//! The buffer of a topic, for code that does not know the topic's message type.

use std::any::Any;
use std::sync::Arc;

use airside_core::RemoteMessage;
use airside_core::internal::wire::RefResolver;

use super::buffer::Buffer;
use super::encoded::{EncodedBatch, TopicName};
use super::error::TopicError;
use super::gap::Gap;

/// The buffer of one topic, without its message type. Its methods run users' code, so no lock may
/// be held during a call.
pub(super) trait AnyBuffer: Any + Send + Sync {
    fn message_type(&self) -> &'static str;

    /// Decodes a batch for the subscribers. A message that does not decode becomes a gap, and the
    /// first such error is returned.
    fn push_encoded(
        &self,
        encoded: EncodedBatch<'_>,
        resolver: &Arc<dyn RefResolver>,
    ) -> Result<(), TopicError>;

    fn report_gap(&self, gap: Gap);

    fn trim(&self);

    fn close(&self);
}

impl<M: RemoteMessage + Sync> AnyBuffer for Buffer<M> {
    fn message_type(&self) -> &'static str {
        M::NAME
    }

    fn push_encoded(
        &self,
        encoded: EncodedBatch<'_>,
        resolver: &Arc<dyn RefResolver>,
    ) -> Result<(), TopicError> {
        let EncodedBatch { messages, trace } = encoded;
        let mut result = Ok(());
        let mut batch = Vec::with_capacity(messages.len());
        let mut batch_size = 0;
        for message in messages {
            match message.decode(resolver) {
                Ok(decoded) => {
                    batch.push(decoded);
                    batch_size += message.body.len();
                }
                Err(error) => {
                    if !batch.is_empty() {
                        drop(self.push(std::mem::take(&mut batch), batch_size));
                        batch_size = 0;
                    }
                    self.report_gap(Gap::Undecodable);
                    result = result.and(Err(error));
                }
            }
        }
        if !batch.is_empty() {
            drop(self.push_traced(batch, batch_size, trace));
        }
        result
    }

    fn report_gap(&self, gap: Gap) {
        drop(self.push_gap(gap));
    }

    fn trim(&self) {
        drop(Buffer::trim(self));
    }

    fn close(&self) {
        drop(Buffer::close(self));
    }
}

/// Returns `buffer` as a buffer of `M`, or the error for two types under one name.
pub(super) fn typed_buffer<M: RemoteMessage + Sync>(
    topic: &TopicName,
    buffer: Arc<dyn AnyBuffer>,
) -> Result<Arc<Buffer<M>>, TopicError> {
    let in_use = buffer.message_type();
    (buffer as Arc<dyn Any + Send + Sync>)
        .downcast()
        .map_err(|_| TopicError::wrong_type("topic", &topic.text, in_use, M::NAME))
}
