//! The task that drives an [`Owner`]. There is one for each shard that is granted to this node.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use airside_core::ErrorKind;
use airside_core::internal::actors::{ActorControl, Lease, StopMode};
use airside_core::internal::util::Observable;
use airside_core::internal::wire::WireRef;
use airside_remote::NodeId;
use futures_util::future::BoxFuture;
use tokio::time::Instant;

use super::entity_header::SINGLETON_ID;
use super::entity_message::EntityMessage;
use super::hand_off_log::HandOffLog;
use super::hooks::{LocalEntities, ShardHooks};
use super::ingress::ShardIngress;
use super::owner::{HandOffCause, Owner, OwnerAction, OwnerEvent, OwnerSettings};
use super::protocol::OpenIngress;
use super::shard::Shard;
use super::waiting::{finish, sleep_until_some};
use crate::quorum::ShardClaim;

/// What a shard region has asked of the task of one shard.
#[derive(Default)]
pub(super) struct OwnerRequests {
    /// Each sender's latest request for an ingress. They wait here while the start hook runs.
    pub(super) opens: BTreeMap<NodeId, OpenIngress>,
    pub(super) hand_off: Option<HandOffCause>,
}

/// The I/O of this node as the owner of one shard.
pub(super) struct OwnerTask<M> {
    pub(super) number: u16,
    /// The shard cannot be released while this exists.
    pub(super) claim: ShardClaim,
    pub(super) shard: Arc<Shard<M>>,
    pub(super) hooks: Arc<dyn ShardHooks<M>>,
    pub(super) requests: Arc<Observable<OwnerRequests>>,
    pub(super) passivates: bool,
    pub(super) log: HandOffLog,
}

/// The ingress of each node that sends to the shard.
type Ingresses<M> = BTreeMap<NodeId, Arc<ShardIngress<M>>>;

impl<M: EntityMessage> OwnerTask<M> {
    /// Runs the shard until it is handed off, and then gives up the claim.
    pub(super) async fn run(&self, settings: OwnerSettings) {
        let (mut owner, first_action) = Owner::start(settings, self.log.clone());
        let mut ingresses = Ingresses::new();
        let mut work = self.perform(first_action, &mut ingresses);
        loop {
            let event = self.next_event(&owner, &mut work, &mut ingresses).await;
            match owner.handle(Instant::now(), event) {
                Some(OwnerAction::Release) => return,
                Some(action) => work = self.perform(action, &mut ingresses),
                None => {}
            }
        }
    }

    /// Waits for the next event, and meanwhile opens and closes ingresses.
    async fn next_event(
        &self,
        owner: &Owner,
        work: &mut Option<BoxFuture<'_, OwnerEvent>>,
        ingresses: &mut Ingresses<M>,
    ) -> OwnerEvent {
        let view = &self.shard.context.cluster.view;
        let has_request = |requests: &OwnerRequests| {
            let has_opens = !owner.is_starting() && !requests.opens.is_empty();
            (has_opens || requests.hand_off.is_some()).then_some(())
        };
        loop {
            let version = view.version();
            tokio::select! {
                biased;
                event = finish(work) => return event,
                () = self.requests.until(has_request) => {
                    if let Some(cause) = self.requests.update(|requests| requests.hand_off.take()) {
                        return OwnerEvent::HandOff(cause);
                    }
                    let opens = self.requests.update(|requests| mem::take(&mut requests.opens));
                    for (sender, request) in opens {
                        let ingress = owner.is_running().then(|| self.open(sender, ingresses));
                        request.reply.send(ingress);
                    }
                }
                () = self.shard.entities.wait_for_entity(), if owner.is_idle() => {
                    return OwnerEvent::FirstEntityStarted;
                }
                () = sleep_until_some(owner.next_deadline()) => return OwnerEvent::Deadline,
                () = view.wait_for_change(version), if !ingresses.is_empty() => {}
            }
            self.sweep_ingresses(ingresses);
        }
    }

