//! Presence, as users see it.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::marker::PhantomData;
use std::sync::Arc;

use airside_core::RemoteMessage;
use airside_core::internal::wire::RefResolver;

use super::changes::Changes;
use super::directory::{DirectoryKey, Entry, EntryKind};
use super::encoded::EncodedValue;
use super::error::TopicError;
use super::limits::{MAX_DETAILS, check_name};
use super::own_entries::OwnEntry;
use super::pubsub::PubSub;

/// Who is present in one place, such as a chat room, on any node. Each has details of type `D`.
///
/// Every node has a copy of the list. This handle is cheap to create and to clone.
pub struct Presence<D> {
    pubsub: Arc<PubSub>,
    key: DirectoryKey,
    details: PhantomData<fn(D) -> D>,
}

impl PubSub {
    /// Returns the presence `name`.
    pub fn presence<D>(self: &Arc<Self>, name: &str) -> Presence<D> {
        let key = DirectoryKey { kind: EntryKind::Presence, name: name.into() };
        Presence { pubsub: self.clone(), key, details: PhantomData }
    }
}

impl<D: RemoteMessage> Presence<D> {
    /// Makes `name` present, until the guard is dropped or this node is lost.
    ///
    /// It waits up to 2 seconds for the other nodes to list the name. A name can be present several
    /// times, as a user with two windows is. To change the details, join again and then drop the old
    /// guard.
    ///
    /// # Errors
    /// Fails if a name is invalid, the details cannot be encoded or take more than 16 KiB, the node
    /// has `max-entries` entries, or the node has stopped.
    pub async fn join(&self, name: &str, details: D) -> Result<PresenceGuard, TopicError> {
        check_name("a presence", &self.key.name)?;
        check_name("someone who is present", name)?;
        let pubsub = &self.pubsub;
        let value = EncodedValue::new(&details, D::CODEC, MAX_DETAILS, &pubsub.resolver)?;
        let new_entry = |id| Entry::new(id, self.key.clone(), name, D::NAME, value);
        let (serial, wakeups) = pubsub.directory.lock().add_own(new_entry)?;
        let guard = PresenceGuard { _entry: OwnEntry { pubsub: pubsub.clone(), serial } };
        drop(wakeups);
        pubsub.wait_for_acks(|peers| peers.have_acked_entry(serial)).await;
        Ok(guard)
    }

    /// Returns who is present, ordered by node and then by the time of joining. A node that has just
    /// started first waits to hear from the other members, or for 10 seconds if none answers.
    ///
    /// # Errors
    /// Fails if the name is invalid, or the node has stopped.
    pub async fn list(&self) -> Result<Vec<Present<D>>, TopicError> {
        check_name("a presence", &self.key.name)?;
        self.changes().into_snapshot().await
    }

    /// Returns who is present, and then each one who comes or goes.
    pub fn changes(&self) -> Changes<Present<D>> {
        Changes::new(&self.pubsub, &self.key, |entry, pubsub| {
            Some(Present { entry, resolver: pubsub.resolver.clone(), details: PhantomData })
        })
    }
}

impl<D> Clone for Presence<D> {
    fn clone(&self) -> Self {
        Self { pubsub: self.pubsub.clone(), key: self.key.clone(), details: PhantomData }
    }
}

impl<D> fmt::Debug for Presence<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Presence").field(&self.key.name).finish()
    }
}

/// Keeps a name present until it is dropped.
#[must_use = "the name is present only until the guard is dropped"]
pub struct PresenceGuard {
    _entry: OwnEntry,
}

impl fmt::Debug for PresenceGuard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PresenceGuard").finish_non_exhaustive()
    }
}

/// Someone who is present. Two values are equal if they come from the same call of
/// [`Presence::join`].
pub struct Present<D> {
    entry: Arc<Entry>,
    resolver: Arc<dyn RefResolver>,
    details: PhantomData<fn() -> D>,
}

impl<D> Present<D> {
    /// Returns the name that joined.
    pub fn name(&self) -> &str {
        &self.entry.name
    }

    /// Returns the address of the node on which the name joined.
    pub fn node(&self) -> &str {
        self.entry.id.node.address.as_str()
    }
}

impl<D: RemoteMessage> Present<D> {
    /// Decodes the details.
    ///
    /// # Errors
    /// Fails if the name joined with details of another type, or of another version of `D`.
    pub fn details(&self) -> Result<D, TopicError> {
        let Entry { key, value_type, value, .. } = &*self.entry;
        if **value_type != *D::NAME {
            return Err(TopicError::wrong_type("presence", &key.name, value_type, D::NAME));
        }
        value.decode(&self.resolver)
    }
}

impl<D> Clone for Present<D> {
    fn clone(&self) -> Self {
        Self { entry: self.entry.clone(), resolver: self.resolver.clone(), details: PhantomData }
    }
}

impl<D> PartialEq for Present<D> {
    fn eq(&self, other: &Self) -> bool {
        self.entry.id == other.entry.id
    }
}

impl<D> Eq for Present<D> {}

impl<D> Hash for Present<D> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.entry.id.hash(state);
    }
}

impl<D> fmt::Debug for Present<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Present").field("name", &self.name()).field("node", &self.node()).finish()
    }
}
