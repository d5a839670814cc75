//! Calls the quorum service of a node, given the node's address.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use airside_core::internal::util::Lock;
use airside_core::{ActorRef, ErrorKind, ReplyTo};
use airside_remote::{Address, NodeId};
use futures_util::future::join_all;
use tokio::time::timeout;

use super::protocol::{QuorumRequest, SERVICE_NAME, VoterStatus};
use super::records::RaftMembership;
use super::timing::Timing;
use crate::context::ClusterContext;
use crate::receptionist::find;
use crate::settings::QuorumSettings;

/// The length of a part of a large value, until that turns out to be over `max-message-size`.
const MAX_PART_LEN: usize = 128 << 10;
/// A part of this length fits into the smallest `max-message-size`.
const MIN_PART_LEN: usize = 256;

/// A client for the quorum services of the cluster's members, including this node.
pub(super) struct QuorumPeers {
    pub(super) cluster: ClusterContext,
    pub(super) settings: QuorumSettings,
    services: Lock<BTreeMap<Address, CachedService>>,
    part_len: AtomicUsize,
}

/// Why a call has no answer.
pub(super) enum CallError {
    /// The request or its reply is over `max-message-size`. The text describes the error.
    TooLarge(String),
    Failed,
}

/// The quorum service that a lookup has found on one incarnation of a node.
struct CachedService {
    node: NodeId,
    service: ActorRef<QuorumRequest>,
    /// This is `None` until the node has sent its status.
    supports_heartbeats: Option<bool>,
}

impl QuorumPeers {
    pub(super) fn new(cluster: ClusterContext, settings: QuorumSettings) -> Self {
        Self {
            cluster,
            settings,
            services: Lock::default(),
            part_len: AtomicUsize::new(MAX_PART_LEN),
        }
    }

    pub(super) fn me(&self) -> &NodeId {
        self.cluster.network.id()
    }

    pub(super) fn timing(&self) -> Timing {
        Timing { lease: self.settings.lease }
    }

    /// Logs a warning, at a limited rate.
    pub(super) fn warn(&self, warning: String) {
        self.cluster.network.warn_throttled(warning);
    }

    pub(super) fn part_len(&self) -> usize {
        self.part_len.load(Relaxed)
    }

    /// Halves the length of parts, and returns whether it could.
    pub(super) fn shrink_parts(&self) -> bool {
        let len = self.part_len();
        self.part_len.store((len / 2).max(MIN_PART_LEN), Relaxed);
        len > MIN_PART_LEN
    }

    /// Whether `shrink_parts` has been called, because a message was too large.
    pub(super) fn has_small_messages(&self) -> bool {
        self.part_len() < MAX_PART_LEN
    }

    /// The incarnation of the node at `address`, if that node is a member and is reachable.
    pub(super) fn reachable_node(&self, address: &Address) -> Option<NodeId> {
        self.cluster
            .view
            .member(address)
            .filter(|member| member.is_answering)
            .map(|member| member.id)
    }

    /// Whether this node can reach a majority of `membership`.
    pub(super) fn reaches_majority(&self, membership: &RaftMembership) -> bool {
        let mut reachable = BTreeSet::new();
        for (id, address) in &membership.addresses {
            if *address == self.me().address || self.reachable_node(address).is_some() {
                reachable.insert(*id);
            }
        }
        membership.is_majority(&reachable)
    }