    /// Begins `action`, and returns the part of it that has to wait, if there is one.
    fn perform(
        &self,
        action: OwnerAction,
        ingresses: &mut Ingresses<M>,
    ) -> Option<BoxFuture<'_, OwnerEvent>> {
        let entities = &self.shard.entities;
        let fence = self.claim.lease_guard.fence();
        match action {
            OwnerAction::RunStartHook => {
                let entities = LocalEntities(Arc::downgrade(&self.shard));
                report_after(
                    self.hooks.start(self.number, fence, entities),
                    OwnerEvent::StartHookEnded,
                )
            }
            OwnerAction::StartSingleton => {
                self.start_singleton();
                None
            }
            OwnerAction::Sweep => {
                let passivation = self.shard.context.settings.hand_off_timeout / 2;
                let has_entities = entities.sweep(self.passivates.then_some(passivation));
                report_after(async {}, OwnerEvent::Swept { has_entities })
            }
            OwnerAction::AwaitSenders => {
                report_after(self.wait_for_senders(ingresses.clone()), OwnerEvent::SendersClosed)
            }
            OwnerAction::StopEntities { deadline } => {
                for ingress in mem::take(ingresses).values() {
                    ingress.stop(StopMode::Stop);
                }
                let count = entities.stop_all(deadline);
                self.log.step(format_args!("the owner stops {count} entities"));
                report_after(entities.wait_until_terminated(), OwnerEvent::EntitiesTerminated)
            }
            OwnerAction::AbortEntities => {
                report_after(entities.abort_all(), OwnerEvent::EntitiesTerminated)
            }
            OwnerAction::RunStopHook => {
                report_after(self.hooks.stop(self.number, fence), OwnerEvent::StopHookEnded)
            }
            OwnerAction::Release => None,
        }
    }

    fn open(&self, sender: NodeId, ingresses: &mut Ingresses<M>) -> WireRef {
        self.log.step_with_sender(&sender, "the owner accepts an ingress for a sender");
        let ingress = Arc::new(ShardIngress::new(self.shard.clone()));
        if let Some(previous) = ingresses.insert(sender, ingress.clone()) {
            previous.stop(StopMode::Stop);
        }
        self.shard.context.cluster.resolver().export(Arc::as_ptr(&ingress).addr(), ingress)
    }

    /// Closes the ingresses of senders that are no longer members, and forgets all closed ones.
    fn sweep_ingresses(&self, ingresses: &mut Ingresses<M>) {
        let view = &self.shard.context.cluster.view;
        for (sender, ingress) in &*ingresses {
            if view.member(&sender.address).is_none_or(|member| member.id != *sender) {
                ingress.stop(StopMode::Stop);
            }
        }
        ingresses.retain(|_, ingress| ingress.is_open());
    }

    fn start_singleton(&self) {
        if let Err(error) = self.shard.entities.route(SINGLETON_ID, None)
            && error.kind != ErrorKind::Stopped
        {
            let warning = format!("the singleton {} cannot start: {error}", self.shard.region_path);
            self.shard.context.cluster.network.warn_throttled(warning);
        }
    }

    async fn wait_for_senders(&self, ingresses: Ingresses<M>) {
        let view = &self.shard.context.cluster.view;
        for (sender, ingress) in &ingresses {
            // Without a lease the entities may handle no more messages, so waiting has no use.
            if !self.claim.lease_guard.is_valid() {
                self.log.step("the owner does not wait for the senders, because it has no lease");
                return;
            }
            let step = tokio::select! {
                biased;
                _ = ingress.terminated() => "the owner sees that a sender's ingress is closed",
                () = view.wait_until_silent(sender) => "the owner skips a sender that is silent",
            };
            self.log.step_with_sender(sender, step);
        }
    }
}

/// Returns work that waits for `future`, and then reports `event`.
fn report_after<'a>(
    future: impl Future<Output = ()> + Send + 'a,
    event: OwnerEvent,
) -> Option<BoxFuture<'a, OwnerEvent>> {
    Some(Box::pin(async move {
        future.await;
        event
    }))
}
