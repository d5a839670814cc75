//! The actor that runs one type's shards on this node. The entities are its children.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use airside_core::internal::{Control, End, Nursery, WireRef};
use airside_core::{Actor, Codec, Context, Failure, Props, RemoteMessage, ReplyTo, StopReason};
use airside_remote::NodeId;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::gate::Gate;
use super::preamble::SINGLETON_ID;
use super::region::Surroundings;
use super::shard::{IDLE_SWEEPS, Shard};
use crate::quorum::{Claim, Offer};

/// How soon a singleton that has stopped is started again.
const SINGLETON_SWEEP: Duration = Duration::from_secs(1);
/// How soon ended entities are forgotten, where none is passivated.
const SLOWEST_SWEEP: Duration = Duration::from_secs(60);

/// Asks for a gate into a shard. It is wire format.
#[derive(Serialize, Deserialize)]
pub(super) struct Locate {
    pub(super) shard: u16,
    pub(super) fence: u64,
    pub(super) from: NodeId,
    /// `None` if this node does not run the shard under that fence, or not yet.
    pub(super) reply: ReplyTo<Option<WireRef>>,
}

impl RemoteMessage for Locate {
    const NAME: &'static str = "airside.locate";
    const CODEC: Codec = Codec::Cbor;
}

pub(super) enum Event {
    Locate(Locate),
    Revised(u64),
    Sweep,
}

pub(super) struct Host<A: Actor<Message: RemoteMessage>> {
    surroundings: Arc<Surroundings>,
    offer: Offer,
    props: Props<A>,
    /// `None` if entities are never passivated.
    idle_timeout: Option<Duration>,
    /// A shard is taken into use when it is first asked for.
    holdings: BTreeMap<u16, Holding<A::Message>>,
    /// A shard that comes back waits until the entities of its last holding have ended.
    closing: BTreeMap<u16, Weak<Claim>>,
}

struct Holding<M> {
    claim: Arc<Claim>,
    shard: Arc<Shard<M>>,
    gates: BTreeMap<NodeId, Arc<Gate<M>>>,
}

impl<A: Actor<Message: RemoteMessage>> Host<A> {
    pub(super) fn new(
        surroundings: Arc<Surroundings>,
        offer: Offer,
        props: Props<A>,
        idle_timeout: Option<Duration>,
    ) -> Self {
        Self {
            surroundings,
            offer,
            props,
            idle_timeout,
            holdings: BTreeMap::new(),
            closing: BTreeMap::new(),
        }
    }

    fn is_singleton(&self) -> bool {
        self.offer.shards == 1
    }

    fn holding(&mut self, number: u16, ctx: &Context<Self>) -> Option<&mut Holding<A::Message>> {
        let is_closing = self.closing.get(&number).is_some_and(|claim| claim.strong_count() > 0);
        if !self.holdings.contains_key(&number) && !is_closing {
            let claim = Arc::new(self.surroundings.tenancy.claim(&self.offer, number)?);
            let nursery = Nursery::new(ctx, self.props.clone(), claim.warrant.clone());
            let shard = Arc::new(Shard::new(nursery, self.surroundings.runner.clone()));
            self.holdings.insert(number, Holding { claim, shard, gates: BTreeMap::new() });
        }
        self.holdings.get_mut(&number)
    }

    fn open_gate(&mut self, locate: &Locate, ctx: &Context<Self>) -> Option<WireRef> {
        let Surroundings { site, runner, tenancy, .. } = &*self.surroundings.clone();
        // A hand-off waits only for senders that it knows.
        site.view.member(&locate.from.address).filter(|member| member.id == locate.from)?;
        tenancy.fence_of(&self.offer, locate.shard).filter(|fence| *fence == locate.fence)?;
        let holding = self
            .holding(locate.shard, ctx)
            .filter(|it| it.claim.warrant.fence() == locate.fence)?;
        let gate = Arc::new(Gate::new(holding.shard.clone(), ctx.path().into(), runner.clone()));
        holding.gates.insert(locate.from.clone(), gate.clone()).inspect(|old| old.end(End::Stop));
        Some(site.directory().export(Arc::as_ptr(&gate).addr(), gate))
    }

