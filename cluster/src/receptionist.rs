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
    /// Asks for the reply to be held back until there is an actor at `path`. Release 1 ignores it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    waits: bool,
}

impl RemoteMessage for Find {
    const NAME: &'static str = "airside.find";
    const CODEC: Codec = Codec::Cbor;
}

/// The actor that answers lookups. Clones share one map of the exposed actors, by path.
#[derive(Clone, Default)]
pub(crate) struct Receptionist(Arc<Lock<ReceptionistState>>);

#[derive(Default)]
struct ReceptionistState {
    exposed: BTreeMap<String, WireRef>,
    /// The lookups that wait for an actor, by path.
    waiting: BTreeMap<String, Vec<ReplyTo<Option<WireRef>>>>,
    /// How many lookups have begun to wait since the abandoned ones were last swept out.
    added_since_sweep: usize,
    /// How many lookups were still waiting then.
    kept_at_last_sweep: usize,
}

impl ReceptionistState {
    /// Adds a waiting lookup. Each time that the lookups have doubled, it also removes those whose
    /// callers have gone, and returns them for the caller to drop after the unlock.
    fn add_waiting(&mut self, find: Find) -> Vec<ReplyTo<Option<WireRef>>> {
        self.waiting.entry(find.path).or_default().push(find.reply);
        self.added_since_sweep += 1;
        let mut abandoned = Vec::new();
        if self.added_since_sweep > self.kept_at_last_sweep {
            self.waiting.retain(|_, replies| {
                abandoned.extend(replies.extract_if(.., |reply| reply.is_closed()));
                !replies.is_empty()
            });
            self.kept_at_last_sweep = self.waiting.values().map(Vec::len).sum();
            self.added_since_sweep = 0;
        }
        abandoned
    }
}

impl Receptionist {
    /// Exposes `actor` until it terminates.
    pub(crate) fn expose<M: RemoteMessage>(&self, cluster: &ClusterContext, actor: &ActorRef<M>) {
        let wire = export(actor, cluster.resolver());
        let (previous, waiting) = {
            let mut state = self.0.lock();
            let previous = state.exposed.insert(wire.path.clone(), wire.clone());
            (previous, state.waiting.remove(&wire.path))
        };
        for reply in waiting.unwrap_or_default() {
            reply.send(Some(wire.clone()));
        }
        if previous.as_ref() == Some(&wire) {
            // The actor was exposed before, so a task already waits for it to terminate.
            return;
        }
        let state = self.0.clone();
        let actor = actor.clone();
        cluster.network.platform().task_spawner().spawn(async move {
            actor.terminated().await;
            let exposed = &mut state.lock().exposed;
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
        let mut state = self.0.lock();
        let found = state.exposed.get(&find.path).cloned();
        if found.is_none() && find.waits {
            let abandoned = state.add_waiting(find);
            drop(state);
            drop(abandoned);
        } else {
            drop(state);
            find.reply.send(found);
        }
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
    ask_receptionist(cluster, node, path, false, timeout).await
}

/// Waits until `node` has exposed an actor at `path`. A node of release 1 answers at once, as it
/// does for [`find`].
pub(crate) async fn wait_for_actor<M: RemoteMessage>(
    cluster: &ClusterContext,
    node: &NodeId,
    path: &str,
) -> Result<ActorRef<M>, AskError> {
    ask_receptionist(cluster, node, path, true, Duration::MAX).await
}

async fn ask_receptionist<M: RemoteMessage>(
    cluster: &ClusterContext,
    node: &NodeId,
    path: &str,
    waits: bool,
    timeout: Duration,
) -> Result<ActorRef<M>, AskError> {
    let not_found = |why: String| {
        let error = DeliveryError::before_delivery(ErrorKind::NotFound).because(why);
        error.attempting(format_args!("look up {}{path}", node.address))
    };
    let receptionist =
        cluster.service(node, RECEPTIONIST_EXPORT_ID, RECEPTIONIST_NAME).map_err(not_found)?;
    match receptionist.ask(|reply| Find { path: path.to_owned(), reply, waits }, timeout).await? {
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
        check(Find::NAME, &Find { path: "/p".into(), reply: reply(), waits: false });
        check("airside.find.waits", &Find { path: "/p".into(), reply: reply(), waits: true });
    }
}
