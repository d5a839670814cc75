//! The task that keeps one route leading to its shard's owner.

use std::collections::VecDeque;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use airside_core::ErrorKind;
use airside_core::internal::{Control, End, Fault, Parcel, Resolved, Trail};
use airside_remote::NodeId;
use tokio::time::{Instant, sleep, timeout};

use super::host::Locate;
use super::preamble;
use super::region::Region;
use super::route::{Letter, Route, is_gone, left};
use crate::lookup::find;

const LOCATE_TIMEOUT: Duration = Duration::from_secs(2);
/// The pause before an owner is asked again. It doubles, up to five times.
const FIRST_PAUSE: Duration = Duration::from_millis(5);
/// How often letters are looked at for their age, and a closing route for its last answers.
const REVIEW: Duration = Duration::from_millis(50);
const CLOSING_REVIEW: Duration = Duration::from_millis(5);

/// Dropping it closes the route.
pub(super) struct Courier {
    region: Arc<Region>,
    shard: u16,
    route: Arc<Route>,
}

#[derive(PartialEq)]
struct Owner {
    node: NodeId,
    fence: u64,
}

fn control(gate: &Resolved) -> &dyn Control {
    match gate {
        Resolved::Local(endpoint) => endpoint.control(),
        Resolved::Remote(proxy) => &**proxy,
    }
}

impl Courier {
    /// The route to `shard`, which is started on its first use.
    pub(super) fn route(region: &Arc<Region>, shard: u16) -> Arc<Route> {
        region.route(shard, |route| {
            region.surroundings.runner.spawn(Self { region: region.clone(), shard, route }.run());
        })
    }

    async fn run(self) {
        let surroundings = &self.region.surroundings;
        let routing = async {
            let mut failures = 0;
            while let Some(owner) = self.next_owner().await {
                failures = match self.locate(&owner).await {
                    Some(gate) => self.send_through(&gate, &owner).await,
                    None => failures + 1,
                };
                if failures > 3 {
                    self.give_up_on_the_late();
                }
                sleep(FIRST_PAUSE * ((1 << failures.min(5)) - 1)).await;
                if self.is_done() {
                    return;
                }
            }
        };
        tokio::select! {
            biased;
            () = surroundings.site.network.closed() => {}
            () = routing => {}
        }
    }

    /// The node that has the shard, if it takes messages for it.
    fn owner(&self) -> Option<Owner> {
        let (surroundings, shape) = (&self.region.surroundings, &self.region.shape);
        let table = surroundings.tenancy.table();
        table.types.get(&shape.name).filter(|shards| shards.fit(shape))?;
        let grant = table.grant(&shape.name, self.shard).filter(|grant| !grant.recalled)?;
        let node = table.holders.get(&grant.lease)?;
        let member = surroundings.site.view.member(&node.address)?;
        let is_willing = member.id == *node && member.answers && !member.profile.is_leaving;
        is_willing.then_some(Owner { node: member.id, fence: grant.fence })
    }

    /// Looks at the table and the members after each change, until `found` returns something.
    async fn until<R>(&self, found: impl Fn() -> Option<R>) -> R {
        let (tenancy, view) =
            (&self.region.surroundings.tenancy, &self.region.surroundings.site.view);
        loop {
            let (revision, version) = (tenancy.revision(), view.version());
            if let Some(result) = found() {
                return result;
            }
            tokio::select! {
                biased;
                _ = tenancy.revised(revision) => {}
                () = view.moved_on(version) => {}
            }
        }
    }

    /// `None` if the route is done first.
    async fn next_owner(&self) -> Option<Owner> {
        loop {
            tokio::select! {
                biased;
                owner = self.until(|| self.owner()) => return Some(owner),
                () = self.done(None) => return None,
                () = sleep(REVIEW) => self.give_up_on_the_late(),
            }
        }
    }

    /// It is not cancelled by a move, for the owner would wait for a gate that nobody closes.
    async fn locate(&self, owner: &Owner) -> Option<Resolved> {
        let (site, Region { shape, message, .. }) = (&self.region.surroundings.site, &*self.region);
        let (shard, fence, from) = (self.shard, owner.fence, site.network.id().clone());
        let locating = async {
            let host = find(site, &owner.node, &format!("/{}", shape.name), Duration::MAX).await;
            host.ok()?
                .ask(|reply| Locate { shard, fence, from, reply }, Duration::MAX)
                .await
                .ok()?
        };
        site.directory().resolve(timeout(LOCATE_TIMEOUT, locating).await.ok()??, message).ok()
    }

    /// Uses `gate` until the shard moves, and closes it behind the last message. Returns how many
    /// failures that counts as.
    async fn send_through(&self, gate: &Resolved, owner: &Owner) -> u32 {
        let mut ended = control(gate).terminated();
        let mut has_ended = false;
        let over = async {
            tokio::select! {
                biased;
                () = self.until(|| (self.owner().as_ref() != Some(owner)).then_some(())) => {}
                _ = &mut ended => has_ended = true,
                () = self.done(Some(gate)) => {}
            }
        };
        self.route.withdraw(self.flow(gate, over).await);
        control(gate).end(End::Stop);
        // The next gate's messages must not overtake this one's.
        let surroundings = &self.region.surroundings;
        let fence = || surroundings.tenancy.table().grant(&self.region.shape.name, self.shard);
        let has_moved = || fence().is_none_or(|grant| grant.fence != owner.fence).then_some(());
        if !has_ended {
            tokio::select! {
                biased;
                _ = ended => {}
                () = self.until(has_moved) => {}
            }
        }
        let member = surroundings.site.view.member(&owner.node.address);
        if let (Resolved::Remote(proxy), false) = (gate, member.is_some_and(|it| it.answers)) {
            proxy.fail_asks("it is silent, and has lost the entity's shard");
        }
        u32::from(has_ended)
    }

