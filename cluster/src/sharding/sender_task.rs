//! The task that drives a [`Sender`], and moves the buffered messages to the shard's owner.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use airside_core::ErrorKind;
use airside_core::internal::actors::StopMode;
use airside_core::internal::delivery::DeliveryError;
use airside_core::internal::wire::ResolvedRef;
use futures_util::future::BoxFuture;
use tokio::task::yield_now;
use tokio::time::{Instant, sleep};

use super::hand_off_log::HandOffLog;
use super::local_ingress::LocalIngress;
use super::protocol::OpenIngress;
use super::region_proxy::RegionProxy;
use super::sender::{
    Grant, OwnerStatus, Sender, SenderAction, SenderEvent, SenderLimits, ShardOwner,
};
use super::shard_proxy::{BufferedMessage, Ingress, ShardProxy, is_ingress_gone, node_left_error};
use super::waiting::{finish, sleep_until_some};
use crate::membership::Status;
use crate::receptionist::find;

/// How often a closing node checks whether the last messages and replies have gone through.
const CLOSING_CHECK_PERIOD: Duration = Duration::from_millis(5);

/// The I/O of one node as a sender to one shard. Dropping it closes the shard proxy.
pub(super) struct SenderTask {
    region: Arc<RegionProxy>,
    shard: u16,
    shard_proxy: Arc<ShardProxy>,
}

/// What the task has in progress with an owner.
#[derive(Default)]
struct Connection<'a> {
    opening: Option<BoxFuture<'a, Option<ResolvedRef>>>,
    /// An ingress on this node is closed by dropping it. Any other is kept until it has terminated.
    ingress: Option<Ingress>,
    /// Resolves when the ingress has terminated.
    watching: Option<BoxFuture<'static, ()>>,
}

impl SenderTask {
    /// Returns the proxy for `shard`. The first call for a shard also starts its task.
    pub(super) fn shard_proxy(region: &Arc<RegionProxy>, shard: u16) -> Arc<ShardProxy> {
        region.shard_proxy(shard, |shard_proxy| {
            let task = Self { region: region.clone(), shard, shard_proxy };
            region.context.task_spawner.spawn(async move {
                tokio::select! {
                    biased;
                    () = task.region.context.cluster.network.closed() => {}
                    () = task.run() => {}
                }
            });
        })
    }

    async fn run(&self) {
        let RegionProxy { spec, context, .. } = &*self.region;
        let limits =
            SenderLimits { owner_timeout: context.settings.owner_timeout, silence: context.lease };
        let mut sender = Sender::new(Instant::now(), &spec.name, self.shard, limits);
        let mut connection = Connection::default();
        loop {
            let event = self.next_event(&sender, &mut connection).await;
            for action in sender.handle(Instant::now(), event) {
                if action == SenderAction::Finish {
                    return;
                }
                self.perform(action, &sender, &mut connection);
            }
        }
    }

    /// Waits for the next event, and meanwhile sends the buffered messages if the machine says so.
    async fn next_event(&self, sender: &Sender, connection: &mut Connection<'_>) -> SenderEvent {
        let ingress = connection.ingress.clone();
        let sending_ingress = ingress.as_ref().filter(|_| sender.is_sending());
        tokio::select! {
            biased;
            grant = self.wait_for_other_grant(sender.grant()) => SenderEvent::GrantChanged(grant),
            opened = finish(&mut connection.opening) => match opened {
                Some(ingress) => {
                    *connection = self.connect(ingress);
                    SenderEvent::IngressOpened
                }
                None => SenderEvent::OpenFailed,
            },
            () = finish(&mut connection.watching) => SenderEvent::IngressTerminated,
            times = self.shard_proxy.wait_for_other_times(sender.buffer()) => {
                SenderEvent::BufferChanged(times)
            }
            () = sleep_until_some(sender.next_deadline()) => SenderEvent::Deadline,
            () = self.send_buffered(sending_ingress) => SenderEvent::IngressRefused,
            () = self.wait_until_flushed(sending_ingress), if !sender.is_flushed() => {
                SenderEvent::Flushed
            }
        }
    }

