//! The sender's side: [`ActorRef`], the traits behind it, and asks with their replies.

mod actor_ref;
mod ask;
mod ask_table;
mod ask_timeout;
mod carried_asks;
pub(crate) mod current_actor;
mod envelope;
mod handle;
mod held_reply;
mod load_watcher;
mod mapped;
mod pending_inbound;
mod recipient;
mod reply;
mod reply_slot;
mod termination;
mod wire_ref;

pub use actor_ref::{ActorRef, Stopping};
pub(crate) use carried_asks::{SerializedAsks, WeakAsk};
pub(crate) use envelope::Rejected;
pub use envelope::{Envelope, Metadata, RequestGuard, SendError, SendProgress, SendResult};
pub use handle::{ActorControl, ActorHandle, ActorId, RouteeStatus, StopMode};
pub(crate) use handle::{LocalActor, SharedMailboxLoad};
pub use held_reply::{HeldReply, holding_replies};
pub use load_watcher::LoadWatcher;
pub(crate) use load_watcher::LoadWatchers;
pub use pending_inbound::PendingInbound;
pub use recipient::Recipient;
pub use reply::ReplyTo;
pub(crate) use reply::{RemoteReply, ReplyTarget};
pub(crate) use reply_slot::ReplySlot;
pub use termination::{StopReason, Terminated};
pub use wire_ref::WireRef;
