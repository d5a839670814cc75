//! Standing for election, but only when a majority would vote for it.
//!
//! openraft 0.9 has no such poll. Without one, a voter that was cut off comes back with a high
//! term and deposes a healthy leader.

use std::collections::BTreeSet;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::sleep;

use super::seat::Seat;
use crate::quorum::protocol::{Role, Standing};
use crate::quorum::records::{Position, Roll};
use crate::quorum::store::Store;

/// Returns why Raft has halted.
pub(super) async fn keep_a_leader(seat: &Seat, store: &Store) -> String {
    let mut random = fastrand::Rng::with_seed(seat.id);
    loop {
        sleep(seat.patience().mul_f64(0.02 + random.f64() / 8.0)).await;
        let (status, last_log) = (seat.consensus.status(), store.read(|it| it.last_log()));
        if let Some(why) = status.halted {
            return why;
        }
        let is_needed = || !status.is_leader && seat.role() == Role::Unled;
        if is_needed() && would_win(seat, &status.roll, last_log).await && is_needed() {
            seat.consensus.stand_for_election().await;
            sleep(seat.patience() / 3).await;
        }
    }
}

async fn would_win(seat: &Seat, roll: &Roll, last_log: Option<Position>) -> bool {
    if !roll.voters.iter().any(|voters| voters.contains(&seat.id)) {
        return false;
    }
    let mut polls = FuturesUnordered::new();
    for address in roll.addresses.values() {
        polls.push(seat.peers.standing(address));
    }
    let mut supporters = BTreeSet::from([seat.id]);
    while !roll.is_majority(&supporters) {
        match polls.next().await {
            Some(Some(Standing {
                identity: Some(it),
                role: Role::Unled,
                last_log: theirs,
                ..
            })) if it.stage.group() == Some(seat.group) && theirs <= last_log => {
                supporters.insert(it.voter);
            }
            Some(_) => {}
            None => return false,
        }
    }
    true
}
