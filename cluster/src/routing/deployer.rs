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

/// How long the reply to a pool waits for routees that are slow to start.
const START_WAIT: Duration = Duration::from_secs(1);

/// Lists all the routees that one pool wants from one deployer. The field names are wire format.
///
/// The request is idempotent. The deployer starts a routee for each listed slot that has none yet,
/// and stops the routees whose slots are no longer listed.
#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub(super) struct DeployRoutees<M: RemoteMessage> {
    /// The pool's router actor. The routees stop when it terminates, or when its node is lost.
    pub(super) owner: ActorRef<()>,
    /// The pool's path. The deployment entry for this path on the deployer's node applies to the
    /// routees.
    pub(super) router: String,
    pub(super) slots: Vec<u64>,
    /// The reply leaves out the routees that are still starting after `START_WAIT`.
    pub(super) reply: ReplyTo<DeployResults<M>>,
}

/// For each slot number, the routee or the reason why it could not start.
pub(super) type DeployResults<M> = Vec<(u64, Result<ActorRef<M>, String>)>;

impl<M: RemoteMessage> RemoteMessage for DeployRoutees<M> {
    const NAME: &'static str = "airside.want";
    const CODEC: Codec = Codec::Cbor;
}

/// Counts the routees that this node runs for the pools of other nodes. A leaving node waits until
/// there are none.
#[derive(Default)]
pub(crate) struct HostedRoutees(Observable<HostedRouteeCount>);

#[derive(Default)]
struct HostedRouteeCount {
    count: usize,
    is_closed: bool,
}

impl HostedRoutees {
    /// Refuses new routees, and waits until the pools have withdrawn the existing ones.
    pub(crate) async fn drain(&self) {
        self.0.update(|state| state.is_closed = true);
        self.0.until(|state| (state.count == 0).then_some(())).await;
    }

    /// Counts one more routee, or returns `None` if the node is leaving.
    fn admit(self: &Arc<Self>) -> Option<HostedRouteeCountGuard> {
        self.0.update(|state| {
            if state.is_closed {
                return None;
            }
            state.count += 1;
            Some(HostedRouteeCountGuard(self.clone()))
        })
    }
}

/// Keeps one routee counted in `HostedRoutees` until it is dropped.
struct HostedRouteeCountGuard(Arc<HostedRoutees>);

impl Drop for HostedRouteeCountGuard {
    fn drop(&mut self) {
        self.0.0.update(|state| {
            debug_assert!(state.count > 0, "every guard was counted");
            state.count -= 1;
        });
    }
}

/// A message to a `RouteeDeployer`.
pub(super) enum DeployerEvent<M: RemoteMessage> {
    DeployRoutees(DeployRoutees<M>),
    /// The routees of a request have started, or `START_WAIT` has passed.
    Started {
        reply: ReplyTo<DeployResults<M>>,
        results: DeployResults<M>,
    },
    OwnerTerminated(ActorRef<()>),
}

/// The actor that starts and stops the routees of one kind on this node. They are its children.
pub(super) struct RouteeDeployer<M: RemoteMessage> {
    routee_factory: RouteeFactory<M>,
    hosted_routees: Arc<HostedRoutees>,
    /// The routees by the router actor of their pool, and then by their slot number.
    pools: HashMap<ActorRef<()>, BTreeMap<u64, StartedRoutee<M>>>,
}

/// A routee that a deployer has started.
struct StartedRoutee<M> {
    actor: ActorRef<M>,
    /// This is `None` if the pool is on this node.
    _guard: Option<HostedRouteeCountGuard>,
}

impl<M: RemoteMessage> RouteeDeployer<M> {
    pub(super) fn new(
        routee_factory: RouteeFactory<M>,
        hosted_routees: Arc<HostedRoutees>,
    ) -> Self {
        Self { routee_factory, hosted_routees, pools: HashMap::new() }
    }

