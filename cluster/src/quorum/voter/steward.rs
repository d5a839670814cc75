//! The leader's work on the register: renewals, expiries and placement, a batch at a time.

use airside_core::ReplyTo;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, timeout};

use super::seat::Seat;
use crate::quorum::plan::Planner;
use crate::quorum::protocol::{Renewal, Role, Ruling};
use crate::quorum::records::GroupId;
use crate::quorum::register::{Command, Register};

/// A renewal that waits to be committed.
pub(super) struct Petition {
    pub(super) known: Option<(GroupId, u64)>,
    pub(super) renewal: Renewal,
    pub(super) reply: ReplyTo<Ruling>,
}

/// Fences are to exceed `floor`.
pub(super) async fn keep_the_register(
    seat: &Seat,
    mut petitions: UnboundedReceiver<Petition>,
    floor: u64,
) {
    let (mut planner, mut term, mut has_written) = (Planner::default(), 0, false);
    loop {
        // What was just committed may call for more at once.
        let pause = seat.peers.beat() / 10 * u32::from(!has_written);
        let mut batch = Vec::from_iter(timeout(pause, petitions.recv()).await.ok().flatten());
        batch.extend(std::iter::from_fn(|| petitions.try_recv().ok()));
        batch.retain(|petition| !petition.reply.is_closed());
        has_written = false;
        if std::mem::replace(&mut term, seat.consensus.status().term) != term {
            planner = Planner::default();
        }
        if seat.role() == Role::Leader {
            let commands = seat.consensus.applied.read(|applied| {
                let register = &applied.register;
                let renewals = batch.iter().map(|petition| &petition.renewal);
                // So that even a quorum which is founded anew begins above its predecessor.
                let clock = || seat.peers.site.network.platform().wall_clock().as_micros() as u64;
                let floor = if register.table.last_fence == 0 { floor.max(clock()) } else { floor };
                let mut commands = renew(register, renewals, floor);
                commands.extend(planner.plan(register, Instant::now()));
                commands
            });
            has_written = !commands.is_empty() && seat.consensus.propose(commands).await;
        }
        for Petition { known, reply, .. } in batch {
            reply.send(if has_written { ruling(seat, known) } else { referral(seat) });
        }
    }
}

fn renew<'a>(
    register: &Register,
    renewals: impl Iterator<Item = &'a Renewal> + Clone,
    floor: u64,
) -> Vec<Command> {
    let fence = renewals.clone().map(|renewal| renewal.last_fence).fold(floor, u64::max);
    let raise = (fence > register.table.last_fence).then_some(Command::Raise { fence });
    let mut commands = Vec::from_iter(raise);
    for Renewal { lease, node, millis, offers, released, .. } in renewals.cloned() {
        let is_known = register.leases.get(&lease).is_some_and(|terms| terms.offers == offers);
        commands.push(Command::Renew {
            lease,
            node,
            millis,
            offers: (!is_known).then_some(offers),
        });
        if !released.is_empty() {
            commands.push(Command::Release { lease, fences: released });
        }
    }
    commands
}

/// A leader's answer to a node that has the `known` table.
pub(super) fn ruling(seat: &Seat, known: Option<(GroupId, u64)>) -> Ruling {
    let table = seat.consensus.applied.read(|applied| applied.register.table.clone());
    let is_news = known.is_none_or(|known| known.0 != seat.group || known.1 < table.version);
    Ruling::Given { group: seat.group, table: is_news.then_some(table) }
}

pub(super) fn referral(seat: &Seat) -> Ruling {
    Ruling::Elsewhere(seat.consensus.status().leader.filter(|_| seat.role() == Role::Follower))
}
