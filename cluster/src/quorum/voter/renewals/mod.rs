//! The leader's decisions about leases, as a state machine that does no I/O.
//!
//! # Why a renewal needs no disk
//!
//! A host counts its lease from before it sent the renewal. So a confirmation is safe if no expiry
//! of the lease can take effect until a full lease after the renewal *arrived*. The leader restarts
//! its own count on arrival, and confirms the renewal when three conditions hold.
//!
//! 1. **After the renewal arrived, a majority said that it has stored no higher vote.** Votes are
//!    compared by term and candidate, because openraft allows several leaders in one term. A voter
//!    stores a vote before it grants it, so any later leader is elected after the arrival. That
//!    leader waits a full lease before it expires anything, and so does this voter if it restarts.
//!    The majority is one of the last membership in this leader's log, and of both halves of a
//!    joint one. A later leader was elected by that membership or by the one before it, whose
//!    majorities overlap, because a membership is appended only once the previous one is committed.
//!    No step waits for a disk, so a leader whose disk hangs can go on confirming.
//! 2. **This leader has applied an entry that it proposed since it last started or was elected.**
//!    Every expiry that was proposed before then is either applied by now, or can never be
//!    committed. An entry of the same term is not enough: openraft resumes a restarted leader in
//!    its old term, with an old table, and perhaps with an uncommitted expiry in its log.
//! 3. **The applied state has this lease, and this leader has not proposed its expiry.** An expiry
//!    counts from its proposal on, whatever becomes of the proposal, until the applied state shows
//!    that the lease is gone or that a committed renewal has made the expiry void.
//!
//! Anything else that a renewal asks for is committed: a new lease, other offers, or releases. The
//! answer waits for that commit. But offers and releases only steer the planner, so for them it
//! waits at most a tenth of the lease, and a slow disk does not cost the host its lease.
//!
//! # Voters that commit every renewal
//!
//! Release 1 commits every renewal, and its expiry is void if a renewal was committed in
//! between. It needs no record of the renewals that are confirmed here: as a later leader it also
//! waits a full lease, and as an earlier one its expiries fall under condition 2. The renewals that
//! it confirmed were sent before this leader was elected. As a follower it gets an empty append,
//! which it accepts only if it has no higher vote.

use std::collections::BTreeMap;
use std::mem;
use std::time::Duration;

use tokio::time::Instant;

use crate::quorum::limits::MAX_RAISED_FENCE;
use crate::quorum::planner::ShardPlanner;
use crate::quorum::protocol::LeaseRenewal;
use crate::quorum::records::{LogId, RaftMembership, Snapshot, Vote, VoterId};
use crate::quorum::state_machine::{QuorumCommand, StateMachine};
use crate::quorum::table::LeaseId;

/// What a voter's store held when Raft was last started.
#[derive(Clone, Copy, Default)]
pub(super) struct StartState {
    pub(super) vote: Option<Vote>,
    pub(super) last_log_id: Option<LogId>,
}

/// The leases, as one leader manages them from its election or start until its vote changes.
///
/// `T` is whatever the driver needs to answer a renewal.
pub(super) struct Renewals<T> {
    vote: Vote,
    start: StartState,
    /// The number of renewals that have arrived. It tells which renewals a heartbeat came after.
    arrivals: u64,
    /// For each voter, the value of `arrivals` when the last heartbeat that it accepted was sent.
    confirmed: BTreeMap<VoterId, u64>,
    waiting: Vec<Waiting<T>>,
    /// The latest renewal of each lease since the last proposal. It may need a commit.
    unproposed: BTreeMap<LeaseId, LeaseRenewal>,
    /// The `renewed` index of each proposed expiry that may still take effect.
    expiring: BTreeMap<LeaseId, u64>,
    planner: ShardPlanner,
}

/// A renewal that has not been answered.
struct Waiting<T> {
    renewal: LeaseRenewal,
    caller: T,
    arrival: u64,
    arrived_at: Instant,
}

/// The answer to a renewal.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Answer<T> {
    Confirm(T),
    /// The renewal could not be confirmed within half of its lease.
    Refuse(T),
}

impl<T> Renewals<T> {
    pub(super) fn new(vote: Vote, start: StartState) -> Self {
        debug_assert!(vote.won, "only a leader confirms renewals");
        Self {
            vote,
            start,
            arrivals: 0,
            confirmed: BTreeMap::new(),
            waiting: Vec::new(),
            unproposed: BTreeMap::new(),
            expiring: BTreeMap::new(),
            planner: ShardPlanner::default(),
        }
    }

    pub(super) fn arrivals(&self) -> u64 {
        self.arrivals
    }

    pub(super) fn handle_renewal(&mut self, renewal: LeaseRenewal, caller: T, now: Instant) {
        self.arrivals += 1;
        self.planner.restart_count(renewal.lease, now);
        self.unproposed.insert(renewal.lease, renewal.clone());
        self.waiting.push(Waiting { renewal, caller, arrival: self.arrivals, arrived_at: now });
    }

