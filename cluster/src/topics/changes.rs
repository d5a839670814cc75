//! A snapshot of the entries under one key, and then their changes.

use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures_util::Stream;

use super::buffer::Reader;
use super::directory::{DirectoryKey, Entry, EntryChange};
use super::error::TopicError;
use super::pubsub::PubSub;

/// A change to who is present, or to the actors under a service key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change<T> {
    /// The whole list, which replaces any earlier one. It comes first, and again if the reader has
    /// fallen too far behind.
    Snapshot(Vec<T>),
    /// This has been added to the list.
    Added(T),
    /// This has been removed from the list.
    Removed(T),
}

/// Turns an entry into what users see. It returns `None` for an entry that is left out.
pub(super) type Convert<T> = fn(Arc<Entry>, &Arc<PubSub>) -> Option<T>;

/// A snapshot of a list, and then each change to it. It is also a [`Stream`].
///
/// A node that has just started gives the snapshot only when it has heard from the other members.
#[must_use = "a stream of changes does nothing unless it is read"]
pub struct Changes<T> {
    pubsub: Arc<PubSub>,
    key: DirectoryKey,
    reader: Reader<EntryChange>,
    convert: Convert<T>,
    needs_snapshot: bool,
    waits_for_peers: bool,
}

impl<T> Changes<T> {
    pub(super) fn new(pubsub: &Arc<PubSub>, key: &DirectoryKey, convert: Convert<T>) -> Self {
        Self {
            pubsub: pubsub.clone(),
            key: key.clone(),
            reader: pubsub.directory.lock().watch(key),
            convert,
            needs_snapshot: true,
            waits_for_peers: true,
        }
    }

    /// Makes the first snapshot come at once, with what this node knows so far.
    pub(super) fn without_waiting(mut self) -> Self {
        self.waits_for_peers = false;
        self
    }

    /// Waits for the next change. Returns `None` once the node has stopped.
    ///
    /// # Cancel safety
    /// Dropping the future loses nothing.
    pub async fn next(&mut self) -> Option<Change<T>> {
        poll_fn(|cx| self.poll_change(cx)).await
    }

    /// Waits for the first snapshot.
    pub(super) async fn into_snapshot(mut self) -> Result<Vec<T>, TopicError> {
        match self.next().await {
            Some(Change::Snapshot(list)) => Ok(list),
            _ => Err(TopicError::stopped()),
        }
    }

    fn poll_change(&mut self, cx: &mut Context<'_>) -> Poll<Option<Change<T>>> {
        loop {
            if self.needs_snapshot
                && let Some(snapshot) = self.take_snapshot()
            {
                return Poll::Ready(Some(Change::Snapshot(snapshot)));
            }
            let change = match ready!(self.reader.poll_next(cx)) {
                None => return Poll::Ready(None),
                Some(Err(_)) => {
                    self.needs_snapshot = true;
                    None
                }
                Some(Ok(_)) if self.needs_snapshot => None,
                Some(Ok(EntryChange::Added(entry))) => {
                    (self.convert)(entry, &self.pubsub).map(Change::Added)
                }
                Some(Ok(EntryChange::Removed(entry))) => {
                    (self.convert)(entry, &self.pubsub).map(Change::Removed)
                }
            };
            if change.is_some() {
                return Poll::Ready(change);
            }
        }
    }

    fn take_snapshot(&mut self) -> Option<Vec<T>> {
        let directory = self.pubsub.directory.lock();
        let must_wait = self.waits_for_peers && !directory.has_initial_entries();
        if directory.is_stopped() || must_wait {
            return None;
        }
        // Changes are pushed under this lock, so the reader goes on exactly where the snapshot ends.
        self.reader.skip_to_end();
        let entries = directory.entries(&self.key);
        drop(directory);
        self.needs_snapshot = false;
        Some(entries.into_iter().filter_map(|entry| (self.convert)(entry, &self.pubsub)).collect())
    }
}

impl<T> Stream for Changes<T> {
    type Item = Change<T>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.get_mut().poll_change(cx)
    }
}

impl<T> Drop for Changes<T> {
    fn drop(&mut self) {
        self.pubsub.directory.lock().unwatch(&self.key);
    }
}

impl<T> fmt::Debug for Changes<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Changes").field(&self.key.name).finish()
    }
}
