//! The sender's side: [`ActorRef`], what stands behind one, and replies.

mod actor_ref;
mod alarm;
mod ask;
mod envelope;
mod family;
mod inflow;
mod mapped;
mod recipient;
mod reply;
pub(crate) mod scope;
mod slot;
mod termination;

pub use actor_ref::{ActorRef, Stopping};
pub use envelope::{Envelope, Refusal, SendError, Sending, Sent, Trail};
pub use family::Family;
pub(crate) use family::Named;
pub use inflow::Inflow;
pub use recipient::{ActorId, Control, End, Recipient, Share, WireRef};
pub use reply::ReplyTo;
pub(crate) use reply::{FarReply, Port};
pub(crate) use slot::Slot;
pub use termination::{StopReason, Terminated};
