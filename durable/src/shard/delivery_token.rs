//! The message that tells an entity to take its next stored message or reminder.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::delivery_queue::Failures;
use super::session::ShardSession;
use super::stored_item::StoredItem;
use crate::store::EntityId;

/// How long an entity's stored messages wait if the first one, or the entity, cannot be read.
const POSTPONEMENT: Duration = Duration::from_secs(5);

/// The right to take one item from an entity's delivery queue. An entity has at most one token.
///
/// The item stays in the queue until the entity's turn, so an earlier handler can still cancel it.
pub(crate) struct DeliveryToken {
    session: Arc<ShardSession>,
    entity: EntityId,
    is_used_up: bool,
}

/// An item, and how often its handler has failed.
pub(crate) struct NextDelivery {
    pub(crate) item: StoredItem,
    pub(crate) failures: Option<Failures>,
}

impl DeliveryToken {
    pub(super) fn new(session: Arc<ShardSession>, entity: EntityId) -> Self {
        Self { session, entity, is_used_up: false }
    }

    pub(crate) fn session(&self) -> &Arc<ShardSession> {
        &self.session
    }

    pub(crate) fn take(&mut self) -> Option<NextDelivery> {
        let next = self.session.with_deliveries(|queue| queue.take(&self.entity)).flatten();
        self.is_used_up = next.is_none();
        if self.is_used_up {
            self.session.wake_scanner();
        }
        next.map(|(item, failures)| NextDelivery { item, failures })
    }

    /// Ends the delivery, after the change that deletes the item has been submitted.
    pub(crate) fn finish(mut self) {
        self.is_used_up = true;
        if self.session.with_deliveries(|queue| queue.finish(&self.entity)) == Some(true) {
            self.session.send_token(self.entity.clone());
        }
    }

    /// Counts a failed attempt. The item is delivered again after a backoff.
    pub(crate) fn fail(&mut self, cause: String) {
        self.is_used_up = true;
        let max_attempts = self.session.max_attempts();
        self.session
            .with_deliveries(|queue| queue.fail(&self.entity, Instant::now(), cause, max_attempts));
        self.session.wake_scanner();
    }

    /// Has the item delivered again later, without counting an attempt.
    pub(crate) fn postpone(mut self) {
        self.is_used_up = true;
        self.session
            .with_deliveries(|queue| queue.pause(&self.entity, Instant::now() + POSTPONEMENT));
        self.session.wake_scanner();
    }
}

/// A token is dropped unused if its entity is killed or refuses it. That counts as a failed attempt
/// only if the entity had taken the item.
impl Drop for DeliveryToken {
    fn drop(&mut self) {
        if !self.is_used_up {
            self.fail("the handler was cancelled".to_owned());
        }
    }
}
