//! The optional features of the protocol. Each is a bit in a node's handshake.

/// A set of optional features. A node uses a feature only if its peer has announced it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Capabilities(pub(crate) u64);

impl Capabilities {
    /// The node sends and reads system traffic on a second unidirectional stream.
    pub(crate) const SYSTEM_STREAM: Self = Self(1);
    /// The node sends and understands the `HeldCredit` frame.
    pub(crate) const HELD_CREDIT: Self = Self(1 << 1);
    /// The node understands the `GracefulStop` frame.
    pub(crate) const GRACEFUL_STOP: Self = Self(1 << 2);
    /// The node sends and understands the `Chunk` frame, and so takes part in topics.
    pub(crate) const CHANNELS: Self = Self(1 << 3);
    /// The features of this release.
    pub(crate) const SUPPORTED: Self = Self(
        Self::SYSTEM_STREAM.0 | Self::HELD_CREDIT.0 | Self::GRACEFUL_STOP.0 | Self::CHANNELS.0,
    );

    pub(crate) fn has(self, feature: Self) -> bool {
        self.0 & feature.0 == feature.0
    }
}
