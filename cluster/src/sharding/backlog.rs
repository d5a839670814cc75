//! The messages that have reached an entity's owner, but cannot go into its mailbox yet.
//!
//! A message is parked if the instance is stopping, if its bounded mailbox is full, if the message
//! is an ask beyond the entity's share, or if an earlier message is parked. Nothing can be removed
//! from a mailbox, but an ask that expires in a backlog is dropped. So asks can give their credit
//! back at once, and the memory of a stuck entity is still bounded. A tell never expires, and keeps
//! its credit.
//!
//! An entity that is slow but not stuck has a much smaller budget for asks without credit. When its
//! shard moves, it must handle all parked messages within the hand-off timeout, whereas a message
//! that is still on its sender's node can wait for the next owner.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use airside_core::ReplyTo;
use airside_core::internal::delivery::{Envelope, Metadata};
use airside_core::internal::util::Observable;
use airside_core::internal::wire::ReplyChannel;
use tokio::time::{Instant, sleep};

use super::waiting::sleep_until_some;

/// Asks go straight into an entity's mailbox until they cost this much there. The backlog adds at
/// most as much again.
pub(super) const ASK_SHARE: usize = 128 << 10;
/// The cost of the asks that may be parked without credit, for one entity and for a whole node.
/// Further asks keep their credit until they expire, so that their senders wait.
const ENTITY_BUDGET: usize = 32 << 20;
const NODE_BUDGET: usize = 256 << 20;
/// The budget of an entity that has taken a parked message within `STALLED_AFTER`.
const WORKING_ENTITY_BUDGET: usize = 256 << 10;
const STALLED_AFTER: Duration = Duration::from_millis(500);
/// The least time between two searches of a backlog for expired asks.
const EXPIRY_SPACING: Duration = Duration::from_millis(50);

/// What a backlog needs to know of a message that was sent with `ask`.
pub(super) struct AskInfo {
    pub(super) channel: Arc<dyn ReplyChannel>,
    pub(super) cost: usize,
}

/// An item of a backlog.
pub(super) enum Parked<M> {
    Tell(Envelope<M>),
    Ask {
        envelope: Envelope<M>,
        info: AskInfo,
        budget: Option<BudgetGuard>,
    },
    /// A request to stop the entity behind the messages that came before it.
    Stop {
        reply: ReplyTo<()>,
        _credit: Arc<Metadata>,
    },
}

impl<M> Parked<M> {
    /// Returns when the item is next checked for expiry, or `None` if it never expires.
    fn next_check(&self, now: Instant) -> Option<Instant> {
        match self {
            Self::Ask { info, budget: Some(_), .. } => Some(info.channel.deadline()),
            Self::Ask { budget: None, .. } => Some(now),
            Self::Tell(_) | Self::Stop { .. } => None,
        }
    }

    /// An ask whose caller has gone before the deadline is still delivered, unless it holds credit.
    fn has_expired(&self, now: Instant) -> bool {
        let Self::Ask { info, budget, .. } = self else { return false };
        info.channel.deadline() <= now || (budget.is_none() && info.channel.is_closed())
    }
}

/// The cost of the asks that are parked without credit, in one backlog or on one node.
#[derive(Clone, Default)]
pub(super) struct ParkedBytes(Arc<AtomicUsize>);

/// Counts one ask against the budgets of its entity and its node, until it is dropped.
pub(super) struct BudgetGuard {
    counters: [ParkedBytes; 2],
    cost: usize,
}

impl Drop for BudgetGuard {
    fn drop(&mut self) {
        for counter in &self.counters {
            counter.0.fetch_sub(self.cost, Relaxed);
        }
    }
}

/// The parked items of one entity, in the order of their arrival.
pub(super) struct Backlog<M> {
    /// No item is dropped while this is locked, because that runs user code.
    state: Observable<BacklogState<M>>,
    entity_bytes: ParkedBytes,
    node_bytes: ParkedBytes,
}

struct BacklogState<M> {
    items: VecDeque<Parked<M>>,
    /// The cost of the asks that have left this backlog, and that the entity has not taken yet.
    in_mailbox: usize,
    /// When the backlog was created, or when the entity last made room for an item.
    last_progress: Instant,
    /// No item needs a check for expiry before this.
    next_check: Option<Instant>,
    /// Whether the shard is being handed off, so that no further item will come.
    is_closed: bool,
}

impl<M> BacklogState<M> {
    fn is_stalled(&self, now: Instant) -> bool {
        now >= self.last_progress + STALLED_AFTER
    }

    fn entity_budget(&self, now: Instant) -> usize {
        if self.is_stalled(now) { ENTITY_BUDGET } else { WORKING_ENTITY_BUDGET }
    }

    /// An open backlog lasts until the entity has taken its asks. Otherwise the next backlog would
    /// give a stuck entity another share.
    fn is_drained(&self) -> bool {
        self.items.is_empty() && (self.in_mailbox == 0 || self.is_closed)
    }

    fn has_ready_item(&self) -> bool {
        match self.items.front() {
            Some(Parked::Ask { .. }) => self.in_mailbox < ASK_SHARE,
            Some(_) => true,
            None => false,
        }
    }
}

/// Counts one ask against its entity's share, until the entity takes the ask.
struct ShareGuard<M> {
    backlog: Arc<Backlog<M>>,
    cost: usize,
}

