//! Topics, presence and discovery.
//!
//! There is no broker. On each connection, a node announces the buckets in which it has subscribers
//! and the entries of its directory, which are its presences and registrations. It sends each
//! publication once to each peer that wants the bucket, and that peer fans it out.
//!
//! ```text
//! Topic::publish → Outbox → channel → delivery → Buffer → Subscription
//! Subscriptions, Directory → announcer → channel → driver → the peer's Outbox, Directory
//! ```
//!
//! A channel loses nothing while its connection lasts. So a message can be lost in only four ways,
//! and each of them causes a [`Gap`]:
//!
//! | Loss | Who reports it |
//! |---|---|
//! | The connection ends, or there is none | `delivery` at once, and the next connection's `Start` |
//! | The publisher does not yet know of the subscriber | `peers`, if the acknowledgement is late |
//! | The publisher's outbox is full | `outbox` |
//! | The subscriber's buffer is full | `buffer` |

mod actor_tasks;
mod announcer;
mod any_buffer;
mod bucket;
mod buffer;
mod changes;
mod delivery;
mod directory;
mod discovery;
mod driver;
mod encoded;
mod error;
mod forwarding;
mod gap;
mod held;
mod limits;
mod outbox;
mod own_entries;
mod peers;
mod presence;
mod publishing;
mod pubsub;
mod settings;
mod subscriptions;
#[cfg(test)]
mod tests;
mod topic;
mod wire;

pub use changes::{Change, Changes};
pub(crate) use directory::EntryId;
pub use discovery::Listing;
pub(crate) use discovery::RegisteredActor;
pub use encoded::Publication;
pub use error::{TopicError, TopicErrorKind};
pub use gap::Gap;
pub use held::HeldPublications;
pub use presence::{Presence, PresenceGuard, Present};
pub use pubsub::{PubSub, TopicStats};
pub(crate) use settings::TopicSettings;
pub use topic::{Subscription, Topic};
#[cfg(feature = "fuzzing")]
pub(crate) use wire::fuzz_records;
