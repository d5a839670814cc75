//! What a leader knows of its followers, as a state machine that does no I/O.
//!
//! It decides when heartbeats are due, and whether a leader with a slow disk should *give way*.
//! Such a leader holds back its Raft RPCs, and its heartbeats ask the followers to elect another.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tokio::time::Instant;

use crate::quorum::health::VoterHealth;
use crate::quorum::protocol::{Heartbeat, HeartbeatReply};
use crate::quorum::records::{RaftMembership, Vote, VoterId};
use crate::quorum::timing::Timing;

/// The other members of one leader's group.
pub(super) struct Followers {
    vote: Vote,
    timing: Timing,
    followers: BTreeMap<VoterId, Follower>,
    /// Since when this leader's writes have been slow enough to give way.
    slow_since: Option<Instant>,
    /// When this leader last began to give way.
    gave_way_at: Option<Instant>,
    is_giving_way: bool,
}

#[derive(Default)]
struct Follower {
    has_call_in_progress: bool,
    sent_at: Option<Instant>,
    /// The number of renewals that had arrived when the last heartbeat was sent.
    sent_arrivals: u64,
    has_last_call_failed: bool,
    last_reply: Option<(Instant, HeartbeatReply)>,
}

impl Followers {
    pub(super) fn new(vote: Vote, timing: Timing) -> Self {
        let followers = BTreeMap::new();
        Self { vote, timing, followers, slow_since: None, gave_way_at: None, is_giving_way: false }
    }

    /// Returns the members to which a heartbeat must be sent now. Each has at most one call in
    /// progress, and gets its next one early if more renewals have arrived.
    pub(super) fn poll_due(
        &mut self,
        membership: &RaftMembership,
        arrivals: u64,
        now: Instant,
    ) -> Vec<VoterId> {
        self.followers.retain(|id, follower| {
            follower.has_call_in_progress || membership.addresses.contains_key(id)
        });
        let mut due = Vec::new();
        for &id in membership.addresses.keys().filter(|id| **id != self.vote.candidate) {
            let follower = self.followers.entry(id).or_default();
            let is_time = follower.sent_at.is_none_or(|at| now - at >= self.timing.heartbeat());
            let is_needed = arrivals > follower.sent_arrivals && !follower.has_last_call_failed;
            if !follower.has_call_in_progress && (is_time || is_needed) {
                follower.has_call_in_progress = true;
                follower.sent_at = Some(now);
                follower.sent_arrivals = arrivals;
                due.push(id);
            }
        }
        due
    }

    pub(super) fn heartbeat(&self, now: Instant) -> Heartbeat {
        // An idle follower's last write may be from before all the disks became slow together.
        let max_age = self.slow_since.map(|since| (now - since).min(self.timing.probe_interval()));
        Heartbeat {
            vote: self.vote,
            is_giving_way: self.is_giving_way,
            measure_within_millis: max_age.map(|age| age.as_millis() as u64),
        }
    }

    /// Ends the call to `id`. If the follower accepts this leader, it returns the number of
    /// renewals that had arrived when the heartbeat was sent.
    pub(super) fn handle_reply(
        &mut self,
        id: VoterId,
        reply: Option<HeartbeatReply>,
        now: Instant,
    ) -> Option<u64> {
        let follower = self.followers.get_mut(&id)?;
        follower.has_call_in_progress = false;
        follower.has_last_call_failed = reply.is_none();
        let reply = reply?;
        follower.last_reply = Some((now, reply));
        reply.accepts(self.vote).then_some(follower.sent_arrivals)
    }

    fn recent_reply(&self, id: VoterId, now: Instant) -> Option<HeartbeatReply> {
        let (at, reply) = self.followers.get(&id)?.last_reply?;
        (now - at < self.timing.election_timeout()).then_some(reply)
    }

    /// The followers that have recently accepted this leader, with a reply that passes `filter`.
    fn supporters(
        &self,
        now: Instant,
        filter: impl Fn(HeartbeatReply) -> bool,
    ) -> BTreeSet<VoterId> {
        let is_supporter = |id: &VoterId| {
            self.recent_reply(*id, now)
                .is_some_and(|reply| reply.accepts(self.vote) && filter(reply))
        };
        self.followers.keys().copied().filter(is_supporter).collect()
    }

    /// Whether a majority has accepted this leader within the election timeout.
    pub(super) fn has_majority(&self, membership: &RaftMembership, now: Instant) -> bool {
        let mut supporters = self.supporters(now, |_| true);
        supporters.insert(self.vote.candidate);
        membership.is_majority(&supporters)
    }

