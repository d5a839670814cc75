//! A voter's main task, and its handling of requests.

use std::sync::Arc;

use airside_core::Failure;
use airside_core::internal::util::Lock;
use tokio::sync::mpsc::unbounded_channel;
use tokio::time::Instant;

use super::active::ActiveVoter;
use super::bootstrap::bootstrap;
use super::disk::{reopen_store, store_name, watch_disk};
use super::election::election_loop;
use super::heartbeat::answer_heartbeat;
use super::leader::{Caller, PendingRenewal, leader_loop};
use super::reconfigure::reconfigure_loop;
use super::renewals::StartState;
use super::responses::{answer_table_poll, redirect, table_part};
use crate::quorum::peers::QuorumPeers;
use crate::quorum::protocol::{
    DiskReport, LeaderResponse, QuorumRequest, RaftHeader, RaftRole, VoterStatus,
};
use crate::quorum::raft::{RaftNode, RaftTasks};
use crate::quorum::records::{BootstrapState, RaftMembership, VoterIdentity};
use crate::quorum::store::VoterStore;

/// This node's voter, from the start of its bootstrap on.
pub(in crate::quorum) struct Voter {
    peers: Arc<QuorumPeers>,
    store: Arc<VoterStore>,
    /// This is set while the voter has a group, and Raft is running.
    active: Lock<Option<Arc<ActiveVoter>>>,
}

impl Voter {
    pub(in crate::quorum) fn start(peers: Arc<QuorumPeers>, store: Arc<VoterStore>) -> Arc<Self> {
        let task_spawner = peers.cluster.network.platform().task_spawner();
        let voter = Arc::new(Self { peers, store, active: Lock::default() });
        let running = voter.clone();
        task_spawner.spawn(async move {
            tokio::join!(biased; running.run(), watch_disk(&running.peers, &running.store));
        });
        voter
    }

    /// Runs Raft, and starts it again after each failure of the store.
    async fn run(&self) {
        let Self { peers, store, .. } = self;
        let lease = peers.timing().lease;
        let mut delay = lease / 10;
        loop {
            let started_at = Instant::now();
            let why = tokio::select! {
                biased;
                failure = store.failed() => failure,
                halted = self.run_raft() => halted.unwrap_or_else(|error| error.to_string()),
            };
            *self.active.lock() = None;
            if store.is_closed() {
                return;
            }
            if store.disk_state().failure.is_none() {
                tracing::error!(
                    why,
                    "this node takes no more part in the quorum until it restarts"
                );
                return;
            }
            let name = store_name(peers);
            tracing::error!(why, "a write to {name} failed; this voter rejoins once it can write");
            if started_at.elapsed() > lease {
                delay = lease / 10;
            }
            reopen_store(peers, store, &mut delay).await;
            tracing::info!("this voter has reopened {name}, and rejoins the quorum");
        }
    }

    /// Runs Raft until it halts, and returns the reason. It fails if Raft cannot start. Dropping the
    /// future ends all of Raft's tasks.
    async fn run_raft(&self) -> Result<String, Failure> {
        let Self { peers, store, .. } = self;
        let VoterIdentity { voter: id, bootstrap } = bootstrap(peers, store).await?;
        let group = bootstrap.group().ok_or("the bootstrap ended without a group")?;
        let start = store.read(|contents| StartState {
            vote: contents.vote,
            last_log_id: contents.last_log_id(),
        });
        let tasks = RaftTasks::new(peers.cluster.network.platform().task_spawner());
        let raft = RaftNode::start(&tasks, peers.clone(), store.clone(), group, id).await?;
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
        let (renewals, queue) = unbounded_channel();
        let active = Arc::new(ActiveVoter {
            group,
            id,
            peers: peers.clone(),
            store: store.clone(),
            raft,
            renewals,
            last_heard: Lock::default(),
            last_candidacy: Lock::default(),
            leader_report: Lock::default(),
            encoded_table: Lock::default(),
            large_request: Lock::default(),
        });
        *self.active.lock() = Some(active.clone());
        let leader_tasks = async {
            let leading = leader_loop(&active, queue, start, min_fence);
            tokio::join!(biased; leading, reconfigure_loop(&active));
            std::future::pending().await
        };
        tokio::select! {
            biased;
            reason = election_loop(&active) => Ok(reason),
            never = leader_tasks => never,
        }
    }

