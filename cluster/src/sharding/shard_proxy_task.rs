//! The task that keeps one route leading to its shard's owner.

use std::collections::VecDeque;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use airside_core::ErrorKind;
use airside_core::internal::actors::{Lifecycle, StopMode};
use airside_core::internal::delivery::{DeliveryError, Metadata};
use airside_core::internal::wire::{ResolvedRef, SerializedMessage};
use airside_remote::NodeId;
use tokio::time::{Instant, sleep, timeout};

use super::entity_header;
use super::region::LocateShard;
use super::region_proxy::RegionProxy;
use super::shard_proxy::{BufferedMessage, ShardProxy, is_gone, node_left_error};
use crate::lookup::find;

const LOCATE_TIMEOUT: Duration = Duration::from_secs(2);
/// The pause before an owner is asked again. It doubles, up to five times.
const FIRST_PAUSE: Duration = Duration::from_millis(5);
/// How often letters are looked at for their age, and a closing route for its last answers.
const REVIEW: Duration = Duration::from_millis(50);
const CLOSING_REVIEW: Duration = Duration::from_millis(5);

/// Dropping it closes the route.
pub(super) struct ShardProxyTask {
    region: Arc<RegionProxy>,
    shard: u16,
    shard_proxy: Arc<ShardProxy>,
}

#[derive(PartialEq)]
struct ShardOwner {
    node: NodeId,
    fence: u64,
}

fn lifecycle(ingress: &ResolvedRef) -> &dyn Lifecycle {
    match ingress {
        ResolvedRef::Local(endpoint) => endpoint.lifecycle(),
        ResolvedRef::Remote(proxy) => &**proxy,
    }
}

impl ShardProxyTask {
    /// The route to `shard`, which is started on its first use.
    pub(super) fn shard_proxy(region: &Arc<RegionProxy>, shard: u16) -> Arc<ShardProxy> {
        region.shard_proxy(shard, |shard_proxy| {
            region
                .context
                .task_spawner
                .spawn(Self { region: region.clone(), shard, shard_proxy }.run());
        })
    }

    async fn run(self) {
        let context = &self.region.context;
        let routing = async {
            let mut failures = 0;
            while let Some(owner) = self.next_owner().await {
                failures = match self.locate(&owner).await {
                    Some(ingress) => self.send_through(&ingress, &owner).await,
                    None => failures + 1,
                };
                if failures > 3 {
                    self.expire_buffered();
                }
                sleep(FIRST_PAUSE * ((1 << failures.min(5)) - 1)).await;
                if self.is_done() {
                    return;
                }
            }
        };
        tokio::select! {
            biased;
            () = context.cluster.network.closed() => {}
            () = routing => {}
        }
    }

    /// The node that has the shard, if it takes messages for it.
    fn owner(&self) -> Option<ShardOwner> {
        let (context, shape) = (&self.region.context, &self.region.spec);
        let table = context.ownership_state.table();
        table.types.get(&shape.name).filter(|shards| shards.matches(shape))?;
        let grant = table.grant(&shape.name, self.shard).filter(|grant| !grant.recalled)?;
        let node = table.holders.get(&grant.lease)?;
        let member = context.cluster.view.member(&node.address)?;
        let is_willing = member.id == *node && member.answers && !member.metadata.is_leaving;
        is_willing.then_some(ShardOwner { node: member.id, fence: grant.fence })
    }

    /// Looks at the table and the members after each change, until `found` returns something.
    async fn until<R>(&self, found: impl Fn() -> Option<R>) -> R {
        let (ownership_state, view) =
            (&self.region.context.ownership_state, &self.region.context.cluster.view);
        loop {
            let (revision, version) = (ownership_state.revision(), view.version());
            if let Some(result) = found() {
                return result;
            }
            tokio::select! {
                biased;
                _ = ownership_state.wait_for_revision(revision) => {}
                () = view.wait_for_change(version) => {}
            }
        }
    }

    /// `None` if the route is done first.
    async fn next_owner(&self) -> Option<ShardOwner> {
        loop {
            tokio::select! {
                biased;
                owner = self.until(|| self.owner()) => return Some(owner),
                () = self.done(None) => return None,
                () = sleep(REVIEW) => self.expire_buffered(),
            }
        }
    }

    /// It is not cancelled by a move, for the owner would wait for a gate that nobody closes.
    async fn locate(&self, owner: &ShardOwner) -> Option<ResolvedRef> {
        let (cluster, RegionProxy { spec, message, .. }) =
            (&self.region.context.cluster, &*self.region);
        let (shard, fence, from) = (self.shard, owner.fence, cluster.network.id().clone());
        let locating = async {
            let host = find(cluster, &owner.node, &format!("/{}", spec.name), Duration::MAX).await;
            host.ok()?
                .ask(|reply| LocateShard { shard, fence, from, reply }, Duration::MAX)
                .await
                .ok()?
        };
        cluster.resolver().resolve(timeout(LOCATE_TIMEOUT, locating).await.ok()??, message).ok()
    }

    /// Uses `ingress` until the shard moves, and closes it behind the last message. Returns how many
    /// failures that counts as.
    async fn send_through(&self, ingress: &ResolvedRef, owner: &ShardOwner) -> u32 {
        let mut ended = lifecycle(ingress).terminated();
        let mut has_ended = false;
        let over = async {
            tokio::select! {
                biased;
                () = self.until(|| (self.owner().as_ref() != Some(owner)).then_some(())) => {}
                _ = &mut ended => has_ended = true,
                () = self.done(Some(ingress)) => {}
            }
        };
        self.shard_proxy.withdraw(self.flow(ingress, over).await);
        lifecycle(ingress).stop(StopMode::Stop);
        // The next gate's messages must not overtake this one's.
        let context = &self.region.context;
        let fence = || context.ownership_state.table().grant(&self.region.spec.name, self.shard);
        let has_moved = || fence().is_none_or(|grant| grant.fence != owner.fence).then_some(());
        if !has_ended {
            tokio::select! {
                biased;
                _ = ended => {}
                () = self.until(has_moved) => {}
            }
        }
        let member = context.cluster.view.member(&owner.node.address);
        if let (ResolvedRef::Remote(proxy), false) = (ingress, member.is_some_and(|it| it.answers))
        {
            proxy.fail_asks("it is silent, and has lost the entity's shard");
        }
        u32::from(has_ended)
    }

