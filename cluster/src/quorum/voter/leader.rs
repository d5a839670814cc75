//! The leader's main loop, which proposes lease renewals, expiries, grants and recalls in batches.

use std::time::Duration;

use airside_core::ReplyTo;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, timeout};

use super::active::ActiveVoter;
use super::proposal_log::log_proposals;
use crate::quorum::planner::ShardPlanner;
use crate::quorum::protocol::{LeaderResponse, LeaseRenewal, RaftRole};
use crate::quorum::records::GroupId;
use crate::quorum::state_machine::{QuorumCommand, StateMachine};

/// A renewal that waits to be committed.
pub(super) struct PendingRenewal {
    pub(super) known_table: Option<(GroupId, u64)>,
    pub(super) renewal: LeaseRenewal,
    pub(super) reply: ReplyTo<LeaderResponse>,
}

/// Answers `renewals`. While this voter is the leader, it also proposes them, together with the
/// planner's commands, as one log entry for each batch. Every new fence exceeds `min_fence`.
pub(super) async fn leader_loop(
    voter: &ActiveVoter,
    mut renewals: UnboundedReceiver<PendingRenewal>,
    min_fence: u64,
) {
    let mut planner = ShardPlanner::default();
    let mut planner_term = 0;
    let mut has_committed = false;
    loop {
        // A commit can make more work at once. For example, a release allows a grant.
        let wait = if has_committed { Duration::ZERO } else { voter.peers.renew_interval() / 10 };
        let batch = next_batch(&mut renewals, wait).await;
        has_committed = false;
        let term = voter.raft.status().term;
        if term != planner_term {
            // Another leader may have renewed leases in between, so the planner's times are stale.
            planner = ShardPlanner::default();
            planner_term = term;
        }
        if voter.role() == RaftRole::Leader {
            let commands = voter.raft.applied.read(|applied| {
                let state_machine = &applied.state_machine;
                let min_fence = if state_machine.table.last_fence == 0 {
                    // A new group starts its fences at the wall clock, so that they exceed the
                    // fences of any earlier group, even of one that nobody remembers.
                    let wall_clock = voter.peers.cluster.network.platform().wall_clock();
                    min_fence.max(wall_clock.as_micros() as u64)
                } else {
                    min_fence
                };
                let mut commands = renewal_commands(state_machine, &batch, min_fence);
                commands.extend(planner.plan(state_machine, Instant::now()));
                log_proposals(state_machine, &commands);
                commands
            });
            has_committed = !commands.is_empty() && voter.raft.propose(commands).await;
        }
        for PendingRenewal { known_table, reply, .. } in batch {
            reply.send(if has_committed { accept(voter, known_table) } else { redirect(voter) });
        }
    }
}

/// Waits up to `wait` for a renewal, and returns every queued renewal whose caller still waits.
async fn next_batch(
    renewals: &mut UnboundedReceiver<PendingRenewal>,
    wait: Duration,
) -> Vec<PendingRenewal> {
    let mut batch = Vec::new();
    if let Ok(Some(first)) = timeout(wait, renewals.recv()).await {
        batch.push(first);
    }
    while let Ok(next) = renewals.try_recv() {
        batch.push(next);
    }
    batch.retain(|pending| !pending.reply.is_closed());
    batch
}

/// The commands that carry out the renewals in `batch`.
fn renewal_commands(
    state_machine: &StateMachine,
    batch: &[PendingRenewal],
    min_fence: u64,
) -> Vec<QuorumCommand> {
    let mut commands = Vec::new();
    // A node may have seen higher fences in an earlier group, and new fences must exceed them too.
    let fence = batch.iter().map(|pending| pending.renewal.last_fence).fold(min_fence, u64::max);
    if fence > state_machine.table.last_fence {
        commands.push(QuorumCommand::RaiseFence { fence });
    }
    for pending in batch {
        let LeaseRenewal { lease, node, millis, offers, released, .. } = pending.renewal.clone();
        let has_same_offers =
            state_machine.leases.get(&lease).is_some_and(|record| record.offers == offers);
        let offers = if has_same_offers { None } else { Some(offers) };
        commands.push(QuorumCommand::Renew { lease, node, millis, offers });
        if !released.is_empty() {
            commands.push(QuorumCommand::Release { lease, fences: released });
        }
    }
    commands
}

/// The leader's response to a node. It includes the shard table unless `known_table` is up to date.
pub(super) fn accept(voter: &ActiveVoter, known_table: Option<(GroupId, u64)>) -> LeaderResponse {
    let table = voter.raft.applied.read(|applied| applied.state_machine.table.clone());
    let needs_table =
        known_table.is_none_or(|(group, version)| group != voter.group || version < table.version);
    LeaderResponse::Accepted { group: voter.group, table: needs_table.then_some(table) }
}

/// The response of a voter that cannot act as the leader. Only a follower names a leader.
pub(super) fn redirect(voter: &ActiveVoter) -> LeaderResponse {
    let leader = voter.raft.status().leader;
    LeaderResponse::Redirect(leader.filter(|_| voter.role() == RaftRole::Follower))
}
