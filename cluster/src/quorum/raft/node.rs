//! One voter's running Raft.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use airside_core::Failure;
use airside_core::internal::util::{Lock, Observable};
use airside_remote::Address;
use openraft::raft::VoteRequest;
use openraft::{ChangeMembers, Config, Raft, RaftMetrics, ServerState, SnapshotPolicy};
use tokio::sync::watch;
use tokio::time::{Instant, timeout};

use super::convert::{self, NodeAddress, RaftTypes};
use super::network::RaftClientFactory;
use super::runtime::TASK_SPAWNER;
use super::storage::RaftStorage;
use crate::quorum::peers::QuorumPeers;
use crate::quorum::protocol::{AppendReply, AppendRequest, VoteReply};
use crate::quorum::records::{
    GroupId, LogId, RaftMembership, Snapshot, Vote, VoterAddresses, VoterId,
};
use crate::quorum::state_machine::QuorumCommand;
use crate::quorum::store::VoterStore;

/// The log is replaced by a snapshot after this many records, but for the last `KEPT`.
const COMPACT_AFTER: u64 = 500;
const KEPT: u64 = 100;

/// A method that returns `None` or false has failed because this voter does not lead, or has halted.
pub(in crate::quorum) struct RaftNode {
    raft: Raft<RaftTypes>,
    /// With the time when they were last found changed. They stand still while the disk hangs.
    metrics: Lock<(watch::Receiver<RaftMetrics<VoterId, NodeAddress>>, Instant)>,
    timeout: Duration,
    pub(in crate::quorum) applied: Arc<Observable<Snapshot>>,
}

/// Raft's state at one moment.
pub(in crate::quorum) struct RaftStatus {
    pub(in crate::quorum) term: u64,
    /// Whom this voter takes for the leader.
    pub(in crate::quorum) leader: Option<Address>,
    pub(in crate::quorum) is_leader: bool,
    /// How long ago a majority last answered this leader.
    pub(in crate::quorum) confirmed: Option<Duration>,
    pub(in crate::quorum) membership: RaftMembership,
    /// Those to whom this leader has sent most of its log.
    pub(in crate::quorum) caught_up: BTreeSet<VoterId>,
    /// Why it has halted, such as a full disk.
    pub(in crate::quorum) halted: Option<String>,
}

impl RaftNode {
    /// It never calls an election by itself.
    pub(in crate::quorum) async fn start(
        peers: Arc<QuorumPeers>,
        store: Arc<VoterStore>,
        (group, voter): (GroupId, VoterId),
    ) -> Result<Self, Failure> {
        // This is also how long openraft waits for an append. A follower votes for no other
        // candidate within the election timeout of its last one.
        let heartbeat = (peers.renew_interval() / 3).as_millis() as u64;
        let config = Config {
            heartbeat_interval: heartbeat,
            election_timeout_min: heartbeat * 3 / 2,
            election_timeout_max: heartbeat * 3 / 2 + 1,
            enable_elect: false,
            snapshot_policy: SnapshotPolicy::LogsSinceLast(COMPACT_AFTER),
            max_in_snapshot_log_to_keep: KEPT,
            ..Config::default()
        };
        let platform = peers.cluster.network.platform().clone();
        let snapshot = store.read(|contents| contents.snapshot.clone()).unwrap_or_default();
        let (task_spawner, applied) =
            (platform.task_spawner(), Arc::new(Observable::new(snapshot)));
        let storage = RaftStorage { store, platform, applied: applied.clone() };
        let timeout = peers.settings.lease;
        let (config, lines) = (Arc::new(config.validate()?), RaftClientFactory { peers, group });
        let raft = TASK_SPAWNER
            .scope(task_spawner, Raft::new(voter, config, lines, storage.clone(), storage));
        let raft = raft.await?;
        Ok(Self { metrics: Lock::new((raft.metrics(), Instant::now())), raft, timeout, applied })
    }

    /// Begins the log with `founders`. It does nothing if the log has begun.
    pub(in crate::quorum) async fn initialize(&self, founders: VoterAddresses) {
        let seats = founders.into_iter().map(|(id, address)| (id, Some(address)));
        let _ = self.raft.initialize(BTreeMap::from_iter(seats)).await;
    }

    pub(in crate::quorum) fn status(&self) -> RaftStatus {
        let (metrics, changed) = &mut *self.metrics.lock();
        let metrics = metrics.borrow_and_update();
        if metrics.has_changed() {
            *changed = Instant::now();
        }
        let membership = convert::from_membership(metrics.membership_config.membership());
        let least = metrics.last_log_index.unwrap_or_default().saturating_sub(KEPT);
        let matched = metrics.replication.iter().flatten();
        let caught_up = matched.filter(|(_, last)| last.is_some_and(|last| last.index >= least));
        RaftStatus {
            term: metrics.current_term,
            leader: metrics.current_leader.and_then(|id| membership.addresses.get(&id).cloned()),
            is_leader: metrics.state == ServerState::Leader,
            confirmed: metrics
                .millis_since_quorum_ack
                .map(|ago| Duration::from_millis(ago) + changed.elapsed()),
            caught_up: caught_up.map(|(id, _)| *id).collect(),
            halted: metrics.running_state.as_ref().err().map(ToString::to_string),
            membership,
        }
    }

    pub(in crate::quorum) async fn stand_for_election(&self) {
        let _ = self.raft.trigger().elect().await;
    }

    /// openraft never answers a write whose record is replaced by a later leader's snapshot.
    async fn write<T, E>(&self, writing: impl Future<Output = Result<T, E>>) -> bool {
        matches!(timeout(self.timeout, writing).await, Ok(Ok(_)))
    }

    /// Resolves once `commands` are committed and applied.
    pub(in crate::quorum) async fn propose(&self, commands: Vec<QuorumCommand>) -> bool {
        self.write(self.raft.client_write(commands)).await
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

    pub(in crate::quorum) async fn append(&self, append: AppendRequest) -> Option<AppendReply> {
        self.raft
            .append_entries(convert::to_append_request(append))
            .await
            .ok()
            .map(convert::from_append_response)
    }

    pub(in crate::quorum) async fn vote(
        &self,
        vote: Vote,
        last_log: Option<LogId>,
    ) -> Option<VoteReply> {
        let request = VoteRequest::new(convert::to_vote(vote), last_log.map(convert::to_log_id));
        self.raft.vote(request).await.ok().map(convert::from_vote_response)
    }

    pub(in crate::quorum) async fn install(
        &self,
        ballot: Vote,
        snapshot: Snapshot,
    ) -> Option<Vote> {
        let (vote, snapshot) = (convert::to_vote(ballot), convert::to_snapshot(snapshot));
        Some(convert::from_vote(self.raft.install_full_snapshot(vote, snapshot).await.ok()?.vote))
    }
}