    /// Sends letters until `over`, and returns those that are left.
    async fn flow(
        &self,
        ingress: &ResolvedRef,
        over: impl Future<Output = ()>,
    ) -> VecDeque<BufferedMessage> {
        let mut over = pin!(over);
        let proxy = if let ResolvedRef::Remote(proxy) = ingress { Some(proxy) } else { None };
        loop {
            let mut messages = tokio::select! {
                biased;
                () = &mut over => return VecDeque::new(),
                messages = self.shard_proxy.collect(proxy) => messages,
            };
            while let Some(message) = messages.front() {
                let offered = match ingress {
                    ResolvedRef::Local(endpoint) if !endpoint.lifecycle().is_open() => {
                        return messages;
                    }
                    ResolvedRef::Local(_) => Ok(()),
                    ResolvedRef::Remote(proxy) => tokio::select! {
                        biased;
                        offered = proxy.send_when_room(&message.serialized, &message.send_metadata) => offered,
                        () = &mut over => return messages,
                    },
                };
                match (offered, messages.pop_front()) {
                    (Err(error), Some(message)) if is_gone(&error) => {
                        messages.push_front(message);
                        return messages;
                    }
                    (Err(error), Some(message)) => self.dead_letter(message, &error),
                    (Ok(()), Some(message)) if proxy.is_none() => {
                        self.hand_over(message, ingress).await
                    }
                    _ => {}
                }
            }
            tokio::task::yield_now().await;
        }
    }

    /// Delivers `letter` on this node. It counts toward the buffer until its entity takes it.
    async fn hand_over(&self, message: BufferedMessage, ingress: &ResolvedRef) {
        let ResolvedRef::Local(endpoint) = ingress else { return };
        let BufferedMessage {
            serialized: SerializedMessage { codec, schema_hash, body, reply_channels },
            send_metadata,
            permit,
            ..
        } = message;
        let metadata =
            Metadata::from_node(permit).with_trace(&send_metadata.trace.unwrap_or_default());
        let serialized = SerializedMessage { codec, schema_hash, body: &body[..], reply_channels };
        let resolver = self.region.context.cluster.resolver();
        let sent = match endpoint.deliver(serialized, send_metadata.ask, metadata, &resolver) {
            Ok(Some(waiting)) => waiting.await,
            done => done.map(drop),
        };
        if let Err(error) = sent {
            self.record_dead_letter(&body, &error);
        }
    }

    fn is_done(&self) -> bool {
        self.region.context.is_closing.read(|it| *it) && self.shard_proxy.is_empty()
    }

    /// Resolves once the node is closing, and this route has nothing to send or to wait for.
    async fn done(&self, ingress: Option<&ResolvedRef>) {
        self.region.context.is_closing.until(|is_closing| is_closing.then_some(())).await;
        while !self.is_done() || matches!(ingress, Some(ResolvedRef::Remote(it)) if it.has_asks()) {
            sleep(CLOSING_REVIEW).await;
        }
    }

    /// An ask is given up just before its timeout, which would say that it was perhaps delivered.
    fn expire_buffered(&self) {
        let (now, patience) = (Instant::now(), self.region.context.settings.owner_timeout);
        let is_late = |message: &BufferedMessage| {
            let own = message
                .serialized
                .reply_channels
                .iter()
                .find(|it| it.token() == message.send_metadata.ask);
            now - message.since >= patience
                || own.is_some_and(|it| it.deadline() < now + 2 * REVIEW)
        };
        for message in self.shard_proxy.take_if(is_late) {
            let error = DeliveryError::before_delivery(ErrorKind::Unreachable);
            self.dead_letter(message, &error.because(self.why_unowned()));
        }
    }

    fn why_unowned(&self) -> String {
        let (ownership_state, shape) = (&self.region.context.ownership_state, &self.region.spec);
        match (ownership_state.leader(), ownership_state.table().types.get(&shape.name)) {
            (None, _) => "the quorum has no leader that this node can reach".into(),
            (_, None) => format!("no node hosts {:?}", shape.name),
            (_, Some(shards)) if !shards.matches(shape) => format!(
                "in the cluster {:?} takes {:?} in {} shards, not {:?} in {}",
                shape.name,
                shards.message,
                shards.grants.len(),
                shape.message,
                shape.shards
            ),
            _ => "the entity's shard has no owner that this node can reach".into(),
        }
    }

    fn dead_letter(&self, message: BufferedMessage, error: &DeliveryError) {
        self.record_dead_letter(&message.serialized.body, error);
        message.serialized.fail(message.send_metadata.ask, error);
    }

    fn record_dead_letter(&self, body: &[u8], error: &DeliveryError) {
        let RegionProxy { spec, message, context, .. } = &*self.region;
        let id = entity_header::read(body).map_or("", |(_, id, _)| id);
        context.dead_letters.record(&format!("/{}/{id}", spec.name).into(), message, error);
    }
}

impl Drop for ShardProxyTask {
    fn drop(&mut self) {
        self.shard_proxy.close();
        for message in self.shard_proxy.take_if(|_| true) {
            self.dead_letter(message, &node_left_error());
        }
    }
}