    /// Returns the connection through an ingress that an owner has just opened.
    fn connect(&self, opened: ResolvedRef) -> Connection<'static> {
        let (ingress, watching): (_, BoxFuture<'static, ()>) = match opened {
            ResolvedRef::Local(target) => (
                Ingress::Local(Arc::new(LocalIngress::new(target.clone(), self.region.clone()))),
                Box::pin(async move { drop(target.lifecycle().terminated().await) }),
            ),
            ResolvedRef::Remote(remote) => (
                Ingress::Remote(remote.clone()),
                Box::pin(async move { drop(remote.terminated().await) }),
            ),
        };
        Connection { opening: None, ingress: Some(ingress), watching: Some(watching) }
    }

    fn perform<'a>(
        &'a self,
        action: SenderAction,
        sender: &Sender,
        connection: &mut Connection<'a>,
    ) {
        let cluster = &self.region.context.cluster;
        match action {
            SenderAction::OpenIngress(owner) => {
                connection.opening = Some(Box::pin(self.open_ingress(owner)))
            }
            SenderAction::CancelOpen => connection.opening = None,
            SenderAction::StartSending(owner) => {
                let count = self.shard_proxy.buffered_count();
                let step = format_args!("the sender sends its buffer of {count} messages");
                HandOffLog::new(&self.region.spec.name, self.shard, owner.fence)
                    .step_with_owner(&owner.node, step);
            }
            SenderAction::CloseIngress => {
                self.shard_proxy.start_buffering();
                match &connection.ingress {
                    Some(Ingress::Remote(remote)) => remote.stop(StopMode::Stop),
                    Some(Ingress::Local(_)) | None => connection.ingress = None,
                }
            }
            SenderAction::DropIngress(owner) => {
                let member = cluster.view.member(&owner.node.address);
                if let Some(Ingress::Remote(remote)) = &connection.ingress
                    && !member.is_some_and(|member| member.is_answering)
                {
                    remote.fail_asks("it is silent, and has lost the entity's shard");
                }
                *connection = Connection::default();
            }
            SenderAction::Expire { buffered_by } => self.expire(buffered_by, sender),
            SenderAction::WarnOfLink(owner) => cluster.network.warn_throttled(format!(
                "the link from {} to {} does not work, although that node is up and owns shards. \
                 Messages from this node to its entities wait for at most owner-timeout",
                cluster.network.id().address,
                owner.address
            )),
            SenderAction::Finish => {}
        }
    }

    fn current_grant(&self) -> Option<Grant> {
        let RegionProxy { context, spec, .. } = &*self.region;
        let table = context.ownership_state.table();
        if !table.types.get(&spec.name)?.accepts(spec) {
            return None;
        }
        let grant = table.grant(&spec.name, self.shard)?;
        let node = table.holders.get(&grant.lease)?;
        let member = context.cluster.view.member(&node.address);
        let status = match member.filter(|member| member.id == *node) {
            _ if grant.recalled => OwnerStatus::Recalled,
            Some(member) if member.takes_work() => OwnerStatus::Ready,
            Some(member) if !member.is_answering && member.status == Status::Up => {
                OwnerStatus::Silent
            }
            _ => OwnerStatus::Absent,
        };
        Some(Grant { owner: ShardOwner { node: node.clone(), fence: grant.fence }, status })
    }

    async fn wait_for_other_grant(&self, known: Option<&Grant>) -> Option<Grant> {
        let ownership_state = &self.region.context.ownership_state;
        let view = &self.region.context.cluster.view;
        loop {
            // These are read before the grant, so that no change is missed.
            let revision = ownership_state.revision();
            let version = view.version();
            let grant = self.current_grant();
            if grant.as_ref() != known {
                return grant;
            }
            tokio::select! {
                biased;
                _ = ownership_state.wait_for_revision(revision) => {}
                () = view.wait_for_change(version) => {}
            }
        }
    }

    /// Waits until the node is closing, the proxy has nothing to send, and no ask through `ingress`
    /// waits for its reply.
    async fn wait_until_flushed(&self, ingress: Option<&Ingress>) {
        self.region.context.is_closing.until(|is_closing| is_closing.then_some(())).await;
        let has_asks = || matches!(ingress, Some(Ingress::Remote(remote)) if remote.has_asks());
        while !self.shard_proxy.is_empty() || has_asks() {
            sleep(CLOSING_CHECK_PERIOD).await;
        }
    }

    /// Asks the shard region on `owner` for an ingress.
    async fn open_ingress(&self, owner: ShardOwner) -> Option<ResolvedRef> {
        let RegionProxy { spec, message_name, context, .. } = &*self.region;
        let cluster = &context.cluster;
        let path = format!("/{}", spec.name);
        let region = find(cluster, &owner.node, &path, Duration::MAX).await.ok()?;
        let from = cluster.network.id().clone();
        let request = |reply| OpenIngress { shard: self.shard, fence: owner.fence, from, reply };
        let wire = region.ask(request, Duration::MAX).await.ok()??;
        cluster.resolver().resolve(wire, message_name).ok()
    }

    /// Sends the buffered messages until the ingress is gone. If the future is dropped, every
    /// message that it has not sent is in the buffer.
    async fn send_buffered(&self, ingress: Option<&Ingress>) {
        let Some(ingress) = ingress else { return pending().await };
        loop {
            let mut taken = self.shard_proxy.take_buffered(ingress).await;
            while let Some(BufferedMessage { serialized, send_metadata, .. }) = taken.front() {
                match ingress {
                    Ingress::Local(local) if !local.is_open() => return,
                    Ingress::Local(local) => {
                        let message = taken.pop_front().expect("it is at the front");
                        local.deliver(&message.serialized, &message.send_metadata, message.permit);
                    }
                    Ingress::Remote(remote) => {
                        let sent = remote.send_when_room(serialized, send_metadata).await;
                        if sent.as_ref().is_err_and(is_ingress_gone) {
                            return;
                        }
                        let message = taken.pop_front().expect("it is at the front");
                        if let Err(error) = sent {
                            self.dead_letter(message, &error);
                        }
                    }
                }
            }
            drop(taken);
            yield_now().await;
        }
    }

    fn expire(&self, buffered_by: Option<Instant>, sender: &Sender) {
        let now = Instant::now();
        let expired = self.shard_proxy.take_if(|message| {
            buffered_by.is_some_and(|limit| message.since <= limit)
                || message.ask_expiry().is_some_and(|expiry| expiry <= now)
        });
        if expired.is_empty() {
            return;
        }
        let error = if sender.is_sending() {
            self.shard_proxy.no_room_error(ErrorKind::Timeout)
        } else {
            let why = self.why_no_owner(sender.grant());
            DeliveryError::before_delivery(ErrorKind::Unreachable).because(why)
        };
        for message in expired {
            self.dead_letter(message, &error);
        }
    }

    fn why_no_owner(&self, grant: Option<&Grant>) -> String {
        let RegionProxy { spec, context, .. } = &*self.region;
        let table = context.ownership_state.table();
        match (context.ownership_state.leader(), table.types.get(&spec.name), grant) {
            (None, ..) => "the quorum has no leader that this node can reach".into(),
            (_, None, _) => format!("no node hosts {:?}", spec.name),
            (_, Some(shards), _) if !shards.accepts(spec) => format!(
                "in the cluster {:?} takes {:?} in {} shards, not {:?} in {}",
                spec.name,
                shards.message,
                shards.grants.len(),
                spec.message,
                spec.shards
            ),
            (.., Some(Grant { owner, status: OwnerStatus::Silent })) => {
                format!(
                    "{} owns the entity's shard, but does not answer this node",
                    owner.node.address
                )
            }
            _ => "the entity's shard has no owner that this node can reach".into(),
        }
    }

    fn dead_letter(&self, message: BufferedMessage, error: &DeliveryError) {
        self.region.record_dead_letter(&message.serialized.body, error);
        message.serialized.fail(message.send_metadata.ask, error);
    }
}

impl Drop for SenderTask {
    fn drop(&mut self) {
        self.shard_proxy.close();
        for message in self.shard_proxy.take_if(|_| true) {
            self.dead_letter(message, &node_left_error());
        }
    }
}
