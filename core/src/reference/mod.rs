//! The sender's side: [`ActorRef`], what stands behind one, and replies.

mod actor_ref;
mod alarm;
mod ask;
mod control;
mod envelope;
mod family;
mod inflow;
mod mapped;
mod recipient;
mod reply;
pub(crate) mod scope;
mod slot;
mod termination;
mod wire_ref;

pub use actor_ref::{ActorRef, Stopping};
pub use control::{ActorId, Control, End, Share};
pub use envelope::{Envelope, Refusal, SendError, Sending, Sent, Trail};
pub(crate) use family::{Family, Named};
pub use inflow::Inflow;
pub use recipient::Recipient;
pub use reply::ReplyTo;
pub(crate) use reply::{FarReply, Port};
pub(crate) use slot::Slot;
pub use termination::{StopReason, Terminated};
pub use wire_ref::WireRef;
