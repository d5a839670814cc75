//! How nodes name an actor to each other.

use serde::{Deserialize, Serialize};

/// A ref as it travels in a message. The order and types of the fields are wire format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WireRef {
    /// The advertised address of the actor's node.
    pub address: String,
    /// The incarnation of that node.
    pub incarnation: u64,
    /// The id under which that node exports the actor.
    pub export: u64,
    /// The actor's path.
    pub path: String,
    /// The `RemoteMessage::NAME` of the actor's messages.
    pub message: String,
}
