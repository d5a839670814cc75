//! A voter's main task, and its handling of requests.

use std::sync::{Arc, OnceLock};

use airside_core::{Failure, ReplyTo};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::timeout;

use super::active::ActiveVoter;
use super::bootstrap::bootstrap;
use super::election::election_loop;
use super::leader::{PendingRenewal, accept, leader_loop, redirect};
use super::reconfigure::reconfigure_loop;
use crate::quorum::peers::QuorumPeers;
use crate::quorum::protocol::{
    LeaderRequest, LeaderResponse, QuorumRequest, RaftRole, VoterStatus,
};
use crate::quorum::raft::RaftNode;
use crate::quorum::records::{BootstrapState, GroupId, VoterIdentity};
use crate::quorum::store::VoterStore;

/// This node's voter, from the start of its bootstrap on.
pub(in crate::quorum) struct Voter {
    peers: Arc<QuorumPeers>,
    store: Arc<VoterStore>,
    /// This is set when the voter has a group, and Raft is running.
    active: OnceLock<Arc<ActiveVoter>>,
    renewals: UnboundedSender<PendingRenewal>,
}

impl Voter {
    pub(in crate::quorum) fn start(peers: Arc<QuorumPeers>, store: Arc<VoterStore>) -> Arc<Self> {
        let task_spawner = peers.cluster.network.platform().task_spawner();
        let (renewals, renewal_receiver) = unbounded_channel();
        let voter = Arc::new(Self { peers, store, active: OnceLock::new(), renewals });
        let running = voter.clone();
        task_spawner.spawn(async move {
            let why = running.run(renewal_receiver).await.unwrap_or_else(|error| error.to_string());
            tracing::error!(why, "this node takes no more part in the quorum until it restarts");
        });
        voter
    }

    /// Runs the voter until Raft halts, and returns the reason. It fails if Raft cannot start.
    async fn run(&self, renewals: UnboundedReceiver<PendingRenewal>) -> Result<String, Failure> {
        let Self { peers, store, .. } = self;
        let VoterIdentity { voter: id, bootstrap } = bootstrap(peers, store).await?;
        let group = bootstrap.group().ok_or("the bootstrap ended without a group")?;
        let raft = RaftNode::start(peers.clone(), store.clone(), group, id).await?;
        let min_fence = match bootstrap {
            BootstrapState::InitialVoter(initial_voters) => {
                raft.initialize(initial_voters).await;
                0
            }
            BootstrapState::Recovered { fence, .. } => {
                raft.initialize([(id, peers.me().address.clone())].into()).await;
                fence
            }
            _ => 0,
        };
        let active =
            ActiveVoter { group, id, peers: peers.clone(), raft, last_heard: Default::default() };
        let active = self.active.get_or_init(|| Arc::new(active));
        let leader_tasks = async {
            let leading = leader_loop(active, renewals, min_fence);
            tokio::join!(biased; leading, reconfigure_loop(active));
            std::future::pending().await
        };
        tokio::select! {
            biased;
            reason = election_loop(active, store) => Ok(reason),
            never = leader_tasks => never,
        }
    }

    /// Answers `request`. If the answer has to wait, another task sends it, so this never blocks.
    pub(in crate::quorum) fn handle_request(&self, request: QuorumRequest) {
        let task_spawner = self.peers.cluster.network.platform().task_spawner();
        match (request, self.active.get().cloned()) {
            (QuorumRequest::Status(reply), active) => {
                let voters = self.peers.settings.voters.clone();
                let (identity, last_log_id) =
                    self.store.read(|contents| (contents.identity.clone(), contents.last_log_id()));
                let role = active.map_or(RaftRole::NoLeader, |active| active.role());
                reply.send(VoterStatus { voters, identity, role, last_log_id });
            }
            (QuorumRequest::Leader(_, reply), None) => reply.send(LeaderResponse::Redirect(None)),
            (QuorumRequest::Leader(_, reply), Some(active))
                if active.role() != RaftRole::Leader =>
            {
                reply.send(redirect(&active));
            }
            (QuorumRequest::Leader(request, reply), Some(active)) => {
                let LeaderRequest { known_table, renewal } = request;
                if let Some(renewal) = renewal {
                    let _ = self.renewals.send(PendingRenewal { known_table, renewal, reply });
                } else {
                    task_spawner
                        .spawn(async move { answer_table_poll(&active, known_table, reply).await });
                }
            }
            (QuorumRequest::Raft(header, request), Some(active)) => {
                task_spawner.spawn(async move { active.handle_rpc(header, request).await });
            }
            (QuorumRequest::Raft(..), None) => {}
        }
    }
}

/// Answers a long poll when the shard table is newer than `known_table`, or after a renew interval.
async fn answer_table_poll(
    voter: &ActiveVoter,
    known_table: Option<(GroupId, u64)>,
    reply: ReplyTo<LeaderResponse>,
) {
    if let Some((group, version)) = known_table
        && group == voter.group
    {
        let applied = &voter.raft.applied;
        let changed =
            applied.until(|applied| (applied.state_machine.table.version > version).then_some(()));
        let _ = timeout(voter.peers.renew_interval(), changed).await;
    }
    // This voter may have lost its leadership during the wait. If it accepted the request then, the
    // caller would take it for the leader, and turn away from the new one.
    let is_leader = voter.role() == RaftRole::Leader;
    reply.send(if is_leader { accept(voter, known_table) } else { redirect(voter) });
}
