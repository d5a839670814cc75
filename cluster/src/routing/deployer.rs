//! The actor that runs one kind's routees for the pools of any node.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use airside_core::internal::actors::{Spawner, actor_handle};
use airside_core::internal::routing::RouteeFactory;
use airside_core::internal::util::{Observable, deadline_after};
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
pub(super) struct DeployRoutees<M: RemoteMessage> {
    /// The pool's keeper. Its routees stop when it does, or when its node is lost.
    pub(super) owner: ActorRef<()>,
    /// The pool's path, whose deployment entry on the host's node applies to the routees.
    pub(super) router: String,
    pub(super) slots: Vec<u64>,
    /// It leaves out those that are still starting after `START_WAIT`.
    pub(super) reply: ReplyTo<DeployResults<M>>,
}

pub(super) type DeployResults<M> = Vec<(u64, Result<ActorRef<M>, String>)>;

impl<M: RemoteMessage> RemoteMessage for DeployRoutees<M> {
    const NAME: &'static str = "airside.want";
    const CODEC: Codec = Codec::Cbor;
}

/// The routees that a node runs for other nodes' pools. It leaves once there are none.
#[derive(Default)]
pub(crate) struct HostedRoutees(Observable<HostedRouteeCount>);

#[derive(Default)]
struct HostedRouteeCount {
    count: usize,
    is_closed: bool,
}

impl HostedRoutees {
    /// Takes no more, and waits until the pools have withdrawn those that there are.
    pub(crate) async fn drain(&self) {
        self.0.update(|hosted_routees| hosted_routees.is_closed = true);
        self.0.until(|hosted_routees| (hosted_routees.count == 0).then_some(())).await;
    }

    fn admit(self: &Arc<Self>) -> Option<HostedRouteeGuard> {
        let admit = |hosted_routees: &mut HostedRouteeCount| {
            (!hosted_routees.is_closed).then(|| hosted_routees.count += 1)
        };
        self.0.update(admit).map(|()| HostedRouteeGuard(self.clone()))
    }
}

struct HostedRouteeGuard(Arc<HostedRoutees>);

impl Drop for HostedRouteeGuard {
    fn drop(&mut self) {
        self.0.0.update(|hosted_routees| hosted_routees.count -= 1);
    }
}

pub(super) enum DeployerEvent<M: RemoteMessage> {
    DeployRoutees(DeployRoutees<M>),
    Started(ReplyTo<DeployResults<M>>, DeployResults<M>),
    OwnerTerminated(ActorRef<()>),
}

pub(super) struct RouteeDeployer<M: RemoteMessage> {
    routee_factory: RouteeFactory<M>,
    hosted_routees: Arc<HostedRoutees>,
    pools: HashMap<ActorRef<()>, BTreeMap<u64, DeployedRoutee<M>>>,
}

struct DeployedRoutee<M> {
    actor: ActorRef<M>,
    _guard: Option<HostedRouteeGuard>,
}

impl<M: RemoteMessage> RouteeDeployer<M> {
    pub(super) fn new(
        routee_factory: RouteeFactory<M>,
        hosted_routees: Arc<HostedRoutees>,
    ) -> Self {
        Self { routee_factory, hosted_routees, pools: HashMap::new() }
    }

    fn start(
        &self,
        want: &DeployRoutees<M>,
        slot: u64,
        ctx: &Context<Self>,
    ) -> Result<DeployedRoutee<M>, String> {
        let is_guest = want.owner.node() != ctx.node();
        let _guard = is_guest
            .then(|| self.hosted_routees.admit().ok_or("its node is leaving"))
            .transpose()?;
        let short = |text: &str| text[..text.floor_char_boundary(100)].replace('/', "");
        let name =
            format!("{}-{slot}@{}", short(&want.router), short(want.owner.node().unwrap_or("")));
        // A routee of an earlier pool of the same name may still be stopping.
        let mut names =
            (1..).map(|nth| if nth == 1 { name.clone() } else { format!("{name}~{nth}") });
        loop {
            match self.routee_factory.spawn(
                &Spawner::of(ctx),
                &names.next().unwrap_or_default(),
                &want.router,
            ) {
                Err(error) if error.kind() == SpawnErrorKind::NameTaken => {}
                spawned => {
                    return spawned
                        .map(|actor| DeployedRoutee { actor, _guard })
                        .map_err(|it| it.to_string());
                }
            }
        }
    }

    fn provide(&mut self, want: DeployRoutees<M>, ctx: &mut Context<Self>) {
        let mut unwanted = self.pools.remove(&want.owner).unwrap_or_default();
        let was_watched = !unwanted.is_empty();
        let (mut routees, mut hosted) = (BTreeMap::new(), Vec::new());
        for &slot in &want.slots {
            let routee = unwanted.remove(&slot).map_or_else(|| self.start(&want, slot, ctx), Ok);
            hosted.push((slot, routee.as_ref().map(|it| it.actor.clone()).map_err(String::clone)));
            routees.extend(routee.map(|routee| (slot, routee)));
        }
        stop_routees(unwanted);
        let DeployRoutees { owner, reply, .. } = want;
        if routees.is_empty() {
            ctx.unwatch(&owner);
        } else {
            if !was_watched {
                let gone = DeployerEvent::OwnerTerminated(owner.clone());
                ctx.watch(&owner, |_| gone);
            }
            self.pools.insert(owner, routees);
        }
        ctx.pipe(async { DeployerEvent::Started(reply, once_started(hosted).await) });
    }
}

fn stop_routees<M: RemoteMessage>(routees: BTreeMap<u64, DeployedRoutee<M>>) {
    routees.into_values().for_each(|routee| drop(routee.actor.stop()));
}

async fn once_started<M: RemoteMessage>(hosted: DeployResults<M>) -> DeployResults<M> {
    let (deadline, mut settled) = (deadline_after(START_WAIT), Vec::new());
    for (slot, mut routee) in hosted {
        if let Ok(actor) = routee.clone() {
            if timeout_at(deadline, actor_handle(&actor).started()).await.is_err() {
                continue;
            } else if !actor_handle(&actor).is_open() {
                routee = Err("it has stopped".into());
            }
        }
        settled.push((slot, routee));
    }
    settled
}

impl<M: RemoteMessage> Actor for RouteeDeployer<M> {
    type Message = DeployerEvent<M>;

    async fn handle(
        &mut self,
        event: DeployerEvent<M>,
        ctx: &mut Context<Self>,
    ) -> Result<(), Failure> {
        match event {
            DeployerEvent::DeployRoutees(want) => self.provide(want, ctx),
            DeployerEvent::Started(reply, hosted) => reply.send(hosted),
            DeployerEvent::OwnerTerminated(owner) => {
                stop_routees(self.pools.remove(&owner).unwrap_or_default())
            }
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
        let want = DeployRoutees::<()> {
            owner: actor(),
            router: "/r".into(),
            slots: vec![1],
            reply: reply(),
        };
        check(DeployRoutees::<()>::NAME, &want);
        let hosted: DeployResults<()> = vec![(1, Ok(actor())), (2, Err("why".into()))];
        check("hosted", &hosted);
    }
}
