//! The lease client's decisions, as a state machine that does no I/O.
//!
//! The client makes two kinds of call: a long poll for the shard table, and a renewal. While it has
//! a leader that answers, it calls only that leader. Otherwise it calls all voters at once, so that
//! a dead voter cannot hold up the search.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use airside_remote::{Address, NodeId};
use tokio::time::Instant;

use crate::quorum::health::VoterHealth;
use crate::quorum::protocol::{LeaderRequest, LeaderResponse, LeaseRenewal};
use crate::quorum::records::GroupId;
use crate::quorum::table::{EntityTypeSpec, LeaseId, ShardTable};
use crate::quorum::timing::Timing;

/// How long the client waits before it calls a voter again that was not the leader.
const RETRY_DELAY: Duration = Duration::from_millis(50);

/// One moment on both of a node's clocks.
#[derive(Clone, Copy)]
pub(super) struct Now {
    /// The clock of timers.
    pub(super) instant: Instant,
    /// The clock of leases, which also runs while the machine is suspended.
    pub(super) uptime: Duration,
}

/// What this node has to tell the leader.
#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct HostState {
    pub(super) offers: BTreeSet<EntityTypeSpec>,
    /// The fences of the current lease's recalled shards whose entities have all stopped.
    pub(super) released: BTreeSet<u64>,
}

/// A call that the driver must make, and then pass to `handle_response`.
#[derive(Clone)]
pub(super) struct Call {
    pub(super) to: Address,
    pub(super) request: LeaderRequest,
    sent: Now,
}

/// A change that the driver must make known. It applies all pending ones together, in order.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum ClientEvent {
    NewTable(GroupId, Arc<ShardTable>),
    /// The lease is new or was extended. It lasts until the uptime `ends_at`.
    LeaseConfirmed {
        id: LeaseId,
        ends_at: Duration,
    },
    LeaseRanOut,
    /// The lease was of another group than the new table.
    LeaseDropped,
    /// Another full lease has passed without a leader.
    StillNoLeader,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum CallKind {
    Poll,
    Renewal,
}

/// Why a kind of call cannot be made to a voter now.
enum Busy {
    CalledAt(Instant),
    RetryAt(Instant),
}

/// Whom the client takes for the leader.
enum Leader {
    Known(Address),
    Unknown { since: Instant, warn_at: Instant, hint: Option<Address> },
}

/// The lease that this node holds.
struct HeldLease {
    ends_at: Duration,
    /// When the last confirmed renewal was sent, and what it said.
    renewed_at: Instant,
    reported: HostState,
}

/// Finds the leader, follows its shard table, and renews this node's lease.
pub(super) struct LeaseClient {
    node: NodeId,
    timing: Timing,
    random: fastrand::Rng,
    leader: Leader,
    busy: BTreeMap<(Address, CallKind), Busy>,
    known_table: Option<(GroupId, u64)>,
    /// The highest fence in any table that this node has received, from any group.
    last_fence: u64,
    /// The id of the held lease, or else of the one to request.
    lease_id: LeaseId,
    held: Option<HeldLease>,
    /// The voters' health, as the current leader has reported it.
    pub(super) voter_health: BTreeMap<Address, VoterHealth>,
    /// The voters that the last leader has reported. During a change of voters, they include some
    /// that this node's config lacks.
    pub(super) reported_voters: Vec<Address>,
    events: Vec<ClientEvent>,
}

impl LeaseClient {
    pub(super) fn new(node: NodeId, timing: Timing, now: Instant) -> Self {
        let mut random = fastrand::Rng::with_seed(!node.incarnation);
        Self {
            lease_id: random.u64(..),
            node,
            timing,
            random,
            leader: Leader::Unknown { since: now, warn_at: now + timing.lease, hint: None },
            busy: BTreeMap::new(),
            known_table: None,
            last_fence: 0,
            held: None,
            voter_health: BTreeMap::new(),
            reported_voters: Vec::new(),
            events: Vec::new(),
        }
    }

    pub(super) fn leader(&self) -> Option<&Address> {
        match &self.leader {
            Leader::Known(address) => Some(address),
            Leader::Unknown { .. } => None,
        }
    }

    /// Whether there has been no leader for longer than an election should take.
    pub(super) fn is_long_without_leader(&self, now: Instant) -> bool {
        matches!(self.leader, Leader::Unknown { since, .. } if now - since >= self.timing.lease)
    }

    pub(super) fn take_events(&mut self) -> Vec<ClientEvent> {
        mem::take(&mut self.events)
    }

