//! A voter that belongs to a Raft group.

use std::sync::Arc;
use std::time::Duration;

use airside_core::internal::util::Lock;
use airside_remote::Address;
use tokio::time::Instant;

use crate::quorum::peers::QuorumPeers;
use crate::quorum::protocol::{AppendReply, RaftHeader, RaftRequest, RaftRole};
use crate::quorum::raft::RaftNode;
use crate::quorum::records::{GroupId, VoterId};

/// A voter that has finished its bootstrap, and runs Raft.
pub(super) struct ActiveVoter {
    pub(super) group: GroupId,
    pub(super) id: VoterId,
    pub(super) peers: Arc<QuorumPeers>,
    pub(super) raft: RaftNode,
    pub(super) last_heard: Lock<Option<LastHeard>>,
}

/// The leader that a voter last heard from, or the candidate that it last voted for, and when.
pub(super) struct LastHeard {
    from: Address,
    at: Instant,
}

impl ActiveVoter {
    /// How long a leader and its majority may go without hearing from each other.
    pub(super) fn election_timeout(&self) -> Duration {
        self.peers.settings.lease / 4
    }

    /// This voter's role. A role counts only while it was confirmed within the election timeout.
    pub(super) fn role(&self) -> RaftRole {
        let status = self.raft.status();
        let is_recent = |heard: &LastHeard| {
            heard.at.elapsed() < self.election_timeout()
                && self.peers.reachable_node(&heard.from).is_some()
        };
        if status.is_leader {
            if status.since_majority_ack.is_some_and(|time| time < self.election_timeout()) {
                return RaftRole::Leader;
            }
        } else if self.last_heard.lock().as_ref().is_some_and(is_recent) {
            return RaftRole::Follower;
        }
        RaftRole::NoLeader
    }

    /// Answers a Raft RPC from another voter.
    pub(super) async fn handle_rpc(&self, header: RaftHeader, request: RaftRequest) {
        let RaftHeader { group, to, from } = header;
        // A sender that this node cannot reach is ignored. Otherwise a leader that can send but not
        // receive would never be replaced.
        if self.peers.reachable_node(&from).is_none() || group != self.group || to != self.id {
            return;
        }
        let is_sender_accepted = match request {
            RaftRequest::AppendEntries(request, reply) => {
                let Some(response) = self.raft.append_entries(request).await else { return };
                reply.send(response.clone());
                !matches!(response, AppendReply::HigherVote(_))
            }
            RaftRequest::RequestVote(vote, last_log_id, reply) => {
                let Some(response) = self.raft.vote(vote, last_log_id).await else { return };
                reply.send(response.clone());
                response.granted
            }
            RaftRequest::InstallSnapshot(vote, snapshot, reply) => {
                let Some(own_vote) = self.raft.install_snapshot(vote, *snapshot).await else {
                    return;
                };
                reply.send(own_vote);
                own_vote == vote
            }
        };
        if is_sender_accepted {
            *self.last_heard.lock() = Some(LastHeard { from, at: Instant::now() });
        }
    }
}
