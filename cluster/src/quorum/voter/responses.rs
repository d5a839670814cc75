//! A voter's responses to the nodes that follow the shard table.

use tokio::time::timeout;

use super::active::ActiveVoter;
use super::leader::Caller;
use crate::quorum::parts::{Part, PartSource};
use crate::quorum::protocol::{LeaderRequest, LeaderResponse, RaftRole, TablePartRequest};

/// The leader's response to a node. It includes the shard table unless the node's is up to date.
pub(super) fn accept(voter: &ActiveVoter, request: &LeaderRequest) -> LeaderResponse {
    let table = voter.raft.applied.read(|applied| applied.state_machine.table.clone());
    let needs_table = request
        .known_table
        .is_none_or(|(group, version)| group != voter.group || version < table.version);
    LeaderResponse::Accepted {
        group: voter.group,
        version_to_fetch: (needs_table && request.fetches_table).then_some(table.version),
        table: (needs_table && !request.fetches_table).then_some(table),
        voter_health: voter.leader_report.lock().clone().unwrap_or_default(),
    }
}

/// The response of a voter that cannot act as the leader. Only a follower names a leader.
pub(super) fn redirect(voter: &ActiveVoter) -> LeaderResponse {
    LeaderResponse::Redirect(voter.recent_leader())
}

/// Answers a long poll when the shard table is newer than the caller's, or after a renew interval.
pub(super) async fn answer_table_poll(voter: &ActiveVoter, Caller { request, reply }: Caller) {
    if let Some((group, version)) = request.known_table
        && group == voter.group
    {
        let applied = &voter.raft.applied;
        let changed =
            applied.until(|applied| (applied.state_machine.table.version > version).then_some(()));
        let _ = timeout(voter.peers.timing().renew_interval(), changed).await;
    }
    // This voter may have lost its leadership during the wait. If it accepted the request then, the
    // caller would take it for the leader, and turn away from the new one.
    let is_leader = voter.role() == RaftRole::Leader;
    reply.send(if is_leader { accept(voter, &request) } else { redirect(voter) });
}

/// Returns a part of the shard table. A first part is always of the current table.
pub(super) fn table_part(voter: &ActiveVoter, request: TablePartRequest) -> Option<Part> {
    if request.group != voter.group {
        return None;
    }
    let table = voter.raft.applied.read(|applied| applied.state_machine.table.clone());
    let mut encoded = voter.encoded_table.lock();
    if request.offset == 0 && encoded.as_ref().is_none_or(|source| source.id != table.version) {
        *encoded = Some(PartSource::new(table.version, &table));
    }
    encoded.as_ref()?.part(request.offset, request.max_len as usize)
}
