//! What the cluster's actors need of their node.

use std::sync::Arc;

use airside_core::internal::wire::{RefResolver, WireRef, resolve};
use airside_core::{Actor, ActorRef, Context, RemoteMessage};
use airside_remote::{Network, NodeId};

use crate::membership::{Member, MemberView};

#[derive(Clone)]
pub(crate) struct ClusterContext {
    pub(crate) network: Arc<Network>,
    pub(crate) view: Arc<MemberView>,
}

impl ClusterContext {
    pub(crate) fn resolver(&self) -> Arc<dyn RefResolver> {
        self.network.clone()
    }

    pub(crate) fn is_me(&self, member: &Member) -> bool {
        member.id == *self.network.id()
    }

    /// The actor of Airside's own that `node` has exported as `export`.
    pub(crate) fn service<M: RemoteMessage>(
        &self,
        node: &NodeId,
        export: u64,
        path: &str,
    ) -> Result<ActorRef<M>, String> {
        let (address, incarnation) = (node.address.to_string(), node.incarnation);
        let wire =
            WireRef { address, incarnation, export, path: path.into(), message: M::NAME.into() };
        resolve(wire, self.resolver())
    }

    /// Has `ctx`'s actor handle the members, with their version, once that differs from `seen`.
    pub(crate) fn pipe_members<A: Actor>(
        &self,
        seen: u64,
        ctx: &mut Context<A>,
        message: fn((u64, Vec<Member>)) -> A::Message,
    ) {
        let view = self.view.clone();
        ctx.pipe(async move { message(view.changed(seen).await) });
    }
}
