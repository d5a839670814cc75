//! One claim of a shard: its uncommitted changes, and the replies that wait for them.

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::sync::{Arc, Weak};

use airside_core::ErrorKind;
use airside_core::internal::delivery::DeliveryError;
use airside_core::internal::util::{Lock, wait_for};
use tokio::sync::{Notify, OwnedSemaphorePermit};

use super::change::{BatchSize, Change};
use super::delivery_queue::{ChangedRows, DeliveryQueue, ScanResult};
use super::delivery_token::DeliveryToken;
use super::held_replies::HeldReplies;
use super::owned::{OwnedShard, ShardContext};
use crate::store::{EntityId, ShardCommit, ShardHead, ShardId};

/// The changes of a session are numbered from 1, and are committed in that order.
pub(crate) type ChangeNumber = u64;

/// A shard from one claim in the store until a commit is lost, or the shard is handed off.
pub(crate) struct ShardSession {
    pub(crate) shard: ShardId,
    pub(crate) owner: Weak<OwnedShard>,
    fence: u64,
    context: Arc<ShardContext>,
    /// The error says why the session has ended.
    state: Lock<Result<SessionState, Arc<str>>>,
    /// Notified after each commit, and at the end.
    settled: Notify,
}

struct SessionState {
    /// The counters after the last confirmed commit.
    head: ShardHead,
    committed: ChangeNumber,
    /// The changes after `committed`. The first `in_flight` of them are being committed.
    pending: VecDeque<PendingChange>,
    in_flight: usize,
    /// Whether this session is in the committer's queue or in its batch.
    is_queued: bool,
    /// The last change of each entity whose instance ended before that change was committed.
    ended_instances: BTreeMap<EntityId, ChangeNumber>,
    deliveries: DeliveryQueue,
}

struct PendingChange {
    /// This is `None` once it is in a batch.
    change: Option<Box<Change>>,
    changed_rows: Option<ChangedRows>,
    /// The replies of this change's handler, and of later handlers that only read its result.
    waiting: Vec<WaitingReplies>,
}

/// The replies of one handler, which keep its share of the limit on uncommitted bytes until they leave.
pub(crate) struct WaitingReplies {
    pub(crate) replies: HeldReplies,
    _room: OwnedSemaphorePermit,
}

/// The change and the replies of a handler that has returned.
pub(crate) struct Submission {
    /// This is `None` if the handler only read.
    pub(crate) change: Option<Box<Change>>,
    /// The entity's last change before this handler.
    pub(crate) after: ChangeNumber,
    pub(crate) replies: HeldReplies,
    /// The share of the node's limit on uncommitted bytes.
    pub(crate) room: OwnedSemaphorePermit,
}

/// What became of a [`Submission`].
pub(crate) struct Submitted {
    /// The entity's last change.
    pub(crate) number: ChangeNumber,
    /// Whether the caller must add the session to the committer's queue.
    pub(crate) needs_commit: bool,
}

fn not_confirmed(why: &str) -> DeliveryError {
    DeliveryError::after_delivery(ErrorKind::Storage)
        .because(format_args!("the commit was not confirmed, because {why}"))
}

impl ShardSession {
    pub(super) fn new(owner: &Arc<OwnedShard>, head: ShardHead) -> Self {
        let state = SessionState {
            head,
            committed: 0,
            pending: VecDeque::new(),
            in_flight: 0,
            is_queued: false,
            ended_instances: BTreeMap::new(),
            deliveries: DeliveryQueue::new(),
        };
        Self {
            shard: owner.id.clone(),
            owner: Arc::downgrade(owner),
            fence: owner.fence,
            context: owner.context.clone(),
            state: Lock::new(Ok(state)),
            settled: Notify::new(),
        }
    }

    fn with_state<R>(&self, work: impl FnOnce(&mut SessionState) -> R) -> Result<R, DeliveryError> {
        match &mut *self.state.lock() {
            Ok(state) => Ok(work(state)),
            Err(why) => Err(not_confirmed(why)),
        }
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.state.lock().is_err()
    }

    /// Returns whether the change `number` is committed. Fails if the session has ended, whether or
    /// not the change was committed before that.
    pub(crate) fn is_committed(&self, number: ChangeNumber) -> Result<bool, DeliveryError> {
        self.with_state(|state| number <= state.committed)
    }

    pub(crate) async fn wait_until_committed(
        &self,
        number: ChangeNumber,
    ) -> Result<(), DeliveryError> {
        wait_for(&self.settled, || match self.is_committed(number) {
            Ok(false) => None,
            settled => Some(settled.map(|_| ())),
        })
        .await
    }

    /// Waits until every change so far is committed, or the session has ended.
    pub(super) async fn flush(&self) {
        if let Ok(last) = self.with_state(|state| state.committed + state.pending.len() as u64) {
            let _ = self.wait_until_committed(last).await;
        }
    }

    /// Notes that an instance has ended, whose last change was `number`.
    pub(crate) fn end_instance(&self, entity: &EntityId, number: ChangeNumber) {
        let _ = self.with_state(|state| {
            if number > state.committed {
                state.ended_instances.insert(entity.clone(), number);
            }
        });
    }