    /// Sends letters until `over`, and returns those that are left.
    async fn flow(&self, gate: &Resolved, over: impl Future<Output = ()>) -> VecDeque<Letter> {
        let mut over = pin!(over);
        let proxy = if let Resolved::Remote(proxy) = gate { Some(proxy) } else { None };
        loop {
            let mut letters = tokio::select! {
                biased;
                () = &mut over => return VecDeque::new(),
                letters = self.route.collect(proxy) => letters,
            };
            while let Some(letter) = letters.front() {
                let offered = match gate {
                    Resolved::Local(endpoint) if !endpoint.control().is_open() => return letters,
                    Resolved::Local(_) => Ok(()),
                    Resolved::Remote(proxy) => tokio::select! {
                        biased;
                        offered = proxy.offer_when_room(&letter.parcel, &letter.stamp) => offered,
                        () = &mut over => return letters,
                    },
                };
                match (offered, letters.pop_front()) {
                    (Err(fault), Some(letter)) if is_gone(&fault) => {
                        letters.push_front(letter);
                        return letters;
                    }
                    (Err(fault), Some(letter)) => self.bury(letter, &fault),
                    (Ok(()), Some(letter)) if proxy.is_none() => self.hand_over(letter, gate).await,
                    _ => {}
                }
            }
            tokio::task::yield_now().await;
        }
    }

    /// Delivers `letter` on this node. It counts toward the buffer until its entity takes it.
    async fn hand_over(&self, letter: Letter, gate: &Resolved) {
        let Resolved::Local(endpoint) = gate else { return };
        let Letter { parcel: Parcel { codec, shape, body, askers }, stamp, room, .. } = letter;
        let trail = Trail::from_node(room).with_trace(&stamp.trace.unwrap_or_default());
        let parcel = Parcel { codec, shape, body: &body[..], askers };
        let directory = self.region.surroundings.site.directory();
        let sent = match endpoint.deliver(parcel, stamp.ask, trail, &directory) {
            Ok(Some(waiting)) => waiting.await,
            done => done.map(drop),
        };
        if let Err(fault) = sent {
            self.record_dead_letter(&body, &fault);
        }
    }

    fn is_done(&self) -> bool {
        self.region.surroundings.is_closing.read(|it| *it) && self.route.is_empty()
    }

    /// Resolves once the node is closing, and this route has nothing to send or to wait for.
    async fn done(&self, gate: Option<&Resolved>) {
        self.region.surroundings.is_closing.until(|is_closing| is_closing.then_some(())).await;
        while !self.is_done() || matches!(gate, Some(Resolved::Remote(it)) if it.has_asks()) {
            sleep(CLOSING_REVIEW).await;
        }
    }

    /// An ask is given up just before its timeout, which would say that it was perhaps delivered.
    fn give_up_on_the_late(&self) {
        let (now, patience) = (Instant::now(), self.region.surroundings.settings.owner_timeout);
        let is_late = |letter: &Letter| {
            let own = letter.parcel.askers.iter().find(|it| it.token() == letter.stamp.ask);
            now - letter.since >= patience || own.is_some_and(|it| it.deadline() < now + 2 * REVIEW)
        };
        for letter in self.route.take_if(is_late) {
            let fault = Fault::before_delivery(ErrorKind::Unreachable);
            self.bury(letter, &fault.because(self.why_unowned()));
        }
    }

    fn why_unowned(&self) -> String {
        let (tenancy, shape) = (&self.region.surroundings.tenancy, &self.region.shape);
        match (tenancy.leader(), tenancy.table().types.get(&shape.name)) {
            (None, _) => "the quorum has no leader that this node can reach".into(),
            (_, None) => format!("no node hosts {:?}", shape.name),
            (_, Some(shards)) if !shards.fit(shape) => format!(
                "in the cluster {:?} takes {:?} in {} shards, not {:?} in {}",
                shape.name,
                shards.message,
                shards.grants.len(),
                shape.message,
                shape.shards
            ),
            _ => "the entity's shard has no owner that this node can reach".into(),
        }
    }

    fn bury(&self, letter: Letter, fault: &Fault) {
        self.record_dead_letter(&letter.parcel.body, fault);
        letter.parcel.fail(letter.stamp.ask, fault);
    }

    fn record_dead_letter(&self, body: &[u8], fault: &Fault) {
        let Region { shape, message, surroundings, .. } = &*self.region;
        let id = preamble::read(body).map_or("", |(_, id, _)| id);
        surroundings.dead_letters.record(&format!("/{}/{id}", shape.name).into(), message, fault);
    }
}

impl Drop for Courier {
    fn drop(&mut self) {
        self.route.close();
        for letter in self.route.take_if(|_| true) {
            self.bury(letter, &left());
        }
    }
}
