//! Drives a leader's state machines: it sends their heartbeats, proposals and answers.

use std::collections::BTreeMap;
use std::future::pending;

use airside_core::ReplyTo;
use airside_remote::Address;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, sleep};

use super::active::ActiveVoter;
use super::followers::Followers;
use super::heartbeat::send_heartbeat;
use super::proposal_log::log_proposals;
use super::renewals::{Answer, Renewals, StartState};
use super::responses::{accept, redirect};
use crate::quorum::health::VoterHealth;
use crate::quorum::limits::check_renewal;
use crate::quorum::protocol::{
    DiskReport, HeartbeatReply, LeaderRequest, LeaderResponse, LeaseRenewal,
};
use crate::quorum::records::{RaftMembership, Vote, VoterId};

/// A renewal on its way to the leader's loop.
pub(super) struct PendingRenewal {
    pub(super) renewal: LeaseRenewal,
    pub(super) caller: Caller,
}

/// A node that waits for the answer to `request`.
pub(super) struct Caller {
    pub(super) request: LeaderRequest,
    pub(super) reply: ReplyTo<LeaderResponse>,
}

/// Leads whenever this voter's stored vote says so. Every new fence exceeds `min_fence`.
pub(super) async fn leader_loop(
    voter: &ActiveVoter,
    mut queue: UnboundedReceiver<PendingRenewal>,
    start: StartState,
    min_fence: u64,
) {
    loop {
        let vote =
            voter.store.until(|contents| contents.vote.filter(|vote| vote.elects(voter.id))).await;
        tracing::debug!(voter = voter.id, term = vote.term, "this voter leads");
        let mut leader = Leader {
            voter,
            vote,
            min_fence,
            renewals: Renewals::new(vote, start),
            followers: Followers::new(vote, voter.peers.timing()),
            heartbeats: FuturesUnordered::new(),
            proposal: None,
            next_proposal_at: Instant::now(),
        };
        leader.run(&mut queue).await;
        tracing::debug!(voter = voter.id, term = vote.term, "this voter leads no more");
        *voter.leader_report.lock() = None;
        voter.raft.set_silent(false);
        leader.redirect_waiting();
        while let Ok(pending) = queue.try_recv() {
            pending.caller.reply.send(redirect(voter));
        }
    }
}

/// A voter's state as the leader, from its election until its stored vote changes.
struct Leader<'a> {
    voter: &'a ActiveVoter,
    vote: Vote,
    min_fence: u64,
    renewals: Renewals<Caller>,
    followers: Followers,
    heartbeats: FuturesUnordered<BoxFuture<'a, (VoterId, Option<HeartbeatReply>)>>,
    proposal: Option<BoxFuture<'a, bool>>,
    next_proposal_at: Instant,
}

