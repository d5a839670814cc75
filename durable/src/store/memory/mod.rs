//! The simulator's store, which is in memory and fails as a seed decides.

mod conditions;
mod tables;

use std::fmt;
use std::sync::Arc;

use airside_core::internal::util::Lock;
pub use conditions::StoreConditions;
use conditions::{CallOutcome, CallPlan};
use tables::Tables;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep};

use super::identity::Identity;
use super::{
    AppliedRequest, Backlog, Batch, CommitOutcome, DeadLetter, EntityId, EventRange, EventRow,
    Hash, Message, MessageKey, Millis, Position, Reminder, ReminderCursor, Scan, ShardClaim,
    ShardHead, StateKey, Store, StoreError, StoreFuture, StoredValue, TypeName,
};

/// The store's clock starts at the beginning of 2030.
const START_TIME: Millis = 1_893_456_000_000;

/// A store in memory, on tokio's clock. Clones share it.
#[derive(Clone)]
pub struct MemoryStore {
    id: Arc<str>,
    started_at: Instant,
    state: Arc<Lock<MemoryState>>,
}

struct MemoryState {
    tables: Tables,
    conditions: StoreConditions,
    random: fastrand::Rng,
    commits: u64,
}

impl MemoryStore {
    /// Creates an empty store, whose id and faults follow from `seed`.
    pub fn new(seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let id = format!("{:032x}", random.u128(..)).into();
        let conditions = StoreConditions::default();
        let state = MemoryState { tables: Tables::default(), conditions, random, commits: 0 };
        Self { id, started_at: Instant::now(), state: Arc::new(Lock::new(state)) }
    }

    /// Sets the conditions of the calls that begin from now on.
    pub fn set_conditions(&self, conditions: StoreConditions) {
        self.state.lock().conditions = conditions;
    }

    /// Returns how many commits have reached the store.
    pub fn commits(&self) -> u64 {
        self.state.lock().commits
    }

    /// Returns how many stored messages wait for their receivers.
    pub fn waiting_messages(&self) -> usize {
        self.state.lock().tables.message_count()
    }

    /// Returns how many dead letters are stored.
    pub fn dead_letter_count(&self) -> usize {
        self.state.lock().tables.dead_letters.len()
    }

    /// Runs `work` at the store. It has a task of its own, because a call that is on its way does
    /// not end when the caller is killed or paused.
    fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut MemoryState) -> Result<T, StoreError> + Send + 'static,
    ) -> StoreFuture<'_, T> {
        let CallPlan { outcome, to_store, to_caller } = {
            let MemoryState { conditions, random, .. } = &mut *self.state.lock();
            conditions.plan_call(random)
        };
        let state = self.state.clone();
        let (answer, answered) = oneshot::channel();
        tokio::spawn(async move {
            sleep(to_store).await;
            match outcome {
                CallOutcome::Answered | CallOutcome::AnswerLost => {
                    let result = work(&mut state.lock());
                    sleep(to_caller).await;
                    if outcome == CallOutcome::Answered {
                        let _ = answer.send(result);
                    }
                }
                CallOutcome::Failed => {}
                CallOutcome::Late(delay) => {
                    drop(answer);
                    sleep(delay).await;
                    let _ = work(&mut state.lock());
                }
            }
        });
        let lost = || Err(StoreError::Unreachable("the simulated connection was lost".into()));
        Box::pin(async move { answered.await.unwrap_or_else(|_| lost()) })
    }

    fn with_tables<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Tables) -> T + Send + 'static,
    ) -> StoreFuture<'_, T> {
        self.call(|state| Ok(work(&mut state.tables)))
    }
}

impl Store for MemoryStore {
    fn id(&self) -> &str {
        &self.id
    }

