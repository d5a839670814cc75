//! Telling the readers of new messages and events to look for them now. A nudge only saves the time
//! until the next poll, so it may be lost.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use airside_core::internal::util::Lock;
use airside_core::{Actor, ActorRef, Codec, Context, Failure, RemoteMessage};
use airside_remote::NodeId;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use serde::{Deserialize, Serialize};

use super::DurableRuntime;
use super::work_queue::WorkQueue;
use crate::shard::NudgeTarget;
use crate::store::{Batch, ShardId, TypeName};

/// The name of the actor that receives a node's nudges.
pub(super) const RECEIVER_NAME: &str = "$durable";
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(2);

/// The field names are wire format.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Nudge {
    /// The shards that have new messages, by the name of their type.
    messages: BTreeMap<String, Vec<u16>>,
    /// The shards that have new events, by the name of the projection that reads them.
    events: BTreeMap<String, Vec<u16>>,
}

impl RemoteMessage for Nudge {
    const NAME: &'static str = "airside.nudge";
    const CODEC: Codec = Codec::Cbor;
}

/// The shards that one commit has given new rows.
struct NewRows {
    messages: BTreeSet<ShardId>,
    events: Vec<ShardId>,
}

/// The lookup of another node's receiver.
type Lookup = Shared<BoxFuture<'static, Option<ActorRef<Nudge>>>>;

#[derive(Default)]
pub(crate) struct Nudges {
    outgoing: WorkQueue<NewRows>,
    /// The scanners of this node's types, by name.
    scanners: Lock<BTreeMap<TypeName, Arc<dyn NudgeTarget>>>,
    /// The projections that this node knows, by name.
    projections: Lock<BTreeMap<TypeName, KnownProjection>>,
}

#[derive(Clone)]
struct KnownProjection {
    source: TypeName,
    poller: Arc<dyn NudgeTarget>,
}

impl Nudges {
    pub(super) fn add_scanner(&self, name: TypeName, scanner: Arc<dyn NudgeTarget>) {
        self.scanners.lock().insert(name, scanner);
    }

    pub(crate) fn add_projection(
        &self,
        name: TypeName,
        source: TypeName,
        poller: Arc<dyn NudgeTarget>,
    ) {
        self.projections.lock().insert(name, KnownProjection { source, poller });
    }

    /// Returns the names of the known projections that read the events of `source`.
    pub(super) fn projections_of(&self, source: &str) -> Vec<TypeName> {
        let projections = self.projections.lock();
        projections
            .iter()
            .filter(|(_, known)| *known.source == *source)
            .map(|(name, _)| name.clone())
            .collect()
    }

    /// Nudges the readers of the rows in `batch`.
    pub(super) fn announce(&self, batch: &Batch) {
        let sent = batch.shards.iter().flat_map(|commit| &commit.sent);
        let with_events = batch.shards.iter().filter(|commit| !commit.events.is_empty());
        let rows = NewRows {
            messages: sent.map(|message| message.shard.clone()).collect(),
            events: with_events.map(|commit| commit.shard.clone()).collect(),
        };
        if !rows.messages.is_empty() || !rows.events.is_empty() {
            self.outgoing.push(rows);
        }
    }

    fn receive(&self, nudge: &Nudge) {
        for (name, shards) in &nudge.messages {
            let scanner = self.scanners.lock().get(name.as_str()).cloned();
            if let Some(scanner) = scanner {
                scanner.nudge(shards);
            }
        }
        for (name, shards) in &nudge.events {
            let projection = self.projections.lock().get(name.as_str()).cloned();
            if let Some(projection) = projection {
                projection.poller.nudge(shards);
            }
        }
    }
}

pub(super) struct NudgeReceiver(pub(super) Arc<Nudges>);

impl Actor for NudgeReceiver {
    type Message = Nudge;

    async fn handle(&mut self, nudge: Nudge, _: &mut Context<Self>) -> Result<(), Failure> {
        self.0.receive(&nudge);
        Ok(())
    }
}

