//! The leader's work on the register: renewals, expiries and placement, a batch at a time.

use airside_core::ReplyTo;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, timeout};

use super::active::ActiveVoter;
use crate::quorum::planner::ShardPlanner;
use crate::quorum::protocol::{LeaderResponse, LeaseRenewal, RaftRole};
use crate::quorum::records::GroupId;
use crate::quorum::state_machine::{QuorumCommand, StateMachine};

/// A renewal that waits to be committed.
pub(super) struct PendingRenewal {
    pub(super) known: Option<(GroupId, u64)>,
    pub(super) renewal: LeaseRenewal,
    pub(super) reply: ReplyTo<LeaderResponse>,
}

/// Fences are to exceed `floor`.
pub(super) async fn leader_loop(
    seat: &ActiveVoter,
    mut renewals: UnboundedReceiver<PendingRenewal>,
    floor: u64,
) {
    let (mut planner, mut term, mut has_written) = (ShardPlanner::default(), 0, false);
    loop {
        // What was just committed may call for more at once.
        let pause = seat.peers.renew_interval() / 10 * u32::from(!has_written);
        let mut batch = Vec::from_iter(timeout(pause, renewals.recv()).await.ok().flatten());
        batch.extend(std::iter::from_fn(|| renewals.try_recv().ok()));
        batch.retain(|pending| !pending.reply.is_closed());
        has_written = false;
        if std::mem::replace(&mut term, seat.raft.status().term) != term {
            planner = ShardPlanner::default();
        }
        if seat.role() == RaftRole::Leader {
            let commands = seat.raft.applied.read(|applied| {
                let state_machine = &applied.state_machine;
                let renewals = batch.iter().map(|pending| &pending.renewal);
                // So that even a quorum which is founded anew begins above its predecessor.
                let clock =
                    || seat.peers.cluster.network.platform().wall_clock().as_micros() as u64;
                let floor =
                    if state_machine.table.last_fence == 0 { floor.max(clock()) } else { floor };
                let mut commands = renew(state_machine, renewals, floor);
                commands.extend(planner.plan(state_machine, Instant::now()));
                commands
            });
            has_written = !commands.is_empty() && seat.raft.propose(commands).await;
        }
        for PendingRenewal { known, reply, .. } in batch {
            reply.send(if has_written { accept(seat, known) } else { redirect(seat) });
        }
    }
}

fn renew<'a>(
    state_machine: &StateMachine,
    renewals: impl Iterator<Item = &'a LeaseRenewal> + Clone,
    floor: u64,
) -> Vec<QuorumCommand> {
    let fence = renewals.clone().map(|renewal| renewal.last_fence).fold(floor, u64::max);
    let raise = (fence > state_machine.table.last_fence).then_some(QuorumCommand::Raise { fence });
    let mut commands = Vec::from_iter(raise);
    for LeaseRenewal { lease, node, millis, offers, released, .. } in renewals.cloned() {
        let is_known = state_machine.leases.get(&lease).is_some_and(|terms| terms.offers == offers);
        commands.push(QuorumCommand::Renew {
            lease,
            node,
            millis,
            offers: (!is_known).then_some(offers),
        });
        if !released.is_empty() {
            commands.push(QuorumCommand::Release { lease, fences: released });
        }
    }
    commands
}

/// A leader's answer to a node that has the `known` table.
pub(super) fn accept(seat: &ActiveVoter, known: Option<(GroupId, u64)>) -> LeaderResponse {
    let table = seat.raft.applied.read(|applied| applied.state_machine.table.clone());
    let is_news = known.is_none_or(|known| known.0 != seat.group || known.1 < table.version);
    LeaderResponse::Accepted { group: seat.group, table: is_news.then_some(table) }
}

pub(super) fn redirect(seat: &ActiveVoter) -> LeaderResponse {
    LeaderResponse::Redirect(
        seat.raft.status().leader.filter(|_| seat.role() == RaftRole::Follower),
    )
}
