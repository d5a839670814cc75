//! Sends and answers heartbeats.
//!
//! openraft has heartbeats too, but they wait behind its writes, on the leader and on the follower.
//! These are sent and answered from memory.

use std::sync::Arc;
use std::time::Duration;

use airside_remote::Address;

use super::active::ActiveVoter;
use crate::quorum::peers::QuorumPeers;
use crate::quorum::protocol::{
    AppendReply, AppendRequest, DiskReport, Heartbeat, HeartbeatReply, QuorumRequest, RaftHeader,
    RaftRequest,
};
use crate::quorum::records::VoterId;
use crate::quorum::store::{StoreChange, VoterStore};

/// Sends `heartbeat` to the member `to`. A voter of release 1 gets an empty append instead.
pub(super) async fn send_heartbeat(
    voter: &ActiveVoter,
    to: VoterId,
    address: &Address,
    heartbeat: Heartbeat,
) -> Option<HeartbeatReply> {
    let peers = &voter.peers;
    let header = RaftHeader { group: voter.group, to, from: peers.me().address.clone() };
    let time_limit = peers.timing().call_limit();
    if peers.supports_heartbeats(address).await? {
        let request = |reply| QuorumRequest::Heartbeat(header, heartbeat, reply);
        return peers.call(address, request, time_limit).await;
    }
    // An append always says that its sender is the leader, and means to stay so.
    let vote = heartbeat.vote;
    if !vote.won || heartbeat.is_giving_way {
        return None;
    }
    let append = AppendRequest { vote, prev_log_id: None, entries: vec![], leader_commit: None };
    let request = |reply| QuorumRequest::Raft(header, RaftRequest::AppendEntries(append, reply));
    let vote = match peers.call(address, request, time_limit).await? {
        AppendReply::Success => vote,
        AppendReply::HigherVote(higher) if higher.rank() > vote.rank() => higher,
        _ => return None,
    };
    Some(HeartbeatReply { vote: Some(vote), ..HeartbeatReply::default() })
}

/// Answers `heartbeat`, and starts to measure the disk if the leader asks for that.
///
/// The answer is true even while the store has failed, because this voter has granted no vote that
/// is not in the store's memory.
pub(super) fn answer_heartbeat(
    peers: &QuorumPeers,
    store: &Arc<VoterStore>,
    heartbeat: Heartbeat,
) -> HeartbeatReply {
    let disk = store.disk_state();
    let mut is_measured = false;
    if let Some(max_age) = heartbeat.measure_within_millis.map(Duration::from_millis) {
        is_measured = disk.last_write.is_some_and(|write| write.started_at.elapsed() <= max_age);
        if !is_measured && !disk.is_writing() {
            let platform = peers.cluster.network.platform().clone();
            let store = store.clone();
            platform.task_spawner().spawn(async move {
                // The voter's main task deals with a failure.
                let _ = store.save(&*platform, StoreChange::Probe).await;
            });
        }
    }
    let vote = store.read(|contents| contents.vote);
    HeartbeatReply { vote, disk: DiskReport::of(&disk), is_measured }
}
