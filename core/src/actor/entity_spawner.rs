//! Spawning the entities of one shard.

use std::sync::Arc;

use super::spawn::UnstartedActor;
use super::{Actor, Context, Props, Spawner};
use crate::dispatch::{DispatchContext, LeaseGuard};
use crate::error::{Failure, SpawnError};
use crate::reference::{ActorHandle, ActorRef, Children, StopMode};
use crate::sync::Lock;

type StartFn = Box<dyn FnOnce() + Send>;
type PrepareFn<M> = dyn Fn(&str) -> Result<(ActorRef<M>, StartFn), Failure> + Send + Sync;

/// Makes children of one actor from the same props, under one warrant.
pub struct EntitySpawner<M> {
    prepare: Box<PrepareFn<M>>,
    parent: Arc<dyn ActorHandle>,
    children: Arc<Children>,
    lease_guard: Arc<LeaseGuard>,
}

impl<M: Send + 'static> EntitySpawner<M> {
    /// For children of the actor that `ctx` belongs to.
    pub fn new<A: Actor<Message = M>>(
        ctx: &Context<impl Actor>,
        props: Props<A>,
        lease_guard: Arc<LeaseGuard>,
    ) -> Self {
        let (parent, prefix, given) =
            (Spawner::of(ctx), format!("{}/", ctx.path()), lease_guard.clone());
        // The station that was last used, without the warrant and with it.
        let last = Lock::new(None::<(Arc<DispatchContext>, Arc<DispatchContext>)>);
        let conceive = move |name: &str| {
            let settle = |plain: Arc<DispatchContext>| {
                let mut last = last.lock();
                last.take_if(|(known, _)| !Arc::ptr_eq(known, &plain));
                last.get_or_insert_with(|| (plain.clone(), plain.with_lease(Some(&given))))
                    .1
                    .clone()
            };
            let unstarted = prepare(&parent, [&prefix, name].concat(), &props, settle)?;
            let (actor, parent, props) = (unstarted.actor_ref(), parent.clone(), props.clone());
            Ok((actor, Box::new(move || drop(unstarted.start(&parent, props))) as StartFn))
        };
        Self {
            prepare: Box::new(conceive),
            parent: ctx.inbox.cell.clone(),
            children: ctx.inbox.cell.children_or_init(),
            lease_guard,
        }
    }

    /// Whether `props` will do for the children of an actor that is called `name` under `parent`.
    pub fn check<A: Actor<Message = M>>(
        parent: &Spawner,
        name: &str,
        props: &Props<A>,
    ) -> Result<(), SpawnError> {
        let path = parent.path_of(name)?;
        let trial = prepare(parent, format!("{path}/any"), props, |dispatch| dispatch);
        trial.map(drop).map_err(|why| SpawnError::config(&path, why))
    }

    /// A child called `name`, which may be any text. It queues messages until the function that
    /// comes with it is called, and ends if that is dropped or its name is then taken.
    pub fn prepare(&self, name: &str) -> Result<(ActorRef<M>, StartFn), Failure> {
        (self.prepare)(name)
    }

    /// Whether a child could run.
    pub fn is_open(&self) -> bool {
        self.parent.is_open() && self.lease_guard.is_valid()
    }

    /// Ends the warrant, and returns when `children` and all their descendants have ended.
    pub async fn abort(&self, children: &[ActorRef<M>]) {
        self.lease_guard.revoke();
        let families =
            children.iter().filter_map(|child| self.children.child(child.path())?.children());
        let below = Vec::from_iter(families.flat_map(|children| children.descendants()));
        let mut all = Vec::from_iter(children.iter().map(|child| child.0.handle()));
        all.extend(below.iter().map(|descendant| descendant.handle()));
        all.iter().for_each(|actor| actor.stop(StopMode::Abort));
        for actor in all {
            actor.terminated().await;
        }
    }
}

fn prepare<A: Actor>(
    parent: &Spawner,
    path: String,
    props: &Props<A>,
    settle: impl FnOnce(Arc<DispatchContext>) -> Arc<DispatchContext>,
) -> Result<UnstartedActor<A::Message>, Failure> {
    let unstarted = parent.prepare(path.into(), props, None, settle)?;
    if unstarted.shares_mailbox() {
        return Err("an entity needs a mailbox of its own, so no BalancingDispatcher".into());
    }
    Ok(unstarted)
}