impl<M> Drop for ShareGuard<M> {
    fn drop(&mut self) {
        self.backlog.state.update(|state| {
            state.in_mailbox -= self.cost;
            state.last_progress = Instant::now();
        });
    }
}

impl<M: Send + 'static> Backlog<M> {
    pub(super) fn new(node_bytes: ParkedBytes) -> Self {
        let state = BacklogState {
            items: VecDeque::new(),
            in_mailbox: 0,
            last_progress: Instant::now(),
            next_check: None,
            is_closed: false,
        };
        Self { state: Observable::new(state), entity_bytes: ParkedBytes::default(), node_bytes }
    }

    /// Adds `item`. An ask gives its credit back if the budgets have room for it.
    pub(super) fn push(&self, mut item: Parked<M>) {
        let now = Instant::now();
        let entity_budget = self.state.read(|state| state.entity_budget(now));
        if let Some(credit) = self.charge_to_budgets(&mut item, entity_budget) {
            credit.release_credit();
        }
        let next_check = item.next_check(now);
        self.state.update(|state| {
            state.next_check = state.next_check.into_iter().chain(next_check).min();
            state.items.push_back(item);
        });
    }

    /// If `item` is an ask that holds credit and the budgets have room, this counts it against them,
    /// and returns the metadata whose credit the caller must release.
    fn charge_to_budgets(
        &self,
        item: &mut Parked<M>,
        entity_budget: usize,
    ) -> Option<Arc<Metadata>> {
        let Parked::Ask { envelope, info, budget: budget @ None } = item else { return None };
        let cost = info.cost;
        let entity_before = self.entity_bytes.0.fetch_add(cost, Relaxed);
        let node_before = self.node_bytes.0.fetch_add(cost, Relaxed);
        let counters = [self.entity_bytes.clone(), self.node_bytes.clone()];
        let guard = BudgetGuard { counters, cost };
        // If there is no room, dropping `guard` takes the cost off the counters again.
        if entity_before >= entity_budget || node_before >= NODE_BUDGET {
            return None;
        }
        *budget = Some(guard);
        envelope.metadata.clone()
    }

    /// Gives back the credit of the asks that were parked before the entity counted as stalled.
    fn release_credit_if_stalled(&self, now: Instant) {
        let credits: Vec<_> = self.state.update(|state| {
            if !state.is_stalled(now) {
                return Vec::new();
            }
            let items = state.items.iter_mut();
            items.filter_map(|item| self.charge_to_budgets(item, ENTITY_BUDGET)).collect()
        });
        for credit in credits {
            credit.release_credit();
        }
    }

    /// Waits until the first item may go to the entity, and returns true. Returns false if the
    /// backlog is drained.
    pub(super) async fn wait_for_item(&self) -> bool {
        self.state
            .until(|state| {
                let has_item = state.has_ready_item();
                (has_item || state.is_drained()).then_some(has_item)
            })
            .await
    }

    /// Takes the first item, if it may go to the entity. An ask then counts against the entity's
    /// share in place of any credit.
    pub(super) fn pop(self: &Arc<Self>) -> Option<Parked<M>> {
        let item = self.state.update(|state| {
            let item = if state.has_ready_item() { state.items.pop_front() } else { None };
            if let Some(Parked::Ask { info, .. }) = &item {
                state.in_mailbox += info.cost;
            }
            if item.is_some() {
                state.last_progress = Instant::now();
            }
            item
        })?;
        if let Parked::Ask { envelope, info, .. } = &item {
            let guard = ShareGuard { backlog: self.clone(), cost: info.cost };
            if let Some(metadata) = &envelope.metadata {
                metadata.replace_credit(guard);
            }
        }
        Some(item)
    }

    /// Passes each ask that expires to `on_expired`. It never returns.
    pub(super) async fn expire_asks(&self, on_expired: impl Fn(Parked<M>)) {
        loop {
            let known = self.state.read(|state| state.next_check);
            tokio::select! {
                biased;
                () = sleep_until_some(known) => {}
                () = self.state.until(|state| (state.next_check != known).then_some(())) => continue,
            }
            for item in self.take_expired(Instant::now()) {
                on_expired(item);
            }
            self.release_credit_if_stalled(Instant::now());
            sleep(EXPIRY_SPACING).await;
        }
    }

    fn take_expired(&self, now: Instant) -> VecDeque<Parked<M>> {
        self.state.update(|state| {
            let mut expired = VecDeque::new();
            if state.items.iter().any(|item| item.has_expired(now)) {
                let items = mem::take(&mut state.items);
                (expired, state.items) = items.into_iter().partition(|item| item.has_expired(now));
            }
            state.next_check = state.items.iter().filter_map(|item| item.next_check(now)).min();
            expired
        })
    }

    pub(super) fn take_all(&self) -> VecDeque<Parked<M>> {
        self.state.update(|state| mem::take(&mut state.items))
    }

    pub(super) fn len(&self) -> usize {
        self.state.read(|state| state.items.len())
    }

    pub(super) fn is_drained(&self) -> bool {
        self.state.read(BacklogState::is_drained)
    }

    pub(super) fn close(&self) {
        self.state.update(|state| state.is_closed = true);
    }
}