    /// Like `try_call`, but it warns of a message that is too large, which no retry cures.
    pub(super) async fn call<T: Send + 'static>(
        &self,
        address: &Address,
        request: impl FnOnce(ReplyTo<T>) -> QuorumRequest,
        time_limit: Duration,
    ) -> Option<T> {
        let result = self.try_call(address, request, time_limit).await;
        if let Err(CallError::TooLarge(error)) = &result {
            self.warn(error.clone());
        }
        result.ok()
    }

    /// Asks the service at `address`. The call fails after `time_limit`, or as soon as the node
    /// stops answering pings.
    pub(super) async fn try_call<T: Send + 'static>(
        &self,
        address: &Address,
        request: impl FnOnce(ReplyTo<T>) -> QuorumRequest,
        time_limit: Duration,
    ) -> Result<T, CallError> {
        let node = self.reachable_node(address).ok_or(CallError::Failed)?;
        let calling = async {
            let service = self.service(&node).await.ok_or(CallError::Failed)?;
            service.ask(request, Duration::MAX).await.map_err(|error| match error.kind() {
                ErrorKind::TooLarge => CallError::TooLarge(error.to_string()),
                ErrorKind::Decode => {
                    self.warn(error.to_string());
                    CallError::Failed
                }
                _ => CallError::Failed,
            })
        };
        tokio::select! {
            biased;
            result = timeout(time_limit, calling) => result.unwrap_or(Err(CallError::Failed)),
            () = self.cluster.view.wait_until_silent(&node) => Err(CallError::Failed),
        }
    }

    /// The service of `node`. It is looked up once for each incarnation.
    async fn service(&self, node: &NodeId) -> Option<ActorRef<QuorumRequest>> {
        if let Some(service) = self.with_cached(node, |cached| cached.service.clone()) {
            return Some(service);
        }
        let service =
            find(&self.cluster, node, &format!("/{SERVICE_NAME}"), Duration::MAX).await.ok()?;
        let cached = CachedService {
            node: node.clone(),
            service: service.clone(),
            supports_heartbeats: None,
        };
        let mut services = self.services.lock();
        services.retain(|address, _| self.reachable_node(address).is_some());
        services.insert(node.address.clone(), cached);
        Some(service)
    }

    fn with_cached<R>(
        &self,
        node: &NodeId,
        visit: impl FnOnce(&mut CachedService) -> R,
    ) -> Option<R> {
        self.services.lock().get_mut(&node.address).filter(|cached| cached.node == *node).map(visit)
    }

    pub(super) async fn voter_status(&self, address: &Address) -> Option<VoterStatus> {
        self.status_within(address, self.timing().renew_interval() / 2).await
    }

    async fn status_within(&self, address: &Address, time_limit: Duration) -> Option<VoterStatus> {
        let node = self.reachable_node(address)?;
        let status = self.call(address, QuorumRequest::Status, time_limit).await?;
        self.with_cached(&node, |cached| cached.supports_heartbeats = Some(status.disk.is_some()));
        Some(status)
    }

    /// Whether the voter at `address` supports heartbeats and parts, which release 1 does not.
    /// It is asked once for each incarnation. Returns `None` if it does not answer.
    pub(super) async fn supports_heartbeats(&self, address: &Address) -> Option<bool> {
        let node = self.reachable_node(address)?;
        if let Some(Some(known)) = self.with_cached(&node, |cached| cached.supports_heartbeats) {
            return Some(known);
        }
        Some(self.status_within(address, self.timing().call_limit()).await?.disk.is_some())
    }

    /// Asks all of `addresses` at once, and returns the statuses of the nodes that answer.
    pub(super) async fn voter_statuses(
        &self,
        addresses: impl IntoIterator<Item = Address>,
    ) -> BTreeMap<Address, VoterStatus> {
        let mut calls = Vec::new();
        for address in addresses {
            calls.push(async { self.voter_status(&address).await.map(|status| (address, status)) });
        }
        join_all(calls).await.into_iter().flatten().collect()
    }

    /// Describes the mismatch, if a node in `statuses` has a different list of voters than this
    /// node.
    pub(super) fn voter_mismatch(
        &self,
        statuses: &BTreeMap<Address, VoterStatus>,
    ) -> Option<String> {
        let own = &self.settings.voters;
        let (address, other) = statuses.iter().find(|(_, status)| status.voters != *own)?;
        Some(format!("{address} has the voters {:?}, but this node has {own:?}", other.voters))
    }
}