    fn start_routee(
        &self,
        request: &DeployRoutees<M>,
        slot: u64,
        ctx: &Context<Self>,
    ) -> Result<StartedRoutee<M>, String> {
        let is_for_other_node = request.owner.node() != ctx.node();
        let guard = if is_for_other_node {
            Some(self.hosted_routees.admit().ok_or("its node is leaving")?)
        } else {
            None
        };
        let name_part = |text: &str| text[..text.floor_char_boundary(100)].replace('/', "");
        let pool_name = name_part(&request.router);
        let pool_node = name_part(request.owner.node().unwrap_or(""));
        let base_name = format!("{pool_name}-{slot}@{pool_node}");
        let mut name = base_name.clone();
        let mut attempt = 1;
        loop {
            match self.routee_factory.spawn(&Spawner::of(ctx), &name, &request.router) {
                Ok(actor) => return Ok(StartedRoutee { actor, _guard: guard }),
                // A routee of an earlier pool of the same name may still be stopping.
                Err(error) if error.kind() == SpawnErrorKind::NameTaken => {
                    attempt += 1;
                    name = format!("{base_name}~{attempt}");
                }
                Err(error) => return Err(error.to_string()),
            }
        }
    }

    fn deploy(&mut self, request: DeployRoutees<M>, ctx: &mut Context<Self>) {
        let mut old_routees = self.pools.remove(&request.owner).unwrap_or_default();
        let was_watched = !old_routees.is_empty();
        let mut routees = BTreeMap::new();
        let mut results = Vec::new();
        for &slot in &request.slots {
            let routee = match old_routees.remove(&slot) {
                Some(routee) => Ok(routee),
                None => self.start_routee(&request, slot, ctx),
            };
            match routee {
                Ok(routee) => {
                    results.push((slot, Ok(routee.actor.clone())));
                    routees.insert(slot, routee);
                }
                Err(why) => results.push((slot, Err(why))),
            }
        }
        stop_routees(old_routees, ctx);
        let DeployRoutees { owner, reply, .. } = request;
        if routees.is_empty() {
            ctx.unwatch(&owner);
        } else {
            if !was_watched {
                let terminated = DeployerEvent::OwnerTerminated(owner.clone());
                ctx.watch(&owner, |_| terminated);
            }
            self.pools.insert(owner, routees);
        }
        ctx.pipe(async {
            DeployerEvent::Started { reply, results: wait_until_started(results).await }
        });
    }
}

fn stop_routees<M: RemoteMessage>(
    routees: BTreeMap<u64, StartedRoutee<M>>,
    ctx: &Context<RouteeDeployer<M>>,
) {
    let mode = Spawner::of(ctx).routee_stop_mode();
    for routee in routees.into_values() {
        actor_handle(&routee.actor).stop(mode);
    }
}

/// Waits up to `START_WAIT` for the routees to start. It leaves out each routee that is still
/// starting then, and reports an error for each routee that has already stopped.
async fn wait_until_started<M: RemoteMessage>(spawned: DeployResults<M>) -> DeployResults<M> {
    let deadline = deadline_after(START_WAIT);
    let mut results = Vec::new();
    for (slot, mut routee) in spawned {
        if let Ok(actor) = routee.clone() {
            if timeout_at(deadline, actor_handle(&actor).started()).await.is_err() {
                continue;
            }
            if !actor_handle(&actor).is_open() {
                routee = Err("it has stopped".into());
            }
        }
        results.push((slot, routee));
    }
    results
}

impl<M: RemoteMessage> Actor for RouteeDeployer<M> {
    type Message = DeployerEvent<M>;

    async fn handle(
        &mut self,
        event: DeployerEvent<M>,
        ctx: &mut Context<Self>,
    ) -> Result<(), Failure> {
        match event {
            DeployerEvent::DeployRoutees(request) => self.deploy(request, ctx),
            DeployerEvent::Started { reply, results } => reply.send(results),
            DeployerEvent::OwnerTerminated(owner) => {
                stop_routees(self.pools.remove(&owner).unwrap_or_default(), ctx)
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
    async fn a_deploy_request_and_its_reply_have_their_golden_bytes() {
        let request = DeployRoutees::<()> {
            owner: actor(),
            router: "/r".into(),
            slots: vec![1],
            reply: reply(),
        };
        check(DeployRoutees::<()>::NAME, &request);
        let results: DeployResults<()> = vec![(1, Ok(actor())), (2, Err("why".into()))];
        check("hosted", &results);
    }
}
