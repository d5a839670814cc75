//! The kinds of actor that a node knows by name. Closures never travel; the name does.

use std::any::Any;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use airside_core::internal::{
    Abilities, Blueprint, Parent, PlannedRoutees, abilities, export, unfit_spawn, with_kind,
};
use airside_core::{Actor, ActorRef, Group, Props, RemoteMessage, Router, SpawnError};

use super::host::{self, Guests, Host};
use super::pool::{self, PoolKeeper};
use crate::membership::KindOffer;
use crate::site::Site;

/// It keeps a node's profile within one frame.
const MAX_KINDS: usize = 1000;

/// A kind that only other nodes run, so that this one can route to it without having its code.
pub struct RemoteKind<M>(Group<M>);

impl<M: RemoteMessage> RemoteKind<M> {
    /// A kind whose actors take `M`.
    pub fn new() -> Self {
        Self(Group::new(Router::from_config()))
    }

    /// As [`Props::cloneable`].
    #[must_use]
    pub fn cloneable(self) -> Self
    where
        M: Clone,
    {
        Self(self.0.cloneable())
    }

    /// As [`Props::with_hash_key`].
    #[must_use]
    pub fn with_hash_key(self, key: impl Fn(&M, &mut Vec<u8>) + Send + Sync + 'static) -> Self {
        Self(self.0.with_hash_key(key))
    }
}

impl<M: RemoteMessage> Default for RemoteKind<M> {
    fn default() -> Self {
        Self::new()
    }
}

impl<M> fmt::Debug for RemoteKind<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RemoteKind").finish_non_exhaustive()
    }
}

struct Kind<M> {
    abilities: Abilities<M>,
    /// `None` if this node does not run it.
    blueprint: Option<Blueprint<M>>,
}

trait AnyKind: Any + Send + Sync {
    fn message_name(&self) -> &'static str;
    fn start_host(
        &self,
        name: &str,
        site: &Site,
        root: &Parent,
        guests: &Arc<Guests>,
    ) -> Result<Option<KindOffer>, SpawnError>;
}

impl<M: RemoteMessage> AnyKind for Kind<M> {
    fn message_name(&self) -> &'static str {
        M::NAME
    }

    fn start_host(
        &self,
        name: &str,
        site: &Site,
        root: &Parent,
        guests: &Arc<Guests>,
    ) -> Result<Option<KindOffer>, SpawnError> {
        let (Some(blueprint), guests) = (self.blueprint.clone(), guests.clone()) else {
            return Ok(None);
        };
        let props = Props::new(move || Host::new(blueprint.clone(), guests.clone()));
        let host = root.spawn_internal(&format!("${name}"), props)?.map(host::Event::Want);
        let host = export(&host, site.directory()).export;
        Ok(Some(KindOffer { name: name.to_owned(), message: M::NAME.to_owned(), host }))
    }
}

/// Kinds by name.
#[derive(Clone, Default)]
pub struct Kinds(BTreeMap<String, Arc<dyn AnyKind>>);

impl Kinds {
    /// Adds a kind that this node runs, in the place of any of that name.
    pub fn add<A: Actor<Message: RemoteMessage>>(&mut self, name: &str, props: Props<A>) {
        let blueprint = Blueprint::new(with_kind(props, name));
        let kind = Kind { abilities: blueprint.abilities.clone(), blueprint: Some(blueprint) };
        self.0.insert(name.to_owned(), Arc::new(kind));
    }

    /// Adds a kind that other nodes run, in the place of any of that name.
    pub fn add_remote<M: RemoteMessage>(&mut self, name: &str, kind: &RemoteKind<M>) {
        self.0.insert(
            name.to_owned(),
            Arc::new(Kind { abilities: abilities(&kind.0), blueprint: None }),
        );
    }

    /// The names, sorted.
    pub fn names(&self) -> Vec<&str> {
        self.0.keys().map(String::as_str).collect()
    }

    pub(crate) fn start_hosts(
        &self,
        site: &Site,
        root: &Parent,
        guests: &Arc<Guests>,
    ) -> Result<Vec<KindOffer>, SpawnError> {
        if self.0.len() > MAX_KINDS {
            return Err(unfit_spawn("/", format_args!("a node has at most {MAX_KINDS} kinds")));
        }
        let offers = self.0.iter().map(|(name, kind)| kind.start_host(name, site, root, guests));
        offers.filter_map(Result::transpose).collect()
    }

    pub(crate) fn spawn_pool<M: RemoteMessage>(
        &self,
        (site, root): (&Site, &Parent),
        name: &str,
        kind_name: &str,
        router: &Router,
    ) -> Result<ActorRef<M>, SpawnError> {
        let unfit = |why: String| unfit_spawn(&format!("/{name}"), why);
        let known = self.0.get(kind_name).ok_or_else(|| {
            unfit(format!("there is no kind {kind_name:?}; this node knows {:?}", self.names()))
        })?;
        let kind: &Kind<M> = (&**known as &dyn Any).downcast_ref().ok_or_else(|| {
            unfit(format!(
                "the kind {kind_name:?} takes {:?}, not {:?}",
                known.message_name(),
                M::NAME
            ))
        })?;
        let plan = root.cluster_plan(name, router)?;
        match (&plan.routees, &plan.spread, &kind.blueprint) {
            (PlannedRoutees::Group(_), ..) => {
                Err(unfit("its router is a group: use spawn_group".into()))
            }
            (_, None, Some(blueprint)) => root.spawn_pool(name, plan, blueprint.clone()),
            (_, None, None) => {
                Err(unfit(format!("only other nodes run {kind_name:?}: set cluster.enabled = on")))
            }
            (_, Some(_), _) => {
                let keeper = |table, _| Ok(PoolKeeper::new(table, site.clone(), kind_name));
                root.spawn_router(name, plan, &kind.abilities, pool::Event::Command, keeper)
            }
        }
    }
}
