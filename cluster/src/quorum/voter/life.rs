//! A voter's life, and its answers to calls.

use std::sync::{Arc, OnceLock};

use airside_core::{Failure, ReplyTo};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::timeout;

use super::election::keep_a_leader;
use super::founding::settle;
use super::seat::Seat;
use super::steward::{Petition, keep_the_register, referral, ruling};
use super::succession::keep_the_roll;
use crate::quorum::peers::Peers;
use crate::quorum::protocol::{Call, Consultation, Role, Ruling, Standing};
use crate::quorum::raft::Consensus;
use crate::quorum::records::{GroupId, Identity, Stage};
use crate::quorum::store::Store;

pub(in crate::quorum) struct Voter {
    peers: Arc<Peers>,
    store: Arc<Store>,
    seat: OnceLock<Arc<Seat>>,
    petitions: UnboundedSender<Petition>,
}

impl Voter {
    pub(in crate::quorum) fn start(peers: Arc<Peers>, store: Arc<Store>) -> Arc<Self> {
        let (runner, (petitions, inbox)) =
            (peers.site.network.platform().runner(), unbounded_channel());
        let voter = Arc::new(Self { peers, store, seat: OnceLock::new(), petitions });
        let running = voter.clone();
        runner.spawn(async move {
            let (Ok(why) | Err(why)) = running.run(inbox).await.map_err(|it| it.to_string());
            tracing::error!(why, "this node takes no more part in the quorum until it restarts");
        });
        voter
    }

    /// Returns why it has halted.
    async fn run(&self, petitions: UnboundedReceiver<Petition>) -> Result<String, Failure> {
        let (peers, store) = (&self.peers, &self.store);
        let Identity { voter: id, stage } = settle(peers, store).await?;
        let group = stage.group().ok_or("a settled voter has a group")?;
        let consensus = Consensus::start(peers.clone(), store.clone(), (group, id)).await?;
        let floor = match stage {
            Stage::Founder(founders) => {
                consensus.found(founders).await;
                0
            }
            Stage::Recovered { fence, .. } => {
                consensus.found([(id, peers.me().address.clone())].into()).await;
                fence
            }
            _ => 0,
        };
        let seat = Seat { group, id, peers: peers.clone(), consensus, heard: Default::default() };
        let seat = self.seat.get_or_init(|| Arc::new(seat));
        let leading = async {
            tokio::join!(biased; keep_the_register(seat, petitions, floor), keep_the_roll(seat));
            std::future::pending().await
        };
        tokio::select! {
            biased;
            why = keep_a_leader(seat, store) => Ok(why),
            never = leading => never,
        }
    }

    pub(in crate::quorum) fn answer(&self, call: Call) {
        let (runner, seat) =
            (self.peers.site.network.platform().runner(), self.seat.get().cloned());
        match (call, seat) {
            (Call::Standing(reply), seat) => {
                let voters = self.peers.settings.voters.clone();
                let (identity, last_log) =
                    self.store.read(|it| (it.identity.clone(), it.last_log()));
                let role = seat.map_or(Role::Unled, |seat| seat.role());
                reply.send(Standing { voters, identity, role, last_log });
            }
            (Call::Consult(_, reply), None) => reply.send(Ruling::Elsewhere(None)),
            (Call::Consult(_, reply), Some(seat)) if seat.role() != Role::Leader => {
                reply.send(referral(&seat));
            }
            (Call::Consult(Consultation { known, renewal }, reply), Some(seat)) => match renewal {
                Some(renewal) => drop(self.petitions.send(Petition { known, renewal, reply })),
                None => runner.spawn(async move { follow(&seat, known, reply).await }),
            },
            (Call::Raft(addressing, call), Some(seat)) => runner.spawn(async move {
                seat.answer(addressing, call).await;
            }),
            (Call::Raft(..), None) => {}
        }
    }
}

async fn follow(seat: &Seat, known: Option<(GroupId, u64)>, reply: ReplyTo<Ruling>) {
    if let Some((_, version)) = known.filter(|(group, _)| *group == seat.group) {
        let applied = &seat.consensus.applied;
        let changed = applied.until(|it| (it.register.table.version > version).then_some(()));
        let _ = timeout(seat.peers.beat(), changed).await;
    }
    // It may have been deposed meanwhile, and a ruling would turn the caller from its successor.
    reply.send(if seat.role() == Role::Leader { ruling(seat, known) } else { referral(seat) });
}