/// The task that sends a node's nudges.
pub(super) async fn run(runtime: &DurableRuntime) {
    let mut receivers = BTreeMap::new();
    loop {
        let new_rows = runtime.nudges.outgoing.take(usize::MAX).await;
        for (node, nudge) in nudges_by_node(runtime, new_rows) {
            if node == *runtime.cluster.network().id() {
                runtime.nudges.receive(&nudge);
            } else {
                send(runtime, &mut receivers, node, nudge);
            }
        }
    }
}

fn nudges_by_node(runtime: &DurableRuntime, new_rows: Vec<NewRows>) -> BTreeMap<NodeId, Nudge> {
    let mut nudges = BTreeMap::<NodeId, Nudge>::new();
    let sharding = runtime.sharding();
    let mut messages = BTreeSet::new();
    let mut events = BTreeMap::<TypeName, BTreeSet<u16>>::new();
    for rows in new_rows {
        messages.extend(rows.messages);
        for ShardId { entity_type, number } in rows.events {
            events.entry(entity_type).or_default().insert(number);
        }
    }
    for ShardId { entity_type, number } in messages {
        if let Some(owner) = sharding.owner(&entity_type, number) {
            let nudge = nudges.entry(owner).or_default();
            nudge.messages.entry(entity_type.to_string()).or_default().push(number);
        }
    }
    for (source, shards) in events {
        for projection in runtime.nudges.projections_of(&source) {
            // A projection is a singleton, so it has only shard 0.
            if let Some(owner) = sharding.owner(&projection, 0) {
                let nudge = nudges.entry(owner).or_default();
                nudge.events.insert(projection.to_string(), shards.iter().copied().collect());
            }
        }
    }
    nudges
}

/// Sends `nudge` to the receiver on `node`. `receivers` caches the lookups of those actors, and
/// forgets a lookup that has failed or whose node is no longer a member.
fn send(
    runtime: &DurableRuntime,
    receivers: &mut BTreeMap<NodeId, Lookup>,
    node: NodeId,
    nudge: Nudge,
) {
    if !receivers.contains_key(&node) {
        let members = runtime.cluster.members();
        let is_member = |node: &NodeId| {
            members.iter().any(|it| {
                it.incarnation() == node.incarnation && it.address() == node.address.as_str()
            })
        };
        receivers.retain(|node, _| is_member(node));
        if !is_member(&node) {
            return;
        }
    }
    let lookup = receivers.entry(node.clone()).or_insert_with(|| {
        let (cluster, address) = (runtime.cluster.clone(), node.address.to_string());
        let path = format!("/{RECEIVER_NAME}");
        async move { cluster.lookup(&address, &path, LOOKUP_TIMEOUT).await.ok() }.boxed().shared()
    });
    let is_usable = match lookup.peek() {
        // A full receiver is still alive. The nudge is lost, which the next poll makes up for.
        Some(Some(receiver)) => match receiver.tell(nudge) {
            Ok(()) => true,
            Err(error) => error.kind() == airside_core::ErrorKind::Full,
        },
        Some(None) => false,
        None => {
            let lookup = lookup.clone();
            runtime.task_spawner.spawn(async move {
                if let Some(receiver) = lookup.await {
                    let _ = receiver.tell(nudge);
                }
            });
            true
        }
    };
    if !is_usable {
        receivers.remove(&node);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_nudge_has_its_golden_bytes() {
        let nudge = Nudge {
            messages: [("a".into(), vec![1, 255])].into(),
            events: [("p".into(), vec![0])].into(),
        };
        let mut bytes = Vec::new();
        ciborium::into_writer(&nudge, &mut bytes).unwrap();
        assert_eq!(bytes, b"\xa2\x68messages\xa1\x61a\x82\x01\x18\xff\x66events\xa1\x61p\x81\x00");
    }
}
