//! Sending envelopes, and reporting the messages that cannot be delivered.

use std::sync::Arc;

pub use crate::dead_letters::DeadLetters;
pub use crate::error::DeliveryError;
pub use crate::reference::{
    Envelope, Metadata, PendingInbound, Recipient, SendProgress, SendResult,
};
use crate::{ActorRef, ActorSystem};

/// Returns the recipient behind `actor`, which accepts envelopes.
pub fn recipient<M>(actor: &ActorRef<M>) -> &dyn Recipient<M> {
    &*actor.0
}

/// Returns the dead letter recorder of `system`.
pub fn dead_letters(system: &ActorSystem) -> Arc<DeadLetters> {
    system.shared().dead_letters.clone()
}
