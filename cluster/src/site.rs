//! What the cluster's actors need of their node.

use std::sync::Arc;

use airside_core::internal::{Directory, WireRef, resolve};
use airside_core::{ActorRef, RemoteMessage};
use airside_remote::{Network, NodeId};

use crate::membership::{Member, View};

#[derive(Clone)]
pub(crate) struct Site {
    pub(crate) network: Arc<Network>,
    pub(crate) view: Arc<View>,
}

impl Site {
    pub(crate) fn directory(&self) -> Arc<dyn Directory> {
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
        resolve(wire, self.directory())
    }

    /// The members, once they differ from those of the version `seen`.
    pub(crate) fn next_members(
        &self,
        seen: u64,
    ) -> impl Future<Output = (u64, Vec<Member>)> + use<> {
        let view = self.view.clone();
        async move { view.changed(seen).await }
    }
}
