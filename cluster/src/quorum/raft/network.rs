//! Sends Raft's RPCs as asks to the other voters' quorum services.

use std::sync::Arc;
use std::time::Duration;

use airside_core::ReplyTo;
use openraft::error::{
    Fatal, NetworkError, RPCError, RaftError, ReplicationClosed, StreamingError,
};
use openraft::network::RPCOption;
use openraft::raft::{
    AppendEntriesRequest, AppendEntriesResponse, SnapshotResponse, VoteRequest, VoteResponse,
};
use openraft::{AnyError, RaftNetwork, RaftNetworkFactory, Snapshot};
use tokio::time::{Instant, sleep_until};

use super::convert::{self, NodeAddress, RaftTypes};
use crate::quorum::peers::QuorumPeers;
use crate::quorum::protocol::{QuorumRequest, RaftHeader, RaftRequest};
use crate::quorum::records::{GroupId, VoterId};

type RpcResult<T> = Result<T, RPCError<VoterId, NodeAddress, RaftError<VoterId>>>;

/// Creates a `RaftClient` for each voter or learner that openraft wants to call.
pub(super) struct RaftClientFactory {
    pub(super) peers: Arc<QuorumPeers>,
    pub(super) group: GroupId,
}

/// Sends Raft RPCs to one voter or learner.
pub(super) struct RaftClient {
    peers: Arc<QuorumPeers>,
    header: RaftHeader,
    address: NodeAddress,
}

impl RaftNetworkFactory<RaftTypes> for RaftClientFactory {
    type Network = RaftClient;

    async fn new_client(&mut self, to: VoterId, address: &NodeAddress) -> RaftClient {
        let from = self.peers.me().address.clone();
        let header = RaftHeader { group: self.group, to, from };
        RaftClient { peers: self.peers.clone(), header, address: address.clone() }
    }
}

impl RaftClient {
    async fn call<T: Send + 'static>(
        &self,
        rpc: impl FnOnce(ReplyTo<T>) -> RaftRequest,
        time_limit: Duration,
    ) -> Result<T, NetworkError> {
        let earliest_retry = Instant::now() + self.peers.renew_interval() / 5;
        let request = |reply| QuorumRequest::Raft(self.header.clone(), rpc(reply));
        // A leader that cannot reach a majority sends nothing. Otherwise its heartbeats would keep
        // its remaining followers from electing a new leader.
        if let Some(address) = &self.address
            && self.peers.reaches_majority()
            && let Some(response) = self.peers.call(address, request, time_limit).await
        {
            return Ok(response);
        }
        // openraft retries a failed call at once, so the delay is added here. openraft's own
        // backoff is not used, because it has randomness that a simulation's seed does not control.
        sleep_until(earliest_retry).await;
        Err(NetworkError::from(AnyError::error("the voter does not answer")))
    }
}

impl RaftNetwork<RaftTypes> for RaftClient {
    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<RaftTypes>,
        option: RPCOption,
    ) -> RpcResult<AppendEntriesResponse<VoterId>> {
        let rpc = |reply| RaftRequest::AppendEntries(convert::from_append_request(request), reply);
        Ok(convert::to_append_response(self.call(rpc, option.hard_ttl()).await?))
    }

    async fn vote(
        &mut self,
        request: VoteRequest<VoterId>,
        option: RPCOption,
    ) -> RpcResult<VoteResponse<VoterId>> {
        let last_log_id = request.last_log_id.map(convert::from_log_id);
        let rpc =
            |reply| RaftRequest::RequestVote(convert::from_vote(request.vote), last_log_id, reply);
        Ok(convert::to_vote_response(self.call(rpc, option.hard_ttl()).await?))
    }

    async fn full_snapshot(
        &mut self,
        vote: openraft::Vote<VoterId>,
        snapshot: Snapshot<RaftTypes>,
        _: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<VoterId>, StreamingError<RaftTypes, Fatal<VoterId>>> {
        let rpc = |reply| {
            RaftRequest::InstallSnapshot(convert::from_vote(vote), snapshot.snapshot, reply)
        };
        let vote = self.call(rpc, self.peers.settings.lease).await?;
        Ok(SnapshotResponse::new(convert::to_vote(vote)))
    }
}
