//! A voter's life, and its answers to calls.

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

pub(in crate::quorum) struct Voter {
    peers: Arc<QuorumPeers>,
    store: Arc<VoterStore>,
    active: OnceLock<Arc<ActiveVoter>>,
    renewals: UnboundedSender<PendingRenewal>,
}

impl Voter {
    pub(in crate::quorum) fn start(peers: Arc<QuorumPeers>, store: Arc<VoterStore>) -> Arc<Self> {
        let (task_spawner, (renewals, inbox)) =
            (peers.cluster.network.platform().task_spawner(), unbounded_channel());
        let voter = Arc::new(Self { peers, store, active: OnceLock::new(), renewals });
        let running = voter.clone();
        task_spawner.spawn(async move {
            let (Ok(why) | Err(why)) = running.run(inbox).await.map_err(|it| it.to_string());
            tracing::error!(why, "this node takes no more part in the quorum until it restarts");
        });
        voter
    }

    /// Returns why it has halted.
    async fn run(&self, renewals: UnboundedReceiver<PendingRenewal>) -> Result<String, Failure> {
        let (peers, store) = (&self.peers, &self.store);
        let VoterIdentity { voter: id, bootstrap } = bootstrap(peers, store).await?;
        let group = bootstrap.group().ok_or("a settled voter has a group")?;
        let raft = RaftNode::start(peers.clone(), store.clone(), (group, id)).await?;
        let floor = match bootstrap {
            BootstrapState::InitialVoter(founders) => {
                raft.initialize(founders).await;
                0
            }
            BootstrapState::Recovered { fence, .. } => {
                raft.initialize([(id, peers.me().address.clone())].into()).await;
                fence
            }
            _ => 0,
        };
        let seat =
            ActiveVoter { group, id, peers: peers.clone(), raft, last_heard: Default::default() };
        let seat = self.active.get_or_init(|| Arc::new(seat));
        let leading = async {
            tokio::join!(biased; leader_loop(seat, renewals, floor), reconfigure_loop(seat));
            std::future::pending().await
        };
        tokio::select! {
            biased;
            why = election_loop(seat, store) => Ok(why),
            never = leading => never,
        }
    }

    pub(in crate::quorum) fn answer(&self, call: QuorumRequest) {
        let (task_spawner, seat) =
            (self.peers.cluster.network.platform().task_spawner(), self.active.get().cloned());
        match (call, seat) {
            (QuorumRequest::Status(reply), seat) => {
                let voters = self.peers.settings.voters.clone();
                let (identity, last_log) =
                    self.store.read(|it| (it.identity.clone(), it.last_log()));
                let role = seat.map_or(RaftRole::NoLeader, |seat| seat.role());
                reply.send(VoterStatus { voters, identity, role, last_log });
            }
            (QuorumRequest::Leader(_, reply), None) => reply.send(LeaderResponse::Redirect(None)),
            (QuorumRequest::Leader(_, reply), Some(seat)) if seat.role() != RaftRole::Leader => {
                reply.send(redirect(&seat));
            }
            (QuorumRequest::Leader(LeaderRequest { known, renewal }, reply), Some(seat)) => {
                match renewal {
                    Some(renewal) => {
                        drop(self.renewals.send(PendingRenewal { known, renewal, reply }))
                    }
                    None => task_spawner
                        .spawn(async move { answer_table_poll(&seat, known, reply).await }),
                }
            }
            (QuorumRequest::Raft(header, call), Some(seat)) => task_spawner.spawn(async move {
                seat.answer(header, call).await;
            }),
            (QuorumRequest::Raft(..), None) => {}
        }
    }
}

async fn answer_table_poll(
    seat: &ActiveVoter,
    known: Option<(GroupId, u64)>,
    reply: ReplyTo<LeaderResponse>,
) {
    if let Some((_, version)) = known.filter(|(group, _)| *group == seat.group) {
        let applied = &seat.raft.applied;
        let changed = applied.until(|it| (it.state_machine.table.version > version).then_some(()));
        let _ = timeout(seat.peers.renew_interval(), changed).await;
    }
    // It may have been deposed meanwhile, and a ruling would turn the caller from its successor.
    reply.send(if seat.role() == RaftRole::Leader { accept(seat, known) } else { redirect(seat) });
}
