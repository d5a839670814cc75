//! Spawning the entities of one shard.

use std::sync::Arc;

use super::spawn::Unborn;
use super::{Actor, Context, Parent, Props};
use crate::dispatch::{Station, Warrant};
use crate::error::{Failure, SpawnError};
use crate::reference::{ActorRef, Control, End, Family};
use crate::sync::Lock;

type Begin = Box<dyn FnOnce() + Send>;
type Conceive<M> = dyn Fn(&str) -> Result<(ActorRef<M>, Begin), Failure> + Send + Sync;

/// Makes children of one actor from the same props, under one warrant.
pub struct Nursery<M> {
    conceive: Box<Conceive<M>>,
    parent: Arc<dyn Control>,
    family: Arc<Family>,
    warrant: Arc<Warrant>,
}

impl<M: Send + 'static> Nursery<M> {
    /// For children of the actor that `ctx` belongs to.
    pub fn new<A: Actor<Message = M>>(
        ctx: &Context<impl Actor>,
        props: Props<A>,
        warrant: Arc<Warrant>,
    ) -> Self {
        let (parent, prefix, given) =
            (Parent::of(ctx), format!("{}/", ctx.path()), warrant.clone());
        // The station that was last used, without the warrant and with it.
        let last = Lock::new(None::<(Arc<Station>, Arc<Station>)>);
        let conceive = move |name: &str| {
            let settle = |plain: Arc<Station>| {
                let mut last = last.lock();
                last.take_if(|(known, _)| !Arc::ptr_eq(known, &plain));
                last.get_or_insert_with(|| (plain.clone(), plain.under(Some(&given)))).1.clone()
            };
            let unborn = conceive(&parent, [&prefix, name].concat(), &props, settle)?;
            let (actor, parent, props) = (unborn.actor_ref(), parent.clone(), props.clone());
            Ok((actor, Box::new(move || drop(unborn.begin(&parent, props))) as Begin))
        };
        Self {
            conceive: Box::new(conceive),
            parent: ctx.inbox.cell.clone(),
            family: ctx.inbox.cell.own_family(),
            warrant,
        }
    }

    /// Whether `props` will do for the children of an actor that is called `name` under `parent`.
    pub fn check<A: Actor<Message = M>>(
        parent: &Parent,
        name: &str,
        props: &Props<A>,
    ) -> Result<(), SpawnError> {
        let path = parent.path_of(name)?;
        let trial = conceive(parent, format!("{path}/any"), props, |station| station);
        trial.map(drop).map_err(|why| SpawnError::config(&path, why))
    }

    /// A child called `name`, which may be any text. It queues messages until the function that
    /// comes with it is called, and ends if that is dropped or its name is then taken.
    pub fn conceive(&self, name: &str) -> Result<(ActorRef<M>, Begin), Failure> {
        (self.conceive)(name)
    }

    /// Whether a child could run.
    pub fn is_open(&self) -> bool {
        self.parent.is_open() && self.warrant.holds()
    }

    /// Ends the warrant, and returns when `children` and all their descendants have ended.
    pub async fn abort(&self, children: &[ActorRef<M>]) {
        self.warrant.revoke();
        let families =
            children.iter().filter_map(|child| self.family.child(child.path())?.family());
        let below = Vec::from_iter(families.flat_map(|family| family.descendants()));
        let mut all = Vec::from_iter(children.iter().map(|child| child.0.control()));
        all.extend(below.iter().map(|descendant| descendant.control()));
        all.iter().for_each(|actor| actor.end(End::Abort));
        for actor in all {
            actor.terminated().await;
        }
    }
}

fn conceive<A: Actor>(
    parent: &Parent,
    path: String,
    props: &Props<A>,
    settle: impl FnOnce(Arc<Station>) -> Arc<Station>,
) -> Result<Unborn<A::Message>, Failure> {
    let unborn = parent.conceive(path.into(), props, None, settle)?;
    if unborn.shares_mailbox() {
        return Err("an entity needs a mailbox of its own, so no BalancingDispatcher".into());
    }
    Ok(unborn)
}
