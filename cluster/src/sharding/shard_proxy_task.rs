//! The task that connects a shard proxy to the shard's owner: the sender's side of a hand-off.

use std::collections::VecDeque;
use std::fmt::Display;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use airside_core::ErrorKind;
use airside_core::internal::actors::{Lifecycle, StopMode};
use airside_core::internal::delivery::{DeliveryError, Metadata};
use airside_core::internal::wire::{LocalTarget, ResolvedRef, SerializedMessage};
use airside_remote::NodeId;
use tokio::time::{Instant, sleep, timeout};

use super::entity_header;
use super::hand_off_log::HandOffLog;
use super::region::LocateShard;
use super::region_proxy::RegionProxy;
use super::shard_proxy::{BufferedMessage, ShardProxy, is_ingress_gone, node_left_error};
use crate::receptionist::find;

const LOCATE_TIMEOUT: Duration = Duration::from_secs(2);
/// The pause before an owner is asked again. It doubles, up to five times.
const FIRST_PAUSE: Duration = Duration::from_millis(5);
/// How often buffered messages are checked for expiry while the shard has no owner.
const EXPIRY_CHECK_PERIOD: Duration = Duration::from_millis(50);
/// How often a closing node checks whether the last messages and replies have gone through.
const CLOSING_CHECK_PERIOD: Duration = Duration::from_millis(5);

/// Finds the owner of one shard, opens an ingress there, and sends the buffered messages. It does
/// so again after each hand-off. Dropping the task closes the shard proxy.
pub(super) struct ShardProxyTask {
    region: Arc<RegionProxy>,
    shard: u16,
    shard_proxy: Arc<ShardProxy>,
}

/// The node that owns a shard, and the fence of its grant.
#[derive(PartialEq)]
struct ShardOwner {
    node: NodeId,
    fence: u64,
}

fn lifecycle(ingress: &ResolvedRef) -> &dyn Lifecycle {
    match ingress {
        ResolvedRef::Local(target) => target.lifecycle(),
        ResolvedRef::Remote(remote) => &**remote,
    }
}

impl ShardProxyTask {
    /// Returns the proxy for `shard`. The first call for a shard also starts its task.
    pub(super) fn shard_proxy(region: &Arc<RegionProxy>, shard: u16) -> Arc<ShardProxy> {
        region.shard_proxy(shard, |shard_proxy| {
            let task = Self { region: region.clone(), shard, shard_proxy };
            region.context.task_spawner.spawn(task.run());
        })
    }

    async fn run(self) {
        tokio::select! {
            biased;
            () = self.region.context.cluster.network.closed() => {}
            () = self.follow_owners() => {}
        }
    }

    /// Sends to one owner after the other, until this node closes.
    async fn follow_owners(&self) {
        let mut failures: u32 = 0;
        while let Some(owner) = self.next_owner().await {
            self.log(&owner, "the sender has found the owner, and asks it for an ingress");
            failures = match self.open_ingress(&owner).await {
                Some(ingress) => {
                    let was_terminated = self.use_ingress(&ingress, &owner).await;
                    if was_terminated { 1 } else { 0 }
                }
                None => {
                    self.log(&owner, "the sender got no ingress, and will try again");
                    failures + 1
                }
            };
            // `next_owner` expires nothing while the table names an owner, even one that refuses.
            if failures > 3 {
                self.expire_buffered();
            }
            sleep(FIRST_PAUSE * ((1 << failures.min(5)) - 1)).await;
            if self.is_done() {
                return;
            }
        }
    }

    fn log(&self, owner: &ShardOwner, step: impl Display) {
        HandOffLog::new(&self.region.spec.name, self.shard, owner.fence)
            .step_with_owner(&owner.node, step);
    }

    /// Returns the owner of the shard, if it has one that takes messages at the moment.
    fn current_owner(&self) -> Option<ShardOwner> {
        let RegionProxy { context, spec, .. } = &*self.region;
        let table = context.ownership_state.table();
        if !table.types.get(&spec.name)?.matches(spec) {
            return None;
        }
        let grant = table.grant(&spec.name, self.shard).filter(|grant| !grant.recalled)?;
        let node = table.holders.get(&grant.lease)?;
        let member = context.cluster.view.member(&node.address)?;
        let takes_messages =
            member.id == *node && member.is_answering && !member.metadata.is_leaving;
        takes_messages.then_some(ShardOwner { node: member.id, fence: grant.fence })
    }

