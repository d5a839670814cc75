//! One voter's running instance of Raft.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use airside_core::Failure;
use airside_core::internal::util::Observable;
use airside_remote::Address;
use openraft::raft::VoteRequest;
use openraft::{ChangeMembers, Config, Raft, RaftMetrics, ServerState, SnapshotPolicy};
use tokio::sync::watch;
use tokio::time::timeout;

use super::convert::{self, NodeAddress, RaftTypes};
use super::network::RaftClientFactory;
use super::runtime::RaftTasks;
use super::storage::RaftStorage;
use crate::quorum::peers::QuorumPeers;
use crate::quorum::protocol::{AppendReply, AppendRequest, VoteReply};
use crate::quorum::records::{
    GroupId, LogId, RaftMembership, Snapshot, Vote, VoterAddresses, VoterId,
};
use crate::quorum::state_machine::QuorumCommand;
use crate::quorum::store::VoterStore;

/// A snapshot is taken, and the log is compacted, after this many new entries.
const COMPACT_AFTER: u64 = 500;
/// How many of the entries that a snapshot covers stay in the log.
const KEPT_ENTRIES: u64 = 100;

/// A handle to openraft, with Airside's own types in its methods.
///
/// A method returns `None` or `false` if it has failed, because this voter is not the leader, Raft
/// has halted, or a write has timed out.
pub(in crate::quorum) struct RaftNode {
    raft: Raft<RaftTypes>,
    metrics: watch::Receiver<RaftMetrics<VoterId, NodeAddress>>,
    is_silent: Arc<AtomicBool>,
    write_timeout: Duration,
    /// The state that results from the entries that have been applied so far.
    pub(in crate::quorum) applied: Arc<Observable<Snapshot>>,
}

/// Raft's state, as openraft last reported it. It makes no reports while it waits for the disk.
pub(in crate::quorum) struct RaftStatus {
    pub(in crate::quorum) is_leader: bool,
    pub(in crate::quorum) membership: RaftMembership,
    /// On a leader, the members whose logs are at most `KEPT_ENTRIES` behind its own.
    pub(in crate::quorum) caught_up: BTreeSet<VoterId>,
    /// The reason why Raft has halted, such as a full disk. It is `None` while Raft runs.
    pub(in crate::quorum) halted: Option<String>,
}

impl RaftNode {
    /// Starts Raft. It never starts an election by itself: see `stand_for_election`.
    pub(in crate::quorum) async fn start(
        tasks: &RaftTasks,
        peers: Arc<QuorumPeers>,
        store: Arc<VoterStore>,
        group: GroupId,
        voter: VoterId,
    ) -> Result<Self, Failure> {
        // openraft's election timeout matters although it starts no elections: after a follower has
        // had an append from its leader, it votes for no other candidate for that long.
        let heartbeat = (peers.timing().renew_interval() / 3).as_millis() as u64;
        let config = Config {
            heartbeat_interval: heartbeat,
            election_timeout_min: heartbeat * 3 / 2,
            election_timeout_max: heartbeat * 3 / 2 + 1,
            enable_elect: false,
            snapshot_policy: SnapshotPolicy::LogsSinceLast(COMPACT_AFTER),
            max_in_snapshot_log_to_keep: KEPT_ENTRIES,
            ..Config::default()
        };
        let platform = peers.cluster.network.platform().clone();
        let snapshot = store.read(|contents| contents.snapshot.clone()).unwrap_or_default();
        let applied = Arc::new(Observable::new(snapshot));
        let storage = RaftStorage { store: store.clone(), platform, applied: applied.clone() };
        let write_timeout = peers.settings.lease;
        let config = Arc::new(config.validate()?);
        let is_silent = Arc::<AtomicBool>::default();
        let random = fastrand::Rng::with_seed(peers.me().incarnation);
        let clients =
            RaftClientFactory { peers, store, group, random, is_silent: is_silent.clone() };
        let starting = Raft::new(voter, config, clients, storage.clone(), storage);
        let raft = tasks.scope(starting).await?;
        Ok(Self { metrics: raft.metrics(), raft, is_silent, write_timeout, applied })
    }

