//! Sending envelopes, and reporting those that cannot be delivered.

use std::sync::Arc;

pub use crate::dead_letters::DeadLetters;
pub use crate::error::DeliveryError;
pub use crate::reference::{
    Envelope, Metadata, PendingInbound, Recipient, SendProgress, SendResult,
};
use crate::{ActorRef, ActorSystem};

/// What is behind `actor`.
pub fn recipient<M>(actor: &ActorRef<M>) -> &dyn Recipient<M> {
    &*actor.0
}

/// Where `system` records its dead letters.
pub fn dead_letters(system: &ActorSystem) -> Arc<DeadLetters> {
    system.0.system.dead_letters.clone()
}