    /// Hands off the shards that this node is no longer to run.
    fn review(&mut self, ctx: &Context<Self>) {
        let fence_of = |number| self.surroundings.tenancy.fence_of(&self.offer, number);
        let over = self
            .holdings
            .extract_if(.., |number, it| fence_of(*number) != Some(it.claim.warrant.fence()));
        for (number, holding) in over {
            self.closing.insert(number, Arc::downgrade(&holding.claim));
            self.surroundings.runner.spawn(holding.hand_off(self.surroundings.clone()));
        }
        if self.is_singleton()
            && let Some(Err(fault)) = self.holding(0, ctx).map(|it| it.shard.entity(SINGLETON_ID))
        {
            let complaint = format!("the singleton {:?} cannot start: {fault}", self.offer.name);
            self.surroundings.site.network.complain(complaint);
        }
    }

    async fn sweep(&mut self) {
        let view = &self.surroundings.site.view;
        for holding in self.holdings.values_mut() {
            holding.shard.sweep(self.idle_timeout.is_some());
            for (node, gate) in &holding.gates {
                if view.member(&node.address).is_none_or(|member| member.id != *node) {
                    gate.end(End::Stop);
                }
            }
            holding.gates.retain(|_, gate| gate.is_open());
            tokio::task::consume_budget().await;
        }
    }

    fn await_revision(&self, seen: u64, ctx: &mut Context<Self>) {
        let tenancy = self.surroundings.tenancy.clone();
        ctx.pipe(async move { Event::Revised(tenancy.revised(seen).await) });
    }
}

impl<M: RemoteMessage> Holding<M> {
    /// Waits for each sender to close its gate, and then for the entities to stop. With the claim,
    /// the shard is let go of.
    async fn hand_off(self, surroundings: Arc<Surroundings>) {
        let (view, limit) = (&surroundings.site.view, surroundings.settings.hand_off_timeout);
        let senders = async {
            for (node, gate) in self.gates.iter().filter(|_| self.claim.warrant.holds()) {
                tokio::select! {
                    biased;
                    _ = gate.terminated() => {}
                    () = view.silence_of(node) => {}
                }
            }
        };
        let began = tokio::time::Instant::now();
        let _ = timeout(limit / 2, senders).await;
        self.gates.values().for_each(|gate| gate.end(End::Stop));
        self.shard.close(limit.saturating_sub(began.elapsed())).await;
    }
}

impl<A: Actor<Message: RemoteMessage>> Actor for Host<A> {
    type Message = Event;

    async fn started(&mut self, ctx: &mut Context<Self>) -> Result<(), Failure> {
        let period = match self.idle_timeout {
            Some(timeout) => timeout / u32::from(IDLE_SWEEPS),
            None if self.is_singleton() => SINGLETON_SWEEP,
            None => SLOWEST_SWEEP,
        };
        ctx.every((), period, || Event::Sweep);
        self.await_revision(u64::MAX, ctx);
        Ok(())
    }

    async fn handle(&mut self, event: Event, ctx: &mut Context<Self>) -> Result<(), Failure> {
        match event {
            Event::Locate(locate) => {
                let gate = self.open_gate(&locate, ctx);
                locate.reply.send(gate);
            }
            Event::Revised(revision) => {
                self.review(ctx);
                self.await_revision(revision, ctx);
            }
            Event::Sweep => {
                self.sweep().await;
                self.is_singleton().then(|| self.review(ctx));
            }
        }
        Ok(())
    }

    async fn stopped(&mut self, _: &StopReason) {
        self.surroundings.tenancy.change_offers(|offers| offers.retain(|it| *it != self.offer));
    }
}

/// An aborted host does not wait for its entities, so a shard is still let go of only after them.
impl<A: Actor<Message: RemoteMessage>> Drop for Host<A> {
    fn drop(&mut self) {
        for Holding { claim, shard, gates } in std::mem::take(&mut self.holdings).into_values() {
            let limit = self.surroundings.settings.hand_off_timeout;
            gates.values().for_each(|gate| gate.end(End::Stop));
            self.surroundings.runner.spawn(async move {
                shard.close(limit).await;
                drop(claim);
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::gate::Dismissal;
    use super::*;
    use crate::golden::{check, reply};

    #[tokio::test]
    async fn errands_have_their_golden_bytes() {
        let from = NodeId { address: "a:1".parse().unwrap(), incarnation: 7 };
        check(Locate::NAME, &Locate { shard: 1, fence: 2, from, reply: reply() });
        check(Dismissal::NAME, &Dismissal { kill: true, reply: reply() });
    }
}
