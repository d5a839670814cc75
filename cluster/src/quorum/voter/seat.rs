//! A voter that has its group.

use std::sync::Arc;
use std::time::Duration;

use airside_core::internal::Lock;
use airside_remote::Address;
use tokio::time::Instant;

use crate::quorum::peers::Peers;
use crate::quorum::protocol::{Addressing, Appended, RaftCall, Role};
use crate::quorum::raft::Consensus;
use crate::quorum::records::{GroupId, VoterId};

pub(super) struct Seat {
    pub(super) group: GroupId,
    pub(super) id: VoterId,
    pub(super) peers: Arc<Peers>,
    pub(super) consensus: Consensus,
    /// The leader that was last heard from, or the candidate that was last voted for, and when.
    pub(super) heard: Lock<Option<(Address, Instant)>>,
}

impl Seat {
    /// How long a leader and its majority may go without hearing from each other.
    pub(super) fn patience(&self) -> Duration {
        self.peers.settings.lease / 4
    }

    pub(super) fn role(&self) -> Role {
        let status = self.consensus.status();
        let is_lately = |(from, when): &(Address, Instant)| {
            when.elapsed() < self.patience() && self.peers.answering(from).is_some()
        };
        match status.is_leader {
            true if status.confirmed.is_some_and(|ago| ago < self.patience()) => Role::Leader,
            false if self.heard.lock().as_ref().is_some_and(is_lately) => Role::Follower,
            _ => Role::Unled,
        }
    }

    /// Answers another voter. One that this node cannot reach is ignored, or a leader that can
    /// send but not receive would never be replaced.
    pub(super) async fn answer(&self, addressing: Addressing, call: RaftCall) -> Option<()> {
        let Addressing { group, to, from } = addressing;
        self.peers.answering(&from).filter(|_| (group, to) == (self.group, self.id))?;
        let has_authority = match call {
            RaftCall::Append(append, reply) => {
                let appended = self.consensus.append(append).await?;
                reply.send(appended.clone());
                !matches!(appended, Appended::Outvoted(_))
            }
            RaftCall::Vote(ballot, last_log, reply) => {
                let voted = self.consensus.vote(ballot, last_log).await?;
                reply.send(voted.clone());
                voted.granted
            }
            RaftCall::Install(ballot, snapshot, reply) => {
                let own = self.consensus.install(ballot, *snapshot).await?;
                reply.send(own);
                own == ballot
            }
        };
        has_authority.then(|| *self.heard.lock() = Some((from, Instant::now())))
    }
}
