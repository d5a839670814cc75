//! Sending envelopes, and reporting the messages that cannot be delivered.

use std::sync::Arc;
use std::time::Duration;

pub use crate::dead_letters::DeadLetters;
pub use crate::error::DeliveryError;
pub use crate::reference::{
    Envelope, HeldReply, Metadata, PendingInbound, Recipient, RequestGuard, SendProgress,
    SendResult, holding_replies,
};
use crate::{ActorRef, ActorSystem, AskError, ReplyTo};

/// Returns the recipient behind `actor`, which accepts envelopes.
pub fn recipient<M>(actor: &ActorRef<M>) -> &dyn Recipient<M> {
    &*actor.0
}

/// Returns the dead letter recorder of `system`.
pub fn dead_letters(system: &ActorSystem) -> Arc<DeadLetters> {
    system.shared().dead_letters.clone()
}

/// Does the same as [`ActorRef::ask`]. The request holds `guard` until the actor takes it, or until
/// it is dropped or has been serialized, even if the caller stops waiting before that.
pub async fn ask_holding<M: Send + 'static, T: Send + 'static>(
    actor: &ActorRef<M>,
    request: impl FnOnce(ReplyTo<T>) -> M,
    timeout: Duration,
    guard: impl RequestGuard,
) -> Result<T, AskError> {
    actor.ask_with(request, timeout, Some(Metadata::holding(guard))).await
}

/// Does the same as [`ActorRef::send`]. The message holds `guard` until the actor takes it, or until
/// it is dropped or has been serialized.
pub async fn send_holding<M: Send + 'static>(
    actor: &ActorRef<M>,
    message: M,
    guard: impl RequestGuard,
) -> Result<(), DeliveryError> {
    let envelope = Envelope { message, ask: 0, metadata: Some(Metadata::holding(guard)) };
    actor.0.send(envelope).finish().await.map_err(|rejected| rejected.discard())
}