    /// Takes note of how long this leader's own writes take, and returns whether it gives way.
    ///
    /// It gives way only to a majority that writes twice as fast, and fast enough to finish an
    /// election before the leases end. If that majority elects nobody, it leads again for a while.
    pub(super) fn update_giving_way(
        &mut self,
        write_time: Duration,
        membership: &RaftMembership,
        now: Instant,
    ) -> bool {
        let Timing { lease } = self.timing;
        let is_slow = write_time > self.timing.election_write();
        self.slow_since = is_slow.then(|| self.slow_since.unwrap_or(now));
        let fast_enough = self.timing.election_write().min(write_time / 2);
        let faster = self.supporters(now, |reply| {
            reply.is_measured && !reply.disk.has_failed && reply.disk.write_time() <= fast_enough
        });
        let should_give_way = is_slow && membership.is_majority(&faster);
        if should_give_way && self.gave_way_at.is_none_or(|at| now - at >= 2 * lease) {
            tracing::debug!(?write_time, "this leader gives way to voters with faster disks");
            self.gave_way_at = Some(now);
        }
        self.is_giving_way = should_give_way && self.gave_way_at.is_some_and(|at| now - at < lease);
        self.is_giving_way
    }

    pub(super) fn health(&self, id: VoterId, now: Instant) -> VoterHealth {
        let has_ended_a_call =
            |follower: &Follower| follower.has_last_call_failed || follower.last_reply.is_some();
        match self.recent_reply(id, now) {
            Some(reply) => reply.disk.health(self.timing),
            None if self.followers.get(&id).is_some_and(has_ended_a_call) => {
                VoterHealth::NotAnswering
            }
            None => VoterHealth::Unknown,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::quorum::protocol::DiskReport;
    use crate::quorum::samples::VOTE;

    const TIMING: Timing = Timing { lease: Duration::from_secs(5) };

    fn membership() -> RaftMembership {
        let addresses = [7, 8, 9].map(|id| (id, format!("a:{id}").parse().unwrap())).into();
        RaftMembership { voters: vec![[7, 8, 9].into()], addresses }
    }

    #[test]
    fn a_reply_confirms_only_earlier_renewals_and_only_without_a_higher_vote() {
        for (vote, confirmed) in [
            (None, Some(3)),
            (Some(VOTE), Some(3)),
            (Some(Vote { term: 1, candidate: 10, won: true }), Some(3)),
            (Some(Vote { term: 2, candidate: 10, won: false }), None),
            (Some(Vote { term: 3, candidate: 7, won: false }), None),
        ] {
            let now = Instant::now();
            let mut followers = Followers::new(VOTE, TIMING);
            assert_eq!(followers.poll_due(&membership(), 3, now), [7, 8]);
            assert!(followers.poll_due(&membership(), 4, now).is_empty());
            let reply = HeartbeatReply { vote, ..HeartbeatReply::default() };
            assert_eq!(followers.handle_reply(7, Some(reply), now), confirmed, "{vote:?}");
            assert_eq!(followers.has_majority(&membership(), now), confirmed.is_some());
            assert!(!followers.has_majority(&membership(), now + TIMING.election_timeout()));
            assert_eq!(followers.poll_due(&membership(), 4, now), [7]);
        }
    }

    #[test]
    fn a_leader_gives_way_only_to_a_majority_that_is_measured_to_be_faster() {
        for (own_millis, follower_millis, is_measured, gives_way) in [
            (800, [2, 2], true, true),
            (800, [2, 2], false, false),
            (500, [2, 2], true, false),
            (800, [2, 800], true, false),
            (800, [450, 450], true, false),
            (60_000, [450, 450], true, true),
            (60_000, [2000, 2000], true, false),
        ] {
            let now = Instant::now();
            let mut followers = Followers::new(VOTE, TIMING);
            let due = followers.poll_due(&membership(), 0, now);
            for (id, write_millis) in due.into_iter().zip(follower_millis) {
                let disk = DiskReport { write_millis, ..DiskReport::default() };
                followers.handle_reply(
                    id,
                    Some(HeartbeatReply { vote: None, disk, is_measured }),
                    now,
                );
            }
            let write_time = Duration::from_millis(own_millis);
            let found = followers.update_giving_way(write_time, &membership(), now);
            assert_eq!(found, gives_way, "{own_millis} against {follower_millis:?}");
        }
    }
}
