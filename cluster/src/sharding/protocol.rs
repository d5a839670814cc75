//! The requests that a sender makes of a shard's owner. The field names are wire format.

use airside_core::internal::wire::WireRef;
use airside_core::{Codec, RemoteMessage, ReplyTo};
use airside_remote::NodeId;
use serde::{Deserialize, Serialize};

/// Asks a shard region to open an ingress into a shard.
#[derive(Serialize, Deserialize)]
pub(super) struct OpenIngress {
    pub(super) shard: u16,
    pub(super) fence: u64,
    pub(super) from: NodeId,
    /// The reply is the ingress. It is `None` if the node does not run the shard under that fence,
    /// or does not run it yet.
    pub(super) reply: ReplyTo<Option<WireRef>>,
}

impl RemoteMessage for OpenIngress {
    const NAME: &'static str = "airside.locate";
    const CODEC: Codec = Codec::Cbor;
}

/// Stops the current instance of an entity. The reply is sent when that instance has terminated.
#[derive(Serialize, Deserialize)]
pub(super) struct StopEntity {
    pub(super) kill: bool,
    pub(super) reply: ReplyTo<()>,
}

impl RemoteMessage for StopEntity {
    const NAME: &'static str = "airside.dismissal";
    const CODEC: Codec = Codec::Cbor;
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::golden::{check, reply};

    #[tokio::test]
    async fn open_ingress_and_stop_entity_have_their_golden_bytes() {
        let from = NodeId { address: "a:1".parse().unwrap(), incarnation: 7 };
        check(OpenIngress::NAME, &OpenIngress { shard: 1, fence: 2, from, reply: reply() });
        check(StopEntity::NAME, &StopEntity { kill: true, reply: reply() });
    }
}
