//! What the owner of a shard keeps in memory. Nothing here calls the store.
//!
//! An [`OwnedShard`] lasts as long as the quorum's grant. It has one [`ShardSession`] for each claim
//! in the store. When a commit is refused or stays in doubt, the session ends, everything that was
//! built on it is dropped, and the shard is claimed again.

mod change;
mod delivery_queue;
#[cfg(test)]
mod delivery_queue_tests;
mod delivery_token;
mod entity_queue;
mod held_replies;
mod hosted_type;
mod owned;
mod session;
mod stored_item;

pub(crate) use change::{BatchSize, Change, NewReminder, OutgoingMessage, StateChange};
pub(crate) use delivery_queue::{ScanRequest, ScanResult};
pub(crate) use delivery_token::{DeliveryToken, NextDelivery};
pub(crate) use held_replies::{HeldChannel, HeldReplies};
pub(crate) use hosted_type::{HostedType, NudgeTarget};
pub(crate) use owned::OwnedShard;
pub(crate) use session::{ChangeNumber, ShardSession, Submission, WaitingReplies};
pub(crate) use stored_item::StoredItem;