    /// Calls `found` now and after each change of the shard table or the members, until it returns
    /// `Some`.
    async fn wait_until<R>(&self, found: impl Fn() -> Option<R>) -> R {
        let ownership_state = &self.region.context.ownership_state;
        let view = &self.region.context.cluster.view;
        loop {
            // These are read before `found` is called, so that no change is missed.
            let revision = ownership_state.revision();
            let version = view.version();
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

    /// Waits until the shard has an owner. Returns `None` if the task is done before that.
    async fn next_owner(&self) -> Option<ShardOwner> {
        loop {
            tokio::select! {
                biased;
                owner = self.wait_until(|| self.current_owner()) => return Some(owner),
                () = self.wait_until_done(None) => return None,
                () = sleep(EXPIRY_CHECK_PERIOD) => self.expire_buffered(),
            }
        }
    }

    /// Asks the shard region on `owner` for an ingress.
    ///
    /// A recall of the shard does not cancel this. Otherwise the owner could wait for an ingress
    /// that nobody closes.
    async fn open_ingress(&self, owner: &ShardOwner) -> Option<ResolvedRef> {
        let RegionProxy { spec, message_name, context, .. } = &*self.region;
        let cluster = &context.cluster;
        let locate = async {
            let path = format!("/{}", spec.name);
            let region = find(cluster, &owner.node, &path, Duration::MAX).await.ok()?;
            let from = cluster.network.id().clone();
            let request =
                |reply| LocateShard { shard: self.shard, fence: owner.fence, from, reply };
            region.ask(request, Duration::MAX).await.ok()?
        };
        let wire = timeout(LOCATE_TIMEOUT, locate).await.ok()??;
        cluster.resolver().resolve(wire, message_name).ok()
    }

    /// Sends through `ingress` until the shard moves, and then closes the ingress behind the last
    /// message. Returns true if the ingress terminated before this node closed it.
    async fn use_ingress(&self, ingress: &ResolvedRef, owner: &ShardOwner) -> bool {
        self.log(owner, "the sender has opened an ingress");
        let count = self.shard_proxy.buffered_count();
        self.log(owner, format_args!("the sender sends its buffer of {count} messages"));

        let mut terminated = lifecycle(ingress).terminated();
        let mut was_terminated = false;
        let owner_has_changed = || (self.current_owner().as_ref() != Some(owner)).then_some(());
        let must_stop = async {
            tokio::select! {
                biased;
                () = self.wait_until(owner_has_changed) => {}
                _ = &mut terminated => was_terminated = true,
                () = self.wait_until_done(Some(ingress)) => {}
            }
        };
        let unsent = self.send_buffered(ingress, must_stop).await;
        self.shard_proxy.start_buffering(unsent);
        self.log(owner, format_args!("the sender sees that {}", self.why_sending_stopped(owner)));
        self.log(owner, "the sender buffers further messages");
        self.log(owner, "the sender closes its ingress");
        lifecycle(ingress).stop(StopMode::Stop);

        // Messages through the next ingress must not overtake the messages through this one. So
        // wait until this ingress has terminated, or until the owner has lost the shard.
        if !was_terminated {
            tokio::select! {
                biased;
                _ = terminated => {}
                () = self.wait_until(|| self.has_lost_grant(owner).then_some(())) => {}
            }
        }
        let member = self.region.context.cluster.view.member(&owner.node.address);
        if let ResolvedRef::Remote(remote) = ingress
            && !member.is_some_and(|member| member.is_answering)
        {
            remote.fail_asks("it is silent, and has lost the entity's shard");
        }
        was_terminated
    }

    /// Returns whether the shard is no longer granted under the fence of `owner`.
    fn has_lost_grant(&self, owner: &ShardOwner) -> bool {
        let table = self.region.context.ownership_state.table();
        table
            .grant(&self.region.spec.name, self.shard)
            .is_none_or(|grant| grant.fence != owner.fence)
    }

    /// Explains, for the log, why this node no longer sends to `owner`.
    fn why_sending_stopped(&self, owner: &ShardOwner) -> &'static str {
        let table = self.region.context.ownership_state.table();
        let grant = table.grant(&self.region.spec.name, self.shard);
        match grant.filter(|grant| grant.fence == owner.fence) {
            None => "the owner has lost the shard",
            Some(grant) if grant.recalled => "the leader has recalled the shard",
            Some(_) if self.current_owner().is_none() => "the owner is leaving, silent or removed",
            Some(_) if self.is_done() => "its own node is closing",
            Some(_) => "the ingress takes no more messages",
        }
    }

    /// Sends buffered messages until `must_stop` resolves or the ingress is gone. Returns the
    /// messages that it has taken from the buffer but has not sent.
    async fn send_buffered(
        &self,
        ingress: &ResolvedRef,
        must_stop: impl Future<Output = ()>,
    ) -> VecDeque<BufferedMessage> {
        let mut must_stop = pin!(must_stop);
        let direct = match ingress {
            ResolvedRef::Remote(remote) => Some(remote),
            ResolvedRef::Local(_) => None,
        };
        loop {
            let mut messages = tokio::select! {
                biased;
                () = &mut must_stop => return VecDeque::new(),
                messages = self.shard_proxy.take_buffered(direct) => messages,
            };
            while let Some(message) = messages.pop_front() {
                match ingress {
                    ResolvedRef::Local(target) if target.lifecycle().is_open() => {
                        self.deliver_locally(message, &**target).await;
                    }
                    ResolvedRef::Local(_) => {
                        messages.push_front(message);
                        return messages;
                    }
                    ResolvedRef::Remote(remote) => {
                        let BufferedMessage { serialized, send_metadata, .. } = &message;
                        let sent = tokio::select! {
                            biased;
                            sent = remote.send_when_room(serialized, send_metadata) => Some(sent),
                            () = &mut must_stop => None,
                        };
                        match sent {
                            Some(Ok(())) => {}
                            Some(Err(error)) if !is_ingress_gone(&error) => {
                                self.dead_letter(message, &error)
                            }
                            // The task must stop or the ingress is gone, so the message is kept.
                            _ => {
                                messages.push_front(message);
                                return messages;
                            }
                        }
                    }
                }
            }
            tokio::task::yield_now().await;
        }
    }

    /// Delivers `message` to an ingress on this node. The message counts toward the buffer's
    /// capacity until its entity takes it.
    async fn deliver_locally(&self, message: BufferedMessage, target: &dyn LocalTarget) {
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
        let sent = match target.deliver(serialized, send_metadata.ask, metadata, &resolver) {
            Ok(Some(waiting)) => waiting.await,
            Ok(None) => Ok(()),
            Err(error) => Err(error),
        };
        if let Err(error) = sent {
            self.record_dead_letter(&body, &error);
        }
    }

    fn is_done(&self) -> bool {
        self.region.context.is_closing.read(|is_closing| *is_closing) && self.shard_proxy.is_empty()
    }

    /// Waits until the node is closing, the proxy has nothing to send, and no ask through `ingress`
    /// waits for its reply.
    async fn wait_until_done(&self, ingress: Option<&ResolvedRef>) {
        self.region.context.is_closing.until(|is_closing| is_closing.then_some(())).await;
        let has_asks = || matches!(ingress, Some(ResolvedRef::Remote(remote)) if remote.has_asks());
        while !self.is_done() || has_asks() {
            sleep(CLOSING_CHECK_PERIOD).await;
        }
    }

    /// Turns the messages that have waited too long for an owner into dead letters.
    ///
    /// An ask expires just before its own timeout. The timeout would tell the caller that the
    /// message was perhaps delivered, although it certainly was not.
    fn expire_buffered(&self) {
        let now = Instant::now();
        let owner_timeout = self.region.context.settings.owner_timeout;
        let is_expired = |message: &BufferedMessage| {
            let channels = &message.serialized.reply_channels;
            let ask = channels.iter().find(|channel| channel.token() == message.send_metadata.ask);
            now - message.since >= owner_timeout
                || ask.is_some_and(|ask| ask.deadline() < now + 2 * EXPIRY_CHECK_PERIOD)
        };
        for message in self.shard_proxy.take_if(is_expired) {
            let error = DeliveryError::before_delivery(ErrorKind::Unreachable);
            self.dead_letter(message, &error.because(self.why_no_owner()));
        }
    }

    fn why_no_owner(&self) -> String {
        let ownership_state = &self.region.context.ownership_state;
        let spec = &self.region.spec;
        match (ownership_state.leader(), ownership_state.table().types.get(&spec.name)) {
            (None, _) => "the quorum has no leader that this node can reach".into(),
            (_, None) => format!("no node hosts {:?}", spec.name),
            (_, Some(shards)) if !shards.matches(spec) => format!(
                "in the cluster {:?} takes {:?} in {} shards, not {:?} in {}",
                spec.name,
                shards.message,
                shards.grants.len(),
                spec.message,
                spec.shards
            ),
            _ => "the entity's shard has no owner that this node can reach".into(),
        }
    }

    fn dead_letter(&self, message: BufferedMessage, error: &DeliveryError) {
        self.record_dead_letter(&message.serialized.body, error);
        message.serialized.fail(message.send_metadata.ask, error);
    }

    fn record_dead_letter(&self, body: &[u8], error: &DeliveryError) {
        let RegionProxy { spec, message_name, context, .. } = &*self.region;
        let id = entity_header::read(body).map_or("", |(_, id, _)| id);
        context.dead_letters.record(&format!("/{}/{id}", spec.name).into(), message_name, error);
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