    /// Records that `voter` had no higher vote when it got a heartbeat. `arrivals` is the value
    /// that `Self::arrivals` had before the heartbeat was sent.
    pub(super) fn handle_confirmation(&mut self, voter: VoterId, arrivals: u64) {
        debug_assert!(arrivals <= self.arrivals, "a heartbeat cannot follow a future renewal");
        self.confirmed.insert(voter, arrivals);
    }

    /// Returns the next log entry's commands. Every new fence will exceed `min_fence`. The driver
    /// calls this only while no proposal is in progress.
    pub(super) fn poll_proposal(
        &mut self,
        applied: &Snapshot,
        min_fence: u64,
        now: Instant,
    ) -> Option<Vec<QuorumCommand>> {
        if !self.has_applied_own_entry(applied) {
            // An elected leader has appended a blank entry, but a resumed one has not.
            return (self.start.vote == Some(self.vote)).then(Vec::new);
        }
        let state = &applied.state_machine;
        self.expiring.retain(|lease, renewed| {
            state.leases.get(lease).is_some_and(|record| record.renewed == *renewed)
        });
        let mut commands = self.renewal_commands(state, min_fence);
        for command in self.planner.plan(state, now) {
            if let QuorumCommand::Expire { lease, renewed } = command {
                self.expiring.insert(lease, renewed);
            }
            commands.push(command);
        }
        (!commands.is_empty()).then_some(commands)
    }

    fn renewal_commands(&mut self, state: &StateMachine, min_fence: u64) -> Vec<QuorumCommand> {
        let renewals = mem::take(&mut self.unproposed);
        let mut commands = Vec::new();
        // A node may have seen higher fences in an earlier group. New fences must exceed them too.
        let fence = renewals.values().map(|renewal| renewal.last_fence).fold(min_fence, u64::max);
        let fence = fence.min(MAX_RAISED_FENCE);
        if fence > state.table.last_fence {
            commands.push(QuorumCommand::RaiseFence { fence });
        }
        for (lease, renewal) in renewals {
            if !self.has_lease(state, &renewal) || !has_offers(state, &renewal) {
                let node = renewal.node.clone();
                let offers = Some(renewal.offers.clone());
                commands.push(QuorumCommand::Renew { lease, node, millis: renewal.millis, offers });
            }
            if has_unreleased_shards(state, &renewal) {
                commands.push(QuorumCommand::Release { lease, fences: renewal.released });
            }
        }
        commands
    }

    /// Returns the answers that are due. `membership` is the last one in this leader's log.
    pub(super) fn poll_answers(
        &mut self,
        applied: &Snapshot,
        membership: &RaftMembership,
        now: Instant,
    ) -> Vec<Answer<T>> {
        let state = &applied.state_machine;
        let mut answers = Vec::new();
        for waiting in mem::take(&mut self.waiting) {
            let Waiting { renewal, arrival, arrived_at, .. } = &waiting;
            let is_safe = self.has_majority_since(*arrival, membership)
                && self.has_applied_own_entry(applied)
                && self.has_lease(state, renewal);
            let is_committed =
                || has_offers(state, renewal) && !has_unreleased_shards(state, renewal);
            let length = Duration::from_millis(renewal.millis);
            let waited = now - *arrived_at;
            if is_safe && (waited >= length / 10 || is_committed()) {
                answers.push(Answer::Confirm(waiting.caller));
            } else if waited >= length / 2 {
                answers.push(Answer::Refuse(waiting.caller));
            } else {
                self.waiting.push(waiting);
            }
        }
        answers
    }

    /// Gives up on all renewals that wait, and returns their callers.
    pub(super) fn take_waiting(&mut self) -> Vec<T> {
        self.waiting.drain(..).map(|waiting| waiting.caller).collect()
    }

    /// Condition 1: a majority has accepted this leader since the renewal `arrival` arrived.
    fn has_majority_since(&self, arrival: u64, membership: &RaftMembership) -> bool {
        let confirmed = self.confirmed.iter().filter(|(_, arrivals)| **arrivals >= arrival);
        membership.is_majority(&confirmed.map(|(voter, _)| *voter).collect())
    }

    /// Condition 2: an entry that this leader proposed since its start or election is applied.
    fn has_applied_own_entry(&self, applied: &Snapshot) -> bool {
        applied.last_applied > self.start.last_log_id
            && applied.last_applied.is_some_and(|last| (last.term, last.leader) == self.vote.rank())
    }

    /// Condition 3: the applied state has the lease, and no proposed expiry can end it.
    fn has_lease(&self, state: &StateMachine, renewal: &LeaseRenewal) -> bool {
        state.leases.get(&renewal.lease).is_some_and(|record| {
            record.millis == renewal.millis
                && self.expiring.get(&renewal.lease) != Some(&record.renewed)
        })
    }
}

fn has_offers(state: &StateMachine, renewal: &LeaseRenewal) -> bool {
    state.leases.get(&renewal.lease).is_some_and(|record| record.offers == renewal.offers)
}

fn has_unreleased_shards(state: &StateMachine, renewal: &LeaseRenewal) -> bool {
    let LeaseRenewal { lease, released, .. } = renewal;
    !released.is_empty()
        && state
            .table
            .grants()
            .any(|grant| grant.lease == *lease && released.contains(&grant.fence))
}

#[cfg(test)]
mod tests;
