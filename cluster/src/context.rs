//! What the cluster's actors need of their node.

use std::sync::Arc;

use airside_core::internal::wire::{RefResolver, WireRef, resolve};
use airside_core::{Actor, ActorRef, Context, RemoteMessage};
use airside_remote::{Network, NodeId};

use crate::membership::{Member, MemberSnapshot, MemberView};

/// A node's transport and its view of the members.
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

    /// Returns a ref to the system actor that `node` has exported under the id `export`.
    pub(crate) fn service<M: RemoteMessage>(
        &self,
        node: &NodeId,
        export: u64,
        path: &str,
    ) -> Result<ActorRef<M>, String> {
        let wire = WireRef {
            address: node.address.to_string(),
            incarnation: node.incarnation,
            export,
            path: path.into(),
            message: M::NAME.into(),
        };
        resolve(wire, self.resolver())
    }

    /// Sends the actor of `ctx` a snapshot of the members, as soon as their version differs from
    /// `seen`.
    pub(crate) fn pipe_members<A: Actor>(
        &self,
        seen: u64,
        ctx: &mut Context<A>,
        message: fn(MemberSnapshot) -> A::Message,
    ) {
        let view = self.view.clone();
        ctx.pipe(async move { message(view.next_snapshot(seen).await) });
    }
}
