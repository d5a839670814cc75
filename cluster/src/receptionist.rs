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

/// The export id of every node's receptionist, which is the first actor that a node exports.
pub(crate) const RECEPTIONIST_EXPORT_ID: u64 = 0;
pub(crate) const RECEPTIONIST_NAME: &str = "$receptionist";

/// Asks a receptionist for the actor at `path`. The field names are wire format.
#[derive(Serialize, Deserialize)]
pub(crate) struct Find {
    path: String,
    reply: ReplyTo<Option<WireRef>>,
}

impl RemoteMessage for Find {
    const NAME: &'static str = "airside.find";
    const CODEC: Codec = Codec::Cbor;
}

/// The actor that answers lookups. Clones share one map of the exposed actors, by path.
#[derive(Clone, Default)]
pub(crate) struct Receptionist(Arc<Lock<BTreeMap<String, WireRef>>>);

impl Receptionist {
    /// Exposes `actor` until it terminates.
    pub(crate) fn expose<M: RemoteMessage>(&self, cluster: &ClusterContext, actor: &ActorRef<M>) {
        let wire = export(actor, cluster.resolver());
        let exposed = self.0.clone();
        let actor = actor.clone();
        let previous = exposed.lock().insert(wire.path.clone(), wire.clone());
        if previous.as_ref() == Some(&wire) {
            // The actor was exposed before, so a task already waits for it to terminate.
            return;
        }
        cluster.network.platform().task_spawner().spawn(async move {
            actor.terminated().await;
            let mut exposed = exposed.lock();
            // A newer actor may have been exposed at the same path in the meantime.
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
    let receptionist =
        cluster.service(node, RECEPTIONIST_EXPORT_ID, RECEPTIONIST_NAME).map_err(not_found)?;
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
