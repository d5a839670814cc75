//! A voter that belongs to a Raft group.

use std::collections::BTreeMap;
use std::sync::Arc;

use airside_core::internal::util::Lock;
use airside_remote::Address;
use tokio::sync::mpsc::UnboundedSender;
use tokio::time::Instant;

use super::leader::PendingRenewal;
use crate::quorum::health::VoterHealth;
use crate::quorum::limits;
use crate::quorum::parts::{Part, PartSource, Reassembly};
use crate::quorum::peers::QuorumPeers;
use crate::quorum::protocol::{
    AppendReply, AppendRequest, Heartbeat, LargeRequest, PartReply, RaftRequest, RaftRole,
};
use crate::quorum::raft::RaftNode;
use crate::quorum::records::{GroupId, Snapshot, Vote, VoterId};
use crate::quorum::store::VoterStore;

/// A voter that has finished its bootstrap, and runs Raft.
pub(super) struct ActiveVoter {
    pub(super) group: GroupId,
    pub(super) id: VoterId,
    pub(super) peers: Arc<QuorumPeers>,
    pub(super) store: Arc<VoterStore>,
    pub(super) raft: RaftNode,
    pub(super) renewals: UnboundedSender<PendingRenewal>,
    pub(super) last_heard: Lock<Option<LastHeard>>,
    /// When another voter last announced that it stands for election.
    pub(super) last_candidacy: Lock<Option<Instant>>,
    /// The members' health. It is `Some` while this voter leads, and hears from a majority.
    pub(super) leader_report: Lock<Option<BTreeMap<Address, VoterHealth>>>,
    /// The shard table that nodes are fetching in parts.
    pub(super) encoded_table: Lock<Option<PartSource>>,
    /// The Raft RPC that is arriving in parts.
    pub(super) large_request: Lock<Reassembly>,
}

/// The leader that a voter last heard from, or the candidate that it last voted for, and when.
pub(super) struct LastHeard {
    from: Address,
    at: Instant,
}

impl ActiveVoter {
    /// This voter's role. A role counts only while it was confirmed within the election timeout.
    pub(super) fn role(&self) -> RaftRole {
        if self.leader_report.lock().is_some() {
            RaftRole::Leader
        } else if self.recent_leader().is_some() {
            RaftRole::Follower
        } else {
            RaftRole::NoLeader
        }
    }

    /// The leader that this voter has heard from within the election timeout.
    pub(super) fn recent_leader(&self) -> Option<Address> {
        let last_heard = self.last_heard.lock();
        let LastHeard { from, at } = last_heard.as_ref()?;
        let is_recent = at.elapsed() < self.peers.timing().election_timeout();
        (is_recent && self.peers.reachable_node(from).is_some()).then(|| from.clone())
    }

    /// Counts a call as hearing from the leader, unless this voter has stored a higher vote. It is
    /// counted on arrival, because Raft may be waiting for the disk.
    fn record_heard(&self, from: Address, vote: Vote) {
        let stored = self.store.read(|contents| contents.vote);
        if stored.is_none_or(|stored| stored.rank() <= vote.rank()) {
            *self.last_heard.lock() = Some(LastHeard { from, at: Instant::now() });
        }
    }

    pub(super) fn handle_heartbeat(&self, from: Address, heartbeat: Heartbeat) {
        if !heartbeat.vote.won {
            *self.last_candidacy.lock() = Some(Instant::now());
        } else if !heartbeat.is_giving_way {
            self.record_heard(from, heartbeat.vote);
        }
    }

    /// Answers a Raft RPC from another voter. One that fails the checks in `limits` gets no answer.
    pub(super) async fn handle_rpc(&self, from: Address, request: RaftRequest) -> Option<()> {
        match request {
            RaftRequest::AppendEntries(request, reply) => {
                reply.send(self.append(from, request).await?);
            }
            RaftRequest::RequestVote(vote, last_log_id, reply) => {
                if vote.won || !limits::is_valid_vote(vote) || !limits::is_valid_log_id(last_log_id)
                {
                    return None;
                }
                let response = self.raft.vote(vote, last_log_id).await?;
                if response.granted {
                    self.record_heard(from, vote);
                }
                reply.send(response);
            }
            RaftRequest::InstallSnapshot(vote, snapshot, reply) => {
                reply.send(self.install(from, vote, *snapshot).await?);
            }
            RaftRequest::Part(part, reply) => reply.send(self.handle_part(from, part).await?),
        }
        Some(())
    }

    async fn append(&self, from: Address, request: AppendRequest) -> Option<AppendReply> {
        if !limits::is_valid_append(&request) {
            return None;
        }
        self.record_heard(from, request.vote);
        self.raft.append_entries(request).await
    }

    async fn install(&self, from: Address, vote: Vote, snapshot: Snapshot) -> Option<Vote> {
        if !limits::is_valid_snapshot(vote, &snapshot) {
            return None;
        }
        self.record_heard(from, vote);
        self.raft.install_snapshot(vote, snapshot).await
    }

    async fn handle_part(&self, from: Address, part: Part) -> Option<PartReply> {
        let request = self.large_request.lock().add(part).ok()?;
        match request {
            None => Some(PartReply::SendNext),
            Some(LargeRequest::AppendEntries(request)) => {
                self.append(from, request).await.map(PartReply::Appended)
            }
            Some(LargeRequest::InstallSnapshot(vote, snapshot)) => {
                self.install(from, vote, *snapshot).await.map(PartReply::Installed)
            }
        }
    }
}
