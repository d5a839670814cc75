//! The link between one instance of an entity and the session of its shard.

use std::collections::VecDeque;
use std::sync::Arc;

use airside_core::internal::delivery::DeliveryError;

use crate::runtime::DurableRuntime;
use crate::shard::{Change, ChangeNumber, HeldReplies, ShardSession, Submission};
use crate::store::{EntityId, Hash};

/// About how many bytes the asks of one handler take while they wait, besides their replies.
const WAITING_OVERHEAD: usize = 512;

/// Submits the changes of one instance, and remembers the last one.
pub(super) struct EntityWriter {
    pub(super) session: Arc<ShardSession>,
    pub(super) id: EntityId,
    last_change: ChangeNumber,
    /// The keys of the requests whose changes may not be in the store yet.
    recent_keys: VecDeque<(Hash, ChangeNumber)>,
}

impl EntityWriter {
    pub(super) fn new(session: Arc<ShardSession>, id: EntityId) -> Self {
        Self { session, id, last_change: 0, recent_keys: VecDeque::new() }
    }

    /// Submits what a handler has done. This waits only if the node has too much uncommitted data.
    /// If the session has ended, the asks in `replies` are failed.
    pub(super) async fn submit(
        &mut self,
        runtime: &DurableRuntime,
        change: Option<Box<Change>>,
        replies: HeldReplies,
    ) {
        if change.is_none()
            && (replies.is_empty() || self.session.is_committed(self.last_change) == Ok(true))
        {
            return replies.release();
        }
        let key =
            change.as_ref().and_then(|change| change.request.as_ref()).map(|request| request.key);
        let size =
            WAITING_OVERHEAD + replies.size() + change.as_ref().map_or(0, |change| change.size());
        let room = runtime.wait_for_room(size).await;
        let submission = Submission { change, after: self.last_change, replies, room };
        if let Ok(submitted) = self.session.submit(submission) {
            self.last_change = submitted.number;
            self.recent_keys.extend(key.map(|key| (key, submitted.number)));
            if submitted.needs_commit {
                runtime.uncommitted.push(self.session.clone());
            }
        }
    }

    pub(super) async fn wait_until_committed(&self) -> Result<(), DeliveryError> {
        self.session.wait_until_committed(self.last_change).await
    }

    /// Waits until the store has the request with `key`, if this instance has applied one.
    pub(super) async fn wait_for_key(&mut self, key: &Hash) -> Result<(), DeliveryError> {
        while let Some((_, number)) = self.recent_keys.front()
            && self.session.is_committed(*number)?
        {
            self.recent_keys.pop_front();
        }
        match self.recent_keys.iter().find(|(recent, _)| recent == key) {
            Some((_, number)) => self.session.wait_until_committed(*number).await,
            None => Ok(()),
        }
    }
}

/// The next instance must not load before the changes of this one are in the store.
impl Drop for EntityWriter {
    fn drop(&mut self) {
        self.session.end_instance(&self.id, self.last_change);
    }
}