    /// Answers `request`. If the answer has to wait, another task sends it, so this never blocks.
    pub(in crate::quorum) fn handle_request(&self, request: QuorumRequest) {
        let active = self.active.lock().clone();
        match request {
            QuorumRequest::Status(reply) => {
                let voters = self.peers.settings.voters.clone();
                let (identity, last_log_id) =
                    self.store.read(|contents| (contents.identity.clone(), contents.last_log_id()));
                let role = active.map_or(RaftRole::NoLeader, |active| active.role());
                let disk = Some(self.disk_report());
                reply.send(VoterStatus { voters, identity, role, last_log_id, disk });
            }
            QuorumRequest::Leader(request, reply) => match active {
                Some(active) => self.handle_leader_request(active, Caller { request, reply }),
                None => reply.send(LeaderResponse::Redirect(None)),
            },
            QuorumRequest::TablePart(request, reply) => {
                reply.send(active.and_then(|active| table_part(&active, request)));
            }
            QuorumRequest::Heartbeat(header, heartbeat, reply) if self.accepts(&header) => {
                match active {
                    Some(active) => active.handle_heartbeat(header.from, heartbeat),
                    // A voter whose Raft has halted for good must not look healthy.
                    None if !self.disk_report().has_failed => return,
                    None => {}
                }
                reply.send(answer_heartbeat(&self.peers, &self.store, heartbeat));
            }
            QuorumRequest::Raft(header, request) if self.accepts(&header) => {
                let Some(active) = active else { return };
                self.peers.cluster.network.platform().task_spawner().spawn(async move {
                    active.handle_rpc(header.from, request).await;
                });
            }
            QuorumRequest::Heartbeat(..) | QuorumRequest::Raft(..) => {}
        }
    }

    fn handle_leader_request(&self, active: Arc<ActiveVoter>, mut caller: Caller) {
        if active.role() != RaftRole::Leader {
            caller.reply.send(redirect(&active));
        } else if let Some(renewal) = caller.request.renewal.take() {
            let _ = active.renewals.send(PendingRenewal { renewal, caller });
        } else {
            let task_spawner = self.peers.cluster.network.platform().task_spawner();
            task_spawner.spawn(async move { answer_table_poll(&active, caller).await });
        }
    }

    /// Whether a call with `header` is meant for this voter.
    ///
    /// A sender that this node cannot reach is ignored. Otherwise a leader that can send but not
    /// receive would never be replaced.
    fn accepts(&self, header: &RaftHeader) -> bool {
        let is_addressed = |identity: &VoterIdentity| {
            identity.voter == header.to && identity.bootstrap.group() == Some(header.group)
        };
        self.store.read(|contents| contents.identity.as_ref().is_some_and(is_addressed))
            && self.peers.reachable_node(&header.from).is_some()
    }

    pub(in crate::quorum) fn membership(&self) -> RaftMembership {
        self.store.read(|contents| contents.membership().clone())
    }

    /// Returns whether this voter votes in a group that has a leader, and has applied the shard
    /// table up to `table_version`.
    pub(in crate::quorum) fn has_joined(&self, table_version: u64) -> bool {
        let Some(active) = self.active.lock().clone() else { return false };
        let version = active.raft.applied.read(|applied| applied.state_machine.table.version);
        let has_leader = active.role() == RaftRole::Leader || active.recent_leader().is_some();
        has_leader && version >= table_version && self.membership().has_voter(active.id)
    }

    pub(in crate::quorum) fn disk_report(&self) -> DiskReport {
        DiskReport::of(&self.store.disk_state())
    }
}