impl Leader<'_> {
    /// Runs until the stored vote changes. It must not end earlier, because `renewals` would forget
    /// the expiries that it has proposed.
    async fn run(&mut self, queue: &mut UnboundedReceiver<PendingRenewal>) {
        let Self { voter, vote, .. } = *self;
        let tick = voter.peers.timing().tick();
        while voter.store.read(|contents| contents.vote == Some(vote)) {
            // This voter has stored no higher vote, so it counts toward its own majority.
            self.renewals.handle_confirmation(voter.id, self.renewals.arrivals());
            self.step(Instant::now());
            let seen = voter.raft.applied.read(|applied| applied.last_applied);
            let proposal = async {
                match &mut self.proposal {
                    Some(proposal) => proposal.await,
                    None => pending().await,
                }
            };
            tokio::select! {
                // The proposal is first, so that Raft has it before this voter can stand again.
                biased;
                is_committed = proposal => {
                    self.proposal = None;
                    if !is_committed {
                        self.next_proposal_at = Instant::now() + tick;
                    }
                }
                Some((id, reply)) = self.heartbeats.next() => {
                    if let Some(arrivals) = self.followers.handle_reply(id, reply, Instant::now()) {
                        self.renewals.handle_confirmation(id, arrivals);
                    }
                }
                Some(pending) = queue.recv() => self.handle_renewal(pending),
                () = voter.raft.applied.until(|new| (new.last_applied != seen).then_some(())) => {}
                () = sleep(tick) => {}
            }
        }
    }

    fn handle_renewal(&mut self, PendingRenewal { renewal, caller }: PendingRenewal) {
        let voter = self.voter;
        let last_fence = voter.raft.applied.read(|applied| applied.state_machine.table.last_fence);
        match check_renewal(&renewal, last_fence) {
            Ok(()) => self.renewals.handle_renewal(renewal, caller, Instant::now()),
            Err(reason) => {
                let host = renewal.node.address;
                voter.peers.warn(format!("the lease of {host} is refused: {reason}"));
                caller.reply.send(LeaderResponse::Redirect(None));
            }
        }
    }

    /// Does everything that is due at `now`.
    fn step(&mut self, now: Instant) {
        let voter = self.voter;
        let membership = voter.store.read(|contents| contents.membership().clone());
        // A leader that has removed itself leads until that change is committed.
        let is_member = membership.has_voter(voter.id) || voter.raft.status().is_leader;
        let disk = DiskReport::of(&voter.store.disk_state());
        let is_giving_way = self.followers.update_giving_way(disk.write_time(), &membership, now);
        voter.raft.set_silent(is_giving_way);
        if is_member && voter.peers.reaches_majority(&membership) {
            self.send_heartbeats(&membership, now);
        }
        if !is_member || !self.followers.has_majority(&membership, now) {
            *voter.leader_report.lock() = None;
            self.redirect_waiting();
            return;
        }
        self.report_health(&membership, disk, now);
        if self.proposal.is_none() && now >= self.next_proposal_at {
            self.propose(now);
        }
        let applied = &voter.raft.applied;
        let answers = applied.read(|applied| self.renewals.poll_answers(applied, &membership, now));
        for answer in answers {
            match answer {
                Answer::Confirm(caller) => caller.reply.send(accept(voter, &caller.request)),
                Answer::Refuse(caller) => caller.reply.send(redirect(voter)),
            }
        }
    }

    /// Refuses the renewals that have not been answered, so that their hosts look for a leader.
    fn redirect_waiting(&mut self) {
        for caller in self.renewals.take_waiting() {
            caller.reply.send(redirect(self.voter));
        }
    }

    fn send_heartbeats(&mut self, membership: &RaftMembership, now: Instant) {
        let voter = self.voter;
        let heartbeat = self.followers.heartbeat(now);
        for id in self.followers.poll_due(membership, self.renewals.arrivals(), now) {
            let address = membership.addresses[&id].clone();
            let call = async move { (id, send_heartbeat(voter, id, &address, heartbeat).await) };
            self.heartbeats.push(call.boxed());
        }
    }

    fn propose(&mut self, now: Instant) {
        let voter = self.voter;
        let commands = voter.raft.applied.read(|applied| {
            let mut min_fence = self.min_fence;
            if applied.state_machine.table.last_fence == 0 {
                // A new group starts its fences at the wall clock, so that they exceed the fences
                // of any earlier group, even of one that nobody remembers.
                let wall_clock = voter.peers.cluster.network.platform().wall_clock();
                min_fence = min_fence.max(wall_clock.as_micros() as u64);
            }
            let commands = self.renewals.poll_proposal(applied, min_fence, now)?;
            log_proposals(&applied.state_machine, &commands);
            Some(commands)
        });
        self.proposal = commands.map(|commands| voter.raft.propose(commands).boxed());
    }

    /// Publishes the members' health, and logs what has changed.
    fn report_health(&self, membership: &RaftMembership, own_disk: DiskReport, now: Instant) {
        let voter = self.voter;
        let mut report = BTreeMap::<Address, VoterHealth>::new();
        for (&id, address) in &membership.addresses {
            let health = if id == voter.id {
                own_disk.health(voter.peers.timing())
            } else {
                self.followers.health(id, now)
            };
            // A replaced voter shares its address with its successor, and is the one that is silent.
            if health != VoterHealth::NotAnswering || !report.contains_key(address) {
                report.insert(address.clone(), health);
            }
        }
        let previous = voter.leader_report.lock().replace(report.clone()).unwrap_or_default();
        for (address, health) in report {
            if previous.get(&address) == Some(&health) {
                continue;
            }
            tracing::debug!(%address, %health, "a voter's health changed");
            if matches!(health, VoterHealth::SlowDisk | VoterHealth::FailedStore) {
                voter.peers.warn(format!("the voter at {address} has a {health}"));
            }
        }
    }
}
