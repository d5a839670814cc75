//! The `airside.cluster.topics` block.

use airside_core::ConfigError;
use airside_core::internal::config::ConfigBlock;

/// The settings of topics, presence and discovery. `reference.conf` describes each of them.
#[derive(Clone, Debug)]
pub(crate) struct TopicSettings {
    pub(super) buffer: usize,
    pub(super) buffer_size: usize,
    pub(super) total_buffer_size: usize,
    pub(super) send_buffer_size: usize,
    pub(super) max_subscriptions: usize,
    pub(super) max_entries: usize,
}

impl TopicSettings {
    pub(crate) fn read(block: &ConfigBlock) -> Result<Self, ConfigError> {
        block.check_keys(&[])?;
        Ok(Self {
            buffer: block.number("buffer", 1..=100_000_000)?,
            buffer_size: block.bytes("buffer-size", 1 << 10..=1 << 30)?,
            total_buffer_size: block.bytes("total-buffer-size", 1 << 10..=usize::MAX)?,
            send_buffer_size: block.bytes("send-buffer-size", 64 << 10..=1 << 30)?,
            max_subscriptions: block.number("max-subscriptions", 1..=1_000_000_000)?,
            max_entries: block.number("max-entries", 1..=1_000_000_000)?,
        })
    }
}