    fn now(&self) -> StoreFuture<'_, Millis> {
        let started_at = self.started_at;
        self.call(move |_| Ok(START_TIME + started_at.elapsed().as_millis() as Millis))
    }

    fn claim(
        &self,
        group: u64,
        claims: Vec<ShardClaim>,
    ) -> StoreFuture<'_, Vec<Option<ShardHead>>> {
        let id = self.id.clone();
        self.call(move |MemoryState { tables, .. }| {
            Identity { id: id.to_string(), group: tables.group }.check(&id, group)?;
            tables.group = Some(group);
            Ok(claims.into_iter().map(|claim| tables.claim(claim)).collect())
        })
    }

    fn commit(&self, batch: Arc<Batch>) -> StoreFuture<'_, Vec<CommitOutcome>> {
        self.call(move |state| {
            state.commits += 1;
            Ok(batch.shards.iter().map(|commit| state.tables.commit(batch.id, commit)).collect())
        })
    }

    fn load_states(&self, keys: Vec<StateKey>) -> StoreFuture<'_, Vec<Option<StoredValue>>> {
        self.with_tables(move |tables| {
            keys.iter().map(|key| tables.states.get(key).cloned()).collect()
        })
    }

    fn look_up_requests(&self, keys: Vec<Hash>) -> StoreFuture<'_, Vec<Option<AppliedRequest>>> {
        self.with_tables(move |tables| {
            keys.iter().map(|key| tables.requests.get(key).cloned()).collect()
        })
    }

    fn scan_messages(&self, scan: Scan<EntityId>) -> StoreFuture<'_, Vec<Message>> {
        self.call(move |state| state.tables.scan_messages(&scan))
    }

    fn scan_reminders(
        &self,
        scan: Scan<ReminderCursor>,
        now: Millis,
    ) -> StoreFuture<'_, Vec<Reminder>> {
        self.call(move |state| state.tables.scan_reminders(&scan, now))
    }

    fn next_reminders(
        &self,
        entity_type: TypeName,
        shards: Vec<u16>,
        now: Millis,
    ) -> StoreFuture<'_, Vec<Option<Millis>>> {
        self.with_tables(move |tables| {
            shards.iter().map(|shard| tables.next_reminder(&entity_type, *shard, now)).collect()
        })
    }

    fn scan_events(&self, scan: Scan<u64>) -> StoreFuture<'_, Vec<EventRow>> {
        self.call(move |state| state.tables.scan_events(&scan))
    }

    fn event_ranges(&self, entity_type: TypeName) -> StoreFuture<'_, Vec<EventRange>> {
        self.with_tables(move |tables| tables.event_ranges(&entity_type))
    }

    fn delete_events(
        &self,
        entity_type: TypeName,
        up_to: Vec<(u16, u64)>,
        before: Millis,
    ) -> StoreFuture<'_, ()> {
        self.with_tables(move |tables| tables.delete_events(&entity_type, &up_to, before))
    }

    fn positions(&self) -> StoreFuture<'_, Vec<Position>> {
        self.with_tables(|tables| tables.positions.values().cloned().collect())
    }

    fn forget_projection(&self, name: TypeName) -> StoreFuture<'_, bool> {
        self.with_tables(move |tables| tables.forget_projection(&name))
    }

    fn expire_requests(&self, now: Millis) -> StoreFuture<'_, usize> {
        self.with_tables(move |tables| tables.expire_requests(now))
    }

    fn backlogs(&self) -> StoreFuture<'_, Vec<Backlog>> {
        self.with_tables(|tables| tables.backlogs())
    }

    fn dead_letters(&self) -> StoreFuture<'_, Vec<DeadLetter>> {
        self.with_tables(|tables| tables.dead_letters())
    }

    fn remove_dead_letter(&self, key: MessageKey, retry: bool) -> StoreFuture<'_, bool> {
        self.with_tables(move |tables| tables.remove_dead_letter(&key, retry))
    }

    fn adopt(&self, version: u64) -> StoreFuture<'_, ()> {
        self.with_tables(move |tables| tables.adopt(version))
    }
}

impl fmt::Debug for MemoryStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryStore").field("id", &self.id).finish_non_exhaustive()
    }
}