    /// When `handle_timeout` and `poll_calls` must next be called.
    pub(super) fn next_deadline(&self, now: Now) -> Instant {
        let interval = self.timing.renew_interval();
        let mut deadlines = Vec::new();
        for ((_, kind), busy) in &self.busy {
            match (busy, kind) {
                (Busy::RetryAt(at), _) => deadlines.push(*at),
                (Busy::CalledAt(at), CallKind::Renewal) => deadlines.push(*at + interval),
                (Busy::CalledAt(_), CallKind::Poll) => {}
            }
        }
        if let Some(held) = &self.held {
            deadlines.push(held.renewed_at + interval);
            deadlines.push(now.instant + held.ends_at.saturating_sub(now.uptime));
        }
        // During a search, a voter can become reachable at any time.
        let longest_wait = if self.is_searching(now.instant) { RETRY_DELAY } else { interval };
        let future = deadlines.into_iter().filter(|deadline| *deadline > now.instant);
        future.fold(now.instant + longest_wait, Instant::min)
    }

    pub(super) fn handle_timeout(&mut self, now: Now) {
        self.busy.retain(|_, busy| !matches!(busy, Busy::RetryAt(at) if *at <= now.instant));
        if self.held.as_ref().is_some_and(|held| held.ends_at <= now.uptime) {
            self.end_lease(ClientEvent::LeaseRanOut);
        }
        if let Leader::Unknown { warn_at, .. } = &mut self.leader
            && *warn_at <= now.instant
        {
            *warn_at = now.instant + self.timing.lease;
            self.events.push(ClientEvent::StillNoLeader);
        }
    }

    /// A lease that has ended is never revived. Its entities were aborted, perhaps in the middle of
    /// a write, so the next instances need new fences, and therefore a lease with a new id.
    fn end_lease(&mut self, event: ClientEvent) {
        if self.held.take().is_some() {
            tracing::debug!(lease = self.lease_id, ?event, "this node's lease ended");
            self.lease_id = self.random.u64(..);
            self.events.push(event);
        }
    }

    /// Whether there is no leader, or the leader is late with its answer to a renewal.
    fn is_searching(&self, now: Instant) -> bool {
        let Some(leader) = self.leader() else { return true };
        matches!(self.busy.get(&(leader.clone(), CallKind::Renewal)),
            Some(Busy::CalledAt(at)) if now - *at >= self.timing.renew_interval())
    }

    /// Returns the calls to make now. `candidates` are the nodes that a search should call.
    pub(super) fn poll_calls(
        &mut self,
        host: &HostState,
        candidates: &[Address],
        now: Now,
    ) -> Vec<Call> {
        let mut targets = BTreeSet::new();
        match &self.leader {
            Leader::Known(leader) => targets.extend([leader.clone()]),
            Leader::Unknown { hint, .. } => targets.extend(hint.clone()),
        }
        if self.is_searching(now.instant) {
            targets.extend(candidates.iter().cloned());
        }
        let needs_renewal = self.needs_renewal(host, now.instant);
        let mut calls = Vec::new();
        for to in targets {
            if self.begin_call(&to, CallKind::Poll, now.instant) {
                // A leader answers at once if the caller has no table, which a search depends on.
                let known_table = self.known_table.filter(|_| self.leader() == Some(&to));
                let request = LeaderRequest { known_table, renewal: None, fetches_table: false };
                calls.push(Call { to: to.clone(), request, sent: now });
            }
            if needs_renewal && self.begin_call(&to, CallKind::Renewal, now.instant) {
                let renewal = Some(self.renewal(host));
                let request =
                    LeaderRequest { known_table: self.known_table, renewal, fetches_table: false };
                calls.push(Call { to, request, sent: now });
            }
        }
        calls
    }

    /// A node requests a lease once it offers an entity type. It renews early if it has something
    /// new to report, so that a hand-off does not wait.
    fn needs_renewal(&self, host: &HostState, now: Instant) -> bool {
        let Some(held) = &self.held else { return !host.offers.is_empty() };
        now - held.renewed_at >= self.timing.renew_interval()
            || host.offers != held.reported.offers
            || !host.released.is_subset(&held.reported.released)
    }

    /// Records the start of a call, and returns true, unless that call cannot be made now.
    fn begin_call(&mut self, to: &Address, kind: CallKind, now: Instant) -> bool {
        let key = (to.clone(), kind);
        if self.busy.contains_key(&key) {
            return false;
        }
        self.busy.insert(key, Busy::CalledAt(now));
        true
    }

