//! Finding actors by path, among those that their node has exposed.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use airside_core::internal::delivery::DeliveryError;
use airside_core::internal::util::Lock;
use airside_core::internal::wire::{WireRef, export, resolve};
use airside_core::{
    Actor, ActorRef, AskError, Codec, Context, ErrorKind, Failure, RemoteMessage, ReplyTo,
};
use airside_remote::NodeId;
use serde::{Deserialize, Serialize};

use crate::context::ClusterContext;

/// Every node exports its receptionist first.
pub(crate) const RECEPTIONIST: (u64, &str) = (0, "$receptionist");

#[derive(Serialize, Deserialize)]
pub(crate) struct Find {
    path: String,
    reply: ReplyTo<Option<WireRef>>,
}

impl RemoteMessage for Find {
    const NAME: &'static str = "airside.find";
    const CODEC: Codec = Codec::Cbor;
}

/// The exposed actors, by path.
#[derive(Clone, Default)]
pub(crate) struct Receptionist(Arc<Lock<BTreeMap<String, WireRef>>>);

impl Receptionist {
    /// Exposes `actor` until it ends.
    pub(crate) fn expose<M: RemoteMessage>(&self, cluster: &ClusterContext, actor: &ActorRef<M>) {
        let (wire, exposed, actor) =
            (export(actor, cluster.resolver()), self.0.clone(), actor.clone());
        if exposed.lock().insert(wire.path.clone(), wire.clone()).as_ref() == Some(&wire) {
            return;
        }
        cluster.network.platform().task_spawner().spawn(async move {
            actor.terminated().await;
            let mut exposed = exposed.lock();
            if exposed.get(&wire.path) == Some(&wire) {
                exposed.remove(&wire.path);
            }
        });
    }
}

impl Actor for Receptionist {
    type Message = Find;

    async fn handle(&mut self, find: Find, _: &mut Context<Self>) -> Result<(), Failure> {
        let found = self.0.lock().get(&find.path).cloned();
        find.reply.send(found);
        Ok(())
    }
}

/// Asks `node` for the actor that it has exposed at `path`.
pub(crate) async fn find<M: RemoteMessage>(
    cluster: &ClusterContext,
    node: &NodeId,
    path: &str,
    timeout: Duration,
) -> Result<ActorRef<M>, AskError> {
    let not_found = |why: String| {
        let error = DeliveryError::before_delivery(ErrorKind::NotFound).because(why);
        error.attempting(format_args!("look up {}{path}", node.address))
    };
    let receptionist = cluster.service(node, RECEPTIONIST.0, RECEPTIONIST.1).map_err(not_found)?;
    match receptionist.ask(|reply| Find { path: path.to_owned(), reply }, timeout).await? {
        Some(wire) => resolve(wire, cluster.resolver()).map_err(not_found),
        None => Err(not_found("its node has exposed no actor there".into())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::golden::{check, reply};

    #[tokio::test]
    async fn a_lookup_has_its_golden_bytes() {
        check(Find::NAME, &Find { path: "/p".into(), reply: reply() });
    }
}