    /// Waits until the store has all changes of the earlier instances of `entity`.
    pub(crate) async fn wait_for_ended_instance(&self, entity: &str) -> Result<(), DeliveryError> {
        match self.with_state(|state| state.ended_instances.get(entity).copied())? {
            Some(number) => self.wait_until_committed(number).await,
            None => Ok(()),
        }
    }

    /// Queues a handler's change, and holds its replies until all that it has seen is committed.
    pub(crate) fn submit(&self, submission: Submission) -> Result<Submitted, DeliveryError> {
        let Submission { change, after, mut replies, room } = submission;
        let mut guard = self.state.lock();
        let state = match &mut *guard {
            Ok(state) => state,
            Err(why) => {
                let error = not_confirmed(why);
                drop(guard);
                replies.fail(&error);
                return Err(error);
            }
        };
        let Some(change) = change else {
            if after > state.committed {
                // The handler has read an uncommitted state, so its replies wait for that change.
                let index = (after - state.committed - 1) as usize;
                state.pending[index].waiting.push(WaitingReplies { replies, _room: room });
            } else {
                drop(guard);
                replies.release();
            }
            return Ok(Submitted { number: after, needs_commit: false });
        };
        let changed_rows = state.deliveries.handle_change(&change);
        let waiting = vec![WaitingReplies { replies, _room: room }];
        state.pending.push_back(PendingChange { change: Some(change), changed_rows, waiting });
        let number = state.committed + state.pending.len() as u64;
        let was_queued = mem::replace(&mut state.is_queued, true);
        Ok(Submitted { number, needs_commit: !was_queued })
    }

    /// Moves queued changes into a commit, until the batch is full. `confirm_commit` or the end of
    /// the session must follow.
    pub(crate) fn begin_commit(&self, batch: &mut BatchSize) -> Option<ShardCommit> {
        let commit = self.with_state(|state| {
            debug_assert!(state.is_queued && state.in_flight == 0 && !state.pending.is_empty());
            let mut commit = ShardCommit::new(self.shard.clone(), self.fence, state.head);
            for change in state.pending.iter_mut().filter_map(|pending| pending.change.take()) {
                change.add_to(&mut commit, batch);
                state.in_flight += 1;
                if batch.is_full() {
                    break;
                }
            }
            commit
        });
        commit.ok()
    }

    /// Confirms the commit in flight, and adds the replies that may now leave to `released`. Returns
    /// whether the session needs another commit.
    pub(crate) fn confirm_commit(
        &self,
        head: ShardHead,
        released: &mut Vec<WaitingReplies>,
    ) -> bool {
        let mut has_changed_rows = false;
        let is_queued = self.with_state(|state| {
            state.head = head;
            state.committed += state.in_flight as u64;
            for pending in state.pending.drain(..mem::take(&mut state.in_flight)) {
                released.extend(pending.waiting);
                if let Some(changed_rows) = pending.changed_rows {
                    state.deliveries.handle_commit(changed_rows);
                    has_changed_rows = true;
                }
            }
            let committed = state.committed;
            state.ended_instances.retain(|_, number| *number > committed);
            state.is_queued = !state.pending.is_empty();
            state.is_queued
        });
        self.settled.notify_waiters();
        if has_changed_rows {
            self.wake_scanner();
        }
        is_queued.unwrap_or(false)
    }

    /// Drops all uncommitted changes, and fails the asks that wait for them. Returns the version of
    /// the last confirmed commit, unless the session had already ended.
    pub(super) fn end(&self, why: &str) -> Option<u64> {
        let ended = {
            let mut state = self.state.lock();
            if state.is_err() {
                return None;
            }
            mem::replace(&mut *state, Err(why.into())).ok()?
        };
        let error = not_confirmed(why);
        for mut waiting in ended.pending.into_iter().flat_map(|pending| pending.waiting) {
            waiting.replies.fail(&error);
        }
        self.settled.notify_waiters();
        Some(ended.head.version)
    }

    /// Returns `None` if the session has ended.
    pub(crate) fn with_deliveries<R>(
        &self,
        work: impl FnOnce(&mut DeliveryQueue) -> R,
    ) -> Option<R> {
        self.state.lock().as_mut().ok().map(|state| work(&mut state.deliveries))
    }

    pub(crate) fn end_scan(self: &Arc<Self>, result: ScanResult) {
        for entity in self.with_deliveries(|queue| queue.end_scan(result)).unwrap_or_default() {
            self.send_token(entity);
        }
    }

    /// No lock may be held, because a token that is refused locks the session when it is dropped.
    pub(super) fn send_token(self: &Arc<Self>, entity: EntityId) {
        (self.context.deliver)(&entity.clone(), DeliveryToken::new(self.clone(), entity));
    }

    pub(super) fn wake_scanner(&self) {
        self.context.scanner.notify_one();
    }

    pub(super) fn max_attempts(&self) -> u32 {
        self.context.max_attempts
    }
}