    fn renewal(&self, host: &HostState) -> LeaseRenewal {
        debug_assert!(self.held.is_some() || host.released.is_empty(), "only a holder releases");
        LeaseRenewal {
            lease: self.lease_id,
            node: self.node.clone(),
            millis: self.timing.lease.as_millis() as u64,
            offers: host.offers.clone(),
            released: host.released.clone(),
            last_fence: self.last_fence,
        }
    }

    /// Ends `call`. `response` is `None` if the call has failed.
    pub(super) fn handle_response(
        &mut self,
        call: Call,
        response: Option<LeaderResponse>,
        now: Now,
    ) {
        self.handle_timeout(now);
        let Call { to, request, sent } = call;
        let kind = if request.renewal.is_some() { CallKind::Renewal } else { CallKind::Poll };
        self.busy.remove(&(to.clone(), kind));
        let (group, table, voter_health) = match response {
            Some(LeaderResponse::Accepted { group, table, voter_health, .. }) => {
                (group, table, voter_health)
            }
            Some(LeaderResponse::Redirect(hint)) => {
                return self.handle_refusal(to, kind, hint, now.instant);
            }
            None => return self.handle_refusal(to, kind, None, now.instant),
        };
        if self.leader() != Some(&to) {
            // A deposed leader may still answer a poll, but it cannot confirm a renewal.
            if kind == CallKind::Poll && !self.is_searching(now.instant) {
                return;
            }
            tracing::debug!(leader = %to, "found the quorum's leader");
            self.leader = Leader::Known(to);
        }
        self.reported_voters = voter_health.keys().cloned().collect();
        self.voter_health = voter_health;
        if let Some(table) = table {
            self.handle_table(group, table);
        }
        if let Some(renewal) = request.renewal
            && renewal.lease == self.lease_id
            && self.known_table.is_some_and(|(known_group, _)| known_group == group)
        {
            self.confirm_lease(renewal, sent, now);
        }
    }

    fn handle_refusal(
        &mut self,
        from: Address,
        kind: CallKind,
        hint: Option<Address>,
        now: Instant,
    ) {
        match &mut self.leader {
            Leader::Known(leader) if *leader == from => {
                tracing::debug!(%leader, "lost the quorum's leader");
                self.leader =
                    Leader::Unknown { since: now, warn_at: now + self.timing.lease, hint };
                self.voter_health.clear();
            }
            Leader::Unknown { hint: old_hint, .. } if hint.is_some() => *old_hint = hint,
            _ => {}
        }
        let delay = if self.is_long_without_leader(now) { 4 * RETRY_DELAY } else { RETRY_DELAY };
        self.busy.insert((from, kind), Busy::RetryAt(now + delay));
    }

    fn handle_table(&mut self, group: GroupId, table: Arc<ShardTable>) {
        match self.known_table {
            // Responses can arrive out of order, so an older table is ignored.
            Some((known_group, version)) if known_group == group => {
                if table.version <= version {
                    return;
                }
            }
            _ => self.end_lease(ClientEvent::LeaseDropped),
        }
        tracing::debug!(group, version = table.version, "received a new shard table");
        self.known_table = Some((group, table.version));
        self.last_fence = self.last_fence.max(table.last_fence);
        self.events.push(ClientEvent::NewTable(group, table));
    }

    /// The node counts the lease from before it sent the request, and makes it a tenth shorter. So
    /// the lease ends here before the quorum can expire it, unless the rates of the two clocks
    /// differ by more than a tenth.
    fn confirm_lease(&mut self, renewal: LeaseRenewal, sent: Now, now: Now) {
        let ends_at = sent.uptime + self.timing.lease * 9 / 10;
        let is_outdated = self.held.as_ref().is_some_and(|held| held.renewed_at > sent.instant);
        if ends_at <= now.uptime || is_outdated {
            return;
        }
        let LeaseRenewal { lease, offers, released, .. } = renewal;
        if self.held.is_none() {
            tracing::debug!(lease, "the quorum confirmed this node's new lease");
        }
        if !released.is_empty() {
            tracing::debug!(lease, fences = ?released, "releasing recalled shards");
        }
        let reported = HostState { offers, released };
        self.held = Some(HeldLease { ends_at, renewed_at: sent.instant, reported });
        self.events.push(ClientEvent::LeaseConfirmed { id: lease, ends_at });
    }
}
