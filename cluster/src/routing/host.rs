//! The actor that runs one kind's routees for the pools of any node.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use airside_core::internal::{Blueprint, Observed, Parent, control, deadline_after};
use airside_core::{
    Actor, ActorRef, Codec, Context, Failure, RemoteMessage, ReplyTo, SpawnErrorKind,
};
use serde::{Deserialize, Serialize};
use tokio::time::timeout_at;

/// How long routees that have started are held back by one that is slow to.
const START_WAIT: Duration = Duration::from_secs(1);

/// All that one pool wants of one host. It can be repeated: what is listed is started unless it
/// was before, and what is no longer listed is stopped.
#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub(super) struct Want<M: RemoteMessage> {
    /// The pool's keeper. Its routees stop when it does, or when its node is lost.
    pub(super) owner: ActorRef<()>,
    /// The pool's path, whose deployment entry on the host's node applies to the routees.
    pub(super) router: String,
    pub(super) slots: Vec<u64>,
    /// It leaves out those that are still starting after `START_WAIT`.
    pub(super) reply: ReplyTo<Hosted<M>>,
}

pub(super) type Hosted<M> = Vec<(u64, Result<ActorRef<M>, String>)>;

impl<M: RemoteMessage> RemoteMessage for Want<M> {
    const NAME: &'static str = "airside.want";
    const CODEC: Codec = Codec::Cbor;
}

/// The routees that a node runs for other nodes' pools. It leaves once there are none.
#[derive(Default)]
pub(crate) struct Guests(Observed<GuestCount>);

#[derive(Default)]
struct GuestCount {
    count: usize,
    is_closed: bool,
}

impl Guests {
    /// Takes no more, and waits until the pools have withdrawn those that there are.
    pub(crate) async fn see_off(&self) {
        self.0.update(|guests| guests.is_closed = true);
        self.0.until(|guests| (guests.count == 0).then_some(())).await;
    }

    fn admit(self: &Arc<Self>) -> Option<Guest> {
        let admit = |guests: &mut GuestCount| (!guests.is_closed).then(|| guests.count += 1);
        self.0.update(admit).map(|()| Guest(self.clone()))
    }
}

struct Guest(Arc<Guests>);

impl Drop for Guest {
    fn drop(&mut self) {
        self.0.0.update(|guests| guests.count -= 1);
    }
}

pub(super) enum Event<M: RemoteMessage> {
    Want(Want<M>),
    Started(ReplyTo<Hosted<M>>, Hosted<M>),
    OwnerGone(ActorRef<()>),
}

pub(super) struct Host<M: RemoteMessage> {
    blueprint: Blueprint<M>,
    guests: Arc<Guests>,
    pools: HashMap<ActorRef<()>, BTreeMap<u64, Routee<M>>>,
}

struct Routee<M> {
    actor: ActorRef<M>,
    _guest: Option<Guest>,
}

impl<M: RemoteMessage> Host<M> {
    pub(super) fn new(blueprint: Blueprint<M>, guests: Arc<Guests>) -> Self {
        Self { blueprint, guests, pools: HashMap::new() }
    }

    fn start(&self, want: &Want<M>, slot: u64, ctx: &Context<Self>) -> Result<Routee<M>, String> {
        let is_guest = want.owner.node() != ctx.node();
        let _guest =
            is_guest.then(|| self.guests.admit().ok_or("its node is leaving")).transpose()?;
        let short = |text: &str| text[..text.floor_char_boundary(100)].replace('/', "");
        let name =
            format!("{}-{slot}@{}", short(&want.router), short(want.owner.node().unwrap_or("")));
        // A routee of an earlier pool of the same name may still be stopping.
        let mut names =
            (1..).map(|nth| if nth == 1 { name.clone() } else { format!("{name}~{nth}") });
        loop {
            match self.blueprint.spawn(
                &Parent::of(ctx),
                &names.next().unwrap_or_default(),
                &want.router,
            ) {
                Err(error) if error.kind() == SpawnErrorKind::NameTaken => {}
                spawned => {
                    return spawned
                        .map(|actor| Routee { actor, _guest })
                        .map_err(|it| it.to_string());
                }
            }
        }
    }

    fn provide(&mut self, want: Want<M>, ctx: &mut Context<Self>) {
        let mut unwanted = self.pools.remove(&want.owner).unwrap_or_default();
        let was_watched = !unwanted.is_empty();
        let (mut routees, mut hosted) = (BTreeMap::new(), Vec::new());
        for &slot in &want.slots {
            let routee = unwanted.remove(&slot).map_or_else(|| self.start(&want, slot, ctx), Ok);
            hosted.push((slot, routee.as_ref().map(|it| it.actor.clone()).map_err(String::clone)));
            routees.extend(routee.map(|routee| (slot, routee)));
        }
        dismiss(unwanted);
        let Want { owner, reply, .. } = want;
        if routees.is_empty() {
            ctx.unwatch(&owner);
        } else {
            if !was_watched {
                let gone = Event::OwnerGone(owner.clone());
                ctx.watch(&owner, |_| gone);
            }
            self.pools.insert(owner, routees);
        }
        ctx.pipe(async { Event::Started(reply, once_started(hosted).await) });
    }
}

fn dismiss<M: RemoteMessage>(routees: BTreeMap<u64, Routee<M>>) {
    routees.into_values().for_each(|routee| drop(routee.actor.stop()));
}

async fn once_started<M: RemoteMessage>(hosted: Hosted<M>) -> Hosted<M> {
    let (deadline, mut settled) = (deadline_after(START_WAIT), Vec::new());
    for (slot, mut routee) in hosted {
        if let Ok(actor) = routee.clone() {
            if timeout_at(deadline, control(&actor).started()).await.is_err() {
                continue;
            } else if !control(&actor).is_open() {
                routee = Err("it has stopped".into());
            }
        }
        settled.push((slot, routee));
    }
    settled
}

impl<M: RemoteMessage> Actor for Host<M> {
    type Message = Event<M>;

    async fn handle(&mut self, event: Event<M>, ctx: &mut Context<Self>) -> Result<(), Failure> {
        match event {
            Event::Want(want) => self.provide(want, ctx),
            Event::Started(reply, hosted) => reply.send(hosted),
            Event::OwnerGone(owner) => dismiss(self.pools.remove(&owner).unwrap_or_default()),
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::golden::{actor, check, reply};

    #[tokio::test]
    async fn a_want_and_its_answer_have_their_golden_bytes() {
        let want =
            Want::<()> { owner: actor(), router: "/r".into(), slots: vec![1], reply: reply() };
        check(Want::<()>::NAME, &want);
        let hosted: Hosted<()> = vec![(1, Ok(actor())), (2, Err("why".into()))];
        check("hosted", &hosted);
    }
}