    /// Writes the first membership to the log. It does nothing if the log is not empty.
    pub(in crate::quorum) async fn initialize(&self, initial_voters: VoterAddresses) {
        let nodes: BTreeMap<_, _> =
            initial_voters.into_iter().map(|(id, address)| (id, Some(address))).collect();
        let _ = self.raft.initialize(nodes).await;
    }

    pub(in crate::quorum) fn status(&self) -> RaftStatus {
        let metrics = self.metrics.borrow();
        let membership = convert::from_membership(metrics.membership_config.membership());
        let min_index = metrics.last_log_index.unwrap_or_default().saturating_sub(KEPT_ENTRIES);
        let mut caught_up = BTreeSet::new();
        for (id, matched) in metrics.replication.iter().flatten() {
            if matched.is_some_and(|matched| matched.index >= min_index) {
                caught_up.insert(*id);
            }
        }
        RaftStatus {
            is_leader: metrics.state == ServerState::Leader,
            caught_up,
            halted: metrics.running_state.as_ref().err().map(ToString::to_string),
            membership,
        }
    }

    /// Sets whether Raft's RPCs are held back, so that the followers elect another leader.
    pub(in crate::quorum) fn set_silent(&self, is_silent: bool) {
        self.is_silent.store(is_silent, Relaxed);
    }

    pub(in crate::quorum) async fn stand_for_election(&self) {
        let _ = self.raft.trigger().elect().await;
    }

    /// Waits for a write to the log, and returns whether it succeeded.
    ///
    /// The timeout is needed because openraft never answers a write whose entry is replaced by a
    /// later leader's snapshot.
    async fn write<T, E>(&self, writing: impl Future<Output = Result<T, E>>) -> bool {
        matches!(timeout(self.write_timeout, writing).await, Ok(Ok(_)))
    }

    /// Appends `commands` as one log entry. Returns `true` when the entry is committed and applied.
    /// It has no timeout, so the caller must drop the future when this voter's vote changes.
    pub(in crate::quorum) async fn propose(&self, commands: Vec<QuorumCommand>) -> bool {
        self.raft.client_write(commands).await.is_ok()
    }

    pub(in crate::quorum) async fn add_learner(&self, id: VoterId, address: Address) -> bool {
        self.write(self.raft.add_learner(id, Some(address), false)).await
    }

    pub(in crate::quorum) async fn remove_learner(&self, id: VoterId) -> bool {
        self.write(self.raft.change_membership(ChangeMembers::RemoveNodes([id].into()), false))
            .await
    }

    pub(in crate::quorum) async fn set_voters(&self, ids: BTreeSet<VoterId>) -> bool {
        self.write(self.raft.change_membership(ChangeMembers::ReplaceAllVoters(ids), false)).await
    }

    /// Handles an AppendEntries RPC.
    pub(in crate::quorum) async fn append_entries(
        &self,
        request: AppendRequest,
    ) -> Option<AppendReply> {
        let response = self.raft.append_entries(convert::to_append_request(request)).await.ok()?;
        Some(convert::from_append_response(response))
    }

    /// Handles a RequestVote RPC.
    pub(in crate::quorum) async fn vote(
        &self,
        vote: Vote,
        last_log_id: Option<LogId>,
    ) -> Option<VoteReply> {
        let request = VoteRequest::new(convert::to_vote(vote), last_log_id.map(convert::to_log_id));
        self.raft.vote(request).await.ok().map(convert::from_vote_response)
    }

    /// Handles an InstallSnapshot RPC, and returns this voter's current vote.
    pub(in crate::quorum) async fn install_snapshot(
        &self,
        vote: Vote,
        snapshot: Snapshot,
    ) -> Option<Vote> {
        let vote = convert::to_vote(vote);
        let snapshot = convert::to_snapshot(snapshot);
        let response = self.raft.install_full_snapshot(vote, snapshot).await.ok()?;
        Some(convert::from_vote(response.vote))
    }
}
