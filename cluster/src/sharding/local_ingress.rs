//! The sender's handle to an ingress on its own node.

use std::sync::Arc;

use airside_core::internal::actors::StopMode;
use airside_core::internal::delivery::Metadata;
use airside_core::internal::wire::{LocalTarget, RefResolver, SendMetadata, SerializedMessage};

use super::region_proxy::RegionProxy;
use super::shard_proxy::BufferPermit;

/// Delivers this node's messages to a shard that this node owns, on the sender's thread.
///
/// Dropping the last reference closes the ingress. Each delivery holds one, so the ingress closes
/// after the last message without a lock being held while user code runs.
pub(super) struct LocalIngress {
    target: Arc<dyn LocalTarget>,
    region: Arc<RegionProxy>,
    resolver: Arc<dyn RefResolver>,
}

impl LocalIngress {
    pub(super) fn new(target: Arc<dyn LocalTarget>, region: Arc<RegionProxy>) -> Self {
        Self { target, resolver: region.context.cluster.resolver(), region }
    }

    /// Returns false if the owner has closed the ingress, because it has lost the shard.
    pub(super) fn is_open(&self) -> bool {
        self.target.lifecycle().is_open()
    }

    /// Decodes the message and gives it to the shard. `permit` serves as the message's credit.
    pub(super) fn deliver(
        &self,
        serialized: &SerializedMessage,
        send_metadata: &SendMetadata,
        permit: BufferPermit,
    ) {
        let mut metadata = Metadata::from_node(permit);
        if let Some(trace) = &send_metadata.trace {
            metadata = metadata.with_trace(trace);
        }
        let borrowed = SerializedMessage {
            codec: serialized.codec,
            schema_hash: serialized.schema_hash,
            body: &serialized.body[..],
            reply_channels: serialized.reply_channels.clone(),
        };
        match self.target.deliver(borrowed, send_metadata.ask, metadata, &self.resolver) {
            Ok(waiting) => debug_assert!(waiting.is_none(), "an ingress never waits"),
            Err(error) => self.region.record_dead_letter(&serialized.body, &error),
        }
    }
}

impl Drop for LocalIngress {
    fn drop(&mut self) {
        self.target.lifecycle().stop(StopMode::Stop);
    }
}
