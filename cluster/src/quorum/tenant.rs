//! The tasks that follow the quorum's table, and keep this node's lease.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use airside_core::internal::Tenure;
use airside_remote::Address;
use tokio::time::{sleep, timeout};

use super::lease::Lease;
use super::peers::Peers;
use super::protocol::{Call, Consultation, Renewal, Ruling};
use super::records::GroupId;
use super::table::{LeaseId, Table};
use super::tenancy::{State, Tenancy};

/// Between two calls that look for the leader.
const PAUSE: Duration = Duration::from_millis(50);

pub(super) struct Tenant {
    peers: Arc<Peers>,
    tenancy: Arc<Tenancy>,
    /// A voter's word on who leads.
    hint: Option<Address>,
    attempts: usize,
}

impl Tenant {
    pub(super) fn start(peers: &Arc<Peers>, tenancy: &Arc<Tenancy>) {
        let tenant =
            || Self { peers: peers.clone(), tenancy: tenancy.clone(), hint: None, attempts: 0 };
        let runner = peers.site.network.platform().runner();
        runner.spawn(tenant().follow());
        runner.spawn(tenant().renew());
        runner.spawn(notice_lapses(tenancy.clone()));
    }

    async fn follow(mut self) {
        loop {
            self.consult(None, 2 * self.peers.beat()).await;
            // An election ends within a lease, if a majority is there.
            let period = self.peers.settings.lease.div_duration_f64(PAUSE) as usize;
            if self.attempts % period == period - 1 {
                let why = self.why_unled().await;
                self.peers.site.network.complain(format!("entities wait for the quorum: {why}"));
            }
        }
    }

    async fn why_unled(&self) -> String {
        let (peers, voters) = (&self.peers, &self.peers.settings.voters);
        let absent = Vec::from_iter(voters.iter().filter(|it| peers.answering(it).is_none()));
        let had_leader = self.tenancy.0.read(|state| state.group.is_some());
        let discord = peers.discord(&peers.standings(voters.iter().cloned()).await);
        discord.unwrap_or_else(|| match (absent.is_empty(), had_leader) {
            (true, false) => "it has no leader yet; the voters' logs say why".into(),
            (true, true) => {
                "it has no leader; if most voters have lost their stores, run `airside recover`"
                    .into()
            }
            (false, _) => format!(
                "no member advertises the voter addresses {absent:?}; they are down, cut off, or \
                 spelled otherwise than this node's {}",
                peers.me().address
            ),
        })
    }

    async fn renew(mut self) {
        let mut random = fastrand::Rng::with_seed(!self.peers.me().incarnation);
        let (mut id, beat) = (random.u64(..), self.peers.beat());
        let (tenancy, mut was_held) = (self.tenancy.clone(), false);
        loop {
            let is_needed = |state: &State| state.lease.is_some() || !state.offers.is_empty();
            tenancy.0.until(|state| is_needed(state).then_some(())).await;
            let held = tenancy.0.read(|state| state.lease.clone()).filter(|lease| lease.holds());
            if was_held && held.is_none() {
                id = random.u64(..);
            }
            was_held = held.is_some();
            let renewal = tenancy.0.read(|state| self.renewal(id, state));
            let asked = self.peers.site.network.platform().uptime();
            if !self.consult(Some(renewal.clone()), beat).await {
                continue;
            }
            self.confirm(id, held, asked);
            was_held = true;
            let has_news = |state: &State| {
                state.lease.is_none()
                    || state.offers != renewal.offers
                    || !state.released().is_empty()
            };
            let spent = self.peers.site.network.platform().uptime() - asked;
            let news = tenancy.0.until(|state| has_news(state).then_some(()));
            let _ = timeout(beat.saturating_sub(spent), news).await;
        }
    }

    fn renewal(&self, lease: LeaseId, state: &State) -> Renewal {
        let is_current = state.lease.as_ref().is_some_and(|current| current.id == lease);
        Renewal {
            lease,
            node: self.peers.me().clone(),
            millis: self.peers.settings.lease.as_millis() as u64,
            offers: state.offers.clone(),
            released: if is_current { state.released() } else { BTreeSet::new() },
            last_fence: state.last_fence,
        }
    }

    /// A lease that has run out meanwhile is not revived. Its entities were cut short, perhaps in
    /// the middle of a write, so their successors need new fences.
    fn confirm(&self, id: LeaseId, held: Option<Arc<Lease>>, asked: Duration) {
        let length = self.peers.settings.lease;
        match held {
            Some(lease) if lease.holds() => lease.extend(asked, length),
            Some(_) => self.tenancy.0.update(State::give_up_lease),
            None => self.tenancy.0.update(|state| {
                let lease = Lease::new(id, self.peers.site.network.platform().clone());
                lease.extend(asked, length);
                state.give_up_lease();
                state.lease = Some(Arc::new(lease));
            }),
        }
    }

    /// Calls the voter that most likely leads, and says whether it did.
    async fn consult(&mut self, renewal: Option<Renewal>, limit: Duration) -> bool {
        let voters = &self.peers.settings.voters;
        let next = || voters[self.attempts % voters.len()].clone();
        let address = self.tenancy.leader().or(self.hint.take()).unwrap_or_else(next);
        let known = self.tenancy.0.read(|state| Some((state.group?, state.table.version)));
        let call = |reply| Call::Consult(Consultation { known, renewal }, reply);
        match self.peers.call(&address, call, limit).await {
            Some(Ruling::Given { group, table }) => {
                self.attempts = 0;
                return self.tenancy.0.update(|state| adopt(state, address, group, table));
            }
            Some(Ruling::Elsewhere(hint)) => self.hint = hint,
            None => {}
        }
        if self.tenancy.leader() == Some(address) {
            self.tenancy.0.update(|state| state.leader = None);
        }
        self.attempts += 1;
        sleep(PAUSE).await;
        false
    }
}

/// Takes in a leader's answer. Says whether the table is now that group's.
fn adopt(state: &mut State, leader: Address, group: GroupId, table: Option<Arc<Table>>) -> bool {
    let is_known = state.group == Some(group);
    if let Some(table) = table.filter(|it| !is_known || it.version > state.table.version) {
        if !is_known {
            state.give_up_lease();
        }
        state.last_fence = state.last_fence.max(table.last_fence);
        (state.group, state.table, state.revision) = (Some(group), table, state.revision + 1);
    }
    state.leader = Some(leader);
    state.group == Some(group)
}

/// Entities look at the lease before they do anything. This ends the idle ones too.
async fn notice_lapses(tenancy: Arc<Tenancy>) {
    loop {
        let lease = tenancy.0.until(|state| state.lease.clone()).await;
        while lease.holds() {
            sleep(lease.time_left()).await;
        }
        tenancy.0.update(|state| {
            if state.lease.as_ref().is_some_and(|current| current.id == lease.id) {
                tracing::warn!("the quorum has not renewed this node's lease, so its entities end");
                state.give_up_lease();
            }
        });
    }
}
