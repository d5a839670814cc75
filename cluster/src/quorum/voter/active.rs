//! A voter that has its group.

use std::sync::Arc;
use std::time::Duration;

use airside_core::internal::util::Lock;
use airside_remote::Address;
use tokio::time::Instant;

use crate::quorum::peers::QuorumPeers;
use crate::quorum::protocol::{AppendReply, RaftHeader, RaftRequest, RaftRole};
use crate::quorum::raft::RaftNode;
use crate::quorum::records::{GroupId, VoterId};

pub(super) struct ActiveVoter {
    pub(super) group: GroupId,
    pub(super) id: VoterId,
    pub(super) peers: Arc<QuorumPeers>,
    pub(super) raft: RaftNode,
    /// The leader that was last heard from, or the candidate that was last voted for, and when.
    pub(super) last_heard: Lock<Option<(Address, Instant)>>,
}

impl ActiveVoter {
    /// How long a leader and its majority may go without hearing from each other.
    pub(super) fn election_timeout(&self) -> Duration {
        self.peers.settings.lease / 4
    }

    pub(super) fn role(&self) -> RaftRole {
        let status = self.raft.status();
        let is_lately = |(from, when): &(Address, Instant)| {
            when.elapsed() < self.election_timeout() && self.peers.answering(from).is_some()
        };
        match status.is_leader {
            true if status.confirmed.is_some_and(|ago| ago < self.election_timeout()) => {
                RaftRole::Leader
            }
            false if self.last_heard.lock().as_ref().is_some_and(is_lately) => RaftRole::Follower,
            _ => RaftRole::NoLeader,
        }
    }

    /// Answers another voter. One that this node cannot reach is ignored, or a leader that can
    /// send but not receive would never be replaced.
    pub(super) async fn answer(&self, header: RaftHeader, call: RaftRequest) -> Option<()> {
        let RaftHeader { group, to, from } = header;
        self.peers.answering(&from).filter(|_| (group, to) == (self.group, self.id))?;
        let has_authority = match call {
            RaftRequest::AppendEntries(append, reply) => {
                let appended = self.raft.append(append).await?;
                reply.send(appended.clone());
                !matches!(appended, AppendReply::HigherVote(_))
            }
            RaftRequest::RequestVote(vote, last_log, reply) => {
                let voted = self.raft.vote(vote, last_log).await?;
                reply.send(voted.clone());
                voted.granted
            }
            RaftRequest::InstallSnapshot(vote, snapshot, reply) => {
                let own = self.raft.install(vote, *snapshot).await?;
                reply.send(own);
                own == vote
            }
        };
        has_authority.then(|| *self.last_heard.lock() = Some((from, Instant::now())))
    }
}
