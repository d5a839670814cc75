//! Sends Raft's RPCs as asks to the other voters' quorum services.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use airside_core::ReplyTo;
use openraft::error::{
    Fatal, NetworkError, PayloadTooLarge, RPCError, RaftError, ReplicationClosed, StreamingError,
};
use openraft::network::RPCOption;
use openraft::raft::{
    AppendEntriesRequest, AppendEntriesResponse, SnapshotResponse, VoteRequest, VoteResponse,
};
use openraft::{AnyError, RaftNetwork, RaftNetworkFactory, Snapshot};
use tokio::time::sleep;

use super::convert::{self, NodeAddress, RaftTypes};
use crate::quorum::limits;
use crate::quorum::parts::PartSource;
use crate::quorum::peers::{CallError, QuorumPeers};
use crate::quorum::protocol::{LargeRequest, PartReply, QuorumRequest, RaftHeader, RaftRequest};
use crate::quorum::records::{GroupId, VoterId};
use crate::quorum::store::VoterStore;

type RpcResult<T> = Result<T, RPCError<VoterId, NodeAddress, RaftError<VoterId>>>;

/// Creates a `RaftClient` for each voter or learner that openraft wants to call.
pub(super) struct RaftClientFactory {
    pub(super) peers: Arc<QuorumPeers>,
    pub(super) store: Arc<VoterStore>,
    pub(super) group: GroupId,
    pub(super) is_silent: Arc<AtomicBool>,
    pub(super) random: fastrand::Rng,
}

/// Sends Raft RPCs to one voter or learner.
pub(super) struct RaftClient {
    peers: Arc<QuorumPeers>,
    store: Arc<VoterStore>,
    is_silent: Arc<AtomicBool>,
    header: RaftHeader,
    address: NodeAddress,
    /// Draws the ids of the requests that are sent in parts.
    random: fastrand::Rng,
}

impl RaftNetworkFactory<RaftTypes> for RaftClientFactory {
    type Network = RaftClient;

    async fn new_client(&mut self, to: VoterId, address: &NodeAddress) -> RaftClient {
        let me = self.peers.me();
        RaftClient {
            peers: self.peers.clone(),
            store: self.store.clone(),
            is_silent: self.is_silent.clone(),
            header: RaftHeader { group: self.group, to, from: me.address.clone() },
            address: address.clone(),
            random: self.random.fork(),
        }
    }
}

impl RaftClient {
    async fn call<T: Send + 'static>(
        &self,
        rpc: impl FnOnce(ReplyTo<T>) -> RaftRequest,
    ) -> Result<T, CallError> {
        // A leader that cannot reach a majority sends nothing. Otherwise its heartbeats would keep
        // its remaining followers from electing a new leader.
        let membership = self.store.read(|contents| contents.membership().clone());
        if self.is_silent.load(Relaxed) || !self.peers.reaches_majority(&membership) {
            return Err(CallError::Failed);
        }
        let address = self.address.as_ref().ok_or(CallError::Failed)?;
        let request = |reply| QuorumRequest::Raft(self.header.clone(), rpc(reply));
        self.peers.try_call(address, request, self.peers.timing().lease).await
    }

    /// Sends a request that has failed with the error `too_large`, and returns the last reply.
    async fn call_in_parts(
        &mut self,
        request: LargeRequest,
        too_large: String,
    ) -> Option<PartReply> {
        // A voter supports parts exactly if it supports heartbeats.
        if !self.peers.supports_heartbeats(self.address.as_ref()?).await? {
            self.peers.warn(too_large);
            return None;
        }
        let source = PartSource::new(self.random.u64(..), &request);
        let mut offset = 0;
        loop {
            let part = source.part(offset, self.peers.part_len())?;
            let len = part.bytes.len() as u64;
            match self.call(|reply| RaftRequest::Part(part, reply)).await {
                Ok(PartReply::SendNext) => offset += len,
                Ok(reply) => return Some(reply),
                Err(CallError::TooLarge(_)) if self.peers.shrink_parts() => {}
                Err(_) => return None,
            }
        }
    }

    /// Turns a missing response into an error, after a delay.
    ///
    /// openraft retries a failed call at once. Its own backoff is not used, because it has
    /// randomness that a simulation's seed does not control.
    async fn or_delayed_error<T>(&self, response: Option<T>) -> Result<T, NetworkError> {
        if response.is_none() {
            sleep(self.peers.timing().renew_interval() / 5).await;
        }
        response.ok_or_else(|| NetworkError::from(AnyError::error("the voter does not answer")))
    }
}

impl RaftNetwork<RaftTypes> for RaftClient {
    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<RaftTypes>,
        _: RPCOption,
    ) -> RpcResult<AppendEntriesResponse<VoterId>> {
        let request = convert::from_append_request(request);
        let entries = request.entries.len() as u64;
        let reply = match self
            .call(|reply| RaftRequest::AppendEntries(request.clone(), reply))
            .await
        {
            Ok(reply) => Some(reply),
            Err(CallError::TooLarge(_)) if entries > 1 => {
                return Err(PayloadTooLarge::new_entries_hint(entries / 2).into());
            }
            Err(CallError::TooLarge(error)) => {
                match self.call_in_parts(LargeRequest::AppendEntries(request.clone()), error).await
                {
                    Some(PartReply::Appended(reply)) => Some(reply),
                    _ => None,
                }
            }
            Err(CallError::Failed) => None,
        };
        let reply = reply.filter(|reply| limits::is_valid_append_reply(reply, &request));
        Ok(convert::to_append_response(self.or_delayed_error(reply).await?))
    }

    async fn vote(
        &mut self,
        request: VoteRequest<VoterId>,
        _: RPCOption,
    ) -> RpcResult<VoteResponse<VoterId>> {
        let last_log_id = request.last_log_id.map(convert::from_log_id);
        let rpc =
            |reply| RaftRequest::RequestVote(convert::from_vote(request.vote), last_log_id, reply);
        let reply = self.call(rpc).await.ok().filter(|reply| limits::is_valid_vote(reply.vote));
        Ok(convert::to_vote_response(self.or_delayed_error(reply).await?))
    }

    async fn full_snapshot(
        &mut self,
        vote: openraft::Vote<VoterId>,
        snapshot: Snapshot<RaftTypes>,
        _: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<VoterId>, StreamingError<RaftTypes, Fatal<VoterId>>> {
        let vote = convert::from_vote(vote);
        let snapshot = snapshot.snapshot;
        let rpc = |reply| RaftRequest::InstallSnapshot(vote, snapshot.clone(), reply);
        let reply = match self.call(rpc).await {
            Ok(reply) => Some(reply),
            Err(CallError::TooLarge(error)) => {
                match self.call_in_parts(LargeRequest::InstallSnapshot(vote, snapshot), error).await
                {
                    Some(PartReply::Installed(reply)) => Some(reply),
                    _ => None,
                }
            }
            Err(CallError::Failed) => None,
        };
        let reply = reply.filter(|vote| limits::is_valid_vote(*vote));
        Ok(SnapshotResponse::new(convert::to_vote(self.or_delayed_error(reply).await?)))
    }
}
